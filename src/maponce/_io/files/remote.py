"""Files behind URLs. Readers see only copies in the cache, and writers only a local file."""

import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

from maponce import _credentials, _drafts
from maponce._digest import digest_of
from maponce._engine.progress import Progress
from maponce._io.files.formats import common_folder, is_clutter
from maponce._remote.urls import open_url
from maponce._store import records
from maponce._store.annexes import Annex, path_of_url
from maponce._store.gc import make_room
from maponce._store.layout import Cache
from maponce._store.pins import Pin

_T = TypeVar("_T")
_TRANSFERS = 8
_QUIET_SECONDS = 1.5
_WILDCARD = re.compile(r"[*?\[]")
# What the file systems of fsspec call the attributes that change with a file's content.
_HASHES = ("ETag", "etag", "md5Hash", "crc32c", "Content-MD5", "blob_id")
_TIMES = ("LastModified", "Last-Modified", "last_modified", "updated", "mtime", "created")
_VERSIONS = ".versions"  # in a download, a record of the version of each file


class _Listed(NamedTuple):
    system: Any
    path: str
    version: str | None  # None if the server does not tell
    settled: float  # the time from which a change would show in the version


class _Meter:
    """Counts the bytes of several threads' downloads on one bar."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._done, self._lock = progress, 0, threading.Lock()

    def callback(self) -> Any:
        from fsspec.callbacks import Callback

        callback = Callback()
        callback.relative_update = self._add
        return callback

    def _add(self, size: int = 1) -> None:
        with self._lock:
            self._done += size
            self._progress.show(self._done)


class Remote:
    """The URLs of one call. Files are named by their URLs, with any credentials masked."""

    def __init__(self, storage_options: Mapping[str, Any] | None, force: bool = False) -> None:
        self._force = force
        self._options = storage_options or {}
        self._systems: dict[str, Any] = {}
        self._listed: dict[str, _Listed] = {}
        self._pins: list[Pin | None] = []

    def matches(self, pattern: str) -> list[str]:
        """The files that a URL's wildcards match, or else the file at it."""
        found = []
        with self._reaching(pattern) as (system, path):
            if not _is_web(pattern) and (wildcard := _WILDCARD.search(path)):
                start = path.rfind("/", 0, wildcard.start()) + 1
                found = self._note(pattern, system, path, system.glob(path, detail=True))
                if not is_clutter(path[start:]):
                    found = [f for f in found if not is_clutter(self._listed[f].path[start:])]
        return found or list(filter(None, [self.file_at(pattern)]))

    def file_at(self, url: str) -> str | None:
        with self._reaching(url) as (system, path):
            try:
                return next(iter(self._note(url, system, path, {path: system.info(path)})), None)
            except FileNotFoundError as error:
                # On the web, fsspec calls a refusal or an outage by this name too.
                if _is_web(url) and getattr(error.__cause__, "status", None) != 404:
                    raise error.__cause__ or error from None
                return None

    def files_below(self, folder: str) -> dict[str, str]:
        """Every file below a folder, sorted, with its path from there."""
        with self._reaching(folder) as (system, path):
            found = self._note(folder, system, path, system.find(path, detail=True))
        start = path.rstrip("/") + "/"
        paths = {name: self._listed[name].path for name in found}
        return {name: p[len(start) :] for name, p in paths.items() if p.startswith(start)}

    def copies(self, names: Sequence[str], cache: Cache, *, keep: bool = False) -> list[str]:
        """Local copies of listed files. They stay while this object lives, or `keep` until exit."""
        keys = [digest_of(name, self._listed[name].version) for name in names]
        return self._fill(
            [(Annex.download(cache, k), [n]) for k, n in zip(keys, names, strict=True)], keep
        )

    def mirror(self, names: Sequence[str], cache: Cache) -> list[str]:
        """Copies that lie as the files do, and whose paths stay the same when others change."""
        annex = Annex.download(cache, digest_of("folder", common_folder(names)))
        return self._fill([(annex, names)], keep=True)

    @contextmanager
    def uploading(self, url: str) -> Iterator[BinaryIO]:
        """A local file that is sent once it is whole. A failure leaves the URL as it was."""
        with self._reaching(url):  # a missing library is reported before the work is done
            pass
        with tempfile.TemporaryDirectory(prefix="maponce-") as folder:
            with open(file := os.path.join(folder, "upload"), "xb") as stream:
                yield stream
            with self._reaching(url) as (system, path):
                if "s3" not in system.protocol:  # where this would try to create the bucket
                    system.makedirs(path.rpartition("/")[0], exist_ok=True)
                system.put_file(file, path)

    def read(self, name: str) -> bytes:
        system, path, *_ = self._listed[name]
        with _reporting(name):
            return bytes(system.cat_file(path))

    def remove(self, urls: Sequence[str]) -> None:
        def remove_one(url: str) -> None:
            with self._reaching(url) as (system, path), suppress(FileNotFoundError):
                system.rm_file(path)

        _in_threads(remove_one, urls)

    @contextmanager
    def _reaching(self, url: str) -> Iterator[tuple[Any, str]]:
        protocol, _, rest = url.partition("://")
        host = f"{protocol}://{rest.partition('/')[0]}"
        options = self._options.get(protocol, self._options)  # `datasets` also takes {"s3": {...}}
        if _is_web(url):  # so that HTTPS_PROXY counts
            client = {"trust_env": True, **options.get("client_kwargs", {})}
            options = {**options, "client_kwargs": client}
        with _reporting(url):
            if host not in self._systems:
                self._systems[host] = open_url(url, options)[0]
            from fsspec.core import strip_protocol

            yield self._systems[host], strip_protocol(url)

    def _note(self, url: str, system: Any, path: str, found: Mapping[str, Any]) -> list[str]:
        """Remember the files among what was found at a URL, whose path is `path`."""
        whole, path = url.rstrip("/"), path.rstrip("/")
        origin = whole.removesuffix(path) if whole.endswith(path) else url[: url.index("//") + 2]
        names = []
        for place, info in sorted(found.items()):
            if info["type"] == "file" and (place == url or not place.endswith("/")):
                name = _credentials.mask_urls(origin + place)
                while name in self._listed and self._listed[name].path != place:
                    name += "#"  # the two differ only in what is masked
                self._listed[name] = _Listed(system, place, _version(info), _settled(info))
                names.append(name)
        return names

    def _fill(self, wanted: Sequence[tuple[Annex, Sequence[str]]], keep: bool) -> list[str]:
        def fill(part: tuple[Annex, list[str]]) -> None:
            annex, names = part
            with annex.filling():
                _in_threads(lambda name: self._download(annex, name, meter), names)
            make_room(annex)

        for annex, _ in wanted:
            annex.keep_until_exit() if keep else self._pins.append(annex.pin())
        lacking = [(a, [name for name in names if self._needs(a, name)]) for a, names in wanted]
        if lacking := [part for part in lacking if part[1]]:
            with Progress("download", None, delay=_QUIET_SECONDS, unit="B") as progress:
                meter = _Meter(progress)
                _in_threads(fill, lacking)
        return [str(_place(annex, name)) for annex, names in wanted for name in names]

    def _needs(self, annex: Annex, name: str) -> bool:
        version, place = self._listed[name].version, _place(annex, name)
        record = records.read(annex.path / _VERSIONS / digest_of(name))
        if self._force or not (version and record and place.is_file()):
            return True
        return record != {"version": version, "size": place.stat().st_size}

    def _download(self, annex: Annex, name: str, meter: _Meter) -> None:
        if not self._needs(annex, name):  # another process was quicker
            return
        system, path, version, settled = self._listed[name]
        place, record = _place(annex, name), annex.path / _VERSIONS / digest_of(name)
        with records.writing(place):
            for folder in (place.parent, record.parent):
                folder.mkdir(parents=True, exist_ok=True)
            record.unlink(missing_ok=True)
        with _reporting(name), _drafts.replacing(place) as draft:
            time.sleep(min(max(settled - time.time(), 0), 1))
            system.get_file(path, str(draft), callback=meter.callback())
            system.invalidate_cache(path)
            is_as_listed = version and _version(system.info(path)) == version
        if is_as_listed:
            with records.writing(record):
                records.write(record, {"version": version, "size": place.stat().st_size})


