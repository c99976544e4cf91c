import itertools

import pytest

from maponce._remote import remote as remote_module


@pytest.fixture(autouse=True)
def remote(tmp_path, monkeypatch):
    """A shared folder as the team's cache, which is only read until a test says otherwise."""
    folder = tmp_path / "the remote"
    monkeypatch.setenv("MAPONCE_REMOTE", folder.as_uri())
    return folder


@pytest.fixture
def new_machine(tmp_path, monkeypatch):
    """Go on with an empty cache, no memory of the remote, and these MAPONCE_REMOTE variables."""
    numbers = itertools.count()

    def switch(**variables):
        cache = tmp_path / f"cache-{next(numbers)}"
        monkeypatch.setenv("MAPONCE_CACHE_DIR", str(cache))
        for name in ("mode", "key"):
            monkeypatch.setenv(f"MAPONCE_REMOTE_{name.upper()}", variables.get(name, ""))
        remote_module._remote_of.cache_clear()
        return cache

    return switch
