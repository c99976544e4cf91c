"""The team's cache on a real S3 server."""

import os
import signal

import pytest
import s3_server
from kit import calls, finish, measured, on_disk, peek, records, run, set_switch, start, until

from maponce._cli.sharing import the_remote
from maponce._remote.store import Store

MEGABYTE = 10**6
# s3fs sends an object in parts from twice its chunk size of 50 MiB on.
MULTIPART_THRESHOLD = 100 << 20

NOISE = """
import random, warnings, zlib
from maponce._remote.store import Store
warnings.simplefilter("error", maponce.exceptions.RemoteWarning)
put = Store.put

def stalling(self, name, data):
    put(self, name, data)
    if len(data) > 10**6 and switch("stall"):
        set_switch("stalled")
        time.sleep(60)

if switch("stall"):
    Store.put = stalling

def noise(row):
    saw(row["id"])
    return {"noise": random.Random(row["id"]).randbytes(10**6)}

result = load().map(noise, new_fingerprint="noise")
sizes = [os.path.getsize(file["filename"]) for file in result.cache_files]
print(json.dumps({"sums": [zlib.crc32(cell) for cell in result["noise"]], "largest": max(sizes)}))
"""


@pytest.fixture(autouse=True)
def remote(s3, monkeypatch):
    monkeypatch.setenv("MAPONCE_REMOTE", s3.url)
    monkeypatch.setenv("MAPONCE_REMOTE_MODE", "read-write")
    monkeypatch.setenv("MAPONCE_REMOTE_KEY", "the-teams-own-key")


def machine(name, **variables):
    return {"MAPONCE_CACHE_DIR": os.path.abspath(name), **variables}


def test_a_shard_above_the_multipart_threshold(tmp_path, s3):
    on_disk(110)
    first = run(NOISE, **machine("first"))
    assert first["largest"] > MULTIPART_THRESHOLD
    calls()
    assert (run(NOISE, **machine("second")), calls()) == (first, [])
    records = [path for path in tmp_path.glob("*/v1/**/*") if path.suffix == ".json"]
    stored = [*(p.read_bytes() for p in records), *s3.client.cat(f"{s3.url}/v1/runs/*/*").values()]
    assert not any(s3_server.SECRET.encode() in data or b"own-key" in data for data in stored)


def test_a_writer_killed_in_mid_upload_shows_nothing_and_push_completes_it(
    s3, command, monkeypatch
):
    on_disk(20), set_switch("stall")
    writer = start(NOISE, **machine("first"))
    until(lambda: os.path.exists("stalled.switch"))
    writer.kill(), writer.communicate(), set_switch("stall", on=False), calls()
    # The blobs go up side by side, so any of them may be the first to arrive.
    listed = Store(s3.url).list("blobs")
    arrived = {blob.name for blob in listed if blob.size > MEGABYTE}
    assert arrived
    expected = run(NOISE, **machine("second", MAPONCE_REMOTE_MODE="read"))
    assert len(calls()) == 20

    sent, put = [], Store.put
    monkeypatch.setattr(Store, "put", lambda *given: sent.append(given[1]) or put(*given))
    command("push", "--cache-dir", "first")
    assert sent and arrived.isdisjoint(sent)
    assert (run(NOISE, **machine("third"))["sums"], calls()) == (expected["sums"], [])


RACE = """
def draw(row):
    saw(row["id"])
    until(lambda: len({pid for _, pid in peek()}) > 1)
    return {"drawn": os.urandom(8).hex()}

drawn = load().map(draw, new_fingerprint="drawn")
print(json.dumps(list(drawn.map(lambda row: {"again": row["drawn"] * 2})["again"])))
"""


def test_of_two_racing_writers_a_reader_gets_one_whole():
    on_disk()
    first, second = map(finish, [start(RACE, **machine(name)) for name in ("first", "second")])
    assert first != second
    calls()
    assert run(RACE, **machine("third")) in (first, second)
    assert calls() == []


SLOW = """
from maponce._engine import tuning
tuning.PIECE_SECONDS, tuning.WATCHING_SHARE, tuning.UPLOAD_SECONDS = 0, float("inf"), 0.2

def slow(row):
    until(lambda: row["id"] < 6 or switch("go on") and row["id"] < 12 or switch("finish"))
    return measure(row)

options = {"new_fingerprint": "slow", "writer_batch_size": 1, "num_proc": json.loads(sys.argv[1])}
print(json.dumps(list(load().map(slow, **options))))
"""


def uploaded_rows():
    remote = the_remote()
    entries = (remote.read(item.name) for item in remote.list_entries("runs"))
    return sum(piece.rows for entry in entries for file in entry.files for piece in file.pieces)


@pytest.mark.parametrize("num_proc", ["null", "1"])
def test_the_successor_of_a_lost_machine_carries_on(num_proc):
    on_disk()
    lost = start(SLOW, num_proc, **machine("lost"))
    try:
        until(lambda: uploaded_rows() == 6)
        set_switch("go on")
        until(lambda: uploaded_rows() == len(peek()) == 12)
    finally:
        os.killpg(lost.pid, signal.SIGKILL), lost.communicate()
    calls(), set_switch("finish")
    assert run(SLOW, 2, **machine("successor")) == measured(records(20))
    assert calls() == list(range(12, 20))


def test_a_listing_of_several_pages(s3, command):
    job = "print(json.dumps(list(load().map(measure, new_fingerprint='measured'))))"
    on_disk(), run(job, **machine("first"))
    (entry,) = s3.client.find(f"{s3.url}/v1/runs")
    # A page has 1,000 names, and these come before the entry's.
    others = [f"{entry.rpartition('/')[0]}/{'0' * 32}-{n:032x}.note" for n in range(1100)]
    s3.client.pipe(dict.fromkeys(others, b"not maponce's"), batch_size=16)
    on_disk(22), calls()
    assert (run(job, **machine("second")), calls()) == (measured(records(22)), [20, 21])
    assert len(command("gc", "--remote", "--max-size", "0", "--json")["removed"]) == 2
    assert s3.client.find(s3.url) == others


@pytest.mark.parametrize(
    "fault",
    [
        {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"},
        {"MAPONCE_REMOTE": "s3://no-such-bucket/cache"},
        {"AWS_ENDPOINT_URL": "closed"},
    ],
    ids=["refused", "no bucket", "down"],
)
def test_a_remote_that_fails_costs_one_warning(fault):
    if "AWS_ENDPOINT_URL" in fault:
        fault = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_server.free_ports(1)[0]}"}
    job = start("print(len(on_disk().map(measure).filter(lambda row: row['id'] < 5)))", **fault)
    out, err = job.communicate(timeout=60)
    assert (out.strip(), err.count("RemoteWarning")) == ("5", 1)
    assert "a-wrong-secret" not in err


UNMODIFIED = """
import datasets
from kit import measure
rows = datasets.load_dataset("json", data_files="rows.jsonl", split="train")
print(list(rows.map(measure, num_proc=2).filter(lambda row: row["size"] > 4)["id"]))
"""


def test_an_unmodified_program_hits_in_another_folder():
    launch = "from maponce._cli import main; sys.exit(main(['run', 'plain.py']))"
    for name, computed in (("first", 20), ("second", 0)):
        os.mkdir(name), os.chdir(name), on_disk()
        with open("plain.py", "w") as script:
            script.write(UNMODIFIED)
        caches = machine("cache", HF_DATASETS_CACHE=os.path.abspath("hf"), HF_HUB_OFFLINE="1")
        assert run(launch, **caches) == [n for n in range(20) if n % 7 > 1]
        assert len(calls()) == computed
        os.chdir("..")
