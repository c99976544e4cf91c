import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maponce import Features, Value
from maponce._remote import entries
from maponce._remote.blobs import Blob
from maponce._remote.entries import Entry, File, TooNew
from maponce._remote.store import Unusable
from maponce._store.manifest import Manifest, ShardEntry
from maponce._store.origins import SourceNote

KEY = b"the team's key"
SHARD = ShardEntry("cache-f.arrow", 0, 1, 1, 4, "c" * 32)
MANIFEST = Manifest([SHARD], Features({"n": Value("int64")}), ["n"], 1)
FILE = File(0, SHARD.checksum, {}, [], [Blob.of(b"rows")], [])
ENTRY = Entry(
    step_key="a" * 32,
    input_key="b" * 32,
    id=entries.id_of(MANIFEST),
    step_record={},
    run_record={"fingerprint": "f", "lineage": [{"fingerprint": "f", "operation": "map"}]},
    manifest_record=MANIFEST.to_record(),
    files=[FILE],
    failures=[],
    input_digest=None,
    origins=["f"],
    sources=[SourceNote("d" * 32, ["/data/rows.jsonl"], "/data")],
)
SIGNED = ENTRY.pack(ENTRY.name, KEY)


def with_shard(**changes):
    manifest = replace(MANIFEST, shards=[SHARD._replace(**changes)])
    return replace(ENTRY, manifest_record=manifest.to_record())


@pytest.mark.parametrize("key", [KEY, None])
def test_an_entry_reads_back(key):
    assert Entry.unpack(ENTRY.name, SIGNED, key) == ENTRY
    assert KEY not in SIGNED


@pytest.mark.parametrize(("key", "fault"), [(None, "not signed"), (b"other", "another key")])
def test_a_key_admits_only_its_own_signature(key, fault):
    with pytest.raises(Unusable, match=fault):
        Entry.unpack(ENTRY.name, ENTRY.pack(ENTRY.name, key), KEY)


def test_a_signed_entry_cannot_answer_another_question():
    with pytest.raises(Unusable, match="another key"):
        Entry.unpack(entries.result_name(ENTRY.step_key, "e" * 32), SIGNED, KEY)


@given(st.integers(0, len(SIGNED) - 1), st.integers(0, 7))
def test_a_flipped_bit_or_a_cut_is_noticed(position, bit):
    flipped = bytearray(SIGNED)
    flipped[position] ^= 1 << bit
    for raw in (bytes(flipped), SIGNED[:position]):
        with pytest.raises(Unusable):
            Entry.unpack(ENTRY.name, raw, KEY)


def test_a_newer_entry_is_told_from_a_damaged_one():
    envelope = json.loads(SIGNED.partition(b"\n")[2]) | {"requires": ["teleporting"]}
    with pytest.raises(TooNew):
        Entry.unpack(ENTRY.name, b"-\n" + json.dumps(envelope).encode(), None)


@pytest.mark.parametrize(
    "entry",
    [
        replace(ENTRY, step_key="../" + "a" * 29),
        replace(ENTRY, run_record={**ENTRY.run_record, "fingerprint": "../f"}),
        replace(ENTRY, files=[FILE._replace(data=[Blob("../other", 4)])]),
        replace(ENTRY, files=[FILE._replace(first_row="../shard")]),
        replace(ENTRY, files=[]),
        replace(ENTRY, sources=[SourceNote("../note", [], "/")]),
        replace(ENTRY, sources=[SourceNote("d" * 32, [3], "/")]),
        with_shard(checksum="../shard"),
        with_shard(start="../shard"),
        with_shard(size=5),
    ],
)
def test_a_field_that_could_lead_elsewhere_is_refused(entry):
    with pytest.raises(Unusable, match="damaged"):
        Entry.unpack(ENTRY.name, entry.pack(ENTRY.name, None), None)
