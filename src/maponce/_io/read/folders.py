"""Folders of images or sounds, labelled by their subfolders or described by metadata files."""

import os
import unicodedata
from collections import Counter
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
from maponce._io.files.extract import extracted
from maponce._io.files.split_names import sort_into_splits, split_of
from maponce._io.read.finding import beside
from maponce._io.read.options import OPTIONS, FolderOptions
from maponce._io.read.tabular import load_files
from maponce._messages import warn
from maponce._view.table import Table
from maponce.exceptions import DataFilesNotFoundError, MaponceWarning

_MEDIA: dict[str, tuple[str, Feature]] = {
    "imagefolder": ("image", Image()),
    "audiofolder": ("audio", Audio()),
}
_UNDECODABLE = {
    "imagefolder": {"heic", "heif", "jxl", "svg"},
    "audiofolder": {"aac", "ac3", "amr", "ape", "mp4", "pcm", "raw", "webm", "wv"},
}


def load_folder(
    builder: str,
    splits: Mapping[str, Sequence[str]],
    options: FolderOptions,
    root: Path,
    force: bool,
    *,
    may_split: bool,
) -> dict[str, Source]:
    """Cells hold paths, so a folder is listed anew each time and no media file is read."""
    media, notes = {}, {}
    for split, files in _unpacked(splits, builder, root, may_split).items():
        _warn_of_undecodable(files, builder)
        media[split] = [file for file in files if _is_media(file, builder)]
        notes[split] = [f for f in files if os.path.basename(f) in options.metadata_filenames]
        if not media[split] and not notes[split]:
            raise DataFilesNotFoundError(f"the split {split!r} has no {_MEDIA[builder][0]} files")
    if any(notes.values()) and not options.drop_metadata:
        if options.drop_labels is False:
            warn("metadata files take the place of labels: pass drop_metadata=True", MaponceWarning)
        tables = _described(builder, media, notes, root, force)
    else:
        tables = _labelled(builder, media, options, any(notes.values()))
    return {split: _source(builder, split, table, options) for split, table in tables.items()}


def _unpacked(
    splits: Mapping[str, Sequence[str]], builder: str, root: Path, may_split: bool
) -> Mapping[str, Sequence[str]]:
    """The files with those inside zip files. The folders in there may name splits of their own."""
    inside = {split: [extracted(file, root) for file in files] for split, files in splits.items()}
    found = {split: [f for files in parts for f in files] for split, parts in inside.items()}
    if list(splits) != ["train"] or found == splits:
        return found
    paths = {file: path for files in inside["train"] for file, path in files.items()}
    media = {file: path for file, path in paths.items() if _is_media(file, builder)}
    named = sort_into_splits(media, are_media=True).splits
    if len(named) < 2:
        return found
    archive = next(file for file in splits["train"] if file not in paths)
    if not may_split or sum(map(len, named.values())) < len(media):
        cause = f"its folders are named for {list(named)}, and all are loaded as train"
        problems.warn(archive, None, f"{cause}. Unpack it, and pass the folder as data_dir=")
        return found
    others = [file for file in paths if file not in media]
    return {split: files + beside(files, others) for split, files in named.items()}


def _warn_of_undecodable(files: Sequence[str], builder: str) -> None:
    if others := [f for f in files if formats.extension(f) in _UNDECODABLE[builder]]:
        cause = f"files of this format cannot be read, and {len(others)} are left out"
        problems.warn(others[0], None, f"{cause}. Convert them first")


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
    classed = _splits_with_classes(folders) or folders
    names = sorted({os.path.basename(folder) for split in classed for folder in folders[split]})
    if options.drop_labels is not None:
        labelled = not options.drop_labels
    elif options.features is not None:
        labelled = "label" in options.features
    else:
        labelled = classed is not folders and _are_level(classed) and not has_metadata
    if labelled:
        _warn_of_twins(names, next((f for listed in classed.values() for f in listed), ""))
    tables = {}
    for split, files in media.items():
        table = make_table([_cells(files)], Features({name: feature}))
        if labelled:
            texts = [os.path.basename(f) if split in classed else None for f in folders[split]]
            columns = [*table.columns, _strings(texts)]
            table = make_table(columns, Features({name: feature, "label": TEXT}))
        if labelled and options.features is None:
            target = Features({name: feature, "label": ClassLabel(names=names)})
            table = conform(table, target, Mode.CAST, files.__getitem__)
        tables[split] = table
    return tables


def _splits_with_classes(folders: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Leave out each split whose files lie in its own folder, as unlabelled test files do."""
    names = {split: set(map(os.path.basename, set(listed))) for split, listed in folders.items()}
    uses = Counter(name for own in names.values() for name in own)
    return {
        split: folders[split]
        for split, own in names.items()
        if not all(split_of(name) and uses[name] == 1 for name in own)
    }


def _are_level(folders: Mapping[str, list[str]]) -> bool:
    """Whether there are several folders, at one depth in each split."""
    distinct = [set(listed) for listed in folders.values()]
    depths = [{folder.count(os.sep) for folder in own} for own in distinct]
    names = {os.path.basename(folder) for own in distinct for folder in own}
    if len(names) < 2 or any(len(own) > 1 for own in depths):
        return False
    return len(set().union(*depths)) == 1 or len(distinct[0]) > 1


def _warn_of_twins(names: list[str], folder: str) -> None:
    """One split may have been made on another system, which spells `café` in other bytes."""
    seen: dict[str, str] = {}
    for name in names:
        twin = seen.setdefault(unicodedata.normalize("NFC", name).casefold().strip(), name)
        if twin != name and len(name) > 1:  # letters are classes in both cases
            cause = f"{twin!a} and {name!a} are two labels. If they are one, rename a folder"
            problems.warn(os.path.dirname(folder), None, cause)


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
