"""Which stored answers may stand in a result, leaving aside whose question they answer."""

from collections.abc import Collection

import numpy as np

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._engine.reuse import keys
from maponce._engine.spec import Job
from maponce._results.validity import Demands, may_reuse, rows_unchanged
from maponce._store.contents import FiledPiece
from maponce._store.shard import Piece


class Judge:
    """It remembers its verdicts, since the pieces of a run mostly have the same outside inputs."""

    def __init__(self, job: Job, demands: Demands) -> None:
        self._job, self._demands = job, demands
        self._verdicts: dict[object, bool] = {}
        self._contexts: dict[object, str] = {}

    def accepts(self, piece: Piece, written: Collection[str] = ()) -> bool:
        """`written` holds the files that the piece's run wrote."""
        if not piece.rows or (self._job.independent_rows and piece.output["resized"]):
            return False
        facts = (*piece.files.items(), *piece.state, piece.drew_random, piece.regrouped)
        known = facts, frozenset(written).union(piece.written_files).intersection(piece.files)
        if known not in self._verdicts:
            self._verdicts[known] = may_reuse(self._job.cache, piece, self._demands, written)
        return self._verdicts[known]

    def may_lend(self, filed: FiledPiece) -> bool:
        """Whether a piece that was made for another input can be compared with this one."""
        job, piece = self._job, filed.piece
        if piece.read is not None and (
            job.keys_whole_rows or set(piece.read) - {*job.table.columns}
        ):
            return False
        if piece.input:  # the first release put all this in one digest
            return True
        known = tuple(filed.file.features), piece.output["resized"]
        if known not in self._contexts:
            self._contexts[known] = keys.context(job, *known)
        return piece.context == self._contexts[known] and filed.ledger.keys is not None

    def holding(self, filed: FiledPiece, rows: Numbers | None = None) -> Numbers:
        """For all or some rows of a piece, whether data and named files are as they were."""
        count = filed.piece.rows if rows is None else len(rows)
        if not filed.is_intact or not filed.piece.names_files:
            return np.full(count, filed.is_intact)
        files = filed.ledger.files
        assert files is not None
        files = files if rows is None else files.take(buffers.from_numpy(rows))
        return rows_unchanged(self._job.cache, files)


def whole_calls(mask: Numbers, size: int) -> Numbers:
    """A mask over rows, left true only where it is true for all the rows of a call."""
    if size == 1 or not len(mask):
        return mask
    return np.repeat(np.logical_and.reduceat(mask, range(0, len(mask), size)), size)[: len(mask)]
