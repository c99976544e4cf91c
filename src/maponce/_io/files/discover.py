"""From patterns, folders and URLs to files."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maponce._credentials import mask_urls
from maponce._io.files import formats
from maponce._io.files.split_names import SplitFiles
from maponce._litter import is_litter
from maponce._platform import cached_property
from maponce._remote.urls import is_url
from maponce._store.layout import Cache
from maponce.exceptions import DataFilesNotFoundError

if TYPE_CHECKING:
    from maponce._io.files.remote import Remote


class Finder:
    """Lists the files of one call, whether on this machine or behind URLs."""

    def __init__(
        self, cache: Cache, storage_options: Mapping[str, Any] | None, force: bool = False
    ) -> None:
        self._force = force
        self._cache = cache
        self._storage_options = storage_options

    @cached_property
    def remote(self) -> "Remote":
        from maponce._io.files.remote import Remote

        return Remote(self._storage_options, self._force)

    def below(self, folder: str) -> dict[str, str]:
        """The files below a folder but for clutter, sorted, each with its path from there."""
        if is_url(folder):
            found = self.remote.files_below(folder)
            return {file: path for file, path in found.items() if not formats.is_clutter(path)}
        start = len(os.path.join(folder, ""))
        return {file: file[start:].replace(os.sep, "/") for file in folder_files(Path(folder))}

    def named(self, patterns: list[str], base: str, builder: str | None) -> list[str]:
        files = [file for pattern in patterns for file in self._matches(pattern, base, builder)]
        # Litter gets into a list by way of `os.listdir`, and nobody means it.
        return [file for file in files if not is_litter(os.path.basename(file))] or files

    def file_at(self, path: str) -> str:
        if not is_url(path):
            return path
        if (file := self.remote.file_at(path)) is None:
            raise FileNotFoundError(f"there is no file {mask_urls(path)}")
        return file

    def on_this_machine(
        self, files: Iterable[str], *, keep: bool = False, together: bool = False
    ) -> dict[str, str]:
        """The path to read each file at. URLs are downloaded, unless that was done before.

        The copies stay while this object lives, or with `keep` until exit. Those that are kept
        `together` lie as the files do.
        """
        paths = {file: file for file in files}
        if urls := list(filter(is_url, paths)):
            fetch = self.remote.mirror if together else partial(self.remote.copies, keep=keep)
            paths |= zip(urls, fetch(urls, self._cache), strict=True)
        return paths

    def _matches(self, pattern: str, base: str, builder: str | None) -> list[str]:
        whole = joined(base, pattern)
        if is_url(whole):
            found = self.remote.matches(_with_plain_wildcards(whole))
            is_folder = not found and not whole.lower().startswith("http")
        elif os.path.isfile(whole):  # even if it has brackets in its name
            return [whole]
        else:
            is_folder = os.path.isdir(whole)
            found = [] if is_folder else _glob(os.path.expanduser(pattern), Path(base))
        if is_folder:
            found = list(self.below(whole))
            if builder and builder not in formats.MEDIA_FOLDERS:
                found = formats.of_format(found, builder)
        if not found:
            raise FileNotFoundError(f"no file matches {mask_urls(whole)!r}")
        return found


def joined(base: str, path: str) -> str:
    """A path or URL, taken from a folder or URL unless it is absolute."""
    if is_url(path):
        return path
    path = os.path.expanduser(path)
    if is_url(base) and not os.path.isabs(path):
        return f"{base.rstrip('/')}/{path}".removesuffix("/")
    return str(Path(base, path))


def patterns_of(data_files: Any) -> SplitFiles:
    """Every spelling of `data_files` as the patterns of each split."""
    if not isinstance(data_files, Mapping):
        data_files = {"train": data_files}
    patterns = {}
    for split, given in data_files.items():
        listed = [given] if isinstance(given, str | os.PathLike) else given
        if not isinstance(listed, Iterable):
            raise TypeError(f"data_files must hold paths or patterns, not {given!r}")
        if isinstance(listed, set | frozenset):
            listed = sorted(listed)
        patterns[str(split)] = [os.fspath(item).removeprefix("file://") for item in listed]
    if not patterns or not all(listed and all(listed) for listed in patterns.values()):
        raise ValueError(mask_urls(f"data_files names no file: {data_files!r}"))
    return patterns


def folder_files(folder: Path) -> list[str]:
    """Every file below a folder, sorted. Links to folders are followed, but not in circles."""

    def walk(path: str, above: frozenset[str]) -> Iterable[str]:
        if (real := os.path.realpath(path)) in above:
            return
        with os.scandir(path) as listing:
            entries = list(listing)
        for entry in entries:
            if not entry.is_dir():
                yield from () if formats.is_clutter(entry.name) else [entry.path]
            elif not formats.is_clutter(f"{entry.name}/"):
                yield from walk(entry.path, above | {real})

    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}")
    return sorted(walk(str(folder), frozenset()))


def likeliest_format(files: Iterable[str], where: str) -> str:
    """The format of most files. Metadata files count only if there is nothing else."""
    votes: Counter[tuple[bool, str]] = Counter()
    for file in files:
        for name in _zipped_names(file) if formats.extension(file) == "zip" else [file]:
            if found := formats.format_of(name):
                votes[os.path.basename(name) not in formats.METADATA_FILES, found] += 1
    if not votes:
        raise DataFilesNotFoundError(
            f"{where} holds no data file of a known format. Name the format and the files: "
            "load_dataset('json', data_files=...)"
        )
    order = list(formats.EXTENSIONS)
    return max(votes, key=lambda key: (key[0], votes[key], -order.index(key[1])))[1]


def _zipped_names(file: str) -> list[str]:
    import zipfile

    if not zipfile.is_zipfile(file):
        return []
    with zipfile.ZipFile(file) as archive:
        return [name for name in archive.namelist() if not formats.is_clutter(name)]


def _with_plain_wildcards(pattern: str) -> str:
    """`**.txt` as `**/*.txt`."""
    return re.sub(r"(^|/)\*\*(?=[^/])", r"\1**/*", pattern)


def _glob(pattern: str, base: Path) -> list[str]:
    # The folders that exist as written are no pattern, whatever characters they have.
    parts = list(Path(_with_plain_wildcards(pattern)).parts)
    while len(parts) > 1 and (base / parts[0]).is_dir():
        base /= parts.pop(0)
    names = glob.glob(os.path.join(*parts), root_dir=base, recursive=True)
    if not formats.is_clutter("/".join(parts)):
        names = [name for name in names if not formats.is_clutter(name)]
    paths = {os.path.join(base, name) for name in names}
    return sorted(path for path in paths if not os.path.isdir(path))
