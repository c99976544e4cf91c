import os
from pathlib import Path

import datasets
import pytest

from maponce._switch.methods import replace_methods


@pytest.fixture
def verdicts(monkeypatch):
    """Put the switch on for one test. Returns a function that gives the new lines of the tally."""
    monkeypatch.setattr(os, "environ", os.environ)  # their map with workers rebinds it
    for name in ("map", "filter", "cleanup_cache_files", "_get_cache_file_path"):
        monkeypatch.setattr(datasets.Dataset, name, getattr(datasets.Dataset, name))
    monkeypatch.setattr(datasets.Dataset, "_maps_through_maponce", False, raising=False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path(os.environ["HF_DATASETS_CACHE"]))
    tally = Path("../tally-" + Path.cwd().name).absolute()
    tally.touch()
    monkeypatch.setenv("_MAPONCE_TALLY", str(tally))
    replace_methods(datasets)

    def take(*, reasons=False):
        lines = [line.split("\t") for line in tally.read_text().splitlines()]
        tally.write_text("")
        return [f"{line[0]}: {line[3]}" if reasons else line[0] for line in lines]

    return take
