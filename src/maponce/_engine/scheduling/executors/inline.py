"""One worker, in the calling thread."""

import time

from maponce._engine.scheduling.executors.loans import borrowed_clients
from maponce._engine.spec import Job
from maponce._engine.worker.protocol import Death, Reply, Task
from maponce._engine.worker.worker import Worker
from maponce._identity import Identity


class InlinePool:
    def __init__(self, job: Job, identity: Identity) -> None:
        self._worker = Worker(job, identity, rank=None)
        self._loans = borrowed_clients(identity)
        self._task: Task | None = None

    def lanes(self, calls_left: int) -> range:
        return range(1)

    def submit(self, lane: int, task: Task) -> None:
        self._task = task

    def wait(self, seconds: float) -> list[tuple[int, Reply | Death]]:
        task, self._task = self._task, None
        if task is None:
            time.sleep(seconds)
            return []
        return [(0, self._worker.run(task))]

    def interrupt(self, lane: int) -> None:
        pass

    def dismiss(self, lane: int) -> None:
        pass

    def close(self) -> None:
        self._loans.close()
