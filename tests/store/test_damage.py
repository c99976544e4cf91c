"""Damage is a miss, and a failed write loses nothing that was committed."""

import json
import os
import random
import resource
import shutil
import stat
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from kit import (
    calls,
    finish,
    load,
    measure,
    measured,
    on_disk,
    own_files,
    records,
    run,
    saw,
    set_switch,
    start,
    switch,
    until,
    write_rows,
)

from maponce import Dataset
from maponce._digest import Hash
from maponce._engine import tuning
from maponce._store import digests, gc
from maponce._store.layout import Cache
from maponce._store.shard import read_pieces
from maponce.exceptions import CacheError

ROWS = 12
EXPECTED = measured(records(ROWS))


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    monkeypatch.setenv("MAPONCE_DISABLE_PROGRESS_BARS", "1")


def in_pieces_of_four(function=measure):
    return load().map(function, writer_batch_size=4)


@pytest.fixture
def shard(tiny_pieces):
    source = on_disk(ROWS)
    (file,) = own_files(in_pieces_of_four(), source)
    calls()
    return file


def piece_ends(data):
    source = pa.BufferReader(data)
    return [source.tell() for _ in pa.ipc.MessageReader.open_stream(source)][1:]


def assert_recovers(recomputed):
    assert list(in_pieces_of_four()) == EXPECTED
    assert calls() == list(recomputed)
    assert list(in_pieces_of_four()) == EXPECTED
    assert calls() == []


def test_a_shard_cut_between_batches(shard):
    os.truncate(shard, piece_ends(shard.read_bytes())[1])
    assert_recovers(range(8, 12))


def test_a_deleted_shard(shard):
    shard.unlink()
    assert_recovers(range(12))


def test_a_value_overwritten_with_size_and_time_kept(shard):
    before, data = shard.stat(), shard.read_bytes()
    with shard.open("r+b") as file:
        file.seek(piece_ends(data)[1] - 8)
        file.write(b"\x63")
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_recovers(range(4, 8))


def test_a_damaged_source_is_loaded_again_and_its_map_still_hits(shard):
    os.truncate(load().cache_files[0]["filename"], 100)
    assert_recovers([])


def test_a_quick_run_is_read_through_again_after_a_reboot(shard, cache, monkeypatch):
    data = shard.read_bytes()
    shard.write_bytes(
        data[: piece_ends(data)[1]].ljust(len(data), b"\0")
    )  # as a power cut leaves it
    digests.vouch(Cache(cache), shard, Hash(data).hexdigest())
    monkeypatch.setattr(digests, "_known", {})
    monkeypatch.setattr(digests, "boot_id", lambda: "the next boot")
    assert_recovers(range(8, 12))


def test_a_copied_cache_still_hits(shard, cache, monkeypatch):
    monkeypatch.setenv("MAPONCE_CACHE_DIR", str(shutil.copytree(cache, cache.with_name("copy"))))
    assert_recovers([])


def test_any_flipped_byte_in_a_shard_gives_right_rows(shard):
    for seed in range(60):
        (file,) = own_files(in_pieces_of_four(), load())[:1]
        data, choose = bytearray(file.read_bytes()), random.Random(seed)
        data[choose.randrange(len(data))] ^= 1 << choose.randrange(8)
        file.unlink()
        file.write_bytes(data)
        assert list(in_pieces_of_four()) == EXPECTED


@pytest.mark.parametrize("seed", range(8))
def test_garbage_in_each_metadata_file(shard, cache, seed):
    choose = random.Random(seed)
    files = [p for p in cache.rglob("*") if p.is_file() and p.suffix not in (".arrow", ".pin")]
    assert {"manifest.json", "run.json", "step.json"} <= {file.name for file in files}
    for file in files:
        data = file.read_bytes() if file.exists() else b""
        at = choose.randrange(len(data) + 1)
        garbage = [
            b"",
            b"null",
            b"[]",
            b'{"body": 1}',
            b"[" * 10**5,
            choose.randbytes(64),
            data[:at],
            data[:at] + b"7" + data[at + 1 :],
        ]
        file.write_bytes(garbage[seed])
        assert_recovers([])
        assert load().explain(lambda row: {}).rows_to_run == ROWS
    gc.collect(Cache(cache), max_bytes=0)
    assert list(in_pieces_of_four()) == EXPECTED


