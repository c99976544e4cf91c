"""Each captured value is edited in a way that the function can see."""

import pytest
from fresh import cases

IMPORTS = """
import array, collections, contextvars, datetime, decimal, fractions, pathlib, re, struct
import threading, types, weakref, zoneinfo
import numpy as np, pandas as pd, pyarrow as pa
"""

# Each is the value's source, with `$` for the part that is edited. The function returns its repr.
VALUES = {
    "order of an OrderedDict": ("collections.OrderedDict.fromkeys('$')", "ab", "ba"),
    "factory of a defaultdict": ("collections.defaultdict($)", "list", "set"),
    "Counter": ("collections.Counter('$')", "aab", "abb"),
    "length limit of a deque": ("collections.deque([1], $)", "1", "2"),
    "ChainMap": ("collections.ChainMap({1: $}, {})", "1", "2"),
    "keys view": ("{$: 0}.keys()", "1", "2"),
    "mapping proxy": ("types.MappingProxyType({1: $})", "1", "2"),
    "bytes or bytearray": ("[$(b'x')]", "bytes", "bytearray"),
    "nesting": ("[$]", "[1], [2]", "[1, 2], []"),
    "array": ("array.array('$', [1])", "i", "I"),
    "range": ("range($)", "1", "2"),
    "precision of a Decimal": ("decimal.Decimal('$')", "1.0", "1.00"),
    "Fraction": ("fractions.Fraction(1, $)", "2", "3"),
    "time zone": (
        "datetime.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo('$'))",
        "UTC",
        "Asia/Tokyo",
    ),
    "path": ("pathlib.Path('$')", "a", "b"),
    "pattern flags": ("re.compile('a', $)", "0", "re.I"),
    "Struct": ("struct.Struct('$').pack", "b", "h"),
    "lone surrogate": ("'\\ud80$'", "0", "1"),
    "numpy scalar": ("[np.$(1 / 3)]", "float32", "float64"),
    "numpy dtype with the same bytes": ("np.zeros(2, '$')", "int32", "float32"),
    "numpy shape": ("np.zeros($)", "(2, 3)", "(3, 2)"),
    "numpy view": ("np.arange(9).reshape(3, 3)$", "", ".T"),
    "numpy stride": ("np.arange(9)[$]", "::4", "::-4"),
    "numpy objects": ("np.array([{'a': $}, None])", "1", "2"),
    "numpy records": ("np.array([(1, $)], np.dtype('i1,f8', align=True))", "1", "2"),
    "numpy dates": ("np.array([1], 'datetime64[$]')", "D", "s"),
    "numpy mask": ("np.ma.array([1, 2], mask=[0, $])", "0", "1"),
    "numpy ufunc": ("[np.$]", "add", "subtract"),
    "pandas index": ("pd.DataFrame({'a': [1]}, index=[$])", "1", "2"),
    "pandas label": ("pd.DataFrame({'$': [1]})", "a", "b"),
    "pandas strings": ("pd.Series(['a', $])", "None", "''"),
    "pandas objects": ("pd.Series([[], $], dtype=object)", "1", "'1.'"),
    "pandas categories": ("pd.Series(pd.Categorical(['a'], list('$')))", "ab", "ba"),
    "pandas missing": ("pd.Series([1, $], dtype='Int64')", "None", "0"),
    "pandas time zone": (
        "pd.Series(pd.to_datetime([0], utc=True).tz_convert('$'))",
        "UTC",
        "Asia/Tokyo",
    ),
    "pandas levels": ("pd.Series([1], pd.MultiIndex.from_tuples([(1, $)]))", "1", "2"),
    "pandas intervals": ("pd.cut(pd.Series([1, 2]), [0, $])", "2", "3"),
    "arrow slice": ("pa.table({'a': [1, 2, 3]}).slice($, 1)", "0", "1"),
    "arrow type": ("pa.table({'a': pa.array([1], pa.$())})", "int64", "uint64"),
}

