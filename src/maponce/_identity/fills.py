"""What earlier maps have loaded into empty places, and so must not count in later fingerprints.

Had the earlier map been a hit, the place would still be empty. So it counts as empty, for as long
as what it holds is unchanged, and the function at hand has the code that would load the same again.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import methodcaller
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from maponce._digest import FUNCTION_EPOCH
from maponce._identity.code import bindings, memos, shared
from maponce._identity.code.bindings import Binding
from maponce._identity.code.footprint import Footprint, Place
from maponce._identity.code.walk import Walk, walk_until_stable
from maponce._identity.inspect import objects
from maponce._identity.inspect.bytecode import parameters_of
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.summary import summarise
from maponce._identity.values.hasher import SurveyHasher, ValueHasher
from maponce._identity.values.registry import Content, Fields, Rule, nothing

_MOST_FILLS = 1024


class _Fill(NamedTuple):
    """Holds no reference to what was loaded, so that the script can still free a model."""

    before: Any  # what stands for the place in a fingerprint
    content: str  # a digest of what it held when the map ended
    recipe: str  # and of the code and values that loaded it


_fills: OrderedDict[tuple[int, str], _Fill] = OrderedDict()


def walk_past_fills(walk: Callable[[Mapping[Any, Any]], Footprint]) -> Footprint:
    """Walk with the filled places taken as empty, and again without those that no longer may be."""
    befores = _befores()
    while True:
        footprint = walk_until_stable(lambda: walk(befores))
        unfit = [key for key, place in footprint.emptied.items() if not _holds(place, footprint)]
        if not unfit:
            return footprint
        for key in unfit:
            del befores[key]


def remember_fills(footprint: Footprint, loads: Iterable[Place]) -> bool:
    """Note what a run has put into places that were empty. `loads` are those inside values.

    Returns False if some of them will count by value after all.
    """
    places = {place.binding.address: place for place in (*loads, *_filled(footprint))}
    for key, place in places.items():  # first all, since one loader may use what another has loaded
        _fills[key] = _Fill(place.before, "", "")
        _fills.move_to_end(key)
    for key, place in places.items():
        if (recipe := _recipe(place.binding, footprint)) is None:
            del _fills[key]
        else:
            _fills[key] = _Fill(place.before, _content(place), recipe)
    while len(_fills) > _MOST_FILLS:
        _fills.popitem(last=False)
    return places.keys() <= _fills.keys()


def _befores() -> dict[Any, Any]:
    return {key: fill.before for key, fill in _fills.copy().items()}


def _filled(footprint: Footprint) -> Iterator[Place]:
    is_survey = any(type(hasher) is SurveyHasher for hasher in footprint.hashers.values())
    for slot in footprint.slots.values():
        if slot.binding.key == shared.KEY and not is_survey:
            yield Place(slot.binding, slot.tokens)
        elif slot.is_empty and slot.route is None and slot.binding.read() is not slot.value:
            yield Place(slot.binding, slot.value)
    for memo, counted in footprint.memos.items():
        if hashes := frozenset(map(hash, memos.results_of(memo).keys() - counted.keys())):
            yield Place(bindings.fixed(memo, memos.KEY), hashes)


def _holds(place: Place, footprint: Footprint) -> bool:
    binding, fill = place.binding, _fills.get(place.binding.address)
    if fill is None or fill.content != _content(place):
        return False
    if fill.recipe == _recipe(binding, footprint):
        return True
    if binding.key != memos.KEY or footprint.memos[binding.holder]:
        return False
    # Its old answers would be stored under the fingerprint of the new code.
    binding.holder.cache_clear()
    return True


def _content(place: Place) -> str:
    value = place.binding.read()
    if place.binding.key == memos.KEY:
        results = memos.results_of(value)
        value = [result for key, result in results.items() if hash(key) in place.before]
    return _digest(lambda walk: walk.value(value, "value"))


def _recipe(binding: Binding, footprint: Footprint) -> str | None:
    """Hash the code that fills a place. None if its callers have a say in what it loads."""
    _, holder, key = binding
    if key == shared.KEY:
        return repr(sorted(footprint.shared[id(holder)]))
    loaders = [holder] if key == memos.KEY else list(_loaders(binding, footprint))
    if not loaders or None in loaders:
        return None
    return repr(sorted(_digest(methodcaller("call", loader, {})) for loader in loaders))


def _loaders(binding: Binding, footprint: Footprint) -> Iterator[Any]:
    reader, holder, key = binding
    if reader is objects.own_attribute and key in memos.cached_properties(type(holder)):
        yield MethodType(memos.cached_properties(type(holder))[key], holder)
    elif reader is bindings.read_item:  # models by name, so an argument is at most their key
        for slot in footprint.slots.values():
            for function in footprint.functions() if slot.value is holder else ():
                if slot.binding.key in usage_of(function.__code__).changed:
                    yield _bound(function, slot.binding)
    else:
        for function in footprint.functions():
            code = function.__code__
            if key in usage_of(code).stores and code.co_name not in objects.CONSTRUCTORS:
                loader = _bound(function, binding)
                yield None if len(parameters_of(code)) > (loader is not function) else loader


def _bound(function: FunctionType, place: Binding) -> Any:
    """Make a method of a function whose first parameter is the holder of the place."""
    code = function.__code__
    is_method = code.co_argcount and code.co_varnames[0] in ("self", "cls")
    is_attribute = place.reader in (objects.own_attribute, bindings.read_member)
    return MethodType(function, place.holder) if is_method and is_attribute else function


def _digest(start: Callable[[Walk], Footprint]) -> str:
    footprint = walk_until_stable(lambda: start(Walk(_ChangeHasher, fills=_befores())))
    return summarise(footprint, FUNCTION_EPOCH)[0]


class _ChangeHasher(ValueHasher):
    """Tells a change within one process. It skips weights, where a cheaper sign of one exists."""

    def identity_from(self, rule: Rule, kind: type) -> Callable[[Any], object] | None:
        identity, state = rule.identity, rule.state
        if identity is None or state is None or state is nothing:
            return identity or (None if state is nothing else state)
        return lambda value: _both(state(value), identity(value))


def _both(state: object, identity: Any) -> object:
    if state is NotImplemented or identity is NotImplemented:
        return identity
    if type(identity) is Fields:
        identity = tuple(identity.values.values())
    parts = identity if type(identity) is tuple else (identity,)
    return state, [part for part in parts if type(part) is not Content]
