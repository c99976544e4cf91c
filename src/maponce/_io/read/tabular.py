"""Files of rows, loaded through the cache one by one and joined into splits of equal types."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from maponce._arrow.schema import Features
from maponce._digest import digest_of
from maponce._engine.source import Source, load_source
from maponce._io.conform import merge, same_columns
from maponce._io.files import formats, problems
from maponce._io.read.options import CsvOptions, Options
from maponce._view.table import Table

# Raise this when a reader gives other rows or types for the same file and options.
_READER_VERSION = 1


def load_splits(
    builder: str, splits: Mapping[str, Sequence[str]], options: Options, root: Path, force: bool
) -> dict[str, Source]:
    files = [file for listed in splits.values() for file in listed]
    sources = load_files(dict.fromkeys(files, (builder, options)), root, force)
    return {split: _joined([sources[file] for file in listed]) for split, listed in splits.items()}


def load_files(
    files: Mapping[str, tuple[str, Options]], root: Path, force: bool
) -> dict[str, Source]:
    """Load the files so that all have the same columns and types.

    Each is first loaded alone, so that its cache entry serves whatever it is combined with. Only a
    file whose types are narrower than the common ones is read a second time.
    """
    sources = {file: _load(file, *how, Features(), root, force) for file, how in files.items()}
    _check_headers({file: sources[file] for file in files if files[file][0] == "csv"})
    common = Features()
    while True:
        tried = common
        for file, source in sources.items():
            if not same_columns(source.table.features, common):
                common = merge(files[file][0], file, common, source.table.features)
        narrow = [file for file in files if not same_columns(sources[file].table.features, common)]
        if not narrow:
            return sources
        if same_columns(common, tried):
            raise problems.refusal(
                narrow[0], None, "its types do not go with those of the other files: pass features="
            )
        # This can widen the types once more, as when a large integer does not fit a float.
        sources |= {file: _load(file, *files[file], common, root, force) for file in narrow}


def _load(
    file: str, builder: str, options: Options, known: Features, root: Path, force: bool
) -> Source:
    if isinstance(options, CsvOptions) and formats.extension(file) == "tsv":
        options = dataclasses.replace(options, usual_sep="\t")
    reading = None

    def produce() -> Iterable[pa.Table]:
        from maponce._io.read.one_file import Reading

        nonlocal reading
        reading = reading or Reading(builder, Path(file), options, known)
        return reading()

    recipe = [builder, _READER_VERSION, options.recipe(), known.to_dict()]
    return load_source(
        root, name=builder, recipe=recipe, file=Path(file), produce=produce, force=force
    )


def _check_headers(sources: Mapping[str, Source]) -> None:
    """Refuse CSV files whose names differ: one likely has no header, and would lose a row."""
    headers = {file: list(source.table.features) for file, source in sources.items()}
    fullest = max(headers, key=lambda file: len(headers[file]), default="")
    for file, names in headers.items():
        if not set(names) <= set(headers[fullest]):
            raise problems.refusal(
                file,
                1,
                f"the columns are {names}, but {fullest} has {headers[fullest]}. Pass usecols= "
                "for the common ones or column_names= for files with no header, or load them apart",
            )


def _joined(sources: Sequence[Source]) -> Source:
    if len(sources) == 1:
        return sources[0]
    fingerprint = digest_of("files", [source.fingerprint for source in sources])
    return Source(Table.concat([source.table for source in sources]), fingerprint)
