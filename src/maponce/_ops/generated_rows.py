"""A generator's rows, turned into tables of one schema."""

import pickle
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from maponce._arrow import codec
from maponce._arrow.convert import Mode, convert, encode_as
from maponce._arrow.features import NULL, Json
from maponce._arrow.gather import combine
from maponce._arrow.portion import Portion
from maponce._arrow.schema import Features
from maponce._arrow.traits import leaves
from maponce._arrow.unify import unify
from maponce._memory import QUICK_SECONDS, collecting_rarely
from maponce._observe import Observer
from maponce._ops import creating
from maponce._store import records

_FIRST_CHUNK_ROWS, _CHUNK_ROWS, _CHUNK_BYTES = 16, 1000, 16 << 20

_Chunk = dict[str, Portion]


def tables_of(
    start: Callable[[], Iterable[Any]], observer: Observer, features: Features | None, folder: Path
) -> Iterator[pa.Table]:
    """Run a generator. Without `features`, its rows wait in `folder` until the types are known."""
    chunks = _chunks(start, observer, features)
    if features is None:
        return _unified(chunks, folder)
    return (creating.arrow_of_portions(chunk, features) for chunk in chunks)


def _chunks(
    start: Callable[[], Iterable[Any]], observer: Observer, features: Features | None
) -> Iterator[_Chunk]:
    yield {}  # for the schema, if no row follows
    with observer:
        rows = iter(start())
    done, size, is_quick = 0, _FIRST_CHUNK_ROWS, False
    while True:
        began = time.monotonic()
        with collecting_rarely(is_quick):
            count, chunk = _next_chunk(rows, size, done, observer, features)
        if not count:
            return
        done, is_quick = done + count, time.monotonic() - began < QUICK_SECONDS
        weight = sum(portion.array.nbytes for portion in chunk.values())
        size = max(1, min(_CHUNK_ROWS, _CHUNK_BYTES * count // (weight + 1)))
        yield chunk


def _next_chunk(
    rows: Iterator[Any], size: int, done: int, observer: Observer, features: Features | None
) -> tuple[int, _Chunk]:
    with observer:
        taken = codec.take_copies(rows, size, _copy)
    columns = creating.columns_of_rows(taken, done)
    chunk = creating.portions_of(columns, features, merge_keys=False)
    observer.note_outputs([portion.array for portion in chunk.values()])
    return len(taken), chunk


def _copy(value: Any) -> Any:
    """Copy what the codec leaves alone, as a generator may fill it again for the next row."""
    if type(value) is np.ndarray:
        return value.copy()
    if type(value) is tuple:
        return tuple(codec.take_copies(iter(value), len(value), _copy))
    if isinstance(value, Mapping):
        return dict(zip(value, _copy(tuple(value.values())), strict=True))
    return value


def _unified(chunks: Iterable[_Chunk], folder: Path) -> Iterator[pa.Table]:
    """The types are known only at the end, so the chunks wait on disk until then."""
    features, sizes = Features(), []
    with tempfile.TemporaryFile(dir=folder) as spill:
        for chunk in chunks:
            for name, portion in chunk.items():
                features[name] = unify(features.get(name, NULL), portion.stored)
            table, as_written = creating.arrow_of_portions(chunk), _as_written(chunk)
            before = spill.tell()
            with records.writing(folder):
                with pa.ipc.new_stream(spill, table.schema) as stream:
                    stream.write_table(table)
                sizes.append((spill.tell() - before, len(as_written)))
                spill.write(as_written)
        spill.seek(0)
        for table_size, size in sizes:
            table = pa.ipc.open_stream(spill.read(table_size)).read_all()
            yield _conformed(table, spill.read(size), features)


def _as_written(chunk: _Chunk) -> bytes:
    """The columns in which a 1 has become 1.0, in case later rows turn them into Json."""
    try:
        return pickle.dumps({name: each.values for name, each in chunk.items() if not each.exact})
    except (pickle.PicklingError, AttributeError, TypeError):  # such as a local subclass of int
        return pickle.dumps({})


def _conformed(table: pa.Table, as_written: bytes, features: Features) -> pa.Table:
    own, arrays = Features.from_arrow_schema(table.schema), []
    values = pickle.loads(as_written) if Json() in leaves(features) else {}
    for name, feature in features.items():
        if name in values and Json() in leaves(feature):
            arrays.append(encode_as(values[name], feature, Mode.STORE))
        else:
            array = combine(table[name]) if name in own else pa.nulls(len(table))
            arrays.append(convert(array, own.get(name, NULL), feature, Mode.STORE))
    return pa.Table.from_arrays(arrays, schema=features.arrow_schema)
