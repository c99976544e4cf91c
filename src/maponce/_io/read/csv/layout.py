"""What the head of a CSV file says: its separator, where its table starts, and the column names."""

import re
from collections.abc import Container
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from maponce._frozen import frozen
from maponce._io.files import problems
from maponce._io.read.csv.dialect import QUOTE_NONE, Dialect, QuoteError, Record, long_fields
from maponce._io.read.csv.line_ends import CsvLines
from maponce._io.read.lines import Lines
from maponce._io.read.options import CsvOptions

_SEPARATORS = ",\t;|"
_SAMPLE_BYTES = 1 << 20
_SAMPLE_RECORDS = 200
_MAX_TITLE_RECORDS = 30
_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t]*(?:\r|\n|$)', re.IGNORECASE)
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_PLAIN_NAME = re.compile(r"[^\W\d][\w.-]*( [\w.-]+){0,2}")
_QUOTED = re.compile(r'"[^"]*"')
_BARE_WORDS = {"NA", "NaN", "Inf", "TRUE", "FALSE", "e"}  # all the letters that R does not quote


@frozen
class Layout:
    """How to read the rows of one CSV file."""

    dialect: Dialect
    names: list[str]
    unnamed: frozenset[str]  # the columns that exist only if a cell in them has a value
    skipped_rows: frozenset[int]  # counted from the first row below the header
    may_lack_quoting: bool  # it has tabs, and nothing has said yet what its quotes mean
    has_bare_na: bool  # all its text is quoted, as R writes it, so an unquoted NA is no word


class _Guess(NamedTuple):
    dialect: Dialect
    records: list[Record]  # from the header on, without blank ones
    titled: bool
    broken: bool  # by a stray quote

    @property
    def width(self) -> int:
        return len(self.records[0].cells) if self.records else 0

    @property
    def regularity(self) -> float:
        """The share of rows that have as many cells as the first, trailing separators aside."""
        least = _extent(self.records[0])
        fits = [len(row.cells) >= least and _extent(row) <= self.width for row in self.records[1:]]
        return (sum(fits) + 1) / (len(fits) + 1 + self.broken)


def read_layout(lines: CsvLines, options: CsvOptions) -> Layout | None:
    """Take everything above the first row from `lines`. None if the file is blank."""
    declared = _SEP_LINE.match(lines.peek(200))
    if lines.peek(3) == b"```":
        raise problems.refusal(lines.name, 1, "the table is in a Markdown fence: remove both ends")
    if declared and not options.skiprows:
        lines.line()
    sep = options.sep or (declared[1].decode() if declared else None)
    skipped = options.skiprows or 0
    to_skip = range(skipped) if isinstance(skipped, int) else set(skipped)
    position = 0
    while position in to_skip and _skip_row(lines, sep or options.usual_sep, options):
        position += 1
    with long_fields():
        guess = _best_guess(sample := _sample(lines), sep, options)
        if guess.titled:
            cause = "the table starts here, and the lines above it are left out as its title"
            lines.remark(
                lines.number + guess.records[0].start, f"{cause}. Pass skiprows= to choose"
            )
            for _ in range(guess.records[0].start):
                lines.line()
        header, position = _take_header(lines, guess.dialect, options, position, to_skip)
    dialect, rows = guess.dialect, guess.records
    table = "".join(sample[rows[0].start : rows[-1].stop]) if rows else ""
    if header is not None and options.names is None and _lacks_first_name(guess):
        starts_quoted = all(sample[row.start].startswith('"') for row in rows)
        if options.index_col:
            header = ["", *header]
        elif starts_quoted and _quotes_all_text(table, dialect):
            header = ["", *header]
            cause = "each row starts with a name that the header has no cell for, as R writes them"
            lines.remark(lines.number, f"{cause}. Pass index_col=0 to confirm")
    names, unnamed = _names(header, guess, lines, options)
    if not names:
        return None
    later = frozenset(index - position for index in to_skip if index >= position)
    may_quote = dialect.quote is not None and dialect.is_bytewise
    is_untold = options.quoting is None and not (header and table.startswith(options.quotechar))
    may_lack_quoting = may_quote and dialect.sep == "\t" and is_untold and not dialect.escape
    has_bare_na = (
        may_quote
        and options.keep_default_na
        and options.na_filter
        and _quotes_all_text(table, dialect)
        and all(len(row.cells) <= len(names) for row in rows)
    )
    return Layout(dialect, names, unnamed, later, may_lack_quoting, has_bare_na)


