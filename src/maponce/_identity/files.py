"""The files that a run depends on: those held or read, less those that it writes."""

import inspect
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any
from weakref import WeakKeyDictionary

from maponce._digest import FileStat, stat_of
from maponce._identity import objects
from maponce._identity.distributions import SITE_FOLDERS
from maponce._identity.held_files import (
    declared_paths,
    held_paths,
    mode_of,
)
from maponce._identity.origin import OWN_FOLDER, STANDARD_LIBRARY
from maponce._identity.reach import Reach
from maponce._identity.usage import usage_of
from maponce._platform import open_for_writing

# Past this many, each row names a file of its own, and checking them all would make hits slow.
MAX_FILES = 1000

_SYSTEM = (
    *("/proc/", "/sys/", "/etc/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/usr/lib", "/usr/bin/"),
    *("/usr/share/zoneinfo/", "/usr/share/locale/", "/usr/share/fonts/", "/usr/include/"),
    *("/System/", "/private/etc/", STANDARD_LIBRARY, OWN_FOLDER, sys.executable),
)
_LIBRARY_FOLDERS = (
    *(f"{os.sep}{name}{os.sep}" for name in (*SITE_FOLDERS, ".triton")),
    *("torchinductor_", ".dist-info", ".egg-info"),
)
# These list folders to find modules, not data.
_SEARCHERS = ("importlib", "_frozen_importlib", "pkgutil", "pkg_resources", "zipimport")
# Formats that libraries open from native code, given only their folder.
_NATIVE_SUFFIXES = (
    *(".safetensors", ".parquet", ".arrow", ".onnx", ".gguf", ".model", ".bin", ".h5"),
    "tokenizer.json",
)
_MAX_OUTPUTS = 100_000

# What each function that keeps its result has read. It will not read it again in a later map.
_read_once: WeakKeyDictionary[CodeType, dict[str, FileStat | None]] = WeakKeyDictionary()


