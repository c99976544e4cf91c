"""The driver's connection to Ray, and what the cluster has room for."""

import os
import signal
import time
from contextlib import suppress
from typing import Any

from maponce._engine.scheduling.executors.on_ray.executor import RayExecutor, needs_of, room_on
from maponce._extras import require
from maponce._messages import logger
from maponce.exceptions import WorkerError

_QUIET_SECONDS = 15.0  # a worker may take this long to start before the wait is explained

_started_here: set[str] = set()  # the nodes of Ray instances that no other node will join


def load_ray() -> Any:
    return require("ray", 'executor="ray"')


def connect() -> Any:
    """Ray, joined to the running session or `RAY_ADDRESS`, or else started on this machine."""
    ray = load_ray()
    if ray.is_initialized():
        return ray
    handler = signal.getsignal(signal.SIGTERM)
    addresses = ray.init(include_dashboard=False, ignore_reinit_error=True)
    if callable(handler):  # Ray has replaced the user's, which may save a checkpoint
        with suppress(ValueError):
            signal.signal(signal.SIGTERM, handler)
    # A session's folder is named after the process that started it.
    if getattr(addresses, "address_info", {}).get("session_dir", "").endswith(f"_{os.getpid()}"):
        _started_here.add(ray.get_runtime_context().get_node_id())
    return ray


class Capacity:
    """Follows the cluster's size, and lets no wait for a worker be a silent one."""

    def __init__(self, ray: Any, executor: RayExecutor) -> None:
        self._ray, self._executor = ray, executor
        self._had_room_at = self._had_worker_at = time.monotonic()
        self._said: set[str] = set()
        needs = [f"{amount:g} {name}" for name, amount in needs_of(executor).items()]
        self._worker = f"a worker that needs {' and '.join(needs) or 'no resources'}"

    def measure(self, *, has_worker: bool) -> int:
        """How many more workers would fit now. Raises if no node will ever hold one."""
        nodes = {node["NodeID"]: node["Resources"] for node in self._ray.nodes() if node["Alive"]}
        room = sum(room_on(resources, self._executor) for resources in nodes.values())
        now = time.monotonic()
        if room:
            self._had_room_at = now
        if has_worker or not room:
            self._had_worker_at = now
        if not room:
            self._report_lack(nodes, waited=now - self._had_room_at)
        elif now - self._had_worker_at > _QUIET_SECONDS:
            self._say_once(
                f"waiting for Ray to start {self._worker}. If other jobs hold those resources, "
                "`ray status` shows it"
            )
        # By node, since what is free in the whole cluster may be too scattered to use.
        free = self._ray._private.state.available_resources_per_node()
        return sum(room_on(free.get(node, {}), self._executor) for node in nodes)

    def _report_lack(self, nodes: dict[str, dict[str, float]], waited: float) -> None:
        most = " and ".join(
            f"{max((node.get(name, 0) for node in nodes.values()), default=0):g} {name}"
            for name in needs_of(self._executor)
        )
        lack = f"no Ray node can hold {self._worker}: the most on one node is {most}"
        timeout = self._executor.node_timeout
        if waited >= timeout or nodes.keys() <= _started_here:
            raise WorkerError(
                f"{lack}. Ask for less with RayExecutor(num_cpus=, num_gpus=), or set RAY_ADDRESS "
                "to a cluster that has such a node"
            )
        self._say_once(f"{lack}. Waiting up to {timeout:g} s for one to join")

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            logger.warning(line)
