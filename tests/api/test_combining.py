"""Joining datasets, and adding rows to one."""

import pytest

from maponce import (
    ClassLabel,
    Dataset,
    DatasetInfo,
    Json,
    List,
    Value,
    concatenate_datasets,
    interleave_datasets,
)


@pytest.mark.parametrize("join", [concatenate_datasets, interleave_datasets])
def test_every_licence_is_kept_once(join):
    def part(licence, name):
        info = DatasetInfo(license=licence, dataset_name=name, builder_name="json")
        return Dataset.from_dict({"n": [1]}, info=info)

    free, bare, bound = part("MIT", "a"), part("", "b"), part("CC-BY-NC", "c")
    info = join([join([free, bare, bound]), free]).info
    assert (info.license, info.dataset_name, info.builder_name) == ("MIT\n\nCC-BY-NC", None, "json")
    assert join([free, bound], info=DatasetInfo(license="own")).info.license == "own"


def test_an_added_row_widens_a_column_or_is_cast_to_it():
    features = {"key": Value("string"), "n": Value("int8"), "y": ClassLabel(names=["no", "yes"])}
    ds = Dataset.from_dict({"key": ["a"], "n": [1], "y": [0]}, features=features)
    cast = ds.add_item({"key": 7, "n": "2", "y": "yes"})
    assert cast[1] == {"key": "7", "n": 2, "y": 1} and cast.features == features
    assert ds.add_item({"n": 2.5, "new": True})[1] == {
        "key": None,
        "n": 2.5,
        "y": None,
        "new": True,
    }
    for name, value in ("n", "two"), ("y", "maybe"), ("y", 2):
        with pytest.raises(ValueError, match=f"column '{name}'"):
            ds.add_item({name: value})


def test_structs_in_lists_merge_their_fields_but_turns_of_a_chat_keep_their_keys():
    def joined(*cells):
        return concatenate_datasets([Dataset.from_dict({"v": [[cell]]}) for cell in cells])["v"]

    assert joined({"a": 1}, {"b": 2}) == [[{"a": 1, "b": None}], [{"a": None, "b": 2}]]
    turns = {"role": "user"}, {"role": "tool", "name": "f"}
    assert joined(*turns) == [[turn] for turn in turns]


def test_a_float_never_rounds_an_integer_that_was_there():
    ids = Dataset.from_dict({"small": [[2**53]], "large": [[2**53 + 1]]})
    row = {"small": [0.5], "large": [0.5]}
    for both in ids.add_item(row), concatenate_datasets([ids, Dataset.from_list([row])]):
        assert both.features == {"small": List(Value("float64")), "large": List(Json())}
        assert both["large"] == [[2**53 + 1], [0.5]]


def test_an_added_row_merges_keys_likewise():
    def added(*cells):
        return Dataset.from_dict({"v": [[cells[0]]]}).add_item({"v": list(cells)})[1]["v"]

    assert added({"a": 1}, {"b": 2}) == [{"a": 1, "b": None}, {"a": None, "b": 2}]
    turns = [{"role": "user"}, {"role": "tool", "name": "f"}]
    assert added(*turns) == turns
