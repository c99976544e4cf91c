"""Narrowing: count `args.length` alone, and not all of `args`, where nothing else can be read.

This repeats Python's lookups without running any of the user's code. Wherever the real lookup might
run code that is not understood here, there is no answer, and the whole object counts.
"""

import abc
import functools
from collections.abc import Sequence
from numbers import Number
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from maponce._identity.code import configs
from maponce._identity.code.bindings import Binding, fixed, read_global, read_member
from maponce._identity.code.resolving import parameter_accesses, resolved
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import CALLED, WHOLE, Access, How
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.objects import ABSENT, lookup
from maponce._identity.inspect.origin import (
    is_module,
    is_user_class,
    is_user_function,
    namespace_of,
)
from maponce._identity.values.registry import rule_for

_ORDINARY_LOOKUP = (object, SimpleNamespace, tuple, dict)


class Step(NamedTuple):
    """A part of a value that stands in for the whole, and what is done with that part."""

    binding: Binding | None  # None for further accesses to the same value
    accesses: Sequence[Access]
    through: object = None  # the function that makes those accesses


def narrow(value: Any, access: Access) -> list[Step] | None:
    """The parts of `value` that an access uses, or None if it may use all of it."""
    if (entry := configs.entry(value, access)) is not None:
        return [Step(*entry)]
    if not access.path:
        return _call(value, access) if access.how is How.CALL else None
    if is_module(value):
        return _module_attribute(value, access)
    if objects.is_class(value):
        return _class_attribute(value, access)
    if type(value) is FunctionType:
        is_own = access.how is How.STORE or access.path[0] in vars(value)
        return [Step(None, [CALLED]), _own(value, access)] if is_own else None
    return _instance_attribute(value, access)


def argument_accesses(callee: object, parameter: str | int) -> Sequence[Access]:
    """What a callable does with the argument of this name or position."""
    if type(callee) is functools.partial and isinstance(parameter, str):
        return argument_accesses(callee.func, parameter)
    if type(callee) is MethodType:
        shifted = parameter + 1 if isinstance(parameter, int) else parameter
        return argument_accesses(callee.__func__, shifted)
    if type(callee) is not FunctionType:
        return [WHOLE]
    # The object is hashed even if it goes unused: a call with other arguments is another call.
    return _made_by(callee, parameter_accesses(callee, parameter) or ()) or [WHOLE]


def only_looks_into(callee: Any, position: int) -> bool:
    """Whether a callable does no more with an argument than look up its items."""
    if type(callee) is functools.partial:
        return only_looks_into(callee.func, position + len(callee.args))
    if type(callee) is MethodType:
        return only_looks_into(callee.__func__, position + 1)
    if type(callee) is FunctionType:
        accesses = parameter_accesses(callee, position)
        return accesses is not None and all(each.looks_up for each in _made_by(callee, accesses))
    call = lookup(type(callee), "__call__")[1]
    return type(call) is FunctionType and only_looks_into(call, position + 1)


def _variable_accesses(function: FunctionType, name: str) -> Sequence[Access]:
    return _made_by(function, usage_of(function.__code__).variables.get(name, ()))


def _made_by(function: FunctionType, accesses: Sequence[Access]) -> Sequence[Access]:
    if is_user_function(function):
        return resolved(function, accesses)
    return [each._replace(in_library=True) for each in accesses]


def _self_accesses(method: FunctionType) -> Sequence[Access]:
    code = method.__code__
    return _variable_accesses(method, code.co_varnames[0]) if code.co_argcount else [WHOLE]


def _call(value: Any, call: Access) -> list[Step] | None:
    kind = type(value)
    if kind is FunctionType:
        return _installed_closure(value)
    if kind is MethodType and is_user_function(method := value.__func__):
        return [
            Step(fixed(method, "__func__"), [call]),
            Step(fixed(value.__self__, "__self__"), _self_accesses(method), method),
        ]
    if kind is functools.partial:
        arguments = [*enumerate(value.args), *value.keywords.items()]
        keywords = None if call.keywords is None else (*call.keywords, *value.keywords)
        return [Step(fixed(value.func, "func"), [CALLED._replace(keywords=keywords)])] + [
            Step(fixed(item, _argument_key(key)), argument_accesses(value.func, key), value.func)
            for key, item in arguments
        ]
    if objects.is_class(value) or not is_user_function(lookup(kind, "__call__")[1]):
        return None
    if "__call__" in objects.instance_dict(value):
        return None
    return _instance_attribute(value, call._replace(path=("__call__",)))


