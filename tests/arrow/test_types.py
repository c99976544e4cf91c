"""A column's type is a function of its values, never of where the rows were cut."""

import warnings

import numpy
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import calls, exactly, saw
from strategies import JSON_VALUES

from maponce import ClassLabel, Dataset, Json, List, Value
from maponce._engine import tuning
from maponce.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::maponce.exceptions.DataWarning")

OLD_COLUMNS = [
    None,
    (Value("int16"), 7),
    (Value("float32"), 0.5),
    (Value("string"), "old"),
    (Value("bool"), True),
    (ClassLabel(names=["w", "x"]), 0),
    (List(Value("int8")), [1]),
    ({"a": Value("int64"), "b": Value("string")}, {"a": 1, "b": "old"}),
    (Json(), {"old": 1}),
]
KEEP = "leave the row alone"


def mapped(values, old=None, *, batch_size=None, piece_seconds=5, name="v", **options):
    def assign(batch):
        saw(*batch["n"])
        if all(values[n] == KEEP for n in batch["n"]):
            return {}
        return {
            name: [
                (old and batch[name][i]) if values[n] == KEEP else values[n]
                for i, n in enumerate(batch["n"])
            ]
        }

    source = Dataset.from_dict({"n": range(len(values))})
    if old:
        source = source.add_column(name, [old[1]] * len(values), feature=old[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "PIECE_SECONDS", piece_seconds)
        result = source.map(
            assign, batched=True, batch_size=batch_size, load_from_cache_file=False, **options
        )
    return result.features.get(name), exactly(list(result))


@given(
    st.lists(JSON_VALUES | st.sampled_from([KEEP, 1, 2.5, 0.1, "x", None]), min_size=2, max_size=6),
    st.sampled_from(OLD_COLUMNS),
    st.integers(1, 3),
    st.sampled_from([0, 5]),
    st.sampled_from(["v", "attention_mask"]),
)
def test_any_cut_gives_the_same_column(values, old, batch_size, piece_seconds, name):
    whole = mapped(values, old, name=name)
    assert (
        mapped(values, old, name=name, batch_size=batch_size, piece_seconds=piece_seconds) == whole
    )


@pytest.mark.parametrize("num_proc", [None, 2])
@pytest.mark.parametrize(
    ("values", "feature", "read_back"),
    [
        ([None, None, "a", None], Value("string"), None),
        ([1, 2, 3, 4.5], Value("float64"), [1.0, 2.0, 3.0, 4.5]),
        ([0, numpy.array(1.5), 0, 2], Value("float64"), [0.0, 1.5, 0.0, 2.0]),
        ([[], [], [1], []], List(Value("int64")), None),
        ([{"a": 1}, {"a": 2}, {"a": 3, "b": "x"}, None], Json(), None),
        ([{"a": None}, {"a": None}, {"a": "x"}, None], {"a": Value("string")}, None),
        ([1, 2.5, "x", True], Json(), None),
        ([1, 2, 2**64, -1], Json(), None),
    ],
)
def test_drifting_types_unify(values, feature, read_back, num_proc):
    rows = [{"n": n, "v": value} for n, value in enumerate(read_back or values)]
    assert mapped(values, batch_size=2, piece_seconds=0, num_proc=num_proc) == (
        feature,
        exactly(rows),
    )


def test_widening_does_not_call_the_function_again():
    mapped([None, 1, 2.5, 3], batch_size=1, piece_seconds=0)
    assert calls() == [0, 1, 2, 3]


def test_a_late_large_value_widens_a_narrowed_column():
    assert mapped([[1], [0]], name="attention_mask")[0] == List(Value("int8"))
    assert mapped([[1], [200]], name="attention_mask", batch_size=1, piece_seconds=0)[0] == List(
        Value("int64")
    )


def test_the_old_type_is_kept_only_if_the_values_fit():
    assert mapped([1, 2], OLD_COLUMNS[1])[0] == Value("int16")
    assert mapped([1, 2], OLD_COLUMNS[1], try_original_type=False)[0] == Value("int64")
    assert mapped(["1", "2"], OLD_COLUMNS[1])[0] == Value("string")
    assert mapped(["x", "w"], OLD_COLUMNS[5]) == (
        OLD_COLUMNS[5][0],
        exactly([{"n": 0, "v": 1}, {"n": 1, "v": 0}]),
    )


def test_text_never_turns_into_bytes():
    with pytest.raises(TypeError, match=r"'v' in rows 0 to 1.*features="):
        mapped(["a", b"b"], batch_size=1, piece_seconds=0)


def test_differing_keys_can_make_a_struct():
    feature, rows = mapped(
        [{"a": 1}, {"b": "x"}], batch_size=1, piece_seconds=0, on_mixed_types=None
    )
    assert feature == {"a": Value("int64"), "b": Value("string")}
    assert "{'a': None, 'b': 'x'}" in rows


def generated(values):
    return Dataset.from_generator(lambda: ({"v": value} for value in values))


@pytest.mark.parametrize("nest", [lambda n: n, lambda n: {"inner": [n]}], ids=["flat", "nested"])
@pytest.mark.parametrize(
    "make",
    [
        mapped,
        lambda values: mapped(values, batch_size=1),
        lambda values: mapped(values, batch_size=1, piece_seconds=0),
        generated,
        lambda values: generated(values[:1] * 16 + values[1:]),
        lambda values: Dataset.from_dict({"v": values}),
        lambda values: Dataset.from_dict({"n": [0, 1]}).add_column("v", values),
        lambda values: Dataset.from_pandas(pandas.DataFrame({"v": values}, dtype=object)),
    ],
)
def test_an_integer_is_never_rounded_in_silence(make, nest):
    with pytest.warns(DataWarning, match="rounded"):
        make([nest(-(2**53) - 1), nest(0.5)])
    with warnings.catch_warnings(action="error", category=DataWarning):
        make([nest(2**60), nest(0.5)])


def test_a_value_that_only_fits_keeps_its_kind_beside_a_row_that_was_left_alone(monkeypatch):
    monkeypatch.setattr(tuning, "PIECE_ROWS", 2)
    values, old = [2.5, 2.5, KEEP, False], (Value("int16"), 7)
    assert mapped(values, old, batch_size=1) == mapped(values, old)