def _skip_row(lines: Lines, sep: str, options: CsvOptions) -> bool:
    """Pass over a line, and over those that a quoted field of it reaches into."""
    line, quote = lines.line(), options.quotechar.encode()
    has_quoting = sep != "\t" if options.quoting is None else options.quoting != QUOTE_NONE
    if has_quoting and line.count(quote) % 2:
        field = rb"%b(?:[^%b]|%b%b)*+" % ((re.escape(quote),) * 4)
        opens = re.search(rb"(?:^|[,;|\t])%b\Z" % field, line)
        closing = field.removeprefix(re.escape(quote)) + re.escape(quote) + rb"(?![^,;|\t\r\n])"
        is_open = bool(opens and re.match(closing, lines.peek(_SAMPLE_BYTES)))
        while is_open and (more := lines.line()):
            is_open = more.count(quote) % 2 == 0
    return bool(line)


def _names(
    header: list[str] | None, guess: _Guess, lines: CsvLines, options: CsvOptions
) -> tuple[list[str], frozenset[str]]:
    """The names of all columns, and of those that the header leaves unnamed."""
    if options.names is not None:
        places = [place for place in options.usecols or () if isinstance(place, int)]
        if len(places) == len(options.names) < guess.width:  # only the chosen ones are named
            chosen = dict(zip(places, options.names, strict=True))
            return [chosen.get(at, f"Unnamed: {at}") for at in range(guess.width)], frozenset()
        return options.names, frozenset()
    if header is None:
        return [str(index) for index in range(guess.width)], frozenset()
    header = list(map(lines.restored_name, header))
    names = _column_names(header, {*(options.usecols or ()), *(options.features or ())})
    unnamed = frozenset(name for name, cell in zip(names, header, strict=True) if not cell.strip())
    if len(unnamed) >= max(2, len(names) - 1) and any(_extent(row) > 2 for row in guess.records):
        cause = "the header leaves most columns unnamed. If it is a title, pass skiprows="
        lines.remark(lines.number - 1, cause)
    return names, unnamed


def _lacks_first_name(guess: _Guess) -> bool:
    """Whether the header has no cell for the names of the rows, as R's `write.table` has not."""
    rows = guess.records[1:]
    is_short = all(len(row.cells) == guess.width + 1 for row in rows)
    return is_short and any(_extent(row) > guess.width for row in rows)


def _quotes_all_text(table: str, dialect: Dialect) -> bool:
    if dialect.quote != '"' or not table.startswith('"'):
        return False
    bare = _QUOTED.sub("", table.replace(f'{dialect.escape}"', "") if dialect.escape else table)
    return all(word[0] in _BARE_WORDS for word in re.finditer(r"[^\W\d]+", bare))


def _has_header(options: CsvOptions) -> bool:
    return options.names is None if options.header == "infer" else options.header is not None


def _take_header(
    lines: Lines, dialect: Dialect, options: CsvOptions, position: int, to_skip: Container[int]
) -> tuple[list[str] | None, int]:
    """The header's cells, and how many rows of the file are now behind."""
    if not _has_header(options):
        return None, position
    above, first = options.header if isinstance(options.header, int) else 0, lines.number
    try:
        for record in dialect.records(line.decode() for line in iter(lines.line, b"")):
            position += 1
            # As in pandas, `header=` counts rows of bare separators, but not empty lines.
            counts = not record.blank or (above > 0 and len(record.cells) > 1)
            if counts and position - 1 not in to_skip and (above := above - 1) < 0:
                return record.cells, position
    except QuoteError as error:
        cause = f"{error}. Pass sep= for another separator, or quoting=3 if quotes are plain text"
        raise problems.refusal(lines.name, first + error.start, cause) from None
    return None, position


def _sample(lines: Lines) -> list[str]:
    head = lines.peek(_SAMPLE_BYTES)
    split = head.splitlines(keepends=True)
    if len(head) == _SAMPLE_BYTES and len(split) > 1:
        split.pop()
    return [line.decode(errors="ignore") for line in split[: 50 * _SAMPLE_RECORDS]]


