"""`transform`, `register`, and what is said of an object that has no identity."""

import functools
import json
import sqlite3
import threading

import pytest

from maponce._identity import identify, register, transform
from maponce.exceptions import UnhashableError
from maponce.fingerprint import Hasher

IMPORT = "from maponce._identity import register, transform\nimport os, sqlite3, time\n"


def digest(function):
    identity = identify(function, {})
    assert identity.failure is None
    return identity.digest


def test_a_version_stands_in_for_code_but_not_for_values(lab):
    template = (
        IMPORT
        + """
db, K = sqlite3.connect(":memory:"), {k}
def helper(n): return {helper}
@transform(version={version})
def f(row): return db and {body}
"""
    )
    base = {"k": 1, "helper": "n + K", "version": 1, "body": "helper(1)"}

    def digest_with(**edit):
        found = lab.run(template.format(**{**base, **edit}))
        assert found.failure is None
        return found.digest

    assert digest_with() == digest_with(helper="K + abs(n)", body="int(helper(2 - 1))")
    assert digest_with() not in (digest_with(version=2), digest_with(k=2))


def test_one_version_does_not_confuse_two_functions():
    def times(k):
        @transform(version="1")
        def scale(row):
            return k

        return scale

    @transform(version="1")
    def other(row):
        return 2

    lambdas = [transform(version="1")(each) for each in (lambda row: 1, lambda row: 2)]
    assert len({digest(each) for each in (times(2), times(3), other, *lambdas)}) == 5


def test_a_version_does_not_excuse_an_argument():
    function = transform(version="1")(lambda row, rows: rows)
    assert identify(function, {"rows": (n for n in ())}).failure


def test_a_version_on_a_class_covers_its_methods(lab):
    template = (
        IMPORT + "@transform(version=1)\nclass A:\n  def __call__(self, row): return $\nf = A()"
    )
    lab.check_harmless(template, "1", "int('1')")


@pytest.mark.parametrize(
    "source",
    [
        "RUN = $\nf = transform(ignore=['RUN'])(lambda row: bool(RUN))",
        "os.environ['RUN'] = '$'\nf = transform(ignore='RUN')(lambda row: bool(os.environ['RUN']))",
        (
            "class A:\n"
            "  @transform(ignore=['run'])\n"
            "  def __call__(self, row): return bool(self.run)\n"
            "f = A()\n"
            "f.run = $"
        ),
        (
            "@transform(ignore=['run'])\n"
            "class A:\n"
            "  def go(self, row): return len(vars(self))\n"
            "a = A()\n"
            "a.run = $\n"
            "f = a.go"
        ),
        (
            "import types\n"
            "args = types.SimpleNamespace(run=$)\n"
            "f = transform(ignore=['args.run'])(lambda row: bool(args.run))"
        ),
    ],
)
def test_ignore(lab, source):
    lab.check_harmless(IMPORT + source, "1", "2")


def test_what_is_ignored_is_still_shipped(lab):
    lab.check_edit(IMPORT + "A, B = 5, $\nf = transform(ignore=['A'])(lambda row: A + B)", "1", "2")


def test_a_helper_s_declaration_ends_with_the_helper(lab):
    source = "K = $\nhelper = transform(ignore=['K'])(lambda: K)\nf = lambda row: (helper(), K)"
    lab.check_edit(IMPORT + source, "1", "2")


def test_depends_on_adds_values_and_leaves_the_original_alone():
    def function(row, k=1):
        """Doc."""

    plain = digest(function)
    declared = [transform(depends_on=[{"revision": n}])(function) for n in (1, 2)]
    assert len({plain, *map(digest, declared)}) == 3
    assert digest(function) == plain
    assert (declared[0].__name__, declared[0].__doc__, declared[0](0)) == ("function", "Doc.", None)


@pytest.mark.parametrize(
    "call",
    [
        lambda: transform("1"),
        lambda: transform(version=[1]),
        lambda: transform(ignore=[object()]),
        lambda: register("Connection", identity=id),
        lambda: register(int),
        lambda: register(int, identity="name"),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(TypeError):
        call()


def test_a_registration_holds_for_subclasses_at_any_depth_and_in_workers(lab):
    source = """
class Client:
    def __init__(self, url): self.url, self.db, self.calls = url, sqlite3.connect(":memory:"), []
    def ask(self): return self.calls.append(1) or self.url
class Child(Client): pass
register(Client, identity=lambda client: client.url)
register(Client, reduce=lambda client: (type(client), (client.url,)))
V = {"clients": [Child("$")]}
f = lambda row: V["clients"][0].ask()
"""
    lab.check_edit(IMPORT + source, "a", "b")


def test_a_reducer_registered_by_name_is_an_identity_too(lab):
    source = """
def restore(dump):
    db = sqlite3.connect(":memory:")
    db.executescript(dump)
    return db
register("sqlite3.Connection", reduce=lambda db: (restore, ("\\n".join(db.iterdump()),)))
db = restore("create table t as select $ as k")
f = lambda row: db.execute("select k from t").fetchone()
"""
    lab.check_edit(IMPORT + source, "1", "2")


def test_a_failure_names_the_path_the_type_and_the_fixes():
    class Job:
        def __call__(self, row):
            return self.sources

    job = Job()
    job.sources = {"prices": [threading.Lock(), sqlite3.connect(":memory:")]}
    first, second = identify(job, {}), identify(job, {})
    assert first.failure.startswith(
        "fn.sources['prices'][1] (a sqlite3.Connection) cannot be hashed"
    )
    assert 'maponce.register("sqlite3.Connection", identity=' in first.failure
    assert """ignore=["sources['prices'][1]"]""" in first.failure
    assert first.digest != second.digest


def test_streams_and_generators_are_refused_and_left_untouched(tmp_path):
    (tmp_path / "lines").write_text("a\n")
    with open(tmp_path / "lines") as file:
        for value in (file, (text for text in ["a\n"])):
            with pytest.raises(UnhashableError, match=r"value\[0\]"):
                Hasher.hash([value])
            assert next(value) == "a\n"


def test_an_identity_that_raises_is_a_failure():
    class Odd:
        pass

    register(Odd, identity=lambda odd: odd.missing)
    assert "missing" in identify(lambda row, odd: odd, {"odd": Odd()}).failure


def test_hasher():
    def hashed(*values):
        hasher = Hasher()
        for value in values:
            hasher.update(value)
        return hasher.hexdigest()

    assert hashed("a", {1: 2}) == hashed("a", {1: 2}) != hashed({1: 2}, "a")
    assert Hasher.hash(lambda: 1) == Hasher.hash(lambda: 1) != Hasher.hash(lambda: 2)
    assert Hasher.hash_bytes([b"a", b"b"]) == Hasher.hash_bytes(b"ab")
    assert len(Hasher.hash(None)) == len(hashed()) == 16


@pytest.mark.parametrize(
    "function", [lambda row: row, functools.partial(max, 1), json.JSONEncoder().encode, len]
)
def test_independent_rows_is_read_but_not_hashed(function):
    declared = transform(independent_rows=True)(function)
    assert digest(declared) == digest(function)
    assert identify(functools.partial(declared, k=1), {}).independent_rows
    assert not identify(function, {}).independent_rows
    assert not identify(lambda row: declared(row), {}).independent_rows


def test_a_second_declaration_keeps_the_first():
    first, second = (transform(depends_on=[n])(lambda row: row) for n in (1, 2))
    again = transform(independent_rows=True)
    assert digest(again(first)) == digest(first) != digest(again(second))
