"""What code does with one value: which attributes and items it takes, and whether it calls it.

`args.length` is an access with the path `("length",)`. Whatever is not provably an attribute, an
item, a call or a store counts as a use of the whole value.
"""

import enum
from collections.abc import Iterable
from types import CodeType
from typing import NamedTuple

from maponce._identity.inspect.bytecode import CALLS, Op
from maponce._platform import cached_property

ATTRIBUTE_STORES = frozenset({"STORE_ATTR", "DELETE_ATTR"})
_ITEM_STORES = ("STORE_SUBSCR", "DELETE_SUBSCR")
_FIRST_IN_PLACE = 13  # among the arguments of BINARY_OP
# The methods by which the built-in containers change.
MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem"}
    | {"popleft", "remove", "reverse", "setdefault", "sort", "subtract", "update"}
    | {"difference_update", "intersection_update"}
)


class How(enum.Enum):
    """What code does with the value at the end of a path."""

    VALUE = enum.auto()
    CALL = enum.auto()
    STORE = enum.auto()  # the last name of the path is bound or deleted
    GET_ITEM = enum.auto()  # `x[key]` or `key in x`
    SET_ITEM = enum.auto()
    ADD = enum.auto()  # `x += n` or `x[key] += n`, where the sum goes nowhere else
    HELD = enum.auto()  # reached only as a part of other code, such as a base class or a method


class Variable(NamedTuple):
    name: str
    is_global: bool


class Argument(NamedTuple):
    """Where a value goes when it is passed to a function that the code names."""

    callee: tuple[str, ...]  # a variable, and any attributes
    is_global: bool
    parameter: int | str


class Access(NamedTuple):
    """One use of a name: `args.vocab.get("pad")` calls the path `("vocab", "get")`."""

    path: tuple[str, ...] = ()
    how: How = How.VALUE
    key: str | Variable | None = None  # the subscript or first argument, if it is that simple
    then: "Access | None" = None  # the use of the item, after a lookup by a literal key
    keywords: tuple[str, ...] | None = None  # those of a call; None if it may pass any
    in_library: bool = False  # made by installed code that is being narrowed like the user's
    passed_as: Argument | None = None

    def rest(self) -> "Access":
        return self._replace(path=self.path[1:])

    @property
    def rebinds(self) -> bool:
        return self.how is How.STORE and not self.path

    @property
    def looks_up(self) -> bool:
        """Whether it leaves a built-in container as it is, and hands it to no other code."""
        if self.how is How.CALL:
            return self.path in (("get",), ("items",), ("keys",), ("values",), ("index",))
        return self.how is How.GET_ITEM and not self.path

    @property
    def changed_path(self) -> tuple[str, ...] | None:
        """The path to what it changes in place, supposing that to be a built-in container."""
        if self.how is How.CALL and self.path and self.path[-1] in MUTATORS:
            return self.path[:-1]
        is_change = self.how is How.SET_ITEM or (self.then and self.then.changed_path is not None)
        return self.path if is_change else None


WHOLE = Access()
CALLED = Access(how=How.CALL)
HELD = Access(how=How.HELD)
_ATTRIBUTE_READS = [Argument((name,), True, 0) for name in ("getattr", "hasattr")]


