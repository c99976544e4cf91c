"""When workers can be forked, and what has to be put right around a fork.

A child gets its parent's memory and sockets, but none of its threads and no use of its GPU.
"""

import ctypes
import functools
import gc
import mmap
import re
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from maponce._engine.spec import Job
from maponce._identity import Identity
from maponce._identity.inspect.distributions import Distribution
from maponce._identity.inspect.origin import find
from maponce._messages import logger
from maponce._platform import CAN_FORK_SAFELY, loaded_libraries
from maponce._shipping import ship
from maponce.exceptions import ShippingError

PROCESS_LIBRARIES = ("multiprocess", "multiprocessing")

_NEED_THEIR_THREADS = (
    *("ctranslate2", "duckdb", "faster_whisper", "grpc", "jax"),
    *("lance", "lancedb", "onnxruntime", "polars", "tensorflow"),
)
_NEVER_ON_A_GPU = frozenset(
    {"maponce", "numpy", "pandas", "pillow", "pyarrow", "regex", "scipy", "tiktoken", "tokenizers"}
)
_TRANSFORMERS_MODEL = re.compile(r"transformers\..*(pipeline|modeling|Model|Trainer)")
_RUST_POOL_VARIABLES = (b"RAYON_NUM_THREADS", b"TOKIO_WORKER_THREADS")
_OMP_PAUSE_SOFT = 1


def shipment_unless_forked(job: Job, identity: Identity) -> bytes | None:
    """Pack the function for spawned workers, or return None if they can be forked."""
    if reason := _chosen_by_user_or_platform() or _hazard(identity, job.format.type):
        logger.info("spawning workers, because %s", reason)
        return ship(identity)
    if reason := _possible_hazard(identity, job.format.type):
        try:
            shipment = ship(identity)
        except ShippingError as error:  # a fork may well serve
            logger.info("forking workers although %s, because %s", reason, error)
            return None
        logger.info("spawning workers, because %s", reason)
        return shipment
    return None


def may_spawn(identity: Identity, format_type: str | None) -> bool:
    if _chosen_by_user_or_platform() or _hazard(identity, format_type):
        return True
    return bool(_possible_hazard(identity, format_type))


def _chosen_by_user_or_platform() -> str | None:
    may_fork = CAN_FORK_SAFELY
    for library in filter(None, map(sys.modules.get, PROCESS_LIBRARIES)):
        method = library.get_start_method(allow_none=True)
        if method == "fork":
            may_fork = True
        # Making so much as a lock fixes the default method, which is then nobody's choice.
        elif method not in (None, library.get_all_start_methods()[0]):
            return f"the start method is {method}"
    return None if may_fork else "forking is not safe on this platform"


def _hazard(identity: Identity, format_type: str | None) -> str | None:
    footprint = identity.footprint
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        return "CUDA is initialised"
    for library in filter(sys.modules.__contains__, _NEED_THEIR_THREADS):
        is_used = library in footprint.installed_modules or footprint.reaches(library)
        if is_used or library == format_type:
            return f"it uses {library}, whose threads do not survive a fork"
    if find("numba.np.ufunc.parallel", "_threading_layer") == "omp" and footprint.reaches("numba"):
        return "numba ends a forked process that uses OpenMP"
    return None


def _possible_hazard(identity: Identity, format_type: str | None) -> str | None:
    if _is_cuda_driver_started() and _may_use_a_gpu(identity, format_type):
        return "the CUDA driver has been started"
    for name, package in identity.footprint.packages.items():
        if name != "tokenizers" and _has_rust_threads(package):  # that one notices a fork
            return f"{name} may have started threads, which do not survive a fork"
    return None


def _has_rust_threads(package: Distribution) -> bool:
    """Whether it has loaded Rust code with a global pool, on which a child would wait for ever."""
    if "maturin" not in package.metadata_file("WHEEL"):
        return False
    files = (line.partition(",")[0] for line in package.metadata_file("RECORD").splitlines())
    binaries = [Path(package.folder).parent / file for file in files if file.endswith(".so")]
    return any(_names_a_pool(path) for path in binaries if loaded_libraries(path.name))


@functools.cache
def _names_a_pool(binary: Path) -> bool:
    with open(binary, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return any(content.find(variable) >= 0 for variable in _RUST_POOL_VARIABLES)


def _is_cuda_driver_started() -> bool:
    """Even `torch.cuda.is_available()` starts it. Until then, it answers with an error."""
    count = ctypes.byref(ctypes.c_int())
    return any(driver.cuDeviceGetCount(count) == 0 for driver in loaded_libraries("libcuda.so"))


def _may_use_a_gpu(identity: Identity, format_type: str | None) -> bool:
    packages = set(map(str.lower, identity.footprint.packages)) - _NEVER_ON_A_GPU
    if not any(map(_TRANSFORMERS_MODEL.match, identity.footprint.installed_names)):
        packages.discard("transformers")  # only its tokenizers
    return bool(packages) or format_type == "torch"


def stop_openmp_threads() -> None:
    """GNU OpenMP would wait for them in a child, for ever. It starts new ones when it needs to."""
    for runtime in loaded_libraries("libgomp"):
        if hasattr(runtime, "omp_pause_resource_all"):
            runtime.omp_pause_resource_all(_OMP_PAUSE_SOFT)


def limit_openmp_threads(threads: int) -> None:
    """In a child. A runtime from before GCC 9 could not be stopped, and is safe with one alone."""
    for runtime in loaded_libraries("libgomp"):
        runtime.omp_set_num_threads(threads if hasattr(runtime, "omp_pause_resource_all") else 1)


def _close(connection: Any) -> None:
    if connection.sock is not None:
        connection.sock.close()  # only this process's handle
        connection.sock = None


def _empty(pool: Any) -> None:
    pool._connections, pool._requests = [], []


def _forget_threads(pool: Any) -> None:
    pool._threads, pool._work_queue = set(), SimpleQueue()
    pool._idle_semaphore = threading.Semaphore(0)


_RENEWALS: dict[tuple[str, str], Callable[[Any], None]] = {
    ("http.client", "HTTPConnection"): _close,
    ("httpcore", "ConnectionPool"): _empty,
    ("httpcore", "AsyncConnectionPool"): _empty,
    ("httpcore2", "ConnectionPool"): _empty,
    ("httpcore2", "AsyncConnectionPool"): _empty,
    ("concurrent.futures.thread", "ThreadPoolExecutor"): _forget_threads,
}


def renew_pools() -> None:
    """In a child, make every pool of connections or threads start anew, whoever holds it.

    Workers that shared a kept-alive connection would get each other's answers.
    """
    renewals = {
        cls: renew
        for name, renew in _RENEWALS.items()
        if isinstance(base := find(*name), type)
        for cls in _with_subclasses(base)
    }
    for found in gc.get_referrers(*renewals) if renewals else ():
        if renew := renewals.get(type(found)):
            renew(found)


def _with_subclasses(cls: type) -> list[type]:
    children: list[type] = type.__subclasses__(cls)
    return [cls, *(each for child in children for each in _with_subclasses(child))]
