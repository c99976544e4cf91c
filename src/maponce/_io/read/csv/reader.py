"""CSV files. A column is text unless every cell in it is a number, or every cell a boolean."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.convert import Mode
from maponce._arrow.features import NULL, Feature, Json, Value
from maponce._arrow.schema import Features
from maponce._arrow.traits import item_feature
from maponce._arrow.unify import BINARY_TYPES, TEXT_TYPES
from maponce._io.conform import BOOL, NUMBERS, TEXT, convert_column, empty_table, make_table
from maponce._io.files import problems
from maponce._io.files.unpack import Entry
from maponce._io.read.csv.cells import CellReader, Cells
from maponce._io.read.csv.layout import Layout, read_layout
from maponce._io.read.csv.line_ends import CsvLines
from maponce._io.read.csv.values import (
    Spelling,
    all_match,
    bytes_of,
    has_na,
    is_numeric,
    matches,
    number_pattern,
)
from maponce._io.read.options import CsvOptions

_GROUPING = {".": None, ",": "."}  # the thousands mark that is taken to go with a decimal mark
_THOUSAND_OR_FRACTION = r"-?[1-9]\d{0,2}[.,]\d{3}"


def read(entry: Entry, options: CsvOptions, known: Features) -> Iterator[pa.Table]:
    lines = CsvLines(entry, options)
    if (layout := read_layout(lines, options)) is None:
        return
    typer, reader = _Typer(entry, layout, options, known), CellReader(lines, layout, options)
    blocks: Iterable[Cells] = reader
    if options.skipfooter:
        blocks = _without_last(blocks, options.skipfooter)
    if options.nrows is not None:
        blocks = _first(blocks, options.nrows)
    yield from map(typer.table, blocks)
    reader.finish()
    yield empty_table(typer.final_features())


class _Typer:
    """Blocks of text to tables, in types that only ever widen."""

    def __init__(self, entry: Entry, layout: Layout, options: CsvOptions, known: Features) -> None:
        self._file = entry.name
        self._remark = entry.remark
        self._layout = layout
        self._options = options
        self._places = _chosen_columns(entry.name, layout.names, options)
        self._spellings = {name: Spelling(name, at, options) for name, at in self._places.items()}
        self._types = {name: known.get(name, NULL) for name in self._places}
        if options.features is not None:
            self._types = {name: options.features[name] for name in self._places}
        self._unnamed = layout.unnamed if options.usecols is None else frozenset()
        self._worded: set[str] = set()  # columns that so far have only words like `NA`
        self._with_na: set[str] = set()  # columns of text that have that very word
        self._with_gaps: set[str] = set()

    def table(self, cells: Cells) -> pa.Table:
        texts = {name: cells.columns[place] for name, place in self._places.items()}
        if self._options.decimal is None and self._options.thousands is None:
            self._choose_decimal_marks(texts, cells)
        column = self._inferred if self._options.features is None else self._requested
        arrays = {name: column(name, text, cells) for name, text in texts.items()}
        features = self._features()
        return make_table([arrays[name] for name in features], features)

    def final_features(self) -> Features:
        self._types |= {name: TEXT for name in self._worded if self._types[name] == NULL}
        features, options = self._features(), self._options
        if empty := [name for name in self._types if name not in features]:
            cause = f"the columns {empty!s:.80} have no name and no values, and are left out"
            self._remark(None, f"{cause}. Pass usecols= to choose")
        is_told = options.na_values is not None or not options.keep_default_na
        doubtful = [n for n in self._with_na - self._with_gaps if self._types[n] == TEXT]
        if doubtful and options.na_filter and not (is_told or self._layout.has_bare_na):
            self._remark(
                None,
                f"NA is read as a word in the columns {sorted(doubtful)!s:.80}. Pass "
                "na_values=['NA'] if it means no value, or na_values=[] if it is a word",
            )
        return features

    def _features(self) -> Features:
        unnamed = self._unnamed
        return Features({k: v for k, v in self._types.items() if v != NULL or k not in unnamed})

    def _inferred(self, name: str, raw: pa.Array, cells: Cells) -> pa.Array:
        spelling, known = self._spellings[name], self._types[name]
        text = spelling.text(raw)
        is_text = known not in (NULL, BOOL, *NUMBERS) or (known == NULL and spelling.is_prose(raw))
        parsed = None if is_text else spelling.parse_common(text, known)
        if not parsed and not is_text:
            bare = spelling.bare(raw)
            parsed = spelling.parse_common(bare, known) or spelling.parse(bare, known)
            if not parsed:
                self._explain_text(name, bare, cells)
        array, self._types[name] = parsed or (text, TEXT)
        if self._types[name] == NULL and matches(text, r".*\S.*").any():
            self._worded.add(name)
        if self._types[name] in (NULL, TEXT):
            self._note_gaps(name, text)
        return array

    def _note_gaps(self, name: str, text: pa.Array) -> None:
        if text.null_count:
            self._with_gaps.add(name)
        elif name not in self._with_na and has_na(text):
            self._with_na.add(name)

    def _requested(self, name: str, text: pa.Array, cells: Cells) -> pa.Array:
        spelling, target = self._spellings[name], self._types[name]
        if isinstance(target, Value) and target.pa_type not in TEXT_TYPES + BINARY_TYPES:
            text = spelling.for_cast(text, target)
        else:
            text = spelling.text(text)
        nested = isinstance(target, dict) or item_feature(target) is not None
        source: Feature = Json() if nested else TEXT

        def place(row: int) -> str:
            return f"{self._file}, line {cells.line_of(row)}"

        return convert_column(name, text, source, target, Mode.CAST, place)

    def _choose_decimal_marks(self, texts: dict[str, pa.Array], cells: Cells) -> None:
        """Semicolons are what spreadsheets write where the decimal mark is a comma."""
        if self._layout.dialect.sep != ";":
            return
        doubtful = {}
        for name, spelling in self._spellings.items():
            if spelling.decimal or not (self._types[name] == NULL or is_numeric(self._types[name])):
                continue
            if b"," not in (data := bytes_of(texts[name])) and b"." not in data:
                continue
            bare = spelling.bare(texts[name])
            for mark, thousands in _GROUPING.items():
                marked = matches(bare, f".*[{mark}].*")
                if marked.any() and all_match(bare, number_pattern(mark, thousands)):
                    if matches(bare, _THOUSAND_OR_FRACTION)[marked].all():
                        doubtful[name] = mark, bare, int(marked.argmax())
                    else:
                        spelling.decimal, spelling.thousands = mark, thousands
        certain = {spelling.decimal for spelling in self._spellings.values()} - {None}
        if not certain and self._options.sep:
            certain = {"."}  # the user knows the dialect, and left decimal= at its default
        for name, (mark, bare, row) in doubtful.items():
            if certain != {mark}:
                other = ",."[mark == ","]
                raise problems.refusal(
                    self._file,
                    cells.line_of(row),
                    f"{bare[row].as_py()!r} in the column {name!r} may be a fraction or "
                    f"thousands. Pass decimal={mark!r}, or decimal={other!r}, thousands={mark!r}",
                )
            self._spellings[name].decimal = mark

    def _explain_text(self, name: str, bare: pa.Array, cells: Cells) -> None:
        """Say why a column is text, if it looks as though it was meant to be numbers."""
        spelling, valid = self._spellings[name], buffers.validity(bare)
        odd = ~matches(bare, number_pattern(spelling.decimal or ".", spelling.thousands))
        odd = np.flatnonzero(odd if valid is None else odd & valid)
        numbers = len(bare) - bare.null_count - len(odd)
        if not len(odd) or (value := bare[int(odd[0])].as_py()).strip("+-").isdecimal():
            return
        if not spelling.decimal and all_match(bare, number_pattern(",", None)):
            hint = "Pass decimal=',' or thousands=',' to read numbers"
        elif self._types[name] in NUMBERS or (numbers > 1 and len(odd) <= 1 + numbers // 100):
            hint = "Pass na_values= to read it as None, or skiprows= or skipfooter= to drop its row"
        else:
            return
        cause = f"the column {name!r} is read as text because of {value!r:.80}. {hint}"
        self._remark(cells.line_of(int(odd[0])), cause)


def _chosen_columns(file: str, names: list[str], options: CsvOptions) -> dict[str, int]:
    """The place in the file of each column to load."""
    places = {name: place for place, name in enumerate(names)}
    if options.usecols is not None:
        numbers = set(places.values())
        if missing := [c for c in options.usecols if c not in places and c not in numbers]:
            raise problems.refusal(file, None, f"usecols= has {missing}, but the file has {names}")
        asked = set(options.usecols)
        places = {name: at for name, at in places.items() if name in asked or at in asked}
    order = list(places)
    for level, chosen in enumerate(options.index_col or ()):  # an index comes last in Arrow
        name = order[chosen] if chosen in range(len(order)) else chosen
        if name not in places:
            raise problems.refusal(
                file, None, f"index_col= has {chosen!r}, but the file has {order}"
            )
        unnamed = name.startswith("Unnamed: ")
        places[f"__index_level_{level}__" if unnamed else name] = places.pop(name)
    if options.features is not None:
        wanted = [n for n in options.features if n in places or n not in (options.partition or ())]
        if absent := [name for name in wanted if name not in places]:
            cause = f"features= has {absent}, but the file has {list(places)}"
            raise problems.refusal(file, None, f"{cause}. Pass column_names= if it has no header")
        places = {name: places[name] for name in wanted}
    return places


def _first(blocks: Iterable[Cells], rows: int) -> Iterator[Cells]:
    for cells in blocks if rows else ():
        yield cells.head(rows)
        if (rows := rows - len(cells)) <= 0:
            return


def _without_last(blocks: Iterable[Cells], rows: int) -> Iterator[Cells]:
    held: deque[Cells] = deque()
    for cells in blocks:
        held.append(cells)
        while sum(map(len, held)) - len(held[0]) >= rows:
            yield held.popleft()
    if (kept := sum(map(len, held)) - rows) > 0:
        yield held[0].head(kept)
