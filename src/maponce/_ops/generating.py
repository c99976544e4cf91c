"""`from_generator`: cached by the generator's fingerprint, like a map by its function's."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from maponce._arrow.schema import Features
from maponce._config import is_caching_enabled, remote_settings
from maponce._digest import HASH_EPOCH, digest_of, random_digest
from maponce._engine import notices
from maponce._engine.source import Production, Review
from maponce._engine.spec import Options, Spec
from maponce._engine.transform import Request, Transform
from maponce._frozen import frozen
from maponce._identity import identify
from maponce._observe import Observer
from maponce._observe.memos import running
from maponce._ops import combining, creating
from maponce._ops.chain import begin
from maponce._ops.generated_rows import tables_of
from maponce._results import outside
from maponce._results.validity import look_up
from maponce._store.layout import Cache
from maponce._store.step import Step, temporary_cache
from maponce._view.selection import even_share
from maponce._view.subject import LineageStep, Subject, check_fingerprint

# Reading many files is what generators are for, so far more are watched than for a map.


def from_generator(
    generator: Callable[..., Iterable[Any]],
    kwargs: Mapping[str, Any],
    features: Mapping[str, Any] | None,
    root: Path,
    num_proc: int | None,
    fingerprint: str | None,
) -> Subject:
    if not callable(generator):
        raise TypeError(
            "from_generator takes a function that returns a generator, not the generator itself"
        )
    identity = identify(generator, kwargs, hashed=fingerprint is None)
    declared = None if features is None else Features(features)
    function = (
        identity.digest if fingerprint is None else check_fingerprint(fingerprint, "fingerprint")
    )
    step = Step(
        Cache(root),
        digest_of(HASH_EPOCH, "from_generator", function, declared and declared.to_dict()),
    )
    if fingerprint is None and identity.failure:
        notices.unhashable(identity)
    remote = remote_settings()
    if not is_caching_enabled() or (fingerprint is None and identity.failure):
        step, remote = Step(temporary_cache(), random_digest()), None
    link = LineageStep(fingerprint or step.key, "from_generator", identity.name)
    work = _Work(generator, dict(kwargs), declared, str(step.cache.root), step.key, link)
    count = min(num_proc, _shard_count(kwargs)) if num_proc and num_proc > 1 else 1
    if remote:
        from maponce._engine.sharing import generated

        for shares in dict.fromkeys((1, count)):
            if not (work.is_done(1) or work.is_done(count)):
                generated.fetch(remote, step, _keys_of(shares), link)
    if work.is_done(1):  # what a serial run made is right for any num_proc
        count = 1
    if count > 1 and not work.is_done(count):
        numbers = begin(creating.table_of_columns({"shard": range(count)}), "from_dict", root=root)
        transform = Transform(_generate_shard, {"work": work, "count": count}, cached=False)
        transform.apply([Request(numbers, Spec("map"), Options(num_proc=count, desc=str(link)))])
    table = combining.stack([work.table(index, count) for index in range(count)], mixes=True)
    if remote:
        generated.send(remote, step, _keys_of(count))
    return begin(table, link.operation, link.name, fingerprint=link.fingerprint, root=root)


@frozen
class _Work:
    generator: Callable[..., Iterable[Any]]
    kwargs: dict[str, Any]
    features: Features | None
    root: str
    step_key: str
    link: LineageStep

    @property
    def step(self) -> Step:
        return Step(Cache(Path(self.root)), self.step_key)

    def is_done(self, count: int) -> bool:
        return all(look_up(self.step, key).hit for key in _keys_of(count))

    def table(self, index: int, count: int) -> Any:
        kwargs = {name: _share(value, index, count) for name, value in self.kwargs.items()}
        cache, observers = self.step.cache, []

        def produce() -> Iterator[pa.Table]:
            identity = identify(self.generator, kwargs, hashed=False)
            is_named = self.link.fingerprint != self.step_key
            observers.append(Observer(identity, unwatched=[str(cache.base)], is_named=is_named))
            start = partial(self.generator, **kwargs)
            with running(identity):
                yield from tables_of(start, observers[-1], self.features, self.step.path)

        def review() -> Review:
            files = outside.record_outside(cache, observers[-1].report().files)
            return Review(not outside.changed_outside(cache, files), files)

        return Production(self.step, _keys_of(count)[index], (self.link,), produce, review).table()


def _keys_of(count: int) -> list[str]:
    """The input key of each share, when so many workers share the work."""
    return [digest_of(index, count) for index in range(count)]


def _generate_shard(row: Mapping[str, int], work: _Work, count: int) -> None:
    work.table(row["shard"], count)


def _shard_count(kwargs: Mapping[str, Any]) -> int:
    """Workers share out the lists among the arguments."""
    lengths = {name: len(value) for name, value in kwargs.items() if isinstance(value, list)}
    if len(set(lengths.values())) > 1:
        raise ValueError(
            f"with num_proc the lists in gen_kwargs are shared out, but their lengths differ: "
            f"{lengths}. Make those that every worker needs tuples"
        )
    return max([1, *lengths.values()])


def _share(value: Any, index: int, count: int) -> Any:
    if count == 1 or not isinstance(value, list):
        return value
    share = even_share(len(value), index, count)
    return value[share.start : share.stop]
