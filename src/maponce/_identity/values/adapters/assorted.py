"""Libraries that need a rule or two."""

import importlib
from types import FunctionType
from typing import Any

from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.objects import attributes_of
from maponce._identity.values.adapters import without
from maponce._identity.values.registry import Fields, Rule, nothing

_GENERATORS = ("random_generator", "py_random")
_LEFT_BY_A_CALL = ("params", "_images_was_list", "_masks_was_list")
# These draw only to compare with `p`.
_FRAMES = ("BasicTransform", "BaseCompose", "Compose", "Sequential")


def _augmentation_identity(step: Any) -> Fields:
    """Every step has generators, seeded by chance. They count only if they can change an image."""
    own_methods = (
        member
        for cls in type(step).__mro__
        if cls.__name__ not in _FRAMES or not cls.__module__.startswith("albumentations.")
        for member in vars(cls).values()
        if type(member) is FunctionType
    )
    names = (name for method in own_methods for name in usage_of(method.__code__).names)
    draws = step.p not in (0, 1) or any(name in _GENERATORS for name in names)
    left_out = _LEFT_BY_A_CALL if draws else (*_LEFT_BY_A_CALL, *_GENERATORS)
    values = {key: item for key, item in attributes_of(step).items() if key not in left_out}
    return Fields(values | {"_key2func": sorted(values.get("_key2func", ()))})  # made from a set


def _precision(geometry: Any) -> float:
    """The grid that a shape's operations snap to, which its pickle lacks."""
    return float(importlib.import_module("shapely").get_precision(geometry))


def _reduce_geometry(geometry: Any) -> Any:
    return _new_geometry, (*geometry.__reduce__()[:2], _precision(geometry))


def _new_geometry(make: Any, arguments: tuple[object, ...], grid: float) -> object:
    shapely, made = importlib.import_module("shapely"), make(*arguments)
    return shapely.set_precision(made, grid, mode="pointwise") if grid else made


RULES: dict[type | str, Rule] = {
    "pydantic._internal._decorators.Decorator": Rule(without("cls_ref")),  # holds an address
    "pydantic.TypeAdapter": Rule(lambda adapter: (adapter._type, adapter._config), nothing),
    "pydantic.SecretStr": Rule(lambda secret: secret.get_secret_value()),  # whole, to be masked
    "regex.Pattern": Rule(
        lambda pattern: (pattern.pattern, pattern.flags, pattern.named_lists), nothing
    ),
    "shapely.Geometry": Rule(lambda shape: _reduce_geometry(shape)[1], nothing, _reduce_geometry),
    "sklearn.base.BaseEstimator": Rule(without("_stop_words_id")),  # an address
    "scipy.sparse._base._spbase": Rule(without("_has_sorted_indices", "_has_canonical_format")),
    "albumentations.BasicTransform": Rule(_augmentation_identity),
    "albumentations.BaseCompose": Rule(_augmentation_identity),
    "albumentations.core.utils.DataProcessor": Rule(without("is_sequence_input", "label_manager")),
}
