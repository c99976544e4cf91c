import gc
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from kit import calls, load, measure, measured, on_disk, own_files, records

from maponce import Dataset
from maponce._cli import main


def is_long(row):
    return row["size"] > 5


def fail_late(row):
    return {"x": 1 / (row["id"] - 8)}


def test_ls_shows_a_tree_with_unfinished_runs(command):
    kept = on_disk().shuffle(seed=0).map(measure).filter(is_long)
    with pytest.raises(ZeroDivisionError):
        load().map(fail_late)
    text = command("ls")
    for line in (
        "\n  shuffle()",
        "\n    map(measure)",
        "\n      filter(is_long)",
        "unfinished (8 of 20 rows)",
    ):
        assert line in text
    runs = {run["name"]: run for run in command("ls", "--json")["runs"]}
    assert (runs["is_long"]["rows"], runs["is_long"]["fingerprint"]) == (
        len(kept),
        kept._fingerprint,
    )
    assert runs["is_long"]["parent"] == runs["measure"]["fingerprint"]
    assert (runs["fail_late"]["status"], runs["fail_late"]["rows"]) == ("unfinished", 8)


def test_an_empty_cache_is_not_an_error_and_is_not_created(command, cache):
    assert command("ls", "--json")["runs"] == command("gc", "--json")["removed"] == []
    assert "no damage" in command("verify")
    assert not cache.exists()
    assert "error" in command("ls", "--json", "--cache-dir", "typo", status=1)


def test_show_prints_lineage_schema_and_rows_as_text(command):
    result = Dataset.from_dict({"id": [1, 2]}).map(
        lambda row: {"a\x1b[2J": "\x1b[31mred\x07", "b": b"\xff", "c": float("nan")}
    )
    text = command("show", result._fingerprint[:8], "--rows", "1")
    assert "\x1b" not in text
    for part in (
        "from_dict()",
        r"a\x1b[2J: Value('string')",
        "id: from the input",
        r"\x1b[31mred\x07",
    ):
        assert part in text
    assert "row 1" not in text
    data = command("show", result._fingerprint, "--json")
    assert data["first_rows"][1] == {"a\x1b[2J": "\x1b[31mred\x07", "b": "b'\\xff'", "c": "NaN"}
    command("show", "unheard-of", status=1)


def test_why_gives_the_whole_account(command):
    command("why", status=1)

    def scale(row, factor, offset):
        return {"x": row["id"] * factor + offset}

    on_disk().map(scale, fn_kwargs={"factor": 1, "offset": 1})
    assert "no earlier run" in command("why")
    time.sleep(0.02)
    load().map(scale, fn_kwargs={"factor": 2, "offset": 2})
    reasons = " ".join(command("why", "scale", "--json")["reasons"])
    assert "factor" in reasons
    assert "offset" in reasons


def test_gc_by_age_and_by_size_takes_the_least_recently_used(command):
    source = on_disk()
    folders = [own_files(source.map(lambda r, n=n: {"x": n}), source)[0].parent for n in range(3)]
    gc.collect()
    for folder, days in zip(folders, (5, 40, 1), strict=True):
        os.utime(folder, (time.time() - days * 86400,) * 2)
    assert len(command("gc", "--older-than", "30d", "--dry-run", "--json")["removed"]) == 1
    assert all(folder.exists() for folder in folders)
    report = command("gc", "--older-than", "30d", "--json")
    assert [folder.exists() for folder in folders] == [True, False, True]
    command("gc", "--max-size", str(report["kept_bytes"] - 1))
    assert [folder.exists() for folder in folders] == [False, False, True]


def test_gc_spares_what_is_in_use_and_what_is_not_ours(command, cache):
    source = on_disk()
    kept, dropped = source.map(measure), own_files(source.map(lambda row: {"x": 1}), source)[0]
    strangers = [
        dropped.with_name("cache-0123456789abcdef.arrow"),
        cache / "v1" / "steps" / "notes.txt",
        cache / "mine",
    ]
    for stranger in strangers:
        stranger.write_text("not maponce's")
    assert len(command("gc", "--max-size", "0", "--json")["in_use"]) == 2
    assert list(kept) == measured(records(20))
    assert not dropped.exists()
    assert all(stranger.exists() for stranger in strangers)


def test_gc_removes_replaced_results_unasked(command):
    source = on_disk()
    (old,) = own_files(source.map(measure), source)
    (new,) = own_files(source.map(measure, load_from_cache_file=False), source)
    command("gc")
    assert (old.exists(), new.exists()) == (False, True)


def test_verify_finds_damage_and_repair_keeps_the_rest(command, tiny_pieces):
    source = on_disk(12)
    (file,) = own_files(source.map(measure, writer_batch_size=4), source)
    assert command("verify", "--json")["damaged"] == []
    os.truncate(file, file.stat().st_size - 20)
    assert [entry["path"] for entry in command("verify", "--json", status=1)["damaged"]] == [
        str(file)
    ]
    assert "repaired" in command("verify", "--repair")
    command("verify")
    calls()
    assert list(source.map(measure)) == measured(records(12))
    assert calls() == [8, 9, 10, 11]


@pytest.mark.parametrize("name", ["manifest.json", "run.json"])
def test_repairing_metadata_costs_no_rows(command, cache, name):
    on_disk().map(measure)
    for file in cache.rglob(name):
        file.write_text("{")
    command("verify", status=1)
    command("verify", "--repair")
    command("verify")
    calls()
    assert (list(load().map(measure)), calls()) == (measured(records(20)), [])


@pytest.mark.parametrize(
    "arguments", [[], ["gc", "--max-size", "lots"], ["gc", "--older-than", "30"], ["show"]]
)
def test_bad_arguments_exit_with_2(arguments, capsys):
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    assert caught.value.code == 2
    assert "usage" in capsys.readouterr().err


def test_the_installed_command_has_help():
    script = Path(sys.executable).with_name("maponce")
    text = subprocess.run(
        [script, "gc", "--help"], capture_output=True, text=True, check=True
    ).stdout
    assert "--max-size" in text
