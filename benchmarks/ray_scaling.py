"""Ray against local workers, and the costs that limit a driver: `python benchmarks/ray_scaling.py`.

It starts a Ray of its own on loopback. Throughput is counted from the moment that every worker is
up until `map` returns. docs/scaling.md interprets the figures.
"""

import os
import random
import shutil
import tempfile
import time
import tracemalloc
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from unittest import mock

import maponce
from maponce._engine import tuning
from maponce._engine.scheduling.executors.on_ray.briefing import Briefing
from maponce._engine.scheduling.executors.on_ray.gateway import (
    Gateway,
    GatewayClient,
    start_gateway,
)
from maponce._engine.scheduling.executors.on_ray.pool import RayPool
from maponce._engine.scheduling.executors.on_ray.relay import RelayedFile, relayed_table
from maponce._engine.scheduling.scheduler import Scheduler
from maponce._engine.spec import Options, Spec
from maponce._engine.transform import Request, Transform
from maponce._engine.worker.protocol import Reply, Task
from maponce._engine.workspace import Workspace
from maponce._platform import usable_cores
from maponce._view.selection import Selection
from maponce._view.table import Table

CORES = usable_cores()
SLEEPERS, NAP_SECONDS = 32, 0.02
SIMULATED_WORKERS = 1000


def show(label, figure):
    print(f"{label:<62}{figure}", flush=True)


def numbers(count):
    return maponce.Dataset.from_dict({"n": list(range(count))})


def spin():
    return sum(i * i for i in range(15_000))


def nap():
    time.sleep(NAP_SECONDS)


def timed_map(work, rows, workers, executor):
    """Seconds until all workers are up, and seconds from then to the end."""
    assert rows > tuning.FIRST_TASK_ROWS, "or the first worker holds them all while it waits"
    meeting = tempfile.mkdtemp()

    @maponce.transform(ignore=[meeting])
    def function(row, rank):
        while len(present := os.listdir(meeting)) < workers:
            if str(rank) not in present:
                Path(meeting, str(rank)).touch()
            time.sleep(0.1)
        work()
        return {"rank": rank}

    ds, began = numbers(rows), time.time()
    ds.map(
        function, with_rank=True, num_proc=workers, executor=executor, load_from_cache_file=False
    )
    ended, all_up = time.time(), os.stat(meeting).st_mtime
    return all_up - began, ended - all_up


def cpu_bound():
    runs = {"local": [], "ray": []}
    for _ in range(2):
        for executor, times in runs.items():
            times.append(timed_map(spin, 2200 * max(2, CORES), CORES, executor))
    local, ray = (min(seconds for _, seconds in times) for times in runs.values())
    show(f"CPU-bound map, Ray / local, {CORES} workers (goal: 1.25)", f"{ray / local:.2f}")
    show("Start-up of a map on a running Ray", f"{min(up for up, _ in runs['ray']):.1f} s")


def sleeping():
    rows = 1000 * SLEEPERS
    ideal = rows * NAP_SECONDS / SLEEPERS
    on_ray = maponce.RayExecutor(num_cpus=CORES / SLEEPERS / 2)
    for name, executor in (("local", "local"), ("Ray", on_ray)):
        _, seconds = timed_map(nap, rows, SLEEPERS, executor)
        label = f"Sleeping map, {SLEEPERS} {name} workers, share of ideal (goal: 85%)"
        show(label, f"{ideal / seconds:.0%}")


def plan_for(ds, **changes):
    request = Request(replace(ds._subject, **changes), Spec("map"), Options())
    return Transform(lambda row: {"m": 0}, None)._plan(request)


def message_cost():
    plan, rounds = plan_for(numbers(10)), 1000
    with closing(RayPool(plan.job, plan.identity, maponce.RayExecutor(num_workers=1))) as pool:
        while not pool.lanes(1):
            pool.wait(0.1)
        began = time.process_time()
        for _ in range(rounds):
            pool.submit(0, Task(range(0), Path(), "", seconds=1))
            while not pool.wait(1):
                pass
        seconds = (time.process_time() - began) / rounds
    show("Driver CPU per task, Ray's part", f"{seconds * 1e3:.2f} ms")


