"""The identity of one call: a function, its arguments, and all that they can reach."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Number
from types import MethodType
from typing import Any

from maponce._digest import FUNCTION_EPOCH, HASH_EPOCH, digest_of, random_digest
from maponce._identity.advice import explain_fault
from maponce._identity.blind_spots import blind_spots
from maponce._identity.code import installed
from maponce._identity.code.footprint import Footprint, Slot
from maponce._identity.code.narrowing import only_looks_into
from maponce._identity.code.walk import Walk, walk_until_stable
from maponce._identity.declarations import has_independent_rows
from maponce._identity.fills import walk_past_fills
from maponce._identity.inspect import objects
from maponce._identity.inspect.distributions import installed_version
from maponce._identity.settings.following import doubts_about, follow_settings
from maponce._identity.summary import summarise
from maponce._identity.values.bulk import SCALARS
from maponce._identity.values.graph import Fault
from maponce._identity.values.hasher import SurveyHasher, ValueHasher, VerbatimHasher
from maponce._platform import cached_property
from maponce.exceptions import UnhashableError

_MAX_ALIASES = 256

# A function whose set-up changes a value, or a pure one that fills its memo, has another digest
# after a map. This leads from that digest back to the first, so that the next map is a hit.
_aliases: OrderedDict[str, tuple[str, dict[str, str]]] = OrderedDict()
# Objects whose mutation a cache hit has skipped, held so that their addresses stay theirs.
_skipped: dict[object, tuple[str, Slot]] = {}


class Identity:
    """A function and its arguments, as they were when they were hashed.

    `digest` is the same in every process for calls that give the same rows. If something cannot be
    hashed, `failure` says what, and the digest is random, so that it matches nothing. `tree` holds
    a short digest for each named part, from which a miss is explained; it never holds a value.
    """

    def __init__(
        self,
        function: Any,
        kwargs: Mapping[str, Any],
        transform: Any,
        *,
        hashed: bool,
        handed: Collection[str] = (),
    ) -> None:
        self.function = function
        self.kwargs = dict(kwargs)
        self.transform = transform
        self.hashed = hashed
        self.handed = handed
        self.name = _short_name(function)
        self.independent_rows = has_independent_rows(function)
        self.footprint = self._walk()
        fault = self.footprint.fault if hashed else None
        self.failure = explain_fault(fault, self._fault_without) if fault else None
        digest, tree = summarise(self.footprint, FUNCTION_EPOCH)
        self.digest, self.tree = _aliases.get(digest, (digest, tree))
        if fault:
            self.digest = random_digest()

    @cached_property
    def needs_real_dict(self) -> bool:
        """Whether its row may reach code that takes nothing else, such as a JSON encoder."""
        return not only_looks_into(self.function, 0)

    def lose_set_up_calls(self) -> None:
        """File the rows apart, since they come from workers that have not made those calls."""
        self.digest = digest_of(self.digest, "without set-up calls")
        self.tree = {**self.tree, "value:the loss of set-up calls in workers": "1"}

    def doubts(self) -> list[str]:
        """Warnings about inputs that the digest may not cover."""
        doubts = (*doubts_about(self.footprint, self.name), *blind_spots(self.footprint, self.name))
        return list(dict.fromkeys(doubts))

    def packages(self) -> dict[str, str]:
        """The installed distributions in the digest, with their versions."""
        return {name: found.version for name, found in sorted(self.footprint.packages.items())}

    def dependencies(self) -> dict[str, str]:
        """What those distributions require, with the versions now installed."""
        direct = self.footprint.packages
        names = sorted({name for each in direct.values() for name in each.requirements()})
        versions = {name: installed_version(name) for name in names if name not in direct}
        return {name: version for name, version in versions.items() if version}

    def note_skipped(self, names: Sequence[str]) -> None:
        """Remember that a hit stood in for a run that would have changed these objects."""
        for slot in self.footprint.slots.values():
            for name in names:
                if slot.whole and (name == slot.name or name.rpartition(".")[0] == slot.name):
                    _skipped[slot.binding.address, name] = (name, slot)

    def note_skipped_totals(self) -> list[str]:
        """Remember that stored rows have added nothing to the function's totals, and name them."""
        totals = [slot for slot in self.footprint.slots.values() if slot.is_total]
        own = {slot.binding.key for slot in totals if not objects.is_class(slot.binding.holder)}
        totals = [  # less the defaults that classes have for them
            slot
            for slot in totals
            if not objects.is_class(slot.binding.holder) or slot.binding.key not in own
        ]
        _skipped.update({(slot.binding.address, slot.name): (slot.name, slot) for slot in totals})
        return [slot.name for slot in totals]

    def forget_skipped(self) -> None:
        """A run has now made the changes that earlier hits of this function skipped."""
        for key in [key for key, (_, slot) in _skipped.items() if self._is_by_this(slot)]:
            del _skipped[key]

    def skipped_mutations(self) -> list[str]:
        """The objects that this function uses and that an earlier hit has left unchanged."""
        return sorted({name for name, slot in _skipped.values() if self._shares(name, slot)})

    def remember_alias(self) -> None:
        """Keep this digest for later maps, after a run has changed the values harmlessly."""
        if self.hashed and not self.failure and not (now := self._walk()).fault:
            _aliases[summarise(now, FUNCTION_EPOCH)[0]] = (self.digest, self.tree)
            if len(_aliases) > _MAX_ALIASES:
                _aliases.popitem(last=False)

    def _walk(self) -> Footprint:
        hasher = ValueHasher if self.hashed else SurveyHasher

        def walk(fills: Mapping[Any, Any]) -> Footprint:
            started = Walk(hasher, fills=fills)
            footprint = started.call(self.function, self.kwargs, self.transform)
            return follow_settings(started, self.handed) if self.hashed else footprint

        return walk_past_fills(walk)

    def _fault_without(self, names: Sequence[str]) -> Fault | None:
        walk = Walk(SurveyHasher, ignore=names)
        return walk.call(self.function, self.kwargs, self.transform).fault

    def _is_by_this(self, skipped: Slot) -> bool:
        ours = self.footprint.slots.get(skipped.binding.address)
        return ours is not None and ours.is_total == skipped.is_total

    def _shares(self, name: str, skipped: Slot) -> bool:
        """Whether this function uses `name`: the skipped slot, or an attribute of its value."""
        footprint, value = self.footprint, skipped.value
        if skipped.is_total:
            ours = footprint.slots.get(skipped.binding.address)
            is_read = ours is not None and ours.used and ours.value is value
            owner = skipped.binding.holder if isinstance(value, Number) else value
            return is_read or footprint.holds_whole(owner)
        if name != skipped.name:
            attribute = name.rpartition(".")[2]
            if footprint.holds_whole(value) or (id(value), attribute) in footprint.slots:
                return True
            value = objects.own_attribute(value, attribute)
        if type(value) not in SCALARS and value is not objects.ABSENT:
            return footprint.holds_whole(value)
        ours = footprint.slots.get(skipped.binding.address)
        return ours is not None and ours.value is value


