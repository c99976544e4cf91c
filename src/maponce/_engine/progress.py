"""The progress bar, and the lines that are printed beside it."""

import sys
import threading
import time
from collections.abc import Sequence
from functools import cache
from typing import Any, Self

from maponce._config import are_progress_bars_disabled
from maponce._messages import logger, printable

_QUIET_SECONDS = 1.0


class Progress:
    """A bar that appears when it is first shown, at the count that the work has reached by then.

    Work that ends within `delay` shows nothing. By default, it leaves one line.
    """

    def __init__(
        self, title: str, total: int | None, *, delay: float | None = None, unit: str = " rows"
    ) -> None:
        self._began, self._leaves_a_line = time.monotonic(), delay is None
        self._due = self._began + (_usual_delay() if delay is None else delay)
        self._title, self._total, self._unit = printable(title), total, unit
        self._bar: Any = None
        self._reused = self._done = self._failed = self._retries = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            self.show(self._total or self._done)
        if self._bar is not None:
            self._bar.close()
        elif error_type is None and self._leaves_a_line:
            count = f"{self._done}{self._unit} in {time.monotonic() - self._began:.2f} s"
            _write("; ".join(filter(None, [f"{self._title}: 100%, {count}", self._remarks(())])))

    def start_at(self, reused: int) -> None:
        self._reused = reused
        self.show(reused)

    def count_trouble(self, failed: int, retries: int) -> None:
        self._failed, self._retries = failed, retries

    def show(self, done: int, waiting_for: Sequence[str] = ()) -> None:
        self._done = done = min(done, self._total or done)
        if self._bar is None:
            if are_progress_bars_disabled() or time.monotonic() < self._due:
                return
            self._bar = _bar_class()(
                desc=self._title,
                total=self._total,
                initial=done,
                unit=self._unit,
                unit_scale=self._unit == "B",
                miniters=0,
                postfix=self._remarks(()),
            )
        self._bar.set_postfix_str(self._remarks(waiting_for), refresh=False)
        self._bar.update(done - self._bar.n)

    def _remarks(self, waiting_for: Sequence[str]) -> str:
        remarks = []
        if self._reused and self._total:
            remarks.append(f"{self._reused} reused, {self._total - self._reused} to run")
        if self._failed or self._retries:
            remarks.append(f"{self._failed} failed, {self._retries} retries")
        if waiting_for:
            remarks.append(
                "waiting for process " + ", ".join(name.split(".")[1] for name in waiting_for[:3])
            )
        return "; ".join(remarks)


def _usual_delay() -> float:
    """Someone who watches gets a bar at once. In a log, short work needs none.

    That also saves time: tqdm takes longer to import than a short map takes to run.
    """
    is_watched = "IPython" in sys.modules or getattr(sys.stderr, "isatty", bool)()
    return 0 if is_watched else _QUIET_SECONDS


def say(line: str) -> None:
    line = printable(line)
    logger.info(line)
    _write(line)


def _write(line: str) -> None:
    if not are_progress_bars_disabled():
        write = _bar_class().write if "tqdm" in sys.modules else print  # around any bar
        write(line, file=sys.stderr)


@cache
def _bar_class() -> Any:
    if "IPython" in sys.modules:
        from tqdm.auto import tqdm
    else:
        from tqdm.std import tqdm

    # Only one process draws, so tqdm needs neither its monitor thread nor its process lock.
    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})
