"""What `help()` shows: every public member has a docstring, and its examples run."""

import doctest
import importlib
import inspect
from pathlib import Path

import pytest

import maponce

PACKAGE = Path(maponce.__file__).parent


def examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        if ">>> " in path.read_text("utf-8"):
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            module = importlib.import_module(name.removesuffix(".__init__"))
            yield from (test for test in doctest.DocTestFinder().find(module) if test.examples)


@pytest.mark.parametrize("example", list(examples()), ids=lambda example: example.name)
def test_the_example_runs(example):
    # An example may take the public names for granted, but none of its module's private ones.
    example.globs = {name: getattr(maponce, name) for name in maponce.__all__}
    example.globs |= {"maponce": maponce, "__name__": "__main__"}
    report = []
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=report.append)
    assert not results.failed, "".join(report)


def test_the_most_used_members_have_examples():
    assert len(list(examples())) >= 20


@pytest.mark.parametrize("owner", [maponce, maponce.Dataset, maponce.DatasetDict, maponce.Column])
def test_every_public_member_has_a_docstring(owner):
    members = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    assert [name for name, member in members.items() if not inspect.getdoc(member)] == []
