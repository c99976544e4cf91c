"""One file turned into tables of one schema, however late its types show.

Each format is a module with a function `read(entry, options, known)`. It yields tables as it goes,
in types at least as wide as `known`, and may widen them further from one table to the next.
"""

import importlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from maponce._arrow.convert import Mode
from maponce._arrow.schema import Features
from maponce._engine.source import StartOver
from maponce._io.conform import conform, empty_table, merge
from maponce._io.files import problems
from maponce._io.files.unpack import entries, reporting_damage
from maponce._io.read.options import Options

# Up to here a change of type starts over at once. Past it, the rest of the file is looked at
# first, so that many changes cost one more pass and not one each.
_CHEAP_RESTART_BYTES = 16 << 20


class Reading:
    """Reads a file into tables that all have one schema.

    When a late row needs a wider type, the call raises `StartOver`. The next call begins with the
    types found so far, and types only widen, so the attempts come to an end.
    """

    def __init__(self, builder: str, file: Path, options: Options, known: Features) -> None:
        self._builder = builder
        self._file = file
        self._options = options
        self._known = known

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
                    size += max(1, table.nbytes)
                    yield table
        if widened:
            raise StartOver
        if not size:
            problems.warn(str(self._file), None, "the file gives no rows")
            yield empty_table(self._options.features or self._known)

    def _tables(self) -> Iterator[pa.Table]:
        read = importlib.import_module(f"maponce._io.read.{self._builder}").read
        for entry in entries(self._file, self._builder):
            first = 1
            for table in read(entry, self._options, self._known):
                yield self._conformed(table, entry.name, first)
                first += len(table)

    def _conformed(self, table: pa.Table, name: str, first: int) -> pa.Table:
        def place(row: int) -> str:
            return f"{name}, row {first + row}"

        if self._options.features is not None:
            return conform(table, self._options.features, Mode.CAST, place)
        found = Features.from_arrow_schema(table.schema)
        self._known = merge(self._builder, name, self._known, found)
        return conform(table, self._known, Mode.FIT, place)
