"""What the tables of edits do not already show of sending a function to a worker."""

import shutil
import sqlite3
import sys

import pytest

from maponce._identity import identify
from maponce._shipping import receive, ship, shipment
from maponce.exceptions import ShippingError, WorkerError


def shipped(lab, source, *, keep_files=False):
    folder = lab.project(source)
    original = lab.first.run(folder, ship=True)
    if not keep_files:
        shutil.rmtree(folder)
    worker = lab.second.receive(original.payload, lab.folder)
    assert worker.rows == original.rows
    assert worker.digest == original.digest
    return original, worker


def test_a_worker_needs_none_of_the_user_s_files(lab):
    shipped(
        lab,
        """
        import package.steps
        def f(row):
            from package.late import Late
            return package.steps.run(), Late().k
        # file: package/__init__.py
        # file: package/steps.py
        from package import late
        def run(): return late.Late.k + 1
        # file: package/late.py
        class Late: k = 1
        """,
    )


def test_what_is_never_read_stays_behind(lab):
    original, _ = shipped(
        lab,
        """
        import sqlite3, lib
        class Job:
            pool = (n for n in ())
            def __init__(self):
                self.db, self.big, self.k = sqlite3.connect(":memory:"), b"x" * 10**6, 2
            def __call__(self, row): return self.k + lib.K
        f = Job()
        # file: lib.py
        K, rows = 1, (n for n in ())
        """,
    )
    assert len(original.payload) < 20_000


def test_shared_state_stays_shared(lab):
    _, worker = shipped(
        lab,
        """
        total = 0
        def make(n=0):
            def bump():
                nonlocal n
                global total
                n, total = n + 1, total + 2
            return bump, lambda: (n, total)
        bump, read = make()
        f = lambda row: bump() or read()
        """,
    )
    assert set(worker.changed) == {"n", "total"}


def test_the_function_can_unpickle_a_class_that_it_never_names(lab):
    shipped(
        lab,
        """
        import pickle, lib
        SAVED = pickle.dumps(lib.Model())
        f = lambda row: pickle.loads(SAVED).k + lib.K
        # file: lib.py
        K = 1
        class Model: k = 2
        """,
        keep_files=True,
    )


def test_an_instance_held_by_its_own_class(lab):
    shipped(
        lab,
        """
        class Unit:
            def __init__(self, name): self.name = name
            def __hash__(self): return hash(self.name)
            def __eq__(self, other): return self.name == other.name
            def is_known(self): return self in KNOWN
        KNOWN = {Unit("m"), Unit("s")}
        Unit.default = Unit("m")
        f = lambda row: (Unit("m").is_known(), Unit.default.is_known())
        """,
    )


@pytest.mark.skipif(sys.version_info[:2] == (3, 12), reason="its C recursion limit is fixed")
def test_a_deep_chain(lab):
    shipped(
        lab,
        """
        class Link: pass
        head = None
        for n in range(3000):
            link = Link()
            link.next, head = head, link
        V = [head]
        f = lambda row: type(V[0].next.next).__name__
        """,
    )


def test_the_error_gives_the_path_and_the_registration():
    class Encoder:
        def __init__(self):
            self._core = sqlite3.connect(":memory:")

    class Job:
        def __call__(self, row):
            return self.encoder

    job = Job()
    job.encoder = Encoder()
    with pytest.raises(
        ShippingError, match=r"^fn\.encoder\._core \(a sqlite3.Connection\)"
    ) as caught:
        ship(identify(job, {}, hashed=False))
    assert 'maponce.register("sqlite3.Connection", reduce=' in str(caught.value)


def test_a_worker_with_another_python_refuses(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shipment, "PYTHON", "3.2")
        payload = ship(identify(len, {}))
    with pytest.raises(WorkerError, match=r"runs Python .*3\.1\d.* under Python 3\.2"):
        receive(payload)
