import errno
import os
import warnings
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest

from maponce._arrow.decode import decode, rows_of
from maponce._arrow.schema import Features
from maponce._engine.source import StartOver
from maponce._io.files import formats
from maponce._io.read import lines, one_file
from maponce._io.read.json import reader
from maponce._io.read.load import load as load_files
from maponce._io.read.options import OPTIONS
from maponce._view.table import Table
from maponce.exceptions import MaponceWarning


class Loader:
    """`load` on files in the working folder, with results as plain values."""

    def __init__(self, root):
        self.root = root

    def write(self, name, content):
        file = Path(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def splits(self, path, data_files=None, *, data_dir=None, features=None, **options):
        loaded = load_files(
            path,
            data_dir=data_dir,
            data_files=data_files,
            features=features and Features(features),
            root=self.root,
            force=False,
            options=options,
        )
        return {name: source.table for name, source in loaded.splits.items()}

    def table(self, name, content, **options):
        return self.splits(formats.format_of(name), self.write(name, content), **options)["train"]

    def rows(self, name, content, **options):
        return self.rows_of(self.table(name, content, **options))

    def column(self, name, content, **options):
        """The values of the last column, with a stress on their types: 1 is not 1.0."""
        return repr([list(row.values())[-1] for row in self.rows(name, content, **options)])

    def parse(self, name, content, features=None, **options):
        """The features and rows that the reader gives now, with no cache to answer for it."""
        builder = formats.format_of(name)
        chosen = OPTIONS[builder].parse(builder, options, features)
        attempt = one_file.Reading(builder, Path(self.write(name, content)), chosen, Features())
        while True:
            with suppress(StartOver), warnings.catch_warnings(action="ignore"):
                table = Table.from_arrow(pa.concat_tables(attempt()))
                return table.features, self.rows_of(table)

    @staticmethod
    def rows_of(table):
        data = table.read()
        columns = [decode(data[n], feature, media=False) for n, feature in table.features.items()]
        return rows_of(list(table.features), columns)


@pytest.fixture
def load(cache):
    """A warning that a test does not expect fails it."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", MaponceWarning)
        yield Loader(cache)


@pytest.fixture
def bucket_mount(monkeypatch):
    """Make the folder `bucket` refuse renames and links, and every file refuse `fsync`."""

    def refuse(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    def refusing(call):
        return lambda old, new: (refuse if "bucket" in Path(new).parts else call)(old, new)

    for name in ("rename", "replace", "link"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    monkeypatch.setattr(os, "fsync", refuse)


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few hundred bytes take the paths of a large file."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    monkeypatch.setattr(reader, "_FIRST_BLOCK_BYTES", 32)
    monkeypatch.setattr(reader, "_BATCH_CHARACTERS", 50)
    monkeypatch.setattr("maponce._io.read.json.scanner._READ_BYTES", 7)
    monkeypatch.setattr("maponce._io.read.json.blocks._THREAD_BYTES", 16)
    monkeypatch.setattr(one_file, "_CHEAP_RESTART_BYTES", 40)
