"""What a code object does with each name that it mentions.

`args.length` is an access with the path `("length",)`. Whatever is not provably an attribute, a
call or a store counts as a use of the whole value.
"""

import enum
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import NamedTuple

from maponce._identity.inspect import flow
from maponce._identity.inspect.bytecode import CALLS, Op, decode, docstring_of, flow_digest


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


class Access(NamedTuple):
    """One use of a name: `args.vocab.get("pad")` calls the path `("vocab", "get")`."""

    path: tuple[str, ...] = ()
    how: How = How.VALUE
    key: str | Variable | None = None  # the subscript or first argument, if it is that simple

    def rest(self) -> "Access":
        return Access(self.path[1:], self.how, self.key)

    @property
    def rebinds(self) -> bool:
        return self.how is How.STORE and not self.path

    @property
    def looks_up(self) -> bool:
        """Whether it leaves a built-in container as it is, and hands it to no other code."""
        if self.how is How.CALL:
            return self.path in (("get",), ("items",), ("keys",), ("values",), ("index",))
        return self.how is How.GET_ITEM and not self.path


WHOLE = Access()
CALLED = Access(how=How.CALL)
HELD = Access(how=How.HELD)


class Import(NamedTuple):
    """An import statement inside a function, and what is done with the name that it binds."""

    module: str
    level: int
    binds_top: bool  # `import a.b` binds `a`
    accesses: tuple[Access, ...]


@dataclass
class Usage:
    """What one code object, with all those nested in it, does with its names."""

    digest: str = ""
    globals: dict[str, list[Access]] = field(default_factory=lambda: defaultdict(list))
    variables: dict[str, list[Access]] = field(default_factory=lambda: defaultdict(list))
    imports: list[Import] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    strings: list[str] = field(default_factory=list)
    stores: set[str] = field(default_factory=set)  # globals, closure variables and attributes
    overwrites: set[str] = field(default_factory=set)  # those stored with no test for None first
    catches: bool = False  # it has a `try` statement


