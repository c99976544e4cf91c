"""Digests of object graphs of any depth, with cycles, in time linear in their size.

A node's digest covers its header and its children's digests, so it does not matter whether equal
parts are one object or two. A cycle is cut by naming the distance back to a node that is still
open. The digests inside a cycle are then incomplete, so when Tarjan's algorithm closes a strongly
connected component, each member is renamed after the component as a whole.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from maponce._identity.values.bulk import SCALARS, Strings, encode
from maponce._identity.values.masking import Masker

# A `__reduce__` that invents new objects can go on for ever. Plain data does not count here.
MAX_OBJECTS = 20_000_000
MAX_DEPTH = 1_000_000
_LONGEST_TRAIL = 16

Trail = tuple[tuple[str, type], ...]  # the steps to an object, each with the type that it reaches


class Fault(NamedTuple):
    """An object that cannot be hashed: where it is, its type, and why not."""

    path: str
    kind: type
    reason: str
    is_code: bool = False  # it is a function whose bytecode cannot be read
    trail: Trail = ()


class Node(NamedTuple):
    """One object as the hasher sees it: bytes of its own, and the objects that it holds."""

    header: bytes
    children: Iterable[tuple[str, Any]] = ()  # each with its step in a path, such as ".name"
    unordered: bool = False
    lenient: bool = False  # a descendant that cannot be hashed is no fault


class Digest(NamedTuple):
    token: bytes
    fault: Fault | None = None


@dataclass(slots=True)
class _Frame:
    node: Node
    children: Iterator[tuple[str, Any]]
    step: str
    kind: type
    position: int  # among the open nodes
    lowest: int  # the earliest open node that this one leads back to
    tokens: list[bytes] = field(default_factory=list)
    fault: Fault | None = None


class GraphHasher:
    """Visits an object graph without recursion. Subclasses say what each node is made of.

    Each object is described once, and its digest is remembered between calls. So a hasher must be
    thrown away once the objects that it has seen may have changed.
    """

    def __init__(self, masker: Masker) -> None:
        self.masker = masker
        self.seen: dict[int, Any] = {}  # holds every object, so that no address is used twice
        self.strings = Strings()
        self._done: dict[int, Digest] = {}
        self._open: dict[int, int] = {}
        self._frames: list[_Frame] = []
        self._step = ""

    def describe(self, value: Any) -> Node:
        """Say what a value is made of. Any exception is recorded as a `Fault` of that value."""
        raise NotImplementedError

    def digest(self, value: Any, name: str, parts: dict[str, bytes] | None = None) -> Digest:
        """Hash a value whose path starts with `name`. `parts` gets each attribute's digest."""
        root = _Frame(Node(b""), iter([(name, self.masker.at(name, value))]), "", object, -1, 0)
        frames = self._frames = [root]
        while True:
            frame = frames[-1]
            step, child = next(frame.children, (None, None))
            if step is None:
                if frame is root:
                    return Digest(root.tokens[0], root.fault)
                step, result = frame.step, self._close()
            elif type(child) in SCALARS:
                if type(child) is str:
                    self.strings.few.add(child)
                    child = self.masker.text(child)
                result = Digest(encode(child))
            elif (known := self._enter(step, child)) is not None:
                result = known
            else:
                continue
            parent = frames[-1]
            parent.tokens.append(result.token)
            parent.fault = parent.fault or result.fault
            if len(frames) == 2 and parts is not None and step.startswith("."):
                parts[step] = result.token

    def _enter(self, step: str, value: Any) -> Digest | None:
        """Give the digest if it is known at once; otherwise open a frame."""
        address, parent = id(value), self._frames[-1]
        if address in self._done:
            return self._done[address]
        if (position := self._open.get(address)) is not None:
            parent.lowest = min(parent.lowest, position)
            return Digest(b"^%d;" % (parent.position - position))
        self.seen[address], self._step = value, step
        try:
            if len(self.seen) > MAX_OBJECTS or len(self._frames) > MAX_DEPTH:
                raise OverflowError(
                    f"it is past the limit of {MAX_OBJECTS:,} objects or {MAX_DEPTH:,} levels"
                )
            node = self.describe(value)
        except Exception as error:
            reason = str(error) or type(error).__name__
            fault = Fault(self.path_here(), type(value), reason, trail=self.trail_to(value))
            if isinstance(error, OverflowError):
                for frame in self._frames:
                    frame.children = iter(())
            self._done[address] = Digest(b"?", fault)
            return self._done[address]
        position = self._open[address] = len(self._open)
        self._frames.append(
            _Frame(node, iter(node.children), step, type(value), position, position)
        )
        return None

    def _close(self) -> Digest:
        frame = self._frames.pop()
        node, tokens = frame.node, frame.tokens
        body = b"".join(sorted(tokens) if node.unordered else tokens)
        token = b"#" + xxh3_128_digest(encode(node.header) + body)
        fault = None if node.lenient else frame.fault
        if frame.lowest < frame.position:
            self._frames[-1].lowest = min(self._frames[-1].lowest, frame.lowest)
            return Digest(token, fault)
        while len(self._open) > frame.position:
            address, position = self._open.popitem()
            offset = position - frame.position
            self._done[address] = Digest(b"@%d;%s" % (offset, token) if offset else token, fault)
        return Digest(token, fault)

    def trail_to(self, value: object) -> Trail:
        """The way to the value that is being described. The middle of a long one is left out."""
        outer = [(frame.step, frame.kind) for frame in self._frames[1 : _LONGEST_TRAIL + 1]]
        is_whole = len(outer) == len(self._frames) - 1
        return (*outer, (self._step if is_whole else " ... ", type(value)))

    def path_here(self) -> str:
        """The path to the value that is being described."""
        frames, last = self._frames, self._step
        if len(frames) <= 16:
            return "".join(frame.step for frame in frames) + last
        head, tail = ("".join(frame.step for frame in part) for part in (frames[:8], frames[-6:]))
        return f"{head} ... {tail}{last}"
