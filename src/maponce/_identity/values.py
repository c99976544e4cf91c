"""What a value is made of: its type and its content, never its address."""

import copyreg
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any, Protocol

from maponce._identity import objects
from maponce._identity.declarations import Scope, declaration_of
from maponce._identity.graph import GraphHasher, Node
from maponce._identity.origin import is_module, is_user_class
from maponce._identity.plain import SCALARS, encode, plain_digest, sorted_if_plain
from maponce._identity.registry import Content, Fields, HeldFile, Lenient, Rule, rule_for
from maponce._identity.usage import usage_of

_BOUND = (MethodType, BuiltinFunctionType, MethodWrapperType)


class Referee(Protocol):
    """Takes over where a value leads to code, which is followed by name and not by content."""

    def label(self, value: Any, described: bool) -> str | None:
        """What stands for a module, a class or a named function; None for any other value."""

    def note_wrapper(self, function: FunctionType) -> None: ...


class ValueHasher(GraphHasher):
    def __init__(
        self, referee: Referee, scope: Scope, sentinels: dict[int, int], *, described: bool = True
    ) -> None:
        super().__init__()
        self.if_named: list[tuple[str, Any]] = []
        self.files: set[str] = set()
        self._referee = referee
        self._scope = scope
        self._sentinels = sentinels
        self._described = described  # whether the docstrings of the functions met here count
        self._labels: dict[type, bytes] = {}

    def describe(self, value: Any) -> Node:
        kind = type(value)
        if kind is list or kind is tuple:
            return self._sequence(kind.__name__.encode(), value)
        if kind is dict:
            return self.mapping(value)
        if kind is set or kind is frozenset:
            return self._set(value)
        if kind is Content:
            return self.content(value)
        if kind is Lenient:
            return Node(b"lenient", [("", value.value)], lenient=True)
        if kind is HeldFile:
            self.files.add(value.path)
            return Node(b"file" + os.fsencode(value.path))
        if kind is Fields:
            return self.fields(b"fields", value, None)
        if callable(value) or is_module(value) or value is os.environ:
            if (label := self._referee.label(value, self._described)) is not None:
                return Node(b"code " + label.encode())
            if kind in _BOUND:
                method = value.__func__ if kind is MethodType else value.__name__
                return Node(b"bound", [("", method), (".__self__", value.__self__)])
        return self._instance(value)

    def identity_from(self, rule: Rule, kind: type) -> Callable[[Any], object] | None:
        return rule.identity

    def content(self, content: Content) -> Node:
        return Node(b"content " + content.digest().encode())

    def mapping(self, value: dict[Any, Any]) -> Node:
        keys, items = list(value), list(value.values())
        if (header := plain_digest(keys, self.strings)) is None:
            return Node(b"dict", [("", keys), ("", items)])
        if (bulk := plain_digest(items, self.strings)) is not None:
            return Node(b"plain dict" + header + bulk)
        return Node(b"dict" + header, zip(map(_subscript, keys), items, strict=True))

    def fields(self, header: bytes, fields: Fields, owner: object) -> Node:
        self.if_named += fields.if_named.items()
        values = fields.values
        declared = declaration_of(owner)
        if (scope := self._scope.under(declared) if declared else self._scope).ignore:
            values = {key: item for key, item in values.items() if not scope.ignores(key)}
        steps = [f".{key}" for key in values]
        return Node(header + encode(steps), zip(steps, list(values.values()), strict=True))

    def _sequence(self, header: bytes, items: Any) -> Node:
        if (bulk := plain_digest(items, self.strings)) is not None:
            return Node(b"plain " + header + bulk)
        return Node(header, zip(map(_subscript, itertools.count()), list(items), strict=False))

    def _set(self, members: Any) -> Node:
        header = type(members).__name__.encode()
        if (ordered := sorted_if_plain(members)) is not None:
            return self._sequence(header, ordered)
        # The order of the visit decides how cycles are cut and how labels are numbered.
        visits = [("{...}", member) for member in sorted(members, key=_rough_order)]
        return Node(header, visits, unordered=True)

    def _instance(self, value: Any) -> Node:
        kind = type(value)
        if kind not in self._labels:
            self._labels[kind] = f"{self._referee.label(kind, False)}:".encode()
        header = self._labels[kind]
        if kind is FunctionType:
            self._referee.note_wrapper(value)
        identity = self.identity_from(rule_for(kind), kind)
        made_of = identity(value) if identity else NotImplemented
        if made_of is NotImplemented:
            made_of = self._default_identity(value)
        if type(made_of) is Fields:
            return self.fields(header, made_of, value)
        if made_of is value:
            raise TypeError("the identity registered for it returns the object itself")
        return Node(header + b"as", [("", made_of)])

    def _default_identity(self, value: Any) -> object:
        kind = type(value)
        if kind is FunctionType:
            return _wrapper_identity(value)
        author = objects.pickling_author(kind)
        by_user = author is not None and is_user_class(author)
        if kind in copyreg.dispatch_table or not objects.has_plain_layout(kind):
            return _reduced(value)
        if author is not None and not by_user:
            return _reduced(value)
        attributes = objects.attributes_of(value)
        if by_user:
            attributes = _forgiving_what_is_dropped(value, attributes)
        if not attributes and not callable(value) and kind.__eq__ is object.__eq__:
            name = objects.installed_constant(value)
            return name or self._sentinels.setdefault(id(value), len(self._sentinels))
        return Fields(attributes)


