"""Cells of text to numbers and booleans, where that loses nothing."""

import re
from collections.abc import Iterable
from functools import cache

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.buffers import Numbers
from maponce._arrow.features import NULL, Feature, Value
from maponce._arrow.infer import infer
from maponce._io.conform import BOOL, NUMBERS
from maponce._io.read.csv import kernels
from maponce._io.read.options import CsvOptions

# These mean "no value" among numbers and booleans. In a column of text they are words.
_NO_VALUE = (
    "", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN",
    "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null",
)  # fmt: skip
# A leading zero marks a code, and a plus sign before many digits a telephone number.
_WHOLE = r"(?:0|[1-9]\d{0,%d})"
_INTEGER = rf"-?{_WHOLE % 19}|\+{_WHOLE % 5}"
_INT, _, _FLOAT = NUMBERS
_EXACT_IN_A_FLOAT = 1e15
_PROSE_CELLS = 8
_WORD = re.compile(r"(?i)^(?![-+]?inf).*?[^\W\de]", re.DOTALL)  # a letter that no number has


class Spelling:
    """How one column writes its numbers, its booleans and its missing values."""

    def __init__(self, name: str, place: int, options: CsvOptions) -> None:
        given = options.na_values
        given = (given.get(name, given.get(place)) if isinstance(given, dict) else given) or []
        given = [spelled for word in given for spelled in _as_int_and_float(word)]
        defaults = _NO_VALUE if options.keep_default_na else ()
        self._nulls = (*given, *defaults[:1]) if options.na_filter else ()
        self._gaps = (*given, *defaults) if options.na_filter else ()
        self._true = ("True", "TRUE", "true", *(options.true_values or ()))
        self._false = ("False", "FALSE", "false", *(options.false_values or ()))
        self._has_own_words = bool(given or options.true_values or options.false_values)
        self.decimal = options.decimal
        self.thousands = options.thousands

    def text(self, cells: pa.Array) -> pa.Array:
        return _without(cells, self._nulls)

    def bare(self, cells: pa.Array) -> pa.Array:
        """The cells without padding, and null where they say that there is no value."""
        return _without(kernels.ascii_trim(cells, " \t"), self._gaps)

    def is_prose(self, cells: pa.Array) -> bool:
        """Whether many of the first cells are words, which settles most columns of text."""
        head = [cell.strip() for cell in cells[: 2 * _PROSE_CELLS].to_pylist()]
        known = (*self._gaps, *self._true, *self._false)
        return sum(cell not in known for cell in filter(_WORD.search, head)) >= _PROSE_CELLS

    def parse_common(self, cells: pa.Array, known: Feature) -> tuple[pa.Array, Feature] | None:
        """What `parse` gives for the commonest spellings of numbers, without its patterns.

        Arrow's own parser checks the cells, once those that it would take too freely are ruled
        out. None says nothing about the cells.
        """
        if self._has_own_words or known not in (NULL, _INT, _FLOAT):
            return None
        if _WORD.search(bytes_of(cells[:_PROSE_CELLS]).decode()):
            return None
        data, mark = bytes_of(cells), (self.decimal or ".").encode()
        signs = data.translate(None, b"0123456789-")
        if not data or signs.translate(None, mark + b"eE+") or _starts_like_a_code(cells):
            return None
        if signs.strip(mark) and _has_long_exponent(cells, data):
            return None
        if mark != b"." and mark in signs:
            cells = kernels.replace_substring(cells, self.decimal, ".")
        feature = _FLOAT if signs or known == _FLOAT else _INT
        try:
            numbers = kernels.cast(cells, feature.pa_type)
        except pa.ArrowInvalid:
            return None
        if feature == _FLOAT and not np.abs(buffers.to_numpy(numbers)).max() < _EXACT_IN_A_FLOAT:
            return None
        return numbers, feature

    def parse(self, bare: pa.Array, known: Feature) -> tuple[pa.Array, Feature] | None:
        """The values in the narrowest type, from `known` up, that is not text."""
        if bare.null_count == len(bare):
            return pa.nulls(len(bare), known.pa_type), known  # type: ignore[union-attr]
        if known in (NULL, BOOL) and (flags := self.booleans(bare)) is not None:
            return flags, BOOL
        if known == BOOL:
            return None
        *integers, real = NUMBERS[NUMBERS.index(known) :] if known in NUMBERS else NUMBERS
        if integers and all_match(bare, f"{_INTEGER}|{_grouped(self.thousands)}"):
            for feature in integers:
                try:
                    return self.plain(bare).cast(feature.pa_type), feature
                except pa.ArrowInvalid:
                    continue
        if all_match(bare, number_pattern(self.decimal or ".", self.thousands)):
            return self.plain(bare).cast(real.pa_type), real
        return None

    def booleans(self, bare: pa.Array) -> pa.Array | None:
        if _without(bare, self._true + self._false).null_count < len(bare):
            return None
        flags = buffers.to_numpy(kernels.is_in(bare, _value_set(self._true)))
        return buffers.from_numpy(flags, buffers.validity(bare))

    def plain(self, bare: pa.Array) -> pa.Array:
        """Numbers as Arrow spells them."""
        if self.thousands:
            bare = kernels.replace_substring(bare, self.thousands, "")
        if self.decimal not in (None, "."):
            bare = kernels.replace_substring(bare, self.decimal, ".")
        return kernels.ascii_ltrim(bare, "+")

    def for_cast(self, cells: pa.Array, target: Value) -> pa.Array:
        """The cells, made ready for Arrow to cast them to a type that the user chose."""
        bare = self.bare(cells)
        if target == BOOL:
            flags = self.booleans(bare)
            return bare if flags is None else flags.cast(pa.string())
        if pa.types.is_integer(target.pa_type):
            return kernels.replace_substring_regex(self.plain(bare), r"\.0*$", "")
        return self.plain(bare) if is_numeric(target) else bare


