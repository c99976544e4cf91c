"""Variables that only a query names. DuckDB, polars and pandas look them up in the caller."""

import re
from collections.abc import Iterator
from types import FunctionType

from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_module, origin_of_name
from maponce._platform import pattern

_RUNNERS = frozenset({"sql", "query", "execute", "eval", "evaluate"})
_TABLE = pattern(r"(?:\b(?:from|join)\s+|,\s*)\"?([^\W\d]\w*)", re.IGNORECASE)
_SELECTS = re.compile(r"\b(from|join)\s", re.IGNORECASE)
_MARKED = pattern(r"(?<!\w)@([^\W\d]\w*)")
_WORD = pattern(r"(?<![\w.])[^\W\d]\w*")


def _tables_named_by(function: FunctionType) -> list[str]:
    """The words that may be tables in the function's SQL."""
    queries = filter(_SELECTS.search, _texts(function))
    return [name for query in queries for name in _TABLE.findall(query)]


def globals_named_by(function: FunctionType) -> list[str]:
    """As `prices` is in `duckdb.sql("from prices")`, and `limit` in `frame.query("n > @limit")`."""
    namespace = function.__globals__
    names = [name for name in _tables_named_by(function) if _is_a_library_s(namespace.get(name))]
    names += [name for text in _texts(function) for name in _MARKED.findall(text)]
    names += [name for text in _expressions(function) for name in _WORD.findall(text)]
    return sorted({name for name in names if name in namespace})


def _texts(function: FunctionType) -> list[str]:
    usage = usage_of(function.__code__)
    if _RUNNERS.isdisjoint(usage.names):
        return []
    held = map(function.__globals__.get, usage.globals)
    return [*usage.strings, *(text for text in held if type(text) is str)]


def _expressions(function: FunctionType) -> Iterator[str]:
    """What is given to `pandas.eval` or `numexpr.evaluate`."""
    for name, accesses in usage_of(function.__code__).globals.items():
        if is_module(function.__globals__.get(name)):
            for access in accesses:
                if access.path in (("eval",), ("evaluate",)) and isinstance(access.key, str):
                    yield access.key


def _is_a_library_s(value: object) -> bool:
    return origin_of_name(type(value).__module__).distribution is not None
