"""Inputs that cannot be tracked are named in a warning, with a way to end it."""

import pytest

SCRIPT = """
import maponce, subprocess, sys
{before}
@maponce.transform({options})
def f(row): return row["n"] > 9 and ({use})
"""


def doubts(lab, use, before="", options=""):
    return lab.run(SCRIPT.format(use=use, before=before, options=options)).doubts


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("hash", "hash(row['text']) % 10"),
        ("hash", "[hash(word) for word in row['text'].split()]"),
        ("hash", "list(map(hash, row['text']))"),
        ("stdin", "input('label? ')"),
        ("stdin", "sys.stdin.readline()"),
        ("stdin", "next(sys.stdin)"),
        ("git", "subprocess.check_output(['git', 'log', row['text']])"),
        ("git", "subprocess.getoutput(f'cd {row} && git blame')"),
    ],
)
def test_it_is_named_until_it_is_ignored(lab, name, use):
    (doubt,) = doubts(lab, use)
    assert f'ignore=["{name}"]' in doubt
    assert doubts(lab, use, options=f"ignore=['{name}']") == []


@pytest.mark.parametrize(
    ("use", "before"),
    [
        ("{Key()}", "class Key:\n    def __hash__(self): return hash('key')"),
        ("hash(row)", "from zlib import crc32 as hash"),
        ("(lambda input, hash: input + hash)(1, 2)", ""),
        ("row.hash or row['input']", ""),
        ("sys.stdin.isatty()", ""),
        ("row['text'] == 'git'", ""),
        ("subprocess.getoutput('echo digit git')", ""),
    ],
)
def test_what_only_looks_like_one_is_not(lab, use, before):
    assert doubts(lab, use, before) == []
