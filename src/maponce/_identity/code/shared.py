"""A library's own default object, which it offers as functions: `jieba.lcut` is `jieba.dt.lcut`."""

import sys
from types import MethodType
from typing import Any

from maponce._identity.code.bindings import Route
from maponce._identity.inspect import objects
from maponce._identity.inspect.origin import is_module, namespace_of, origin_of_name

KEY = "<default object>"  # of the binding that holds one


def route_to_owner(value: Any) -> Route | None:
    """If a value is a bound method that an installed module offers, lead to its object."""
    if type(value) is not MethodType or objects.is_class(value.__self__):
        return None
    name = str(type(value.__self__).__module__)
    if origin_of_name(name).distribution is None or objects.installed_name(value):
        return None
    while name:
        module: Any = sys.modules.get(name)
        for key, member in namespace_of(module).copy().items() if is_module(module) else ():
            if member is value:
                return Route(module, (key, "__self__"))
        name = name.rpartition(".")[0]
    return None
