"""What runs in a local worker process: its set-up, and the loop that answers tasks."""

import gc
import os
import pickle
import random
import signal
import sys
from multiprocessing import current_process
from typing import Any

import pyarrow as pa

from maponce._engine.scheduling.executors import forking
from maponce._engine.scheduling.executors.errors import pack_reply
from maponce._engine.scheduling.executors.loans import borrowed_clients
from maponce._engine.spec import Job
from maponce._engine.worker import termination
from maponce._engine.worker.protocol import Reply
from maponce._engine.worker.worker import Worker
from maponce._identity import Identity
from maponce._platform import die_with_parent
from maponce._shipping import receive

_BLAS_USERS = ("numpy", "scipy", "sklearn", "spacy", "thinc")
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "RAYON_NUM_THREADS",
)


def serve(
    connection: Any,
    parent_pid: int,
    authkey: bytes,
    rank: int,
    threads: int,
    inherited: tuple[Job, Identity] | None,
) -> None:
    """Answer tasks until an empty message. Without a fork, the first message brings the job."""
    die_with_parent(parent_pid)
    current_process().authkey = authkey
    # The parent decides how Ctrl-C ends the work. Programs that the function starts must ignore it
    # too, as they do after SIG_IGN: what one printed before it died would be stored as a result.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # the user's handler is the parent's alone
    if inherited is not None:
        forking.renew_pools()
        gc.freeze()  # or a collection would write to, and so copy, every page of the parent
        _renew_shared_objects()
    try:
        limit_thread_pools(threads)
        if inherited is None:
            job_bytes, function_bytes = connection.recv_bytes(), connection.recv_bytes()
            job, identity = pickle.loads(job_bytes), receive(function_bytes)
            del job_bytes, function_bytes
        else:
            job, identity = inherited
        share_threads(identity, threads, forked=inherited is not None)
        reseed()
        worker = Worker(job, identity, rank)
    except BaseException as error:
        connection.send_bytes(pack_reply(Reply(error=error)))
        return
    with termination.deferred(), borrowed_clients(identity):
        while message := connection.recv_bytes():
            connection.send_bytes(pack_reply(worker.run(pickle.loads(message))))
    if (util := _standard_hooks()) is not None:
        util._run_finalizers()  # which flushes its queues


def _renew_shared_objects() -> None:
    """Run the standard module's after-fork hooks, which `multiprocess` knows nothing of.

    Without this, workers would talk to a `Manager` over one socket and get each other's answers.
    """
    if (util := _standard_hooks()) is not None:
        util._finalizer_registry.clear()
        util._run_after_forkers()


def _standard_hooks() -> Any:
    """Return `multiprocessing.util` if it is loaded and `multiprocess` started this worker."""
    started_by = getattr(sys.modules.get("multiprocess"), "parent_process", None)
    return sys.modules.get("multiprocessing.util") if started_by and started_by() else None


def reseed() -> None:
    """Seed the global generators anew, or forked workers would all draw the same numbers."""
    random.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def limit_thread_pools(threads: int) -> None:
    """Limit the threads of libraries that are yet to be imported, unless the user has."""
    for name in _THREAD_VARIABLES:
        os.environ.setdefault(name, str(threads))


def share_threads(identity: Identity, threads: int, *, forked: bool) -> None:
    """Limit the threads of libraries that are already loaded, and so ignore the environment."""
    pa.set_cpu_count(threads)
    if identity.footprint.reaches(*_BLAS_USERS):
        from threadpoolctl import threadpool_limits  # finding the libraries takes a while

        threadpool_limits(_asked_for("OPENBLAS_NUM_THREADS", threads), user_api="blas")
    if forked:  # thread pools do not survive a fork, and using one hangs
        forking.limit_openmp_threads(_asked_for("OMP_NUM_THREADS", threads))
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1 if forked else min(threads, torch.get_num_threads()))


def _asked_for(variable: str, default: int) -> int:
    return int(asked) if (asked := os.environ[variable]).isdecimal() else default
