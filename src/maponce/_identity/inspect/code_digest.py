"""A digest of one code object that ignores its layout and the names of its variables."""

from collections.abc import Callable, Collection, Sequence
from types import CodeType
from typing import NamedTuple

from maponce._digest import digest_of
from maponce._identity.inspect.bytecode import Op, parameters_of

_CALLING_CONVENTION = 0x3AC  # *args, **kwargs, and the kinds of generator
_EXITS = frozenset({"RETURN_VALUE", "RAISE_VARARGS", "RERAISE"})
_OPPOSITES = {
    "POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE",
    "POP_JUMP_IF_NOT_NONE": "POP_JUMP_IF_NONE",
}
# These come in the alphabetical order of their variables. Nested code says which cells it takes.
_CELL_KEEPING = frozenset({"MAKE_CELL", "LOAD_CLOSURE"})
# A class body looks for the name among its own members first.
_BY_NAME_TOO = frozenset({"LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"})


class Label(NamedTuple):
    """What an instruction does, and to which variables."""

    text: str
    variables: Sequence[str] = ()


class Flow(NamedTuple):
    digest: str
    variables: tuple[str, ...]  # the parameters, then the others in the order of their first use


class _Node(NamedTuple):
    original: int  # the instruction that stands for all copies of this one
    label: Label
    successors: list[int]


def flow_of(code: CodeType, ops: list[Op], nested: Callable[[CodeType], Label]) -> Flow:
    """Hash the graph of instructions, numbered in the order in which control reaches them."""
    nodes = _merge_equal_tails(ops, nested)
    start = _landing(ops, 0)
    numbers, pending, listing = {nodes[start].original: 0}, [start], []
    variables = {name: number for number, name in enumerate(parameters_of(code))}
    while pending:
        _, label, successors = nodes[pending.pop()]
        for successor in successors:
            if nodes[successor].original not in numbers:
                numbers[nodes[successor].original] = len(numbers)
                pending.append(successor)
        used = [variables.setdefault(name, len(variables)) for name in label.variables]
        listing.append((label.text, used, [numbers[nodes[each].original] for each in successors]))
    free = sorted(variables.setdefault(name, len(variables)) for name in code.co_freevars)
    keyword_only = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    signature = (code.co_argcount, code.co_posonlyargcount, keyword_only)
    digest = digest_of(signature, code.co_flags & _CALLING_CONVENTION, free, listing)
    return Flow(digest, tuple(variables))


def named_parameters(code: CodeType, keywords: Collection[str] | None) -> list[str]:
    """The parameters, blank where no caller can see the name. With None, callers see them all."""
    return [name if keywords is None or name in keywords else "" for name in parameters_of(code)]


def _merge_equal_tails(ops: list[Op], nested: Callable[[CodeType], Label]) -> dict[int, _Node]:
    """The compiler copies the end of a function into its branches, but only within a line."""
    nodes: dict[int, _Node] = {}
    known: dict[tuple[object, ...], int] = {}
    for index in reversed(range(len(ops))):
        op = ops[index]
        name, successors = _branches(ops, index)
        label = nested(op.arg) if isinstance(op.arg, CodeType) else _label(name, op.arg)
        if op.handler:
            label = Label(f"{label.text} {op.handler[1:]}", label.variables)
            successors.append(op.handler[0])
        successors = [_landing(ops, each) for each in successors if each < len(ops)]
        shape = (label, *(nodes[each].original if each in nodes else each for each in successors))
        nodes[index] = _Node(known.setdefault(shape, index), label, successors)
    return nodes


def _label(name: str, argument: object) -> Label:
    if name in _CELL_KEEPING:
        return Label(name)
    if "FAST" in name or "DEREF" in name:
        return Label(f"{name} {argument}" if name in _BY_NAME_TOO else name, (str(argument),))
    return Label(f"{name} {_spell(argument)}")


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


def _spell(constant: object) -> str:
    if isinstance(constant, tuple):
        return f"({','.join(map(_spell, constant))})"
    if isinstance(constant, frozenset):
        return f"{{{','.join(sorted(map(_spell, constant)))}}}"
    return hex(constant) if type(constant) is int else repr(constant)