PROGRAMS = {
    "which sentinel": (
        "A, B = object(), object()\nV = $\nf = lambda row: (V is A, V is B)",
        "A",
        "B",
    ),
    "which sentinel of a class": (
        "class Mark: pass\nA, B = Mark(), Mark()\nV = [$]\nf = lambda row: (V[0] is A, V[0] is B)",
        "A",
        "B",
    ),
    "which sentinel of a library": (
        "import dataclasses, functools\nV = $\nf = lambda row: V is functools._NOT_FOUND",
        "functools._NOT_FOUND",
        "dataclasses.MISSING",
    ),
    "which of two like cycles": (
        """
        def ring(weight):
            head = {"weight": weight, "child": {}}
            head["child"]["parent"] = head
            return head
        a, b = ring(1), ring(2)
        V = [a, b, $["child"]]
        f = lambda row: V[2]["parent"]["weight"]
        """,
        "a",
        "b",
    ),
    "set of objects": (
        """
        import dataclasses
        @dataclasses.dataclass(frozen=True)
        class Tag:
            name: str
        def upper(): pass
        V = {Tag("a"), Tag("b"), Tag("$"), ("x", upper), frozenset("xyz"), Tag, len}
        f = lambda row: Tag("c") in V
        """,
        "c",
        "d",
    ),
    "attribute of a dict subclass": (
        """
        import collections
        class Table(collections.defaultdict): pass
        class Words(set): pass
        V = [Table(int), Words("abcdef")]
        V[0][1], V[1].k = 1, $
        f = lambda row: (V[0][1], V[1].k)
        """,
        "1",
        "2",
    ),
    "what __getstate__ leaves out": (
        """
        class Job:
            def __getstate__(self): return {"seed": self.k}
            def __setstate__(self, state): self.k = state["seed"]
        V = [Job()]
        V[0].k, V[0].rows = $, (n for n in ())
        f = lambda row: V[0].k
        """,
        "1",
        "2",
    ),
    "beside what __reduce__ rebuilds": (
        """
        import sqlite3
        class Job:
            def __init__(self, k): self.k, self.db = k, sqlite3.connect(":memory:")
            def __reduce__(self): return Job, (self.k,)
        V = [Job($)]
        f = lambda row: V[0].k
        """,
        "1",
        "2",
    ),
    "separator within a string": ("V = [$]\nf = lambda row: V", "'a\\0', 'b'", "'a', '\\0b'"),
    "exception with its own constructor": (
        """
        class Refused(Exception):
            def __init__(self, status, *, body):
                super().__init__(status)
                self.body = body
        V = [Refused(429, body=$)]
        f = lambda row: (V, V[0].body)
        """,
        "1",
        "2",
    ),
    "JSON decoder": (
        "import json\nV = json.JSONDecoder(parse_int=$)\nf = lambda row: V.decode('1')",
        "str",
        "float",
    ),
    "weak reference": (
        (
            "import weakref\n"
            "class A: pass\n"
            "a = A()\n"
            "a.k = $\n"
            "V = weakref.ref(a)\n"
            "f = lambda row: V().k"
        ),
        "1",
        "2",
    ),
    "thread-local": (
        "import threading\nV = threading.local()\nV.k = $\nf = lambda row: V.k",
        "1",
        "2",
    ),
    "context variable": (
        "import contextvars\nV = contextvars.ContextVar('v')\nV.set($)\nf = lambda row: V.get()",
        "1",
        "2",
    ),
    "position of an iterator": (
        "import copy\nV = iter([1, 2, 3])\n$\nf = lambda row: list(copy.copy(V))",
        "pass",
        "next(V)",
    ),
    "numpy generator": (
        (
            "import copy, numpy\n"
            "V = numpy.random.default_rng($)\n"
            "f = lambda row: copy.deepcopy(V).random()"
        ),
        "1",
        "2",
    ),
    "vectorised function": (
        "import numpy\nV = numpy.vectorize(lambda n: n + $, otypes=[int])\nf = lambda row: V([1])",
        "1",
        "2",
    ),
    "beside locks and loggers": (
        """
        import logging, queue, sys, threading, tqdm
        V = [threading.Lock(), threading.RLock(), threading.Event(), queue.Queue(), sys.stderr,
             logging.getLogger("x"), tqdm.tqdm(total=9), $]
        def f(row):
            with V[0], V[1]:
                V[6].update()
                return V[-1]
        """,
        "1",
        "2",
    ),
    "total of a progress bar, where it is read": (
        "import tqdm\nV = tqdm.tqdm(total=$)\nf = lambda row: V.total",
        "1",
        "2",
    ),
    "polars frame and expression": (
        """
        import polars as pl
        labels = pl.Series(["u", "v"], dtype=pl.Categorical)
        frame = pl.DataFrame({"a": [1, 2], "b": [["x"], None], "c": labels})
        total, query = pl.col("a").sum() + $, frame.lazy().filter(pl.col("a") > 1)
        f = lambda row: (frame.select(total).item(), query.collect().height)
        """,
        "1",
        "2",
    ),
}


@cases(VALUES)
def test_values(lab, case):
    value, before, after = case
    use = "V(1)" if "Struct" in value else "V"
    lab.check_edit(f"{IMPORTS}\nV = {value}\nf = lambda row: {use}", before, after)


@cases(PROGRAMS)
def test_values_in_programs(lab, case):
    lab.check_edit(*case)


@pytest.mark.parametrize(
    "read",
    [
        "os.environ['K']",
        "os.environ.get('K', str(row['n']))",
        "os.getenv('K', default=None)",
        "getenv('K')",
        "environ[NAME]",
        "os.environ.setdefault('K', '')",
        "__import__('lib').late()",
    ],
)
def test_a_variable_read_by_name_counts_and_others_do_not(lab, read):
    template = f"""
        import os
        from os import environ, getenv
        NAME = "K"
        os.environ.update($)
        f = lambda row: {read}
        # file: lib.py
        def late():
            from os import environ
            return "K" in environ and environ["K"]
        """
    lab.check_edit(template, "K='1'", "K='2'")
    lab.check_harmless(template, "K='1', OTHER='1'", "K='1', OTHER='2'")
