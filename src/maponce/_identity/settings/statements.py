"""The statements of a code object that may change something which it has imported."""

import dis
import enum
import functools
import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

from maponce._identity.inspect.accesses import Access, AccessReader, How
from maponce._identity.inspect.bytecode import Op, decode_if_known, within
from maponce._platform import pattern

LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")
_STORES = ("STORE_NAME", "STORE_GLOBAL", "STORE_FAST", "STORE_DEREF")
_BEFORE_A_STATEMENT = ("POP_", "STORE_", "DELETE_", "JUMP", "END_", "RETURN_", "RERAISE")
_DROPS = ("POP_TOP", "PRINT_EXPR", "CALL_INTRINSIC_1")  # the last two in a notebook
_PREAMBLE = ("MAKE_CELL", "COPY_FREE_VARS", "SETUP_ANNOTATIONS", "IMPORT_STAR", "PUSH_EXC_INFO")


class Does(enum.Enum):
    ASSIGN = enum.auto()  # `lib.LIMIT = 3`
    ASSIGN_ANY = enum.auto()  # `setattr(lib, name, 3)`
    ALIAS = enum.auto()  # `words = lib.WORDS`
    CHANGE = enum.auto()  # `lib.WORDS.add("a")` or `lib.TABLE["a"] = 1`
    CALL = enum.auto()  # `lib.set_mode("a")`, whose result is dropped
    USE = enum.auto()  # any other call
    CONFIGURE = enum.auto()  # `lib.context().digits = 3`
    ENTER = enum.auto()  # `with lib.mode("a"):`
    DECORATE = enum.auto()  # `@lib.register("a")`


class Statement(NamedTuple):
    does: Does
    root: str  # the variable that it starts from; empty if the path starts at a module
    path: tuple[str, ...]
    line: int
    in_loop: bool = True  # so it may have run, though the code has come only to an earlier line
    spelling: tuple[object, ...] = ()  # of a call: its instructions, without the variables' names
    inputs: tuple[tuple[str, Access], ...] = ()  # the variables in its arguments
    is_certain: bool = True  # it runs once if the code does, and its inputs are not assigned again
    body: frozenset[int] = (
        frozenset()
    )  # lines that show it has run: its `with` block, or its branch
    place: int = -1  # of a call: its index among the instructions
    alias: str = ""  # the variable that gets the value, as of a `with` or a call with no arguments


class Statements(NamedTuple):
    found: list[Statement]
    imports: dict[str, tuple[str, ...]]  # for each variable, the dotted name that was imported
    stores: Counter[str]
    loads: dict[str, int]  # the first line that uses each variable or attribute


def _any_of(*names: str) -> bytes:
    return b"[%s]" % re.escape(bytes(dis.opmap[name] for name in names if name in dis.opmap))


_ASSIGNMENT = pattern(
    b"(%s%s*|%s.*)%s"
    % (
        _any_of("LOAD_GLOBAL", "LOAD_NAME"),
        _any_of("CACHE", "EXTENDED_ARG", "LOAD_ATTR"),
        _any_of("IMPORT_NAME"),
        _any_of("STORE_ATTR"),
    ),
    re.DOTALL,
)


@functools.lru_cache(maxsize=4096)
def assigning_within(outer: CodeType, _file: str) -> list[CodeType]:
    """A quick test, since decoding every function of a large project would slow each hit."""
    return [code for code in within(outer) if _ASSIGNMENT.search(code.co_code[::2])]


@functools.lru_cache(maxsize=4096)
def statements_of(code: CodeType, _file: str) -> Statements:
    ops = decode_if_known(code)
    reader = AccessReader(code, ops)
    loads = (index for index, op in enumerate(ops) if op.name in LOADS)
    readers = (_changes_at, _calls_at)
    found = [each for index in loads for read in readers for each in read(ops, reader, index)]
    named = (op for op in reversed(ops) if op.name in (*LOADS, "LOAD_ATTR"))
    lines = {op.arg: op.line for op in named}
    stores = Counter(op.arg for op in ops if op.name in _STORES)
    return Statements(list(_placed(found, ops, stores)), dict(_imports(ops)), stores, lines)


def _changes_at(ops: list[Op], reader: AccessReader, start: int) -> Iterator[Statement]:
    root, line = ops[start].arg, ops[start].line
    access = reader.at(start)[-1]
    after = start + 1 + len(access.path)
    name = (root, *access.path)[-2:]
    if access.how is How.STORE:
        yield Statement(Does.ASSIGN, root, access.path, line)
    elif access.changed_path is not None:
        yield Statement(Does.CHANGE, root, access.changed_path, line)
    elif reader.is_updated(after):
        yield Statement(Does.CHANGE, root, access.path, line)
    elif ops[after].name in _STORES:
        yield Statement(Does.ALIAS, root, access.path, line, alias=ops[after].arg)
    elif access.how is not How.CALL:
        return
    elif name[-1] == "patch" and isinstance(access.key, str):
        yield Statement(Does.ASSIGN, "", tuple(access.key.split(".")), line)
    elif name in (("setattr",), ("patch", "object")) and ops[after].name in LOADS:
        path = tuple(
            op.arg for op in takewhile(lambda op: op.name == "LOAD_ATTR", ops[after + 1 :])
        )
        key = ops[after + 1 + len(path)]
        if key.name == "LOAD_CONST":
            yield Statement(Does.ASSIGN, ops[after].arg, (*path, str(key.arg)), line)
        else:
            yield Statement(Does.ASSIGN_ANY, ops[after].arg, path, line)


