"""Files that a function holds a path to. Native code can read them with no event to hear."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator

from maponce._digest import FileStat
from maponce._identity.reach import Reach

# What a string must look like to count as the path of a file that does not exist yet.
_FILE_NAME = re.compile(r"(?!\w+://)[^\s{}%*?<>|\"]*[\w-]\.[A-Za-z][A-Za-z0-9]{0,11}")
_MAX_PATH = 1024
_MAX_ABSENT = 256
_MAX_FOLDERS = 16
# Formats that libraries open from native code, given only their folder.
NATIVE_SUFFIXES = (
    ".safetensors",
    ".parquet",
    ".arrow",
    ".onnx",
    ".gguf",
    ".model",
    ".bin",
    ".h5",
    "tokenizer.json",
)


def stat_of(path: str) -> FileStat | None:
    try:
        return FileStat.of(path)
    except (OSError, ValueError):
        return None


def held_paths(reach: Reach) -> tuple[list[str], list[str]]:
    """The files, present or not, and the folders that the function's strings name."""
    strings = sorted(
        text
        for text in reach.strings()
        if text.strip("./") and len(text) < _MAX_PATH and "\n" not in text
    )
    files = sorted({path for hasher in reach.hashers.values() for path in hasher.files})
    folders, absent = [], []
    for text in strings:
        path = os.path.expanduser(text) if text.startswith("~/") else text
        mode = _mode(path)
        if stat.S_ISREG(mode):
            files.append(path)
        elif stat.S_ISDIR(mode):
            folders.append(path)
        elif not mode and _FILE_NAME.fullmatch(path):
            absent.append(path)
    # `FOLDER / "table.parquet"` is a path too.
    names = absent[:_MAX_ABSENT] + [path for path in files[:_MAX_ABSENT] if not os.path.isabs(path)]
    beside_code = [os.path.dirname(path) for path in files if path.endswith(".py")]
    for folder in [*folders, *beside_code][:_MAX_FOLDERS]:
        joined = (os.path.join(folder, name.lstrip("/")) for name in names)
        files += [path for path in joined if stat.S_ISREG(_mode(path))]
    # `__file__` leads to what lies beside the code. The code itself is hashed as it was loaded.
    code = {function.__globals__.get("__file__") for function in reach.functions()}
    return [path for path in files if path not in code] + absent[:_MAX_ABSENT], folders


def declared_paths(reach: Reach) -> Iterator[str]:
    """What `depends_on` names. A folder stands for everything in it."""
    for declaration in reach.declarations:
        for entry in declaration.depends_on:
            if not isinstance(entry, str | os.PathLike):
                continue
            path = os.path.expanduser(os.fsdecode(entry))
            if _mode(path) or not isinstance(entry, str) or _FILE_NAME.fullmatch(path):
                yield path
            for folder, inner, names in os.walk(path) if stat.S_ISDIR(_mode(path)) else ():
                inner[:] = [name for name in inner if name not in ("__pycache__", ".git")]
                yield from (os.path.join(folder, name) for name in (*inner, *names))


def open_for_writing() -> Iterable[str]:
    """Files that this process is already writing to, such as its log. Known on Linux only."""
    found = []
    with contextlib.suppress(OSError):
        for number in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                link = f"/proc/self/fd/{number}"
                if os.lstat(link).st_mode & (stat.S_IRUSR | stat.S_IWUSR) == stat.S_IWUSR:
                    found.append(os.readlink(link))
    return found


def _mode(path: str) -> int:
    try:
        return os.stat(path).st_mode
    except (OSError, ValueError):
        return 0
