"""Read the user's code that has run, for the settings and set-up calls that may affect rows."""

import functools
import os
import sys
from collections.abc import MutableMapping, MutableSequence, MutableSet
from types import CodeType, MethodType
from typing import Any

from maponce._identity.code import bindings
from maponce._identity.code.bindings import NOWHERE, Edge, Route, fixed
from maponce._identity.code.footprint import Footprint, SetUpCall
from maponce._identity.declarations import Scope
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import MUTATORS, WHOLE, Access, How
from maponce._identity.inspect.bytecode import within
from maponce._identity.inspect.origin import (
    is_module,
    is_user_function,
)
from maponce._identity.settings import effects
from maponce._identity.settings.relevance import Relevance
from maponce._identity.settings.scripts import Place, Script, called_by_name, place_of, scripts
from maponce._identity.settings.statements import Does, Statement, assigning_within, statements_of
from maponce._identity.settings.targets import Aim, Target, callee_of, home_of

_CONTAINERS = (MutableMapping, MutableSequence, MutableSet)


class Reading:
    """One pass over the user's code that has run."""

    def __init__(self, footprint: Footprint, relevance: Relevance) -> None:
        self._footprint = footprint
        self._relevance = relevance
        # What the function sets by itself is in its code, and may not have happened yet.
        self._own = {
            place_of(code) for each in footprint.functions() for code in within(each.__code__)
        }
        self._read = set(self._own)
        self._repeated: set[Place] = set()
        self._named: set[str] = set()  # by the code that has run
        self._aim = Aim()
        self._later: list[Script] = []
        self._settings: dict[str, Edge] = {}
        self._calls: list[Edge] = []

    def edges(self) -> tuple[list[Edge], list[Edge]]:
        """Those to the settings, and those to what the set-up calls were given."""
        found = scripts()
        self._read.update(place_of(script.code) for script in found)
        for position, script in enumerate(found):
            self._later = found[position + 1 :]
            self._read_script(script, is_certain=True)
        self._read_suspects(found)
        for script in {id(each.namespace): each for each in found}.values():
            self._read_classes(script)
        for script in found:
            self._read_assignments(script)
        return [self._settings[name] for name in sorted(self._settings)], self._calls

    def _read_script(self, script: Script, *, is_certain: bool) -> None:
        reached = script.frame.f_lineno if script.frame else None
        variables = script.variables()
        for name, line in statements_of(script.code, script.code.co_filename).loads.items():
            if not reached or line <= reached:
                self._named.add(name)
        for statement, target in self._aim.statements(script, variables):
            if reached and statement.line > reached and not statement.in_loop:
                continue  # it is yet to run
            certain = is_certain and (statement.is_certain or reached in statement.body)
            if target is None:
                is_under_way = statement.line == reached and not statement.in_loop
                helper = None if is_under_way else callee_of(statement, variables)
                self._read_helper(helper, is_certain=certain and not statement.in_loop)
            elif statement.does is not Does.ENTER or reached in statement.body:
                is_repeated = statement.in_loop or place_of(script.code) in self._repeated
                is_last = reached is not None and effects.overwrites(target.name)
                if is_repeated and statement.does is not Does.ENTER and not is_last:
                    certain = False
                self._note(statement, target, script, is_certain=certain)
        for inner in script.code.co_consts:
            is_unnamed = isinstance(inner, CodeType) and inner.co_name.startswith("<")
            if is_unnamed and inner.co_firstlineno < (reached or sys.maxsize):
                self._read_once(Script(inner, script.namespace), is_certain=False)

    def _read_helper(self, helper: Any, *, is_certain: bool) -> None:
        """Go on into a function of the user's that has been called, as `configure()` is."""
        if not is_user_function(helper) or (place := place_of(helper.__code__)) in self._own:
            return
        script = Script(helper.__code__, helper.__globals__)
        if place not in self._read:
            if is_certain:
                self._read_once(script, is_certain=True)
        elif place not in self._repeated:
            self._repeated.add(place)
            if place not in map(_frame_place, self._later):
                self._read_script(script, is_certain=False)

    def _read_once(self, script: Script, *, is_certain: bool) -> None:
        if (place := place_of(script.code)) not in self._read:
            self._read.add(place)
            self._read_script(script, is_certain=is_certain)

    def _read_suspects(self, found: list[Script]) -> None:
        """Read the other functions that name a verb and a library, if they may have been called."""
        suspects = [
            Script(code, script.namespace)
            for script in found
            for code in _with_verbs(script.code, script.code.co_filename)
            if place_of(code) not in self._read
            if any(self._relevance.may_use(home_of(n, script.namespace)) for n in code.co_names)
        ]
        known = self._own | {*map(_frame_place, found)}
        called = called_by_name(found, self._named, known) if suspects else set()
        for script in suspects:
            if place_of(script.code) in called:
                self._read_once(script, is_certain=False)

    def _read_assignments(self, script: Script) -> None:
        """A setting counts by its present value, so it does no harm if its function never ran."""
        for code in assigning_within(script.code, script.code.co_filename):
            if place_of(code) not in self._own:
                inner = Script(code, script.namespace)
                for statement, target in self._aim.statements(inner, inner.variables()):
                    if statement.does is Does.ASSIGN and target:
                        self._note_setting(target, in_place=False)

    def _read_classes(self, script: Script) -> None:
        """A base class may enter its subclasses in a registry, as `yaml.YAMLObject` does."""
        for value in filter(objects.is_class, list(script.namespace.values())):
            base = (
                effects.registering_base(value) if id(value) not in self._footprint.code else None
            )
            if base and self._relevance.uses(base) and not self._is_ignored(base):
                self._calls.append(Edge(fixed(value, "input"), value.__name__, [WHOLE], NOWHERE))
                where = f"class {value.__name__}"
                self._footprint.set_up_calls.append(SetUpCall(base, where, True, ()))

    def _note(
        self, statement: Statement, target: Target, script: Script, *, is_certain: bool
    ) -> None:
        if statement.does is Does.ASSIGN:
            self._note_setting(target, in_place=False)
        elif statement.does is Does.ASSIGN_ANY:
            for member in target.plain_members():
                self._note_setting(member, in_place=False)
        elif statement.does is Does.CHANGE:
            if isinstance(target.binding.read(), _CONTAINERS):
                self._note_setting(target, in_place=True)
        elif statement.does is Does.ENTER and statement.alias:
            if self._is_configured(statement, target, script):
                self._note_call(statement, target, script, is_certain=False)
        elif target.path[-1].startswith(("get", "current")) and self._is_configured(
            statement, target, script
        ):
            held = statement._replace(inputs=((statement.alias, WHOLE),))
            self._note_call(held, target, script, is_certain=is_certain)
        elif self._is_unfollowed_set_up(statement.does, target):
            self._note_call(statement, target, script, is_certain=is_certain)

    def _note_setting(self, target: Target, *, in_place: bool) -> None:
        if self._relevance.may_use(target.name):
            route = Route(target.owner, target.path)
            self._settings[target.name] = Edge(target.binding, target.name, [WHOLE], route)
            self._footprint.settings[target.binding.address] = in_place

    def _is_configured(self, call: Statement, target: Target, script: Script) -> bool:
        """Whether the script goes on to change its result, as after `ctx = lib.get_context()`."""
        name = target.name
        if not call.alias:
            return False
        changes = any(
            each.root == call.alias
            and (each.does is Does.ASSIGN or effects.may_set_up(".".join(each.path)))
            for each in statements_of(script.code, script.code.co_filename).found
        )
        return changes and self._relevance.uses(name) and not effects.is_harmless(name)

    def _is_unfollowed_set_up(self, does: Does, target: Target) -> bool:
        name, footprint, relevance = target.name, self._footprint, self._relevance
        if does is Does.USE and not effects.may_set_up(name):
            return False
        if not relevance.uses(name):
            is_plugin = effects.plugs_in(name) and relevance.is_extended_by(name)
            return is_plugin and not effects.is_harmless(name)
        if effects.is_harmless(name):
            return False
        if does is Does.ENTER:
            return True
        callee = target.binding.read()
        if type(callee) is MethodType and footprint.holds_whole(callee.__self__):
            return False
        if does is Does.CONFIGURE:
            return not footprint.reaches(name)
        sets_up = effects.surely_sets_up if does is Does.USE else effects.sets_up
        return not footprint.reaches(name) and sets_up(name, callee)

    def _is_assigned_later(self, variable: str, script: Script) -> bool:
        """In a notebook, a later cell may have given it another value than the call had."""
        cells = (each.code for each in self._later if each.namespace is script.namespace)
        tops = (code for code in cells if code.co_name == "<module>")
        return any(variable in statements_of(code, code.co_filename).stores for code in tops)

    def _is_ignored(self, name: str) -> bool:
        return Scope(frozenset(self._footprint.ignored())).ignores(name)

    def _note_call(
        self, call: Statement, target: Target, script: Script, *, is_certain: bool
    ) -> None:
        """Count the call by its arguments, as far as their values can still be had."""
        if self._is_ignored(target.name):
            return
        name, code = f"{target.name}()", script.code
        self._calls.append(Edge(fixed((name, call.spelling), "call"), name, [WHOLE]))
        inputs, variables = [], script.variables()
        for variable, access in call.inputs:
            if not script.is_local(variable):
                value = bindings.read_global(script.namespace, variable)
                is_certain &= not self._is_assigned_later(variable, script)
            elif (value := variables.get(variable, objects.ABSENT)) is objects.ABSENT:
                is_certain = False
            is_certain &= not _may_read_outside(value, access)
            inputs.append(Edge(fixed(value, "input"), variable, [access], NOWHERE))
        self._calls += inputs
        addresses = tuple(edge.binding.address for edge in inputs)
        where = f"{os.path.basename(code.co_filename)}, line {call.line}"
        self._footprint.set_up_calls.append(SetUpCall(target.name, where, is_certain, addresses))


def _may_read_outside(value: Any, access: Access) -> bool:
    """Whether an argument is the result of a function, and so does not follow from its spelling."""
    if access.how is not How.CALL:
        return False
    if is_module(value):
        return value is not os and objects.module_name(value) != "pathlib"
    return is_user_function(value) or type(value) is objects.LRU_CACHE


@functools.lru_cache(maxsize=4096)
def _with_verbs(outer: CodeType, _file: str) -> list[CodeType]:
    """A quick test, since decoding every function of a large project would slow each hit."""
    return [
        code
        for code in within(outer)
        if any(name in MUTATORS or effects.may_set_up(name) for name in code.co_names)
    ]


def _frame_place(script: Script) -> Place | None:
    return place_of(script.code) if script.frame else None