def _calls_at(ops: list[Op], reader: AccessReader, start: int) -> Iterator[Statement]:
    root, line = ops[start].arg, ops[start].line
    access = reader.at(start)[-1]
    first = start + 1 + len(access.path)
    end = reader.consumer(first) if access.how is How.CALL else first - 1
    if end is None:
        return
    is_first = not start or ops[start - 1].name.startswith(_BEFORE_A_STATEMENT + _PREAMBLE)
    defined = _decorated_after(ops, end) if is_first else None
    if defined or access.how is How.CALL:
        body, alias = _with_block(ops, end + 1)
        does = Does.DECORATE if defined else Does.ENTER if body else _kind_of_call(ops, reader, end)
        alias = ops[end + 1].arg if ops[end + 1].name in _STORES and first == end else alias
        where = Statement(does, root, access.path, line, body=body, alias=alias)
        yield _with_arguments(where, ops, reader, range(first, end + 1), defined)


def _kind_of_call(ops: list[Op], reader: AccessReader, end: int) -> Does:
    if ops[end + 1].name in _DROPS:
        return Does.CALL
    use = reader.at(end)[-1]
    if use.how is How.CALL and use.path and use.path[-1].startswith("set_"):
        call = reader.consumer(end + 1 + len(use.path)) or end
        return Does.CONFIGURE if ops[call + 1].name in _DROPS else Does.USE
    return Does.CONFIGURE if use.how in (How.STORE, How.SET_ITEM) else Does.USE


def _with_arguments(
    call: Statement, ops: list[Op], reader: AccessReader, arguments: range, defined: str | None
) -> Statement:
    inputs = [(defined, Access())] if defined else []
    inputs += [(ops[at].arg, reader.at(at)[0]) for at in arguments if ops[at].name in LOADS]
    spelling = tuple(
        ops[at].name if ops[at].name in LOADS or ops[at].target else (ops[at].name, ops[at].arg)
        for at in arguments
    )
    return call._replace(spelling=spelling, inputs=tuple(inputs), place=arguments.start - 1)


def _with_block(ops: list[Op], index: int) -> tuple[frozenset[int], str]:
    """The lines of the `with` block that is entered here, if any, and the name after its `as`."""
    entry = ops[index : index + 8]  # one instruction before Python 3.14, and several since
    if entry[0].name != "BEFORE_WITH" and "LOAD_SPECIAL" not in [op.name for op in entry[1:2]]:
        return frozenset(), ""
    first = entry[1] if entry[0].name == "BEFORE_WITH" else entry[6]

    def is_inside(op: Op) -> bool:
        while op.handler and op.handler != first.handler:
            op = ops[op.handler[0]]
        return op.handler is not None

    return frozenset(op.line for op in filter(is_inside, ops)), str(first.arg or "")


def _decorated_after(ops: list[Op], end: int) -> str | None:
    """The name of the function or class whose definition a decorator's expression stands before."""
    for at in range(end + 1, len(ops)):
        if ops[at].name.startswith(_BEFORE_A_STATEMENT):
            defines = any(
                isinstance(op.arg, CodeType) and op.arg.co_name == ops[at].arg for op in ops[end:at]
            )
            return ops[at].arg if defines and ops[at].name in _STORES else None
    return None


def _placed(
    statements: list[Statement], ops: list[Op], stores: Counter[str]
) -> Iterator[Statement]:
    """Add whether each call lies in a loop, and whether it is sure to run with known inputs."""
    jumps = [
        (at, op.target)
        for at, op in enumerate(ops)
        if op.target is not None
        and not any(each.arg == "__main__" for each in ops[max(0, at - 3) : at])
    ]
    for each in statements:
        if each.place < 0:
            yield each
            continue
        in_loop = any(target <= each.place < at for at, target in jumps)
        ends = [target for at, target in jumps if at < each.place < target]
        is_known = each.does is not Does.CONFIGURE
        is_known &= all(stores[name] < 2 for name, _ in each.inputs)
        if each.does is Does.ENTER:
            yield each._replace(in_loop=in_loop)
        elif is_known and ends:
            branch = frozenset(op.line for op in ops[each.place : min(ends)])
            yield each._replace(in_loop=in_loop, is_certain=False, body=branch)
        else:
            yield each._replace(in_loop=in_loop, is_certain=is_known and not in_loop)


def _imports(ops: list[Op]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for index, op in enumerate(ops):
        if op.name != "IMPORT_NAME" or ops[index - 2].arg or ops[index - 1].arg == ("*",):
            continue
        module = tuple(op.arg.split("."))
        stores = (at for at in range(index, len(ops)) if ops[at].name in _STORES)
        for name, at in zip(ops[index - 1].arg or [None], stores, strict=False):
            # `import a.b` binds `a` at once; `import a.b as c` goes on to `b` first.
            yield ops[at].arg, (*module, name) if name else module if at > index + 1 else module[:1]
