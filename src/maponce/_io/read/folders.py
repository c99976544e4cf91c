"""Folders of images or sounds, labelled by their subfolders or described by metadata files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.convert import Mode
from maponce._arrow.features import NULL, Audio, ClassLabel, Feature, Image, List
from maponce._arrow.infer import infer
from maponce._arrow.schema import Features
from maponce._arrow.traits import item_feature
from maponce._digest import digest_of
from maponce._engine.source import Source
from maponce._io.conform import TEXT, conform, empty_table, make_table
from maponce._io.files import formats, problems
from maponce._io.files.discover import names_a_split
from maponce._io.files.extract import extracted
from maponce._io.read.options import OPTIONS, FolderOptions
from maponce._io.read.tabular import load_files
from maponce._messages import warn
from maponce._view.table import Table
from maponce.exceptions import MaponceWarning

_MEDIA: dict[str, tuple[str, Feature]] = {
    "imagefolder": ("image", Image()),
    "audiofolder": ("audio", Audio()),
}


def load_folder(
    builder: str,
    splits: Mapping[str, Sequence[str]],
    options: FolderOptions,
    root: Path,
    force: bool,
) -> dict[str, Source]:
    """Cells hold paths, so a folder is listed anew each time and no media file is read."""
    media, notes = {}, {}
    for split, listed in splits.items():
        files = [file for name in listed for file in extracted(name, root)]
        media[split] = [file for file in files if _is_media(file, builder)]
        notes[split] = [f for f in files if os.path.basename(f) in options.metadata_filenames]
        if not media[split] and not notes[split]:
            raise FileNotFoundError(f"the split {split!r} has no {_MEDIA[builder][0]} files")
    if any(notes.values()) and not options.drop_metadata:
        if options.drop_labels is False:
            warn("metadata files take the place of labels: pass drop_metadata=True", MaponceWarning)
        tables = _described(builder, media, notes, root, force)
    else:
        tables = _labelled(builder, media, options, any(notes.values()))
    return {split: _source(builder, split, table, options) for split, table in tables.items()}


def _is_media(file: str, builder: str) -> bool:
    return os.path.splitext(file)[1][1:].lower() in formats.EXTENSIONS[builder]


def _source(builder: str, split: str, table: pa.Table, options: FolderOptions) -> Source:
    if options.filters is not None:
        table = table.filter(options.filters)
    if options.features is not None:
        table = conform(table, options.features, Mode.CAST, lambda row: f"{split}, row {row + 1}")
    made = Table.from_arrow(table)
    return Source(made, digest_of(builder, made.stamp))


def _labelled(
    builder: str, media: Mapping[str, list[str]], options: FolderOptions, has_metadata: bool
) -> dict[str, pa.Table]:
    name, feature = _MEDIA[builder]
    folders = {split: list(map(os.path.dirname, files)) for split, files in media.items()}
    distinct = set().union(*folders.values())
    names = sorted(set(map(os.path.basename, distinct)))
    if options.drop_labels is not None:
        labelled = not options.drop_labels
    elif options.features is not None:
        labelled = "label" in options.features
    else:
        level = len({folder.count(os.sep) for folder in distinct}) == 1
        labelled = level and len(names) > 1 and not all(map(names_a_split, names))
        labelled = labelled and not has_metadata
    tables = {}
    for split, files in media.items():
        table = make_table([_cells(files)], Features({name: feature}))
        if labelled:
            labels = _strings(list(map(os.path.basename, folders[split])))
            table = make_table([*table.columns, labels], Features({name: feature, "label": TEXT}))
        if labelled and options.features is None:
            target = Features({name: feature, "label": ClassLabel(names=names)})
            table = conform(table, target, Mode.CAST, files.__getitem__)
        tables[split] = table
    return tables


def _described(
    builder: str,
    media: Mapping[str, list[str]],
    notes: Mapping[str, list[str]],
    root: Path,
    force: bool,
) -> dict[str, pa.Table]:
    kinds = {file: formats.format_of(file) or "json" for files in notes.values() for file in files}
    sources = load_files(
        {file: (kind, OPTIONS[kind]()) for file, kind in kinds.items()}, root, force
    )
    linkers = {file: _Linker(file, *_MEDIA[builder]) for file in sources}
    linked = {file: linkers[file].table(source.table) for file, source in sources.items()}
    features = Features.from_arrow_schema(next(iter(linked.values())).schema)
    tables = {}
    for split, files in media.items():
        parts, own, named = [empty_table(features)], set(files), set[str]()
        for file in notes[split]:
            table, paths = linked[file], linkers[file].first_paths
            if sum(file in listed for listed in notes.values()) > 1:  # one file for several splits
                table = table.filter(buffers.from_numpy(np.array([p in own for p in paths], bool)))
            parts.append(table)
            named |= linkers[file].paths
        if unnamed := [file for file in files if os.path.normpath(file) not in named]:
            cause = f"this file and {len(unnamed) - 1} more are in no metadata file, so left out"
            problems.warn(unnamed[0], None, f"{cause}. Pass drop_metadata=True to load them all")
        tables[split] = pa.concat_tables(parts)
    return tables


class _Linker:
    """Turns the `file_name` columns of a metadata file into media columns."""

    def __init__(self, file: str, name: str, feature: Feature) -> None:
        self.paths: set[str] = set()
        self.first_paths: list[str | None] = []  # of each row, in the first such column
        self._file = file
        self._name = name
        self._feature = feature

    def table(self, table: Table) -> pa.Table:
        arrays = [column.combine_chunks() for column in table.read().columns]
        arrays, features = self._fields(arrays, table.features)
        if features == table.features:
            cause = f"no column is named file_name or *_file_name; there are {list(features)}"
            raise problems.refusal(self._file, 1, f"{cause}. Or pass drop_metadata=True")
        return make_table(arrays, Features(features))

    def _fields(
        self, arrays: list[pa.Array], features: Mapping[str, Feature]
    ) -> tuple[list[pa.Array], dict[str, Feature]]:
        made: dict[str, tuple[pa.Array, Feature]] = {}
        for array, (key, feature) in zip(arrays, features.items(), strict=True):
            stem, marker, plural = f"_{key}".rpartition("_file_name")
            links = bool(marker) and plural in ("", "s")
            name = (stem[1:] or self._name + plural) if links else key
            if name in made:
                raise problems.refusal(self._file, 1, f"two columns would be {name!r}: rename one")
            made[name] = self._column(array, feature, links)
        return [pair[0] for pair in made.values()], {name: pair[1] for name, pair in made.items()}

    def _column(self, array: pa.Array, feature: Feature, links: bool) -> tuple[pa.Array, Feature]:
        valid = buffers.validity(array)
        if isinstance(feature, dict):
            fields, features = self._fields(array.flatten(), feature)
            return buffers.make_struct(len(array), list(features), fields, valid), features
        if isinstance(feature, List) and feature.length == -1:
            lengths, items = buffers.items_of(array)
            items, item = self._column(items, feature.feature, links)
            return buffers.make_lists(lengths, items, valid), List(item)
        if not links or item_feature(feature) is not None:
            return array, feature
        names = [None] * len(array) if feature == NULL else array.to_pylist()
        paths = [None if name is None else self._path(str(name)) for name in names]
        self.first_paths = self.first_paths or paths
        return _cells(paths), self._feature

    def _path(self, name: str) -> str:
        relative = os.path.normpath(name.replace("\\", "/"))
        if os.path.isabs(relative) or relative.split(os.sep)[0] == os.pardir:
            cause = f"the file name {name!r} must be relative, and inside this file's folder"
            raise problems.refusal(self._file, None, cause)
        path = os.path.normpath(os.path.join(os.path.dirname(self._file), relative))
        if not os.path.isfile(path):
            problems.warn(self._file, None, "it names files that do not exist")
        self.paths.add(path)
        return path


def _cells(paths: Sequence[str | None]) -> pa.Array:
    texts = _strings(paths)
    fields = [pa.nulls(len(paths), pa.binary()), texts]
    return buffers.make_struct(len(paths), ["bytes", "path"], fields, buffers.validity(texts))


def _strings(texts: Sequence[str | None]) -> pa.Array:
    for text in texts:
        if text and not text.isascii() and text.encode(errors="replace").decode() != text:
            raise problems.refusal(repr(text), None, "the name is not valid UTF-8: rename the file")
    found = infer(list(texts))
    return pa.nulls(len(texts), pa.string()) if found.feature == NULL else found.array
