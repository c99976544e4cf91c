"""The `split=` argument: names, slices and sums, as in `"train[:5%]+validation"`."""

import re
from collections.abc import Mapping

_BOUND = r"\s*(-?\d[\d_]*%?)?\s*"
_PART = re.compile(rf"([^\[\]+]+?)(?:\[{_BOUND}:{_BOUND}\])?(?:\((closest|pct1_dropremainder)\))?")


def resolve_split(spec: str, sizes: Mapping[str, int]) -> list[tuple[str, range]]:
    """The rows that `spec` asks for, as ranges of the named splits."""
    return [part for text in str(spec).split("+") for part in _resolve(text.strip(), sizes)]


def _resolve(text: str, sizes: Mapping[str, int]) -> list[tuple[str, range]]:
    if not (match := _PART.fullmatch(text)):
        raise ValueError(f"{text!r} is not a split: write 'train', 'train[:100]' or 'train[:5%]'")
    name, start, stop, rounding = match.groups()
    if name == "all" and name not in sizes:
        chosen = dict(sizes)
    elif name in sizes:
        chosen = {name: sizes[name]}
    else:
        raise ValueError(f"there is no split {name!r}; the splits are {list(sizes)}")
    if start and stop and "%" in start + stop:  # one sign makes percentages of both
        start, stop = (bound.removesuffix("%") + "%" for bound in (start, stop))
    total = sum(chosen.values())
    rows = range(total)[_row(start, total, rounding) : _row(stop, total, rounding)]
    parts, first = [], 0
    for split, size in chosen.items():
        parts.append((split, range(size)[max(0, rows.start - first) : max(0, rows.stop - first)]))
        first += size
    return parts


def _row(bound: str | None, size: int, rounding: str | None) -> int | None:
    if bound is None or not bound.endswith("%"):
        return None if bound is None else int(bound)
    percent = int(bound[:-1])
    if abs(percent) > 100:
        raise ValueError(f"a split cannot be cut at {bound}: stay between -100% and 100%")
    if rounding == "pct1_dropremainder" and size < 100:
        raise ValueError(f"pct1_dropremainder needs at least 100 rows, and there are {size}")
    row = (
        percent * (size // 100) if rounding == "pct1_dropremainder" else round(percent * size / 100)
    )
    return size + row if percent < 0 else row
