import os
from pathlib import Path
from types import SimpleNamespace

from maponce._digest import FileStat, file_digest, fresh_stat_of
from maponce._observe.rows.entries import look_at
from maponce._store import digests
from maponce._store.layout import Cache


def test_two_files_with_one_stat_have_their_own_digests(cache, monkeypatch):
    """A mounted bucket numbers inodes in the order of access, and keeps whole seconds."""
    monkeypatch.setattr(FileStat, "of", lambda file: FileStat(1, 2, 1, 10**18, 10**18))
    for name in "ab":
        Path(name).write_text(name)
    for name in "abab":
        assert digests.content_digest(Cache(cache), name) == file_digest(name)
        monkeypatch.setattr(digests, "_known", {})  # as in a new process


def test_an_edit_shows_though_stat_answers_from_a_cache(cache, monkeypatch):
    """NFS asks its server for attributes when a file is opened, and not for each `stat`."""
    Path("a").write_text("old")
    before, stale, stat = digests.content_digest(Cache(cache), "a"), os.stat("a"), os.stat
    Path("a").write_text("new")
    monkeypatch.setattr(os, "stat", lambda file, **k: stale if file == "a" else stat(file, **k))
    assert digests.content_digest(Cache(cache), "a") == file_digest("a") != before


def test_a_file_that_is_not_on_a_disk_is_opened_for_its_attributes(monkeypatch):
    Path("a").write_text("old")
    stale = SimpleNamespace(st_dev=os.makedev(0, 53), st_mode=os.stat("a").st_mode, st_size=3)
    Path("a").write_text("newer")
    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda file: stale)
        sizes = fresh_stat_of("a").size, look_at("a", fresh=True).size
    assert sizes == (5, 5)
