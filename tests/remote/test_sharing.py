import os
import shutil
import socket
import warnings
from pathlib import Path

import pytest
from kit import (
    calls,
    finish,
    load,
    measure,
    measured,
    on_disk,
    peek,
    records,
    run,
    saw,
    set_switch,
    start,
    switch,
    until,
    write_rows,
)  # fmt: skip

import maponce
from maponce._remote import blobs, store
from maponce._remote.store import Store
from maponce.exceptions import RemoteWarning

pytestmark = pytest.mark.filterwarnings("error::maponce.exceptions.RemoteWarning")


@pytest.fixture(autouse=True)
def first_machine(new_machine):
    return new_machine(mode="read-write")


@pytest.fixture
def requests(monkeypatch):
    """The name in each request that has been made, after its kind."""
    made = []

    def noting(real):
        def request(self, name, *rest, **options):
            made.append((real.__name__, name))
            return real(self, name, *rest, **options)

        return request

    for real in (Store.get, Store.put, Store.list):
        monkeypatch.setattr(Store, real.__name__, noting(real))
    return made


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def is_long(row):
    saw(row["id"])
    return row["size"] > 4


def double(batch):
    saw(*batch["id"])
    return {"size": [2 * size for size in batch["size"]]}


def chain():
    return list(load().map(measure).filter(is_long).map(double, batched=True, batch_size=4))


