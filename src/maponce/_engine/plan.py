"""One call on one dataset, with its keys worked out."""

from dataclasses import replace
from typing import Any

from maponce._config import remote_settings
from maponce._digest import HASH_EPOCH, digest_of, random_digest
from maponce._engine import tuning
from maponce._engine.linked_files import linked_files_stamp
from maponce._engine.reuse import linked
from maponce._engine.spec import Job, Options, Spec
from maponce._frozen import frozen
from maponce._identity import Identity, digest_of_value
from maponce._observe.randomness import reaches_randomness
from maponce._platform import cached_property
from maponce._results.validity import Demands, Lookup, look_up
from maponce._store.layout import Cache
from maponce._store.step import Step, temporary_cache
from maponce._view.formats import Format
from maponce._view.subject import LineageStep, Subject, lineage_record
from maponce._view.table import Table


@frozen
class Plan:
    subject: Subject
    spec: Spec
    options: Options
    identity: Identity
    is_cacheable: bool
    carried_state: str = ""  # names the earlier splits that have changed the function's state

    @cached_property
    def table(self) -> Table:
        table, spec = self.subject.table, self.spec
        if spec.batched and spec.drop_last_batch and spec.batch_size:
            return table.take(range(len(table) - len(table) % spec.batch_size))
        return table

    @cached_property
    def arguments(self) -> dict[str, str]:
        """A digest of each argument that affects the rows."""
        format = self.subject.format
        options = {} if format.transform else dict(format.options)
        found: dict[str, Any] = {
            **self.spec.as_key(self.table),
            "format": [format.type, options and digest_of_value(options)],
            "new_fingerprint": self.options.new_fingerprint,
            "reuse_from": self.options.reuse_from,
        }
        return {name: digest_of(value) for name, value in found.items()}

    @cached_property
    def step(self) -> Step:
        if not self.is_cacheable:
            return Step(temporary_cache(), random_digest())
        function = self.options.new_fingerprint or self.identity.digest
        return Step(self.subject.cache, digest_of(HASH_EPOCH, function, self.arguments))

    @cached_property
    def fingerprint(self) -> str:
        chained = digest_of(self.subject.fingerprint, self.step.key, self.carried_state)
        return self.options.new_fingerprint or chained

    @cached_property
    def input_key(self) -> str:
        """The stamp is essential: a run holds only its own columns, which fit these rows alone."""
        media = linked_files_stamp(self.table) if self.is_cacheable else ""
        return digest_of(self.fingerprint, self.table.stamp, media, self.carried_state)

    @cached_property
    def lineage(self) -> tuple[LineageStep, ...]:
        own = LineageStep(
            self.fingerprint, self.spec.operation, self.identity.name, self.options.reuse_from
        )
        return (*self.subject.lineage, own)

    @property
    def run_record(self) -> dict[str, Any]:
        return {
            "fingerprint": self.fingerprint,
            "lineage": lineage_record(self.lineage),
            "input_stamp": self.table.stamp,
            "input_rows": len(self.table),
        }

    @property
    def workers(self) -> int | None:
        """How many copies of the function's state there would be; None if the caller's is used."""
        if self.options.executor is not None:
            return int(self.options.executor.num_workers or self.options.num_proc or 0)
        return self.options.num_proc

    @property
    def is_kept(self) -> bool:
        return self.is_cacheable and not self.options.keep_in_memory

    @cached_property
    def output_step(self) -> Step:
        """Where a miss is computed."""
        return self.step if self.is_kept else Step(temporary_cache(), self.step.key)

    @property
    def title(self) -> str:
        return self.options.desc or f"{self.spec.operation}({self.identity.name})"

    @property
    def independent_rows(self) -> bool:
        return self.options.independent_rows or self.identity.independent_rows

    @property
    def most_failed(self) -> float:
        policy = self.options.policy
        return policy.most_failed_rows(len(self.table)) if policy.is_tolerant else 0

    @property
    def demands(self) -> Demands:
        return Demands(
            self.workers,
            keeps_random_rows=not self.subject.from_memory,
            independent_rows=self.independent_rows,
            most_failed=0 if self.options.policy.retry_failed else self.most_failed,
        )

    def look_up(self) -> Lookup:
        return look_up(self.step, self.input_key, self.demands) if self.is_cacheable else Lookup()

    @cached_property
    def job(self) -> Job:
        format = self.subject.format
        cache: Cache = self.output_step.cache
        is_random = reaches_randomness(self.identity.footprint)
        return Job(
            self.spec,
            self.table,
            Format(format.type, options={} if format.transform else format.options),
            cache,
            # Equal values in the columns read are no reason to share a sample, nor to trust a name.
            keys_whole_rows=is_random or self.options.new_fingerprint is not None,
            window_rows=self.options.writer_batch_size or tuning.MOST_WINDOW_ROWS,
            independent_rows=self.independent_rows,
            hides_folders=remote_settings() is not None
            and linked.hides_folders(self.table, format, self.identity.footprint),
            is_random=is_random,
            is_named=self.options.new_fingerprint is not None,
            policy=self.options.policy,
        )

    def for_side_effects(self) -> "Plan":
        return replace(self, is_cacheable=False, options=replace(self.options, reuse_from=None))
