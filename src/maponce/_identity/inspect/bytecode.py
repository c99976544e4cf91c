"""Bytecode in one spelling for every supported Python, and a digest that ignores layout.

The compiler's output depends on where lines break: it keeps a NOP for a line that would otherwise
vanish, and fuses, threads or copies instructions only within a line. It also depends on whether a
name was imported in the same file. `decode` and `flow_digest` undo all of that.
"""

import dis
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

from maponce._digest import digest_of

CALLS = frozenset({"CALL", "CALL_KW", "CALL_FUNCTION_EX"})
_SILENT = frozenset({"NOP", "RESUME", "EXTENDED_ARG", "NOT_TAKEN", "PRECALL", "PUSH_NULL"})
_EXITS = frozenset({"RETURN_VALUE", "RAISE_VARARGS", "RERAISE"})
_OPPOSITES = {
    "POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE",
    "POP_JUMP_IF_NOT_NONE": "POP_JUMP_IF_NONE",
}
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
_CALLING_CONVENTION = 0x3AC  # *args, **kwargs, and the kinds of generator


@dataclass(slots=True)
class Op:
    name: str
    arg: Any = None
    effect: int = 0  # on the depth of the stack, when no jump is taken
    target: int | None = None
    handler: tuple[int, int, bool] | None = None  # target, stack depth, pushes lasti
    in_callee: bool = False  # helps to compute something that is then called


def decode(code: CodeType) -> list[Op]:
    """The instructions that do something, with jumps as indices into the list."""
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
            ops += (first, *rest)
    for entry in listing.exception_entries:  # type: ignore[attr-defined]
        for op in ops[index_at[entry.start] : index_at.get(entry.end)]:
            op.handler = (index_at[entry.target], entry.depth, entry.lasti)
    for index, op in enumerate(ops):
        if op.target is not None:
            op.target = index_at[op.target]
        elif op.name == "STORE_NAME" and op.arg in _POSITIONS:
            ops[index - 1].arg = None
    return ops


def _translate(code: CodeType, instruction: dis.Instruction, effect: int) -> Iterator[Op]:
    raw, number = instruction.opname, instruction.arg or 0
    name = _SPELLINGS.get(raw, raw)
    if raw in _FUSED:
        for (half, change), variable in zip(_FUSED[raw], instruction.argval, strict=True):
            yield Op(half, variable, change)
    elif raw == "RETURN_CONST":
        yield Op("LOAD_CONST", code.co_consts[number], 1)
        yield Op("RETURN_VALUE", None, -1)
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


def docstring_of(code: CodeType) -> str | None:
    if sys.version_info >= (3, 14) and not code.co_flags & _HAS_DOCSTRING:
        return None
    first = code.co_consts[0] if code.co_consts else None
    is_function = code.co_flags & 1 and not code.co_name.startswith("<")
    return first if is_function and isinstance(first, str) else None


def parameters_of(code: CodeType) -> tuple[str, ...]:
    starred = bool(code.co_flags & 0x4) + bool(code.co_flags & 0x8)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def flow_digest(code: CodeType, ops: list[Op], nested: Callable[[CodeType], object]) -> str:
    """Hash the graph of instructions, numbered in the order in which control reaches them."""
    nodes = _merge_equal_tails(ops, nested)
    start = _landing(ops, 0)
    numbers, pending, listing = {nodes[start][0]: 0}, [start], []
    while pending:
        _, label, successors = nodes[pending.pop()]
        for successor in successors:
            if nodes[successor][0] not in numbers:
                numbers[nodes[successor][0]] = len(numbers)
                pending.append(successor)
        listing.append((label, [numbers[nodes[successor][0]] for successor in successors]))
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    return digest_of(counts, code.co_flags & _CALLING_CONVENTION, parameters_of(code), listing)


def _merge_equal_tails(
    ops: list[Op], nested: Callable[[CodeType], object]
) -> dict[int, tuple[int, str, list[int]]]:
    """For each instruction: the one that stands for all its copies, a label, its successors."""
    nodes: dict[int, tuple[int, str, list[int]]] = {}
    known: dict[tuple[object, ...], int] = {}
    for index in reversed(range(len(ops))):
        op = ops[index]
        name, successors = _branches(ops, index)
        label = f"{name} {_spell(op.arg, nested)}"
        if op.handler:
            label += f" {op.handler[1:]}"
            successors.append(op.handler[0])
        successors = [_landing(ops, each) for each in successors if each < len(ops)]
        shape = (label, *(nodes[each][0] if each in nodes else each for each in successors))
        nodes[index] = (known.setdefault(shape, index), label, successors)
    return nodes


def _branches(ops: list[Op], index: int) -> tuple[str, list[int]]:
    name, target = ops[index].name, ops[index].target
    if target is None:
        return name, [] if name in _EXITS else [index + 1]
    if name == "JUMP":
        return name, [target]
    # In `a and b or c`, Python 3.11 skips the second test of `a` only within one line.
    while name.endswith("_OR_POP") and (then := ops[_landing(ops, target)]).name.endswith("OR_POP"):
        if then.name == name:
            target = then.target or 0
        else:
            name, target = "POP_" + name.removesuffix("_OR_POP"), _landing(ops, target) + 1
    if name in _OPPOSITES:
        return _OPPOSITES[name], [target, index + 1]
    return name, [index + 1, target]


def _landing(ops: list[Op], index: int) -> int:
    """Where a chain of unconditional jumps ends. It can be endless: `while True: pass`."""
    for _ in ops:
        if ops[index].name != "JUMP":
            break
        index = ops[index].target or 0
    return index


def _spell(constant: object, nested: Callable[[CodeType], object]) -> str:
    if isinstance(constant, CodeType):
        return f"<{nested(constant)!r}>"
    if isinstance(constant, tuple):
        return f"({','.join(_spell(item, nested) for item in constant)})"
    if isinstance(constant, frozenset):
        return f"{{{','.join(sorted(_spell(item, nested) for item in constant))}}}"
    return hex(constant) if type(constant) is int else repr(constant)
