"""Installed distributions, read straight from their metadata folders.

`importlib.metadata` takes longer to import than a whole cache hit may, and finds the owner of a
module only by reading the file list of everything that is installed.
"""

import base64
import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable

from maponce._digest import digest_of, stat_of
from maponce._frozen import frozen
from maponce._platform import pattern
from maponce._version import __version__

SITE_FOLDERS = ("site-packages", "dist-packages")
_EDITABLE = pattern(r'"editable":\s*true')
_COMMIT = pattern(r'"commit_id":\s*"(\w+)')
_VERSION = pattern(r"^Version: *(\S+)", re.MULTILINE)
_SEPARATORS = pattern(r"[-_.]+")
_HEADER_BYTES = 1024
_REQUIREMENT = pattern(r"^Requires-Dist: *([\w.-]+)(.*\bextra\b)?", re.MULTILINE)


@frozen
class Distribution:
    name: str
    version: str
    folder: str = ""

    def metadata_file(self, name: str) -> str:
        return _read(self.folder, name)

    def requirements(self, *, extras: bool = False) -> list[str]:
        return [name for name, is_extra in _requirements(self.folder) if extras or not is_extra]

    def is_edited(self, file: str) -> bool:
        """Whether one of its files has been changed since it was installed."""
        record = stat_of(os.path.join(self.folder, "RECORD"))
        if not (record and (now := stat_of(file))) or now.mtime_ns <= record.mtime_ns:
            return False
        entry = os.path.relpath(file, os.path.dirname(self.folder)).replace(os.sep, "/")
        listed = re.search(
            rf"^{re.escape(entry)},sha256=([\w-]+)", _read(self.folder, "RECORD"), re.M
        )
        with open(file, "rb") as content:
            found = base64.urlsafe_b64encode(hashlib.file_digest(content, "sha256").digest())
        return listed is not None and listed[1] != found.decode().rstrip("=")


def owner_of(root: str, entry: str) -> Distribution | None:
    """The distribution that put `entry`, a package folder or a file, into the folder `root`."""
    likely = _normalise(re.split(r"[/.]", entry)[0].strip("_"))
    for name, folder in sorted(_folders(root).items(), key=lambda item: likely not in item[0]):
        if _lists(folder, entry) and not _EDITABLE.search(_read(folder, "direct_url.json")):
            return Distribution(name, _version(folder), folder)
    return None


def installed_version(distribution: str) -> str | None:
    found = installed_distribution(distribution)
    return found.version if found else None


def installed_distribution(distribution: str) -> Distribution | None:
    """The one that an import would find now, or None."""
    name = _normalise(distribution)
    if name == "maponce":
        return Distribution(name, __version__)
    for root in sys.path:
        if folder := _folders(os.path.abspath(root)).get(name):
            return Distribution(name, _version(folder), folder)
    return None


def required_by(distributions: Iterable[Distribution]) -> set[str]:
    """The names of all that these require, directly or not."""
    names: set[str] = set()
    pending = list(distributions)
    while pending:
        new = set(pending.pop().requirements()) - names
        names |= new
        pending += filter(None, map(installed_distribution, new))
    return names


def _folders(root: str) -> dict[str, str]:
    try:
        return _list_folders(root, os.stat(root).st_mtime_ns)
    except OSError:
        return {}


@functools.lru_cache(maxsize=256)
def _list_folders(root: str, _changed_at: int) -> dict[str, str]:
    # Anywhere else, an egg-info folder lies beside the user's own source.
    in_site = os.path.basename(root) in SITE_FOLDERS
    suffixes = (".dist-info", ".egg-info") if in_site else ".dist-info"
    return {
        _normalise(os.path.splitext(entry)[0].partition("-")[0]): os.path.join(root, entry)
        for entry in sorted(os.listdir(root))
        if entry.endswith(suffixes)
    }


@functools.cache  # the folder's name holds the version
def _requirements(folder: str) -> list[tuple[str, bool]]:
    headers = _read(folder, "METADATA").partition("\n\n")[0]
    return [(_normalise(name), bool(extra)) for name, extra in _REQUIREMENT.findall(headers)]


def _lists(folder: str, entry: str) -> bool:
    if record := _read(folder, "RECORD"):
        return record.startswith(entry) or f"\n{entry}" in record
    return re.split(r"[/.]", entry)[0] in _read(folder, "top_level.txt").split()


def _version(folder: str) -> str:
    headers = _read(folder, "METADATA", _HEADER_BYTES) or _read(folder, "PKG-INFO", _HEADER_BYTES)
    stated = _VERSION.search(headers)
    version = stated[1] if stated else os.path.splitext(folder)[0].rpartition("-")[2]
    if not (source := _read(folder, "direct_url.json")):
        return version
    # Built from a checkout, so one version can stand for any content.
    lines = (line for line in _read(folder, "RECORD").splitlines() if not line.startswith(".."))
    files = sorted(line for line in lines if ".dist-info/" not in line and ".pyc," not in line)
    return f"{version} ({digest_of(files, _COMMIT.findall(source))[:12]})"


def _normalise(name: str) -> str:
    return _SEPARATORS.sub("-", name).lower()


def _read(folder: str, name: str, size: int = -1) -> str:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return file.read(size).decode(errors="replace")
    except OSError:
        return ""
