"""A map is charged with what its own threads do, and no other's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from maponce._identity import identify
from maponce._observe import Observer


@pytest.fixture(autouse=True)
def data(cache):
    for name in "abcd":
        Path(name).write_text(name)


def read(name):
    return Path(name.lower()).read_text()


def files_read(function):
    with Observer(identify(function, {}, hashed=False)) as observer:
        function()
    return {path for path, stat in observer.report().files.items() if stat}


def test_maps_in_several_threads_keep_their_files_apart():
    together = threading.Barrier(4)

    def run(name):
        return files_read(lambda: (together.wait(), read(name), together.wait()))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, "ABCD")) == [{name} for name in "abcd"]


def test_the_threads_of_a_thread_count():
    def in_a_thread(action):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(action).result()

    assert files_read(lambda: in_a_thread(lambda: in_a_thread(lambda: read("A")))) == {"a"}


def test_a_pool_that_was_started_earlier_works_for_the_map_that_holds_it():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(len, "").result()
        assert files_read(lambda: pool.submit(Path("A".lower()).read_text).result()) == {"a"}


def test_a_thread_beside_a_map_neither_adds_an_input_nor_hides_one():
    started, finished = threading.Event(), threading.Event()

    def download():
        started.wait()
        Path("a").write_text(Path("b").read_text())
        finished.set()

    threading.Thread(target=download).start()
    assert files_read(lambda: (started.set(), finished.wait(), read("A"))) == {"a"}


def test_a_helper_thread_counts_while_its_map_is_committing():
    go = threading.Event()
    with Observer(identify(len, {})) as observer:
        helper = threading.Thread(target=lambda: go.wait() and read("A"))
        helper.start()
    go.set()
    helper.join()
    assert set(observer.report().files) == {"a"}
