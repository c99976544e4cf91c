"""The places where workers run: this process, its children, or a Ray cluster."""

import os
from dataclasses import replace

from maponce._engine.progress import say
from maponce._engine.scheduling.executors.inline import InlinePool
from maponce._engine.scheduling.executors.on_ray.executor import RayExecutor
from maponce._engine.spec import Job, Options
from maponce._engine.worker.protocol import Pool
from maponce._engine.worker.rounds import is_async
from maponce._identity import Identity
from maponce._messages import warn
from maponce._observe.state import may_keep_state
from maponce.exceptions import FailureWarning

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
    if options.num_proc is None and not _needs_a_process(job, identity):
        return InlinePool(job, identity)
    from maponce._engine.scheduling.executors.local import LocalPool  # slow to import

    return LocalPool(job, identity, options.num_proc or 1)


def _needs_a_process(job: Job, identity: Identity) -> bool:
    """Only a kill ends a call that is stuck in native code. Use a worker if nobody can tell."""
    if job.policy.timeout is None:
        return False
    from maponce._engine.scheduling.executors.forking import may_spawn

    declared = identity.footprint.declarations
    has_effects = may_keep_state(identity) or any(each.pure or each.ignore for each in declared)
    would_show = has_effects or job.spec.with_rank or may_spawn(identity, job.format.type)
    if not would_show:
        return True
    line = (
        f"{identity.name} runs in this process, where timeout= cannot end a call that is stuck in "
        "native code. Pass num_proc=1 if that may happen"
    )
    if is_async(identity.function):  # it mostly waits in `await`, where it can be cancelled
        say(line)
    else:
        warn(line, FailureWarning)
    return False
