"""What each interpreter does under the switch: wait for `datasets`, and keep a tally of calls.

Python runs this file as it starts, in any child process and of any version. So it uses old syntax,
and imports nothing that Python has not loaded by then. Its state is in `sys` and the environment,
since maponce imports it a second time, under its full name.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

FOLDER = os.path.dirname(os.path.abspath(__file__))
HIT, REUSED, COMPUTED, HANDED_BACK = "hit", "reused", "computed", "handed back"

_TALLY = "_MAPONCE_TALLY"  # names the file to which a program's processes add their calls
_MOST_REASONS = 8


class DatasetsWatcher:
    """A finder that leaves the finding to the others, and acts once `datasets` has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "datasets":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = spec.loader and _SwitchingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _SwitchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        if is_hugging_face(module):
            try:
                __import__("maponce").install()
            except (ImportError, NotImplementedError) as error:  # no maponce, or a wrong version
                print(f"maponce is off in {sys.executable}: {error}", file=sys.stderr)


def is_hugging_face(module: ModuleType | None) -> bool:
    """Many projects have a `datasets` package of their own."""
    return hasattr(module, "arrow_dataset")


def watch_for_datasets() -> None:
    if not any(type(finder).__name__ == DatasetsWatcher.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, DatasetsWatcher())


def open_tally() -> None:
    """Start a tally and sum it up at exit, unless a parent process will."""
    path = os.environ.get(_TALLY, "")
    if not os.path.exists(path):
        folder = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"
        name = f"maponce-{os.urandom(8).hex()}-{os.getpid()}"
        path = os.path.join(os.path.abspath(folder), name)
        try:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError:
            return  # the program runs all the same, without a summary
        os.environ[_TALLY] = path
    atexit.register(_close_tally, path)


def record(verdict: str, rows_reused: int, rows_run: int, reason: str) -> None:
    """Add a call to the tally. The reason is one line of printable text, or empty."""
    try:
        with open(os.open(os.environ[_TALLY], os.O_WRONLY | os.O_APPEND), "wb") as tally:
            tally.write(f"{verdict}\t{rows_reused}\t{rows_run}\t{reason}\n".encode())
    except (KeyError, OSError):
        pass


def summary(tally: str) -> str:
    calls = [line.split("\t") for line in tally.split("\n") if line.count("\t") == 3]
    if not calls:
        return ""
    verdicts = [call[0] for call in calls]
    counts = ", ".join(f"{verdicts.count(v)} {v}" for v in (HIT, REUSED, COMPUTED, HANDED_BACK))
    reused, run = (sum(int(call[field]) for call in calls) for field in (1, 2))
    lines = [f"maponce: {counts} ({reused:,} rows from the cache, {run:,} computed)"]
    reasons: dict[str, int] = {}
    for verdict, _, _, reason in sorted(calls, key=lambda call: call[0] != HANDED_BACK):
        if reason:
            line = f"  {verdict}: {reason}"
            reasons[line] = reasons.get(line, 0) + 1
    for line, count in list(reasons.items())[:_MOST_REASONS]:
        lines.append(line if count == 1 else f"{line} ({count} times)")
    if len(reasons) > _MOST_REASONS:
        lines.append(f"  and {len(reasons) - _MOST_REASONS} more")
    return "\n".join(lines) + "\n"


def _close_tally(path: str) -> None:
    # The name ends in its owner's process id, which survives an `exec` and changes in a fork.
    if not path.endswith(f"-{os.getpid()}"):
        return
    try:
        with open(path, encoding="utf-8", errors="replace") as tally:
            text = tally.read()
        os.unlink(path)
        sys.stderr.write(summary(text))
    except (AttributeError, OSError, ValueError):  # the tally or stderr is gone
        pass


def _step_aside() -> None:
    """Leave `sys.path` as it would have been, and run the `sitecustomize` that this one hides."""
    sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    watch_for_datasets()
    open_tally()
    _step_aside()
