"""The life of a worker process."""

import os
import pickle
import random
import signal
import sys
from typing import Any

import pyarrow as pa

from maponce._engine.executors.errors import pack_reply
from maponce._engine.spec import Job
from maponce._engine.tasks import Reply
from maponce._engine.worker import Worker
from maponce._identity import Identity, receive
from maponce._platform import die_with_parent

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)


def serve(
    connection: Any,
    parent_pid: int,
    rank: int,
    threads: int,
    inherited: tuple[Job, Identity] | None,
) -> None:
    """Answer tasks until an empty message. Without a fork, the first message brings the job."""
    die_with_parent(parent_pid)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides how Ctrl-C ends the work
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # and the user's handler is the parent's alone
    try:
        limit_thread_pools(threads)
        if inherited is None:
            job_bytes, function_bytes = connection.recv_bytes(), connection.recv_bytes()
            job, identity = pickle.loads(job_bytes), receive(function_bytes)
            del job_bytes, function_bytes
        else:
            job, identity = inherited
        share_threads(threads, forked=inherited is not None)
        reseed()
        worker = Worker(job, identity, rank)
    except BaseException as error:
        connection.send_bytes(pack_reply(Reply(error=error)))
        return
    while message := connection.recv_bytes():
        connection.send_bytes(pack_reply(worker.run(pickle.loads(message))))


def reseed() -> None:
    """Forked workers would otherwise all draw the same numbers."""
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def limit_thread_pools(threads: int) -> None:
    """For the libraries that are yet to be imported."""
    for name in _THREAD_VARIABLES:
        os.environ.setdefault(name, str(threads))


def share_threads(threads: int, *, forked: bool) -> None:
    pa.set_cpu_count(threads)
    if forked:  # thread pools do not survive a fork, and using one hangs
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1 if forked else min(threads, torch.get_num_threads()))
