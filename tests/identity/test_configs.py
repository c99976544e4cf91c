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


UNREAD = {
    "a subscript": "c = {'a': {'n': 3, 'lr': $}}\nf = lambda row: c['a']['n']",
    "get": "c = {'lr': $}\nf = lambda row: c.get('n', 3)",
    "in": "c = {'lr': $}\nf = lambda row: 'n' in c",
    "an argument": "kwargs = {'c': {'n': 3, 'lr': $}}\nf = lambda row, c: c['n']",
    "an attribute": "c = trainer.Config(n=3, lr=$)\nf = lambda row: c.n",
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
