"""Streams are their objects. Before one is handed out, they learn to work with our features."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from maponce._arrow.features import BY_NAME, Audio, FeatureType
from maponce._arrow.schema import Features
from maponce._ops.bridging.vocabulary import library, their_features


def streaming_library(purpose: str = "Streaming") -> Any:
    """Import `datasets`, ready to make streams. If it is missing, the error names `purpose`."""
    datasets = library(purpose)
    _introduce(datasets)
    return datasets


@functools.cache
def _introduce(datasets: Any) -> None:
    # `isinstance(stream.features["label"], maponce.ClassLabel)`
    for name, ours in {**BY_NAME, "Features": Features}.items():
        if hasattr(datasets, name):
            ours.register(getattr(datasets, name))
    # A subclass would not do: each of their methods returns the base class.
    for name, member in list(vars(datasets.IterableDataset).items()):
        function = member.__func__ if isinstance(member, staticmethod) else member
        if inspect.isfunction(function) and (wrapper := _translating(function)):
            is_static = member is not function
            setattr(datasets.IterableDataset, name, staticmethod(wrapper) if is_static else wrapper)


def _translating(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """Wrap a function that takes features. Return None for any other."""
    signature = inspect.signature(function)
    if not (names := signature.parameters.keys() & {"feature", "features"}):
        return None

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        for name in names & call.arguments.keys():
            call.arguments[name] = _translated(call.arguments[name])
        return function(*call.args, **call.kwargs)

    return wrapper


def _translated(value: Any) -> Any:
    """Replace our features, at any depth, and leave theirs as they are."""
    if isinstance(value, dict):
        kind = library().Features if isinstance(value, Features) else dict
        return kind({name: _translated(inner) for name, inner in value.items()})
    if isinstance(value, list):
        return list(map(_translated, value))
    # Our `Audio` decodes for them as it is, and so gives arrays, with no need of torchcodec.
    is_ours = FeatureType in type(value).__mro__ and type(value) is not Audio
    return their_features({"": value})[""] if is_ours else value
