"""Hear what Python code does, through an audit hook, and tell the logs of the right map."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from maponce._digest import READ_EVENT
from maponce._observe import facts
from maponce._observe.events import charging, taps
from maponce._observe.events.askers import (
    Asker,
    asker_of,
    is_called_from,
    is_cleaning_up,
    is_installed,
)
from maponce._observe.events.charging import Charge, stack
from maponce._observe.files.log import FileLog
from maponce._observe.files.programs import Command
from maponce._observe.files.sources import Sources, source_of
from maponce._observe.surroundings import FactLog
from maponce._platform import pattern

# These list folders to find modules, not data.
_SEARCHERS = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources", "zipimport")
_OWN_LISTERS = ("maponce._identity", "maponce._observe")
# The functions of `os.path` and `pathlib` that do no more than `os.stat`.
_QUESTIONS = frozenset(
    {"stat", "exists", "isfile", "isdir", "is_file", "is_dir", "getsize", "getmtime", "getctime"}
)
_WORD = pattern(r"[^\s=]+")  # of a command, in which `--rules=a.sed` names a file


class Listener(NamedTuple):
    """The logs of one run."""

    files: FileLog
    sources: Sources
    facts: FactLog


class _Flag(threading.local):
    is_set = False


_in_hook = _Flag()


@functools.cache
def install() -> None:
    """A hook can never be removed, so it is added only once some function has to run."""
    sys.addaudithook(_hook)
    charging.follow_new_threads()
    taps.tap_environment()


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and charging.is_listening() and not _in_hook.is_set:
        _in_hook.is_set = True  # the logs look at files and variables themselves
        try:
            frame = sys._getframe(1)
            for charge in () if is_cleaning_up(frame) else charging.charges(frame):
                _EVENTS[event](charge.account.listener, charge, *arguments)
        finally:
            _in_hook.is_set = False


def _path(listener: Listener, given: object) -> str | None:
    if not isinstance(given, str | bytes | os.PathLike):
        return None  # a descriptor: its path was reported when it was opened
    path = os.fsdecode(given)
    return listener.files.project.spelling_of(path) if path and "\0" not in path else None


def _open(listener: Listener, charge: Charge, file: object, _mode: object, flags: int) -> None:
    if (path := _path(listener, file)) is None:
        return
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        if charge.is_certain:  # a write takes a file off the inputs
            listener.files.wrote(path)
    elif flags & os.O_RDWR:
        listener.files.may_write(path, charge)
    elif is_installed(path):
        if not any(part in path for part in (".dist-info", ".egg-info")):
            listener.facts.installed_file(source_of(path), charge.frame)
    elif path.endswith((".py", ".pyc")):
        listener.sources.opened(source_of(path), charge)
    else:
        listener.files.read(path, charge)


def _stat(listener: Listener, charge: Charge, file: object) -> None:
    for frame in stack(charge.frame.f_back):
        asker = asker_of(frame, standard=True)
        if asker is not Asker.STANDARD or frame.f_code.co_name not in _QUESTIONS:
            if (
                asker in (Asker.USER, Asker.LIBRARY)
                and (path := _path(listener, file))
                and path.isprintable()
            ):
                listener.files.tested(path, charge._replace(frame=frame), asker)
            return


def _list(listener: Listener, charge: Charge, folder: object) -> None:
    is_ours = str(charge.frame.f_globals.get("__package__")).startswith(_OWN_LISTERS)
    is_search = is_ours or is_called_from(charge.frame, _SEARCHERS, 3)
    if not is_search and (path := _path(listener, "." if folder is None else folder)):
        listener.files.listed(path, charge)


def _change(count: int) -> Callable[..., None]:
    """Make a handler for an event whose first `count` arguments are paths that it changes."""

    def heard(listener: Listener, charge: Charge, *arguments: object) -> None:
        is_relative_to_a_descriptor = any(each != -1 for each in arguments[count:])
        for path in (_path(listener, given) for given in arguments[:count]):
            if (
                path
                and charge.is_certain
                and (os.path.isabs(path) or not is_relative_to_a_descriptor)
            ):
                listener.files.wrote(path, is_removal=count == 1)

    return heard


def _make_folder(listener: Listener, charge: Charge, folder: object, *_: object) -> None:
    if charge.is_certain and (path := _path(listener, folder)) and not os.path.exists(path):
        listener.files.made_folder(path)


def _hand_over(listener: Listener, charge: Charge, *arguments: object) -> None:
    """Count a database, a shared library or the files in a command as read by native code."""
    for argument in arguments[:2]:
        for word in argument if isinstance(argument, list | tuple) else [argument]:
            if path := _path(listener, word):
                path = path.removeprefix("file:").partition("?")[0]
                for candidate in filter(
                    os.path.isfile, (path, *_WORD.findall(path), f"{path}-wal")
                ):
                    listener.files.read(candidate, charge)


def _start_program(listener: Listener, charge: Charge, *arguments: Any) -> None:
    _hand_over(listener, charge, *arguments)
    if asker_of(charge.frame) is Asker.USER:
        command = Command.of(*(arguments[1:] or arguments))
        listener.files.ran(command, charge)
        listener.facts.child_process(command.programs(), charge.frame)


def _read_link(listener: Listener, charge: Charge, link: object) -> None:
    is_the_users = asker_of(charge.frame.f_back) is Asker.USER
    if is_the_users and (path := _path(listener, link)) and listener.files.counts(path):
        listener.files.followed(path)


def _unpickle(listener: Listener, charge: Charge, module: str, _name: str) -> None:
    listener.sources.unpickled(module, charge)


def _glob(listener: Listener, charge: Charge, *parts: object) -> None:
    """Report a pattern such as `runs/*/result.json`, whose last name no listing would show."""
    whole = os.path.join("", *filter(None, map(functools.partial(_path, listener), parts)))
    folder, name = os.path.split(whole)
    if "*" in folder and "*" not in name and "**" not in whole:
        listener.files.listed(whole, charge)


def _read(listener: Listener, charge: Charge, path: str | os.PathLike[str]) -> None:
    if facts.is_fact(key := os.fspath(path)):
        listener.facts.note(key, charge.frame)
        return
    is_listing = os.path.isdir(path) or ("*" in os.fspath(path) and not os.path.exists(path))
    (listener.files.listed if is_listing else listener.files.read)(os.fspath(path), charge)


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _open,
    "os.listdir": _list,
    "os.scandir": _list,
    "pathlib.Path.glob": _glob,
    "glob.glob/2": lambda listener, charge, name, _deep, root, _descriptor: _glob(
        listener, charge, root, name
    ),
    "os.mkdir": _make_folder,
    "os.remove": _change(1),
    "os.rename": _change(2),
    "sqlite3.connect": _hand_over,
    "pickle.find_class": _unpickle,
    "ctypes.dlopen": _hand_over,
    "subprocess.Popen": _start_program,
    "os.system": _start_program,
    READ_EVENT: _read,
    taps.STAT: _stat,
    taps.LINK: _read_link,
    taps.VARIABLE: lambda listener, charge, name: listener.facts.variable(name, charge.frame),
    taps.SWEEP: lambda listener, charge: listener.facts.sweep(charge.frame),
    taps.ARGUMENTS: lambda listener, charge: listener.facts.arguments(charge.frame),
}
