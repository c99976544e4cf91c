"""The C extension, fuzzed and watched for leaks. `make stress` runs this under sanitizers too."""

import gc
import random
import sys
from collections import Counter
from contextlib import suppress
from itertools import count

import numpy as np
import pyarrow as pa
import pytest

from maponce._arrow.codec import _extension as extension
from maponce._arrow.codec import layouts, plain

ROUNDS = 200_000
CHAT = [{"role": "user", "content": "héllo €"}, {"role": "bot", "content": None}]
COLUMNS = [
    [None, None],
    [True, None, False] * 4,
    [1, None, 2**40, -5],
    [0.5, None],
    ["plain text, long enough", "é", None, ""],
    [b"\xff", None, b""],
    [[1, 2, 3], [], [400, 2**20]],
    [[[0.5], None], None, [[]]],
    [CHAT, None, CHAT[:1]],
]
ARRAYS = [
    *map(pa.array, COLUMNS),
    pa.array([["a"], None, ["b", None]], pa.large_list(pa.large_string())),
    pa.array([[1, 2], None, [3, 4]], pa.list_(pa.float32(), 2)),
    pa.array([[1, 2], [3, 4]], pa.list_(pa.int16(), 2)),
    pa.array([1, None, 3], pa.uint8()),
    pa.array([{"at": 1}, None], pa.struct({"at": pa.timestamp("s")})),
]
KIND, WIDTH, TAG, NAMES, LENGTH, OFFSET, VALIDITY, OFFSETS, DATA, CHILDREN = range(10)


def damaged_buffer(choose, buffer):
    """A copy with an allocation of its own, so that a sanitizer sees a read one byte beyond it."""
    data = np.frombuffer(b"\0" if buffer is None else buffer, np.uint8)
    data = data[: choose.choice([len(data), len(data), choose.randrange(len(data) + 1)])].copy()
    for _ in range(choose.randrange(3) if len(data) else 0):
        data[choose.randrange(len(data))] = choose.choice([0, 1, 2, 9, 127, 128, 255])
    return choose.choice([data] * 7 + [None])


def damaged(choose, layout):
    """Change one field, here or further in."""
    fields, at = list(layout), choose.choice([KIND, WIDTH, *range(NAMES, CHILDREN + 1)])
    children = list(layout[CHILDREN])
    if children and choose.random() < 0.5:
        inner = choose.randrange(len(children))
        children[inner] = damaged(choose, children[inner])
        fields[CHILDREN] = tuple(children)
    elif at == KIND:
        fields[at] = choose.choice("n?iufxsblwr!")
    elif at in (NAMES, CHILDREN):
        fields[at] = choose.choice([layout[at][1:], layout[at] * 2])
    elif at in (WIDTH, LENGTH, OFFSET):
        near = min(abs(layout[at]), 99) + choose.randint(-2, 4)
        fields[at] = choose.choice([near, near, near, 0, 8, 2**62, 2**63 - 1, -(2**63)])
    else:
        fields[at] = damaged_buffer(choose, layout[at])
    return tuple(fields)


def test_damaged_arrays_are_read_within_their_buffers_or_refused():
    choose, outcomes = random.Random(0), Counter()
    sound = [layouts.layouts_of([array], opaque=True)[0] for array in ARRAYS]
    values = [array.to_pylist() for array in ARRAYS]
    operations = {
        "decode": lambda: extension.decode(chunks),
        "compare": lambda: extension.decodes_to(chunks[:1], values[at]),
        "key": lambda: extension.row_keys(chunks, b"", np.empty(2 * len(values[at]), np.uint64)),
        "gather": lambda: extension.Gatherer(chunks).take(rows, choose.choice([3, 2**31])),
    }
    for _ in range(ROUNDS):
        layout = sound[at := choose.randrange(len(sound))]
        for _ in range(choose.randint(1, 3)):
            layout = damaged(choose, layout)
        chunks = (layout, sound[at])[: choose.randint(1, 2)]
        rows = np.array([choose.randrange(len(values[at]) + 1) for _ in range(3)])
        for name, operation in operations.items():
            try:
                operation()
                outcomes[name, "read"] += 1
            except (ValueError, TypeError, IndexError, OverflowError):
                outcomes[name, "refused"] += 1
    assert len(outcomes) == 2 * len(operations) and min(outcomes.values()) > ROUNDS // 20


def any_value(choose, depth=0):
    scalars = [None, True, 0, -1, 2**30, 2**63, -(2**63), 0.5, b"b", "", "aé", "\ud800", "😀", 1j]
    if depth > 3 or choose.random() < 0.4:
        return choose.choice(scalars)
    model = any_value(choose, depth + 1)
    parts = [
        model if choose.random() < 0.85 else any_value(choose, depth + 1)
        for _ in range(choose.randrange(4))
    ]
    return choose.choice([list, list, tuple, lambda _: dict(zip("abé", parts, strict=False))])(
        parts
    )


