"""What getters and lazily filled variables hold when the walk meets them.

What the script has put there counts by value. What an earlier map has loaded counts as not yet
loaded; `fills` checks afterwards that it may.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from maponce._identity.code import bindings, memos
from maponce._identity.code.bindings import Binding, Edge
from maponce._identity.code.footprint import Footprint, Place
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import WHOLE


class Kept:
    """Reads values for one walk. `fills` has what stood in each place before a map filled it."""

    def __init__(self, footprint: Footprint, fills: Mapping[tuple[int, str], Any]) -> None:
        self._footprint = footprint
        self._fills = fills
        self._holders = {holder for holder, _ in fills}
        self._entries: dict[Any, tuple[memos.Entry, ...]] = {}

    def before(self, binding: Binding, now: Any) -> Any:
        """What stood for a binding before a map filled it, or else `now`."""
        if binding.address not in self._fills:
            return now
        place = Place(binding, self._fills[binding.address])
        self._footprint.emptied[binding.address] = place
        return place.before

    def read(self, binding: Binding) -> Any:
        reader, holder, key = binding
        value = binding.read()
        if reader is bindings.read_fixed or value is objects.ABSENT:
            return value
        is_getter = reader is objects.own_attribute and key in memos.cached_properties(type(holder))
        if (
            is_getter
            and binding.address not in self._fills
            and memos.follows_from_code(holder, key)
        ):
            return objects.ABSENT
        return self.before(binding, value)

    def contents(self, owner: object, values: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """The attributes of an object, or the entries of a dict, without what maps have loaded."""
        if id(owner) not in self._holders:
            return values
        reader = bindings.read_item if values is owner else objects.own_attribute
        found = {
            key: self.before(Binding(reader, owner, key), item) for key, item in values.items()
        }
        return {key: item for key, item in found.items() if item is not objects.ABSENT}

    def memo_edge(self, memo: Any) -> Edge:
        """Lead to the calls that an `lru_cache` remembers, as far as they count."""
        if memo not in self._entries:
            results = memos.results_of(memo)
            loaded = self.before(bindings.fixed(memo, memos.KEY), ())
            counted = {key: results[key] for key in memos.counted_keys(memo, results, loaded)}
            self._footprint.memos[memo] = counted
            self._entries[memo] = memos.entries_of(memo, counted)
        name = f"{getattr(memo, '__name__', 'memo')}()"
        return Edge(Binding(bindings.read_fixed, self._entries[memo], name), name, [WHOLE])


def property_edges(owner: object, path: str) -> Iterator[Edge]:
    """Lead to what the cached properties of an object hold, which its attributes leave out."""
    for name in memos.cached_properties(type(owner)):
        yield Edge(Binding(objects.own_attribute, owner, name), f"{path}.{name}", [WHOLE])