def _best_guess(sample: list[str], sep: str | None, options: CsvOptions) -> _Guess:
    usual = _guess(sample, sep or options.usual_sep, options)
    if sep or len(options.names or "ab") == 1:
        return usual
    others = (_guess(sample, other, options) for other in _SEPARATORS if other != options.usual_sep)
    plausible = [guess for guess in others if guess.width > 1 and guess.regularity > 0.5]
    if usual.width > 1:
        plausible.insert(0, usual)

    def merit(guess: _Guess) -> tuple[object, ...]:
        named = guess.width == len(options.names or ())
        return named, guess.regularity, not guess.titled, guess.width * _has_header(options)

    return max(plausible, key=merit, default=usual)


def _guess(sample: list[str], sep: str, options: CsvOptions) -> _Guess:
    dialect = Dialect(
        sep="\t" if sep == r"\t" else sep,
        quote=None if options.quoting == QUOTE_NONE else options.quotechar,
        doublequote=options.doublequote,
        escape=options.escapechar,
        skip_spaces=bool(options.skipinitialspace),
        comment=options.comment,
    )
    guess = _split_sample(sample, dialect, options)
    if options.skipinitialspace is None and _has_header(options) and _is_spaced(guess):
        guess = _split_sample(sample, replace(dialect, skip_spaces=True), options)
    if guess.broken and dialect.sep == "\t" and options.quoting is None:
        # Tab-separated files are often written with no quoting at all.
        literal = _split_sample(sample, replace(guess.dialect, quote=None), options)
        if literal.width and literal.regularity == 1 and literal.records[0].cells[0][:1] != '"':
            return literal
    return guess


def _split_sample(sample: list[str], dialect: Dialect, options: CsvOptions) -> _Guess:
    records, broken = [], False
    try:
        for record in islice(dialect.records(sample), _SAMPLE_RECORDS):
            records.append(record)
    except QuoteError as error:
        broken = "never" not in str(error) or sum(map(len, sample)) < _SAMPLE_BYTES // 2
    filled = [record for record in records if not record.blank]
    if isinstance(options.header, int):
        return _Guess(dialect, filled[options.header :] or filled, False, broken)
    untold = _has_header(options) and options.skiprows is None
    start = _table_start(filled) if untold else 0
    return _Guess(dialect, filled[start:], start > 0, broken)


def _is_spaced(guess: _Guess) -> bool:
    """Whether a space follows each separator of the header, as then it is no part of a value."""
    names = [cell for record in guess.records[:1] for cell in record.cells[1:] if cell]
    return bool(names) and all(name.startswith(" ") for name in names)


def _table_start(records: list[Record]) -> int:
    """Which record is the header. It is the first, unless that is clearly a title."""
    counts = [sum(bool(cell.strip()) for cell in record.cells) for record in records]
    head = counts[:_MAX_TITLE_RECORDS]
    start = head.index(max(head)) if head else 0
    below = sorted(counts[start + 1 :])
    if not start or (below and below[(len(below) - 1) // 2] <= counts[0]):
        return 0
    header, rows = records[start], records[start + 1 :]
    names = [cell.strip() for cell in header.cells if cell.strip()]
    if not rows:
        return 0
    set_apart = records[start - 1].stop < header.start and header.stop == rows[0].start
    if any(map(_NUMBER.fullmatch, names)):  # years, perhaps
        return start if set_apart and counts[0] == 1 and len(names) > 2 else 0
    above_numbers = any(_is_numeric(rows, index) for index in range(_extent(header)))
    below_phrase = counts[0] == 1 and " " in records[0].cells[0] and len(names) > 2
    plain = all(_PLAIN_NAME.fullmatch(cell) for cell in header.cells if cell)
    return start if set_apart or above_numbers or (below_phrase and plain) else 0


def _is_numeric(rows: list[Record], index: int) -> bool:
    cells = [cell for row in rows for cell in row.cells[index : index + 1] if cell]
    return bool(cells) and all(map(_NUMBER.fullmatch, cells))


def _extent(record: Record) -> int:
    """How many cells there are up to the last that has a value."""
    places = range(len(record.cells), 0, -1)
    return next((place for place in places if record.cells[place - 1].strip()), 0)


def _column_names(header: list[str], asked_for: Container[object]) -> list[str]:
    """Names as pandas gives them, but without spaces around them unless so asked for."""
    written = [cell if cell in asked_for else cell.strip() for cell in header]
    taken, names = set(written), dict[str, None]()
    for index, name in enumerate(written):
        base = name = name or f"Unnamed: {index}"
        copies = 0
        while name in names or (copies and name in taken):
            copies += 1
            name = f"{base}.{copies}"
        names[name] = None
    return list(names)
