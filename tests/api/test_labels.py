"""A label stands for the same name in every split, and after every cast."""

import pytest

from maponce import ClassLabel, Dataset, DatasetDict, List, Value, concatenate_datasets
from maponce.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("error::maponce.exceptions.DataWarning")

OLD, SWAPPED = ClassLabel(names=["no", "yes"]), ClassLabel(names=["yes", "maybe", "no"])


def labelled(values, feature=OLD):
    return Dataset.from_dict({"y": values}, features={"y": feature})


@pytest.fixture(params=["in memory", "on disk"])
def stored(request):
    return (lambda ds: ds) if request.param == "in memory" else lambda ds: ds.filter(lambda _: True)


def test_splits_share_their_names(stored):
    def encoded(*train):
        splits = {"train": train, "test": ["cow", None, "bee"]}
        made = {name: stored(labelled(values, Value("string"))) for name, values in splits.items()}
        return DatasetDict(made).class_encode_column("y")

    splits = encoded("ant", "cow")
    assert splits["train"].features == splits["test"].features
    assert (splits["train"]["y"], splits["test"]["y"]) == ([0, 2], [2, None, 1])
    other = encoded("cow")["test"]  # the same rows, beside another split
    assert other["y"] == [1, None, 0] and other._fingerprint != splits["test"]._fingerprint


def test_a_cast_keeps_each_name(stored):
    with pytest.warns(DataWarning, match="labels in 'y' .* renumbered"):
        assert stored(labelled([0, 1, -1, None])).cast_column("y", SWAPPED)["y"] == [2, 0, -1, None]
    nested = stored(labelled([[{"tag": 0}, {"tag": 1}]], List({"tag": OLD})))
    with pytest.warns(DataWarning, match=r"'y\[\].tag'"):
        assert nested.cast_column("y", List({"tag": SWAPPED}))["y"] == [[{"tag": 2}, {"tag": 0}]]


def test_a_cast_that_would_lose_a_label_in_use_is_refused():
    with pytest.warns(DataWarning):
        assert labelled([1]).cast_column("y", ClassLabel(names=["yes"]))["y"] == [0]
    with pytest.warns(DataWarning), pytest.raises(ValueError, match="lacks the label 'no'"):
        labelled([0, 1]).cast_column("y", ClassLabel(names=["yes"]))


def test_numbers_stay_when_classes_are_renamed_or_added_or_the_user_says_so():
    ds = labelled([0, 1])
    for names in ["neg", "pos"], ["no", "yes", "maybe"]:
        assert ds.cast_column("y", ClassLabel(names=names))["y"] == [0, 1]
    assert ds.cast_column("y", Value("int64")).cast_column("y", SWAPPED)["y"] == [0, 1]


def test_a_map_that_moves_the_names_but_not_the_rows_is_announced():
    ds, features = labelled([0, 1]), {"y": SWAPPED}
    with pytest.warns(DataWarning, match="now stand for other names"):
        assert ds.map(lambda row: {}, features=features)["y"] == [0, 1]
    assert ds.map(lambda row: {"y": OLD.int2str(row["y"])}, features=features)["y"] == [2, 0]


def test_differing_names_do_not_concatenate():
    with pytest.raises(ValueError, match="cast one of them first"):
        concatenate_datasets([labelled([0]), labelled([0], SWAPPED)])


@pytest.mark.parametrize(
    ("label2id", "names", "numbers"),
    [
        ({"YES": 0, "No": 1}, ["YES", "No"], [1, 0]),
        ({"no": 2, "yes": 0}, ["yes", "LABEL_1", "no"], [2, 0]),
        ({"no": 0, "yes": 0}, ["no/yes"], [0, 0]),
    ],
)
def test_aligning_names_each_number(label2id, names, numbers):
    aligned = labelled([[0, 1, -1], None], List(OLD)).align_labels_with_mapping(label2id, "y")
    assert aligned.features["y"].feature.names == names
    assert aligned["y"] == [[*numbers, -1], None]
