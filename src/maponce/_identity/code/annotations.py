"""Follow annotations that are written as strings.

No bytecode mentions the names in `"list[Answer]"`, yet libraries such as pydantic resolve them.
"""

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


def annotation_edges(owner: Any, described: bool) -> Iterator[Edge]:
    """Yield the globals that the string annotations of a function or a class name.

    They count if the owner is used as a value (`described`), and always for a pydantic model.
    """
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
        annotation = pending.pop()
        if type(annotation) is not str:
            pending += _parts(annotation)
            continue
        try:
            usage = usage_of(compile(annotation, "<annotation>", "eval"))
        except (SyntaxError, ValueError):
            continue
        if usage.names.isdisjoint(("Literal", "Annotated")):  # whose strings are values, not types
            pending += usage.strings
        for name, accesses in usage.globals.items():
            binding = Binding(bindings.read_global, namespace, name)
            yield Edge(binding, user_code.name_of_binding(binding), accesses)


def _parts(annotation: Any) -> tuple[object, ...]:
    """The annotations nested in one, such as `"Answer"` in `list["Answer"]`."""
    kind = type(annotation)
    if kind is typing.ForwardRef:
        return (annotation.__forward_arg__,)
    if kind is types.GenericAlias or kind is types.UnionType:
        return tuple(annotation.__args__)
    if kind.__module__ == "typing" and typing.get_origin(annotation) is not typing.Literal:
        return tuple(objects.instance_dict(annotation).get("__args__", ()))
    return ()
