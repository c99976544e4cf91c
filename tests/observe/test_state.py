"""Which functions count as stateful, and what is said to have changed."""

import textwrap

import pytest

from maponce._identity import identify
from maponce._observe import Observer
from maponce._observe.memos import running
from maponce._observe.state import may_keep_state

STATEFUL = {
    "set": ("seen = set()\nf = lambda row: seen.add(row['text'])", "seen"),
    "global counter": ("n = 0\ndef f(row):\n  global n\n  n += 1\n  return n", "n"),
    "new global": ("def f(row):\n  global last\n  last = row['n']", "last"),
    "closure": (
        "def make(n=1):\n  def f(row):\n    nonlocal n\n    n *= 2\n  return f\nf = make()",
        "n",
    ),
    "default": ("def f(row, seen=[]): seen.append(1)", "f.seen"),
    "argument": ("kwargs = {'seen': {}}\nf = lambda row, seen: seen.setdefault(row['n'])", "seen"),
    "attribute": (
        "class A:\n  n = 0\n  def __call__(self, row): self.n ^= 8 + row['n']\nf = A()",
        "fn.n",
    ),
    "attribute of an object passed on": (
        "class A: pass\na = A()\na.n = 0\nf = lambda row: setattr(a, 'n', row['n'])",
        "a.n",
    ),
    "class attribute": ("class A: n = 0\ndef f(row): A.n += 1; return A.n", "A.n"),
    "class attribute through type()": (
        "class A:\n  n = 0\n  def __call__(self, row): type(self).n += 1\nf = A()",
        "A.n",
    ),
    "function attribute": ("def f(row): f.calls += 1\nf.calls = 0", "f.calls"),
    "in a module": (
        "import lib\nf = lambda row: lib.seen.add(1)\n# file: lib.py\nseen = set()",
        "lib.seen",
    ),
    "nested": ("V = {'a': [{'n': []}]}\nf = lambda row: V['a'][0]['n'].append(1)", "V['a']"),
    "defaultdict": (
        "import collections\nids = collections.defaultdict(int)\nf = lambda row: ids[row['text']]",
        "ids",
    ),
    "count": ("import itertools\nids = itertools.count()\nf = lambda row: next(ids)", "ids"),
    "iterator": ("ids = iter(range(9))\nf = lambda row: next(ids)", "ids"),
    "own generator": ("import random\nrng = random.Random(0)\nf = lambda row: rng.random()", "rng"),
    "numpy generator": (
        "import numpy\nrng = numpy.random.default_rng(0)\nf = lambda row: rng.random()",
        "rng",
    ),
    "array": ("import numpy\ntotal = numpy.zeros(2)\ndef f(row): total[0] += 1", "total"),
    "set made on first use": (
        "seen = None\ndef f(row):\n  global seen\n  if seen is None: seen = set()\n  seen.add(1)",
        "seen",
    ),
    "previous array": (
        "import numpy\nlast = None\ndef f(row):\n  global last\n  last = numpy.ones(row['n'])",
        "last",
    ),
    "previous object": (
        "class A: pass\nlast = None\ndef f(row):\n  global last\n  last = A()",
        "last",
    ),
    "objects by key": (
        "class A: pass\nseen = {}\nf = lambda row: seen.setdefault(row['n'], A())",
        "seen",
    ),
    "attribute that a class gains": (
        "class A: pass\nf = lambda row: setattr(A, 'last', row['n'])",
        "A.last",
    ),
    "list within a dict that is only looked up": (
        "V = {1: []}\nf = lambda row: V[1].append(1)",
        "V",
    ),
    "looked up here, filled there": (
        "V = W = {}\nf = lambda row: V.get(1) or W.update({row['n']: 1})",
        "W",
    ),
    "under a version": (
        (
            "from maponce._identity import transform\n"
            "seen = set()\n"
            "f = transform(version=1)(lambda row: seen.add(1))"
        ),
        "seen",
    ),
}

