"""The record of a finished run."""

import dataclasses
from dataclasses import field
from typing import Any, NamedTuple, Self

from maponce._arrow.schema import Features
from maponce._frozen import frozen
from maponce._store.records import Record


class ShardEntry(NamedTuple):
    name: str
    start: int  # the input rows that it covers
    stop: int
    rows: int  # the rows that it holds
    size: int
    checksum: str


@frozen
class Manifest:
    shards: list[ShardEntry]
    features: Features  # of the columns in the shards
    columns: list[str]  # of the result; those that the shards lack come from the input
    rows: int  # of the result
    files: dict[str, str | None] = field(default_factory=dict)  # outside inputs; None if absent
    dependencies: dict[str, str] = field(default_factory=dict)
    state: list[str] = field(default_factory=list)  # the user's objects that the run changed
    workers: int | None = None  # how many copies of that state there were
    drew_random: str | None = None
    reused: int | None = None  # input rows that other runs lent; None if that was not recorded
    regrouped: bool = False  # it holds only for a function whose rows are independent
    names_files: bool = False  # the ledgers list files that single rows depend on
    failed: int = 0  # input rows that have no answer
    failures: str | None = None  # the file that lists them

    @property
    def requires(self) -> list[str]:
        needs = {
            "failures": self.failed,
            "regrouped": self.regrouped,
            "row-files": self.names_files,
        }
        return [name for name, is_needed in needs.items() if is_needed]

    def to_record(self) -> Record:
        shards = [shard._asdict() for shard in self.shards]
        return {**vars(self), "shards": shards, "features": self.features.to_dict()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        names = [entry.name for entry in dataclasses.fields(cls)]
        known: dict[str, Any] = {name: record[name] for name in names if name in record}
        known["features"] = Features(record["features"])
        known["shards"] = [
            ShardEntry(*(shard[key] for key in ShardEntry._fields)) for shard in record["shards"]
        ]
        return cls(**known)
