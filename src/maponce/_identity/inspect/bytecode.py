"""Bytecode in one spelling for every supported Python.

The compiler's output depends on where lines break: it keeps a NOP for a line that would otherwise
vanish, and fuses instructions only within a line. It also depends on whether a name was imported
in the same file. `decode` undoes that, and refuses what it does not know.
"""

import dis
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

# To support a later Python, raise this and run tests/identity on it. An instruction can change
# its meaning and keep its name, so the list of known ones is not enough.
NEWEST_PYTHON = (3, 15)
_KNOWN = frozenset(
    """
    ASYNC_GEN_WRAP BEFORE_ASYNC_WITH BEFORE_WITH BINARY_OP BINARY_SLICE BINARY_SUBSCR
    BUILD_CONST_KEY_MAP BUILD_INTERPOLATION BUILD_LIST BUILD_MAP BUILD_SET BUILD_SLICE BUILD_STRING
    BUILD_TEMPLATE BUILD_TUPLE CALL CALL_FUNCTION_EX CALL_INTRINSIC_1 CALL_INTRINSIC_2 CALL_KW
    CHECK_EG_MATCH CHECK_EXC_MATCH CLEANUP_THROW COMPARE_OP CONTAINS_OP CONVERT_VALUE COPY
    COPY_FREE_VARS DELETE_ATTR DELETE_DEREF DELETE_FAST DELETE_GLOBAL DELETE_NAME DELETE_SUBSCR
    DICT_MERGE DICT_UPDATE END_ASYNC_FOR END_FOR END_SEND FORMAT_SIMPLE FORMAT_VALUE
    FORMAT_WITH_SPEC FOR_ITER GET_AITER GET_ANEXT GET_AWAITABLE GET_ITER GET_LEN GET_YIELD_FROM_ITER
    IMPORT_FROM IMPORT_NAME IMPORT_STAR IS_OP JUMP JUMP_IF_FALSE_OR_POP JUMP_IF_TRUE_OR_POP KW_NAMES
    LIST_APPEND LIST_EXTEND LIST_TO_TUPLE LOAD_ASSERTION_ERROR LOAD_ATTR LOAD_BUILD_CLASS
    LOAD_CLASSDEREF LOAD_CLOSURE LOAD_COMMON_CONSTANT LOAD_CONST LOAD_DEREF LOAD_FAST
    LOAD_FAST_AND_CLEAR LOAD_FROM_DICT_OR_DEREF LOAD_FROM_DICT_OR_GLOBALS LOAD_GLOBAL LOAD_LOCALS
    LOAD_NAME LOAD_SPECIAL LOAD_SUPER_ATTR MAKE_CELL MAKE_FUNCTION MAP_ADD MATCH_CLASS MATCH_KEYS
    MATCH_MAPPING MATCH_SEQUENCE POP_EXCEPT POP_ITER POP_JUMP_IF_FALSE POP_JUMP_IF_NONE
    POP_JUMP_IF_NOT_NONE POP_JUMP_IF_TRUE POP_TOP PREP_RERAISE_STAR PRINT_EXPR PUSH_EXC_INFO
    RAISE_VARARGS RERAISE RETURN_GENERATOR RETURN_VALUE SEND SETUP_ANNOTATIONS SET_ADD
    SET_FUNCTION_ATTRIBUTE SET_UPDATE STORE_ATTR STORE_DEREF STORE_FAST STORE_GLOBAL STORE_NAME
    STORE_SLICE STORE_SUBSCR SWAP TO_BOOL UNARY_INVERT UNARY_NEGATIVE UNARY_NOT UNARY_POSITIVE
    UNPACK_EX UNPACK_SEQUENCE WITH_EXCEPT_START YIELD_VALUE
    """.split()  # noqa: SIM905
)
CALLS = frozenset({"CALL", "CALL_KW", "CALL_FUNCTION_EX"})
_SILENT = frozenset({"NOP", "RESUME", "EXTENDED_ARG", "NOT_TAKEN", "PRECALL", "PUSH_NULL"})
_SPELLINGS = {
    "JUMP_FORWARD": "JUMP",
    "JUMP_BACKWARD": "JUMP",
    "JUMP_BACKWARD_NO_INTERRUPT": "JUMP",
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    **{
        f"POP_JUMP_{way}_IF_{test}": f"POP_JUMP_IF_{test}"
        for way in ("FORWARD", "BACKWARD")
        for test in ("TRUE", "FALSE", "NONE", "NOT_NONE")
    },
}
_FUSED = {
    "LOAD_FAST_LOAD_FAST": (("LOAD_FAST", 1), ("LOAD_FAST", 1)),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": (("LOAD_FAST", 1), ("LOAD_FAST", 1)),
    "STORE_FAST_LOAD_FAST": (("STORE_FAST", -1), ("LOAD_FAST", 1)),
    "STORE_FAST_STORE_FAST": (("STORE_FAST", -1), ("STORE_FAST", -1)),
}
# A class body stores where it stands in the file.
_POSITIONS = frozenset({"__firstlineno__", "__qualname__"})
_JUMPS = frozenset(dis.hasjrel)
_CONSTANTS = frozenset(dis.hasconst)
_NAMED = frozenset(dis.hasname + dis.haslocal + dis.hasfree)
_NULL_FOLLOWS_CALLEE = sys.version_info >= (3, 13)
_HAS_DOCSTRING = 0x4000000


