import gc
import os
import pickle
import shutil
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from kit import calls, load, measure, measured, on_disk, own_files, records, run, write_rows
from PIL import Image

import maponce
from maponce._store import locks
from maponce._store.layout import Cache
from maponce.exceptions import MaponceWarning

MEGABYTE = 10**6


def megabyte(source, version):
    """A result of about 1 MB, on 20 rows."""
    return source.map(lambda row: {"blob": bytes([version]) * 50_000})


def folder_of(result, source):
    return own_files(result, source)[0].parent


def du(folder):
    output = subprocess.run(["du", "-sk", folder], capture_output=True, text=True, check=True)
    return 1024 * int(output.stdout.split()[0])


def test_the_limit_evicts_the_least_recently_used(monkeypatch, cache):
    monkeypatch.setenv("MAPONCE_MAX_SIZE", "3.7MB")
    source, folders = on_disk(), []
    for version in (0, 1, 2, 0, 3):
        folders.append(folder_of(megabyte(source, version), source))
        gc.collect()
        time.sleep(0.02)
    assert [folder.exists() for folder in folders] == [True, False, True, True, True]
    assert du(cache) <= 3.7 * MEGABYTE


def test_the_limit_spares_what_is_in_use_and_says_so_once(monkeypatch):
    monkeypatch.setenv("MAPONCE_MAX_SIZE", "1.5MB")
    source = on_disk()
    with pytest.warns(MaponceWarning, match="MAPONCE_MAX_SIZE") as caught:
        results = [megabyte(source, version) for version in range(3)]
    assert len(caught) == 1
    assert [result[19]["blob"][0] for result in results] == [0, 1, 2]


def test_loaded_files_count_against_the_limit(monkeypatch, cache):
    monkeypatch.setenv("MAPONCE_MAX_SIZE", "2.5MB")
    for version in "abcde":
        write_rows([{"text": version * MEGABYTE}])
        assert load()[0]["text"][0] == version
        gc.collect()
    assert du(cache) <= 2.5 * MEGABYTE


def test_a_bad_limit_names_its_variable(monkeypatch):
    monkeypatch.setenv("MAPONCE_MAX_SIZE", "lots")
    with pytest.raises(ValueError, match="MAPONCE_MAX_SIZE"):
        on_disk()


def test_sizes_are_those_of_du_though_shards_are_shared(command, cache):
    megabyte(on_disk(), 1)
    megabyte(on_disk(21), 1)
    report = command("ls", "--json")
    assert report["bytes"] == du(cache / "v1")
    assert report["bytes"] < 1.5 * MEGABYTE < sum(entry["bytes"] for entry in report["runs"])


def test_gc_takes_unpacked_archives_once_nobody_uses_them(command, cache):
    with zipfile.ZipFile("pictures.zip", "w") as archive:
        Image.new("L", (2, 2)).save("a.png")
        archive.write("a.png")
    script = """
        ds = maponce.load_dataset("imagefolder", data_files="pictures.zip", split="train")
        from maponce._cli import main
        main(["gc", "--max-size", "0"])
        print(list(ds[0]["image"].size))
    """
    assert run(script) == [2, 2]
    assert len(list(cache.glob("extracted/*/a.png"))) == 1
    assert len(command("gc", "--max-size", "0", "--json")["removed"]) == 1
    assert os.listdir(cache / "extracted") == []


def test_gc_takes_named_files_once_nobody_uses_them(command, cache):
    script = """
        ds = on_disk()
        path = ds._get_cache_file_path("0123")
        ds.map(measure, cache_file_name=path)
        from maponce._cli import main
        main(["gc", "--max-size", "0"])
        print(json.dumps(os.path.exists(path)))
    """
    assert run(script)
    (cache / "named" / "mine.txt").write_text("not maponce's")
    command("gc", "--older-than", "0")
    assert os.listdir(cache / "named") == ["mine.txt"]


def test_gc_spares_a_dataset_that_was_made_again_after_the_folder_was_cleared(command, cache):
    old = [on_disk().map(measure)]  # in a list, since the frame may keep a copy of its variables
    shutil.rmtree(cache)
    new = load().map(measure)
    old.clear()
    gc.collect()
    script = "from maponce._cli import main; main(['gc', '--max-size', '0']); print(1)"
    run(script)
    assert list(new) == measured(records(20))
    del new
    assert len(command("gc", "--max-size", "0", "--json")["removed"]) == 2


def test_a_process_whose_lock_file_was_removed_is_not_taken_for_dead(cache):
    result = on_disk().map(measure)
    shutil.rmtree(cache / "v1" / "owners")
    run("from maponce._cli import main; main(['gc', '--max-size', '0']); print(1)")
    assert list(result) == measured(records(20))


def test_an_unpickled_dataset_is_in_use(command):
    pickled = pickle.dumps(on_disk().map(measure))
    gc.collect()
    copy = pickle.loads(pickled)
    assert command("gc", "--max-size", "0", "--json")["removed"] == []
    assert list(copy) == measured(records(20))


def test_the_pin_of_another_host_holds_for_a_week(command, cache):
    source = on_disk()
    pin = folder_of(source.map(measure), source) / "00000000.1.00000000.pin"
    pin.touch()
    assert locks.is_alive(Cache(cache), pin.stem) is None
    command("gc", "--max-size", "0")
    assert pin.exists()
    os.utime(pin, (time.time() - 8 * 86400,) * 2)
    command("gc", "--max-size", "0")
    assert not pin.parent.exists()


@pytest.mark.parametrize("url", ["s3://team/cache", "gs://team", Path("abfs://team/cache")])
def test_a_url_is_refused_as_the_cache_folder(url, monkeypatch):
    write_rows(records(1))
    with pytest.raises(ValueError, match="MAPONCE_REMOTE"):
        maponce.load_dataset("json", data_files="rows.jsonl", cache_dir=url)
    monkeypatch.setenv("MAPONCE_CACHE_DIR", str(url))
    with pytest.raises(ValueError, match="MAPONCE_REMOTE"):
        maponce.Dataset.from_dict({"id": [1]}).map(measure)
    assert (os.listdir(), calls()) == (["rows.jsonl"], [])
