"""A real Ray cluster on loopback, and driver scripts that run against it.

Where namespaces are to be had, everything runs in a network that has only loopback, and far nodes
see a disk of their own in place of the driver's: no cache, no input, none of the user's modules.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import namedtuple
from pathlib import Path

HERE = Path(__file__).parent
PATIENCE_S = 180

Call = namedtuple("Call", "row pid place")


def can_isolate():
    if not all(map(shutil.which, ["unshare", "nsenter", "mount", "ip"])):
        return False
    return subprocess.run(["unshare", "-mn", "true"], capture_output=True).returncode == 0


def ray_environment(root):
    """Keeps Ray on 127.0.0.1, inside `root`, and from asking which cloud it is on."""
    (root / "home").mkdir()
    (root / "home" / "ray_bootstrap_config.yaml").write_text("{}")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("RAY_", "MAPONCE_")) and not name.lower().endswith("_proxy")
    }
    return {
        **inherited,
        "HOME": str(root / "home"),
        "RAY_TMPDIR": str(root),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",  # or workers starve on a busy machine
        "RAY_raylet_start_wait_time_s": str(PATIENCE_S),
        "RAY_agent_register_timeout_ms": str(1000 * PATIENCE_S),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback only
    }


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


class Cluster:
    def __init__(self, head_cpus):
        self.root = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # socket paths must be short
        self.driver_disk, self.far_disk = self.root / "driver", self.root / "far"
        self.driver_disk.mkdir()
        self.far_disk.mkdir()
        self.is_isolated = can_isolate()
        self.environment = ray_environment(self.root)
        command = [sys.executable, HERE / "host.py", self.driver_disk, self.far_disk]
        if self.is_isolated:
            command = ["unshare", "-n", "sh", "-c", 'ip link set lo up; exec "$@"', "-", *command]
        self._host = subprocess.Popen(
            command,
            cwd=self.root,
            env={**self.environment, "ONLY_ON_NODES": "yes"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.enter = ["nsenter", "-n", "-t", str(self._host.pid)] if self.is_isolated else []
        quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        self.address = self.add_node(
            "head", num_cpus=head_cpus, include_dashboard=False, _system_config=quick_to_notice
        )

    def add_node(self, name, *, far=False, **options):
        return self._tell(name=name, far=far, **options)

    def remove_node(self, name):
        self._tell(name=name)

    def actor_pid(self, class_name):
        """Looks only among this cluster's own processes."""
        import psutil  # Ray brings it

        workers = psutil.Process(self._host.pid).children(recursive=True)
        (pid,) = [w.pid for w in workers if f"ray::{class_name}" in "".join(w.cmdline()[:1])]
        return pid

    def close(self):
        self._host.communicate(timeout=PATIENCE_S)
        shutil.rmtree(self.root, ignore_errors=True)

    def _tell(self, **order):
        print(json.dumps(order), file=self._host.stdin, flush=True)
        answer = self._host.stdout.readline().strip()
        assert answer, "the cluster's host has died"
        return answer


class Lab:
    """One test's folder, as the driver has it and as a far node does."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.folder = Path(tempfile.mkdtemp(dir=cluster.driver_disk))
        self.far_folder = cluster.far_disk / self.folder.name
        self.shared = Path(tempfile.mkdtemp(dir=cluster.root))
        self.cache = self.folder / "cache"
        self.stderr = ""
        self._drivers = []
        shutil.copy(HERE / "prelude.py", self.folder)

    def write(self, name, here=None, far=None):
        for folder, text in ((self.folder, here), (self.far_folder, far)):
            if text is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(textwrap.dedent(text))

    def start(self, script, on="near", **variables):
        self.write("main.py", "from prelude import *\n" + textwrap.dedent(script))
        environment = {
            **self.cluster.environment,
            "RAY_ADDRESS": self.cluster.address,
            "MAPONCE_CACHE_DIR": str(self.cache),
            "MAPONCE_DISABLE_PROGRESS_BARS": "1",
            **variables,
        }
        with open(self.shared / "stderr", "w") as stderr:
            driver = subprocess.Popen(
                [*self.cluster.enter, sys.executable, "main.py", self.shared, on],
                cwd=self.folder,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
            )
        self._drivers.append(driver)
        return driver

    def finish(self, driver):
        """The values that the script reported."""
        output, _ = driver.communicate(timeout=PATIENCE_S)
        self.stderr = (self.shared / "stderr").read_text()
        assert driver.returncode == 0, self.stderr
        return [json.loads(line[7:]) for line in output.splitlines() if line.startswith("report ")]

    def run(self, script, on="near", **variables):
        return self.finish(self.start(script, on, **variables))

    def calls(self):
        log = self.shared / "calls"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [Call(*map(int, line.split())) for line in lines]

    def close(self):
        for driver in self._drivers:
            driver.kill()
            driver.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
