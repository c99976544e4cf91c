"""The methods of `datasets.Dataset` that the switch replaces."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeAlias

from maponce._config import cache_root
from maponce._ops import upkeep
from maponce._ops.bridging import from_hf, origins_of
from maponce._store.annexes import Annex
from maponce._store.layout import Cache
from maponce._switch.versions import check_version

Method: TypeAlias = Callable[..., Any]


def replace_methods(datasets: Any) -> None:
    """Replace them, unless that has been done."""
    check_version(datasets)
    kind = datasets.Dataset
    if vars(kind).get("_maps_through_maponce"):
        return
    kind._maps_through_maponce = True
    kind.map = _through_maponce("map", kind.map)
    kind.filter = _through_maponce("filter", kind.filter)
    kind.cleanup_cache_files = _cleaning_ours_too(kind.cleanup_cache_files)
    kind._get_cache_file_path = _outside_our_runs(kind._get_cache_file_path)


def _through_maponce(operation: Literal["map", "filter"], original: Method) -> Method:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        from maponce._switch import calls  # which imports `datasets`

        theirs = functools.partial(original, *args, **kwargs)
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError:
            given = None
        if given is None or _is_their_own(given.get("function")):
            return theirs()
        return calls.Call(operation, signature, given).run(theirs)

    return method


def _is_their_own(function: Any) -> bool:
    """Whether no code of the program's is mapped: `cast` and `flatten_indices` call `map` too."""
    while isinstance(function, functools.partial):
        function = function.func
    return function is None or str(getattr(function, "__module__", "")).startswith("datasets.")


def _outside_our_runs(original: Method) -> Method:
    """They put what they derive from a dataset beside its first file, which may now be a shard."""

    @functools.wraps(original)
    def method(self: Any, fingerprint: str) -> Any:
        path, cache = original(self, fingerprint), Cache(cache_root())
        if not Path(path).is_relative_to(cache.base):
            return path
        return Annex.lend_path(cache, fingerprint, origins_of(self))

    return method


def _cleaning_ours_too(original: Method) -> Method:
    """They empty the folder of the first file, which must not be one of our runs."""

    @functools.wraps(original)
    def method(self: Any) -> Any:
        if not (files := self.cache_files):
            return 0
        subject = from_hf(self.with_format(None), cache_root())
        is_ours = Path(files[0]["filename"]).is_relative_to(subject.cache.root)
        return upkeep.remove_unused_relatives(subject) + (0 if is_ours else original(self))

    return method
