"""The statements of a code object that may change something which it has imported."""

import dis
import enum
import functools
import re
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from maponce._identity.inspect.accesses import Access, AccessReader, How
from maponce._identity.inspect.bytecode import Op, decode_if_known

LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")
_STORES = ("STORE_NAME", "STORE_GLOBAL", "STORE_FAST", "STORE_DEREF")
_BEFORE_A_STATEMENT = ("POP_", "STORE_", "DELETE_", "JUMP", "END_", "RETURN_", "RERAISE")
_DROPS = ("POP_TOP", "PRINT_EXPR", "CALL_INTRINSIC_1")  # the last two in a notebook
_PREAMBLE = ("MAKE_CELL", "COPY_FREE_VARS", "SETUP_ANNOTATIONS", "IMPORT_STAR", "PUSH_EXC_INFO")


class Does(enum.Enum):
    ASSIGN = enum.auto()  # `lib.LIMIT = 3`
    CHANGE = enum.auto()  # `lib.WORDS.add("a")` or `lib.TABLE["a"] = 1`
    CALL = enum.auto()  # `lib.set_mode("a")`, whose result is dropped
    CONFIGURE = enum.auto()  # `lib.context().digits = 3`
    ENTER = enum.auto()  # `with lib.mode("a"):`
    DECORATE = enum.auto()  # `@lib.register("a")`


class Statement(NamedTuple):
    does: Does
    root: str  # the variable that it starts from
    path: tuple[str, ...]
    line: int
    in_loop: bool = True  # so it may have run, though the code has come only to an earlier line
    spelling: tuple[object, ...] = ()  # of a call: its instructions, without the variables' names
    inputs: tuple[tuple[str, Access], ...] = ()  # the variables in its arguments
    is_certain: bool = True  # it runs once if the code does, and its inputs are not assigned again
    body: frozenset[int] = frozenset()  # the lines of a `with` block


class Statements(NamedTuple):
    found: list[Statement]
    imports: dict[str, tuple[str, ...]]  # for each variable, the dotted name that was imported


def _any_of(*names: str) -> bytes:
    return b"[%s]" % re.escape(bytes(dis.opmap[name] for name in names if name in dis.opmap))


_ASSIGNMENT = re.compile(
    b"(%s%s*|%s.*)%s"
    % (
        _any_of("LOAD_GLOBAL", "LOAD_NAME"),
        _any_of("CACHE", "EXTENDED_ARG", "LOAD_ATTR"),
        _any_of("IMPORT_NAME"),
        _any_of("STORE_ATTR"),
    ),
    re.DOTALL,
)


def may_assign(code: CodeType) -> bool:
    """A quick test, since decoding every function of a large project would slow each hit."""
    return _ASSIGNMENT.search(code.co_code[::2]) is not None


@functools.lru_cache(maxsize=4096)
def statements_of(code: CodeType, _file: str) -> Statements:
    ops = decode_if_known(code)
    reader = AccessReader(code, ops)
    loads = (index for index, op in enumerate(ops) if op.name in LOADS)
    found = [each for index in loads for each in _statements_at(ops, reader, index)]
    return Statements(found, dict(_imports(ops)))


def _statements_at(ops: list[Op], reader: AccessReader, start: int) -> Iterator[Statement]:
    root, line = ops[start].arg, ops[start].line
    access = reader.at(start)[-1]
    if access.how is How.STORE:
        yield Statement(Does.ASSIGN, root, access.path, line)
    elif root == "setattr" and access[:2] == ((), How.CALL) and ops[start + 1].name in LOADS:
        path = reader.at(start + 1)[0].path
        if type(name := ops[start + 2 + len(path)].arg) is str:
            yield Statement(Does.ASSIGN, ops[start + 1].arg, (*path, name), line)
    elif access.changed_path is not None:
        yield Statement(Does.CHANGE, root, access.changed_path, line)
    first = start + 1 + len(access.path)
    end = reader.consumer(first) if access.how is How.CALL else first - 1
    if end is None:
        return
    is_call = access.how is How.CALL
    if is_call and first == end and ops[end + 1].name == "STORE_ATTR":
        yield Statement(
            Does.CONFIGURE, root, access.path, line, _loops(ops, start), is_certain=False
        )
    if start and not ops[start - 1].name.startswith(_BEFORE_A_STATEMENT + _PREAMBLE):
        return
    inputs, body = [], frozenset[int]()
    if is_call and ops[end + 1].name in _DROPS:
        does = Does.CALL
    elif is_call and (body := _with_body(ops, end + 1)):
        does = Does.ENTER
    elif defined := _decorated_after(ops, end):
        does, inputs = Does.DECORATE, [(defined, Access())]
    else:
        return
    arguments = range(first, end + 1)
    inputs += [(ops[at].arg, reader.at(at)[0]) for at in arguments if ops[at].name in LOADS]
    spelling = tuple(
        op.name if op.name in LOADS or op.target else (op.name, op.arg)
        for op in ops[first : end + 1]
    )
    stored = [op.arg for op in ops if op.name in _STORES]
    is_once = _is_certain(ops, start) and all(stored.count(name) < 2 for name, _ in inputs)
    is_certain = is_once or does is Does.ENTER
    yield Statement(
        does, root, access.path, line, _loops(ops, start), spelling, tuple(inputs), is_certain, body
    )


def _with_body(ops: list[Op], index: int) -> frozenset[int]:
    """The lines of the `with` block that is entered here, unless it has an `as`."""
    entry = ops[index : index + 8]  # one instruction before Python 3.14, and several since
    if entry[0].name != "BEFORE_WITH" and "LOAD_SPECIAL" not in [op.name for op in entry[1:2]]:
        return frozenset()
    first = entry[1] if entry[0].name == "BEFORE_WITH" else entry[6]

    def is_inside(op: Op) -> bool:
        while op.handler and op.handler != first.handler:
            op = ops[op.handler[0]]
        return op.handler is not None

    return frozenset(op.line for op in ops if first.name == "POP_TOP" and is_inside(op))


def _decorated_after(ops: list[Op], end: int) -> str | None:
    """The name of the function or class whose definition a decorator's expression stands before."""
    for at in range(end + 1, len(ops)):
        if ops[at].name.startswith(_BEFORE_A_STATEMENT):
            defines = any(
                isinstance(op.arg, CodeType) and op.arg.co_name == ops[at].arg for op in ops[end:at]
            )
            return ops[at].arg if defines and ops[at].name in _STORES else None
    return None


def _loops(ops: list[Op], index: int) -> bool:
    return any(op.target is not None and op.target <= index for op in ops[index:])


def _is_certain(ops: list[Op], index: int) -> bool:
    """Whether no jump passes over an instruction, but for that of `if __name__ == "__main__"`."""
    for at, op in enumerate(ops):
        is_guard = "__main__" in [each.arg for each in ops[max(0, at - 3) : at]]
        if op.target is not None and at < index < op.target and not is_guard:
            return False
    return True


def _imports(ops: list[Op]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for index, op in enumerate(ops):
        if op.name != "IMPORT_NAME" or ops[index - 2].arg or ops[index - 1].arg == ("*",):
            continue
        module = tuple(op.arg.split("."))
        stores = (at for at in range(index, len(ops)) if ops[at].name in _STORES)
        for name, at in zip(ops[index - 1].arg or [None], stores, strict=False):
            # `import a.b` binds `a` at once; `import a.b as c` goes on to `b` first.
            yield ops[at].arg, (*module, name) if name else module if at > index + 1 else module[:1]
