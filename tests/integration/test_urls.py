"""Loading, saving and exporting against a real S3 server."""

import os
from pathlib import Path

import pytest

from maponce import Dataset, DatasetDict, load_dataset, load_from_disk


def copies(cache):
    files = (path for path in Path(cache, "downloads").rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files}


def test_an_unchanged_source_is_not_downloaded_again(s3, cache):
    def read():
        found = load_dataset(
            "csv", data_files=f"{s3.url}/*/*.csv", storage_options=s3.storage_options
        )
        return found["train"][:]

    for folder in ("k=a", "k=b c"):
        Dataset.from_dict({"n": [1]}).to_csv(f"{s3.url}/{folder}/0.csv")
    assert read() == {"n": [1, 1], "k": ["a", "b c"]}
    before = copies(cache)
    assert load_dataset(s3.url, split="train")[:] == read()
    assert copies(cache) == before != {}
    s3.client.pipe(f"{s3.url}/k=a/0.csv", b"n\n2\n")  # the same size, within the same second
    assert read()["n"] == [2, 1]


def test_saved_folders_open_in_both_libraries(s3, cache):
    import datasets

    options = {"storage_options": s3.storage_options}
    for values in ([1, 2], [3, 4]):
        splits = DatasetDict(train=Dataset.from_dict({"n": values}))
        splits.save_to_disk(f"{s3.url}/ours/", num_shards={"train": 2}, **options)
        assert load_from_disk(f"{s3.url}/ours", **options)["train"]["n"] == values
    assert len(s3.client.find(s3.url)) == 5
    datasets.load_from_disk(f"{s3.url}/ours", **options).save_to_disk(f"{s3.url}/theirs", **options)
    assert DatasetDict.load_from_disk(f"{s3.url}/theirs/", **options)["train"]["n"] == [3, 4]
    with pytest.raises(FileNotFoundError, match="absent"):
        load_from_disk(f"{s3.url}/absent", **options)


def test_a_file_that_is_sent_in_parts(s3, cache):
    blob = os.urandom(1 << 20)
    options = {"storage_options": s3.storage_options}
    rows = Dataset.from_dict({"b": [blob] * 110})
    rows.to_parquet(
        url := f"{s3.url}/a.parquet", use_dictionary=False, compression="none", **options
    )
    assert "-" in s3.client.info(url)["ETag"]
    assert Dataset.from_parquet(url, **options)[-1] == {"b": blob}


def test_storage_options_come_before_the_environment(s3, cache):
    wrong = {**s3.storage_options, "key": "somebody-else", "secret": "a-wrong-secret"}
    s3.client.pipe(url := f"{s3.url}/a.csv", b"n\n1\n")
    for call in (Dataset.from_csv, load_from_disk, Dataset.from_dict({"n": [2]}).to_csv):
        with pytest.raises(PermissionError, match=r"a\.csv") as caught:
            call(url, storage_options=wrong)
        assert "a-wrong-secret" not in str(caught.value)
    assert Dataset.from_csv(url)["n"] == [1]
