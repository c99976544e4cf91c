"""Follow the user's code through everything that it names, and record it as a `Footprint`.

Code is followed by name: from a function to the globals, cells and attributes that its bytecode
mentions, each of which becomes a slot. A slot's value is either narrowed to further slots or
hashed whole, and a function or class met inside a value comes back here for a label.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any

from maponce._digest import digest_of
from maponce._identity.code import imports, installed, kept, memos, shared, user_code
from maponce._identity.code.annotations import annotation_edges
from maponce._identity.code.bindings import Edge, Route, fixed
from maponce._identity.code.environment import is_environment
from maponce._identity.code.footprint import Code, Footprint, Slot
from maponce._identity.code.narrowing import Step, argument_accesses, narrow
from maponce._identity.declarations import Scope, declaration_of, without_stand_in
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import CALLED, HELD, WHOLE, Access, How
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_module, is_user_function, namespace_of
from maponce._identity.values.bulk import holds_numbers
from maponce._identity.values.graph import Fault
from maponce._identity.values.hasher import ValueHasher

_DESCRIPTION_READERS = frozenset({"__doc__", "__annotations__", "getdoc", "model_json_schema"})
_SIGNATURE_READERS = ("inspect.signature", "inspect.getfullargspec", "typing.get_type_hints")
_UNPICKLERS = (
    *(f"{module}.{name}" for module in ("pickle", "_pickle", "dill") for name in ("load", "loads")),
    *("joblib.load", "joblib.numpy_pickle.load", "torch.load", "torch.serialization.load"),
)
# A model whose hints refer ahead fills these in when it is first used.
_FILLED_LATE = frozenset({"__pydantic_complete__", "__pydantic_fields__"})

Reader = Slot | str  # who reads a slot: the slot that it was narrowed from, or a label


class Walk:
    """Builds one `Footprint`, breadth first. It never calls the function itself."""

    def __init__(
        self,
        hasher: type[ValueHasher] = ValueHasher,
        *,
        obedient: bool = True,
        fills: Mapping[tuple[int, str], Any] = {},
        ignore: Iterable[str] = (),
    ) -> None:
        """With `obedient=False`, `version` and `ignore` are disregarded, as shipping needs."""
        self.footprint = Footprint()
        self._kept = kept.Kept(self.footprint, fills)
        self._hasher = hasher
        self._obedient = obedient
        self._scope = Scope(frozenset(ignore))
        self._pending: deque[tuple[Scope, Callable[[Any, Any], None], Any, Any]] = deque()
        self._visited: set[tuple[object, ...]] = set()
        self._labels: Counter[str] = Counter()
        self._sentinels: dict[int, int] = {}
        self._by_versioned = [
            installed.Libraries(self.footprint, versions_count=counts) for counts in (True, False)
        ]

    def call(self, function: Any, kwargs: Mapping[str, Any], transform: Any = None) -> Footprint:
        """Walk `function(row, **kwargs)`, and the transform that prepares its rows."""
        if (inner := without_stand_in(function)) is not function:
            self._enter_scope_of(function)
            function = inner
        if is_user_function(function):
            self._code(function, "fn")  # so that it can be renamed
        called = CALLED._replace(keywords=tuple(kwargs))
        self._follow("call", [Edge(fixed(function, "fn"), "fn", [called])])
        if transform is not None:
            self._follow("call", [Edge(fixed(transform, "transform"), "transform", [CALLED])])
        self._enter_scope_of(function)
        self._scope = self._scope._replace(versioned=False)  # arguments come from the caller
        for key, value in kwargs.items():
            edge = Edge(fixed(value, f"{key}="), key, argument_accesses(function, key))
            self._follow("call", [edge], "argument")
        return self._finish()

    def value(self, value: Any, name: str) -> Footprint:
        self._scope = Scope()
        self._follow("value", [Edge(fixed(value, name), name, [WHOLE])])
        return self._finish()

    def extend(self, edges: Iterable[Edge]) -> Footprint:
        """Follow further bindings, which the function depends on without naming them."""
        self._scope = Scope(frozenset(self.footprint.ignored()))
        self._follow("library", edges)
        return self._finish()

    def label(self, value: Any, described: bool) -> str | None:
        """For the hasher: the name that stands for a piece of code, which is then followed."""
        if is_environment(value):
            self.footprint.environment.note(value, WHOLE)
            return "environment"
        if (name := installed.name_of(value)) is not None:
            self._follow("patch", self._libraries.note(value, name))
            return f"installed {installed.dotted(*name)}"
        if type(value) is objects.LRU_CACHE:
            self._follow("memo", [self._kept.memo_edge(value)])
        if not (is_module(value) or objects.is_class(value) or is_user_function(value)):
            return None
        return self._reach(value, described, keywords=None).label

    def _reach(self, value: Any, described: bool, keywords: Iterable[str] | None) -> Code:
        code = self._code(value, user_code.local_name(value))
        code.keywords = (
            None if keywords is None or code.keywords is None else {*code.keywords, *keywords}
        )
        self._later(self._expand, code, described)
        return code

    def note_wrapper(self, function: FunctionType) -> None:
        name = (str(function.__globals__.get("__name__")), function.__code__.co_qualname)
        self._follow("patch", self._libraries.note(function, name))

    def contents(self, owner: object, values: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """For the hasher: the attributes or entries of a value that count."""
        if type(owner) is not dict and memos.cached_properties(type(owner)):
            self._follow("property", kept.property_edges(owner, type(owner).__name__))
        return self._kept.contents(owner, values)

    @property
    def _libraries(self) -> installed.Libraries:
        return self._by_versioned[self._scope.versioned]

    @property
    def _imports(self) -> imports.ImportEdges:
        return imports.ImportEdges(self.footprint, self._libraries)

    def _finish(self) -> Footprint:
        while self._pending:
            while self._pending:
                self._scope, task, subject, detail = self._pending.popleft()
                try:
                    task(subject, detail)
                except Exception as error:  # the user's classes can make any lookup fail
                    fault = Fault(subject.name, type(subject.value), repr(error))
                    self.footprint.fault = self.footprint.fault or fault
            self._follow_reflection()
            for (scope, _), hasher in list(self.footprint.hashers.items()):
                self._scope = scope
                self._follow("text", self._imports.of_texts(hasher.strings.few))
        return self.footprint

    def _later(self, task: Callable[[Any, Any], None], subject: object, detail: object) -> None:
        """Queue a task, once in each scope. Recursion would overflow on deep code."""
        if self._is_new(task.__name__, subject, detail):
            self._pending.append((self._scope, task, subject, detail))

    def _is_new(self, *key: object) -> bool:
        known = len(self._visited)
        self._visited.add((self._scope, *key))
        return len(self._visited) > known

    def _enter_scope_of(self, value: Any) -> None:
        if (declared := declaration_of(value)) is None:
            return
        self.footprint.declarations[declared] = None
        if self._obedient:
            for key, setting in declared.settings.items():
                name = f"{declared.subject.rpartition('.')[2]}.{key}"
                self._follow("declared", [Edge(fixed(setting, name), name, [WHOLE])])
            self._scope = self._scope.under(declared)
        for setup in declared.setup:
            self._follow("declared", [Edge(fixed(setup, "setup"), "setup", [CALLED])])

    def _follow(self, reader: Reader, edges: Iterable[Edge], kind: str = "value") -> None:
        footprint, scope = self.footprint, self._scope
        for binding, name, accesses, route, position in edges:
            if scope.ignores(name):
                continue
            if (slot := footprint.slots.get(binding.address)) is None:
                slot = footprint.slots[binding.address] = Slot(
                    binding, name, kind, self._kept.read(binding), route
                )
            if not scope.versioned:
                if slot.number is None:
                    slot.number = len(footprint.numbered)
                    footprint.numbered.append(slot)
                source = reader if isinstance(reader, str) else reader.number
                key = binding.key if position is None else position
                footprint.links[source, binding.tag, key, slot.number] = None
            for access in accesses:
                self._later(self._use, slot, access)

    def _use(self, slot: Slot, access: Access) -> None:
        value = slot.value
        self._enter_scope_of(value)
        if not self._scope.pure and slot.route is None and slot.binding.key not in _FILLED_LATE:
            slot.watched_under = self._scope
        adds = access.how is How.ADD and not access.path
        slot.rebound |= access.rebinds or adds
        slot.only_looked_up &= access.looks_up
        adds = adds and slot.route is None and holds_numbers(value)
        slot.added_to |= adds
        slot.used |= not adds
        if slot.added_to:
            if slot.used:
                self._hash(slot, WHOLE)
            return
        if is_environment(value):
            self.footprint.environment.note(value, access)
        elif not self._obedient and installed.place_in_library(value):
            self.note_wrapper(value)  # a worker has its own
        elif installed.is_importer(value):
            self._follow(slot, self._imports.of_call(value, access.key))
        elif access.path and (name := installed.name_of_container(value)):
            self._hash(slot, access)
            self._follow(slot, self._libraries.follow(value, name, access, late=False))
        elif route := shared.route_to_owner(value):
            self._follow_default_object(slot, route)
        elif slot.binding.key == shared.KEY:
            self._hash(slot, WHOLE)
            slot.tokens, slot.parts = self._kept.before(slot.binding, slot.tokens), {}
        elif not self._narrow(slot, access):
            self._hash(slot, access)

    def _follow_default_object(self, slot: Slot, route: Route) -> None:
        method, owner = slot.value.__func__, slot.value.__self__
        self.footprint.shared.setdefault(id(owner), set()).add(route.path[0])
        name = f"the {type(owner).__name__} of {objects.module_name(route.owner)}"
        to_method = Edge(fixed(method, "__func__"), f"{slot.name}.__func__", [CALLED], route)
        self._follow(slot, [to_method, Edge(fixed(owner, shared.KEY), name, [WHOLE], route)])

    def _narrow(self, slot: Slot, access: Access) -> bool:
        value = slot.value
        if access.path and is_module(value):
            namespace = namespace_of(value)
            if "__path__" in namespace and access.path[0] not in namespace:
                self._imports.load(f"{objects.module_name(value)}.{access.path[0]}")
        if (slot.route and type(value) is dict) or (steps := narrow(value, access)) is None:
            return False
        if type(value) is FunctionType and not is_user_function(value):
            self.note_wrapper(value)
        cls = value if objects.is_class(value) else type(value)
        self._follow("patch", self._libraries.note_bases(cls))
        outer = self._scope
        for step in steps:
            self._take(slot, step)
            self._scope = outer
        return True

    def _take(self, slot: Slot, step: Step) -> None:
        self._enter_scope_of(step.through)
        if (binding := step.binding) is None:
            for access in step.accesses:
                self._later(self._use, slot, access)
            return
        route = None
        if slot.route and binding.reader is objects.own_attribute:
            route = Route(slot.route.owner, (*slot.route.path, binding.key))
        name = user_code.name_of_binding(binding, slot.name)
        self._follow(slot, [Edge(binding, name, step.accesses, route)], slot.kind)

    def _hash(self, slot: Slot, access: Access) -> None:
        described = user_code.is_described(slot.value, access)
        if is_user_function(slot.value):  # not through the hasher, which knows of no keywords
            keywords = access.keywords if access[:2] == CALLED[:2] else None
            slot.tokens.add(self._reach(slot.value, described, keywords).label.encode())
            slot.whole = True
            return
        if not self._is_new("hash", slot, described):
            return
        hashers, scope = self.footprint.hashers, self._scope
        if (key := (scope, described)) not in hashers:
            hashers[key] = self._hasher(self, scope, self._sentinels, described=described)
        token, fault = hashers[key].digest(slot.value, slot.name, slot.parts)
        slot.tokens.add(token)
        slot.whole, slot.fault = True, slot.fault or fault
        if not scope.versioned and slot.route is None:
            self.footprint.fault = self.footprint.fault or fault

    def _code(self, value: Any, label: str) -> Code:
        if (code := self.footprint.code.get(id(value))) is None:
            self._labels[label] += 1
            code = Code(
                value, f"{label} {self._labels[label]}", user_code.display_name(value), self._scope
            )
            self.footprint.code[id(value)] = code
        return code

    def _expand(self, code: Code, described: bool) -> None:
        value = code.value
        self._enter_scope_of(value)
        # Under a version, nothing but its code tells one lambda from another.
        code.counts |= not self._scope.versioned or code.name.endswith("<lambda>")
        code.described |= described and not self._scope.versioned
        if is_module(value):
            self._follow(code.label, user_code.namespace_edges(namespace_of(value)))
            return
        if not self._scope.versioned:
            self._follow(code.label, annotation_edges(value, described))
        if objects.is_class(value):
            code.digest = digest_of(user_code.class_members(value))
            self._follow("patch", self._libraries.note_bases(value))
            self._follow(code.label, user_code.class_edges(value, described))
        else:
            usage = usage_of(value.__code__)
            code.digest = usage.digest
            if usage.unknown and not self._scope.versioned:
                fault = Fault(code.name, FunctionType, usage.unknown, is_code=True)
                self.footprint.fault = self.footprint.fault or fault
            self.footprint.mentions |= usage.names
            self.footprint.constants.update(usage.strings)
            self._follow(code.label, user_code.function_edges(value, described))
            self._follow(code.label, self._imports.of_function(value))

    def _follow_reflection(self) -> None:
        """Count docstrings, subclasses or pickled classes, if any code has a way to reach them."""
        mentions = self.footprint.mentions
        describes = not mentions.isdisjoint(_DESCRIPTION_READERS)
        describes |= self.footprint.reaches(*_SIGNATURE_READERS)
        unpickles = self.footprint.reaches(*_UNPICKLERS)
        for code in list(self.footprint.code.values()):
            self._scope, value = code.scope, code.value
            if describes:
                self.label(value, True)
            if "__subclasses__" in mentions and objects.is_class(value) and self._is_new(code):
                found = fixed(type.__subclasses__(value), "subclasses")
                self._follow(code.label, [Edge(found, f"{code.name}.__subclasses__", [HELD])])
            if unpickles and self._is_new("unpickling"):
                self._follow("pickle", user_code.notebook_class_edges())


def walk_until_stable(walk: Callable[[], Footprint]) -> Footprint:
    """Walk until no module has to be imported: one may change what was hashed before it."""
    while (footprint := walk()).ran_imports:
        pass
    return footprint
