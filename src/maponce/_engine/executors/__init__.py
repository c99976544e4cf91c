"""The places where workers run: this process, its children, or a Ray cluster."""

import os
from dataclasses import dataclass

from maponce._engine.executors.inline import InlinePool
from maponce._engine.spec import Job, Options
from maponce._engine.tasks import Pool
from maponce._identity import Identity


@dataclass(frozen=True, kw_only=True)
class RayExecutor:
    """Run a map's workers on a Ray cluster.

    Args:
        num_workers: How many; by default `num_proc`, or else as many as the cluster has room for.
        num_cpus: The CPUs that each one reserves.
        num_gpus: The GPUs that each one reserves.
    """

    num_workers: int | None = None
    num_cpus: float = 1
    num_gpus: float = 0


def choose_executor(given: object) -> RayExecutor | None:
    """None for this machine."""
    if isinstance(given, RayExecutor):
        return given
    name = given or os.environ.get("MAPONCE_EXECUTOR") or "local"
    if name not in ("local", "ray"):
        source = "executor" if given else "MAPONCE_EXECUTOR"
        raise ValueError(f"{source}={name!r}: choose 'local', 'ray' or a RayExecutor")
    return RayExecutor() if name == "ray" else None


def open_pool(job: Job, identity: Identity, options: Options) -> Pool:
    """Raises before any work if the function cannot reach the workers."""
    if options.num_proc is None:
        return InlinePool(job, identity)
    from maponce._engine.executors.local import LocalPool  # multiprocess is slow to import

    return LocalPool(job, identity, options.num_proc)
