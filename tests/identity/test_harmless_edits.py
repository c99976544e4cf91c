"""No edit here can change a row, so none may change the fingerprint."""

from fresh import cases

LAYOUT = {
    "line breaks in a condition": (
        "def f(row):\n    a, b = row['n'], 2\n    x = ($)\n    return x",
        "a > 1 and b or a and not b",
        "a > 1\n and b\n or a\n and not\n b",
    ),
    "statements on one line": (
        "def f(row):\n    a = 1$b = a$c = a + b$return c",
        "; ",
        "\n    ",
    ),
    "loop on one line": (
        (
            "def f(row):\n"
            "    n = 0\n"
            "    for c in row['text']:\n"
            "        if c == ' ':$continue\n"
            "        n += 1\n"
            "    return n"
        ),
        " ",
        "\n            ",
    ),
    "nested class moved down": (
        "$\ndef f(row):\n    class A: k = 1\n    return A.k",
        "",
        "\n\n# note",
    ),
    "import in another cell": (
        "$\nf = lambda row: math.floor(1.5)",
        "import math",
        "exec('import math')",
    ),
    "docstring of a nested helper": (
        "def f(row):\n    def helper():\n        '$'\n        return 1\n    return helper()",
        "Old.",
        "New.",
    ),
    "docstrings of called code": (
        """
        import contextlib, dataclasses, enum, functools
        class Mode(enum.Enum):
            "$"
            A = 1
        @dataclasses.dataclass
        class Box:
            "$"
            mode: Mode
            @property
            def k(self):
                "$"
                return self.mode.value
        @functools.cache
        def helper(items):
            "$"
            return Box(Mode.A).k
        def f(row: "$"):
            "$"
            return helper(tuple([n for n in (1, 2) if row] if row else ()))
        """,
        "Old.",
        "New.",
    ),
    "methods in another order": (
        "class Job:\n$\njobs = [Job()]\nf = lambda row: jobs[0].a() + jobs[0].b()",
        "  def a(self): return 1\n  def b(self): return 2",
        "  def b(self): return 2\n  def a(self): return 1",
    ),
}

UNREAD = {
    "attribute of an argument": (
        """
        import argparse
        def f(row, args): return [args.length for _ in (1, 2)]
        kwargs = {"args": argparse.Namespace(lr=$, length=3)}
        """,
        "0.1",
        "0.2",
    ),
    "attribute of a partial's argument": (
        """
        import functools, types
        def step(args, row, *, more): return args.length + more.length
        args = types.SimpleNamespace(lr=$, length=3)
        f = functools.partial(step, args, more=args)
        """,
        "0.1",
        "0.2",
    ),
    "nested attribute of a dataclass": (
        """
        import dataclasses
        @dataclasses.dataclass(frozen=True, slots=True)
        class Data:
            length: int = 3
            lr: float = $
        class Config:
            data = Data()
            def unused(self): return $
        def main(config):
            return lambda row: (lambda: config.data.length)()
        f = main(Config())
        """,
        "0.1",
        "0.2",
    ),
    "field of a named tuple": (
        (
            "import collections\n"
            "args = collections.namedtuple('A', 'lr k')($, 3)\n"
            "f = lambda row: args.k"
        ),
        "0.1",
        "0.2",
    ),
    "connection beside what a method reads": (
        """
        import sqlite3
        class Job:
            def __init__(self): self.db, self.k, self.lr = sqlite3.connect(":memory:"), 2, $
            def scale(self, n): return n * self.k
            def __call__(self, row): return list(map(self.scale, [1]))
        f = Job()
        """,
        "0.1",
        "0.2",
    ),
    "rest of a module imported in the function": (
        "def f(row):\n  import lib\n  return lib.K\n# file: lib.py\nK, OTHER = 1, $",
        "1",
        "2",
    ),
}

USE = {
    "warm caches": (
        """
        import functools
        @functools.lru_cache
        def square(n): return n * n
        class Job:
            @functools.cached_property
            def k(self): return square(3)
        jobs = [Job()]
        $
        f = lambda row: jobs[0].k
        """,
        "",
        "jobs[0].k",
    ),
    "library already imported": (
        "$\ndef f(row):\n  import wave\n  return wave.WAVE_FORMAT_PCM",
        "",
        "import wave",
    ),
    "shared or copied": (
        "a = [1, {'x': [2]}]\nimport copy\nV = [a, $]\nf = lambda row: V",
        "a",
        "copy.deepcopy(a)",
    ),
    "order of a set": ("V = set($)\nf = lambda row: sorted(V)", "[0, 8, 16]", "[16, 8, 0]"),
    "memory order": (
        "import numpy\nV = numpy.arange(6).reshape(2, 3).copy('$')\nf = lambda row: V",
        "C",
        "F",
    ),
    "arrow chunks": (
        "import pyarrow\nV = pyarrow.chunked_array($)\nf = lambda row: V.to_pylist()",
        "[['a'], ['b', None]]",
        "[['a', 'b', None]]",
    ),
    "pandas frame that was used": (
        (
            "import pandas\n"
            "V = pandas.DataFrame({'a': [1]}, index=['x'])\n"
            "$\n"
            "f = lambda row: V.loc['x', 'a']"
        ),
        "",
        "V.loc['x'], V.a.sum()",
    ),
}


@cases({**LAYOUT, **UNREAD, **USE})
def test_the_fingerprint_stays(lab, case):
    lab.check_harmless(*case)


def test_code_may_move_to_another_module_and_the_function_may_be_renamed(lab):
    helper = "K = 2\ndef double(n): return n * K\n"
    together = lab.run(f"{helper}def first(row): return double(1)\nf = first")
    apart = lab.run(
        f"from lib import double\ndef f(row): return double(1)\n# file: lib.py\n{helper}"
    )
    assert together.digest == apart.digest
