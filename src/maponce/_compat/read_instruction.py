"""`ReadInstruction`: the `split=` argument as an object. It only builds the string."""

from typing import Self


class ReadInstruction:
    """A slice of a split, or a sum of such slices.

    >>> str(ReadInstruction("train", to=10, unit="%") + ReadInstruction("test", from_=5))
    'train[:10%]+test[5:]'

    Args:
        split_name: The split.
        rounding: For percentages, "closest" or "pct1_dropremainder".
        from_: Where the slice starts. A negative number counts from the end.
        to: Where it stops.
        unit: "abs" for rows, which is the default, or "%".

    Raises:
        ValueError: The unit or the rounding is unknown.
    """

    def __init__(
        self,
        split_name: str,
        rounding: str | None = None,
        from_: int | None = None,
        to: int | None = None,
        unit: str | None = None,
    ) -> None:
        if unit not in (None, "abs", "%"):
            raise ValueError(f"unit={unit!r}: choose 'abs' or '%'")
        if rounding not in (None, "closest", "pct1_dropremainder"):
            raise ValueError(f"rounding={rounding!r}: choose 'closest' or 'pct1_dropremainder'")
        sign = "%" if unit == "%" else ""
        bounds = ":".join("" if bound is None else f"{bound}{sign}" for bound in (from_, to))
        self._spec = str(split_name)
        if bounds != ":":
            has_rounding = sign and rounding == "pct1_dropremainder"
            self._spec += f"[{bounds}]({rounding})" if has_rounding else f"[{bounds}]"

    @classmethod
    def from_spec(cls, spec: str) -> Self:
        """Wrap a string such as `"train[:10%]+test"`."""
        return cls(spec)

    def to_spec(self) -> str:
        """Return the string that means the same."""
        return self._spec

    def __add__(self, other: "ReadInstruction") -> Self:
        if not isinstance(other, ReadInstruction):
            return NotImplemented
        return self.from_spec(f"{self}+{other}")

    def __str__(self) -> str:
        return self._spec

    def __repr__(self) -> str:
        return f"ReadInstruction({self._spec!r})"
