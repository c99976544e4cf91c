"""The life of a worker on a Ray node."""

import os
import pickle
import platform
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from maponce import _drafts
from maponce._digest import is_same_file, stat_of
from maponce._engine.scheduling.executors.child import limit_thread_pools, reseed, share_threads
from maponce._engine.scheduling.executors.errors import pack_reply
from maponce._engine.scheduling.executors.on_ray.briefing import Briefing
from maponce._engine.scheduling.executors.on_ray.gateway import Gateway, GatewayClient
from maponce._engine.scheduling.executors.on_ray.mirror import OutsideFiles, with_linked_files
from maponce._engine.scheduling.executors.on_ray.relay import RelayedFile, relayed_table
from maponce._engine.scheduling.executors.on_ray.session import load_ray
from maponce._engine.worker import termination
from maponce._engine.worker.protocol import Reply
from maponce._engine.worker.worker import Worker
from maponce._identity import Identity
from maponce._identity.summary import environment_of
from maponce._shipping import receive
from maponce._store.layout import Cache
from maponce._store.shard import NewFile
from maponce._version import __version__
from maponce._view.table import Table
from maponce.exceptions import WorkerError

_NO_CACHE = Cache(Path(os.devnull))  # cannot be written, so nothing is left on the node's own disk
_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_ASKING_SECONDS = 0.5


class Actor:
    """Each method answers with a packed reply, so an exception arrives as a local worker's does."""

    def __init__(self) -> None:
        self._shares_cache = False
        self._for_life = ExitStack()
        self._worker: Worker
        self._gateway: GatewayClient

    def start(self, version: str, rank: int, threads: int, stored: dict[str, Any]) -> bytes:
        """`stored` holds handles and references, so nothing is unpickled before the check."""
        if version != __version__:
            raise WorkerError(
                f"node {platform.node()} has maponce {__version__}, but the driver has {version}. "
                "Install the same version everywhere"
            )
        try:
            limit_thread_pools(threads)
            self._worker = self._set_up(rank, threads, stored)
            self._for_life.enter_context(termination.deferred())
        except BaseException as error:
            error.add_note(f"while starting a worker on node {platform.node()}")
            return pack_reply(Reply(error=error))
        return pack_reply(Reply())

    def run(self, message: bytes, number: int) -> bytes:
        task, done = pickle.loads(message), threading.Event()
        watch = partial(self._heed_the_driver, number, task.seconds, done)
        threading.Thread(target=watch, name="maponce-recall", daemon=True).start()
        reply = self._worker.run(task)
        done.set()
        if isinstance(reply.error, OSError) and not self._shares_cache:
            reply.error.add_note(
                f"on node {platform.node()}, which does not share the driver's files"
            )
        return pack_reply(reply)

    def _heed_the_driver(self, number: int, seconds: float, done: threading.Event) -> None:
        """Ray cannot signal an actor. So one whose task is overdue asks whether to break it off."""
        done.wait(seconds)
        with suppress(WorkerError):
            while not done.wait(_ASKING_SECONDS):
                if self._gateway.ask(Gateway.is_recalled, number):
                    return os.kill(os.getpid(), signal.SIGTERM)

    def _set_up(self, rank: int, threads: int, stored: dict[str, Any]) -> Worker:
        ray, gateway = load_ray(), GatewayClient(stored)
        self._gateway = gateway
        briefing: Briefing = ray.get(stored["briefing"])
        self._shares_cache = _shares_cache(briefing.landmark, gateway)
        # A `working_dir` that Ray has copied here beats a folder that only has the driver's name.
        if self._shares_cache or not ray.get_runtime_context().runtime_env.get("working_dir"):
            with suppress(OSError):
                os.chdir(briefing.working_folder)
        identity = _receive(ray.get(stored["function"]), briefing)
        table = with_linked_files(self._input(gateway, briefing, stored["table"]), gateway)
        cache = briefing.job.cache if self._shares_cache else _NO_CACHE
        share_threads(identity, threads, forked=False)
        reseed()
        outside = OutsideFiles(gateway, cache, briefing.held_files)
        return Worker(
            replace(briefing.job, table=table, cache=cache),
            identity,
            rank,
            open_sink=NewFile if self._shares_cache else partial(RelayedFile, gateway),
            record_files=outside.record,
            reconcile=outside.reconcile,
        )

    def _input(self, gateway: GatewayClient, briefing: Briefing, whole: Any) -> Table:
        outline = gateway.ask(Gateway.outline)
        if outline.is_on_disk and all(
            is_same_file(stat_of(path), stat) for path, stat in outline.files.items()
        ):
            table: Table = load_ray().get(whole)
            return table
        return relayed_table(gateway, outline, briefing.job.table.stamp)


def _shares_cache(landmark: Path, gateway: GatewayClient) -> bool:
    """The path proves nothing: it may be another disk, a copy, or a read-only mount."""
    if not landmark.exists():
        return False
    token = landmark.with_name(_drafts.new_name())
    try:
        token.touch()
        return gateway.ask(Gateway.collect, token)
    except OSError:
        return False
    finally:
        with suppress(OSError):
            token.unlink()


def _receive(function: bytes, briefing: Briefing) -> Identity:
    """The function, with the environment that is in its key and the GPUs that Ray has assigned."""
    gpus = {name: os.environ[name] for name in _GPU_VARIABLES if name in os.environ}
    identity = receive(function)
    sys.argv = briefing.arguments
    # A function that computes a variable's name could find one that only this node has.
    for name in environment_of(identity.footprint).keys() - briefing.environment:
        os.environ.pop(name, None)
    if load_ray().get_gpu_ids():
        os.environ.update(gpus)
    return identity
