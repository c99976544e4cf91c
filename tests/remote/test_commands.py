import os
import time

import pytest
from kit import calls, load, measure, measured, on_disk, records, write_rows

from maponce._cli.sharing import the_remote
from maponce._remote import blobs, upkeep
from maponce._remote.blobs import Blob

SECRET = {"id": -1, "text": "please-forget-me"}


def copy(row):
    return {"copy": row["text"] + "!"}


def again(row):
    return {"again": row["copy"] + "?"}


def names(runs):
    return sorted(run["name"] for run in runs)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def holders(folder):
    return [path for path in files_in(folder) if SECRET["text"].encode() in path.read_bytes()]


def make_older(paths, seconds):
    for path in paths:
        os.utime(path, (time.time() - seconds,) * 2)


def test_what_is_pulled_hits_with_no_remote(command, new_machine, monkeypatch):
    on_disk().map(measure).filter(lambda row: row["size"] > 4)
    assert names(command("push", "--json")["pushed"]) == ["<lambda>", "measure"]
    assert command("push", "--json")["present"] == 2
    new_machine(), calls()
    assert len(command("pull", "--json")["pulled"]) == 2
    assert command("pull", "--json")["present"] == 2
    monkeypatch.delenv("MAPONCE_REMOTE")
    assert load().map(measure).explain(lambda row: row["size"] > 4, operation="filter").hit
    assert list(load().map(measure)) == measured(records(20))
    assert calls() == []
    command("verify")


def test_a_name_brings_the_steps_before_it_and_no_others(command, new_machine):
    on_disk().map(copy).shuffle(seed=0).map(again).map(measure)
    assert names(command("push", "again", "--json")["pushed"]) == ["again", "copy"]
    command("push")
    assert names(command("ls", "--remote", "--json")["runs"]) == ["again", "copy", "measure"]
    assert "map(measure)" in command("ls", "--remote")
    new_machine()
    assert names(command("pull", "again", "--json")["pulled"]) == ["again", "copy"]
    assert "ls --remote" in command("pull", "unheard-of", "--json", status=1)["error"]


def test_push_mends_a_run_that_has_lost_a_blob(command, remote):
    on_disk().map(copy)
    command("push")
    (lost := files_in(remote / "v1/blobs")[0]).unlink()
    assert names(command("push", "--json")["pushed"]) == ["copy"]
    assert lost.exists()


def test_push_leaves_a_damaged_run_at_home(command, remote):
    shard = on_disk().map(copy).cache_files[-1]["filename"]
    with open(shard, "r+b") as file:
        file.write(b"damage")
    assert "verify" in command("push", "--json", status=1)["failed"][0]
    assert files_in(remote) == []


def test_pull_resumes(command, new_machine, remote, monkeypatch):
    monkeypatch.setattr(blobs, "BLOB_BYTES", 1000)
    on_disk(500).map(copy)
    command("push")
    new_machine()
    (held,) = upkeep.Inventory(the_remote()).runs
    first, *_, last = (remote / "v1" / blob.name for blob in held.entry.files[0].data)
    last.rename("aside"), last.mkdir()  # reading it fails as an outage would
    command("pull", status=1)
    last.rmdir(), os.rename("aside", last), first.unlink()
    assert names(command("pull", "--json")["pulled"]) == ["copy"]
    command("verify")


@pytest.mark.parametrize("arguments", [["push"], ["pull"], ["ls", "--remote"], ["gc", "--remote"]])
def test_a_remote_that_is_unset_or_not_mounted_is_an_error(command, monkeypatch, arguments):
    monkeypatch.setenv("MAPONCE_REMOTE", os.path.abspath("not/mounted"))
    assert "not/mounted" in command(*arguments, "--json", status=1)["error"]
    monkeypatch.delenv("MAPONCE_REMOTE")
    assert "MAPONCE_REMOTE" in command(*arguments, "--json", status=1)["error"]


def test_gc_goes_by_the_time_of_upload(command, remote):
    for days, function in ((9, copy), (5, measure), (0, lambda row: {"one": 1})):
        before = files_in(remote)
        on_disk().map(function)
        command("push")
        make_older(set(files_in(remote)) - set(before), days * 86400)
    stored = files_in(remote)
    planned = command("gc", "--remote", "--older-than", "7d", "--dry-run", "--json")
    assert files_in(remote) == stored
    done = command("gc", "--remote", "--older-than", "7d", "--json")
    assert names(done["removed"]) == names(planned["removed"]) == ["copy"]
    assert done["kept_bytes"] == sum(path.stat().st_size for path in files_in(remote))
    limit = str(done["kept_bytes"] - 1)
    assert names(command("gc", "--remote", "--max-size", limit, "--json")["removed"]) == ["measure"]
    assert len(command("ls", "--json")["runs"]) == 4


def test_gc_spares_an_upload_under_way_and_what_is_not_ours(command, remote):
    old, new, foreign = (
        remote / "v1" / name for name in (Blob.of(b"old").name, Blob.of(b"new").name, "blobs/notes")
    )
    for path in (old, new, foreign):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    make_older([old, foreign], 2 * upkeep.UPLOAD_GRACE_S)
    command("gc", "--remote", "--max-size", "0")
    assert files_in(remote) == sorted([new, foreign])


@pytest.mark.parametrize("from_elsewhere", [False, True])
def test_rm_source_reaches_the_remote(command, cache, remote, new_machine, from_elsewhere):
    for rows in ([*records(5), SECRET], records(5)):
        write_rows(rows)
        load().map(copy).map(again)
    write_rows(records(3, 100), "other.jsonl")
    load("other.jsonl").map(measure)
    command("push")
    if from_elsewhere:
        cache = new_machine()
        os.mkdir("elsewhere"), os.chdir("elsewhere")
    command("rm", "--source", "rows.jsonl", "--remote", "--dry-run")
    assert holders(remote)
    report = command("rm", "--source", "rows.jsonl", "--remote", "--json")
    assert names(report["remote"]["removed"]) == ["again", "again", "copy", "copy"]
    assert holders(remote) == holders(cache) == []
    assert names(command("ls", "--remote", "--json")["runs"]) == ["measure"]


def test_rm_finds_what_was_pulled_from_a_source_that_was_never_here(command, new_machine):
    write_rows([SECRET])
    load().map(copy)
    command("push")
    cache = new_machine()
    os.mkdir("elsewhere"), os.chdir("elsewhere")
    command("pull")
    assert holders(cache)
    command("rm", "--source", "rows.jsonl")
    assert holders(cache) == []