def _installed_closure(function: FunctionType) -> list[Step] | None:
    """A function that a library has made around its arguments, as a trainer does with `args`.

    A decorator's wrapper has attributes, and may show the docstring of what it wraps.
    """
    if is_user_function(function) or vars(function) or not function.__closure__:
        return None
    cells = dict(objects.closure_of(function))
    place = (function.__globals__.get("__name__"), function.__code__.co_qualname, function.__code__)
    defaults = (function.__defaults__, function.__kwdefaults__)
    return [Step(fixed((place, defaults), "__code__"), [WHOLE])] + [
        Step(Binding(objects.cell_value, cell, name), _variable_accesses(function, name))
        for name, cell in cells.items()
    ]


def _argument_key(key: str | int) -> str:
    return f"args[{key}]" if isinstance(key, int) else f"keywords[{key}]"


def _module_attribute(module: ModuleType, access: Access) -> list[Step] | None:
    name, namespace = access.path[0], namespace_of(module)
    if lookup(type(module), name)[1] is not ABSENT and name != "__doc__":
        return None
    has_fallback = (
        "__getattr__" in namespace or lookup(type(module), "__getattr__")[1] is not ABSENT
    )
    if has_fallback and name not in namespace:
        return None
    return [Step(Binding(read_global, namespace, name), [access.rest()])]


def _class_attribute(cls: type, access: Access) -> list[Step] | None:
    name = access.path[0]
    if type(cls) not in (type, abc.ABCMeta) or lookup(type(cls), name)[1] is not ABSENT:
        return None
    if access.how is How.STORE and len(access.path) == 1:
        return [Step(Binding(read_member, cls, name), [access.rest()])]
    base, member = lookup(cls, name)
    if access.how is How.ADD and base is not cls:
        return None
    if type(member) is FunctionType:
        return [Step(Binding(read_member, base, name), [access.rest()])]
    return _member(base, member, access, Step(None, ()))


def _instance_attribute(value: Any, access: Access) -> list[Step] | None:
    cls, name = type(value), access.path[0]
    if lookup(cls, "__getattribute__")[0] not in _ORDINARY_LOOKUP or rule_for(cls).identity:
        return None
    base, member = lookup(cls, name)
    is_found = type(member) is FunctionType or name in objects.instance_dict(value)
    if not is_found and lookup(cls, "__getattr__")[1] is not ABSENT:
        return None
    is_store = access.how in (How.STORE, How.ADD) and len(access.path) == 1
    if is_store and not {lookup(cls, hook)[0] for hook in ("__setattr__", "__delattr__")} <= {
        *_ORDINARY_LOOKUP
    }:
        return None
    if type(member) is property:
        return None if is_store else _method(base, member.fget, access, returns=True)
    if objects.is_cached_property(member):
        steps = _method(base, member.func, access, returns=True)
        return [*steps, _own(value, access)] if steps and is_user_function(member.func) else None
    if objects.is_slot(member):
        return [_own(value, access)] if is_user_class(base) else None
    if _is_descriptor(member, "__set__") or _is_descriptor(member, "__delete__"):
        return None
    if issubclass(type(member), Number):  # a default, which a count on the instance may yet hide
        return [_own(value, access), Step(Binding(read_member, base, name), [access.rest()])]
    if is_store or member is ABSENT or name in objects.instance_dict(value):
        return [_own(value, access)]
    if type(member) is FunctionType:
        return _method(base, member, access, returns=False)
    return _member(base, member, access, Step(fixed(cls, "__class__"), ()))


def _own(value: object, access: Access) -> Step:
    return Step(Binding(objects.own_attribute, value, access.path[0]), [access.rest()])


def _method(base: type, function: Any, access: Access, *, returns: bool) -> list[Step] | None:
    """`returns` is for a property: the rest of the path applies to its result, not to itself."""
    if type(function) is not FunctionType or (len(access.path) > 1 and not returns):
        return None
    if not is_user_function(function) and not access.in_library:
        return None
    use = CALLED if returns else access.rest() if access.how is How.CALL else WHOLE
    return [
        Step(Binding(read_member, base, access.path[0]), [use]),
        Step(None, _self_accesses(function), function),
    ]


def _member(base: type, member: Any, access: Access, to_class: Step) -> list[Step] | None:
    """A class attribute that is not a plain method. `to_class` leads to a classmethod's `cls`."""
    binding = Binding(read_member, base, access.path[0])
    if type(member) in (staticmethod, classmethod):
        function = member.__func__
        if len(access.path) > 1 or not is_user_function(function):
            return None
        steps = [Step(binding, [access.rest() if access.how is How.CALL else WHOLE])]
        if type(member) is classmethod:
            steps.append(Step(to_class.binding, _self_accesses(function), function))
        return steps
    return None if _is_descriptor(member, "__get__") else [Step(binding, [access.rest()])]


def _is_descriptor(member: object, hook: str) -> bool:
    return lookup(type(member), hook)[1] is not ABSENT