def test_unknown_keys_are_ignored_and_unknown_requirements_are_a_miss(shard, cache):
    manifest = shard.with_name("manifest.json")
    record = json.loads(manifest.read_text())
    manifest.write_text(json.dumps({**record, "novel": 1}))
    assert_recovers([])
    manifest.write_text(json.dumps({**record, "requires": ["zstd"]}))
    assert_recovers(range(ROWS))
    gc.collect(Cache(cache), max_bytes=0)
    assert shard.exists()


def test_every_truncation_of_a_part_keeps_exactly_its_whole_pieces(shard):
    data, part = shard.read_bytes(), Path("cut.part")
    ends = piece_ends(data)
    for size in range(len(data) + 1):
        part.write_bytes(data[:size])
        kept = [stored.end for stored in read_pieces(part) if stored.is_intact()]
        assert kept == [end for end in ends if end <= size]
        part.unlink()


def test_a_torn_part_is_resumed_from_its_last_whole_piece(shard):
    data = shard.read_bytes()
    ends = piece_ends(data)
    for size, whole in (
        (0, 0),
        (9, 0),
        (ends[0] - 1, 0),
        (ends[0], 4),
        (ends[1] + 5, 8),
        (ends[2], 12),
    ):
        for file in [*shard.parent.glob("*.arrow"), shard.with_name("manifest.json")]:
            file.unlink()
        shard.with_name("0-00000000.1.00000000.0-00.part").write_bytes(data[:size])
        assert_recovers(range(whole, ROWS))


EVERY_STEP = """
import errno, shutil, traceback
from maponce._engine import tuning
import filelock, tqdm.std, pyarrow.json, pyarrow.compute

tuning.PIECE_SECONDS, tuning.WATCHING_SHARE = 0, float("inf")
WRITES = ("os.rename", "os.link", "os.mkdir", "os.remove", "os.rmdir", "os.utime", "fcntl.flock")

def job(name):
    def drifting(row):
        return {"size": len(row["text"]) if row["id"] > 3 else None}
    return list(load(name).map(drifting, writer_batch_size=4).filter(lambda row: row["id"] % 2))

def in_child(action):
    if not (pid := os.fork()):
        try:
            os._exit(action())
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

def sabotaged(step):
    left = [step]
    def hook(event, arguments):
        writes = event in WRITES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        if writes and (event == "fcntl.flock" or "cache-of" in str(arguments[0])):
            left[0] -= 1
            if left[0] == -1:
                if sys.argv[1] == "kill":
                    os._exit(9)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    sys.addaudithook(hook)
    try:
        assert job("rows.jsonl") == EXPECTED
    except maponce.exceptions.CacheError as error:
        assert "No space left" in str(error) and "cache-of" in str(error), error
    return 0 if left[0] < 0 else 7

EXPECTED = [{**r, "size": len(r["text"]) if r["id"] > 3 else None} for r in records(12)][1::2]
os.environ["MAPONCE_CACHE_DIR"] = "start"
job("fewer.jsonl")
for step in range(1000):
    os.environ["MAPONCE_CACHE_DIR"] = shutil.copytree("start", f"cache-of-{step}")
    status = in_child(lambda: sabotaged(step))
    assert status in (0, 7, 9), step
    assert job("rows.jsonl") == EXPECTED, step
    if status == 7:
        break
print(step)
"""


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_failure_at_every_filesystem_step(fault):
    write_rows(records(12))
    write_rows(records(6), "fewer.jsonl")
    assert 50 < run(EVERY_STEP, fault) < 999


def test_a_full_disk_names_the_path_and_keeps_what_was_committed(tiny_pieces, cache):
    def inflate(row):
        saw(row["id"])
        return {"blob": "x" * 10_000}

    on_disk(ROWS)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(CacheError, match=f"{cache}.*File too large"):
            in_pieces_of_four(inflate)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    calls()
    assert len(in_pieces_of_four(inflate)) == ROWS
    assert calls() == list(range(8, 12))


