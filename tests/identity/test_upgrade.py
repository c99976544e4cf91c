"""A release that hashes functions differently costs no rows that the user wants to keep."""

import re

import pytest
from kit import calls, measure, on_disk, saw

from maponce._identity import identity
from maponce.fingerprint import Hasher


@pytest.fixture
def upgrade(monkeypatch):
    return lambda: monkeypatch.setattr(identity, "FUNCTION_EPOCH", identity.FUNCTION_EPOCH + 1)


def double(row):
    saw(-1)
    return {"double": 2 * row["size"]}


def test_named_results_keep_hitting(upgrade):
    def named():
        return on_disk(2).map(measure, new_fingerprint=Hasher.hash(("measure", 1)))

    named()
    upgrade()
    named()
    assert calls() == [0, 1]


def test_the_miss_says_why_and_its_advice_keeps_the_rows_of_each_step(upgrade):
    expected = list(on_disk(2).map(measure).map(double))
    calls()
    upgrade()
    data = on_disk(2)
    for function in (measure, double):
        explanation = data.explain(function)
        assert explanation.reasons == ("this version of maponce hashes functions differently",)
        (name,) = re.findall(r'reuse_from="(\w+)"', str(explanation))
        data = data.map(function, reuse_from=name)
    assert (list(data), calls()) == (expected, [])


def test_no_reuse_is_offered_for_a_run_with_other_arguments(upgrade):
    on_disk(2).map(measure)
    upgrade()
    explanation = on_disk(2).explain(measure, remove_columns=["text"])
    assert "reuse_from" not in str(explanation)