_VARIABLE_LOADS = frozenset(
    {"LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
)
_GLOBAL_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_ATTRIBUTE_STORES = frozenset({"STORE_ATTR", "DELETE_ATTR"})
_FRAME_READERS = frozenset({"locals", "eval", "exec"})
_QUERY_VARIABLE = re.compile(r"@([A-Za-z_]\w*)")


def usage_of(code: CodeType) -> Usage:
    """Read a code object. The result is cached and shared, so it must not be changed."""
    return _cached_usage(code, id(code))


@functools.lru_cache(maxsize=8192)
def _cached_usage(code: CodeType, _address: int) -> Usage:
    # The address is in the key because equal code objects may differ in their exception tables.
    return _Reader(code).read()


class _Reader:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._ops = decode(code)
        self._joins = {op.target for op in self._ops}
        self._totals = flow.totals(self._ops)
        self._usage = Usage(names=set(code.co_names))

    def read(self) -> Usage:
        usage = self._usage
        for index, op in enumerate(self._ops):
            self._note(index, op)
        self._note_reflection()
        counts = Counter(op.name for op in self._ops)
        usage.catches |= counts["PUSH_EXC_INFO"] > counts["WITH_EXCEPT_START"]
        usage.imports += self._imports()
        usage.digest = flow_digest(self._code, self._ops, self._nested)
        usage.globals = {name: _distinct(usage.globals[name]) for name in sorted(usage.globals)}
        usage.variables = {name: _distinct(found) for name, found in usage.variables.items()}
        return usage

    def _note(self, index: int, op: Op) -> None:
        usage = self._usage
        if index in self._totals:
            uses = usage.globals if op.name.endswith("GLOBAL") else usage.variables
            uses[op.arg].append(Access(self._totals[index], How.ADD))
        elif op.name in _GLOBAL_LOADS:
            usage.globals[op.arg] += self._accesses(index)
        elif op.name in _VARIABLE_LOADS and not self._builds_closure(index):
            usage.variables[op.arg] += self._accesses(index)
        elif op.name in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            usage.globals[op.arg].append(Access(how=How.STORE))
            self._note_store(index)
        elif op.name in ("STORE_DEREF", "DELETE_DEREF") and op.arg in self._code.co_freevars:
            usage.variables[op.arg].append(Access(how=How.STORE))
            self._note_store(index)
        elif op.name in _ATTRIBUTE_STORES:
            self._note_store(index)
        elif op.name == "LOAD_CONST":
            self._note_constant(op.arg)

    def _note_constant(self, constant: object) -> None:
        usage = self._usage
        if isinstance(constant, str):
            usage.strings.append(constant)
        elif isinstance(constant, tuple | frozenset):
            for item in constant:
                self._note_constant(item)
        elif isinstance(constant, CodeType):
            inner = usage_of(constant)
            for name, accesses in inner.globals.items():
                usage.globals[name] += accesses
            for name in constant.co_freevars:
                usage.variables[name] += inner.variables.get(name, ())
            usage.imports += inner.imports
            usage.names |= inner.names
            usage.strings += inner.strings
            usage.stores |= inner.stores
            usage.overwrites |= inner.overwrites
            usage.catches |= inner.catches

    def _note_store(self, index: int) -> None:
        name = self._ops[index].arg
        self._usage.stores.add(name)
        is_reset = any(
            op.name == "LOAD_CONST" and op.arg is None
            for op in self._ops[max(0, index - 2) : index]
        )
        if not is_reset and not any(self._guards(test, index, name) for test in range(1, index)):
            self._usage.overwrites.add(name)

    def _guards(self, test: int, store: int, name: str) -> bool:
        """Whether a jump skips the store, or leaves the function, once `name` has a value."""
        op = self._ops[test]
        if op.target is None or not op.name.startswith("POP_JUMP"):
            return False
        if not any(earlier.arg == name for earlier in self._ops[max(0, test - 3) : test]):
            return False
        if op.name in ("POP_JUMP_IF_NOT_NONE", "POP_JUMP_IF_TRUE"):
            return op.target > store
        return op.target <= store and self._ops[op.target - 1].name == "RETURN_VALUE"

    def _note_reflection(self) -> None:
        """Add the names that the code reaches without spelling them in bytecode."""
        usage, code = self._usage, self._code
        own = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
        bare_vars = any(
            op.arg == "vars" and following.name == "CALL"
            for op, following in zip(self._ops, self._ops[1:], strict=False)
        )
        if bare_vars or "f_locals" in usage.names or not _FRAME_READERS.isdisjoint(usage.globals):
            for name in own:
                usage.variables[name].append(WHOLE)
        if "super" in usage.globals and code.co_argcount:
            usage.variables[code.co_varnames[0]].append(WHOLE)
        if "query" in usage.names or "eval" in usage.names:  # pandas: frame.query("x > @limit")
            for name in _QUERY_VARIABLE.findall(" ".join(usage.strings)):
                (usage.variables if name in own else usage.globals)[name].append(WHOLE)

    def _builds_closure(self, index: int) -> bool:
        """From Python 3.13, LOAD_FAST also hands a cell to a nested function."""
        ops, end = self._ops, index
        while ops[end].name == "LOAD_FAST":
            end += 1
        if ops[end].name != "BUILD_TUPLE" or not isinstance(ops[end + 1].arg, CodeType):
            return False
        is_cell = ops[index].arg in (*self._code.co_cellvars, *self._code.co_freevars)
        return is_cell and ops[index].arg in ops[end + 1].arg.co_freevars

    def _accesses(self, start: int) -> list[Access]:
        ops, end = self._ops, start + 1
        while ops[end].name == "LOAD_ATTR":
            end += 1
        path = tuple(op.arg for op in ops[start + 1 : end])
        op = ops[end]
        if op.name in _ATTRIBUTE_STORES:
            return [Access((*path, op.arg), How.STORE)]
        if (op.name, op.arg) == ("COPY", 1) and ops[end + 1].name == "LOAD_ATTR":  # x.count += 1
            path += (ops[end + 1].arg,)
            return [Access(path), Access(path, How.STORE)]
        if op.name == "CONTAINS_OP":
            return [
                Access(path, How.GET_ITEM, None if start in self._joins else self._key(start - 1))
            ]
        consumer = self._consumer(end)
        if consumer is None:
            return [Access(path)]
        key = self._key(end) if self._consumer(end + 1) == consumer else None
        if ops[consumer].name in CALLS and any(op.in_callee for op in ops[start:end]):
            return [Access(path, How.CALL, key)]
        if consumer > end and ops[consumer].name == "BINARY_SUBSCR":
            return [Access(path, How.GET_ITEM, key)]
        if consumer == end + 1 and ops[consumer].name == "STORE_SUBSCR":
            return [Access(path, How.SET_ITEM)]
        return [Access(path)]

    def _consumer(self, index: int) -> int | None:
        """The instruction that takes the value which is on top of the stack before `index`."""
        depth = 0
        while index < len(self._ops):
            op = self._ops[index]
            if op.name == "LOAD_ATTR" and not depth:
                return index
            depth += op.effect
            if op.name in ("JUMP", "FOR_ITER"):
                if op.target is None or op.target <= index:
                    return None
                index = op.target
            elif depth <= 0 and op.name != "KW_NAMES":
                return index
            else:
                index += 1
        return None

    def _key(self, index: int) -> str | Variable | None:
        op = self._ops[index]
        if op.name == "LOAD_CONST" and isinstance(op.arg, str):
            return op.arg
        is_free = op.name == "LOAD_DEREF" and op.arg in self._code.co_freevars
        return Variable(op.arg) if is_free or op.name == "LOAD_GLOBAL" else None

    def _imports(self) -> Iterator[Import]:
        ops = self._ops
        for index, op in enumerate(ops):
            if op.name != "IMPORT_NAME":
                continue
            level, wanted = ops[index - 2].arg, ops[index - 1].arg
            stores = (at for at in range(index, len(ops)) if ops[at].name.startswith("STORE_"))
            for name, at in zip(wanted or [None], stores, strict=False):
                store = ops[at]
                is_local = store.name in ("STORE_FAST", "STORE_DEREF")
                is_local &= store.arg not in self._code.co_freevars
                accesses = self._usage.variables[store.arg] if is_local else [WHOLE]
                # `import a.b as c` starts from `a` too, and reads its attribute `b`.
                way = [name] if name else op.arg.split(".")[1:] if at > index + 1 else []
                accesses = [each._replace(path=(*way, *each.path)) for each in accesses]
                yield Import(op.arg, level, name is None, tuple(_distinct(accesses)))

    def _nested(self, code: CodeType) -> tuple[str, str, str | None]:
        """What stands for nested code: with its docstring, unless it is only ever called."""
        ops = self._ops
        after = next(index for index, op in enumerate(ops) if op.arg is code) + 1
        while ops[after].name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
            after += 1
        only_called = ops[after].name in ("STORE_FAST", "STORE_DEREF") and all(
            each[:2] == CALLED[:2] for each in self._usage.variables.get(ops[after].arg, ())
        )
        return code.co_name, usage_of(code).digest, None if only_called else docstring_of(code)


def _distinct(accesses: list[Access]) -> list[Access]:
    """In a fixed order, since that of the bytecode depends on layout."""
    return sorted(set(accesses), key=lambda each: (each.path, each.how.value, str(each.key)))
