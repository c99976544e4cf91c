"""One file turned into tables of one schema, however late its types show.

Each format is a module with a function `read(entry, options, known)`. It yields tables as it goes,
in types at least as wide as `known`, and may widen them further from one table to the next.
"""

import importlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from maponce._arrow.convert import Mode
from maponce._arrow.hashing import array_digest
from maponce._arrow.schema import Features
from maponce._engine.source import StartOver
from maponce._io.conform import conform, empty_table, merge
from maponce._io.files import problems
from maponce._io.files.problems import Remark
from maponce._io.files.unpack import Entry, entries, reporting_damage
from maponce._io.read.options import Options, OtherReading
from maponce._io.read.partitions import with_partition
from maponce._view.table import Table
from maponce.exceptions import UnsupportedError

# Up to here a change of type starts over at once. Past it, the rest of the file is looked at
# first, so that many changes cost one more pass and not one each.
_CHEAP_RESTART_BYTES = 16 << 20


class Reading:
    """Reads a file into tables that all have one schema.

    When a late row needs a wider type or other options, the call raises `StartOver`. The next call
    begins with what was found so far. Types only widen, and an option is only ever filled in, so
    the attempts come to an end.
    """

    def __init__(self, builder: str, file: Path, options: Options, known: Features) -> None:
        self.remarks: list[Remark] = []
        self._builder = builder
        self._file = file
        self._options = options
        self._given = self._known = known
        self._other_readings: dict[str, OtherReading] = {}  # by the name of the entry

    def __call__(self) -> Iterator[pa.Table]:
        schema, size, widened = None, 0, False
        with reporting_damage(str(self._file)):
            for table in self._tables():
                if not size:
                    schema = table.schema
                widened = widened or not table.schema.equals(schema, check_metadata=True)
                if widened and size < _CHEAP_RESTART_BYTES:
                    break
                if len(table) and not widened:
                    size += max(1, table.get_total_buffer_size())
                    yield table
        if widened:
            raise StartOver
        if not size:
            if getattr(self._options, "filters", None) is None:
                self.remarks.append(Remark(str(self._file), None, "the file gives no rows"))
            yield empty_table(self._options.features or self._known)

    def gives(self, stored: Table) -> bool:
        """Whether the file reads as these very rows and types."""
        while True:
            with suppress(StartOver):
                at, is_equal = 0, True
                for table in self():  # to the end, since it may start over with other types
                    rows, at = range(at, at + len(table)), at + len(table)
                    is_equal = is_equal and at <= len(stored) and _equal(table, stored.read(rows))
                return is_equal and at == len(stored)

    def _tables(self) -> Iterator[pa.Table]:
        for entry in entries(self._file, self._builder, self.remarks):
            try:
                yield from self._tables_of(entry)
            except OtherReading as other:
                self._other_readings[entry.name] = other
                self._known = self._given
                self.remarks.clear()
                raise StartOver from None
            except UnsupportedError as error:
                raise problems.refusal(entry.name, None, str(error)) from None

    def _tables_of(self, entry: Entry) -> Iterator[pa.Table]:
        read = importlib.import_module(f"maponce._io.read.{self._builder}").read
        options, first = self._options, 1
        if other := self._other_readings.get(entry.name):
            options = other.options
            if other.cause:
                entry.remark(other.line, other.cause)
        fitting = None  # a schema that is known to need no change
        for table in read(entry, options, self._known):
            if self._builder != "parquet":  # which adds them itself, for the sake of its filters
                table = with_partition(table, options.partition)
            if fitting is not None and table.schema.equals(fitting, check_metadata=True):
                yield table
            else:
                conformed = self._conformed(table, entry.name, first)
                fitting = conformed.schema if conformed is table else None
                yield conformed
            first += len(table)

    def _conformed(self, table: pa.Table, name: str, first: int) -> pa.Table:
        def place(row: int) -> str:
            return f"{name}, row {first + row}"

        if self._options.features is not None:
            return conform(table, self._options.features, Mode.CAST, place)
        found = Features.from_arrow_schema(table.schema)
        self._known = merge(self._builder, name, self._known, found)
        return conform(table, self._known, Mode.FIT, place)


def _equal(left: pa.Table, right: pa.Table) -> bool:
    """As `Table.equals`, but a NaN equals itself."""
    return left.schema.equals(right.schema, check_metadata=True) and all(
        ours.equals(theirs) or array_digest(ours) == array_digest(theirs)
        for ours, theirs in zip(left.columns, right.columns, strict=True)
    )
