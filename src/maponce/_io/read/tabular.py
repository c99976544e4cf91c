"""Files of rows, loaded through the cache one by one and joined into splits of equal types."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from maponce._arrow.schema import Features
from maponce._digest import digest_of
from maponce._engine.source import Source, load_source
from maponce._io.conform import merge, same_columns
from maponce._io.files import formats, problems
from maponce._io.files.problems import Remark
from maponce._io.read.options import CsvOptions, Options
from maponce._io.read.partitions import Partition
from maponce._platform import cached_property
from maponce._view.table import Table

if TYPE_CHECKING:
    from maponce._io.read.one_file import Reading

_KEY_VERSION = 1  # raising it retires every loaded file; prefer `_FileReader.revision`


def load_splits(
    builder: str,
    splits: Mapping[str, Sequence[str]],
    partitions: Mapping[str, Partition],
    options: Options,
    root: Path,
    force: bool,
) -> dict[str, Source]:
    files = [file for listed in splits.values() for file in listed]
    how = {file: (builder, _for_partition(options, partitions.get(file, {}))) for file in files}
    sources = load_files(how, root, force)
    return {split: _joined([sources[file] for file in listed]) for split, listed in splits.items()}


def load_files(
    files: Mapping[str, tuple[str, Options]], root: Path, force: bool
) -> dict[str, Source]:
    """Load the files so that all have the same columns and types.

    Each is first loaded alone, so that its cache entry serves whatever it is combined with. Only a
    file whose types are narrower than the common ones is read a second time.
    """
    sources = {file: _load(file, *how, Features(), root, force) for file, how in files.items()}
    problems.warn_of(
        Remark(file + member, line, cause)
        for file, source in sources.items()
        for member, line, cause in source.remarks
    )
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


def _for_partition(options: Options, partition: Partition) -> Options:
    """The options with those of the values that the user has not chosen to do without."""
    if getattr(options, "filters", None) is None:  # a filter may need any, and Parquet chooses
        for chosen in (options.features, getattr(options, "columns", None)):
            partition = {k: v for k, v in partition.items() if chosen is None or k in chosen}
    return dataclasses.replace(options, partition=partition) if partition else options


def _load(
    file: str, builder: str, options: Options, known: Features, root: Path, force: bool
) -> Source:
    if isinstance(options, CsvOptions) and formats.extension(file) == "tsv":
        options = dataclasses.replace(options, usual_sep="\t")
    recipe = [builder, _KEY_VERSION, options.recipe(), known.to_dict()]
    reader = _FileReader(builder, Path(file), options, known)
    return load_source(
        root, name=builder, recipe=recipe, file=Path(file), reader=reader, force=force
    )


@dataclasses.dataclass
class _FileReader:
    """A `Reading` that is made, and its format's module imported, only if the cache needs it."""

    builder: str
    file: Path
    options: Options
    known: Features
    # Raise this, and widen `_may_be_misread`, when a fix changes the rows of some files.
    revision: int = 2

    @cached_property
    def _reading(self) -> "Reading":
        from maponce._io.read.one_file import Reading

        return Reading(self.builder, self.file, self.options, self.known)

    def tables(self) -> Iterable[pa.Table]:
        return self._reading()

    def agrees_with(self, stored: Table) -> bool:
        return not self._may_be_misread(stored) or self._reading.gives(stored)

    def remarks(self) -> list[Remark]:
        """They name only the member of an archive, since a hit may be for a file of any name."""
        name = str(self.file)
        return [each._replace(file=each.file.removeprefix(name)) for each in self._reading.remarks]

    def _may_be_misread(self, stored: Table) -> bool:
        if self.builder == "json":  # a table in one object was one row, for each file in a zip
            return len(stored) == 1 or bool(formats.ARCHIVES & set(self.file.name.split(".")))
        return self.builder in ("csv", "parquet")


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
