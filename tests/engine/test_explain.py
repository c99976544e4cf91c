"""Every miss names its cause."""

import os
from pathlib import Path

import pytest
from kit import calls, measure, on_disk, own_files, records, start, write_rows

from maponce import DatasetDict


def said(script, **environment):
    """The lines that a script printed about its misses."""
    process = start(
        script, MAPONCE_DISABLE_PROGRESS_BARS="0", PYTHONDONTWRITEBYTECODE="1", **environment
    )
    err = process.communicate()[1]
    assert process.returncode == 0, err
    return [line for line in err.splitlines() if "recomputing" in line]


@pytest.fixture(autouse=True)
def rows():
    write_rows(records(10))


def test_an_edited_constant_in_another_module_is_named():
    script = """
    import render
    def tokenize(row):
        return {"out": render.PREFIX + row["text"]}
    load().map(tokenize)
    """
    Path("render.py").write_text("PREFIX = 'a secret'")
    assert said(script) == []
    Path("render.py").write_text("PREFIX = 'another secret'")
    assert said(script) == ["tokenize: recomputing because render.PREFIX changed"]
    assert said(script) == []
    stored = b"".join(path.read_bytes() for path in Path("cache").rglob("*.json"))
    assert b"render.PREFIX" in stored
    assert b"secret" not in stored


def test_a_value_that_differs_on_every_run_is_pointed_out():
    script = """
    STARTED = time.time()
    def stamp(row):
        return {"late": STARTED > 0}
    load().map(stamp)
    """
    first, second, third = (said(script) for _ in range(3))
    assert (first, "every" in second[0]) == ([], False)
    assert "STARTED has differed on every one" in third[0]
    assert "ignore=['STARTED']" in third[0]


def test_a_changed_input_argument_and_variable_are_named():
    script = """
    view = load().shuffle(seed={})
    view.map(lambda b: {{'v': [os.environ['MODE']] * len(b['id'])}}, batched=True, batch_size={})
    """
    said(script.format(1, 5), MODE="a")
    assert "input changed at shuffle()" in said(script.format(2, 5), MODE="a")[0]
    assert "the argument batch_size changed" in said(script.format(2, 4), MODE="a")[0]
    assert "MODE" in said(script.format(2, 4), MODE="b")[0]


def test_other_splits_and_other_lambdas_are_not_earlier_runs(capsys):
    splits = on_disk().train_test_split(0.5, seed=0)
    splits.map(measure)
    DatasetDict(a=splits["train"].take(2), b=splits["train"].skip(2)).map(measure)
    splits["train"].map(lambda row: {"a": 1})
    splits["train"].map(lambda row: {"b": 2})
    assert "recomputing" not in capsys.readouterr().err


def test_explain_computes_nothing_and_counts_rows():
    source = on_disk(10)
    cold = source.explain(measure)
    assert (cold.hit, cold.rows_to_run, calls()) == (False, 10, [])
    assert "not been run before" in str(cold)
    result = source.map(measure)
    warm = source.explain(measure, num_proc=4)
    assert (warm.hit, warm.rows_to_run, warm.fingerprint) == (True, 0, result._fingerprint)
    longer = on_disk(13).explain(measure)
    assert (longer.hit, longer.rows_reused, longer.rows_to_run) == (False, 10, 3)
    assert "input changed" in longer.reasons[0]
    assert not source.explain(measure, operation="filter").hit


def test_explain_names_an_edit_in_this_process_a_file_and_damage():
    def make(scale):
        def weigh(row):
            return {"w": scale * len(Path("weights.txt").read_text())}

        return weigh

    source = on_disk()
    Path("weights.txt").write_text("1")
    result = source.map(make(1))
    assert "scale" in source.explain(make(2)).reasons[0]
    os.truncate(own_files(result, source)[0], 10)
    assert "damaged" in source.explain(make(1)).reasons[0]
    Path("weights.txt").write_text("22")
    assert source.explain(make(1)).reasons == ("the file weights.txt changed",)
