"""What the benchmarks share: fresh processes to time in, and the tables of the docs."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

DOCS = Path(__file__).parents[1] / "docs"
NO_TELEMETRY = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DAFT_ANALYTICS_ENABLED": "0",
    "DO_NOT_TRACK": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "SCARF_NO_ANALYTICS": "true",
}


def in_fresh_process(script, *arguments):
    """The last line of `script --child ...`, as JSON. It gets an empty cache and folder."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"MAPONCE_CACHE_DIR": folder, "HF_DATASETS_CACHE": folder}
        done = subprocess.run(
            [sys.executable, Path(script).resolve(), "--child", *map(str, arguments)],
            env=os.environ | NO_TELEMETRY | caches,
            cwd=folder,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def median_times(script, contenders, *arguments, repeats, once=()):
    """Each contender's median of some alternating runs. All must give the same digest.

    Those in `once` are slow and no bar depends on them, so they run only in the first lap.
    """
    runs = {name: [] for name in contenders}
    for lap in range(repeats):
        for name in contenders:
            if lap == 0 or name not in once:
                runs[name].append(in_fresh_process(script, name, *arguments))
    if len({digest for found in runs.values() for _, digest in found}) > 1:
        sys.exit(f"the results differ for {arguments}: {runs}")
    return {name: median(seconds for seconds, _ in found) for name, found in runs.items()}


class Report:
    """A Markdown table, printed as it grows."""

    def __init__(self, *headings):
        self._lines = []
        self.add(*headings)
        self.add("---", *["---:"] * (len(headings) - 1))

    def add(self, *cells):
        self._lines.append(f"| {' | '.join(cells)} |")
        print(self._lines[-1], flush=True)

    def add_times(self, work, seconds):
        """maponce's time, and the others' as multiples of it."""
        ours = seconds["maponce"]
        others = (f"{taken / ours:.2f}x" for name, taken in seconds.items() if name != "maponce")
        self.add(work, f"{ours:.3f} s", *others)

    def write(self, page, mark):
        """Replace what stands between `<!-- mark -->` and `<!-- end -->`."""
        table = "\n".join(self._lines)
        pattern = rf"(?s)(?<=<!-- {mark} -->\n).*?(?=<!-- end -->)"
        path = DOCS / page
        path.write_text(re.sub(pattern, lambda _: table + "\n", path.read_text(), count=1))
