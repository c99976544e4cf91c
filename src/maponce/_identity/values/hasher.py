"""Describe any value as a node of the graph: by its type and content, never its address."""

import itertools
import os
from collections.abc import Callable, Collection, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any, NamedTuple, Protocol

from maponce._identity.declarations import Declaration, Scope, declaration_of
from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_module, origin_of_name
from maponce._identity.values.bulk import SCALARS, Strings, encode, plain_digest, sorted_if_plain
from maponce._identity.values.graph import GraphHasher, Node
from maponce._identity.values.instances import default_identity
from maponce._identity.values.masking import Masker, NoMasker
from maponce._identity.values.registry import (
    Content,
    Fields,
    HeldPath,
    Lenient,
    Named,
    Rule,
    Verbatim,
    rule_for,
)

_BOUND = (MethodType, BuiltinFunctionType, MethodWrapperType)
# Our private objects enter digests under these fixed tags, so that they can be renamed or moved.
_ABSENT_TAG = ("maponce._identity.objects", "ABSENT")
_CLASS_TAGS: dict[type, str] = {
    type(objects.ABSENT): "installed maponce._identity.objects._Absent",
    Declaration: "installed maponce._identity.declarations.Declaration",
}


class CodeLabeller(Protocol):
    """Takes over where a value leads to code, which is followed by name and not by content."""

    def label(self, value: Any, described: bool) -> str | None:
        """Return the label of a module, a class or a named function; None for other values."""

    def note_wrapper(self, function: FunctionType) -> None: ...

    def contents(self, owner: object, values: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """Return the attributes of an object, or the entries of a dict, less what was loaded."""


class _Plan(NamedTuple):
    """How to describe the instances of one class."""

    header: bytes
    identity: Callable[[Any], object] | None
    default: Callable[[Any], object]
    scope: Scope
    is_bound_to_loop: bool


class ValueHasher(GraphHasher):
    """Hashes data by content, and hands any code that it meets to a `CodeLabeller`.

    Equal values get equal digests in every process: nothing depends on an address, on the hash
    seed, or on whether equal parts are one object or two.
    """

    masker_type: type[Masker] = Masker

    def __init__(
        self,
        labeller: CodeLabeller,
        scope: Scope,
        sentinels: dict[int, int],
        *,
        described: bool = True,
    ) -> None:
        super().__init__(self.masker_type())
        self.bound_to_loops: list[Any] = []
        self.if_named: list[tuple[str, Any]] = []
        self.paths: set[str] = set()
        self._labeller = labeller
        self._scope = scope
        self._ignores_items = any(entry.endswith("]") for entry in scope.ignore)
        self._sentinels = sentinels
        self._described = described  # whether the docstrings of the functions met here count
        self._plans: dict[type, _Plan] = {}

    def describe(self, value: Any) -> Node:
        kind = type(value)
        if self._ignores_items and kind in (list, tuple, dict):
            value = self._without_ignored_items(value)
        if kind is list or kind is tuple:
            return self._sequence(kind.__name__.encode(), value)
        if kind is dict:
            return self.mapping(self._labeller.contents(value, value))
        if kind is set or kind is frozenset:
            return self._set(value)
        if kind is Content:
            return self.content(value)
        if kind is Lenient:
            return Node(b"lenient", [("", value.value)], lenient=True)
        if kind is Verbatim:
            return self._verbatim(value.value)
        if kind is HeldPath:
            self.paths.add(value.path)
            return Node(b"file" + os.fsencode(value.path))
        if kind is Fields:
            return self.fields(b"fields", value, None)
        if callable(value) or is_module(value) or value is os.environ:
            if (label := self._labeller.label(value, self._described)) is not None:
                return Node(b"code " + label.encode())
            if kind in _BOUND:
                method = value.__func__ if kind is MethodType else value.__name__
                return Node(b"bound", [("", method), (".__self__", value.__self__)])
        return self._instance(value)

    def identity_from(self, rule: Rule, kind: type) -> Callable[[Any], object] | None:
        return rule.identity

    def is_sentinel(self, value: object) -> bool:
        """Whether an object with no attributes is compared by identity, as a marker is."""
        members = (member for base in type(value).__mro__[:-1] for member in vars(base).values())
        if callable(value) or any(map(objects.is_cached_property, members)):
            return False
        return objects.lookup(type(value), "__eq__")[0] is object

    def content(self, content: Content) -> Node:
        return Node(b"content " + content.digest().encode())

    def mapping(self, value: Mapping[Any, Any]) -> Node:
        if (header := plain_digest(value, self.strings)) is None:
            return Node(b"dict", [(".keys()", list(value)), (".values()", list(value.values()))])
        values = self.masker.entries(value, value.values())
        if (bulk := self._plain(values)) is not None:
            return Node(b"plain dict" + header + bulk)
        steps = map(_subscript, list(value))
        return Node(b"dict" + header, zip(steps, list(values), strict=False))

    def fields(self, header: bytes, fields: Fields, owner: object) -> Node:
        self.if_named += fields.if_named.items()
        values = fields.values if owner is None else self._labeller.contents(owner, fields.values)
        scope = self._scope if owner is None else self._plans[type(owner)].scope
        if scope.ignore:
            path = self.path_here()
            values = {
                key: item for key, item in values.items() if not scope.ignores(f"{path}.{key}")
            }
        if "values()" in values:  # a mapping, as its pickle lists it
            values = {
                **values,
                "values()": self.masker.entries(values["keys()"], values["values()"]),
            }
        steps = [f".{key}" for key in values]
        items = list(map(self.masker.named, values, values.values()))
        return Node(header + encode(steps), zip(steps, items, strict=True))

    def _without_ignored_items(self, items: Any) -> Any:
        """For `ignore=["clients['db']"]`. Returns the container itself if none is named."""
        path, is_dict = self.path_here(), type(items) is dict
        if not any(f".{path}".endswith(f".{e.rpartition('[')[0]}") for e in self._scope.ignore):
            return items
        pairs = items.items() if is_dict else enumerate(items)
        kept = {key: item for key, item in pairs if not self._scope.ignores(path + _subscript(key))}
        return kept if is_dict else list(map(kept.get, range(len(items))))

    def _verbatim(self, value: object) -> Node:
        inner = VerbatimHasher(self._labeller, self._scope, self._sentinels)
        inner.strings, inner.paths = self.strings, self.paths
        token, fault = inner.digest(value, self.path_here())
        return Node(token, [("", value)] if fault else ())

    def _plain(self, items: Collection[Any]) -> bytes | None:
        """Hash plain data in bulk, and again with masks if its strings call for that."""
        met = Strings(listed=self.strings.listed)
        digest = plain_digest(items, met)
        self.strings.few |= met.few
        if digest is not None and met.few and self.masker.may_be_among(met.few):
            items = items if type(items) is tuple else list(items)
            return plain_digest(self.masker.throughout(items), met)
        return digest

    def _sequence(self, header: bytes, items: Any) -> Node:
        if (bulk := self._plain(items)) is not None:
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
        header, identity, default, _, is_bound_to_loop = self._plans.get(kind) or self._plan(kind)
        if is_bound_to_loop:
            self.bound_to_loops.append(value)
        if kind is FunctionType:
            self._labeller.note_wrapper(value)
        made_of = identity(value) if identity else NotImplemented
        if made_of is NotImplemented:
            made_of = default(value)
            if type(made_of) is Fields and not made_of.values and self.is_sentinel(value):
                name = _ABSENT_TAG if value is objects.ABSENT else objects.installed_constant(value)
                made_of = name or self._sentinels.setdefault(id(value), len(self._sentinels))
        if type(made_of) is Fields:
            return self.fields(header, made_of, value)
        if type(made_of) is Named:
            return Node(b"named " + made_of.name.encode(), [("", made_of.value)])
        if made_of is value:
            raise TypeError("the identity registered for it returns the object itself")
        return Node(header + b"as", [("", made_of)])

    def _plan(self, kind: type) -> _Plan:
        declared, base = declaration_of(kind), rule_for(kind).stands_for
        is_generated = base and not origin_of_name(kind.__module__).is_user
        label = self._labeller.label(base if is_generated else kind, False)
        plan = self._plans[kind] = _Plan(
            f"{_CLASS_TAGS.get(kind, label)}:".encode(),
            self.identity_from(rule_for(kind), kind),
            default_identity(kind),
            self._scope.under(declared) if declared else self._scope,
            rule_for(kind).lend is not None,
        )
        return plan


class VerbatimHasher(ValueHasher):
    """Masks no credentials."""

    masker_type = NoMasker


class SurveyHasher(ValueHasher):
    """Finds code, state and paths but skips bulk data, for a map that needs no digest."""

    def content(self, content: Content) -> Node:
        return Node(b"content")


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
