"""One output column over some rows, and the type that it gets among its neighbours.

The final type is a function of all the values: the column's preferred type if every value fits
it, and else the union of the types that the values have by themselves.
"""

from collections.abc import Sequence
from dataclasses import field, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Literal

import pyarrow as pa

from maponce._arrow import codec
from maponce._arrow.admission import feature_of
from maponce._arrow.buffers import NUMPY_DTYPES
from maponce._arrow.convert import (
    TOKEN_COLUMNS,
    MisfitError,
    Mode,
    convert,
    encode_as,
    narrow_tokens,
    warn_of_rounding,
)
from maponce._arrow.decode import decode
from maponce._arrow.features import (
    NULL,
    ClassLabel,
    Feature,
    Json,
    List,
    Value,
    as_feature,
    storage_type,
    to_json,
)
from maponce._arrow.infer import infer
from maponce._arrow.nesting import with_leaves
from maponce._arrow.traits import holds_media, is_opaque, item_feature, same_feature
from maponce._arrow.unify import TEXT_TYPES, MixedTypesError, unify
from maponce._frozen import frozen
from maponce._platform import cached_property

_INT_AMONG_FLOATS = Value("int64"), Value("float64")
_SMALL_WIDTHS = {"int8": 1, "int32": 4}


@frozen
class Portion:
    """Some rows of an output column, encoded before the column's final type is known.

    It keeps enough about the values to give, in any wider type, the array that encoding them in
    that type would have given. Where it cannot, `would_lose` says so.
    """

    array: pa.Array
    stored: Feature
    own: "Feature | None"  # the type of the values by themselves; None if it can be read off them
    fits: bool = False  # the values fit the column's preferred type
    exact: bool = True  # the array reads back as the values: no 1 became 1.0
    values: Any = field(default=None, repr=False)  # kept until the commit, if not exact
    stretched: bool = False  # some of the values have a narrower type than `own` by themselves
    # What a null stands for: a None, a row that lacked the column, or either.
    nulls: Literal["values", "gaps", "both"] = "values"
    typed: bool = False  # some of the values came in an Arrow or pandas column, with its type

    @classmethod
    def encode(
        cls, name: str, values: Any, preferred: "Feature | None", merge_keys: bool
    ) -> "Portion":
        if preferred is not None and is_opaque(preferred):
            try:
                return cls(encode_as(values, preferred, Mode.FIT), preferred, None, fits=True)
            except (MisfitError, MixedTypesError):
                preferred = None
        if type(values) is list and (narrow := cls._of_small_integers(name, values, preferred)):
            return narrow
        found = infer(values, merge_keys=merge_keys)
        marks: dict[str, Any] = {"stretched": found.stretched, "typed": found.typed}
        if preferred is not None:
            try:
                if found.exact:
                    array = convert(found.array, found.feature, preferred, Mode.FIT)
                else:  # a large integer among floats has been rounded
                    array = encode_as(values, preferred, Mode.FIT)
            except MisfitError:
                pass
            else:
                exact = found.exact and not _blurs(found.feature, preferred)
                kept = None if exact else values
                return cls(array, preferred, found.feature, True, exact, kept, **marks)
        if found.rounded:
            warn_of_rounding()
        array, feature, exact, *_ = narrow_tokens(name, found)
        return cls(array, feature, feature, False, exact, None if exact else values, **marks)

    @classmethod
    def _of_small_integers(
        cls, name: str, values: list[Any], preferred: "Feature | None"
    ) -> "Portion | None":
        """A shortcut for token ids and masks, which spares them the way through int64."""
        integer = _innermost(TOKEN_COLUMNS.get(name) if preferred is None else preferred)
        width = _SMALL_WIDTHS.get(integer.dtype) if type(integer) is Value else None
        if width is None or (array := codec.encode(values, width)) is None:
            return None
        stored = feature_of(array.type)
        if preferred is None:
            return cls(array, stored, stored) if _innermost(stored) == integer else None
        own = with_leaves(stored, lambda *_: Value("int64"))
        return cls(array, preferred, own, fits=True) if same_feature(stored, preferred) else None

    @classmethod
    def from_note(cls, array: pa.Array, stored: Feature, note: dict[str, Any]) -> "Portion":
        own = note.get("own", stored)
        return cls(
            array,
            stored,
            own and as_feature(own),
            note.get("fits", False),
            note.get("exact", True),
            stretched=note.get("stretched", False),
            nulls=note.get("nulls", "both"),
            typed=note.get("typed", False),
        )

    def note(self) -> dict[str, Any]:
        """What a later run needs to know, beyond the stored array."""
        note: dict[str, Any] = {"fits": self.fits, "exact": self.exact, "nulls": self.nulls}
        if self.stretched:
            note["stretched"] = True
        if self.typed:
            note["typed"] = True
        if self.own is None or not same_feature(self.own, self.stored):
            note["own"] = self.own and to_json(self.own)
        return note

    @property
    def natural(self) -> Feature:
        return self._inferred if self.own is None else self.own

    @cached_property
    def _inferred(self) -> Feature:
        if holds_media(self.stored):
            return self.stored if self.array.null_count < len(self.array) else NULL
        return infer(decode(self.array, self.stored)).feature

    def outline(self) -> "Portion":
        """All that bears on the column's type, without the memory that the values take."""
        is_whole = self.exact or self.values is not None
        array = pa.nulls(0, self.array.type)
        return replace(self, array=array, own=self.natural, exact=is_whole, values=None)

    def would_lose(self, target: Feature) -> bool:
        """Whether the function must run again to give these rows in the target type."""
        return not self.exact and self.values is None and _disturbs(self.stored, target)

    def array_as(self, target: Feature) -> pa.Array:
        if self.values is not None and _disturbs(self.stored, target):
            return encode_as(self.values, target, Mode.STORE)
        return convert(self.array, self.stored, target, Mode.STORE)


