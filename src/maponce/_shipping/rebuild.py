"""What a worker calls, while unpickling, to put the user's code back together.

Everything is made empty first and filled afterwards, so that it can refer to itself.
"""

import abc
import builtins
import contextlib
import functools
import sys
from collections.abc import Iterable, Iterator, MutableSequence
from importlib.util import module_from_spec, spec_from_file_location
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from maponce._identity.code.memos import Entry
from maponce._identity.inspect.origin import IMMUTABLE_TYPE

_given_to: dict[object, list[object]] = {}


class ShippedModule(ModuleType):
    """Holds what the function reaches. The rest comes from disk, if some other code asks for it."""

    __slots__ = ("_names", "_original")

    def __init__(self, name: str, names: frozenset[str]) -> None:
        super().__init__(name)
        self._names = names
        self._original: ModuleType | None = None

    def __getattr__(self, name: str) -> Any:
        file = vars(self).get("__file__", "")
        spec = spec_from_file_location(self.__name__, file) if name in self._names else None
        if spec is None or spec.loader is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if self._original is None:
            self._original = module_from_spec(spec)
            spec.loader.exec_module(self._original)
        return getattr(self._original, name)


def module(name: str, details: dict[str, Any], names: frozenset[str]) -> ModuleType:
    made = sys.modules[name] = ShippedModule(name, names)
    vars(made).update(details, __builtins__=builtins)
    return made


def namespace(name: object) -> dict[str, Any]:
    return {"__name__": name, "__builtins__": builtins}


def follow(owner: object, path: tuple[str, ...]) -> Any:
    return functools.reduce(getattr, path, owner)


def function(
    code: CodeType, scope: dict[str, Any], cells: tuple[CellType, ...] | None
) -> FunctionType:
    return FunctionType(code, scope, None, None, cells)


def memo(function: Any, parameters: dict[str, Any]) -> Any:
    """Make an `lru_cache` that `fill_memo` can give results to. Only a call can put one in."""
    given: list[object] = []

    def compute(*args: object, **kwargs: object) -> object:
        return given.pop() if given else function(*args, **kwargs)

    made = functools.update_wrapper(functools.lru_cache(**parameters)(compute), function)
    _given_to[made] = given
    return made


def fill_memo(made: Any, entries: Iterable[Entry]) -> None:
    for args, kwargs, result in entries:
        _given_to[made].append(result)
        made(*args, **dict(kwargs))
        _given_to[made].clear()


def empty_class(metaclass: Any, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
    """Metaclasses and `__init_subclass__` have done their work, which arrives with the members."""
    maker: Any = abc.ABCMeta if issubclass(metaclass, abc.ABCMeta) else type
    with _without_subclass_hooks(bases):
        try:
            return maker.__new__(metaclass, name, bases, body)
        except TypeError:  # a native metaclass, which allocates its classes itself
            return metaclass(name, bases, body)


def set_member(cls: type, name: str, value: object) -> None:
    type.__setattr__(cls, name, value)


def patch(owner: Any, path: tuple[str, ...], value: object) -> None:
    """Repeat a change that the user has made to an installed module or class."""
    holder = follow(owner, path[:-1])
    with contextlib.suppress(Exception):  # not comparable, or not there
        if type(found := getattr(holder, path[-1])) is type(value) and found == value:
            return
    setattr(holder, path[-1], value)


def refill(owner: Any, path: tuple[str, ...], contents: Any) -> None:
    """Repeat a change to a library's container in place, since its other modules hold it too."""
    container = follow(owner, path)
    if container is contents:
        return
    if isinstance(container, MutableSequence):
        container[:] = contents
        return
    if type(container) in (dict, set):
        container.clear()
    container.update(contents)


def done(_target: object, _steps: object) -> None:
    """The steps that fill an object have run by the time that they are unpickled."""


@contextlib.contextmanager
def _without_subclass_hooks(bases: tuple[type, ...]) -> Iterator[None]:
    ancestors = {ancestor for base in bases for ancestor in base.__mro__}
    hooks = {
        cls: hook
        for cls in ancestors
        if type(hook := vars(cls).get("__init_subclass__")) is classmethod
        and not cls.__flags__ & IMMUTABLE_TYPE
    }
    for cls in hooks:
        set_member(cls, "__init_subclass__", classmethod(lambda _cls: None))
    try:
        yield
    finally:
        for cls, hook in hooks.items():
            set_member(cls, "__init_subclass__", hook)
