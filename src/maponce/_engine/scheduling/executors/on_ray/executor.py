"""What a map asks of a Ray cluster."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

_RAY_RESOLUTION = 10_000  # Ray counts resources in ten-thousandths


@dataclass(frozen=True, kw_only=True)
class RayExecutor:
    """Run a map's workers on a Ray cluster.

    Args:
        num_workers: How many; by default `num_proc`, or else as many as the cluster has room for.
        num_cpus: The CPUs that each one reserves.
        num_gpus: The GPUs that each one reserves.
        node_timeout: Seconds to wait, as for an autoscaler, while no node could hold a worker.
    """

    num_workers: int | None = None
    num_cpus: float = 1
    num_gpus: float = 0
    node_timeout: float = 600

    def __post_init__(self) -> None:
        workers = self.num_workers
        if workers is not None and not (isinstance(workers, int) and workers > 0):
            raise ValueError(f"num_workers={workers!r}: give a whole number above 0, or None")
        for name in ("num_cpus", "num_gpus", "node_timeout"):
            value = getattr(self, name)
            if not (isinstance(value, int | float) and value >= 0):
                raise ValueError(f"{name}={value!r}: give a number, 0 or above")
        if not (self.num_cpus or self.num_gpus or workers):
            raise ValueError("workers that reserve nothing never fill a cluster: set num_workers")


def needs_of(executor: RayExecutor) -> dict[str, float]:
    """What one worker reserves, by Ray's names."""
    needs = {"CPU": executor.num_cpus, "GPU": executor.num_gpus}
    return {name: amount for name, amount in needs.items() if amount}


def room_on(node: Mapping[str, float], executor: RayExecutor) -> int:
    """How many workers a node with these resources could hold."""
    fits = (
        round(node.get(name, 0) * _RAY_RESOLUTION) // math.ceil(amount * _RAY_RESOLUTION - 1e-6)
        for name, amount in needs_of(executor).items()
    )
    return min(fits, default=executor.num_workers or 0)
