"""Add to a walk the settings of the libraries that its function uses."""

import os
import sys
from collections.abc import (
    Collection,
    Iterator,
    Mapping,
    MutableMapping,
    MutableSequence,
    MutableSet,
)
from types import CodeType, MethodType
from typing import Any, NamedTuple

from maponce._identity.code import bindings, installed
from maponce._identity.code.bindings import NOWHERE, Binding, Edge, Route, fixed
from maponce._identity.code.footprint import Footprint, SetUpCall
from maponce._identity.code.walk import Walk
from maponce._identity.declarations import Scope
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import WHOLE
from maponce._identity.inspect.bytecode import within
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import STANDARD, is_module, is_user_function, origin_of_name
from maponce._identity.settings import ambient, effects
from maponce._identity.settings.mode import Mode
from maponce._identity.settings.relevance import Relevance
from maponce._identity.settings.scripts import Script, scripts
from maponce._identity.settings.statements import Does, Statement, may_assign, statements_of

_CONTAINERS = (MutableMapping, MutableSequence, MutableSet)


class _Target(NamedTuple):
    """What a statement is aimed at: the attributes `path` of an installed module or class."""

    owner: Any
    path: tuple[str, ...]
    name: str

    @property
    def binding(self) -> Binding:
        is_held = len(self.path) == 1 and self.path[0] in vars(self.owner)
        reader = bindings.read_installed if is_held else bindings.read_setting
        return Binding(reader, self.owner, ".".join(self.path))


def follow_settings(walk: Walk, handed: Collection[str], *, to_send: bool = False) -> Footprint:
    """Extend a finished walk. `handed` names the distributions whose objects the rows hold.

    With `to_send`, it leaves out the arguments of set-up calls, which a worker has no use for.
    """
    footprint = walk.footprint
    relevance = Relevance(footprint, handed)
    edges = list(_modes(footprint, relevance, to_send=to_send))
    if relevance:
        settings, calls = _Reading(footprint, relevance).edges()
        edges += settings if to_send else settings + calls
    return walk.extend(edges)


def doubts_about(footprint: Footprint, function: str) -> Iterator[str]:
    """Yield a warning for each setting that the fingerprint may not cover."""
    faulty = {address: slot for address, slot in footprint.slots.items() if slot.fault}
    for address in footprint.settings.keys() & faulty.keys():
        yield (
            f"The script sets {faulty[address].name} to something that cannot be hashed, so "
            f"{function} is not computed again when it changes. {_advice(faulty[address].name)}"
        )
    for call in footprint.set_up_calls:
        if not call.is_certain or not faulty.keys().isdisjoint(call.inputs):
            yield (
                f"{call.name}() ({call.where}) looks like set-up, but what it has done cannot be "
                f"followed, so {function} is not computed again when that changes. "
                f"{_advice(call.name)}"
            )


def unsent_warning(name: str, where: str) -> str:
    return (
        f"What {name} ({where}) has done to its library does not hold in workers that start "
        f"afresh, so their rows may differ. {_advice(name.removesuffix('()'))}"
    )


def _advice(name: str) -> str:
    return (
        "Move it into a function, and pass that as @maponce.transform(setup=...); or, if no row "
        f'depends on it, add @maponce.transform(ignore=["{name.rpartition(".")[2]}"])'
    )


def _modes(footprint: Footprint, relevance: Relevance, *, to_send: bool) -> Iterator[Edge]:
    catches = any(usage_of(each.__code__).catches for each in footprint.functions())
    names = footprint.mentions | ({"except"} if catches else set())

    def counts(mode: Mode) -> bool:
        return mode.counts_with is None or not names.isdisjoint(mode.counts_with)

    wanted = (mode for mode in ambient.MODES.values() if to_send or counts(mode))
    for mode, value in ambient.changed_modes(wanted):
        if mode.module in sys.stdlib_module_names or relevance.may_use(mode.module):
            footprint.modes[mode.name] = value
            if counts(mode):
                yield Edge(fixed(value, mode.name), mode.name, [WHOLE], NOWHERE)


