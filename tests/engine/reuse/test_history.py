"""After any history, a result equals a cold serial run and plain Python, and no row ran twice."""

import json
import os
import shutil
import tempfile
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from kit import calls, exactly, saw, set_switch, switch, write_rows

import maponce
from maponce._store import gc
from maponce._store.layout import Cache

TEXTS = st.sampled_from(["", "a", "bb", "Ccc", "dddd", "a"])
NEW_ROWS = st.lists(TEXTS, min_size=1, max_size=7)
BATCH = 3


def stumble(number):
    saw(number)
    if switch(f"stumble{number % 5}"):
        raise ConnectionError


def score(row):
    stumble(row["id"])
    size = len(row["text"])
    update = {"score": [None, 1, 2.5, 3, "long"][size]}
    return {**update, "text": row["text"].lower()} if size == 3 else update


def annotate(row):
    """The costly step. Each call leaves a trace of all that its answer depends on."""
    stumble(-1 - row["id"])
    note = Path(row["path"]).read_text()
    with open("annotated.log", "a") as log:
        log.write(json.dumps([row["id"], row["text"], note]) + "\n")
    found = {"words": list(row["text"][1:]), "note": note or None}
    return {**found, "long": True} if len(row["text"]) > 2 else found


def annotations():
    """The calls of `annotate` since the last time that this was asked."""
    log = Path("annotated.log")
    lines = log.read_text().splitlines() if log.exists() else []
    log.write_text("")
    return Counter(tuple(json.loads(line)) for line in lines)


VIEWS = {
    "shuffle": lambda ds, seed: ds.shuffle(seed=seed),
    "sample": lambda ds, seed: ds.shuffle(seed=seed).take(max(1, len(ds) * 2 // 3)),
    "merge": lambda ds, seed: maponce.concatenate_datasets([ds.take(min(seed + 1, len(ds))), ds]),
    "deduplicate": lambda ds, seed: ds.drop_duplicates("text"),
}


def viewed(cache, views):
    source = maponce.load_dataset("json", data_files="rows.jsonl", split="train", cache_dir=cache)
    for name, seed in views:
        source = VIEWS[name](source, seed)
    return source


def is_kept(row):
    stumble(row["id"])
    return row["text"] != "bb"


def pack(batch, indices):
    stumble(batch["id"][0])
    return {"ids": [batch["id"]], "first": [indices[0]], "texts": ["|".join(batch["text"])]}


def pipeline(cache, views, **options):
    kept = (
        viewed(cache, views)
        .map(annotate, **options)
        .map(score, **options)
        .filter(is_kept, **options)
    )
    return kept, kept.map(
        pack,
        with_indices=True,
        batched=True,
        batch_size=BATCH,
        remove_columns=kept.column_names,
        **options,
    )


def in_plain_python(rows):
    answers = list(map(annotate, rows))
    names = dict.fromkeys(name for answer in answers for name in answer)
    rows = [{**row, **{n: a.get(n) for n in names}} for row, a in zip(rows, answers, strict=True)]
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
        self.rows, self.made, self.views, self.edits = [], 0, [], 0
        self.answered = Counter()  # how many answers the cache has to each question
        annotations()
        self.insert(0, ["a", "", "bb", "a"])

    def teardown(self):
        shutil.rmtree(self.folder)

    @rule(place=st.integers(0, 40), texts=NEW_ROWS)
    def insert(self, place, texts):
        for number, text in enumerate(texts, self.made):
            path = self.folder / f"{number}.txt"
            path.write_text("")
            self.rows.insert(place, {"id": number, "text": text, "path": str(path)})
        self.made += len(texts)

    @rule(views=st.lists(st.tuples(st.sampled_from(sorted(VIEWS)), st.integers(0, 3)), max_size=2))
    def choose_views(self, views):
        self.views = views

    @rule(place=st.integers(0, 40))
    def edit_named_file(self, place):
        self.edits += 1
        Path(self.rows[place % len(self.rows)]["path"]).write_text(f"edit {self.edits}")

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
        self.answered.clear()

    @rule(place=st.integers(0, 99), share=st.sampled_from([0, 0.6, 0.95]))
    def damage(self, place, share):
        kinds = (".arrow", ".json", ".keys")
        if files := sorted(file for file in self.folder.glob("warm/**/*") if file.suffix in kinds):
            self.answered.clear()
            file = files[place % len(files)]
            os.truncate(file, int(file.stat().st_size * share))

    @rule(at=st.integers(0, 4), num_proc=st.sampled_from([None, 2]))
    def interrupt(self, at, num_proc):
        write_rows(self.rows)
        set_switch(f"stumble{at}")
        with suppress(ConnectionError):
            pipeline(self.folder / "warm", self.views, num_proc=num_proc, writer_batch_size=2)
        set_switch(f"stumble{at}", False)
        self.assert_none_ran_twice()

    @rule(at=st.integers(0, 4), on_error=st.sampled_from(["skip", "null"]))
    def set_failures_aside(self, at, on_error):
        write_rows(self.rows)
        source = viewed(self.folder / "warm", self.views)
        set_switch(f"stumble{at}")
        with warnings.catch_warnings(action="ignore"):
            result = source.map(annotate, on_error=on_error, max_concurrency=at or None)
        set_switch(f"stumble{at}", False)
        failed = set(result.failures()["row"])
        assert all((-1 - source[row]["id"]) % 5 == at for row in failed)
        kept = [
            row for at, row in enumerate(source["id"]) if on_error == "null" or at not in failed
        ]
        assert list(result["id"]) == kept
        self.assert_none_ran_twice()

    def assert_none_ran_twice(self):
        """A row that stands twice in one input needs two answers, and no more."""
        source = viewed(self.folder / "warm", self.views)
        asked = Counter((row["id"], row["text"], Path(row["path"]).read_text()) for row in source)
        ran = annotations()
        assert ran - (asked - self.answered) == Counter()
        self.answered += ran

    @rule(num_proc=st.sampled_from([None, None, 2, 3]), window=st.sampled_from([1, 2, 1000]))
    def check(self, num_proc, window):
        write_rows(self.rows)
        options = {"num_proc": num_proc, "writer_batch_size": window}
        warm = pipeline(self.folder / "warm", self.views, **options)
        self.assert_none_ran_twice()
        cold = pipeline(self.folder / "cold", self.views, keep_in_memory=True)
        plain = in_plain_python(list(viewed(self.folder / "cold", self.views)))
        assert [exactly(list(ds)) for ds in warm] == [exactly(list(ds)) for ds in cold]
        assert [exactly(list(ds)) for ds in warm] == list(map(exactly, plain))
        assert [ds.features for ds in warm] == [ds.features for ds in cold]
        calls(), annotations()
        pipeline(self.folder / "warm", self.views)
        assert calls() == []


@pytest.fixture(autouse=True)
def quiet(tiny_pieces, monkeypatch):
    monkeypatch.setenv("MAPONCE_DISABLE_PROGRESS_BARS", "1")


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=settings().max_examples // 10, stateful_step_count=25)
