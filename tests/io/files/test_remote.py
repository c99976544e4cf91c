import os
import shutil
import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import maponce
from maponce import Dataset, DatasetDict, load_dataset, load_from_disk
from maponce.exceptions import DatasetGenerationError

fsspec = pytest.importorskip("fsspec")


@pytest.fixture
def store(cache, monkeypatch):
    """A folder in fsspec's memory, which notes what is downloaded from it."""
    system = fsspec.filesystem("memory", skip_instance_cache=True)
    system.url, system.fetched = f"memory://{uuid.uuid4().hex}", []
    get_file = type(system).get_file

    def noting(self, path, *args, **options):
        system.fetched.append(os.path.basename(path))
        return get_file(self, path, *args, **options)

    monkeypatch.setattr(type(system), "get_file", noting)
    return system


@pytest.fixture
def web(cache, monkeypatch):
    """Serves the folder `site`, and refuses what lies in `private`."""
    pytest.importorskip("aiohttp")

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            server.fetched += [self.path] * (self.command == "GET")
            return self.send_error(403) if "private" in self.path else super().send_head()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("site").mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory="site"))
    server.url, server.fetched = f"http://127.0.0.1:{server.server_port}", []
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    with server:
        yield server
        server.shutdown()


def numbers(*values):
    return Dataset.from_dict({"n": list(values)})


@pytest.mark.parametrize("name", ["a.csv", "a.json.gz", "a.csv.zip", "a.parquet"])
def test_exports_come_back(store, name):
    kind, url = name.split(".")[1], f"{store.url}/new/{name}"
    size = getattr(numbers(1, 2), f"to_{kind}")(url, storage_options={})
    assert store.size(url) == size
    assert getattr(Dataset, f"from_{kind}")(url)["n"] == [1, 2]


def test_only_what_changed_is_downloaded(store):
    def read():
        store.fetched.clear()
        splits = load_dataset(store.url)
        return {name: split["n"] for name, split in splits.items()}, sorted(store.fetched)

    store.pipe({f"{store.url}/{name}": b"n\n1\n" for name in ("train.csv", "test.csv", "._a.csv")})
    assert read() == ({"train": [1], "test": [1]}, ["test.csv", "train.csv"])
    assert read() == ({"train": [1], "test": [1]}, [])
    store.pipe(f"{store.url}/test.csv", b"n\n2\n")
    assert read() == ({"train": [1], "test": [2]}, ["test.csv"])


def test_a_download_can_be_forced(store):
    store.pipe(f"{store.url}/a.csv", b"n\n1\n")
    load_dataset(store.url), load_dataset(store.url, download_mode="force_redownload")
    assert store.fetched == ["a.csv"] * 2


def test_patterns_and_partitions(store):
    store.pipe({f"{store.url}/{name}.csv": b"n\n1\n" for name in ("k=a/0", "k=b/0", ".k=c/0")})
    for where in ({"data_files": f"{store.url}/**.csv"}, {"data_dir": store.url}):
        assert load_dataset("csv", split="train", **where)[:] == {"n": [1, 1], "k": ["a", "b"]}
    with pytest.raises(FileNotFoundError, match="absent"):
        load_dataset("csv", data_files=f"{store.url}/absent*")


def test_an_image_folder_keeps_its_paths_as_it_grows(store):
    def paths():
        loaded = load_dataset("imagefolder", data_dir=store.url, split="train")
        assert loaded.features["label"].names == ["cat", "owl"]
        return [row["image"]["path"] for row in loaded.to_list()]

    store.pipe({f"{store.url}/cat/1.png": b"1", f"{store.url}/owl/2.png": b"2"})
    before = paths()
    store.pipe(f"{store.url}/owl/3.png", b"3")
    assert paths()[:2] == before
    assert [Path(path).read_text() for path in paths()] == ["1", "2", "3"]
    assert sorted(store.fetched) == ["1.png", "2.png", "3.png"]


def test_saving_again_replaces_the_dataset_and_nothing_else(store):
    store.pipe(f"{store.url}/notes.txt", b"mine")
    numbers(0).save_to_disk(store.url)
    for values in ([1, 2], [3, 4]):
        DatasetDict(a=numbers(*values)).save_to_disk(store.url, num_shards={"a": 2})
        assert load_from_disk(store.url)["a"]["n"] == load_dataset(store.url)["a"]["n"] == values
    assert (len(store.fetched), len(store.find(store.url))) == (4, 6)
    assert pytest.importorskip("datasets").load_from_disk(store.url)["a"][:] == {"n": [3, 4]}
    load_from_disk(store.url)["a"].save_to_disk(store.url)
    assert (Dataset.load_from_disk(store.url)["n"], len(store.find(store.url))) == ([3, 4], 4)


def test_a_failed_save_leaves_the_earlier_copy(store):
    DatasetDict(a=numbers(1)).save_to_disk(store.url)
    before = store.find(store.url)
    gone = Dataset.from_dict({"i": ["gone.png"]}).cast_column("i", maponce.Image())
    with pytest.raises(FileNotFoundError, match=r"gone\.png"):
        DatasetDict(a=numbers(2), b=gone).save_to_disk(store.url, num_shards={"b": 1})
    assert (store.find(store.url), load_from_disk(store.url)["a"]["n"]) == (before, [1])


def test_shards_of_two_uploads_are_not_mixed(store):
    numbers(1).save_to_disk(f"{store.url}/a"), numbers(2).save_to_disk(f"{store.url}/b")
    store.cp(*(f"{store.url}/{name}/data-00000-of-00001.arrow" for name in "ba"))
    with pytest.raises(DatasetGenerationError, match="changed after saving"):
        load_from_disk(f"{store.url}/a")


def test_a_copy_that_was_cut_or_cleared_is_made_anew(store, cache):
    numbers(1, 2).save_to_disk(store.url)
    os.truncate(load_from_disk(store.url).cache_files[0]["filename"], 10)
    assert load_from_disk(store.url)["n"] == [1, 2]
    shutil.rmtree(cache)
    assert load_from_disk(store.url)["n"] == [1, 2]


def test_the_web(web, cache):
    def read(signature):
        return Dataset.from_csv(f"{web.url}/a.csv?X-Amz-Signature={signature}")["n"]

    Path("site/a.csv").write_text("n\n1\n")
    assert (read("secret-one"), read("secret-two"), len(web.fetched)) == ([1], [1], 1)
    Path("site/a.csv").write_text("n\n2\n")  # of the same size, and at once
    assert read("secret-one") == [2]
    for path in cache.rglob("*"):
        assert b"secret-" not in os.fsencode(path) + (path.read_bytes() if path.is_file() else b"")


def test_urls_that_differ_only_in_their_keys_are_two_files(web):
    Path("site/a.csv").write_text("n\n1\n")
    os.utime("site/a.csv", (0, 0))
    paths = [f"/a.csv?access_token={key}" for key in ("first-key", "second-key")]
    Dataset.from_csv([web.url + path for path in paths])
    assert sorted(web.fetched) == paths


def test_a_refusal_is_not_called_an_absence(web):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        Dataset.from_csv(f"{web.url}/absent.csv")
    with pytest.raises(OSError, match="403") as caught:
        Dataset.from_csv(f"{web.url}/private/a.csv?X-Amz-Signature=secret-one")
    assert "secret-one" not in str(caught.value)
