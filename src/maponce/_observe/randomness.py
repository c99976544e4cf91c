"""Whether a function's rows may depend on chance or on the time.

The user's own code is read before it runs. What libraries draw is seen afterwards, from the state
of the global generators. A number that only decides how long to wait counts in neither.
"""

import importlib
import random
import re
import sys
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any

from maponce._identity.code import installed
from maponce._identity.code.footprint import Footprint
from maponce._identity.inspect import flow, objects
from maponce._identity.inspect.bytecode import decode_if_known
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_module, namespace_of, origin_of_name
from maponce._platform import cached_property, pattern

# These return a number or a date, and do nothing else.
_READINGS = pattern(
    r"_?random\.(random|uniform|randint|randrange|expovariate|gauss)"
    r"|time\.((time|monotonic|perf_counter|process_time)(_ns)?|(local|gm|c|asc|strf)time)"
    r"|datetime\.date(time)?\.(now|utcnow|today)"
)
_SOURCES = pattern(
    r"(_?random|secrets|tempfile|numpy\.random|(os|posix)\.(urandom|getrandom))(\..*)?"
    r"|uuid(\.uuid[14678])?|time"
)
# Objects of these draw from generators of their own, or are kept for the sake of drawing.
_AUGMENTERS = (
    *("albumentations", "faker", "scipy.stats", "torchvision.transforms", "torch.distributions"),
    *("torch.Generator", "torch._C.Generator", "random.Random", "random.SystemRandom"),
    *("numpy.random._generator", "numpy.random.mtrand", "numpy.random.Generator"),
)
# Methods that draw or tell the time, on objects whose type the bytecode does not show.
_METHODS = pattern(r"now|utcnow|today|sample|shuffle|rand(n|int|perm|om)?(_like|_)?")
_WAITING = pattern(r"retr(y|ies)|back_?off|jitter|wait|sleep|delay|throttl", re.IGNORECASE)


def reaches_randomness(footprint: Footprint) -> bool:
    """Whether the user's code draws random numbers or reads the clock, for more than a wait."""
    return footprint.reaches(*_AUGMENTERS) or any(_own_sources(footprint))


def _own_sources(footprint: Footprint) -> Iterator[str]:
    """Name each use that the user's code makes of chance or of the clock."""
    for function in footprint.functions():
        cells = {name: objects.cell_value(cell) for name, cell in objects.closure_of(function)}
        yield from _sources_in(function.__code__, function.__globals__, cells)
    for slot in footprint.slots.values():  # one that is kept in an attribute or passed as a value
        is_variable = slot.binding.reader is objects.cell_value or slot.binding.tag == "read_global"
        for value in () if is_variable else _with_members(slot.value):
            if (name := _name_of(value)) and (
                _READINGS.fullmatch(name) or _SOURCES.fullmatch(name)
            ):
                yield name


def _sources_in(code: CodeType, scope: dict[str, Any], cells: dict[str, Any]) -> Iterator[str]:
    ops, explained = decode_if_known(code), set[int]()
    for statement in usage_of(code).imports:  # too rare in a function to be worth following
        for access in statement.accesses:
            top = statement.module.partition(".")[0] if statement.binds_top else statement.module
            name = installed.dotted(top, *access.path)
            if _READINGS.fullmatch(name) or _SOURCES.fullmatch(name):
                yield name
    for index, op in enumerate(ops):
        if isinstance(op.arg, CodeType):
            yield from _sources_in(op.arg, scope, cells)
        elif op.name in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = (scope if op.name == "LOAD_GLOBAL" else cells).get(op.arg)
            path = flow.attributes_after(ops, index)
            for root in filter(None, map(_name_of, _with_members(value))):
                if _READINGS.fullmatch(name := installed.dotted(root, *path)):
                    explained.add(index + len(path))
                    if not flow.is_call_spent(ops, index + len(path)):
                        yield name
                elif _SOURCES.fullmatch(name):
                    yield name
        elif op.name == "LOAD_ATTR" and index not in explained and _METHODS.fullmatch(op.arg):
            yield op.arg


def _with_members(value: Any) -> Iterable[object]:
    """A value, or what it holds if it is a short list or dict, as of augmentations."""
    if type(value) in (list, tuple, dict) and len(value) <= 64:
        return list(value.values() if type(value) is dict else value)
    return [value]


