"""A real S3 server on loopback: SeaweedFS, as tests/integration/prepare.sh installs it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

BUCKET = "team"
KEY, SECRET = "dummy-key", "dummy-secret"
_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


class Server(NamedTuple):
    port: int

    @property
    def storage_options(self):
        return {"endpoint_url": f"http://127.0.0.1:{self.port}", "key": KEY, "secret": SECRET}

    @property
    def environment(self):
        """The variables that lead a client to this server, and to nothing else."""
        return {
            "AWS_ENDPOINT_URL": self.storage_options["endpoint_url"],
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }

    def client(self):
        import s3fs

        return s3fs.S3FileSystem(**self.storage_options, use_listings_cache=False)


def free_ports(count):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


@contextmanager
def running(folder: Path):
    """Start a server with one empty bucket, and keep its files in this folder."""
    weed = shutil.which("weed", path=Path(sys.prefix, "seaweedfs", "bin")) or shutil.which("weed")
    assert weed, "SeaweedFS is not installed: run tests/integration/prepare.sh"
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.raftHashicorp": "true",  # a lone master then elects itself at once
        "volume.minFreeSpace": 0,
        "volume.max": 32,
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.localSocket": folder / "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [weed, "-logtostderr", "server", *(f"-{k}={v}" for k, v in options.items())]
    with open(folder / "server.log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        server = Server(ports["s3.port"])
        _wait_until_it_listens(server, process, folder / "server.log")
        server.client().mkdir(BUCKET)
        server.client().pipe_file(f"{BUCKET}/ready", b"the first write makes the volumes")
        yield server
    finally:
        process.kill()
        process.wait()


def _wait_until_it_listens(server, process, log):
    deadline = time.monotonic() + 90
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", server.port)) == 0:
                return
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-2000:]
        time.sleep(0.1)
