"""Workers never hang the job, and errors arrive whole."""

import multiprocessing
import os
import signal
import subprocess
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import multiprocess
import numpy as np
import pytest
from kit import (
    calls,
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
)
from threadpoolctl import threadpool_info

from maponce._engine.scheduling.scheduler import Scheduler
from maponce._platform import usable_cores
from maponce.exceptions import WorkerError


class ServiceError(ValueError):
    def __init__(self, status, *, body):
        super().__init__(f"{status}: {body}")
        self.status, self.lock = status, threading.Lock()


def ask_the_service(row):
    if row["id"] == 1013:
        raise ServiceError(429, body="slow down")
    return measure(row)


@pytest.mark.parametrize("num_proc", [None, 2])
def test_an_exception_keeps_its_class_traceback_and_row(num_proc):
    write_rows(records(30, 1000))
    with pytest.raises(ServiceError, match="429: slow down") as caught:
        load().map(ask_the_service, num_proc=num_proc)
    assert caught.value.status == 429
    assert "on row 13" in caught.value.__notes__[0]
    assert "in ask_the_service" in "".join(traceback.format_exception(caught.value))


def test_a_local_exception_class_arrives_as_itself():
    class LocalError(Exception):
        pass

    def fail(row):
        raise LocalError(row["id"])

    with pytest.raises(LocalError):
        on_disk(2).map(fail, num_proc=2)


@pytest.mark.parametrize("error", [ConnectionError, KeyboardInterrupt])
@pytest.mark.parametrize(("first", "second"), [(None, None), (None, 3), (2, None)])
def test_rows_before_an_error_are_never_computed_again(error, first, second):
    def fragile(row):
        if switch("fail") and row["id"] == 77:
            raise error
        return measure(row)

    set_switch("fail")
    with pytest.raises(error):
        on_disk(100).map(fragile, num_proc=first)
    set_switch("fail", False)
    assert list(load().map(fragile, num_proc=second)) == measured(records(100))
    assert calls() == list(range(100))


def test_a_dead_workers_rows_are_retried_and_its_pieces_kept(tiny_pieces):
    def dies_once(row):
        if row["id"] == 30 and switch("die"):
            set_switch("die", False)
            os.kill(os.getpid(), signal.SIGKILL)
        return measure(row)

    set_switch("die")
    assert list(on_disk(80).map(dies_once, num_proc=2, writer_batch_size=1)) == measured(
        records(80)
    )
    assert calls() == list(range(80))


@pytest.mark.parametrize(
    ("die", "words"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "SIGKILL on row 321 .*memory"),
        (lambda: os.kill(os.getpid(), signal.SIGTERM), "SIGTERM on row 321"),
        (lambda: os._exit(3), "status 3 on row 321"),
    ],
)
def test_a_row_that_always_kills_is_named(die, words):
    with pytest.raises(WorkerError, match=words):
        on_disk(1000).map(lambda row: die() if row["id"] == 321 else {}, num_proc=2)
    assert multiprocess.active_children() == []


STUCK = """
def stuck(row):
    saw(row["id"])
    if row["id"] % 20 == 10 and switch("stuck"):
        time.sleep(600)
    return {"size": len(row["text"])}
signal.signal(signal.SIGINT, signal.default_int_handler)
print(json.dumps(list(load().map(stuck, num_proc=2))))
"""


def is_gone(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] in "ZX"
    return True


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_its_parent(number):
    write_rows(records(40))
    set_switch("stuck")
    job = start(STUCK)
    until(lambda: {10, 30} <= {row for row, _ in peek()})
    workers = {pid for _, pid in peek()}
    job.send_signal(number)
    assert ("KeyboardInterrupt" in job.communicate()[1]) == (number == signal.SIGINT)
    until(lambda: all(map(is_gone, workers)))
    set_switch("stuck", False)
    assert run(STUCK) == measured(records(40))


