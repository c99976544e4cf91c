"""The options of each loader, checked before any file is read.

They live apart from the readers because a cache hit needs them for its key, and needs no reader.
"""

import codecs
import dataclasses
import pickle
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from maponce._arrow.schema import Features
from maponce._digest import Hash
from maponce._frozen import frozen
from maponce._io.files.formats import METADATA_FILES
from maponce.exceptions import UnsupportedError

# These are in a key only when they are set, so that the keys from before they existed still hit.
_LATER_OPTIONS = ("lineterminator", "orient", "partition")


@frozen
class Options:
    features: Features | None = None
    partition: dict[str, int | str | None] | None = None  # from the file's folders, not the user

    aliases: ClassVar[Mapping[str, str]] = {}
    # Options of `datasets` that tune its speed and cannot change a row.
    tuning: ClassVar[tuple[str, ...]] = ()
    # Options of `datasets` that are accepted only with the value that does nothing.
    fixed: ClassVar[Mapping[str, tuple[object, ...]]] = {}

    @classmethod
    def parse(cls, builder: str, given: Mapping[str, Any], features: Features | None) -> Self:
        names = [field.name for field in dataclasses.fields(cls) if field.name != "partition"]
        chosen = {}
        for name in sorted(given, key=lambda name: name in cls.aliases):
            value = given[name]
            if name in cls.fixed:
                if value not in (None, *cls.fixed[name]):
                    raise UnsupportedError(
                        f"the {builder} loader does not support {name}={value!r}: load without "
                        "it, then use map, filter or cast"
                    )
            elif callable(value):
                raise UnsupportedError(f"{name}= cannot be a function: load, then map or filter")
            elif (field := cls.aliases.get(name, name)) in names:
                if value is not None or name == "header":
                    chosen[field] = value
            elif name not in cls.tuning:
                raise ValueError(
                    f"the {builder} loader has no option {name!r}; it takes {', '.join(names)}"
                )
        return cls(features=features, **chosen)

    def recipe(self) -> dict[str, Any]:
        """All that the options add to a cache key."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        values = {k: v for k, v in values.items() if v is not None or k not in _LATER_OPTIONS}
        if (filters := values.get("filters")) is not None:
            values["filters"] = Hash(pickle.dumps(filters)).hexdigest()  # its repr elides values
        return values | {"features": self.features and self.features.to_dict()}

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check(self, name: str, *choices: object) -> None:
        if (value := getattr(self, name)) not in choices:
            raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")


class OtherReading(Exception):
    """Raised by a reader that finds, past its first rows, that a file needs these options."""

    def __init__(self, options: Options, line: int | None = None, cause: str = "") -> None:
        self.options, self.line, self.cause = options, line, cause


@frozen
class EncodedOptions(Options):
    encoding: str = "utf-8"
    encoding_errors: str = "strict"

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
            codecs.lookup_error(self.encoding_errors)
            self._set("encoding", codecs.lookup(self.encoding).name.removesuffix("-sig"))
        except LookupError as error:
            raise ValueError(f"check encoding= and encoding_errors=: {error}") from None


@frozen
class TextOptions(EncodedOptions):
    keep_linebreaks: bool = False
    sample_by: str = "line"

    tuning = ("chunksize",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("sample_by", "line", "paragraph", "document")
        if self.features is not None and len(self.features) != 1:
            raise ValueError(f"text files give one column, but features= has {len(self.features)}")


@frozen
class JsonOptions(EncodedOptions):
    field: str | None = None
    orient: str | None = None

    tuning = ("chunksize", "block_size", "use_threads", "newlines_in_values")
    fixed: ClassVar = {"on_mixed_types": ("use_json",), "parse_agent_traces": (False,)}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("orient", None, "records", "columns", "index", "split", "table", "values")


@frozen
class CsvOptions(EncodedOptions):
    """The options of `pandas.read_csv`. Where the default is None, the file decides."""

    sep: str | None = None
    usual_sep: str = ","  # what the file's extension suggests
    header: int | str | None = "infer"
    names: list[str] | None = None
    usecols: list[str] | list[int] | None = None
    index_col: Any = None
    skiprows: int | list[int] | None = None
    skipfooter: int = 0
    nrows: int | None = None
    skip_blank_lines: bool = True
    skipinitialspace: bool | None = None
    comment: str | None = None
    quotechar: str = '"'
    quoting: int | None = None
    doublequote: bool = True
    escapechar: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    na_values: list[str] | dict[str | int, list[str]] | None = None
    keep_default_na: bool = True
    na_filter: bool = True
    true_values: list[str] | None = None
    false_values: list[str] | None = None
    on_bad_lines: str = "error"
    lineterminator: str | None = None

    aliases: ClassVar = {"delimiter": "sep", "column_names": "names"}
    tuning = ("chunksize", "engine", "memory_map", "low_memory", "float_precision", "verbose")
    fixed: ClassVar = {
        "converters": ({},),
        "date_format": (),
        "dialect": ("excel",),
        "error_bad_lines": (True,),
        "mangle_dupe_cols": (True,),
        "prefix": (),
        "warn_bad_lines": (True,),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("on_bad_lines", "error", "warn", "skip")
        self._check("quoting", None, 0, 1, 2, 3)
        if self.lineterminator not in (None, "\n", "\r", "\r\n"):
            raise UnsupportedError(f"lineterminator={self.lineterminator!r} is not CR or LF")
        for name in ("header", "skiprows", "skipfooter", "nrows"):
            if isinstance(count := getattr(self, name), int) and count < 0:
                raise ValueError(f"{name} cannot be negative, and is {count}")
        for name in ("comment", "quotechar", "escapechar", "decimal", "thousands"):
            if (value := getattr(self, name)) is not None and len(value) != 1:
                raise ValueError(f"{name} must be one character, not {value!r}")
        if self.sep in ("", "\n", "\r", self.quotechar):
            raise ValueError(f"sep={self.sep!r} cannot separate fields")
        if self.thousands == (self.decimal or "."):
            raise ValueError(f"thousands={self.thousands!r} needs another mark as decimal=")
        if self.header not in ("infer", None) and type(self.header) is not int:
            raise ValueError(f"header must be a row number or None, not {self.header!r}")
        for name in ("names", "true_values", "false_values"):
            if (value := getattr(self, name)) is not None:
                self._set(name, _texts(value))
        if self.names and len(set(self.names)) < len(self.names):
            raise ValueError(f"column_names has a name twice: {self.names}")
        if self.usecols is not None:
            self._set("usecols", sorted(self.usecols))
        if self.index_col is False:
            self._set("index_col", None)
        elif self.index_col is not None:
            several = isinstance(self.index_col, list | tuple)
            self._set("index_col", list(self.index_col) if several else [self.index_col])
        if isinstance(self.skiprows, Iterable):
            self._set("skiprows", sorted(map(int, self.skiprows)))
        if isinstance(self.na_values, Mapping):
            self._set("na_values", {key: _texts(words) for key, words in self.na_values.items()})
        elif self.na_values is not None:
            self._set("na_values", sorted(_texts(self.na_values)))


@frozen
class FilteredOptions(Options):
    filters: Any = None

    def __post_init__(self) -> None:
        if self.filters is not None:
            from pyarrow.parquet import filters_to_expression

            self._set("filters", filters_to_expression(self.filters))


@frozen
class ParquetOptions(FilteredOptions):
    columns: list[str] | None = None
    on_bad_files: str = "error"

    tuning = ("batch_size",)
    fixed: ClassVar = {"fragment_scan_options": ()}

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check("on_bad_files", "error", "warn", "skip")
        if self.columns is not None:
            self._set("columns", _texts(self.columns))


@frozen
class FolderOptions(FilteredOptions):
    drop_labels: bool | None = None
    drop_metadata: bool | None = None
    metadata_filenames: Iterable[str] = METADATA_FILES

    tuning = ("decode_num_threads",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("metadata_filenames", _texts(self.metadata_filenames))


OPTIONS: dict[str, type[Options]] = {
    "arrow": Options,
    "csv": CsvOptions,
    "json": JsonOptions,
    "parquet": ParquetOptions,
    "text": TextOptions,
}


def _texts(values: object) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]