class AccessReader:
    """Reads the accesses to the values that the instructions of one code object load."""

    def __init__(self, code: CodeType, ops: list[Op]) -> None:
        self._code = code
        self._ops = ops
        self._joins = {op.target for op in ops}

    def at(self, start: int) -> list[Access]:
        """What is done with the value that an instruction leaves on the stack."""
        ops, end = self._ops, start + 1
        while ops[end].name == "LOAD_ATTR":
            end += 1
        path = tuple(op.arg for op in ops[start + 1 : end])
        op = ops[end]
        if op.name in ATTRIBUTE_STORES:
            return [Access((*path, op.arg), How.STORE)]
        if (op.name, op.arg) == ("COPY", 1) and ops[end + 1].name == "LOAD_ATTR":  # x.count += 1
            path += (ops[end + 1].arg,)
            return [Access(path), Access(path, How.STORE)]
        if op.name == "CONTAINS_OP":
            # After a subscript or a call, the instruction before is no longer the left operand.
            is_simple = start not in self._joins and ops[start].name.startswith("LOAD_")
            key = self._key(start - 1) if is_simple else None
            return [Access(path, How.GET_ITEM, key, WHOLE if isinstance(key, str) else None)]
        if (consumer := self.consumer(end)) is None:
            return [Access(path)]
        if argument := self._argument(end, consumer):
            name = self._key(end) if self.consumer(end + 1) == consumer else None
            if argument in _ATTRIBUTE_READS and isinstance(name, str) and name.isidentifier():
                return [Access((*path, name))]
            return [Access(path, passed_as=argument)]
        key = self._key(end) if self.consumer(end + 1) == consumer else None
        if ops[consumer].name in CALLS and any(op.in_callee for op in ops[start:end]):
            call = Access(path, How.CALL, key, keywords=self._keywords(consumer))
            return self._with_item(call, consumer) if path[-1:] == ("get",) else [call]
        if consumer > end and ops[consumer].name == "BINARY_SUBSCR":
            lookup = Access(path, How.GET_ITEM, key)
            return self._with_item(lookup, consumer) if consumer == end + 1 else [lookup]
        if ops[consumer].name in _ITEM_STORES and self._follow_stack(end)[1] == 1:
            return [Access(path, How.SET_ITEM)]
        return [Access(path)]

    def consumer(self, index: int) -> int | None:
        """The instruction that takes the value which is on top of the stack before `index`."""
        return self._follow_stack(index)[0]

    def is_updated(self, index: int) -> bool:
        """Whether the value on top of the stack before `index` is the `x` of `x += y`."""
        consumer, above = self._follow_stack(index)
        op = self._ops[consumer or 0]
        return op.name == "BINARY_OP" and op.arg >= _FIRST_IN_PLACE and above == 1

    def _follow_stack(self, index: int) -> tuple[int | None, int]:
        """The consumer, and how many values lie above this one by then."""
        depth = 0
        while index < len(self._ops):
            op = self._ops[index]
            if op.name == "LOAD_ATTR" and not depth:
                return index, 0
            depth += op.effect
            if op.name in ("JUMP", "FOR_ITER"):
                if op.target is None or op.target <= index:
                    break
                index = op.target
            elif depth <= 0 and op.name != "KW_NAMES":
                return index, depth - op.effect
            else:
                index += 1
        return None, 0

    def _argument(self, end: int, call: int) -> Argument | None:
        op = self._ops[call]
        if op.name not in ("CALL", "CALL_KW") or (callee := self._callees.get(call)) is None:
            return None
        after = self._follow_stack(end)[1] - (op.name == "CALL_KW")
        if not 0 <= after < op.arg:
            return None
        keywords = self._keywords(call) or ()
        return Argument(
            *callee, keywords[-1 - after] if after < len(keywords) else op.arg - 1 - after
        )

    @cached_property
    def _callees(self) -> dict[int | None, tuple[tuple[str, ...], bool]]:
        """For each call of a global or of a closure's variable, what is called."""
        ops, found = self._ops, {}
        for start, op in enumerate(ops):
            if op.name == "LOAD_GLOBAL" or (op.name == "LOAD_DEREF" and self._key(start)):
                end = start + 1
                while ops[end].name == "LOAD_ATTR":
                    end += 1
                is_straight = self._joins.isdisjoint(range(start + 1, end + 1))
                if is_straight and any(each.in_callee for each in ops[start:end]):
                    names = tuple(each.arg for each in ops[start:end])
                    found[self.consumer(end)] = names, op.name == "LOAD_GLOBAL"
        return found

    def _key(self, index: int) -> str | Variable | None:
        op = self._ops[index]
        if op.name == "LOAD_CONST" and isinstance(op.arg, str):
            return op.arg
        is_free = op.name == "LOAD_DEREF" and op.arg in self._code.co_freevars
        return Variable(op.arg, not is_free) if is_free or op.name == "LOAD_GLOBAL" else None

    def _with_item(self, lookup: Access, consumer: int) -> list[Access]:
        """Add what is done with the item that a literal key gives."""
        if not isinstance(lookup.key, str):
            return [lookup]
        return [lookup._replace(then=each) for each in self.at(consumer)]

    def _keywords(self, call: int) -> tuple[str, ...] | None:
        name, before = self._ops[call].name, self._ops[call - 1]
        if name == "CALL_FUNCTION_EX":
            return None
        return before.arg if name == "CALL_KW" or before.name == "KW_NAMES" else ()


def distinct(accesses: Iterable[Access]) -> list[Access]:
    """Drop repeats, and fix the order, since that of the bytecode depends on layout."""
    return sorted(set(accesses), key=_order)


def _order(access: Access) -> tuple[object, ...]:
    rest = _order(access.then) if access.then else ()
    return (
        access.path,
        access.how.value,
        str(access.key),
        str(access.keywords),
        rest,
        str(access.passed_as),
    )
