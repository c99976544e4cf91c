"""The type that some of a portion's rows would have had by themselves.

Mostly the cells show it. Where they do not, as when 7 and 7.0 were both stored as 7.0, there is a
floor and a ceiling, and the rows must run again unless their neighbours make the two agree.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from maponce._arrow import buffers
from maponce._arrow.convert import MisfitError, Mode, convert, narrow_tokens
from maponce._arrow.decode import decode
from maponce._arrow.features import NULL, Feature, Json, List, storage_type
from maponce._arrow.infer import Encoded
from maponce._arrow.portion import Portion
from maponce._arrow.traits import holds_media, leaves


def ceiling(name: str, portion: Portion, preferred: "Feature | None", merge_keys: bool) -> Portion:
    """Describe anew a portion whose array has been cut down to some of its rows."""
    array, stored = portion.array, portion.stored
    if portion.own is None:  # it is read off the values anyway
        return portion
    if portion.exact and Json() in leaves(stored) and not holds_media(stored):
        anew = Portion.encode(name, decode(array, stored), preferred, merge_keys)
        return replace(anew, nulls=portion.nulls)
    own = _shown(array, stored, portion.own, trust="all")
    portion = replace(portion, own=own)
    if portion.fits:
        return portion
    if preferred is not None and _fits(array, stored, preferred):
        return replace(portion, fits=True)
    if own == stored and portion.exact:
        return replace(portion, own=narrow_tokens(name, Encoded(array, stored)).feature)
    return portion


def floor(portion: Portion) -> Portion:
    """The narrowest that such a portion may be. It is the portion itself if there is no doubt."""
    if portion.own is None or (portion.exact and not portion.stretched):
        return portion
    trust = "nothing" if portion.stretched else "fractions"
    own = _shown(portion.array, portion.stored, portion.own, trust)
    return portion if own == portion.own else replace(portion, own=own, fits=True)


def _fits(array: pa.Array, stored: Feature, preferred: Feature) -> bool:
    if holds_media(preferred) or Json() in leaves(preferred):  # anything can be made into these
        return bool(array.null_count == len(array))
    try:
        convert(array, stored, preferred, Mode.FIT)
    except (MisfitError, TypeError):
        return False
    return True


def _shown(array: pa.Array, stored: Feature, own: Feature, trust: str) -> Feature:
    """The part of `own` that the cells bear witness to.

    With `trust="all"` every value does. With `"fractions"` a float does only if it is not whole,
    and with `"nothing"` no number or time does.
    """
    if array.null_count == len(array):
        return NULL
    if isinstance(own, dict) and isinstance(stored, dict):
        fields = dict(zip(stored, array.flatten(), strict=True))
        shown = {key: _shown(fields[key], stored[key], inner, trust) for key, inner in own.items()}
        # Where dicts had differing keys, a field of nulls may never have been there.
        return {key: inner for key, inner in shown.items() if trust == "all" or inner != NULL}
    if isinstance(own, List) and own.length < 0 and isinstance(stored, List):
        return List(_shown(buffers.items_of(array)[1], stored.feature, own.feature, trust))
    kind = storage_type(own)
    is_number = kind in buffers.NUMPY_DTYPES or pa.types.is_decimal(kind)
    if trust == "nothing" and (is_number or pa.types.is_timestamp(kind)):
        return NULL
    if trust == "fractions" and pa.types.is_floating(kind) and pa.types.is_floating(array.type):
        numbers, valid = buffers.to_numpy(array), buffers.validity(array)
        numbers = numbers if valid is None else numbers[valid]
        return own if (~np.isfinite(numbers) | (numbers != np.floor(numbers))).any() else NULL
    return own
