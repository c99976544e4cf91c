"""What follows a failed call: another try, smaller batches, a record, or the end of the map."""

import random
import time
import traceback
from contextlib import suppress
from typing import Any, NamedTuple

from maponce._credentials import scrub
from maponce._engine import tuning
from maponce._engine.spec import Job, Rows
from maponce._engine.worker.protocol import Reply, Task
from maponce._engine.worker.termination import Terminated
from maponce._messages import OWN_FOLDER
from maponce._store.failures import Failure
from maponce._view.selection import as_array
from maponce.exceptions import CacheError

_MOST_CHARACTERS = 10_000  # of a message or a traceback; an error may quote a whole response

_jitter = random.Random()  # not the global generator, whose use marks a function as random


class Call(NamedTuple):
    rows: Rows
    failed: int = 0  # earlier tries
    due: float = 0.0  # by `time.monotonic`


class Recovery:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._failures: list[Failure] = []
        self._last_error: BaseException | None = None
        self._failed_rows = self._retries = 0

    def has_much_to_report(self, task: Task) -> bool:
        return self._failed_rows >= task.most_failed_rows

    def report(self, reply: Reply) -> None:
        """Hand over what has happened since the last reply."""
        reply.failures, reply.last_failure = self._failures, self._last_error
        reply.retries = self._retries
        self._failures, self._last_error, self._failed_rows, self._retries = [], None, 0, 0

    def after(self, call: Call, error: BaseException, *, may_pass: bool = True) -> list[Call]:
        """The calls to make in place of one that has failed. Raises the error if the map ends.

        `may_pass` is False for a fault in what was returned, which another try would only repeat.
        """
        policy = self._job.policy
        if not is_failure(error):
            raise error
        if may_pass and call.failed < policy.retries:
            self._retries += 1
            return [Call(call.rows, call.failed + 1, time.monotonic() + _delay(error, call.failed))]
        if not policy.is_tolerant:
            raise error
        if self._job.independent_rows and len(call.rows) > 1:
            half = len(call.rows) // 2
            # The halves do not wait and retry, or a bad row would cost that at every level.
            return [
                Call(rows, call.failed if len(rows) > 1 else 0)
                for rows in (call.rows[:half], call.rows[half:])
            ]
        self._failures.append(failure_of(call.rows, error))
        self._failed_rows += len(call.rows)
        self._last_error = error
        return []


def is_failure(error: BaseException) -> bool:
    """Whether it is the call's. A Rust panic and a cancelled task are, though no `Exception`."""
    return not isinstance(error, KeyboardInterrupt | SystemExit | Terminated | CacheError)


def failure_of(rows: Rows, error: BaseException) -> Failure:
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if not frame.filename.startswith(OWN_FOLDER)]
    message, trace = scrub(str(told)), scrub("".join(told.format()))
    return Failure(
        as_array(rows).tolist(),
        type(error).__name__,
        _storable(message[:_MOST_CHARACTERS]),
        _storable(trace[-_MOST_CHARACTERS:]),
    )


def _storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _delay(error: BaseException, failed: int) -> float:
    limit = min(tuning.FIRST_BACKOFF_SECONDS * 2 ** min(failed, 16), tuning.LONGEST_BACKOFF_SECONDS)
    if (asked := _retry_after(error)) is None:
        return _jitter.uniform(limit / 2, limit)
    jitter = _jitter.uniform(0, tuning.FIRST_BACKOFF_SECONDS / 2)
    return min(max(0.0, asked), tuning.LONGEST_RETRY_AFTER_SECONDS) + jitter


def _retry_after(error: Any) -> float | None:
    """The seconds that an error asks to wait, in an attribute or in the headers of its response."""
    with suppress(AttributeError, TypeError, ValueError):
        return float(error.retry_after)
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        headers = response.get("ResponseMetadata", {}).get("HTTPHeaders")
    else:
        headers = getattr(response, "headers", None) or getattr(error, "headers", None)
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        values = {str(name).lower(): str(value) for name, value in headers.items()}
        if "retry-after-ms" in values:
            return float(values["retry-after-ms"]) / 1000
        with suppress(ValueError):
            return float(values["retry-after"])
        from email.utils import parsedate_to_datetime  # slow to import

        return parsedate_to_datetime(values["retry-after"]).timestamp() - time.time()
    return None