def _subscript(key: object) -> str:
    return f"[{key!r:.40}]" if type(key) is str or type(key) is int else "[...]"


def _rough_order(value: Any, depth: int = 2) -> bytes:
    kind = type(value)
    if kind in SCALARS:
        return encode(value)
    if kind is FunctionType:
        return encode((value.__qualname__, usage_of(value.__code__).digest))
    if objects.is_class(value):
        return encode(value.__qualname__)
    parts = value if issubclass(kind, tuple) else objects.attributes_of(value).values()
    inner = [_rough_order(part, depth - 1) for part in parts] if depth else []
    return encode((kind.__qualname__, inner))


def _wrapper_identity(function: FunctionType) -> Fields:
    """An installed function that no name leads to: a decorator's wrapper, or a lambda."""
    code = function.__code__
    place = (function.__globals__.get("__name__"), code.co_qualname, usage_of(code).digest)
    closure = {name: objects.cell_value(cell) for name, cell in objects.closure_of(function)}
    defaults = (function.__defaults__, function.__kwdefaults__)
    return Fields({"__code__": place, "__defaults__": defaults, **closure, **vars(function)})


def _forgiving_what_is_dropped(value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
    """What the user's `__getstate__` leaves out may still affect rows, so it counts if it can."""
    try:
        kept = value.__getstate__()
    except Exception:
        return attributes
    if not isinstance(kept, Mapping):
        return attributes
    return {
        name: item if kept.get(name, objects.ABSENT) is item else Lenient(item)
        for name, item in attributes.items()
    }


def _reduced(value: Any) -> object:
    """The pickle protocol's account of an object, which is all there is to see of native state."""
    kind = type(value)
    reducer = copyreg.dispatch_table.get(kind)
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return getattr(value, "__module__", None), reduced, Lenient(objects.attributes_of(value))
    maker, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if maker is copyreg.__newobj__ and arguments[0] is kind:  # type: ignore[attr-defined]
        maker, arguments = None, arguments[1:]
    made_by = None if maker is kind else maker
    parts: dict[str, Any] = {"__new__": (made_by, arguments)}
    if items is not None:
        parts["items"] = list(items)
    if pairs is not None:
        parts["pairs"] = _columns(pairs)
    if type(state) is dict and all(type(key) is str and key not in parts for key in state):
        parts.update(state)
    elif state is not None:
        parts["__getstate__()"] = state
    if is_user_class(kind):  # the base's reducer knows nothing of what the subclass adds
        parts["__dict__"] = Fields(objects.attributes_of(value))
    return Fields(parts)


def _columns(pairs: Iterator[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
    flat = list(itertools.chain.from_iterable(pairs))
    return flat[::2], flat[1::2]
