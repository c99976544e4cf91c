"""A mode of the process or thread, which a library keeps in native code or out of reach."""

from collections.abc import Callable
from typing import Any, NamedTuple

NO_ROW = ()  # for `counts_with`: the mode holds in workers, and is in no fingerprint


class Mode(NamedTuple):
    """How to read one mode from its module, and how to set it in a worker."""

    name: str
    module: str
    read: Callable[[Any], Any]  # gives a false value for the default, as if it were not imported
    write: Callable[[Any, Any], object]
    setters: tuple[str, ...]  # the calls that it covers, by the start of their dotted names
    counts_with: tuple[str, ...] | None = None  # if given, only for code that has such a name
    is_per_thread: bool = False


def unlike(defaults: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in now.items() if value != defaults.get(name, value)}
