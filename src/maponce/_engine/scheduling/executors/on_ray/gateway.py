"""An actor beside the driver, which reads and writes the driver's files for other nodes.

Rows and pieces pass through here and never through the driver, which only schedules. Each worker
has one request of at most a block under way. Every request can be repeated, so Ray may restart
the gateway and retry.
"""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import pyarrow as pa

from maponce._arrow.features import Feature
from maponce._arrow.media import read_linked
from maponce._digest import FileStat, file_digest, stat_of
from maponce._engine.scheduling.executors.on_ray.briefing import Briefing
from maponce._engine.scheduling.executors.on_ray.session import load_ray
from maponce._observe.rows.entries import Entry, entry_of, for_each, look_at
from maponce._results.outside import outside_digest
from maponce._view.parts import InMemory
from maponce._view.selection import Positions
from maponce._view.table import Table
from maponce.exceptions import WorkerError

BLOCK_BYTES = 4 << 20
_GROWTH = 8
_THREADS = 4
_RESTARTS = 10

P = ParamSpec("P")
T = TypeVar("T")


class Outline(NamedTuple):
    """The input, without its values."""

    features: dict[str, Feature]
    length: int
    files: dict[str, FileStat | None]
    is_on_disk: bool  # and not, in any large part, in the driver's memory


class Gateway:
    def __init__(self, briefing: Briefing, table: Table) -> None:
        if not briefing.landmark.exists():
            raise WorkerError(
                f"the driver's Ray node cannot see the cache at {briefing.job.cache.root}. Run "
                "the script on a node of the cluster, as `ray job submit` does, not over ray://"
            )
        os.chdir(briefing.working_folder)
        self._job, self._table = briefing.job, table
        self._recalled: set[int] = set()

    def outline(self) -> Outline:
        table = self._table
        in_memory = _bytes_in_memory(table)
        files = self.stats(table.paths())
        return Outline(dict(table.features), len(table), files, in_memory <= BLOCK_BYTES)

    def read(self, name: str, rows: Positions) -> pa.Buffer:
        """The first of these rows of a column, and as many more as fit in a block."""
        view = self._table.columns[name]
        schema = pa.schema([(name, view.storage.type)])
        sink, size, done = pa.BufferOutputStream(), 1, 0
        with pa.ipc.new_stream(sink, schema) as stream:
            while size and done < len(rows):
                chosen = rows[done : done + size]
                stream.write_table(pa.Table.from_arrays([view.read(chosen)], schema=schema))
                done += len(chosen)
                fitting = max(0, BLOCK_BYTES - sink.tell()) * done // sink.tell()
                size = min(done * _GROWTH, fitting)
        return sink.getvalue()

    def write(self, part: Path, offset: int, data: bytes) -> None:
        # Only the first block may create it: a lost worker's part has been salvaged and removed.
        with open(part, "r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)

    def collect(self, token: Path) -> bool:
        """Whether a file that a worker has made is here."""
        try:
            token.unlink()
        except FileNotFoundError:
            return False
        return True

    def recall(self, task_number: int) -> None:
        self._recalled.add(task_number)

    def is_recalled(self, task_number: int) -> bool:
        return task_number in self._recalled

    def stats(self, paths: list[str]) -> dict[str, FileStat | None]:
        return {path: stat_of(path) for path in paths}

    def outside_digests(self, paths: list[str]) -> dict[str, str | None]:
        return {path: outside_digest(self._job.cache, path) for path in paths}

    def other_entries(self, stamps: dict[str, int]) -> dict[str, Entry]:
        """The entries of the files that are not the very ones with these stamps."""
        looks = for_each(look_at, list(stamps))
        others = [
            path for path, look in zip(stamps, looks, strict=True) if look.stamp != stamps[path]
        ]
        return dict(zip(others, for_each(entry_of, others), strict=True))

    def linked_digests(self, paths: list[str]) -> dict[str, str | None]:
        return {path: linked_digest(path) for path in paths}

    def linked_file(self, path: str) -> bytes:
        content = read_linked(path)
        if self._job.started_ns < os.stat(path).st_ctime_ns <= time.time_ns():
            raise WorkerError(f"{path} changed while the map ran: run it again")
        return content


def _bytes_in_memory(table: Table) -> int:
    sources = {part.source for view in table.columns.values() for part in view.storage.parts}
    return sum(s.column.get_total_buffer_size() for s in sources if isinstance(s, InMemory))


def linked_digest(path: str) -> str | None:
    """Not memoised, as each row may have a file of its own."""
    try:
        return file_digest(path)
    except OSError:
        return None


class GatewayActor:
    """Each request says where the job is stored, so a restarted actor needs no other setting up."""

    def __init__(self) -> None:
        self._opening = threading.Lock()
        self._gateway: Gateway | None = None

    def serve(self, job: list[Any], method: str, *args: object, **kwargs: object) -> object:
        with self._opening:
            self._gateway = self._gateway or Gateway(*load_ray().get(job))
        return getattr(self._gateway, method)(*args, **kwargs)


def start_gateway(ray: Any) -> Any:
    here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=False
    )
    restarts = {"max_restarts": _RESTARTS, "max_task_retries": _RESTARTS}
    place = {"num_cpus": 0, "scheduling_strategy": here}
    return ray.remote(**place, **restarts, max_concurrency=_THREADS)(GatewayActor).remote()


class GatewayClient:
    """The way to the gateway. `ask` blocks, and raises what the gateway raised."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self._ray, self._handle = load_ray(), stored["gateway"]
        self._job = [stored["briefing"], stored["table"]]

    def tell(
        self, method: Callable[Concatenate[Gateway, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Any:
        """Without waiting for the answer."""
        return self._handle.serve.remote(self._job, method.__name__, *args, **kwargs)

    def ask(
        self, method: Callable[Concatenate[Gateway, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        try:
            answer: T = self._ray.get(self.tell(method, *args, **kwargs))
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            raise WorkerError(
                f"the actor that serves the driver's files is gone: {error}"
            ) from None
        return answer