class FileLog:
    """Paths are kept as they were spelled, and compared in their absolute form."""

    def __init__(self, reach: Reach, unwatched: Sequence[str], max_files: int) -> None:
        self._max_files = max_files
        ignored = (
            os.path.abspath(os.path.expanduser(path)) for path in (*unwatched, *reach.ignored())
        )
        self._unwatched = tuple(path + os.sep for path in ignored)
        self._keepers = _keepers(reach)
        self._reads_source = not reach.mentions.isdisjoint(("getsource", "getsourcelines"))
        files, folders = held_paths(reach)
        self._held = {path: stat_of(path) for path in files[:max_files] if self._counts(path)}
        self._folders = {
            os.path.abspath(path) + os.sep: path for path in folders if self._counts(path)
        }
        self._declared = {path: stat_of(path) for path in declared_paths(reach)}
        self._held.update(read_earlier(reach))
        self._read: dict[str, FileStat | None] = {}
        self._listed: dict[str, FileStat | None] = {}
        self._implied: dict[str, FileStat | None] = {}
        self._writable: set[str] = set()
        logs = open_for_writing() if any(self._held.values()) else set()
        self._written = {
            os.path.abspath(path) for path in self._held if os.path.realpath(path) in logs
        }
        self._touched: set[str] = set()  # folders in which something was written
        self._made: set[str] = set()

    def read(self, path: str, caller: FrameType) -> None:
        if path.endswith((".py", ".pyc")):
            if not self._reads_source and _called_from(caller, ("linecache",), 4):
                return  # for a traceback or a warning
            path = _source_of(path)
        if path in self._read or len(self._read) >= self._max_files or not self._counts(path):
            return
        absolute = os.path.abspath(path)
        if self._is_output(absolute) or not stat.S_ISREG(mode_of(path) or stat.S_IFREG):
            return
        found = self._read[path] = stat_of(path)
        for code in self._keepers.intersection(frame.f_code for frame in _stack(caller)):
            _read_once.setdefault(code, {})[path] = found
        for inside in [prefix for prefix in self._folders if absolute.startswith(prefix)]:
            self._imply(self._folders.pop(inside, None))

    def may_write(self, path: str) -> None:
        if len(self._writable) < MAX_FILES:
            self._writable.add(path)
        self.read(path, sys._getframe())

    def wrote(self, path: str) -> None:
        if len(self._written) >= _MAX_OUTPUTS:
            return
        absolute = os.path.abspath(path)
        self._touched.add(os.path.dirname(absolute))
        earlier = self._read.get(path)
        # What it read before it wrote there did shape the rows.
        if (earlier is None or not earlier.size) and not self._is_output(absolute):
            self._written.add(absolute)

    def listed(self, path: str, caller: FrameType) -> None:
        if path in self._listed or len(self._listed) >= self._max_files or not self._counts(path):
            return
        if caller.f_globals is not globals() and not _called_from(caller, _SEARCHERS, 3):
            self._listed[path] = stat_of(path)
            self._imply(path)

    def made_folder(self, path: str) -> None:
        absolute = os.path.abspath(path)
        self._touched.add(os.path.dirname(absolute))
        self._made.add(absolute)

    def inputs_and_outputs(self) -> tuple[dict[str, FileStat | None], frozenset[str]]:
        for path in list(self._writable):
            if path in self._read and stat_of(path) != self._read[path]:
                self._written.add(os.path.abspath(path))
        implied = {
            path: found
            for path, found in self._implied.copy().items()
            if os.path.abspath(path) not in self._touched
        }
        seen = {**implied, **self._held, **self._declared, **self._listed, **self._read}
        outputs = {path for path in seen if self._is_output(os.path.abspath(path))}
        inputs = {path: found for path, found in seen.items() if path not in outputs}
        written = list(self._written)[:MAX_FILES]
        relative = (os.path.relpath(path) for path in written if path.startswith(os.getcwd()))
        return inputs, frozenset({*outputs, *written, *relative})

    def _imply(self, folder: str | None) -> None:
        """The function reads from this folder, perhaps by means that are not heard."""
        if folder is None or folder in self._implied or not os.path.isdir(folder):
            return
        self._implied[folder] = stat_of(folder)
        for name in _names_in(folder):
            if name.endswith(_NATIVE_SUFFIXES) and len(self._implied) < self._max_files:
                path = os.path.join(folder, name)
                self._implied[path] = stat_of(path)

    def _is_output(self, absolute: str) -> bool:
        if absolute in self._written:
            return True
        while self._made and (parent := os.path.dirname(absolute)) != absolute:
            if absolute in self._made:
                return True
            absolute = parent
        return False

    def _counts(self, path: str) -> bool:
        inside = os.path.abspath(path) + os.sep
        if inside.startswith(_SYSTEM) or inside.startswith(self._unwatched):
            return False
        return not any(part in inside for part in _LIBRARY_FOLDERS)


def read_earlier(reach: Reach) -> dict[str, FileStat | None]:
    """What this code has read and kept in earlier maps of this process."""
    return {
        path: found for code in _keepers(reach) for path, found in _read_once.get(code, {}).items()
    }


def inherit_reads(reach: Reach, files: dict[str, FileStat | None]) -> None:
    """Take over `read_earlier` from the process that sent the code along with what it kept."""
    for code in _keepers(reach):
        _read_once[code] = dict(files)


def _keepers(reach: Reach) -> set[CodeType]:
    """The code that may keep what it has read: memoised functions, and those that store a value."""
    functions = reach.functions()
    if any(declaration.pure for declaration in reach.declarations):
        return {function.__code__ for function in functions}
    keepers = {each.__code__ for each in functions if usage_of(each.__code__).stores}
    for slot in reach.slots.values():
        value: Any = slot.value
        if type(value) in (staticmethod, classmethod, property):
            value = getattr(value, "fget", None) or getattr(value, "__func__", None)
        if type(value) is objects.LRU_CACHE or objects.is_cached_property(value):
            inner = inspect.unwrap(getattr(value, "func", value))
            keepers.update(filter(None, [getattr(inner, "__code__", None)]))
    return keepers


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _called_from(caller: FrameType, packages: Sequence[str], depth: int) -> bool:
    names = (
        str(frame.f_globals.get("__name__"))
        for frame, _ in zip(_stack(caller), range(depth), strict=False)
    )
    return any(name.partition(".")[0] in packages for name in names)


def _source_of(path: str) -> str:
    """A module that is imported while the function runs counts by its source."""
    folder, name = os.path.split(path)
    if os.path.basename(folder) != "__pycache__":
        return path
    return os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
