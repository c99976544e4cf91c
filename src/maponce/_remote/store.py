"""The narrow seam to a bucket or a shared folder: get, put, list and remove.

An absent object is a value. Every failure is a `RemoteError`, and comes within seconds whatever
the client's own timeouts and retries are, since each request runs in a thread that can be left
behind.
"""

import errno
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from maponce import _credentials, _drafts
from maponce._remote.urls import open_url
from maponce._store.layout import FORMAT_VERSION

_T = TypeVar("_T")

# When a request has been silent for the first time, a tiny one asks whether the remote is there at
# all. If that gets no answer in the second time, the remote is down.
QUIET_S, PING_S = 2.0, 6.0
# While the remote does answer, this is the most that a record may take, and a blob or a listing.
RECORD_S, BULK_S = 15.0, 180.0
# A client's start includes its import, and for some a search for credentials on the network.
OPEN_S = 30.0
# Each holds one blob in memory.
PARALLEL_REQUESTS = 8

# What fsspec's file systems call an object's time: local and GCS, S3, Azure.
_TIME_FIELDS = ("mtime", "LastModified", "last_modified")


class RemoteError(Exception):
    """The remote did not do what was asked. The text holds no credential."""


class Unavailable(RemoteError):
    """It is down, slow or misconfigured, or it refuses the request."""


class Unusable(RemoteError):
    """It answered with something that is damaged, incomplete, wrongly signed or too new."""


class Listed(NamedTuple):
    name: str
    size: int
    written: float


class Store:
    """The objects below one URL. Their names are relative, with forward slashes."""

    def __init__(self, url: str) -> None:
        opening = _in_background(open_url, unquote(url) if url.startswith("file:") else url)
        if not wait([opening], OPEN_S).done:
            raise Unavailable(f"its client did not start in {OPEN_S:.0f} s")
        try:
            self._system, root = opening.result()
        except Exception as error:
            raise Unavailable(_text_of(error)) from None
        self._base = f"{root.rstrip('/')}/v{FORMAT_VERSION}"
        self._folder = Path(root) if "file" in self._system.protocol else None

    def get(self, name: str, most_bytes: int, *, start: int = 0) -> bytes | None:
        """Return an object's bytes, or None if it is absent. Call it through `ask` or `gather`."""
        try:
            # With a range, s3fs makes one request. Without, it first asks for the size.
            path = f"{self._base}/{name}"
            return bytes(self._system.cat_file(path, start=start, end=start + most_bytes))
        except FileNotFoundError as error:
            if self._is_missing_itself(error):
                raise
            return None
        except Exception as error:
            if not _is_past_the_end(error):
                raise
            return b""

    def ping(self) -> None:
        self.get("ping", 1)

    def put(self, name: str, data: bytes) -> None:
        """Write an object, which appears whole or not at all. Call it through `ask` or `gather`."""
        if self._folder is None:
            self._system.pipe_file(f"{self._base}/{name}", data)
            return
        path = Path(self._base, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with _drafts.replacing(path) as draft:
            draft.write_bytes(data)

    def remove(self, names: Iterable[str]) -> None:
        def remove_one(name: str) -> None:
            try:
                self._system.rm_file(f"{self._base}/{name}")
            except FileNotFoundError:
                return

        deque(self.gather(remove_one, names), maxlen=0)

    def list(self, folder: str) -> list[Listed]:
        """Return every object below a folder, the latest first."""

        def find(path: str) -> dict[str, Any]:
            self._system.invalidate_cache()
            return dict(self._system.find(path, detail=True))

        (found,) = self.gather(find, [f"{self._base}/{folder}"])
        listed = [
            Listed(path.removeprefix(f"{self._base}/"), int(info["size"]), _time_of(info))
            for path, info in found.items()
        ]
        return sorted(listed, key=lambda entry: entry.written, reverse=True)

    def ask(self, request: Callable[[], _T]) -> _T:
        """Make one small request."""
        return self._result(_in_background(request), RECORD_S)

    def gather(self, request: Callable[[Any], _T], items: Iterable[Any]) -> Iterator[_T]:
        """Make a request for each item, several at a time, and yield the answers in order."""
        waiting: deque[Future[_T]] = deque()
        for item in items:
            waiting.append(_in_background(request, item))
            if len(waiting) == PARALLEL_REQUESTS:
                yield self._result(waiting.popleft(), BULK_S)
        while waiting:
            yield self._result(waiting.popleft(), BULK_S)

    def _result(self, answer: Future[_T], most_seconds: float) -> _T:
        began = time.monotonic()
        while not wait([answer], QUIET_S).done:
            ping: Future[Any] = _in_background(self.ping)
            wait([answer, ping], PING_S, "FIRST_COMPLETED")
            is_alive = ping.done() and not ping.exception()
            if not answer.done() and (not is_alive or time.monotonic() - began > most_seconds):
                raise Unavailable(f"no answer in {time.monotonic() - began:.0f} s")
        try:
            return answer.result()
        except RemoteError:
            raise
        except Exception as error:  # each client has classes of its own
            raise Unavailable(_text_of(error)) from None

    def _is_missing_itself(self, error: FileNotFoundError) -> bool:
        """Whether the bucket is misspelt or the folder not mounted. An empty remote is neither."""
        if self._folder is None:
            return "bucket does not exist" in str(error)
        return not self._folder.parent.is_dir()


def _in_background(request: Callable[..., _T], *arguments: object) -> Future[_T]:
    """Unlike a thread of `ThreadPoolExecutor`, this one does not keep the process from exiting."""
    answer: Future[_T] = Future()

    def run() -> None:
        try:
            answer.set_result(request(*arguments))
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, name="maponce-remote", daemon=True).start()
    return answer


def _is_past_the_end(error: Exception) -> bool:
    """Whether this is HTTP's 416, as s3fs, gcsfs or adlfs raises it."""
    statuses = (getattr(error, name, None) for name in ("code", "status_code"))
    return getattr(error, "errno", None) == errno.EINVAL or 416 in statuses


def _time_of(info: dict[str, Any]) -> float:
    moment = next((info[field] for field in _TIME_FIELDS if info.get(field)), time.time())
    return moment.timestamp() if isinstance(moment, datetime) else float(moment)


def _text_of(error: Exception) -> str:
    return _credentials.scrub(f"{type(error).__name__}: {error}")
