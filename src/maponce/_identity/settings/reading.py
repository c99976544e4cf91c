"""Read the user's code that has run, for the settings and set-up calls that may affect rows."""

import os
from collections.abc import MutableMapping, MutableSequence, MutableSet
from types import CodeType, MethodType
from typing import Any

from maponce._identity.code import bindings
from maponce._identity.code.bindings import NOWHERE, Edge, Route, fixed
from maponce._identity.code.footprint import Footprint, SetUpCall
from maponce._identity.declarations import Scope
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import WHOLE, Access, How
from maponce._identity.inspect.bytecode import within
from maponce._identity.inspect.origin import (
    is_module,
    is_user_class,
    is_user_function,
)
from maponce._identity.settings import effects
from maponce._identity.settings.relevance import Relevance
from maponce._identity.settings.scripts import Script, scripts
from maponce._identity.settings.statements import Does, Statement, may_assign, statements_of
from maponce._identity.settings.targets import Aim, Target, callee_of

_CONTAINERS = (MutableMapping, MutableSequence, MutableSet)
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


class Reading:
    """One pass over the user's code that has run."""

    def __init__(self, footprint: Footprint, relevance: Relevance) -> None:
        self._footprint = footprint
        self._relevance = relevance
        # What the function sets by itself is in its code, and may not have happened yet.
        self._read = {
            _place(code) for each in footprint.functions() for code in within(each.__code__)
        }
        self._own = set(self._read)
        self._aim = Aim()
        self._later: list[Script] = []
        self._settings: dict[str, Edge] = {}
        self._calls: list[Edge] = []

    def edges(self) -> tuple[list[Edge], list[Edge]]:
        """Those to the settings, and those to what the set-up calls were given."""
        found = scripts()
        self._read.update(_place(script.code) for script in found)
        for position, script in enumerate(found):
            self._later = found[position + 1 :]
            self._read_script(script, is_certain=True)
        for script in {id(each.namespace): each for each in found}.values():
            self._read_classes(script)
        for script in found:
            for code in filter(may_assign, within(script.code)):
                if _place(code) not in self._own:
                    inner = Script(code, script.namespace)
                    for statement, target in self._aim.statements(inner, inner.variables()):
                        if statement.does is Does.ASSIGN and target:
                            self._note_setting(target, in_place=False)
        return [self._settings[name] for name in sorted(self._settings)], self._calls

    def _read_script(self, script: Script, *, is_certain: bool) -> None:
        reached = script.frame.f_lineno if script.frame else None
        variables = script.variables()
        for statement, target in self._aim.statements(script, variables):
            if reached and statement.line > reached and not statement.in_loop:
                continue  # it is yet to run
            if statement.does is Does.ENTER and reached not in statement.body:
                continue
            certain = is_certain and (statement.is_certain or reached in statement.body)
            if target is None:
                self._read_helper(callee_of(statement, variables), is_certain=certain)
            elif statement.does is Does.ASSIGN:
                self._note_setting(target, in_place=False)
            elif statement.does is Does.ASSIGN_ANY:
                for member in target.plain_members():
                    self._note_setting(member, in_place=False)
            elif statement.does is Does.CHANGE:
                if isinstance(target.binding.read(), _CONTAINERS):
                    self._note_setting(target, in_place=True)
            elif self._is_configured_getter(statement, target, script):
                held = statement._replace(inputs=((statement.alias, WHOLE),))
                self._note_call(held, target, script, is_certain=certain)
            elif self._is_unfollowed_set_up(statement.does, target):
                self._note_call(statement, target, script, is_certain=certain)
        for inner in script.code.co_consts:
            has_run = isinstance(inner, CodeType) and inner.co_firstlineno < (reached or 1 << 30)
            if has_run and inner.co_name in _COMPREHENSIONS:
                self._read_script(Script(inner, script.namespace), is_certain=False)

    def _read_classes(self, script: Script) -> None:
        """A base class may enter its subclasses in a registry, as `yaml.YAMLObject` does."""
        for value in list(script.namespace.values()):
            if objects.is_class(value) and id(value) not in self._footprint.code:
                base = effects.registering_base(value) if is_user_class(value) else None
                if base and self._relevance.uses(base) and not self._is_ignored(base):
                    edge = Edge(fixed(value, "input"), value.__name__, [WHOLE], NOWHERE)
                    self._calls.append(edge)
                    where = f"class {value.__name__}"
                    self._footprint.set_up_calls.append(SetUpCall(base, where, True, ()))

    def _read_helper(self, helper: Any, *, is_certain: bool) -> None:
        """Go on into a function of the user's that has been called, as `configure()` is."""
        if is_user_function(helper) and (place := _place(helper.__code__)) not in self._read:
            self._read.add(place)
            self._read_script(Script(helper.__code__, helper.__globals__), is_certain=is_certain)

    def _note_setting(self, target: Target, *, in_place: bool) -> None:
        if self._relevance.may_use(target.name):
            route = Route(target.owner, target.path)
            self._settings[target.name] = Edge(target.binding, target.name, [WHOLE], route)
            self._footprint.settings[target.binding.address] = in_place

    def _is_configured_getter(self, call: Statement, target: Target, script: Script) -> bool:
        """Whether it is `context = lib.get_context()`, and the script goes on to change that."""
        name = target.name
        if not (call.alias and target.path[-1].startswith(("get", "current"))):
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


def _place(code: CodeType) -> tuple[str, int, str]:
    return code.co_filename, code.co_firstlineno, code.co_name
