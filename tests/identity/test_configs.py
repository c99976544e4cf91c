"""A dict or a configuration object counts by the entries that are read, so a sweep is a hit."""

from fresh import cases

LIBRARY = """
# file: site-packages/trainer/__init__.py
class Config:
    def __init__(self, **entries): self.__dict__["_entries"] = entries
    def __contains__(self, key): return key in self._entries
    def __getitem__(self, key):
        value = self._entries[key]
        return self[value[1:]] if str(value).startswith("=") else value
    def __getattr__(self, key):
        if key.startswith("_"): raise AttributeError(key)
        return self[key]
def cut(args): return lambda row: row["text"][: args.length]
def show(args): return lambda row: vars(args)
# file: site-packages/trainer-1.0.dist-info/METADATA
Name: trainer
Version: 1.0
# file: site-packages/trainer-1.0.dist-info/RECORD
trainer/__init__.py,,
"""
HEAD = "import sys\nsys.path.append('site-packages')\nimport trainer\nfrom argparse import *\n"


def table(programs):
    return cases({name: (HEAD + text + LIBRARY, "1", "2") for name, text in programs.items()})


TWO = "c = Namespace(n=0, m=$)\ndef g(a, b): return a.n, b.m\ndef h(a, b): return a.n, b.n\n"
UNREAD = {
    "a subscript": "c = {'a': {'n': 3, 'lr': $}}\nf = lambda row: c['a']['n']",
    "get": "c = {'lr': $}\nf = lambda row: c.get('n', 3)",
    "in": "c = {'lr': $}\nf = lambda row: 'n' in c",
    "an argument": "kwargs = {'c': {'n': 3, 'lr': $}}\nf = lambda row, c: c['n']",
    "an attribute": "c = trainer.Config(n=3, lr=$)\nf = lambda row: c.n",
    "getattr": "c = Namespace(lr=$)\nf = lambda row: getattr(c, 'n', 3) + hasattr(c, 'm')",
    "a helper": "c = Namespace(n=3, lr=$)\ndef g(r, a, z): return a.n\nf = lambda r: g(r, c, 0)",
    "a helper's helper": "c = {'a': {'n': 3, 'lr': $}}\ndef h(y=0, z=0): return y['n']\n"
    "def g(a): return h(y=a['a'], z=1)\nf = lambda row: g(c)",
    "an installed closure": "f = trainer.cut(Namespace(length=3, lr=$))",
    "a local's name": "def f(row):\n    x$ = row['n']\n    return [y$ + x$ for y$ in (1, 2)]",
}
READ = {
    "a subscript": "c = {'a': {'n': $}}\nf = lambda row: c['a']['n']",
    "a key that appears": "c = {'n$': 1}\nf = lambda row: c.get('n1')",
    "a computed key": "c = {'n': 0, 'm1': $}\nf = lambda row: (c['n'], c.get(f'm{row[\"n\"]}'))",
    "a part that is passed on": "c = {'a': {'n': $}}\nf = lambda row: dict(**c['a'])",
    "a conditional key": "c = {'a': $, 'b': 0}\nf = lambda row: c['a' if row else 'b']",
    "a default factory": "import collections\nc = collections.defaultdict(lambda: $, n=0)\n"
    "f = lambda row: c['n'] + c.default_factory()",
    "getattr": "c = Namespace(n$=1)\nf = lambda row: getattr(c, 'n1', 3)",
    "getattr's default": "c = Namespace(n=$)\nf = lambda row: getattr(row, 'n', c).n",
    "getattr with a longer name": "c = Namespace(n=0, n1=$)\n"
    "f = lambda row: getattr(c, 'n' + str(1))",
    "a helper": f"{TWO}f = lambda row: g(c, c)",
    "a helper's second argument": f"{TWO}f = lambda row: g(Namespace(n=0), c)",
    "a helper's keyword": f"{TWO}f = lambda row: g(b=c, a=Namespace(n=0))",
    "one of two helpers": f"{TWO}f = lambda row: (g if row else h)(c, c)",
    "a helper that returns it": f"{TWO}def k(a): return a.n or a\nf = lambda row: k(c).m",
    "a helper that is hidden": f"{TWO}def f(row):\n    h = g\n    return (lambda: h(c, c))()",
    "a starred helper": f"{TWO}f = lambda row: g(*[c], c)",
    "a recursive helper": f"{TWO}def k(a, n): return k(a, n - 1) if n else a.m\n"
    "f = lambda row: k(c, 9)",
    "hasattr on a class": "class C: n$ = 0\nf = lambda row: hasattr(C, 'n1')",
    "hasattr on a base": "class B: n$ = 0\nclass C(B): pass\nf = lambda r: hasattr(C, 'n1')",
    "hasattr on a function": "def g(): pass\ng.n$ = 0\nf = lambda row: hasattr(g, 'n1')",
    "a docstring by getattr": "def g(): '$'\nf = lambda row: [getattr(x, '__doc__') for x in [g]]",
    "an interpolation": "c = trainer.Config(n='=m', m=$)\nf = lambda row: c.n",
    "an installed closure": "f = trainer.cut(Namespace(length=$))",
    "a closure that takes it all": "f = trainer.show(Namespace(lr=$))",
    "a local that locals() shows": "def f(row):\n    x$ = 0\n    return sorted(locals())",
    "a parameter named by keyword": "def g(x$=0, **more): return more\nf = lambda row: g(x1=1)",
}


@table(UNREAD)
def test_what_is_not_read_does_not_count(lab, case):
    lab.check_harmless(*case)


def test_the_name_of_a_closure_s_variable_does_not_count(lab):
    programs = (f"def make({k}): return lambda row: {k}\nf = make(3)" for k in "ab")
    assert len({lab.run(program).digest for program in programs}) == 1


@table(READ)
def test_what_is_read_counts_and_is_sent(lab, case):
    lab.check_edit(*case)