AS_ANOTHER_USER = """
import filelock, tqdm.std, pyarrow.json, pyarrow.compute, encodings.utf_8_sig
os.environ["MAPONCE_CACHE_DIR"] = f"warm-up-{os.getpid()}"
load("other.jsonl").map(lambda row: measure(row)).map(measure)  # imports all, while that is allowed
load("other.jsonl").take(1).map(measure).cleanup_cache_files()
os.environ["MAPONCE_CACHE_DIR"] = "shared"
calls()
os.umask(0o002)
os.setgroups([])
os.setgid(4000)
os.setuid(int(sys.argv[1]))
try:
    print(json.dumps(list(load().map(measure))))
except maponce.exceptions.CacheError as error:
    print(json.dumps(str(error)))
"""


@pytest.fixture
def open_folder(monkeypatch):
    if os.geteuid():
        pytest.skip("only root can act as other users")
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    monkeypatch.chdir(folder)
    write_rows(records(2, 50), "other.jsonl")
    Path("calls.log").touch()
    Path("calls.log").chmod(0o666)
    yield folder
    shutil.rmtree(folder)


def test_users_of_one_group_share_results(open_folder):
    write_rows(records(6))
    assert (run(AS_ANOTHER_USER, 4001), len(calls())) == (measured(records(6)), 6)
    assert (run(AS_ANOTHER_USER, 4002), calls()) == (measured(records(6)), [])
    write_rows(records(8))
    assert (run(AS_ANOTHER_USER, 4002), calls()) == (measured(records(8)), [6, 7])


def test_a_read_only_cache_serves_hits_and_explains_a_miss(open_folder):
    write_rows(records(6))
    run(AS_ANOTHER_USER, 4001)
    for path in [Path("shared"), *Path("shared").rglob("*")]:
        path.chmod(path.stat().st_mode & ~stat.S_IWGRP)
    assert (run(AS_ANOTHER_USER, 4002), calls()) == (measured(records(6)), [])
    write_rows(records(7))
    assert "MAPONCE_CACHE_DIR" in run(AS_ANOTHER_USER, 4002)


COLLECTOR = """
from maponce._cli import main
while not switch("stop"):
    sys.stdout = open(os.devnull, "w")
    assert main(["gc", "--max-size", "0"]) == 0
    set_switch("collecting")
print(0, file=sys.__stdout__)
"""


def test_gc_racing_maps_harms_none(tiny_pieces):
    write_rows(records(ROWS))
    collector = start(COLLECTOR)
    try:
        until(lambda: switch("collecting"))
        for turn in range(30):
            mapped = (
                load()
                .take(6 + turn % 7)
                .map(measure, writer_batch_size=4, num_proc=turn % 3 // 2 * 2)
            )
            assert list(mapped.filter(lambda row: row["id"] % 2)) == EXPECTED[1 : 6 + turn % 7 : 2]
            del mapped
    finally:
        set_switch("stop")
    finish(collector)
    assert len(calls()) > ROWS  # it did remove some


def test_files_grow_with_bytes_and_not_with_commits(tiny_pieces, monkeypatch):
    source = on_disk(300)
    assert len(own_files(source.map(measure, writer_batch_size=1), source)) == 1
    monkeypatch.setattr(tuning, "SHARD_BYTES", 50_000)
    result = source.map(measure, writer_batch_size=1, load_from_cache_file=False)
    files = own_files(result, source)
    assert 1 < len(files) < 10
    assert (
        pa.concat_tables(pa.ipc.open_stream(file).read_all() for file in files)["size"].to_pylist()
        == result["size"]
    )


def test_a_column_over_two_gigabytes_can_be_shuffled_and_mapped():
    cell = 1 << 20
    chunk = pa.array([bytes([n]) * cell for n in range(50)])
    source = Dataset(pa.table({"blob": pa.chunked_array([chunk] * 44)})).shuffle(seed=0)
    result = source.map(
        lambda batch: {"first": [blob[0] for blob in batch["blob"]]}, batched=True, batch_size=50
    )
    assert result["first"] == (np.random.default_rng(0).permutation(2200) % 50).tolist()
