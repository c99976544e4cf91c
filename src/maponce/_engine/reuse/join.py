"""A multiset join of keys, in bounded memory: the k-th copy of a question takes the k-th answer."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import IO

import numpy as np

from maponce._arrow.buffers import Numbers

# Entries are rows of uint64: a key's two halves, then a number, and for an answer its id.
_HIGH, _LOW, _NUMBER, _ID = range(4)
_ENTRIES_PER_PARTITION = 1 << 18  # which sorts within the processor's cache
_MOST_PARTITIONS = 1 << 12
_ENTRIES_IN_MEMORY = 1 << 20
_SIEVE_HOLES_PER_QUESTION = 16
_LARGEST_SIEVE = 1 << 26


def entries(keys: Numbers, *numbers: Numbers) -> Numbers:
    return np.column_stack([keys, *(each.astype(np.uint64, copy=False) for each in numbers)])


def join(
    questions: Iterable[Numbers],
    question_count: int,
    answers: Iterable[Numbers],
    answer_count: int,
    is_spent: Callable[[Numbers], Numbers],
) -> Iterator[tuple[Numbers, Numbers]]:
    """Yield the numbers of questions, and those of their answers, in no order.

    Answers with one id are one answer, and `is_spent` tells the ids that are already in use.
    """
    # Where most answers are to other questions, a sieve spares sorting them.
    holes = min(1 << (question_count * _SIEVE_HOLES_PER_QUESTION).bit_length(), _LARGEST_SIEVE)
    sieve = np.zeros(holes, bool) if holes > question_count < answer_count // 2 else None
    sorted_count = max(question_count, answer_count // _SIEVE_HOLES_PER_QUESTION)
    bits = (min(sorted_count // _ENTRIES_PER_PARTITION, _MOST_PARTITIONS - 1)).bit_length()
    with closing(_Partitions(bits, _ID)) as asked, closing(_Partitions(bits, _ID + 1)) as offered:
        for some in questions:
            asked.add(some)
            if sieve is not None:
                sieve[_holes_of(some, holes)] = True
        for some in answers:
            offered.add(some if sieve is None else some[sieve[_holes_of(some, holes)]])
        for ours, theirs in zip(asked, offered, strict=True):
            if len(ours) and len(theirs):
                yield _match(ours, theirs, is_spent)


def _holes_of(some: Numbers, holes: int) -> Numbers:
    return (some[:, _LOW] & np.uint64(holes - 1)).view(np.int64)


def _match(
    questions: Numbers, answers: Numbers, is_spent: Callable[[Numbers], Numbers]
) -> tuple[Numbers, Numbers]:
    questions, answers = _sorted(questions), _sorted(answers)
    asked = np.ascontiguousarray(questions[:, _HIGH])
    places = np.minimum(np.searchsorted(asked, answers[:, _HIGH]), len(asked) - 1)
    answers = answers[asked[places] == answers[:, _HIGH]]
    answers = _without_copies(answers[~is_spent(answers[:, _ID])] if len(answers) else answers)
    places = np.searchsorted(answers[:, _HIGH], asked) + _rank_among_equals(asked)
    questions, places = questions[places < len(answers)], places[places < len(answers)]
    answers = answers.take(places, axis=0)
    is_equal = (answers[:, _HIGH] == questions[:, _HIGH]) & (answers[:, _LOW] == questions[:, _LOW])
    return questions[is_equal, _NUMBER].view(np.int64), answers[is_equal, _NUMBER].view(np.int64)


def _sorted(some: Numbers) -> Numbers:
    """By key, and equal keys in the order given. A stable sort is several times slower."""
    order = np.argsort(some[:, _HIGH])
    if len(repeated := _repeated(some[order, _HIGH])):
        ties = order[repeated]
        order[repeated] = ties[np.lexsort((ties, some[ties, _HIGH]))]
    return some.take(order, axis=0)


def _repeated(keys: Numbers) -> Numbers:
    """The places of the keys that occur more than once in a sorted array."""
    follows_equal = np.concatenate([[False], keys[1:] == keys[:-1], [False]])
    return np.flatnonzero(follows_equal[:-1] | follows_equal[1:]) if len(keys) else keys[:0]


def _without_copies(answers: Numbers) -> Numbers:
    if not len(repeated := _repeated(answers[:, _HIGH])):
        return answers
    _, firsts = np.unique(answers[repeated, _ID], return_index=True)
    return np.delete(answers, np.delete(repeated, firsts), axis=0)


def _rank_among_equals(keys: Numbers) -> Numbers:
    places = np.arange(len(keys))
    is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
    return places - np.maximum.accumulate(np.where(is_first, places, 0))


class _Partitions:
    """Entries by the first bits of their keys, each lot in the order given. Many go to a file."""

    def __init__(self, bits: int, width: int) -> None:
        self._bits, self._width = bits, width
        self._held: list[Numbers] = []
        self._held_count = 0
        self._spills: list[Numbers] = []  # for each, where its partitions begin in the file
        self._file: IO[bytes] | None = None

    def add(self, some: Numbers) -> None:
        self._held.append(some)
        self._held_count += len(some)
        if self._bits > 1 and self._held_count >= _ENTRIES_IN_MEMORY:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            held, edges = self._take_held()
            self._spills.append(self._file.tell() + edges * held.strides[0])
            self._file.write(held.data)

    def __iter__(self) -> Iterator[Numbers]:
        held, edges = self._take_held()
        for index in range(1 << self._bits):
            lots = [self._read(spill[index], spill[index + 1]) for spill in self._spills]
            yield np.concatenate([*lots, held[edges[index] : edges[index + 1]]])

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _take_held(self) -> tuple[Numbers, Numbers]:
        held = np.concatenate([np.zeros((0, self._width), np.uint64), *self._held])
        self._held, self._held_count = [], 0
        if not self._bits:
            return held, np.array([0, len(held)])
        homes = (held[:, _HIGH] >> np.uint64(64 - self._bits)).astype(np.uint16)
        edges = np.concatenate([[0], np.cumsum(np.bincount(homes, minlength=1 << self._bits))])
        return held.take(np.argsort(homes, kind="stable"), axis=0), edges

    def _read(self, start: int, stop: int) -> Numbers:
        assert self._file is not None
        self._file.seek(start)
        return np.frombuffer(self._file.read(stop - start), np.uint64).reshape(-1, self._width)
