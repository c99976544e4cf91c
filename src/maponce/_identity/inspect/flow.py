"""Where a value goes once an instruction has put it on the stack.

Only straight runs of instructions are followed. Wherever the trail is lost, the answer is that the
value may go anywhere, a row included.
"""

from collections.abc import Iterator

from maponce._identity.inspect.bytecode import CALLS, Op

LOADS = frozenset({"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST"})
_PUSHES = LOADS | {"LOAD_CONST"}
_STORE_OF = {"LOAD_GLOBAL": "STORE_GLOBAL", "LOAD_DEREF": "STORE_DEREF"}
# The arguments of BINARY_OP: + and -, plain and in place; and the first of those in place.
_SUMS, _FIRST_IN_PLACE = (0, 10, 13, 23), 13
_DERIVATIONS = frozenset(
    {"BINARY_SUBSCR", "BUILD_STRING", "CONVERT_VALUE", "LOAD_ATTR", "UNARY_NEGATIVE"}
    | {"FORMAT_SIMPLE", "FORMAT_VALUE", "FORMAT_WITH_SPEC"}
)
_CONVERSIONS = frozenset({"abs", "float", "int", "max", "min", "round", "str", "sum"})
_LOG_METHODS = frozenset({"debug", "info", "warning", "error", "exception"})

Path = tuple[str, ...]


def attributes_after(ops: list[Op], load: int) -> Path:
    """The attributes that are read from a variable straight after it is loaded."""
    end = load + 1
    while ops[end].name == "LOAD_ATTR":
        end += 1
    return tuple(op.arg for op in ops[load + 1 : end])


def is_spent(ops: list[Op], index: int, followed: frozenset[object] = frozenset()) -> bool:
    """Whether the value that an instruction gives goes nowhere but to a sleep, a print or a log."""
    while (at := _taker(ops, index)) is not None:
        op = ops[at]
        if op.name == "STORE_FAST":
            loads = (
                i for i, each in enumerate(ops) if (each.name, each.arg) == ("LOAD_FAST", op.arg)
            )
            return op.arg in followed or all(is_spent(ops, i, followed | {op.arg}) for i in loads)
        if op.name in CALLS:
            start = _start_of(ops, at)
            *owner, name = (str(ops[start].arg), *attributes_after(ops, start))
            if name in ("sleep", "print") or (name in _LOG_METHODS and "log" in str(owner).lower()):
                return True
            if owner or name not in _CONVERSIONS:
                return False
        elif op.name not in _DERIVATIONS and (op.name != "BINARY_OP" or op.arg >= _FIRST_IN_PLACE):
            return False
        index = at
    return False


def is_call_spent(ops: list[Op], callee: int) -> bool:
    """Whether what an instruction gives is called at once, and the result `is_spent`."""
    call = _taker(ops, callee)
    if call is None or ops[call].name not in CALLS:
        return False
    start = _start_of(ops, call)
    return start + len(attributes_after(ops, start)) == callee and is_spent(ops, call)


def totals(ops: list[Op]) -> dict[int, Path]:
    """Find the loads and stores that only add to a total, as `usage["tokens"] += n` does.

    Each is given with the attributes that lead from its variable to the total. Printing a total
    that the same code adds to is included.
    """
    loads = [index for index, op in enumerate(ops) if op.name in LOADS]
    found = {index: path for load in loads for index, path in _addition(ops, load)}
    places = {(ops[index].arg, path) for index, path in found.items()}
    for load in loads if places else ():
        path = attributes_after(ops, load)
        if load not in found and (ops[load].arg, path) in places and is_spent(ops, load):
            found[load] = path
    return found


def _addition(ops: list[Op], load: int) -> Iterator[tuple[int, Path]]:
    """If a load starts an addition, yield it, and the instruction that names the target again."""
    root, path = ops[load], attributes_after(ops, load)
    index = load + len(path)
    at = _taker(ops, index)
    if path[-1:] == ("get",) and at is not None and ops[at].name in CALLS:
        path, index, at = path[:-1], at, _taker(ops, at)
    while at is not None and ops[at].name == "BINARY_SUBSCR" and at > index + 1:
        index, at = at, _taker(ops, at)
    if at is None:
        return
    if _shape(ops[at : at + 3]) == [("COPY", 2), ("COPY", 2), ("BINARY_SUBSCR", None)]:
        # A handler could tell from the error whether a computed key is there.
        may_test = ops[at - 1].name != "LOAD_CONST" and ops[at].handler is not None
        if _sum_of(ops, at + 2) and not (
            may_test and any(o.name == "CHECK_EXC_MATCH" for o in ops)
        ):
            yield load, path
    elif (ops[at].name, ops[at].arg) == ("COPY", 1) and ops[at + 1].name == "LOAD_ATTR":
        if (after := _sum_of(ops, at + 1)) and ops[after].name == "SWAP":
            yield load, (*path, ops[at + 1].arg) if index == load + len(path) else path
    elif (after := _sum_of(ops, index)) and _stores_into(ops, after, root, path):
        yield from ((load, path), (after, path))


def _sum_of(ops: list[Op], index: int) -> int | None:
    """If a value is one term of a sum, return the instruction that follows the whole sum."""
    after = None
    while (at := _taker(ops, index)) and ops[at].name == "BINARY_OP" and ops[at].arg in _SUMS:
        index, after = at, at + 1
    return after


def _stores_into(ops: list[Op], start: int, root: Op, path: Path) -> bool:
    """Whether the instructions from `start` store a value at a path, or under a key there."""
    if (ops[start].name, ops[start].arg) == (_STORE_OF.get(root.name), root.arg):
        return not path
    if _shape([ops[start]]) != _shape([root]):
        return False
    reached = attributes_after(ops, start)
    if (store := _taker(ops, start + len(reached))) is None:
        return False
    if ops[store].name == "STORE_ATTR":
        return (*reached, ops[store].arg) == path
    return ops[store].name == "STORE_SUBSCR" and reached == path


def _taker(ops: list[Op], index: int) -> int | None:
    """The first instruction that touches the value which `ops[index]` leaves on the stack."""
    above = 0
    for at in range(index + 1, len(ops)):
        op = ops[at]
        if op.name == "KW_NAMES":
            continue
        if op.name in ("COPY", "SWAP") and op.arg > above:
            return at
        if not above and op.name not in _PUSHES:
            return at
        if op.target is not None:
            return None
        above += op.effect
        if above <= 0 and op.name != "STORE_FAST":
            return at
    return None


def _start_of(ops: list[Op], call: int) -> int:
    """The first instruction of what a call calls."""
    index, missing = call, 1 - ops[call].effect
    while missing > 0 and index:
        index -= 1
        missing -= ops[index].effect
    return index


def _shape(ops: list[Op]) -> list[tuple[str, object]]:
    return [(op.name, op.arg) for op in ops]
