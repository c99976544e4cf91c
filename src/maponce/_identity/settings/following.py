"""Add to a walk the settings of the libraries that its function uses."""

import sys
from collections.abc import (
    Collection,
    Iterator,
)

from maponce._identity.code.bindings import NOWHERE, Edge, fixed
from maponce._identity.code.footprint import Footprint
from maponce._identity.code.walk import Walk
from maponce._identity.inspect.accesses import WHOLE
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.settings import ambient
from maponce._identity.settings.mode import Mode
from maponce._identity.settings.reading import Reading
from maponce._identity.settings.relevance import Relevance


def follow_settings(walk: Walk, handed: Collection[str], *, to_send: bool = False) -> Footprint:
    """Extend a finished walk. `handed` names the distributions whose objects the rows hold.

    With `to_send`, it leaves out the arguments of set-up calls, which a worker has no use for.
    """
    footprint = walk.footprint
    relevance = Relevance(footprint, handed)
    edges = list(_modes(footprint, relevance, to_send=to_send))
    if relevance:
        settings, calls = Reading(footprint, relevance).edges()
        edges += settings if to_send else settings + calls
    return walk.extend(edges)


def doubts_about(footprint: Footprint, function: str) -> Iterator[str]:
    """Yield a warning for each setting that the fingerprint may not cover."""
    faulty = {address: slot for address, slot in footprint.slots.items() if slot.fault}
    for address in footprint.settings.keys() & faulty.keys():
        yield (
            f"The script sets {faulty[address].name} to something that cannot be hashed, so "
            f"{function} is not computed again when it changes. {_advice(faulty[address].name)}"
        )
    for call in footprint.set_up_calls:
        if not call.is_certain or not faulty.keys().isdisjoint(call.inputs):
            yield (
                f"{call.name}() ({call.where}) looks like set-up, but what it has done cannot be "
                f"followed, so {function} is not computed again when that changes. "
                f"{_advice(call.name)}"
            )


def unsent_warning(name: str, where: str) -> str:
    return (
        f"What {name} ({where}) has done to its library does not hold in workers that start "
        f"afresh, so their rows may differ. {_advice(name.removesuffix('()'))}"
    )


def _advice(name: str) -> str:
    return (
        "Move it into a function, and pass that as @maponce.transform(setup=...); or, if no row "
        f'depends on it, add @maponce.transform(ignore=["{name.rpartition(".")[2]}"])'
    )


def _modes(footprint: Footprint, relevance: Relevance, *, to_send: bool) -> Iterator[Edge]:
    catches = any(usage_of(each.__code__).catches for each in footprint.functions())
    names = footprint.mentions | ({"except"} if catches else set())

    def counts(mode: Mode) -> bool:
        return mode.counts_with is None or not names.isdisjoint(mode.counts_with)

    wanted = (mode for mode in ambient.MODES.values() if to_send or counts(mode))
    for mode, value in ambient.changed_modes(wanted):
        if mode.module in sys.stdlib_module_names or relevance.may_use(mode.module):
            footprint.modes[mode.name] = value
            if counts(mode):
                yield Edge(fixed(value, mode.name), mode.name, [WHOLE], NOWHERE)
