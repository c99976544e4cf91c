"""Digests that users' caches are filed under. A refactoring must leave every one as it is."""

import sys

import pytest

from maponce.fingerprint import Hasher

PROGRAMS = {
    "constant": "def f(row): return {'n': row['n'] + 1}",
    "bindings": """
        import argparse, re
        args, WORD = argparse.Namespace(length=2, lr=0.1), re.compile("[a-z]+")
        def make(sep):
            def f(row, end="."): return sep.join(WORD.findall(row["text"])[: args.length]) + end
            return f
        f = make("-")
    """,
    "class": """
        import string
        class Base:
            marks = "!?"
        class Strip(Base):
            def __init__(self): self.pad = " "
            def __call__(self, row, more): return row["text"].strip(more.pad + string.digits)
        f, kwargs = Strip(), {"more": [Strip()][0]}
    """,
}
VALUES = {"text": "text", "nested": {"a": [1, 2.5, None], "b": ({"x", "y"}, b"z")}}
# Bytecode differs from one Python to the next, and the version is in every digest.
GOLDEN = {
    (3, 11): {
        "constant": "03c0a32695a0777268b79848b4ff509f",
        "bindings": "118327d91ca792797ba77c3ad735adf2",
        "class": "21f9b3512618ad9dc4724aa344a05b65",
        "text": "84fe98060ac9df7f",
        "nested": "382bf1d72e5e8a97",
    },
}.get(sys.version_info[:2])

pytestmark = pytest.mark.skipif(GOLDEN is None, reason="no digests are pinned for this Python")


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_function_keeps_its_digest(lab, name):
    assert lab.run(PROGRAMS[name]).digest == GOLDEN[name]


@pytest.mark.parametrize("name", VALUES)
def test_a_value_keeps_its_digest(name):
    assert Hasher.hash(VALUES[name]) == GOLDEN[name]
