"""Annotations written as strings. No bytecode names what they mean, but libraries look it up."""

import sys
import types
import typing
from collections.abc import Iterator
from typing import Any

from maponce._identity.code import bindings, user_code
from maponce._identity.code.bindings import Binding, Edge
from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_module, namespace_of


def hint_edges(owner: Any, described: bool) -> Iterator[Edge]:
    """Of a function or a class. A pydantic model resolves its hints even if it is only called."""
    if objects.is_class(owner):
        module: Any = sys.modules.get(owner.__module__)
        if not is_module(module) or not (described or "__pydantic_fields__" in vars(owner)):
            return
        namespace = namespace_of(module)
    elif described:
        namespace = owner.__globals__
    else:
        return
    pending = list(objects.annotations_of(owner).values())
    while pending:
        hint = pending.pop()
        if type(hint) is not str:
            pending += _parts(hint)
            continue
        try:
            usage = usage_of(compile(hint, "<annotation>", "eval"))
        except (SyntaxError, ValueError):
            continue
        if usage.names.isdisjoint(("Literal", "Annotated")):  # whose strings are not hints
            pending += usage.strings
        for name, accesses in usage.globals.items():
            place = Binding(bindings.read_global, namespace, name)
            yield Edge(place, user_code.name_of_place(place), accesses)


def _parts(hint: Any) -> tuple[object, ...]:
    kind = type(hint)
    if kind is typing.ForwardRef:
        return (hint.__forward_arg__,)
    if kind is types.GenericAlias or kind is types.UnionType:
        return tuple(hint.__args__)
    if kind.__module__ == "typing" and typing.get_origin(hint) is not typing.Literal:
        return tuple(objects.instance_dict(hint).get("__args__", ()))
    return ()