class UnknownBytecode(Exception):
    """The code comes from a Python, or holds an instruction, whose meaning is not known here."""


@dataclass(slots=True)
class Op:
    name: str
    arg: Any = None
    effect: int = 0  # on the depth of the stack, when no jump is taken
    target: int | None = None
    handler: tuple[int, int, bool] | None = None  # target, stack depth, pushes lasti
    in_callee: bool = False  # helps to compute something that is then called
    line: int = 0


def decode(code: CodeType) -> list[Op]:
    """The instructions that do something, with jumps as indices into the list."""
    if sys.version_info[:2] > NEWEST_PYTHON:
        raise UnknownBytecode("Python {}.{}".format(*sys.version_info))
    ops: list[Op] = []
    index_at: dict[int, int] = {}
    carried, callee_next = 0, False
    listing = dis.Bytecode(code)
    for instruction in listing:
        index_at[instruction.offset] = len(ops)
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        if instruction.opname == "PUSH_NULL" and _NULL_FOLLOWS_CALLEE:
            ops[-1].in_callee = True
            ops[-1].effect += effect
        elif instruction.opname in _SILENT:
            carried += effect
            callee_next |= instruction.opname == "PUSH_NULL"
        else:
            first, *rest = _translate(code, instruction, effect)
            first.effect += carried
            first.in_callee |= callee_next
            carried, callee_next = 0, False
            for op in (first, *rest):
                if op.name not in _KNOWN:
                    raise UnknownBytecode(f"the instruction {op.name}")
                op.line = (instruction.positions and instruction.positions.lineno) or 0
                ops.append(op)
    for entry in listing.exception_entries:  # type: ignore[attr-defined]
        for op in ops[index_at[entry.start] : index_at.get(entry.end)]:
            op.handler = (index_at[entry.target], entry.depth, entry.lasti)
    for index, op in enumerate(ops):
        if op.target is not None:
            op.target = index_at[op.target]
        elif op.name == "STORE_NAME" and op.arg in _POSITIONS:
            ops[index - 1].arg = None
        elif isinstance(op.arg, CodeType):
            # From Python 3.13, the cells of a closure are loaded as if they were plain variables.
            for load in ops[index - 1 - len(op.arg.co_freevars) : index - 1]:
                load.name = "LOAD_CLOSURE"
    return ops


def decode_if_known(code: CodeType) -> list[Op]:
    """Give no instructions for unknown code. Only for checks beside the walk, which refuses it."""
    try:
        return decode(code)
    except UnknownBytecode:
        return []


def _translate(code: CodeType, instruction: dis.Instruction, effect: int) -> Iterator[Op]:
    raw, number = instruction.opname, instruction.arg or 0
    name = _SPELLINGS.get(raw, raw)
    if raw in _FUSED:
        for (half, change), variable in zip(_FUSED[raw], instruction.argval, strict=True):
            yield Op(half, variable, change)
    elif raw == "RETURN_CONST":
        yield Op("LOAD_CONST", code.co_consts[number], 1)
        yield Op("RETURN_VALUE", None, -1)
    elif raw == "LOAD_COMMON_CONSTANT" and sys.version_info >= (3, 15):  # None and True among them
        yield Op("LOAD_CONST", instruction.argval, effect)
    elif raw == "BINARY_OP" and instruction.argrepr == "[]":
        yield Op("BINARY_SUBSCR", None, effect)
    elif instruction.opcode in _JUMPS:
        yield Op(name, None, effect, target=instruction.argval)
    elif instruction.opcode in _CONSTANTS:
        yield Op(name, code.co_consts[number], effect)
    elif instruction.opcode in _NAMED:
        pushes_null = effect == {"LOAD_GLOBAL": 2, "LOAD_ATTR": 1}.get(name)
        yield Op(name, instruction.argval, effect, in_callee=pushes_null)
    else:
        yield Op(name, instruction.arg, effect)


def within(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and all the functions and classes that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from within(constant)


def docstring_of(code: CodeType) -> str | None:
    if sys.version_info >= (3, 14) and not code.co_flags & _HAS_DOCSTRING:
        return None
    first = code.co_consts[0] if code.co_consts else None
    is_function = code.co_flags & 1 and not code.co_name.startswith("<")
    return first if is_function and isinstance(first, str) else None


def parameters_of(code: CodeType) -> tuple[str, ...]:
    starred = bool(code.co_flags & 0x4) + bool(code.co_flags & 0x8)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]
