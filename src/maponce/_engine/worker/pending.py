"""The outputs that will be a worker's next piece, with the cells that they were made from."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from maponce._arrow.buffers import Numbers
from maponce._engine import tuning
from maponce._engine.spec import Job, Rows
from maponce._engine.worker.lazy_rows import Window
from maponce._engine.worker.outputs import Output


class _Entry(NamedTuple):
    output: Output
    cells: dict[str, pa.ChunkedArray]  # those that it would cost something to read again


class Pending:
    def __init__(self, job: Job) -> None:
        self.read: set[str] = set()
        self.saw_whole_row = job.keys_whole_rows
        self.is_regrouped = False
        self.rows = 0
        self._job = job
        self._entries: list[_Entry] = []
        self._weight = self._input_weight = 0

    def has_room_for(self, rows: int, weight: int) -> bool:
        is_small = self._weight + weight <= tuning.PIECE_BYTES
        is_small &= self.rows + rows <= tuning.PIECE_ROWS
        return not self.rows or (is_small and self._input_weight <= tuning.PIECE_INPUT_BYTES)

    def add(self, window: Window, output: Output, weight: int) -> None:
        views, is_stretch = self._job.table.columns, isinstance(output.rows, range)
        cells = {
            name: array if len(array) == len(output.rows) else array.slice(0, len(output.rows))
            for name, array in window.arrays.items()
            if not (is_stretch and views[name].is_read_in_place)
        }
        self.read.update(window.arrays)
        self.saw_whole_row |= window.saw_whole_row
        self.is_regrouped |= self._job.is_regrouped(output.rows)
        self._weight += weight
        self._input_weight += sum(array.nbytes for array in cells.values())
        self._entries.append(_Entry(output, cells))
        self.rows += len(output.rows)

    def sorted_outputs(self) -> list[Output]:
        """In the order of the input, which `cells` and `lengths` then follow."""
        self._entries.sort(key=lambda entry: entry.output.rows[0])
        return [entry.output for entry in self._entries]

    def cells(self, name: str, rows: Rows) -> pa.ChunkedArray:
        """`rows` are those of all the outputs."""
        view = self._job.table.columns[name]
        if isinstance(rows, range) and view.is_read_in_place:
            return view.read(rows)
        columns = (
            cells[name] if name in cells else view.read(output.rows)
            for output, cells in self._entries
        )
        return pa.chunked_array([c for column in columns for c in column.chunks], view.storage.type)

    def rows_per_call(self) -> int | Numbers:
        if not self._job.spec.batched:
            return 1
        return np.array([len(entry.output.rows) for entry in self._entries])

    def lengths(self) -> Numbers:
        """How many rows each call returned, at the place of its first input row."""
        lengths, at = np.ones(self.rows, np.int64), 0
        for output, _ in self._entries:
            if output.resized:
                lengths[at : at + len(output.rows)] = 0
                lengths[at] = output.length
            at += len(output.rows)
        return lengths