def _name_of(value: Any) -> str | None:
    name = installed.name_of(value) if callable(value) or is_module(value) else None
    return installed.dotted(*name) if name else None


class GlobalGenerators:
    """Tells whether the function has drawn from a global generator since this was made."""

    def __init__(self, footprint: Footprint) -> None:
        if footprint.reaches("numpy.random"):
            importlib.import_module("numpy.random")  # loaded on first use, and seeded only then
        self._footprint = footprint
        self._before = _states()

    def drawn_from(self) -> str | None:
        """Name the module whose generator has moved, if any has."""
        for name, state in _states().items():
            if name not in self._before:
                self._before[name] = _first_state(name, state)
            if self._before[name] != state and not (name == "random" and self._only_waits_draw):
                return name.partition(":")[0]
        return None

    @cached_property
    def _only_waits_draw(self) -> bool:
        """Whether back-off jitter is all that can have moved the generator of `random`.

        A draw leaves no trace of who made it, so this asks who could have.
        """
        footprint = self._footprint
        if any(name.lstrip("_").startswith("rand") for name in _own_sources(footprint)):
            return False
        homes = set(filter(None, map(_home_of, footprint.installed_names)))
        if any(not _WAITING.search(name) for name in _drawers(_with_their_imports(homes))):
            return False
        packages = tuple(f"{home.partition('.')[0]}." for home in homes)
        loaded = [name for name in list(sys.modules) if f"{name}.".startswith(packages)]
        return footprint.reaches("random") or any(map(_WAITING.search, _drawers(loaded)))


def _home_of(dotted: str) -> str | None:
    """The loaded module of an installed distribution in which a dotted name lies."""
    while dotted and not is_module(sys.modules.get(dotted)):
        dotted = dotted.rpartition(".")[0]
    return dotted if dotted and origin_of_name(dotted).distribution else None


def _with_their_imports(modules: set[str]) -> set[str]:
    """These modules, and those of the same packages whose functions they can call by name."""
    found, pending = set(modules), list(modules)
    while pending:
        package = (name := pending.pop()).partition(".")[0]
        for member in list(namespace_of(sys.modules[name]).values()):
            home = member.__module__ if type(member) is FunctionType else None
            home = objects.module_name(member) if is_module(member) else home
            if home in sys.modules and home not in found and home.partition(".")[0] == package:
                found.add(home)
                pending.append(home)
    return found


def _drawers(modules: Iterable[str]) -> Iterator[str]:
    """Describe each function in these modules that uses `random`, by the names in and around it."""
    for module in modules:
        namespace = dict(objects.instance_dict(sys.modules[module]))
        aliases = {key for key, item in namespace.items() if _is_of_random(item)}
        classes = [vars(item) for item in namespace.values() if objects.is_class(item)]
        for holder in (namespace, *classes) if aliases else ():
            for member in holder.values():
                member = member.__func__ if type(member) in (staticmethod, classmethod) else member
                if type(member) is FunctionType and member.__module__ == module:
                    usage = usage_of(member.__code__)
                    if not aliases.isdisjoint(usage.globals):
                        yield " ".join((module, member.__qualname__, *usage.names))


def _is_of_random(value: Any) -> bool:
    is_bound = type(value) in (MethodType, BuiltinFunctionType)
    return value is random or (is_bound and value.__self__ is random.random.__self__)  # type: ignore[attr-defined]


def _states() -> dict[str, object]:
    states: dict[str, object] = {"random": random.getstate()}
    if get_state := getattr(sys.modules.get("numpy.random"), "get_state", None):
        states["numpy.random"] = _comparable(get_state(legacy=False))
    return states | {name: _bytes(generator) for name, generator in _torch_generators().items()}


def _torch_generators() -> dict[str, Any]:
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "default_generator"):
        return {}
    generators = (torch.default_generator, *torch.cuda.default_generators)
    return {f"torch:{number}": generator for number, generator in enumerate(generators)}


def _first_state(name: str, now: object) -> object:
    """What a generator began with, if the function made it by importing torch or starting CUDA."""
    if (generator := _torch_generators().get(name)) is None:
        return now
    return _bytes(type(generator)(generator.device).manual_seed(generator.initial_seed()))


def _bytes(generator: Any) -> bytes:
    return bytes(generator.get_state().numpy())


def _comparable(state: Any) -> object:
    if isinstance(state, dict):
        return [_comparable(item) for item in state.values()]
    return state.tobytes() if hasattr(state, "tobytes") else state
