"""A miss names its root causes, and the tree gives no value away."""

import json

import pytest

from maponce._identity import changes, identify
from maponce._identity.summary import MAX_ENTRIES


@pytest.mark.parametrize(
    ("template", "before", "after", "expected"),
    [
        (
            (
                "import lib\n"
                "f = lambda row: lib.render()\n"
                "# file: lib.py\n"
                "PREFIX = $\n"
                "def render(): return PREFIX"
            ),
            "1",
            "2",
            ["lib.PREFIX changed"],
        ),
        (
            "A = B = 1\ndef helper(): return $\nf = lambda row: helper()",
            "A",
            "B",
            ["helper changed"],
        ),
        (
            "import types\nargs = types.SimpleNamespace(a=1, b=$)\nf = lambda row: vars(args)",
            "1",
            "2",
            ["args.b changed"],
        ),
        (
            "f = lambda row, **k: k\nkwargs = dict(a=1, $)",
            "b=1",
            "c=1",
            ["c was added", "b was removed"],
        ),
        (
            "import os\nos.environ['K'] = '$'\nf = lambda row: os.getenv('K')",
            "1",
            "2",
            ["environment variable K changed"],
        ),
        (
            "class A:\n  def k(self): return $\nV = [A()]\nf = lambda row: V[0].k()",
            "1",
            "2",
            ["A.k changed"],
        ),
        (
            (
                "import dataclasses\n"
                "@dataclasses.dataclass\n"
                "class A:\n"
                "  k: int = $\n"
                "f = lambda row: A()"
            ),
            "1",
            "2",
            ["A.k changed"],
        ),
        (
            "def a(): pass\ndef b(): pass\nstep = $\nf = lambda row: step()",
            "a",
            "b",
            ["step changed"],
        ),
        (
            "from maponce._identity import transform\n@transform(version=$)\ndef f(row): pass",
            "1",
            "2",
            ["f.version changed"],
        ),
    ],
)
def test_root_causes(lab, template, before, after, expected):
    old, new = (lab.run(template.replace("$", edit)).tree for edit in (before, after))
    found = changes(old, new)
    assert [str(change) for change in found] == expected
    assert all(old.get(change.key) != new.get(change.key) for change in found)


def test_another_python_is_the_one_cause_of_all_new_bytecode():
    old, new = ({"package:python": version, "code:f": version} for version in ("3.11", "3.12"))
    assert [str(change) for change in changes(old, new)] == ["package python changed"]


def test_no_value_or_key_appears(monkeypatch):
    import os

    monkeypatch.setenv("TOKEN", "hunter3")
    secrets = {"hunter1": "hunter2"}
    tree = identify(lambda row, key: (secrets, os.getenv("TOKEN")), {"key": "hunter4"}).tree
    assert "hunter" not in json.dumps(tree)
    assert {"value:secrets", "argument:key", "environment:TOKEN"} <= tree.keys()


def test_the_tree_is_bounded_and_still_notices_the_last_entry():
    def tree(last):
        steps = [lambda k=k: k for k in [*range(MAX_ENTRIES), last]]
        return identify(lambda row: steps, {}).tree

    assert len(tree(0)) <= MAX_ENTRIES + 3
    assert changes(tree(0), tree(1))
