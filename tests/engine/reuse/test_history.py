"""After any history, a result equals a cold serial run and plain Python."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from kit import calls, exactly, saw, set_switch, switch, write_rows

import maponce
from maponce._engine import tuning
from maponce._store import gc
from maponce._store.layout import Cache

TEXTS = st.sampled_from(["", "a", "bb", "Ccc", "dddd", "a"])
NEW_ROWS = st.lists(TEXTS, min_size=1, max_size=7)
BATCH = 3


def stumble(number):
    saw(number)
    if switch(f"stumble-{number % 5}"):
        raise ConnectionError


def score(row):
    stumble(row["id"])
    size = len(row["text"])
    update = {"score": [None, 1, 2.5, 3, "long"][size]}
    return {**update, "text": row["text"].lower()} if size == 3 else update


def is_kept(row):
    stumble(row["id"])
    return row["text"] != "bb"


def pack(batch, indices):
    stumble(batch["id"][0])
    return {"ids": [batch["id"]], "first": [indices[0]], "texts": ["|".join(batch["text"])]}


def pipeline(cache, **options):
    source = maponce.load_dataset("json", data_files="rows.jsonl", split="train", cache_dir=cache)
    kept = source.map(score, **options).filter(is_kept, **options)
    return kept, kept.map(
        pack,
        with_indices=True,
        batched=True,
        batch_size=BATCH,
        remove_columns=kept.column_names,
        **options,
    )


def in_plain_python(rows):
    scored = [{**row, **score(row)} for row in rows]
    if {type(row["score"]) for row in scored} - {type(None)} == {int, float}:
        scored = [{**row, "score": row["score"] and float(row["score"])} for row in scored]
    kept = list(filter(is_kept, scored))
    batches = [
        ({k: [r[k] for r in kept[at : at + BATCH]] for k in ("id", "text")}, [at])
        for at in range(0, len(kept), BATCH)
    ]
    return kept, [{name: values[0] for name, values in pack(*batch).items()} for batch in batches]


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir="."))
        self.rows, self.made = [], 0
        self.insert(0, ["a", "", "bb", "a"])

    def teardown(self):
        shutil.rmtree(self.folder)

    @rule(place=st.integers(0, 40), texts=NEW_ROWS)
    def insert(self, place, texts):
        self.rows[place:place] = [
            {"id": self.made + n, "text": text} for n, text in enumerate(texts)
        ]
        self.made += len(texts)

    @rule(texts=NEW_ROWS)
    def append(self, texts):
        self.insert(len(self.rows), texts)

    @precondition(lambda self: len(self.rows) > 3)
    @rule(place=st.integers(0, 40), count=st.integers(1, 3))
    def delete(self, place, count):
        place %= len(self.rows)
        self.rows[place : place + count] = []

    @rule(place=st.integers(0, 40), text=TEXTS)
    def edit(self, place, text):
        self.rows[place % len(self.rows)]["text"] = text

    @rule(size=st.sampled_from([0, 5_000, 30_000]))
    def collect_garbage(self, size):
        gc.collect(Cache(self.folder.absolute() / "warm"), max_bytes=size)

    @rule(place=st.integers(0, 99), share=st.sampled_from([0, 0.6, 0.95]))
    def damage(self, place, share):
        if files := sorted(
            [*self.folder.glob("warm/**/*.arrow"), *self.folder.glob("warm/**/*.json")]
        ):
            file = files[place % len(files)]
            os.truncate(file, int(file.stat().st_size * share))

    @rule(at=st.integers(0, 4), num_proc=st.sampled_from([None, 2]))
    def interrupt(self, at, num_proc):
        write_rows(self.rows)
        set_switch(f"stumble-{at}")
        with suppress(ConnectionError):
            pipeline(self.folder / "warm", num_proc=num_proc, writer_batch_size=2)
        set_switch(f"stumble-{at}", False)

    @rule(num_proc=st.sampled_from([None, None, 2, 3]), window=st.sampled_from([1, 2, 1000]))
    def check(self, num_proc, window):
        write_rows(self.rows)
        warm = pipeline(self.folder / "warm", num_proc=num_proc, writer_batch_size=window)
        cold = pipeline(self.folder / "cold", keep_in_memory=True)
        assert [exactly(list(ds)) for ds in warm] == [exactly(list(ds)) for ds in cold]
        assert [exactly(list(ds)) for ds in warm] == list(map(exactly, in_plain_python(self.rows)))
        assert [ds.features for ds in warm] == [ds.features for ds in cold]
        calls()
        pipeline(self.folder / "warm")
        assert calls() == []


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(tuning, "PIECE_SECONDS", 0)
    monkeypatch.setenv("MAPONCE_DISABLE_PROGRESS_BARS", "1")


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=settings().max_examples // 10, stateful_step_count=25)