MODEL = "class Model:\n  def predict(self, n): return n\n"
STATELESS = {
    "lazy global": MODEL
    + "m = None\ndef f(row):\n  global m\n  if m is None: m = Model()\n  return m.predict(1)",
    "lazy with an early return": MODEL
    + (
        "m = None\n"
        "def get():\n"
        "  global m\n"
        "  if m is not None: return m\n"
        "  m = Model()\n"
        "  return m\n"
        "f = lambda row: get().predict(1)"
    ),
    "lazy attribute": MODEL
    + (
        "class A:\n"
        "  def __init__(self): self.m = None\n"
        "  def run(self):\n"
        "    if not self.m: self.m = Model()\n"
        "V = [A()]\n"
        "f = lambda row: V[0].run()"
    ),
    "lazy by hasattr": MODEL
    + (
        "class A:\n"
        "  def __call__(self, row):\n"
        "    if not hasattr(self, 'm'): self.m = Model()\n"
        "f = A()"
    ),
    "lazy array": (
        "import numpy\nt = None\ndef f(row):\n  global t\n  if t is None: t = numpy.ones(3)"
    ),
    "lazy connection": (
        "import sqlite3\n"
        "db = None\n"
        "def f(row):\n"
        "  global db\n"
        "  if db is None: db = sqlite3.connect(':memory:')"
    ),
    "callables by key": "models = {}\nf = lambda row: models.setdefault('en', lambda: 1)()",
    "same value again": "k = 1\ndef f(row):\n  global k\n  k = 1",
    "lru_cache": (
        "import functools\n"
        "square = functools.cache(lambda n: n * n)\n"
        "f = lambda row: square(row['n'])"
    ),
    "pure": (
        "from maponce._identity import transform\n"
        "memo = {}\n"
        "f = transform(pure=True)(lambda row: memo.setdefault(row['n'], 1))"
    ),
    "ignored": (
        "from maponce._identity import transform\n"
        "log = []\n"
        "f = transform(ignore=['log'])(lambda row: log.append(1))"
    ),
}


@pytest.mark.parametrize(("source", "name"), STATEFUL.values(), ids=STATEFUL)
def test_state_is_named(lab, source, name):
    assert lab.run(source).changed == (name,)


@pytest.mark.parametrize("source", STATELESS.values(), ids=STATELESS)
def test_this_is_not_state(lab, source):
    assert lab.run(source).changed == ()


def define(source):
    namespace = {"__name__": "__main__"}
    exec(textwrap.dedent(source), namespace)
    return namespace


def run(function, **options):
    identity = identify(function, {}, **options)
    with running(identity), Observer(identity) as observer:
        function({"n": 1})
    return identity, observer.report()


def test_state_is_watched_without_a_fingerprint_and_past_an_unhashable_object():
    f = define("rows, seen = (n for n in ()), set()\nf = lambda row: (rows, seen.add(1))")["f"]
    identity, observation = run(f, hashed=False)
    assert (identity.failure, observation.changed) == (None, ("seen",))


def test_a_later_observer_compares_with_the_start():
    f = define(STATEFUL["global counter"][0])["f"]
    identity, _ = run(f)
    assert Observer(identity).report().changed == ("n",)


@pytest.mark.parametrize("name", ["lazy global", "lazy attribute", "pure"])
def test_a_harmless_change_keeps_the_fingerprint_in_later_maps(name):
    f = define(STATELESS[name])["f"]
    identity, _ = run(f)
    assert identify(f, {}).digest == identity.digest


def test_a_lazily_loaded_object_that_the_user_then_changes_is_a_miss():
    script = define(STATELESS["lazy global"])
    identity, _ = run(script["f"])
    script["m"].threshold = 2
    assert identify(script["f"], {}).digest != identity.digest


def test_what_was_loaded_is_watched_from_then_on():
    script = define(STATELESS["lazy global"])
    identity, observation = run(script["f"])
    script["m"].seen = {1}
    assert (observation.changed, Observer(identity).report().changed) == ((), ("m",))


def test_only_a_function_with_something_to_change_is_mutable():
    script = define(
        "import math\nK, V = (1, 'a'), []\nf = lambda: math.floor(K[0]) in V\ng = lambda: V"
    )
    assert [may_keep_state(identify(script[name], {})) for name in "fg"] == [False, True]


def test_a_skipped_mutation_is_known_to_other_functions_until_the_object_is_replaced():
    script = define("""
        seen, n, other = set(), 0, set()
        def fill(row):
            global n
            n += 1
            seen.add(n)
        size, count, unrelated = lambda: len(seen), lambda: n, lambda: other
        """)
    identify(script["fill"], {}).note_skipped(["seen", "n"])
    found = [
        identify(script[name], {}).skipped_mutations() for name in ("size", "count", "unrelated")
    ]
    assert found == [["seen"], ["n"], []]
    script["seen"] = set()
    assert identify(script["size"], {}).skipped_mutations() == []
