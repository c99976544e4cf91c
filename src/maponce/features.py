"""Feature types, at the path where `datasets` has them."""

from maponce._arrow.features import (
    Array2D,
    Array3D,
    Array4D,
    Array5D,
    Audio,
    ClassLabel,
    Image,
    Json,
    LargeList,
    List,
    Sequence,
    Value,
)
from maponce._arrow.schema import Features

__all__ = [
    "Array2D",
    "Array3D",
    "Array4D",
    "Array5D",
    "Audio",
    "ClassLabel",
    "Features",
    "Image",
    "Json",
    "LargeList",
    "List",
    "Sequence",
    "Value",
]
