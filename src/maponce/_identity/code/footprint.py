"""The record of all that a function depends on. `walk` fills it in; everything else reads it."""

from collections.abc import Callable
from dataclasses import field
from types import FunctionType
from typing import Any, NamedTuple

from maponce._frozen import mutable
from maponce._identity.code.bindings import Binding, Route
from maponce._identity.code.environment import EnvironmentReads
from maponce._identity.declarations import Declaration, Scope
from maponce._identity.inspect.distributions import Distribution
from maponce._identity.inspect.objects import ABSENT
from maponce._identity.values.graph import Fault
from maponce._identity.values.hasher import ValueHasher


class Place(NamedTuple):
    """A binding that a map has filled, and what stood for it in the fingerprint before that."""

    binding: Binding
    before: Any


class SetUpCall(NamedTuple):
    """A call that the script has made to a library, whose effect on it cannot be seen."""

    name: str
    where: str
    is_certain: bool  # it ran once, with arguments that are still known
    inputs: tuple[tuple[int, str], ...]  # the addresses of their slots


@mutable
class Slot:
    """A binding that the function reads or assigns, with the value that the walk found in it."""

    binding: Binding
    name: str
    kind: str  # "value" or "argument"
    value: Any
    route: Route | None = None
    whole: bool = False  # the value is hashed; if not, only the slots narrowed from it are
    tokens: set[bytes] = field(default_factory=set)  # its digests, one for each way it is used
    parts: dict[str, bytes] = field(default_factory=dict)  # its attributes', for explanations
    number: int | None = None  # its position in the digest; None if only versioned code reads it
    watched_under: Scope | None = None  # None if a change to it would not count as state
    rebound: bool = False  # some code assigns or deletes it
    only_looked_up: bool = True  # as in `x[key]`, `key in x` and `x.get(key)`
    added_to: bool = False  # it holds numbers, and some code adds to them
    used: bool = False  # in any way but that
    fault: Fault | None = None  # a part of its value that cannot be hashed

    @property
    def is_total(self) -> bool:
        """Whether it is only added to. No row can then depend on it, so it is not hashed."""
        return self.added_to and not self.used

    @property
    def is_empty(self) -> bool:
        return self.value is None or self.value is ABSENT


@mutable
class Code:
    """One of the user's functions or classes."""

    value: Any
    label: str  # unique in one walk, and free of the module's name, so that code can move
    name: str
    scope: Scope  # where it was first met
    digest: str = ""
    counts: bool = False  # False if only versioned code uses it
    described: bool = False  # it is used as a value, so its name and docstring count
    keywords: set[str] | None = field(default_factory=set)  # those it is called with; None for any


@mutable
class Footprint:
    """All the code, values, packages and environment variables that one call can use.

    Each binding has one slot, and each function or class one `Code`. Slots are numbered in the
    order in which the walk met them, which depends on neither addresses nor the hash seed, so equal
    programs give equal footprints in any process. Every object that was met is kept alive here,
    which makes its `id` a safe key.
    """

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
    memos: dict[Any, dict[Any, Any]] = field(default_factory=dict)  # the results that count in each
    shared: dict[int, set[str]] = field(default_factory=dict)  # the methods used of default objects
    emptied: dict[tuple[int, str], Place] = field(default_factory=dict)  # taken as they were before
    settings: dict[tuple[int, str], bool] = field(default_factory=dict)  # True if changed in place
    modes: dict[str, Any] = field(default_factory=dict)  # ambient ones, such as torch's autocast
    set_up_calls: list[SetUpCall] = field(default_factory=list)
    ran_imports: bool = False  # the walk imported a module, which may have changed any value
    fault: Fault | None = None  # the first object that could not be hashed

    def functions(self) -> list[FunctionType]:
        return [code.value for code in self.code.values() if type(code.value) is FunctionType]

    def setups(self) -> list[Callable[[], object]]:
        return [setup for declaration in self.declarations for setup in declaration.setup]

    def strings(self) -> set[str]:
        return self.constants.union(*(hasher.strings.few for hasher in self.hashers.values()))

    def ignored(self) -> set[str]:
        return {entry for declaration in self.declarations for entry in declaration.ignore}

    def holds_whole(self, value: object) -> bool:
        return any(id(value) in hasher.seen for hasher in self.hashers.values())

    def reaches(self, *prefixes: str) -> bool:
        """Whether the function uses one of these installed names, or a name within one."""
        within = tuple(f"{prefix}." for prefix in prefixes)
        return any(f"{name}.".startswith(within) for name in self.installed_names)