def test_any_values_are_encoded_as_the_twin_does():
    choose, encoded = random.Random(0), 0
    for _ in range(ROUNDS // 4):
        values = [any_value(choose)] * 2 + [any_value(choose)] * (choose.random() < 0.3)
        parts, expected = extension.encode(values), plain.encode(values)
        assert (parts is None) == (expected is None)
        if parts is not None:
            array = layouts.encoded_array(*parts)
            array.validate(full=True)
            assert array.equals(expected)
            encoded += 1
    assert encoded > ROUNDS // 16


class Window:
    def __init__(self):
        self.cells, self.edits = {}, []

    def __getitem__(self, name):
        return self.cells.setdefault(name, {"chat": [CHAT, CHAT]}[name])


class Row(extension.Row):
    __slots__ = ()

    def _delete(self, name):
        self[name] = extension.DELETED


def edit(row, *_):
    row["again"] = row["chat"]
    del row["chat"]
    for name in ("chat", "absent"):
        with suppress(KeyError):
            row[name]
    return CHAT[0]


def give_back(row, *_):
    edit(row)
    return row


def call_on_two_rows(function, more, spreads):
    iterators = (extension.make_rows(Row, Window(), 2), *map(iter, more))
    extension.call_each(function, iterators, [], {} if spreads else None, (), spreads)


def keep(results):
    extension.call_each(results.__getitem__, (iter(range(len(results))),), [], {}, ())


def refuse(*_):
    raise ValueError


LAYOUTS = [layouts.layouts_of([array, array[1:]], opaque=True) for array in ARRAYS]
ASTRAY = (*LAYOUTS[6][0][:OFFSETS], bytes([0] * 4 + [1, 0, 0, 0] + [99] * 8), *LAYOUTS[6][0][DATA:])
LAYOUTS += [(ASTRAY,), (LAYOUTS[8][0], ("?",))]
DECLINED = [[1, True], [[1], [2**63]], ["é", "\ud800"], [CHAT, [{"role": "", "content": 1}]]]
CALLS = [
    *[(extension.encode, values) for values in COLUMNS + DECLINED],
    *[(extension.decode, chunks) for chunks in LAYOUTS],
    *[(extension.decodes_to, LAYOUTS[at][:1], values) for at, values in enumerate(COLUMNS)],
    *[(extension.row_keys, chunks[:1], b"", bytearray(48)) for chunks in LAYOUTS],
    *[(lambda chunks: extension.Gatherer(chunks).take(np.arange(3), 99), c) for c in LAYOUTS],
    *[(extension.columns_of, rows) for rows in (CHAT, [*CHAT, {"role": 1, "more": 2}], [{}])],
    *[(extension.rows_of, ("a", "b"), (CHAT, CHAT), rows) for rows in (2, 3)],
    *[(extension.encode, [[1, None], [300]], width) for width in (1, 4)],
    *[(keep, results) for results in ([*CHAT, {"role": 1, "more": 2}], [{1: CHAT}], [{}])],
    (extension.same_objects, CHAT, list(CHAT)),
    *[(lambda f: extension.take_copies(([{"a": [CHAT, n, 1j]}] for n in count()), 3, f), f)
      for f in (repr, refuse)],
    *[(lambda *given: call_on_two_rows(*given), f, more, spreads)
      for f in (edit, give_back, refuse) for more in ([], [CHAT]) for spreads in (False, True)],
]  # fmt: skip


def call_all():
    for function, *arguments in CALLS:
        with suppress(ValueError, TypeError, IndexError):
            function(*arguments)


def reachable(value, found):
    if id(value) not in found:
        found[id(value)] = value
        for part in gc.get_referents(value) if isinstance(value, list | tuple | dict) else ():
            reachable(part, found)
    return found


def growth(action, times):
    """The most that the count of memory blocks, or of references to an argument, has moved."""
    watched = [*reachable(CALLS, {}).values(), Row, extension.Gatherer]
    watched += [extension.DELETED, extension.OWN_ROW, extension.SPREAD]

    def census():
        gc.collect()
        return np.array([sys.getallocatedblocks(), *map(sys.getrefcount, watched)])

    action()
    before = census()
    for _ in range(times):
        action()
    return abs(census() - before).max()


def test_a_leak_would_be_seen():
    kept = []
    assert growth(lambda: kept.append(CHAT[0]["content"]), 1000) >= 1000


def test_no_call_leaks_whether_it_succeeds_or_fails():
    assert growth(call_all, 1000) < 200


def test_no_call_crashes_or_leaks_when_memory_runs_out():
    capi, failures = pytest.importorskip("_testcapi"), Counter()

    def starve_all():
        for function, *arguments in CALLS:
            for allocation in range(60) if function.__name__ != "<lambda>" else ():
                try:
                    capi.set_nomemory(allocation, allocation + 1)
                    try:
                        function(*arguments)
                    finally:
                        capi.remove_mem_hooks()
                except (MemoryError, ValueError, TypeError, IndexError) as error:
                    failures[type(error)] += 1

    assert growth(starve_all, 300) < 200
    assert failures[MemoryError] > 10_000
