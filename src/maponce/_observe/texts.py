"""The strings that a function's own code uses, as opposed to all that its objects hold."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePath
from typing import Any

from maponce._identity.code.footprint import Footprint
from maponce._identity.inspect import objects
from maponce._identity.inspect.bytecode import Op, UnknownBytecode, decode
from maponce._identity.inspect.origin import is_module
from maponce._observe.files.spelling import paths_within

# A constant that one of these takes is a key or a label, as in `row["images"]`.
_TAKE_LABELS = ("BINARY_SUBSCR", "STORE_SUBSCR", "BUILD_MAP", "COMPARE_OP", "CONTAINS_OP")
_MOST_ITEMS = 64
_DEPTH = 3
_LONGEST = 10_000


def texts_used_by(footprint: Footprint) -> set[str]:
    """Its constants, its variables, and the attributes and entries that it names."""
    texts = {text for text in footprint.constants if not text.isidentifier()}
    for ops in _instructions(footprint):
        texts.update(_constants_passed_on(ops))
    names = footprint.mentions | footprint.constants
    for slot in footprint.slots.values():
        if slot.whole:
            texts.update(_texts_in(slot.value, names, _DEPTH))
    statements = [text for text in texts if " " in text and len(text) < _LONGEST]
    return texts.union(*map(paths_within, statements))


def replacements_in(footprint: Footprint) -> tuple[tuple[str, str], ...]:
    """The arguments of each `.replace("old", "new")`, in order."""
    every = _instructions(footprint) if "replace" in footprint.mentions else ()
    found = (
        (old.arg, new.arg)
        for ops in every
        for method, old, new in zip(ops, ops[1:], ops[2:], strict=False)
        if method.arg == "replace" and old.name == new.name == "LOAD_CONST"
    )
    return tuple(pair for pair in dict.fromkeys(found) if {*map(type, pair)} == {str})


def _instructions(footprint: Footprint) -> Iterator[list[Op]]:
    pending = [function.__code__ for function in footprint.functions()]
    while pending:
        code = pending.pop()
        pending += (each for each in code.co_consts if type(each) is type(code))
        with suppress(UnknownBytecode):
            yield decode(code)


def _constants_passed_on(ops: list[Op]) -> Iterator[str]:
    for index, op in enumerate(ops):
        if op.name == "LOAD_CONST" and type(op.arg) is str:
            depth = 1
            for taker in islice(ops, index + 1, None):
                depth += -1 if taker.name == "JUMP" else taker.effect  # past one of two branches
                drops_a_test = "JUMP" in taker.name or taker.name == "POP_TOP"  # as in `a or b`
                if depth < 1 or (depth == 1 and not drops_a_test):
                    yield from () if taker.name in _TAKE_LABELS else (op.arg,)
                    break


def _texts_in(value: Any, names: set[str], depth: int) -> Iterator[str]:
    if type(value) is str or issubclass(type(value), PurePath):
        yield os.fspath(value)
    elif type(value) is int and 0 <= value < 10**9:
        yield str(value)  # as in f"model_{STEP}.bin"
    elif depth and not is_module(value) and not objects.is_class(value):
        if type(value) in (list, tuple):
            inner = list(value) if len(value) <= _MOST_ITEMS else []
        elif type(value) is dict:
            is_table = len(value) <= _MOST_ITEMS and names.isdisjoint(value)  # of computed keys
            inner = list(value.values()) if is_table else [value[n] for n in names & value.keys()]
        else:
            attributes = objects.attributes_of(value)
            inner = [attributes[name] for name in names & attributes.keys()]
        for each in inner:
            yield from _texts_in(each, names, depth - 1)