def identify(
    function: Callable[..., Any] | None,
    kwargs: Mapping[str, Any],
    *,
    transform: Callable[..., Any] | None = None,
    hashed: bool = True,
    handed: Collection[str] = (),
) -> Identity:
    """Fingerprint `function(row, **kwargs)`. An object with no identity sets `failure`.

    With `hashed=False` the digest means nothing, but state, files and shipping still work. `handed`
    names the distributions whose objects are in the rows, so that their settings count too.
    """
    return Identity(function, kwargs, transform, hashed=hashed, handed=handed)


def digest_of_value(value: object, name: str = "value") -> str:
    # People name results by the digests of plain data, so those must never change.
    hasher = VerbatimHasher if type(value) in installed.DATA else ValueHasher
    footprint = walk_until_stable(lambda: Walk(hasher).value(value, name))
    if footprint.fault:
        raise UnhashableError(explain_fault(footprint.fault, lambda _: footprint.fault))
    return summarise(footprint, HASH_EPOCH)[0]


def _short_name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    if type(function) is MethodType:
        method = str(getattr(function, "__name__", "method"))
        return type(function.__self__).__name__ if method == "__call__" else method
    name = objects.instance_dict(function).get("__name__")
    if objects.is_class(function) or type(function).__module__ == "builtins":
        name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__