def test_a_map_works_from_threads():
    source, results = on_disk(60), []
    threads = [
        threading.Thread(target=lambda n=n: results.append(list(source.map(measure, num_proc=n))))
        for n in (None, 2, 2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [measured(records(60))] * 3
    assert calls() == list(range(60))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("library", [multiprocessing, multiprocess])
def test_a_map_works_inside_a_daemon_process(library):
    source = on_disk()
    process = library.get_context("fork").Process(
        target=lambda: source.map(measure, num_proc=2), daemon=True
    )
    process.start()
    process.join()
    assert (process.exitcode, calls()) == (0, list(range(20)))


def test_a_map_works_inside_a_worker():
    inner = on_disk(4)
    result = inner.map(
        lambda row: {"total": sum(inner.map(measure, num_proc=2)["size"])}, num_proc=2
    )
    assert result["total"] == [1 + 4 + 7 + 10] * 4


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_script_needs_no_main_guard_and_may_map_while_importing(method):
    write_rows(records(10))
    Path("prepared.py").write_text(
        "from kit import *\nRESULT = load().map(lambda r: measure(r), num_proc=2)"
    )
    script = """
    import multiprocessing
    multiprocessing.set_start_method(sys.argv[1])
    saw(-1)
    import prepared

    class Mine(Exception):
        pass

    def fail(row):
        raise Mine

    try:
        load().map(fail, num_proc=1)
    except Mine:
        print(json.dumps(list(prepared.RESULT)))
    """
    assert run(script, method) == measured(records(10))
    assert calls() == list(range(-1, 10))


def test_a_worker_that_moves_back_claims_no_more_than_its_task(monkeypatch):
    assign, overclaimed = Scheduler._assign, []

    def checked(self, *arguments):
        tasks = assign(self, *arguments)
        overclaimed.extend(
            self._lanes[n].spans[-1].stop > t.rows[-1] + 1 for n, t in tasks.items() if len(t.rows)
        )
        return tasks

    monkeypatch.setattr(Scheduler, "_assign", checked)
    on_disk(200).map(lambda row: time.sleep(0.02 if row["id"] < 50 else 0) or {}, num_proc=2)
    assert overclaimed
    assert not any(overclaimed)


def test_an_idle_worker_takes_rows_from_a_busy_one():
    def skewed(row):
        saw(row["id"])
        time.sleep(0.02 if row["id"] < 50 else 0)
        return {}

    on_disk(200).map(skewed, num_proc=2)
    assert len({pid for row, pid in peek() if row < 50}) == 2


def test_a_fork_inherits_no_lock_of_a_cached_property():
    script = """
    import threading
    from maponce._platform import cached_property

    class Slow:
        @cached_property
        def value(self):
            if threading.current_thread().daemon:
                entered.set()
                threading.Event().wait()
            return 7

    entered = threading.Event()
    threading.Thread(target=lambda: Slow().value, daemon=True).start()
    entered.wait()
    if not os.fork():
        signal.alarm(PATIENCE // 2)
        os._exit(Slow().value)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(script) == 7


@pytest.mark.parametrize("library", ["multiprocessing", "multiprocess"])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_run_on_multiprocess_by_the_method_set_in_either_module(library, method):
    write_rows(records(2))
    script = """
    import multiprocessing
    shared = multiprocessing.get_context("fork").Manager().dict(answer=42)
    __import__(sys.argv[1]).set_start_method(sys.argv[2], force=True)

    def who(row):
        process = sys.modules["multiprocess"].current_process()
        return {"who": f"{process.name.partition('-')[0]} {shared['answer']}"}

    print(json.dumps(load().map(who, num_proc=1, new_fingerprint="who")["who"][0]))
    """
    assert run(script, library, method) == f"{method.title()}Process 42"


def test_workers_have_their_own_line_to_a_manager_and_flush_their_queues():
    write_rows(records(200))
    script = """
    import multiprocessing
    shared = multiprocessing.get_context("fork").Manager().dict({n: -n for n in range(200)})
    queue = multiprocessing.get_context("fork").Queue()
    queue.put(shared[0])
    queue.get()

    def ask(row):
        queue.put(row["id"])
        return {"answer": shared[row["id"]]}

    answers = load().map(ask, num_proc=2, new_fingerprint="asked")["answer"][:]
    print(json.dumps([answers, sorted(queue.get(timeout=PATIENCE // 2) for _ in answers)]))
    """
    assert run(script) == [[-n for n in range(200)], list(range(200))]


def test_ctrl_c_does_not_cut_short_a_program_whose_output_is_a_result():
    def ask(row):
        script = f"kill -INT $$; echo {row['id']}"
        return {"said": subprocess.run(["sh", "-c", script], capture_output=True).stdout}

    assert on_disk(2).map(ask, num_proc=1)["said"] == [b"0\n", b"1\n"]


def test_workers_share_the_cores_of_a_blas_that_is_already_loaded(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)

    def threads(row):
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
        return {"threads": np.max([pool["num_threads"] for pool in pools])}

    assert set(on_disk(4).map(threads, num_proc=usable_cores() + 1)["threads"]) == {1}


def test_more_workers_than_cores_all_join_a_job_that_waits():
    workers = usable_cores() + 2
    on_disk(workers * 200).map(
        lambda row: saw(row["id"]) or time.sleep(0.005) or {}, num_proc=workers
    )
    assert len({pid for _, pid in peek()}) == workers
