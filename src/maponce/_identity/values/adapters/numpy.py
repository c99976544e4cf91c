"""NumPy. An array is its type, shape and values, however they lie in memory."""

import os
from typing import Any

import numpy as np

from maponce._digest import Hash
from maponce._identity.values import restore
from maponce._identity.values.adapters import without
from maponce._identity.values.registry import Content, Fields, HeldPath, Rule, nothing

_COPY_BYTES = 1 << 24
# A read-only mapping larger than this counts as its file, whose digest is remembered by stat.
_MAPPED_BYTES = 1 << 28
_GLOBAL_GENERATOR = restore.installed, ("numpy.random", "rand.__self__")
_subclass_attributes = without("_mmap", "filename", "offset", "mode")


def _array_identity(array: Any) -> object:
    if window := _file_window(array):
        return HeldPath(window[0]), window[1:]
    plain = np.ndarray.view(array, np.ndarray)
    extras = _subclass_attributes(array) if type(array) is not np.ndarray else None
    if plain.dtype.hasobject:
        return plain.dtype, plain.shape, plain.ravel().tolist(), extras
    if plain.dtype.kind == "U" and plain.size <= 64:
        return plain.dtype, plain.shape, plain.tolist(), extras  # they may be paths
    return plain.dtype, plain.shape, Content(lambda: values_digest(plain)), extras


def values_digest(array: Any) -> str:
    state = Hash()
    if array.dtype.names:  # the padding between fields holds whatever was in memory
        for name in array.dtype.names:
            state.update(values_digest(array[name]).encode())
    elif array.flags.c_contiguous:
        state.update(array.reshape(-1).view(np.uint8) if array.nbytes else b"")
    else:
        step = max(1, _COPY_BYTES * len(array) // array.nbytes)
        for start in range(0, len(array), step):
            state.update(array[start : start + step].tobytes())
    return state.hexdigest()


def _file_window(array: Any) -> tuple[str, Any, str, int, tuple[int, ...], str] | None:
    """The arguments that map a large read-only array again, if it is a whole mapping."""
    if type(array) is not np.memmap or array.mode != "r" or array.nbytes < _MAPPED_BYTES:
        return None
    if isinstance(array.base, np.ndarray) or not array.filename:
        return None
    order = "C" if array.flags.c_contiguous else "F"
    return os.fspath(array.filename), array.dtype, "r", array.offset, array.shape, order


def _reduce_array(array: Any) -> Any:
    return (np.memmap, window) if (window := _file_window(array)) else NotImplemented


def _array_state(array: Any) -> object:
    return None if getattr(array, "mode", None) == "r" else _array_identity(array)


def _masked_identity(array: Any) -> object:
    # Asking the array for its fill value would store the default in it.
    fill = np.ma.default_fill_value(array) if array._fill_value is None else array._fill_value
    return array.data, np.ma.getmaskarray(array), np.asarray(fill).tolist(), array.hardmask


def _scalar_identity(scalar: Any) -> object:
    return np.asarray(scalar) if type(scalar) is np.void else (scalar.dtype.str, scalar.tobytes())


def _is_global(generator: object) -> bool:
    return generator is np.random.rand.__self__  # type: ignore[attr-defined]


RULES: dict[type | str, Rule] = {
    np.ndarray: Rule(_array_identity, _array_state, _reduce_array),
    "numpy.ma.MaskedArray": Rule(_masked_identity, _masked_identity),
    np.dtype: Rule(lambda dtype: (repr(dtype), dtype.metadata), nothing),
    np.generic: Rule(_scalar_identity),
    np.vectorize: Rule(without("_ufunc", "__")),
    "numpy.random.BitGenerator": Rule(
        lambda bits: Fields({"state": bits.state, "seed": getattr(bits.seed_seq, "state", None)})
    ),
    "numpy.random.RandomState": Rule(
        lambda generator: None if _is_global(generator) else generator.get_state(legacy=False),
        reduce=lambda generator: _GLOBAL_GENERATOR if _is_global(generator) else NotImplemented,
    ),
}
