import gc
import json
import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("fresh")
from fresh import Interpreter, Lab  # noqa: E402

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_COMMON)
settings.register_profile("long", derandomize=True, max_examples=600, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Every test, and every process that it starts, gets an empty cache and working folder."""
    monkeypatch.setenv("MAPONCE_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("REMOTE", "REMOTE_MODE", "REMOTE_KEY", "MAX_SIZE"):
        monkeypatch.delenv(f"MAPONCE_{name}", raising=False)
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "hf-cache"))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cache"


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Commit after every call, as if each were slow. Forked workers inherit it."""
    from maponce._engine import tuning

    monkeypatch.setattr(tuning, "PIECE_SECONDS", 0)
    monkeypatch.setattr(tuning, "WATCHING_SHARE", float("inf"))


@pytest.fixture
def command(capsys):
    """Run the `maponce` command in this process, and return what it printed."""
    from maponce._cli import main

    def call(*arguments, status=0):
        gc.collect()  # datasets that are gone hold no pins
        capsys.readouterr()
        assert main(arguments) == status
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in arguments else out

    return call


@pytest.fixture(scope="session")
def interpreters():
    pair = [Interpreter(seed, preload=["numpy.random", "pandas"]) for seed in (1, 2)]
    yield pair
    for interpreter in pair:
        interpreter.close()


@pytest.fixture
def lab(interpreters, tmp_path):
    return Lab(interpreters, tmp_path)
