"""The record of what a function can reach. `walk` fills it in; everything else reads it."""

from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from maponce._identity.code.bindings import Binding, Route
from maponce._identity.code.environment import EnvironmentReads
from maponce._identity.declarations import Declaration, Scope
from maponce._identity.inspect.distributions import Distribution
from maponce._identity.values.graph import Fault
from maponce._identity.values.hasher import ValueHasher


@dataclass(eq=False)
class Slot:
    """A place that the function reads or binds, and what was there."""

    place: Binding
    name: str
    kind: str  # "value" or "argument"
    value: Any
    route: Route | None = None
    whole: bool = False  # if not, only the slots that it leads to count
    tokens: set[bytes] = field(default_factory=set)
    parts: dict[str, bytes] = field(default_factory=dict)
    number: int | None = None  # its position in the digest, unless only a version covers it
    watched_under: Scope | None = None
    rebound: bool = False
    only_looked_up: bool = True  # as in `x[key]`, `key in x` and `x.get(key)`


@dataclass(eq=False)
class Code:
    """One of the user's functions or classes."""

    value: Any
    label: str  # unique in one walk, and free of the module's name, so that code can move
    name: str
    scope: Scope  # where it was first met
    digest: str = ""
    counts: bool = False  # False if only a version covers it
    described: bool = False  # it is used as a value, so its name and docstring count


@dataclass
class Footprint:
    slots: dict[tuple[int, str], Slot] = field(default_factory=dict)
    numbered: list[Slot] = field(default_factory=list)
    links: dict[tuple[object, ...], None] = field(default_factory=dict)  # who reads which slot
    code: dict[int, Code] = field(default_factory=dict)
    hashers: dict[tuple[Scope, bool], ValueHasher] = field(default_factory=dict)
    declarations: dict[Declaration, None] = field(default_factory=dict)
    environment: EnvironmentReads = field(default_factory=EnvironmentReads)
    packages: dict[str, Distribution] = field(default_factory=dict)
    binaries: dict[str, str] = field(default_factory=dict)
    installed_names: set[str] = field(default_factory=set)  # dotted, as in "os.path.join"
    installed_modules: set[str] = field(default_factory=set)
    mentions: set[str] = field(default_factory=set)  # every name in the user's bytecode
    constants: set[str] = field(default_factory=set)
    paths: set[str] = field(default_factory=set)  # strings that are passed on as paths
    memos: dict[Any, None] = field(default_factory=dict)  # each `lru_cache`
    ran_imports: bool = False
    fault: Fault | None = None

    def functions(self) -> list[FunctionType]:
        return [code.value for code in self.code.values() if type(code.value) is FunctionType]

    def strings(self) -> set[str]:
        return self.constants.union(*(hasher.strings.few for hasher in self.hashers.values()))

    def ignored(self) -> set[str]:
        return {entry for declaration in self.declarations for entry in declaration.ignore}

    def holds_whole(self, value: object) -> bool:
        return any(id(value) in hasher.seen for hasher in self.hashers.values())

    def reaches(self, *prefixes: str) -> bool:
        """Whether any installed name that was met is, or lies within, one of these."""
        within = tuple(f"{prefix}." for prefix in prefixes)
        return any(f"{name}.".startswith(within) for name in self.installed_names)
