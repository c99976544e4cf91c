"""The rules that say how the instances of a type are hashed, watched and sent to a worker."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from maponce._frozen import frozen
from maponce._identity.inspect.origin import find, origin_of_name

# The adapter for each top-level package. It is loaded when an object of that package turns up.
_ADAPTERS = {
    **{name: name for name in ("lxml", "numpy", "spacy", "torch")},
    **dict.fromkeys(("pandas", "polars", "pyarrow"), "tables"),
    **dict.fromkeys(("albumentations", "pydantic", "regex"), "assorted"),
    **dict.fromkeys(("scipy", "shapely", "sklearn"), "assorted"),
    **dict.fromkeys(("loguru", "rich", "tqdm"), "logs"),
    **dict.fromkeys(("fasttext", "fasttext_pybind", "numba", "onnxruntime"), "native"),
    **dict.fromkeys(("ahocorasick", "rdkit"), "native"),
    **dict.fromkeys(("nltk", "tiktoken", "tokenizers", "transformers"), "text"),
    **dict.fromkeys(("pymongo", "redis", "sqlalchemy"), "connections"),
    "thinc": "spacy",
    **dict.fromkeys(("absl", "omegaconf"), "configs"),
    **dict.fromkeys(("asyncio", "http", "socket", "ssl"), "connections"),
    **dict.fromkeys(("aiohttp", "httpcore", "httpcore2", "httpx", "httpx2", "yarl"), "clients"),
    **dict.fromkeys(("opentelemetry", "requests", "tenacity", "truststore", "urllib3"), "clients"),
    **dict.fromkeys(("boto3", "botocore"), "aws"),
}


@frozen
class Rule:
    """How to treat instances of a type. A part that is None is inherited from the bases."""

    identity: Callable[[Any], object] | None = None  # a value that stands for the object
    state: Callable[[Any], object] | None = None  # a cheaper one that changes when it is mutated
    reduce: Callable[[Any], Any] | None = None  # as `__reduce__`; NotImplemented for the default
    # For as long as a map runs, frees it from any event loop that has used it.
    lend: Callable[[Any], contextlib.AbstractContextManager[None]] | None = None
    stands_for: type | None = None  # counts in place of the subclasses that its library generates


class Fields(NamedTuple):
    """An identity made of attributes, so that a path or an explanation can name them."""

    values: Mapping[str, Any]
    if_named: Mapping[str, Any] = {}  # these count only if the user's code mentions the name


class Named(NamedTuple):
    """An identity in which the object's class has no part, since that changes with use."""

    name: str
    value: object


class Content(NamedTuple):
    """Bulk data, digested only when a fingerprint is wanted and not searched for code or paths."""

    digest: Callable[[], str]


class Lenient(NamedTuple):
    """A value that counts if it can be hashed, and is no reason to give up if it cannot."""

    value: object


class Verbatim(NamedTuple):
    """A value that counts with any credentials in it, because the user has asked for that."""

    value: object


class HeldPath(NamedTuple):
    """A string that is known to be a path. Its file becomes an input of the run."""

    path: str


class _Rules(NamedTuple):
    registered: Rule
    builtin: Rule
    merged: Rule


_registered: dict[type | str, Rule] = {}


def nothing(_value: object) -> None:
    """Use as `identity` if no row can depend on the object, or as `state` if it never changes."""


def register(
    cls: type | str,
    *,
    identity: Callable[[Any], object] | None = None,
    reduce: Callable[[Any], tuple[Any, ...]] | None = None,
) -> None:
    """Say how objects of a class and its subclasses are hashed and sent to workers, at any depth.

    Args:
        cls: The class, or its dotted name such as `"sqlite3.Connection"`. A name imports nothing.
        identity: Returns a value that stands for the object in a fingerprint. It must differ
            whenever the object would lead to different rows.
        reduce: Returns `(callable, args)` from which a worker rebuilds the object, as
            `__reduce__` does. Without `identity`, the object is hashed by this too.
    """
    if not isinstance(cls, type) and not (isinstance(cls, str) and "." in cls):
        raise TypeError(f'register() takes a class or a name like "package.Class", not {cls!r}')
    if identity is None and reduce is None:
        raise TypeError("register() needs identity=, reduce= or both")
    for name, given in (("identity", identity), ("reduce", reduce)):
        if given is not None and not callable(given):
            raise TypeError(f"{name}= must be a function of the object, not {given!r}")
    earlier = _registered.get(cls, Rule())
    _registered[cls] = Rule(identity or earlier.identity, reduce=reduce or earlier.reduce)
    _rules.cache_clear()


def rule_for(cls: type) -> Rule:
    return _rules(cls).merged


def registered_rule(cls: type) -> Rule:
    """The part of a class's rule that the user gave to `register`."""
    return _rules(cls).registered


def builtin_rule(cls: type) -> Rule:
    return _rules(cls).builtin


@functools.lru_cache(maxsize=1024)
def _rules(cls: Any) -> _Rules:
    registered = _merged(
        rule
        for base in cls.__mro__
        for key, rule in reversed(_registered.items())
        if key is base or (isinstance(key, str) and _is_name_of(key, base, wake=True))
    )
    builtin = _merged(
        rule
        for base in cls.__mro__
        for key, rule in _rules_of_package(base).items()
        if key is base
        or (isinstance(key, str) and key.endswith(f".{base.__name__}") and _is_name_of(key, base))
    )
    if builtin == Rule():
        builtin = _merged(filter(None, map(_rule_by_kind, cls.__mro__)))
    identity = registered.identity or registered.reduce
    merged = _merged([Rule(identity, identity, registered.reduce), builtin])
    return _Rules(registered, builtin, merged)


def _merged(rules: Iterable[Rule]) -> Rule:
    parts: dict[str, Any] = {}
    for rule in rules:
        for part in fields(Rule):
            if (given := getattr(rule, part.name)) is not None:
                parts.setdefault(part.name, given)
    return Rule(**parts)


def _rules_of_package(cls: type) -> Mapping[type | str, Rule]:
    top = str(cls.__module__).partition(".")[0]
    if top in _ADAPTERS and not origin_of_name(top).is_user:
        name = _ADAPTERS[top]
    elif top in sys.stdlib_module_names:
        name = "standard"
    else:
        return {}
    rules: Mapping[type | str, Rule] = _adapter(name).RULES
    return rules


def _rule_by_kind(cls: type) -> Rule | None:
    is_installed = origin_of_name(cls.__module__).distribution is not None
    return _adapter("kinds").rule_for_kind(cls) if is_installed else None


def _adapter(name: str) -> Any:
    return importlib.import_module(f"{__package__}.adapters.{name}")


def _is_name_of(dotted: str, cls: type, *, wake: bool = False) -> bool:
    """Whether a dotted name leads to this class. `wake` lets a lazy package import it."""
    module, _, name = dotted.rpartition(".")
    if dotted == f"{cls.__module__}.{cls.__qualname__}" or find(module, name) is cls:
        return True
    if wake and str(cls.__module__).startswith(f"{module}."):
        with contextlib.suppress(Exception):  # a package that exports its classes lazily
            return getattr(sys.modules.get(module), name, None) is cls
    return False
