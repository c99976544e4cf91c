"""What the function made of some rows, and how such outputs are joined.

An output holds only the columns that were written. The others pass through from the input, unless
a neighbour wrote them: then they have to be copied, since a shard has one schema.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from maponce._arrow.features import NULL, Feature
from maponce._arrow.gather import combine
from maponce._arrow.portion import Portion, common_feature, join_portions
from maponce._arrow.schema import Features
from maponce._arrow.unify import MixedTypesError
from maponce._engine.spec import Job, Rows
from maponce._frozen import frozen
from maponce._messages import rows_text
from maponce._store.shard import Stored
from maponce._view.selection import end_to_end

# A Python float in a list weighs about four times its Arrow form.
_KEPT_VALUES_WEIGHT = 5


@frozen
class Output:
    rows: Rows  # of the input
    length: int
    written: Mapping[str, Portion]
    fillers: Mapping[str, Portion] = field(default_factory=dict)  # copies and nulls, see above
    dropped: frozenset[str] = frozenset()  # input columns that the function took away
    order: tuple[str, ...] | None = None  # of all columns, if the function returned a table
    returned: bool = True  # False if every call returned None
    resized: bool = False
    removes: bool = False  # a call returned its input, and so left out all of `remove_columns`

    @classmethod
    def from_stored(cls, stored: Stored, features: Features, rows: Rows) -> "Output":
        notes = stored.piece.output
        written = {
            name: Portion.from_note(stored.batch[name], features[name], note)
            for name, note in notes["written"].items()
        }
        return cls(
            rows,
            notes["length"],
            written,
            dropped=frozenset(notes["dropped"]),
            order=notes["order"] and tuple(notes["order"]),
            returned=notes["returned"],
            resized=notes["resized"],
            removes=notes.get("removes", False),
        )

    def notes(self) -> dict[str, Any]:
        return {
            "length": self.length,
            "written": {name: portion.note() for name, portion in self.written.items()},
            "dropped": sorted(self.dropped),
            "order": self.order,
            "returned": self.returned,
            "resized": self.resized,
            "removes": self.removes,
        }

    def weight(self) -> int:
        """About how many bytes it holds."""
        return sum(
            p.array.get_total_buffer_size() * (1 if p.values is None else _KEPT_VALUES_WEIGHT)
            for p in self.written.values()
        )

    def arrays(self, features: Features) -> list[pa.Array]:
        return [(self.written.get(name) or self.fillers[name]).array for name in features]

    def passes(self, name: str, job: Job) -> bool:
        return name in job.kept and name not in self.written and name not in self.dropped


class Layout(NamedTuple):
    columns: list[str]  # of the result, in order
    written: Features  # those that have to be stored


def plan_layout(outputs: Sequence[Output], job: Job, first_seen: Sequence[str] = ()) -> Layout:
    written = dict.fromkeys([*first_seen, *(name for one in outputs for name in one.written)])
    passed = [name for name in job.kept if any(output.passes(name, job) for output in outputs)]
    written |= dict.fromkeys(n for n in passed if any(n in output.dropped for output in outputs))
    present = {*written, *passed}
    returned_order = next((output.order for output in outputs if output.order), None)
    order = job.spec.features or returned_order or job.table.columns
    if job.spec.operation == "filter":
        order = ()
    names = [name for name in dict.fromkeys([*order, *passed, *written]) if name in present]
    features = {name: _feature_of(name, outputs, job) for name in names if name in written}
    return Layout(names, Features(features))


def layout_without_rows(job: Job) -> Layout:
    """With no answer to go by, the columns are those that the arguments give."""
    if (declared := job.spec.features) is None:
        return Layout(list(job.kept), Features())
    passed = {name for name in job.kept if job.table.features[name] == declared.get(name)}
    return Layout(list(declared), Features({n: f for n, f in declared.items() if n not in passed}))


def without(output: Output, names: Set[str], job: Job) -> Output:
    """An output as if its rows had lacked these columns."""
    written = {name: portion for name, portion in output.written.items() if name not in names}
    return replace(output, written=written, dropped=output.dropped.union(names & set(job.kept)))


def would_lose(output: Output, features: Features) -> bool:
    return any(portion.would_lose(features[name]) for name, portion in output.written.items())


def join(outputs: Sequence[Output], features: Features, job: Job) -> Output:
    """Outputs, end to end, as one that stores exactly the given columns and types."""
    dropped = frozenset.intersection(*(output.dropped for output in outputs))
    own_names = dict.fromkeys(name for output in outputs for name in output.written)
    own_names |= dict.fromkeys(n for output in outputs for n in output.dropped - dropped)
    joined = {
        name: join_portions([_portion(name, o, job) for o in outputs], feature, job.spec.merge_keys)
        for name, feature in features.items()
    }
    return Output(
        end_to_end(*(output.rows for output in outputs)),
        sum(output.length for output in outputs),
        {name: joined.pop(name) for name in own_names},
        joined,
        dropped,
        next((output.order for output in outputs if output.order), None),
        any(output.returned for output in outputs),
        any(output.resized for output in outputs),
        any(output.removes for output in outputs),
    )


def _feature_of(name: str, outputs: Sequence[Output], job: Job) -> Feature:
    preferred = job.preferred(name)
    portions = [output.written[name] for output in outputs if name in output.written]
    if preferred is None or not all(portion.fits for portion in portions):
        portions += [_portion(name, o, job).outline() for o in outputs if o.passes(name, job)]
    try:
        return common_feature(portions, preferred, job.spec.merge_keys)
    except MixedTypesError as error:
        span = range(outputs[0].rows[0], outputs[-1].rows[-1] + 1)
        raise TypeError(
            f"column {name!r} in {rows_text(span)}: {error}. Return one kind, or pass features="
        ) from None


def _portion(name: str, output: Output, job: Job) -> Portion:
    if name in output.written:
        return output.written[name]
    if output.passes(name, job):
        view = job.table.columns[name]
        return Portion(combine(view.read(output.rows)), view.feature, None, fits=True)
    return Portion(pa.nulls(output.length), NULL, NULL, fits=True, nulls="gaps")
