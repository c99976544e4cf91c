"""Features, as each version of `datasets` spells them."""

from collections.abc import Mapping
from typing import Any

from maponce._arrow.features import Feature, LargeList, List, to_json
from maponce._arrow.schema import Features
from maponce._extras import require
from maponce.exceptions import UnsupportedError


def library(purpose: str = "This") -> Any:
    """Import `datasets`. If it is missing, the error says that `purpose` needs it."""
    return require("datasets", purpose)


def our_features(features: Mapping[str, Any]) -> Features:
    """Translate their features. One that maponce lacks, such as a video, is seen as stored."""
    return Features.from_arrow_schema(library().Features(features).arrow_schema)


def their_features(features: Mapping[str, Any]) -> Any:
    """Translate features of any spelling.

    Raises:
        UnsupportedError: The installed version lacks one of them.
    """
    return library().Features({name: _theirs(kind) for name, kind in Features(features).items()})


def _theirs(feature: Feature) -> Any:
    datasets = library()
    if isinstance(feature, dict):
        return {name: _theirs(inner) for name, inner in feature.items()}
    if isinstance(feature, LargeList):
        return datasets.LargeList(_theirs(feature.feature))
    if isinstance(feature, List):
        item = _theirs(feature.feature)
        if hasattr(datasets, "List"):
            return datasets.List(item, feature.length)
        # Before version 4, a Sequence of a dict means a dict of lists.
        is_plain_list = isinstance(item, dict | list) and feature.length == -1
        return [item] if is_plain_list else datasets.Sequence(item, feature.length)
    if not hasattr(datasets, feature._type):
        raise UnsupportedError(
            f"datasets {datasets.__version__} has no {feature._type} feature: "
            "upgrade it, or cast the column"
        )
    return datasets.Features.from_dict({"": to_json(feature)})[""]