def is_numeric(feature: Feature) -> bool:
    return isinstance(feature, Value) and feature.dtype.startswith(("int", "uint", "float", "dec"))


@cache
def number_pattern(decimal: str, thousands: str | None) -> str:
    """Floats, and the integers that are short enough for a float to hold them exactly."""
    mark, exponent = re.escape(decimal), r"[eE][-+]?\d{1,3}"
    whole = rf"[-+]?(?:0|[1-9]\d*)|{_grouped(thousands)}"
    short = rf"-?{_WHOLE % 14}|\+{_WHOLE % 5}|{_grouped(thousands)}"
    fraction = rf"(?:(?:{whole}){mark}\d*|[-+]?{mark}\d+)(?:{exponent})?"
    return rf"{short}|{fraction}|(?:{whole}){exponent}|[-+]?(?i:inf|infinity)"


def matches(cells: pa.Array, pattern: str) -> Numbers:
    """Which cells are wholly of the pattern. A null is not."""
    found = buffers.to_numpy(kernels.match_substring_regex(cells, f"^(?:{pattern})$"))
    valid = buffers.validity(cells)
    return found if valid is None else found & valid


def all_match(cells: pa.Array, pattern: str) -> bool:
    # The first few settle it for nearly every column of text.
    parts = (cells[:16], cells)
    return all(matches(part, pattern).sum() == len(part) - part.null_count for part in parts)


def bytes_of(cells: pa.Array) -> bytes:
    """The text of all cells, end to end."""
    edges = buffers.offsets(cells)
    return bytes(memoryview(cells.buffers()[2] or b"")[edges[0] : edges[-1]])


def bytes_at(cells: pa.Array, place: int | Numbers) -> Numbers:
    """The byte at this place in each cell, or 0 where the cell is shorter."""
    edges, data = buffers.offsets(cells), np.frombuffer(cells.buffers()[2] or b"\0", np.uint8)
    at: Numbers = edges[:-1] + place
    found: Numbers = data.take(at, mode="clip") * (at < edges[1:])
    return found


def has_na(cells: pa.Array) -> bool:
    is_short = np.diff(buffers.offsets(cells)) == len("NA")
    return bool(
        is_short.any()
        and (is_short & (bytes_at(cells, 0) == ord("N")) & (bytes_at(cells, 1) == ord("A"))).any()
    )


def _starts_like_a_code(cells: pa.Array) -> bool:
    """Whether a cell starts with a plus sign, or with a zero before another digit."""
    first = bytes_at(cells, 0)
    signed = first == ord("-")
    is_zero = (bytes_at(cells, signed) if signed.any() else first) == ord("0")
    is_padded = is_zero.any() and (is_zero & (bytes_at(cells, signed + 1) - ord("0") < 10)).any()
    return bool(is_padded or (first == ord("+")).any())


def _has_long_exponent(cells: pa.Array, data: bytes) -> bool:
    """Whether more than three digits follow an `e`, as in a hash."""
    text, edges = np.frombuffer(data, np.uint8), buffers.offsets(cells)
    after = np.flatnonzero(text | 0x20 == ord("e")) + 1
    ends = edges[np.searchsorted(edges, after + edges[0])] - edges[0]
    return bool((ends - after - (text.take(after, mode="clip") < ord("0")) > 3).any())


def _as_int_and_float(word: str) -> list[str]:
    """A column with gaps has often been written as floats, so `-999` also means `-999.0`."""
    whole = re.fullmatch(r"(-?\d+)(\.0)?", word)
    return [whole[1], f"{whole[1]}.0"] if whole else [word]


def _grouped(thousands: str | None) -> str:
    return rf"-?[1-9]\d{{0,2}}(?:{re.escape(thousands)}\d{{3}}){{1,4}}" if thousands else "0"


def _without(cells: pa.Array, words: Iterable[str]) -> pa.Array:
    if not (words := tuple(words)):
        return cells
    if words == ("",):  # which spares hashing long texts
        kept = np.diff(buffers.offsets(cells)) > 0
    else:
        kept = ~buffers.to_numpy(kernels.is_in(cells, _value_set(words)))
    if kept.all():
        return cells
    if words == ("",) and not (cells.offset or cells.null_count):
        valid = buffers.from_numpy(kept).buffers()[1]
        return pa.Array.from_buffers(cells.type, len(cells), [valid, *cells.buffers()[1:]])
    return kernels.if_else(buffers.from_numpy(kept), cells, pa.nulls(len(cells), pa.string()))


@cache
def _value_set(words: tuple[str, ...]) -> pa.Array:
    return infer(list(words)).array
