"""One Ray actor in each lane. A lane is offered only once its actor is ready to work."""

import itertools
import pickle
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from maponce._engine.scheduling.executors.errors import unpack_reply
from maponce._engine.scheduling.executors.on_ray.actor import Actor
from maponce._engine.scheduling.executors.on_ray.briefing import Briefing
from maponce._engine.scheduling.executors.on_ray.executor import RayExecutor
from maponce._engine.scheduling.executors.on_ray.gateway import (
    Gateway,
    GatewayClient,
    start_gateway,
)
from maponce._engine.scheduling.executors.on_ray.session import Capacity, connect
from maponce._engine.spec import Job
from maponce._engine.worker import termination
from maponce._engine.worker.protocol import Death, Reply, Task
from maponce._identity import Identity
from maponce._shipping import ship
from maponce._version import __version__
from maponce.exceptions import WorkerError

_CENSUS_SECONDS = 1.0
_TRIES_TO_START = 3


class RayPool:
    """Touches Ray only when first waited on, so a map that has nothing to compute never does."""

    def __init__(self, job: Job, identity: Identity, executor: RayExecutor) -> None:
        self._job, self._identity, self._executor = job, identity, executor
        self._ray: Any = None
        self._capacity: Capacity
        self._actor_class: Any
        self._stored: dict[str, Any] = {}
        self._actors: dict[int, Any] = {}
        self._ready: set[int] = set()
        self._calls: dict[Any, int] = {}  # the lane of each answer that is awaited
        self._failed_starts: Counter[int] = Counter()
        self._next_census = 0.0
        self._calls_left = 0
        self._numbers = itertools.count()
        self._latest: dict[int, int] = {}  # the number of each lane's task
        self._has_failed = False  # the map is ending: hire nobody, and raise nothing further

    def lanes(self, calls_left: int) -> list[int]:
        self._calls_left = calls_left
        return sorted(self._ready)

    def submit(self, lane: int, task: Task) -> None:
        number = self._latest[lane] = next(self._numbers)
        self._calls[self._actors[lane].run.remote(pickle.dumps(task), number)] = lane

    def wait(self, seconds: float) -> list[tuple[int, Reply | Death]]:
        try:
            if not self._has_failed and time.monotonic() >= self._next_census:
                self._hire()
            answered = self._answered(seconds)
            # Starts come first: one may raise, and the replies must then stay to be heard.
            replies = [call for call in answered if self._calls[call] in self._ready]
            for call in set(answered).difference(replies):
                self._welcome(*self._hear(call))
            return [self._hear(call) for call in replies]
        except BaseException:
            self._has_failed = True
            raise

    def interrupt(self, lane: int) -> None:
        if (number := self._latest.pop(lane, None)) is not None:
            GatewayClient(self._stored).tell(Gateway.recall, number)

    def dismiss(self, lane: int) -> None:
        self._ray.kill(self._actors.pop(lane))
        self._ready.discard(lane)
        self._calls = {call: other for call, other in self._calls.items() if other != lane}

    def close(self) -> None:
        for actor in filter(None, [*self._actors.values(), self._stored.get("gateway")]):
            with suppress(Exception):  # Ray itself may be what has failed
                self._ray.kill(actor)
        self._actors, self._stored, self._calls = {}, {}, {}

    def _open(self) -> None:
        function = ship(self._identity)  # first: it may fail, and Ray is slow to start
        briefing = Briefing.of(self._job, self._identity)
        ray = self._ray = connect()
        self._capacity = Capacity(ray, self._executor)
        self._actor_class = ray.remote(
            num_cpus=self._executor.num_cpus, num_gpus=self._executor.num_gpus
        )(Actor)
        cargo = {"function": function, "briefing": briefing, "table": self._job.table}
        self._stored = {name: ray.put(value) for name, value in cargo.items()}
        self._stored["gateway"] = start_gateway(ray)

    def _hire(self) -> None:
        """Fill the empty lanes, though with no more workers than there are calls to make.

        An autoscaler adds nodes for actors that Ray cannot place. So unless the user has named a
        number, only the first worker is asked for without there being free room for it.
        """
        if self._ray is None:
            with termination.allowing_ctrl_c():
                self._open()
        free = self._capacity.measure(has_worker=bool(self._ready))
        wanted = min(
            self._executor.num_workers or max(1, len(self._ready) + free), self._calls_left
        )
        threads = max(1, int(self._executor.num_cpus))
        empty = [lane for lane in range(wanted) if lane not in self._actors]
        for lane in empty[: max(0, wanted - len(self._actors))]:
            actor = self._actors[lane] = self._actor_class.remote()
            self._calls[actor.start.remote(__version__, lane, threads, self._stored)] = lane
        self._next_census = time.monotonic() + _CENSUS_SECONDS

    def _answered(self, seconds: float) -> list[Any]:
        calls = list(self._calls)
        if not calls:
            time.sleep(seconds)
            return []
        self._ray.wait(calls, timeout=seconds)
        return list(self._ray.wait(calls, num_returns=len(calls), timeout=0)[0])

    def _hear(self, call: Any) -> tuple[int, Reply | Death]:
        errors = self._ray.exceptions
        news: Reply | Death
        try:
            news = unpack_reply(self._ray.get(call))
            self._has_failed |= news.error is not None and self._calls[call] in self._ready
        except errors.RayTaskError as error:
            news = Reply(error=error.cause)
        except errors.RayError as error:
            news = Death(f"was lost ({_gist(error)})")
        lane = self._calls.pop(call)
        if isinstance(news, Death):
            self.dismiss(lane)  # one that is only out of reach must not go on writing
        return lane, news

    def _welcome(self, lane: int, news: Reply | Death) -> None:
        if self._has_failed:
            return
        if isinstance(news, Death):
            self._failed_starts[lane] += 1
            if self._failed_starts[lane] >= _TRIES_TO_START:
                raise WorkerError(
                    f"a worker {news.cause} while starting, {_TRIES_TO_START} times in a row. "
                    f"Every node needs maponce {__version__}, and memory for the function"
                )
        elif news.error is not None:
            raise news.error
        else:
            del self._failed_starts[lane]
            self._ready.add(lane)


def _gist(error: Exception) -> str:
    """Ray's account of a death, without the indented ids and stack frames."""
    lines = [line for line in str(error).splitlines() if line and not line[0].isspace()]
    return lines[-1].rstrip(".") if lines else type(error).__name__