class _Reading:
    """One pass over the user's code that has run."""

    def __init__(self, footprint: Footprint, relevance: Relevance) -> None:
        self._footprint = footprint
        self._relevance = relevance
        # What the function sets by itself is in its code, and may not have happened yet.
        self._read = {
            _place(code) for each in footprint.functions() for code in within(each.__code__)
        }
        self._own = set(self._read)
        self._imports: dict[int, dict[str, tuple[str, ...]]] = {}
        self._settings: dict[str, Edge] = {}
        self._calls: list[Edge] = []

    def edges(self) -> tuple[list[Edge], list[Edge]]:
        """Those to the settings, and those to what the set-up calls were given."""
        found = scripts()
        self._read.update(_place(script.code) for script in found)
        for script in found:
            self._read_script(script, is_certain=True)
        for script in found:
            for code in filter(may_assign, within(script.code)):
                if _place(code) not in self._own:
                    inner = Script(code, script.namespace)
                    for statement, target in self._aimed(inner, inner.variables()):
                        if statement.does is Does.ASSIGN and target:
                            self._note_setting(target, in_place=False)
        return [self._settings[name] for name in sorted(self._settings)], self._calls

    def _read_script(self, script: Script, *, is_certain: bool) -> None:
        reached = script.frame.f_lineno if script.frame else None
        variables = script.variables()
        for statement, target in self._aimed(script, variables):
            if reached and statement.line > reached and not statement.in_loop:
                continue  # it is yet to run
            if statement.does is Does.ENTER and reached not in statement.body:
                continue
            certain = is_certain and statement.is_certain
            if target is None:
                self._read_helper(_callee(statement, variables), is_certain=certain)
            elif statement.does is Does.ASSIGN:
                self._note_setting(target, in_place=False)
            elif statement.does is Does.CHANGE:
                if isinstance(target.binding.read(), _CONTAINERS):
                    self._note_setting(target, in_place=True)
            elif self._is_unfollowed_set_up(statement.does, target):
                self._note_call(statement, target, script, is_certain=certain)

    def _read_helper(self, helper: Any, *, is_certain: bool) -> None:
        """Go on into a function of the user's that has been called, as `configure()` is."""
        if is_user_function(helper) and (place := _place(helper.__code__)) not in self._read:
            self._read.add(place)
            self._read_script(Script(helper.__code__, helper.__globals__), is_certain=is_certain)

    def _aimed(
        self, script: Script, variables: Mapping[str, Any]
    ) -> Iterator[tuple[Statement, _Target | None]]:
        code, namespace = script.code, script.namespace
        statements, own_imports = statements_of(code, code.co_filename)
        imports = self._imports.setdefault(id(namespace), {})
        if code.co_name == "<module>":
            imports.update(own_imports)
        for statement in statements:
            root = statement.root
            dotted = own_imports.get(root) or (None if script.is_local(root) else imports.get(root))
            dotted = dotted or _dotted_name(variables.get(root), statement)
            yield statement, (dotted and _target_of((*dotted, *statement.path))) or None

    def _note_setting(self, target: _Target, *, in_place: bool) -> None:
        if self._relevance.may_use(target.name):
            route = Route(target.owner, target.path)
            self._settings[target.name] = Edge(target.binding, target.name, [WHOLE], route)
            self._footprint.settings[target.binding.address] = in_place

    def _is_unfollowed_set_up(self, does: Does, target: _Target) -> bool:
        name, footprint, relevance = target.name, self._footprint, self._relevance
        if does is Does.USE and not effects.surely_sets_up(name):
            return False
        if not relevance.uses(name):
            is_plugin = effects.plugs_in(name) and relevance.is_extended_by(name)
            return is_plugin and not effects.is_harmless(name)
        if effects.is_harmless(name):
            return False
        if does is Does.ENTER:  # the standard library's are about resources, or have a mode
            return origin_of_name(name) is not STANDARD
        callee = target.binding.read()
        if type(callee) is MethodType and footprint.holds_whole(callee.__self__):
            return False
        if does is Does.CONFIGURE:
            return not footprint.reaches(name)
        return not footprint.reaches(name) and effects.sets_up(name, callee)

    def _note_call(
        self, call: Statement, target: _Target, script: Script, *, is_certain: bool
    ) -> None:
        """Count the call by its arguments, as far as their values can still be had."""
        if Scope(frozenset(self._footprint.ignored())).ignores(target.name):
            return
        name, code = f"{target.name}()", script.code
        self._calls.append(Edge(fixed((name, call.spelling), "call"), name, [WHOLE]))
        inputs, variables = [], script.variables()
        for variable, access in call.inputs:
            if not script.is_local(variable):
                value = bindings.read_global(script.namespace, variable)
            elif (value := variables.get(variable, objects.ABSENT)) is objects.ABSENT:
                is_certain = False
            inputs.append(Edge(fixed(value, "input"), variable, [access], NOWHERE))
        self._calls += inputs
        addresses = tuple(edge.binding.address for edge in inputs)
        where = f"{os.path.basename(code.co_filename)}, line {call.line}"
        self._footprint.set_up_calls.append(SetUpCall(target.name, where, is_certain, addresses))


def _callee(call: Statement, variables: Mapping[str, Any]) -> Any:
    """What a statement calls, as far as plain lookups lead. For a class, that is its `__init__`."""
    found = variables.get(call.root) if call.index >= 0 else None
    for name in call.path:
        if is_module(found) or objects.is_class(found):
            found = bindings.read_installed(found, name)
        else:
            found = objects.instance_dict(found).get(name, objects.lookup(type(found), name)[1])
    found = objects.lookup(found, "__init__")[1] if objects.is_class(found) else found
    return found.__func__ if type(found) in (staticmethod, classmethod) else found


def _dotted_name(value: object, statement: Statement) -> tuple[str, ...] | None:
    """Where a library keeps a value, as it does `mpmath.mp`, that the script has a name for."""
    name = installed.name_of(value)
    if name is None and statement.path and origin_of_name(type(value).__module__).distribution:
        name = objects.installed_singleton(value)
    return name and tuple(installed.dotted(*name).split("."))


def _target_of(parts: tuple[str, ...]) -> _Target | None:
    """Go as deep into installed modules and classes as the name leads, short of its last part."""
    owner = sys.modules.get(parts[0])
    if len(parts) < 2 or not is_module(owner) or origin_of_name(parts[0]).is_user:
        return None
    end = 1
    while end < len(parts) - 1:
        inner = bindings.read_setting(owner, parts[end])
        if not installed.name_of_container(inner):
            break
        owner, end = inner, end + 1
    return _Target(owner, parts[end:], ".".join(parts))


def _place(code: CodeType) -> tuple[str, int, str]:
    return code.co_filename, code.co_firstlineno, code.co_name
