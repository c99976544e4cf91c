"""What cached getters and lazily filled variables hold, and `setup=`."""

import functools
import warnings
from pathlib import Path

import pytest
from fresh import cases
from kit import calls, on_disk, run, saw

import maponce
from maponce.exceptions import StatefulWarning

HEAD = "import functools, pathlib, textwrap\nNAME = 'word'\n"
READ = "pathlib.Path(NAME + '.txt').read_text()"
WORD = "\n# file: word.txt\n$"
WARMED = {
    f"{decorator}, called as {call}": (
        f"{HEAD}@functools.{decorator}\ndef get(a=0, b=0): return {READ}\n"
        f"{call}\nf = lambda row: {call}{WORD}",
        "a",
        "b",
    )
    for decorator in ("cache", "lru_cache(2)", "lru_cache(typed=True)")
    for call in ("get()", "get('x')", "get(1, b=2)")
} | {
    "a property": (
        f"{HEAD}class Job:\n    @functools.cached_property\n    def word(self): return {READ}\n"
        f"job = Job()\njob.word\nf = lambda row: job.word{WORD}",
        "a",
        "b",
    ),
    "a property of an object that is passed on": (
        f"{HEAD}class Job:\n    @functools.cached_property\n    def word(self): return {READ}\n"
        f"job = Job()\njob.word\nf = lambda row: [job][0].word{WORD}",
        "a",
        "b",
    ),
    "a value assigned over a property": (
        f"{HEAD}class Job:\n    @functools.cached_property\n    def k(self): return 0\n"
        "job = Job()\njob.k = $\nf = lambda row: job.k",
        "1",
        "2",
    ),
    "a result that is then configured": (
        f"{HEAD}@functools.cache\ndef get(): return textwrap.TextWrapper()\nget().width = $\n"
        "f = lambda row: get().wrap(row['text'])",
        "3",
        "9",
    ),
    "an answer from before a variable changed": (
        f"{HEAD}K = $\n@functools.cache\ndef get(): return K\nget()\nK = 0\nf = lambda row: get()",
        "1",
        "2",
    ),
}
COVERED_BY_THEIR_CODE = {
    "a pure function": (
        f"{HEAD}@functools.cache\ndef twice(n): return 2 * n\n$\nf = lambda row: twice(row['n'])",
        "",
        "twice(7)",
    ),
    "a pure property": (
        f"{HEAD}class Job:\n    def __init__(self): self.n = 2\n    @functools.cached_property\n"
        "    def k(self): return self.n + 1\njob = Job()\n$\nf = lambda row: job.k",
        "",
        "job.k",
    ),
}
INDEX = "class Index:\n    def __init__(self): self.n = 0\n    def add(self, _): self.n += 1\n"
STATE = {
    "a set": f"{HEAD}@functools.cache\ndef seen(): return set()\nf = lambda row: seen().add(1)",
    "an object": f"{HEAD}{INDEX}seen = functools.cache(lambda: Index())\n"
    "f = lambda row: (seen().add(1), seen().n)",
    "a lazy object": f"{INDEX}seen = None\ndef get():\n    global seen\n"
    "    if seen is None: seen = Index()\n    return seen\nf = lambda row: (get().add(1), seen.n)",
}


@cases(WARMED)
def test_what_a_getter_holds_counts_and_is_sent(lab, case):
    lab.check_edit(*case)


@cases(COVERED_BY_THEIR_CODE)
def test_answers_that_follow_from_the_code_do_not_count(lab, case):
    lab.check_harmless(*case)


@cases(STATE)
def test_state_behind_a_getter_is_noticed(lab, case):
    assert [name.removesuffix("()") for name in lab.run(case).changed] == ["seen"]


@pytest.mark.parametrize(
    "getter",
    [
        "get = functools.cache(lambda: Model())",
        "model = None\ndef get():\n    global model\n    if model is None: model = Model()\n"
        "    return model",
        "models = {}\ndef get():\n    if 'a' not in models: models['a'] = Model().__call__\n"
        "    return models['a']",
    ],
)
def test_a_second_step_hits_whether_or_not_the_first_has_loaded_the_model(getter):
    source = f"""import functools
class Model:
    def __call__(self, n): return 2 * n
{getter}
def first(row): return saw(row["id"]) or {{"a": get()(row["id"])}}
def second(row): return saw(-1) or {{"b": get()(row["a"])}}
print(json.dumps([list(on_disk(2).map(first).map(second)["b"]), calls()]))
"""
    assert [run(source), run(source)] == [[[0, 4], [-1, -1, 0, 1]], [[0, 4], []]]


def test_a_change_to_what_was_loaded_is_noticed_within_two_rows():
    class Counter:
        def __init__(self):
            self.count = 0

        def tick(self):
            self.count += 1
            return self.count

    get = functools.cache(lambda: Counter())
    with pytest.warns(StatefulWarning, match="get"):
        on_disk(2).map(lambda row: {"n": get().tick()})


def test_a_getter_that_a_map_has_filled_loads_again_when_its_file_changes():
    word = functools.cache(lambda: Path("word" + ".txt").read_text())
    data = on_disk(1)
    for text in ("old", "newer"):
        Path("word.txt").write_text(text)
        assert data.map(lambda row: {"word": word()})[0]["word"] == text


def test_setup_runs_once_in_each_process_and_not_for_a_hit():
    @maponce.transform(setup=lambda: saw(-1))
    def measure(row):
        return {"size": len(row["text"])}

    data = on_disk(3)
    data.map(measure, num_proc=1)
    data.map(measure)
    assert calls() == [-1]  # the worker's
    data.map(measure, load_from_cache_file=False)
    data.map(measure, load_from_cache_file=False)
    assert calls() == [-1]


def test_what_setup_fills_is_no_state_and_what_it_reads_is_an_input():
    words = {}

    @maponce.transform(setup=lambda: words.update(first=Path("word" + ".txt").read_text()))
    def label(row):
        return saw(row["id"]) or {"word": words["first"]}

    data = on_disk(1)
    Path("word.txt").write_text("old")
    with warnings.catch_warnings(action="error", category=StatefulWarning):
        assert [data.map(label)[0]["word"] for _ in range(2)] == ["old", "old"]
    assert calls() == [0]
    Path("word.txt").write_text("newer")
    assert data.map(label)[0]["word"] == "newer"


def test_a_failing_setup_stops_the_map_and_is_tried_again():
    @maponce.transform(setup=lambda: Path("needed.txt").read_text())
    def measure(row):
        return {"size": 1}

    with pytest.raises(FileNotFoundError):
        on_disk(1).map(measure)
    Path("needed.txt").touch()
    assert on_disk(1).map(measure)[0]["size"] == 1
