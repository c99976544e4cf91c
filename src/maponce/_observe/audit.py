"""Hear which files Python code opens, through an audit hook."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

from maponce._digest import READ_EVENT
from maponce._observe import charging
from maponce._observe.charging import Charge


class Listener(Protocol):
    """Receives the events that are charged to its account."""

    def read(self, path: str, charge: Charge) -> None: ...
    def may_write(self, path: str, charge: Charge) -> None: ...
    def wrote(self, path: str) -> None: ...
    def listed(self, path: str, charge: Charge) -> None: ...
    def made_folder(self, path: str) -> None: ...
    def unpickled(self, module: str, charge: Charge) -> None: ...


@functools.cache
def install() -> None:
    """A hook can never be removed, so it is added only once some function has to run."""
    sys.addaudithook(_hook)
    charging.follow_new_threads()


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if charging.entered and event in _EVENTS:
        for charge in charging.charges(sys._getframe(1)):
            _EVENTS[event](charge.account.listener, charge, *arguments)


def _path(given: object) -> str | None:
    if not isinstance(given, str | bytes | os.PathLike):
        return None  # a descriptor: its path was reported when it was opened
    path = os.fsdecode(given)
    return path if path and "\0" not in path else None


def _open(listener: Listener, charge: Charge, file: object, _mode: object, flags: int) -> None:
    if (path := _path(file)) is None:
        return
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        if charge.is_certain:  # a write takes a file off the inputs
            listener.wrote(path)
    elif flags & os.O_RDWR:
        listener.may_write(path, charge)
    else:
        listener.read(path, charge)


def _list(listener: Listener, charge: Charge, folder: object) -> None:
    if path := _path("." if folder is None else folder):
        listener.listed(path, charge)


def _change(count: int) -> Callable[..., None]:
    """Make a handler for an event whose first `count` arguments are paths that it changes."""

    def heard(listener: Listener, charge: Charge, *arguments: object) -> None:
        is_relative_to_a_descriptor = any(each != -1 for each in arguments[count:])
        for path in filter(None, map(_path, arguments[:count])):
            if charge.is_certain and (os.path.isabs(path) or not is_relative_to_a_descriptor):
                listener.wrote(path)

    return heard


def _make_folder(listener: Listener, charge: Charge, folder: object, *_: object) -> None:
    if charge.is_certain and (path := _path(folder)) and not os.path.exists(path):
        listener.made_folder(path)


def _hand_over(listener: Listener, charge: Charge, *arguments: object) -> None:
    """Count a database, a shared library or the files in a command as read by native code."""
    for argument in arguments[:2]:
        for word in argument if isinstance(argument, list | tuple) else [argument]:
            if path := _path(word):
                path = path.removeprefix("file:").partition("?")[0]
                for candidate in filter(os.path.isfile, (path, *path.split(), f"{path}-wal")):
                    listener.read(candidate, charge)


def _unpickle(listener: Listener, charge: Charge, module: str, _name: str) -> None:
    listener.unpickled(module, charge)


def _glob(listener: Listener, charge: Charge, *parts: object) -> None:
    """Report a pattern such as `runs/*/result.json`, whose last name no listing would show."""
    pattern = os.path.join("", *filter(None, map(_path, parts)))
    if (
        "*" in os.path.dirname(pattern)
        and "*" not in os.path.basename(pattern)
        and "**" not in pattern
    ):
        listener.listed(pattern, charge)


def _read(listener: Listener, charge: Charge, path: str | os.PathLike[str]) -> None:
    is_listing = os.path.isdir(path) or ("*" in os.fspath(path) and not os.path.exists(path))
    (listener.listed if is_listing else listener.read)(os.fspath(path), charge)


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.listdir": _list,
    "os.scandir": _list,
    "pathlib.Path.glob": _glob,
    "glob.glob/2": lambda listener, charge, pattern, _deep, root, _descriptor: _glob(
        listener, charge, root, pattern
    ),
    "os.mkdir": _make_folder,
    "os.remove": _change(1),
    "os.rename": _change(2),
    "sqlite3.connect": _hand_over,
    "pickle.find_class": _unpickle,
    "ctypes.dlopen": _hand_over,
    "subprocess.Popen": _hand_over,
    "os.system": _hand_over,
    READ_EVENT: _read,
}
