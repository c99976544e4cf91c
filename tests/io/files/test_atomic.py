import errno
import os
from pathlib import Path

import pytest

from maponce._io.files.atomic import writing


def test_a_mount_without_renames_gets_the_whole_file(cache, bucket_mount):
    for content in (b"the first", b"second"):
        with writing("bucket/a.csv") as stream:
            stream.write(content)
    with pytest.raises(KeyError), writing("bucket/a.csv") as stream:
        stream.write(b"half")
        raise KeyError
    assert (os.listdir("bucket"), Path("bucket/a.csv").read_bytes()) == (["a.csv"], b"second")


def test_a_disk_that_fails_to_sync_is_no_refusal(cache, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "the disk failed")

    Path("a.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="the disk failed"), writing("a.csv") as stream:
        stream.write(b"new")
    assert Path("a.csv").read_text() == "old"
