"""Make a function's accesses more exact, given the values that its variables have now."""

from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from maponce._identity.declarations import declaration_of
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import Access, Argument, How, Variable
from maponce._identity.inspect.bytecode import within
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_module, is_user_function, namespace_of

_MOST_CALLS = 4


def resolved(
    function: FunctionType, accesses: Iterable[Access], depth: int = _MOST_CALLS
) -> list[Access]:
    """Read `os.environ[NAME]` as a literal, and `helper(args)` as what `helper` does with it."""
    return [each for access in accesses for each in _resolve(function, access, depth)]


def parameter_accesses(function: FunctionType, parameter: str | int) -> list[Access] | None:
    """What a function does with the argument of this name or position. None if it is starred."""
    code = function.__code__
    if isinstance(parameter, int):
        name = code.co_varnames[parameter] if parameter < code.co_argcount else None
    else:
        named = code.co_varnames[
            code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount
        ]
        name = parameter if parameter in named else None
    return None if name is None else usage_of(code).variables.get(name, [])


def _resolve(function: FunctionType, access: Access, depth: int) -> Iterator[Access]:
    if isinstance(access.key, Variable):
        key = _value_of(function, *access.key)
        yield access._replace(key=key if type(key) is str else None)
    elif access.then:
        yield from (access._replace(then=each) for each in _resolve(function, access.then, depth))
    elif access.passed_as and depth and (uses := _in_callee(function, access.passed_as, depth)):
        yield from (each._replace(path=(*access.path, *each.path)) for each in uses)
    else:
        yield access._replace(passed_as=None)


def _in_callee(function: FunctionType, argument: Argument, depth: int) -> list[Access] | None:
    """What one of the user's plain functions reads of an argument, if that is only parts of it."""
    callee = _value_of(function, argument.callee[0], argument.is_global)
    for name in argument.callee[1:]:
        callee = namespace_of(callee).get(name) if is_module(callee) else None
    if not is_user_function(callee) or declaration_of(callee):
        return None
    uses = resolved(callee, parameter_accesses(callee, argument.parameter) or (), depth - 1)
    return uses if all(each.path or each.how is How.GET_ITEM for each in uses) else None


def _value_of(function: FunctionType, name: str, is_global: bool) -> Any:
    """The value of a variable, or None if the function may bind it anew."""
    code = function.__code__
    if name in usage_of(code).stores:
        return None
    if is_global:
        return function.__globals__.get(name)
    cell = dict(objects.closure_of(function)).get(name)
    is_hidden = any(name in inner.co_cellvars for inner in within(code))
    return None if cell is None or is_hidden else objects.cell_value(cell)
