"""Which stored shards line up with the input, and can be shared as they are."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from maponce._arrow.schema import Features
from maponce._arrow.traits import same_feature
from maponce._engine import tuning
from maponce._engine.reuse.coverage import Coverage
from maponce._store.contents import DataFile, FiledPiece
from maponce._store.run import Run
from maponce._view.selection import as_array, as_range_if_unbroken, index_of


class Link(NamedTuple):
    span: range
    file: DataFile

    @property
    def size(self) -> int:
        return self.file.pieces[-1].stored.end


def whole_pieces(coverage: Coverage) -> dict[FiledPiece, range]:
    """The pieces that answer consecutive rows in their own order, with those rows."""
    stock, found = coverage.stock, {}
    firsts = {stock.numbers_of(filed).start: filed for filed in stock.pieces}
    is_first = np.zeros(len(stock), bool)
    is_first[list(firsts)] = True
    for loan in coverage.loans:
        for at in np.flatnonzero(is_first[index_of(loan.answers)]).tolist():
            filed = firsts[int(loan.answers[at])]
            rows, answers = (
                as_range_if_unbroken(each[at : at + filed.piece.rows]) for each in loan
            )
            is_in_order = isinstance(answers, range) and len(answers) == filed.piece.rows
            if is_in_order and isinstance(rows, range):
                found[filed] = rows
    return found


def choose(
    coverage: Coverage,
    files: Iterable[DataFile],
    places: dict[FiledPiece, range],
    features: Features,
    run: Run,
    gains_keys: Callable[[FiledPiece], bool],
) -> list[Link]:
    """The files to link into a run, in order. One that would gain keys by a copy is left out."""
    links = [
        Link(span, file)
        for file in files
        if same_feature(file.features, features)
        and (span := _span_of(file, places) or _span_with_holes(file, coverage))
        and file.is_sound
        and not any(gains_keys(filed) for filed in file.pieces)
    ]
    links.sort(key=lambda link: link.span.start)
    if len(links) == 1 and sum(f.piece.rows for f in links[0].file.pieces) == coverage.answered:
        return links
    # As in a binary counter, a borrowed file is merged once those after it have grown as large.
    chosen, after = [], 0
    for link in reversed(links):
        is_large = link.size >= min(
            max(after, tuning.ALWAYS_MERGED_BYTES), tuning.ALWAYS_LINKED_BYTES
        )
        if link.file.run == run or is_large:
            chosen.append(link)
        after += link.size
    if len(chosen) < len(links) and _are_own_and_tiny(chosen, run):
        return []
    return chosen[::-1]


def _are_own_and_tiny(links: list[Link], run: Run) -> bool:
    return all(link.file.run == run and link.size < tuning.ALWAYS_MERGED_BYTES for link in links)


def _span_of(file: DataFile, places: dict[FiledPiece, range]) -> range | None:
    start = stop = places.get(file.pieces[0], range(0)).start
    for filed in file.pieces:
        if filed.piece.scattered or places.get(filed) != range(stop, stop + filed.piece.rows):
            return None
        stop += filed.piece.rows
    return range(start, stop)


def _span_with_holes(file: DataFile, coverage: Coverage) -> range | None:
    """A file that skips failed rows serves where it is, while just those have no answer."""
    listed = [as_array(filed.rows) for filed in file.pieces if filed.rows is not None]
    if not coverage.failed or len(listed) < len(file.pieces):
        return None
    span = range(file.start, listed[-1][-1] + 1)
    rows, answers = coverage.answers_within(span)
    numbers = [as_array(coverage.stock.numbers_of(filed)) for filed in file.pieces]
    is_in_place = np.array_equal(rows, np.concatenate(listed))
    return span if is_in_place and np.array_equal(answers, np.concatenate(numbers)) else None