class SimulatedPool:
    """Workers that only let a task's time pass, to load the real scheduler as a cluster would."""

    def __init__(self, seconds):
        self.busy_seconds, self.tasks = 0.0, 0
        self._began = time.monotonic() + seconds / 2  # by then, tasks have their final length
        self._end = self._began + seconds / 2
        self._due, self._rows = {}, {}

    def lanes(self, calls_left):
        return range(SIMULATED_WORKERS)

    def submit(self, lane, task):
        now = time.monotonic()
        due = self._due[lane] = now + task.seconds * random.uniform(0.9, 1.1)
        self._rows[lane] = len(task.rows)
        self.busy_seconds += max(0, min(due, self._end) - max(now, self._began))
        self.tasks += self._began < now < self._end

    def wait(self, seconds):
        if time.monotonic() > self._end:
            raise TimeoutError
        time.sleep(max(0, min(self._due.values()) - time.monotonic()))
        now = time.monotonic()
        done = [lane for lane, due in self._due.items() if due <= now]
        for lane in done:
            del self._due[lane]
        return [(lane, Reply(self._rows[lane], unsealed=1, rows_per_second=1000)) for lane in done]


def scheduler_load():
    rows, seconds, ds = 200_000_000, 12, numbers(1)
    unread = replace(ds._subject.table.columns["n"], selection=Selection.of(range(rows)))
    plan, pool = plan_for(ds, table=Table({"n": unread}, "unread")), SimulatedPool(seconds)
    run, pin = plan.step.open_run(plan.input_key, {}, {}, private=False, after=None)
    workspace = Workspace(plan.job, run, pin, plan.fingerprint, plan.demands)
    with closing(workspace), suppress(TimeoutError):
        for _ in Scheduler(plan.job, plan.identity, workspace, pool).events(maponce.Features()):
            pass
    share = pool.busy_seconds / (SIMULATED_WORKERS * seconds / 2)
    show(f"Scheduler, {SIMULATED_WORKERS} simulated workers, share of time at work", f"{share:.0%}")
    show("Scheduler, the same, tasks handed out", f"{pool.tasks / (seconds / 2):.0f} /s")


def gateway_speed(ray):
    megabytes = 400
    ds = numbers(megabytes * 10).map(lambda row: {"blob": bytes(100_000)})
    plan = plan_for(ds)
    briefing = Briefing.of(plan.job, plan.identity)
    handle = start_gateway(ray)
    stored = {"gateway": handle, "briefing": ray.put(briefing), "table": ray.put(plan.table)}
    gateway = GatewayClient(stored)
    column = relayed_table(gateway, gateway.ask(Gateway.outline), "").columns["blob"]
    began = time.monotonic()
    for start in range(0, len(ds), 100):
        column.read(range(start, start + 100))
    show("Gateway, input to one worker", f"{megabytes / (time.monotonic() - began):.0f} MB/s")
    part, began = RelayedFile(gateway, Path(tempfile.mkdtemp(), "part")), time.monotonic()
    for _ in range(megabytes // 20):
        part.write(bytes(20_000_000))
        part.flush()
    part.close()
    show("Gateway, output from one worker", f"{megabytes / (time.monotonic() - began):.0f} MB/s")
    ray.kill(handle)


def piece_cost():
    """Resumes a run that has every piece and lacks only its manifest."""
    pieces = 1000
    ds = numbers(pieces)

    def run():
        return ds.map(lambda batch: {"m": batch["n"]}, batched=True, batch_size=1, num_proc=2)

    def unpublish():
        Path(files[-1]["filename"]).with_name("manifest.json").unlink()

    with mock.patch.object(tuning, "PIECE_BYTES", 0):
        files = run().cache_files
    unpublish()
    began = time.process_time()
    run()
    seconds = (time.process_time() - began) / pieces
    unpublish()
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1] / pieces
    tracemalloc.stop()
    show("Driver CPU per piece, to resume and publish", f"{seconds * 1e3:.2f} ms")
    show("Driver's Python memory per piece, while publishing", f"{peak / 1e3:.1f} kB")


def main():
    root = Path(tempfile.mkdtemp(prefix="ray"))
    tempfile.tempdir = str(root)
    (root / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks which cloud it is on
    os.environ.update(
        HOME=str(root),
        MAPONCE_CACHE_DIR=str(root / "cache"),
        RAY_TMPDIR=str(root),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_worker_niceness="0",  # as local workers have
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, this means loopback only
    )
    import ray  # it reads those variables as it loads

    maponce.disable_progress_bars()
    try:
        scheduler_load()
        piece_cost()
        ray.init(
            "local",
            num_cpus=CORES,
            include_dashboard=False,
            logging_level="ERROR",
            log_to_driver=False,
        )
        cpu_bound()
        message_cost()
        gateway_speed(ray)
        sleeping()
    finally:
        ray.shutdown()
        shutil.rmtree(root, ignore_errors=True)


if __name__ == "__main__":
    main()
