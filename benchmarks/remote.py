"""What an exact hit on the team's cache costs, against SeaweedFS on loopback."""

import argparse
import json
import logging
import os
import random
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import Report, in_fresh_process

import maponce

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import s3_server

ROW_BYTES = 100_000
SMALL_MB, LARGE_MB = 200, 800
OTHER_OBJECTS = 5000
BUCKET = f"s3://{s3_server.BUCKET}"


def noise(row):
    Path("computed").touch()
    return {"noise": random.Random(row["n"]).randbytes(ROW_BYTES)}


class Requests(logging.Handler):
    """Counts the calls that s3fs logs."""

    count = 0

    def emit(self, record):
        self.count += record.msg.startswith("CALL")


def child(task, megabytes):
    import s3fs

    logging.getLogger("s3fs").setLevel(logging.DEBUG)
    logging.getLogger("s3fs").addHandler(requests := Requests())
    numbers = maponce.Dataset.from_dict({"n": range(int(megabytes) * 10**6 // ROW_BYTES)})
    began = time.perf_counter()
    if task == "plain":
        s3fs.S3FileSystem().get_file(f"{BUCKET}/plain", "plain")
    else:
        os.environ["MAPONCE_REMOTE"] = f"{BUCKET}/{megabytes}"
        os.environ["MAPONCE_REMOTE_MODE"] = "read-write" if task == "write" else "read"
        numbers.map(noise, new_fingerprint="noise")
        assert Path("computed").exists() == (task == "write")
    seconds = time.perf_counter() - began
    # Not `ru_maxrss`, which a process inherits from the one that started it.
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000
    return {"seconds": seconds, "requests": requests.count, "peak": peak}


def measure(client, repeats):
    def run(task, megabytes):
        return in_fresh_process(__file__, task, megabytes)

    for megabytes in (1, SMALL_MB, LARGE_MB):
        run("write", megabytes)
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(os.urandom(10**6) for _ in range(LARGE_MB))
        file.flush()
        client.put_file(file.name, f"{BUCKET}/plain")
    laps = [(run("plain", 0), run("hit", LARGE_MB)) for _ in range(repeats)]
    plain, hit = (median(lap["seconds"] for lap in side) for side in zip(*laps, strict=True))
    what = f"Speed of a hit of {LARGE_MB} MB, as a share of fsspec's `get_file`"
    yield what, f"{plain / hit:.0%}", f"{hit:.2f} s and {plain:.2f} s"

    large, small = laps[-1][1]["peak"], run("hit", SMALL_MB)["peak"]
    what = f"Peak memory: a hit of {LARGE_MB} MB against one of {SMALL_MB} MB"
    yield what, f"{large / small:.2f}", f"{large:.0f} MB and {small:.0f} MB"

    alone = run("hit", 1)["requests"]
    (entry,) = client.find(f"{BUCKET}/1/v1/runs")
    step = entry.rpartition("/")[0]
    client.pipe({f"{step}/{n:032x}-{n:032x}": b"other" for n in range(OTHER_OBJECTS)})
    crowded = run("hit", 1)["requests"]
    what = f"Requests for a hit of 1 MB: among {OTHER_OBJECTS:,} other runs against alone"
    yield what, f"{crowded / alone:.2f}", f"{crowded} and {alone}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--write-docs", action="store_true")
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(child(*args.child)))
        sys.exit()
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    report = Report("Comparison", "Ratio", "Measured")
    with tempfile.TemporaryDirectory() as folder, s3_server.running(Path(folder)) as server:
        os.environ.update(server.environment)
        for cells in measure(server.client(), args.repeats):
            report.add(*cells)
    if args.write_docs:
        report.write("team.md", "remote")
