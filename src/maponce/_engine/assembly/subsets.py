"""The type that some of a portion's rows would have had by themselves.

Mostly the cells show it. Where they do not, as when 7 and 7.0 were both stored as 7.0, there is a
floor and a ceiling, and the rows must run again unless their neighbours make the two agree.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.admission import feature_of
from maponce._arrow.convert import MisfitError, Mode, convert, narrow_tokens
from maponce._arrow.decode import decode
from maponce._arrow.features import NULL, Feature, Json, List, storage_type
from maponce._arrow.infer import Encoded, infer
from maponce._arrow.portion import Portion
from maponce._arrow.traits import holds_media, leaves
from maponce._arrow.unify import fits_json

# Takes the cells of one leaf, their stored type and their own. Returns the type that they show.
_Witness = Callable[[pa.Array, Feature, Feature], Feature]


def ceiling(name: str, portion: Portion, preferred: "Feature | None", merge_keys: bool) -> Portion:
    """Describe anew a portion whose array has been cut down to some of its rows."""
    array, stored = portion.array, portion.stored
    if portion.own is None:  # it is read off the values anyway
        return portion
    if portion.typed:
        if portion.own != feature_of(storage_type(portion.own)):  # a schema said more, as of labels
            return portion
    elif portion.exact and Json() in leaves(stored) and not holds_media(stored):
        anew = Portion.encode(name, decode(array, stored), preferred, merge_keys)
        return replace(anew, nulls=portion.nulls)
    else:
        witness = partial(_json_anew, merge_keys=merge_keys)
        portion = replace(portion, own=_shown(array, stored, portion.own, witness))
    if portion.fits:
        return portion
    if preferred is not None and _fits(array, stored, preferred):
        return replace(portion, fits=True)
    if portion.own == stored and portion.exact:
        return replace(portion, own=narrow_tokens(name, Encoded(array, stored)).feature)
    return portion


def floor(portion: Portion, merge_keys: bool) -> Portion:
    """The narrowest that such a portion may be. It is the portion itself if there is no doubt."""
    # The type of an Arrow column may have been declared, or inferred from rows that are now gone.
    if portion.own is None or (portion.exact and not portion.stretched and not portion.typed):
        return portion
    witness = _no_numbers if portion.stretched else _any_value if portion.exact else _only_fractions
    own = _shown(portion.array, portion.stored, portion.own, witness)
    if not portion.exact and (merge_keys or not fits_json(portion.own)):
        own = _without_null_fields(own)
    return portion if own == portion.own else replace(portion, own=own, fits=True)


def _without_null_fields(feature: Feature) -> Feature:
    """Where dicts with differing keys were merged, a field of nulls may never have been there."""
    if isinstance(feature, dict):
        return {key: _without_null_fields(one) for key, one in feature.items() if one != NULL}
    if isinstance(feature, List):
        return List(_without_null_fields(feature.feature), feature.length)
    return feature


def _fits(array: pa.Array, stored: Feature, preferred: Feature) -> bool:
    if holds_media(preferred) or Json() in leaves(preferred):  # anything can be made into these
        return bool(array.null_count == len(array))
    try:
        convert(array, stored, preferred, Mode.FIT)
    except (MisfitError, TypeError):
        return False
    return True


def _shown(array: pa.Array, stored: Feature, own: Feature, witness: _Witness) -> Feature:
    """The part of `own` that the cells bear witness to. Nulls show nothing."""
    if array.null_count == len(array):
        return NULL
    if isinstance(own, dict) and isinstance(stored, dict):
        fields = dict(zip(stored, array.flatten(), strict=True))
        return {key: _shown(fields[key], stored[key], one, witness) for key, one in own.items()}
    if isinstance(own, List) and own.length < 0 and isinstance(stored, List):
        return List(_shown(buffers.items_of(array)[1], stored.feature, own.feature, witness))
    return witness(array, stored, own)


def _any_value(array: pa.Array, stored: Feature, own: Feature) -> Feature:
    return own


def _json_anew(array: pa.Array, stored: Feature, own: Feature, *, merge_keys: bool) -> Feature:
    """`Json` cells read back as they were given, even beside fields that do not."""
    return infer(decode(array, stored), merge_keys=merge_keys).feature if stored == Json() else own


def _only_fractions(array: pa.Array, stored: Feature, own: Feature) -> Feature:
    """A whole float may have been an int."""
    if not (pa.types.is_floating(storage_type(own)) and pa.types.is_floating(array.type)):
        return own
    numbers = buffers.present_numbers(array)
    return own if (~np.isfinite(numbers) | (numbers != np.floor(numbers))).any() else NULL


def _no_numbers(array: pa.Array, stored: Feature, own: Feature) -> Feature:
    """A number may have been of any width, and a time of any zone."""
    kind = storage_type(own)
    is_number = kind in buffers.NUMPY_DTYPES or pa.types.is_decimal(kind)
    return NULL if is_number or pa.types.is_timestamp(kind) or own == Json() else own
