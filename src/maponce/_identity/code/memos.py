"""What `lru_cache` and `cached_property` have remembered, and whether their code explains it."""

import builtins
import functools
import gc
import re
from collections.abc import Collection, Iterable
from itertools import islice
from types import FunctionType
from typing import Any, NamedTuple

from maponce._identity.code import bindings
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import CALLED, Access
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_module, is_user_function
from maponce._identity.values.bulk import SCALARS, encode, is_flat

# Code that uses no more than these can be run again with no effect, and reads nothing outside.
_PURE_MODULES = frozenset({"itertools", "math", "operator", "re", "string", "unicodedata"})
_IMPURE_BUILTINS = frozenset(
    {"open", "input", "print", "eval", "exec", "globals", "setattr", "delattr", "__import__"}
)
_ANSWERS_CHECKED = 32
KEY = "<entries>"  # of the binding that stands for what an `lru_cache` holds


class Entry(NamedTuple):
    """One call that an `lru_cache` remembers."""

    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]
    result: Any


def results_of(memo: Any) -> dict[Any, Any]:
    """The remembered results by their keys. Only the garbage collector is shown them."""
    held, info = gc.get_referents(memo), memo.cache_info()
    if not info.currsize:
        return {}
    table = next(each for each in reversed(held) if type(each) is dict and each is not vars(memo))
    if info.maxsize is None:
        return table.copy()
    # The table leads to the links of a list, each shown as its key, its result and its type.
    links = held[1 : 1 + 3 * len(table)]
    results = dict(zip(map(id, links[::3]), links[1::3], strict=True))
    return {key: results[id(key)] for key in list(table)}


def counted_keys(memo: Any, results: dict[Any, Any], uncounted: Collection[int]) -> list[Any]:
    """The keys of the entries that count. `uncounted` has the hashes of those that do not."""
    keys = [key for key in results if hash(key) not in uncounted]
    if _is_immutable((*keys, *map(results.get, keys))) and _is_pure(memo, {}):
        oldest = (_entry(memo, key, results[key]) for key in islice(keys, _ANSWERS_CHECKED))
        if all(_gives(memo.__wrapped__, entry) for entry in oldest):
            return []
    return keys


def entries_of(memo: Any, results: dict[Any, Any]) -> tuple[Entry, ...]:
    """Spell out the calls, in an order that does not depend on the order of a set."""
    entries = (_entry(memo, key, result) for key, result in results.items())
    return tuple(sorted(entries, key=lambda e: encode([a for a in e.args if type(a) in SCALARS])))


@objects.per_class
def cached_properties(cls: type) -> dict[str, FunctionType]:
    """The getters that the user has written. A library's follow from the rest of the object."""
    members = {name: member for base in cls.__mro__[::-1] for name, member in vars(base).items()}
    return {
        name: member.func
        for name, member in members.items()
        if objects.is_cached_property(member) and is_user_function(member.func)
    }


def follows_from_code(owner: object, name: str) -> bool:
    """Whether a `cached_property` holds just what its code would give again."""
    getter, held = cached_properties(type(owner))[name], objects.own_attribute(owner, name)
    if not _is_immutable(held) or not _is_pure(getter, {}):
        return False
    uses = usage_of(getter.__code__).variables.get(getter.__code__.co_varnames[0], ())
    reads_constants = all(
        use.path and _is_constant(objects.own_attribute(owner, use.path[0]), [use.rest()], {})
        for use in uses
    )
    return reads_constants and _gives(getter, Entry((owner,), (), held))


def _entry(memo: Any, key: Any, result: Any) -> Entry:
    """A key lists the arguments, a marker, the keywords and values, and perhaps all their types."""
    parts = key if type(key) is tuple else (key,)
    is_typed = memo.cache_parameters()["typed"]
    marker = next((at for at, part in enumerate(parts) if part is _keyword_marker()), None)
    if marker is None:
        return Entry(parts[: len(parts) // 2] if is_typed else parts, (), result)
    rest = parts[marker + 1 :]
    named = rest[: 2 * (len(rest) - marker) // 3] if is_typed else rest
    return Entry(parts[:marker], tuple(zip(named[::2], named[1::2], strict=True)), result)


@functools.cache
def _keyword_marker() -> object:
    memo: Any = functools.cache(dict)
    memo(name=None)
    return next(iter(results_of(memo)))[0]


def _gives(function: Any, entry: Entry) -> bool:
    """A variable that the code reads may have been assigned since it gave this answer."""
    try:
        return repr(function(*entry.args, **dict(entry.kwargs))) == repr(entry.result)
    except Exception:
        return False


def _is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind is tuple or kind is frozenset:
        return SCALARS.issuperset(map(type, value)) or all(map(_is_immutable, value))
    return kind in SCALARS or kind is re.Pattern or value is _keyword_marker()


def _is_pure(function: Any, met: dict[int, object]) -> bool:
    if type(function) is objects.LRU_CACHE:
        function = function.__wrapped__
    if not is_user_function(function):
        return False
    if id(function) in met:
        return True
    met[id(function)] = function
    usage = usage_of(function.__code__)
    if usage.imports or usage.stores or usage.unknown or _IMPURE_BUILTINS & usage.globals.keys():
        return False
    variables = {name: objects.cell_value(cell) for name, cell in objects.closure_of(function)}
    variables |= bindings.defaults_of(function)
    namespace = function.__globals__
    return all(
        _is_constant(value, usage.variables.get(name, ()), met) for name, value in variables.items()
    ) and all(
        _is_constant(bindings.read_global(namespace, name), accesses, met)
        for name, accesses in usage.globals.items()
        if name in namespace or name not in vars(builtins)
    )


def _is_constant(value: Any, accesses: Iterable[Access], met: dict[int, object]) -> bool:
    if is_module(value):
        return objects.module_name(value) in _PURE_MODULES
    if callable(value):
        return all(each[:2] == CALLED[:2] for each in accesses) and _is_pure(value, met)
    return _is_immutable(value) or (all(each.looks_up for each in accesses) and is_flat(value))