def _is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _place(annex: Annex, name: str) -> Path:
    relative = path_of_url(name.partition("?")[0] if _is_web(name) else name)
    if os.pardir in re.split(r"[\\/]", relative):
        raise ValueError(f"{name} has '..' in its path, so it cannot be copied: rename it")
    return annex.path / relative


def _version(info: Mapping[str, Any]) -> str | None:
    """On the web a tag may be little more than a time and a size, so there all of them count."""
    marks = [info[key] for key in _HASHES if info.get(key)]
    if not marks or "url" in info:
        marks += [info[key] for key in _TIMES if info.get(key)]
    marks = [mark.timestamp() if isinstance(mark, datetime) else mark for mark in marks]
    return digest_of(list(map(str, marks)), info.get("size")) if marks else None


def _settled(info: Mapping[str, Any]) -> float:
    """The web tells times in whole seconds, so a change within that second would go unseen."""
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(info["Last-Modified"]).timestamp() + 1
    return 0


def _in_threads(function: Callable[[_T], None], items: Sequence[_T]) -> None:
    if len(items) == 1:
        return function(items[0])
    pool = ThreadPoolExecutor(_TRANSFERS)
    try:
        list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _reporting(url: str) -> Iterator[None]:
    """Errors name the URL, and are cut off from their causes, which may quote credentials."""
    try:
        yield
    except ImportError:
        raise
    except Exception as error:
        kinds = (FileNotFoundError, PermissionError, TimeoutError, ValueError, TypeError)
        kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
        raise kind(_credentials.scrub(f"{url}: {type(error).__name__}: {error}")) from None