def one_warning(match, action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        value = action()
    (said,) = [str(w.message) for w in caught if w.category is RemoteWarning]
    assert match in said
    return value


def test_a_chain_hits_in_another_folder_with_no_listing(new_machine, requests):
    on_disk()
    expected = chain()
    new_machine(), requests.clear()
    os.mkdir("elsewhere"), shutil.copy("rows.jsonl", "elsewhere"), os.chdir("elsewhere")
    assert (chain(), calls()) == (expected, [])
    assert {kind for kind, _ in requests} == {"get"}


def test_a_local_hit_makes_no_request(new_machine, requests):
    for _machine in range(2):
        on_disk().map(measure)
        requests.clear()
        load().map(measure)
        assert requests == []
        new_machine(mode="read-write")


def test_a_reader_writes_nothing_until_it_becomes_a_writer(new_machine, remote, monkeypatch):
    new_machine()
    on_disk().map(measure)
    assert not remote.exists()
    monkeypatch.setenv("MAPONCE_REMOTE_MODE", "read-write")
    load().map(measure)
    new_machine(), calls()
    assert (list(load().map(measure)), calls()) == (measured(records(20)), [])


def test_single_rows_come_from_several_teammates(new_machine):
    for start_at in (0, 20):
        write_rows(records(20, start_at))
        load().map(measure)
        new_machine(mode="read-write")
    rows = write_rows(records(32, 10)[::-1])
    calls()
    assert (list(load().map(measure)), calls()) == (measured(rows), [40, 41])


def test_only_the_blobs_of_wanted_rows_are_fetched(
    new_machine, requests, remote, monkeypatch, tiny_pieces
):
    def padded(row):
        saw(row["id"])
        return {"padding": str(row["id"]).encode() * 5000}

    monkeypatch.setattr(blobs, "BLOB_BYTES", 20_000)
    whole = on_disk(100).map(padded, writer_batch_size=2)
    new_machine(), requests.clear(), calls()
    assert load().select([70, 71]).map(padded)[:] == whole[70:72]
    assert calls() == []
    fetched = [name for _, name in requests if name.startswith("blobs/")]
    assert len(fetched) < len(files_in(remote / "v1/blobs")) / 4


def test_what_is_here_is_not_fetched(new_machine, requests):
    on_disk().map(measure)
    requests.clear()
    load().shuffle(seed=0).map(measure)
    assert [name for kind, name in requests if kind == "get" and "blobs" in name] == []


def test_explain_says_what_would_be_downloaded_and_stores_nothing(new_machine, command):
    on_disk().map(measure)
    new_machine()
    whole, part = load().explain(measure), on_disk(25).explain(measure)
    assert (whole.hit, whole.rows_to_run) == (True, 0)
    assert (part.hit, part.rows_reused, part.rows_to_run) == (False, 20, 5)
    for explanation in (whole, part):
        assert explanation.bytes_to_download > 0
        assert "download" in str(explanation)
    assert {run["operation"] for run in command("ls", "--json")["runs"]} == {"load"}


def test_a_file_that_the_function_reads_must_match(new_machine):
    def greet(row):
        saw(row["id"])
        return {"greeting": Path("greeting.txt").read_text()}

    for text, computed in (("hello", 3), ("hallo", 3), ("hello", 0), ("hallo", 0)):
        Path("greeting.txt").write_text(text)
        assert on_disk(3).map(greet)["greeting"] == [text] * 3
        assert len(calls()) == computed
        new_machine(mode="read-write")


@pytest.mark.filterwarnings("ignore::maponce.exceptions.StatefulWarning")
def test_a_function_with_state_hits_after_steps_that_each_machine_computed(
    new_machine, monkeypatch
):
    def firsts():
        seen = set()

        def is_first(row):
            saw(row["id"])
            return row["size"] not in seen and not seen.add(row["size"])

        return list(load().map(measure).filter(is_first)["id"])

    on_disk()
    expected = firsts()
    new_machine()
    with monkeypatch.context() as offline:
        offline.delenv("MAPONCE_REMOTE")
        load().map(measure)
    calls()
    assert (firsts(), calls()) == (expected, [])


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_generator_is_shared(new_machine, num_proc):
    def generate(numbers):
        for n in numbers:
            saw(n)
            yield {"n": n}

    for computed in ([1, 2], []):
        made = maponce.Dataset.from_generator(
            generate, gen_kwargs={"numbers": [1, 2]}, num_proc=num_proc
        )
        assert (list(made["n"]), calls()) == ([1, 2], computed)
        new_machine()


def test_a_forced_run_replaces_the_teams(new_machine):
    def ask(row):
        return {"answer": switch("new"), "id": row["id"]}

    on_disk().map(ask)
    set_switch("new")
    load().map(ask, load_from_cache_file=False)
    for order in (range(20), range(19, -1, -1)):
        new_machine()
        assert all(load().select(order).map(ask)["answer"])


def test_keep_in_memory_uses_the_remote_and_adds_nothing(new_machine, command):
    on_disk().map(measure)
    new_machine(mode="read-write"), calls()
    assert list(load().map(measure, keep_in_memory=True)) == measured(records(20))
    assert calls() == []
    load().map(lambda row: {"other": 1}, keep_in_memory=True)
    assert (
        len(command("ls", "--json")["runs"])
        == len(command("ls", "--remote", "--json")["runs"])
        == 1
    )


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("folders", [["blobs"], ["runs", "results"]], ids=str)
@pytest.mark.parametrize("harm", [flip, lambda path: path.write_bytes(path.read_bytes()[:50])])
def test_damage_is_a_miss_with_one_warning_and_is_mended(new_machine, remote, folders, harm):
    on_disk()
    expected, everything = chain(), calls()
    for folder in folders:
        for path in files_in(remote / "v1" / folder):
            harm(path)
    new_machine(mode="read-write")
    assert (one_warning("damaged", chain), calls()) == (expected, everything)
    new_machine()
    assert (chain(), calls()) == (expected, [])


@pytest.mark.parametrize(("theirs", "fault"), [("", "not signed"), ("other", "another key")])
def test_with_a_key_only_what_it_signed_is_used(new_machine, remote, theirs, fault):
    new_machine(mode="read-write", key=theirs)
    on_disk()
    expected, everything = chain(), calls()
    cache = new_machine(mode="read-write", key="the-teams-own-key")
    assert (one_warning(fault, chain), calls()) == (expected, everything)
    new_machine(key="the-teams-own-key")
    assert (chain(), calls()) == (expected, [])
    assert not any(b"own-key" in path.read_bytes() for path in files_in(remote) + files_in(cache))


def test_a_newer_entry_is_a_miss_and_is_left_alone(new_machine, remote, command):
    on_disk().map(measure)
    for path in (*files_in(remote / "v1/runs"), *files_in(remote / "v1/results")):
        path.write_bytes(path.read_bytes().replace(b'"requires": []', b'"requires": ["more"]'))
    before = {path: path.read_bytes() for path in files_in(remote)}
    new_machine(mode="read-write")
    assert list(one_warning("newer", lambda: load().map(measure))) == measured(records(20))
    command("gc", "--remote")
    assert before == {path: path.read_bytes() for path in before}


def test_a_silent_server_is_waited_for_once(monkeypatch, requests):
    monkeypatch.setattr(store, "QUIET_S", 0.05), monkeypatch.setattr(store, "PING_S", 0.05)
    on_disk()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv(
            "MAPONCE_REMOTE", f"http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}"
        )
        assert len(one_warning("me:***@127.0.0.1", chain)) == 14
    assert len(requests) == 2  # the question, and whether anybody is there


def test_a_remote_that_refuses_writes_still_serves(new_machine, remote, monkeypatch):
    def refuse(*_):
        raise PermissionError("Access Denied")

    on_disk().map(measure)
    new_machine(mode="read-write"), monkeypatch.setattr(Store, "put", refuse), calls()
    one_warning("could not be written", lambda: load().map(lambda row: {"other": 1}))
    assert (len(load().map(measure)), calls()) == (20, [])


def test_a_map_that_fails_leaves_its_rows_to_a_successor(new_machine, tiny_pieces, command):
    def fragile(row):
        if row["id"] >= 12 and not switch("mended"):
            raise ConnectionError
        return measure(row)

    with pytest.raises(ConnectionError):
        on_disk().map(fragile)
    new_machine(mode="read-write"), calls(), set_switch("mended")
    assert (list(load().map(fragile)), calls()) == (measured(records(20)), list(range(12, 20)))
    command("gc", "--remote")
    assert [run["status"] for run in command("ls", "--remote", "--json")["runs"]] == ["finished"]


SLOW = """
from maponce._engine import tuning
tuning.PIECE_SECONDS, tuning.WATCHING_SHARE = 0, float("inf")
tuning.UPLOAD_SECONDS = float(sys.argv[1])

def slow(row):
    saw(row["id"])
    while row["id"] == 12 and not switch("go"):
        time.sleep(0.01)
    return {"size": len(row["text"])}

print(json.dumps(list(load().map(slow))))
"""


def test_a_terminated_map_uploads_what_it_has(new_machine):
    on_disk()
    first = start(SLOW, 3600)
    until(lambda: len(peek()) == 13)
    first.terminate(), first.communicate()
    new_machine(), calls(), set_switch("go")
    assert (run(SLOW, 3600), calls()) == (measured(records(20)), list(range(12, 20)))


RANK = """
from maponce._remote.store import Store
get = Store.get

def noting(self, name, *rest, **options):
    if name.startswith("blobs/"):
        with open("fetched.log", "a") as log:
            print(name, file=log)
        time.sleep(0.3)
    return get(self, name, *rest, **options)

Store.get = noting
ds = load()
open(f"ready-{sys.argv[1]}", "w").close()
until(lambda: os.path.exists("ready-0") and os.path.exists("ready-1"))
print(json.dumps(list(ds.map(measure, new_fingerprint="measured"))))
"""


@pytest.mark.parametrize("count", [20, 21], ids=["result", "rows"])
def test_ranks_download_once(new_machine, count):
    on_disk().map(measure, new_fingerprint="measured")
    new_machine(), calls()
    rows = write_rows(records(count))
    assert list(map(finish, [start(RANK, rank) for rank in (0, 1)])) == [measured(rows)] * 2
    fetched = Path("fetched.log").read_text().split()
    assert len(fetched) == len(set(fetched)) > 0
    assert len(calls()) == count - 20


def test_with_no_remote_nothing_more_is_imported():
    script = """
    on_disk().map(measure)
    print(json.dumps([n for n in sys.modules if "fsspec" in n or "_remote.store" in n]))
    """
    assert run(script, MAPONCE_REMOTE="") == []