def _innermost(feature: "Feature | None") -> "Feature | None":
    return _innermost(feature.feature) if isinstance(feature, List) else feature


def common_feature(
    portions: Sequence[Portion], preferred: "Feature | None", merge_keys: bool
) -> Feature:
    if preferred is not None and all(portion.fits for portion in portions):
        return preferred
    return _union([NULL, *(portion.natural for portion in portions)], merge_keys)


def _union(features: Sequence[Feature], merge_keys: bool) -> Feature:
    """Unify features, skipping the many that are the same object as the one before."""
    changes = [now for before, now in pairwise(features) if now is not before]
    return reduce(partial(unify, merge_keys=merge_keys), changes, features[0])


def join_portions(portions: Sequence[Portion], target: Feature, merge_keys: bool) -> Portion:
    """Consecutive portions as one, stored in the target type."""
    arrays = [portion.array_as(target) for portion in portions]
    owns = [portion.own for portion in portions if portion.own is not None]
    fits = all(portion.fits for portion in portions)
    if not fits or not all(portion.exact for portion in portions):  # the array will not show them
        owns = [portion.natural for portion in portions]
    try:
        own = _union(owns, merge_keys) if len(owns) == len(portions) else None
    except MixedTypesError:
        own = None
    exact = all(portion.exact and not _blurs(portion.stored, target) for portion in portions)
    array = arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)
    typed = any(portion.typed for portion in portions)
    stretched = any(portion.stretched for portion in portions) or (
        own is not None and any(_is_stretched(one, own, typed) for one in owns if one is not own)
    )
    nulls = {portion.nulls for portion in portions if portion.array.null_count} or {"values"}
    return Portion(
        array,
        target,
        own,
        fits,
        exact or isinstance(target, Json),
        stretched=stretched,
        nulls=nulls.pop() if len(nulls) == 1 else "both",
        typed=typed,
    )


def _is_stretched(narrow: Feature, wide: Feature, typed: bool) -> bool:
    """Whether the values themselves will not show that they were of the narrower type."""
    if narrow in (wide, NULL) or (narrow, wide) == _INT_AMONG_FLOATS:
        return False
    if isinstance(wide, Json):
        return typed  # which keeps Python's types, and not Arrow's
    if isinstance(narrow, dict) and isinstance(wide, dict):
        return any(_is_stretched(inner, wide[key], typed) for key, inner in narrow.items())
    item, wide_item = item_feature(narrow), item_feature(wide)
    return item is None or wide_item is None or _is_stretched(item, wide_item, typed)


def _blurs(source: Feature, target: Feature) -> bool:
    """Whether values of one type read back as other Python values when stored in another."""
    if source in (target, NULL) or isinstance(target, Json):
        return False
    if isinstance(source, dict) and isinstance(target, dict):
        return source.keys() != target.keys() or any(_blurs(source[k], target[k]) for k in source)
    item, target_item = item_feature(source), item_feature(target)
    if item is not None and target_item is not None:
        return _blurs(item, target_item)
    ours, theirs = storage_type(source), storage_type(target)
    if pa.types.is_floating(ours) and pa.types.is_floating(theirs):
        return bool(theirs.bit_width < ours.bit_width)
    both_text = ours in TEXT_TYPES and theirs in TEXT_TYPES
    both_whole = pa.types.is_integer(ours) and pa.types.is_integer(theirs)
    return not (both_text or both_whole or ours.id == theirs.id)


def _disturbs(stored: Feature, target: Feature) -> bool:
    """Whether a change of type needs the original values, where the stored ones are inexact."""
    if stored in (target, NULL):
        return False
    if isinstance(stored, dict) and isinstance(target, dict):
        return any(key not in target or _disturbs(stored[key], target[key]) for key in stored)
    item, target_item = item_feature(stored), item_feature(target)
    if item is not None and target_item is not None:
        return _disturbs(item, target_item)
    whole = pa.types.is_integer(storage_type(stored)) and not isinstance(stored, ClassLabel)
    return not (whole and storage_type(target) in NUMPY_DTYPES)
