"""The places where workers run: this process, its children, or a Ray cluster."""

import os
from dataclasses import replace

from maponce._engine.scheduling.executors.inline import InlinePool
from maponce._engine.scheduling.executors.on_ray.executor import RayExecutor
from maponce._engine.spec import Job, Options
from maponce._engine.worker.protocol import Pool
from maponce._identity import Identity

__all__ = ["RayExecutor", "choose_executor", "open_pool", "starts_afresh"]


def choose_executor(given: object) -> RayExecutor | None:
    """None for this machine."""
    if isinstance(given, RayExecutor):
        return given
    name = given or os.environ.get("MAPONCE_EXECUTOR") or "local"
    if name not in ("local", "ray"):
        source = "executor" if given else "MAPONCE_EXECUTOR"
        raise ValueError(f"{source}={name!r}: choose 'local', 'ray' or a RayExecutor")
    return RayExecutor() if name == "ray" else None


def starts_afresh(identity: Identity, options: Options, format_type: str | None) -> bool:
    """Whether the rows would be computed by interpreters that have not run the script."""
    from maponce._engine.scheduling.executors.forking import may_spawn  # slow to import

    is_local = options.executor is None
    return not is_local or (options.num_proc is not None and may_spawn(identity, format_type))


def open_pool(job: Job, identity: Identity, options: Options) -> Pool:
    """Either this or the pool's first wait raises if the function cannot reach the workers."""
    if (executor := options.executor) is not None:
        from maponce._engine.scheduling.executors.on_ray.pool import RayPool

        size = executor.num_workers or options.num_proc
        return RayPool(job, identity, replace(executor, num_workers=size))
    if options.num_proc is None:
        return InlinePool(job, identity)
    from maponce._engine.scheduling.executors.local import LocalPool  # slow to import

    return LocalPool(job, identity, options.num_proc)
