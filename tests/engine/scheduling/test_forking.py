"""When workers are forked, and what a fork must not share with its parent."""

import http.client
import json
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import echo_server
import multiprocess
import polars
import pytest
from kit import on_disk

from maponce._engine.scheduling.executors import forking

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks are the default on Linux")


def started_by(row):
    return {"by": multiprocess.current_process().name.partition("Process")[0].lower()}


@pytest.fixture
def standard_module():
    """The standard module with no start method chosen, in either library."""
    before = {each: each.get_start_method(True) for each in (multiprocess, multiprocessing)}
    for library in before:
        library.set_start_method(None, force=True)
    yield multiprocessing
    for library, method in before.items():
        library.set_start_method(method, force=True)


@pytest.mark.parametrize(
    ("is_safe", "default", "chosen", "expected"),
    [
        (True, "fork", None, "fork"),
        (True, "fork", "forkserver", "spawn"),
        (True, "forkserver", "forkserver", "fork"),  # Python 3.14, once anything has made a lock
        (True, "forkserver", "spawn", "spawn"),
        (False, "spawn", None, "spawn"),  # macOS
        (False, "spawn", "fork", "fork"),
    ],
)
def test_the_start_method(standard_module, monkeypatch, is_safe, default, chosen, expected):
    monkeypatch.setattr(forking, "CAN_FORK_SAFELY", is_safe)
    monkeypatch.setattr(standard_module, "get_all_start_methods", lambda: [default])
    standard_module.set_start_method(chosen, force=True)
    assert on_disk(1).map(started_by, num_proc=1)["by"] == [expected]


def test_a_library_that_needs_its_threads_is_spawned_only_if_it_is_reached(standard_module):
    frame = polars.DataFrame({"a": [1]})
    assert on_disk(1).map(lambda row: frame.sum().height and started_by(row), num_proc=1)["by"] == [
        "spawn"
    ]
    assert on_disk(1).map(started_by, num_proc=1)["by"] == ["fork"]


def test_rust_code_with_a_pool_of_threads_is_found_without_a_list(standard_module):
    import hf_xet  # on tokio
    import pydantic_core  # Rust with no pool

    data = on_disk(1)
    assert data.map(lambda row: hf_xet and started_by(row), num_proc=1)["by"] == ["spawn"]
    assert data.map(lambda row: pydantic_core and started_by(row), num_proc=1)["by"] == ["fork"]


def test_workers_never_share_a_connection_that_was_kept_alive(standard_module):
    with echo_server.running() as url:
        connection = http.client.HTTPConnection(url.removeprefix("http://"))

        def ask(row):
            connection.request("GET", f"/{row['id']}")
            return json.load(connection.getresponse())

        ours = ask({"id": 0})["port"]
        result = on_disk(40).map(ask, num_proc=2)
        assert result["text"] == [f"/{n} None None" for n in range(40)]
        assert ours not in result["port"]
        assert ask({"id": 0})["port"] == ours
        connection.close()


def test_a_thread_pool_that_has_been_used_works_in_a_fork(standard_module):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        result = on_disk(2).map(
            lambda row: {"text": pool.submit(str, row["id"]).result(timeout=20)}, num_proc=2
        )
    assert result["text"] == ["0", "1"]
