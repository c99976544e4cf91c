"""The arguments that say how calls are made and what follows a failure, checked."""

import math
import numbers
import os
from typing import Any

from maponce._engine.spec import Policy

_CHOICES = ("raise", "skip", "null")


def checked(
    on_error: Any,
    retries: Any,
    timeout: Any,
    max_concurrency: Any,
    max_errors: Any,
    retry_failed: Any,
) -> Policy:
    if on_error not in _CHOICES:
        raise ValueError(f"on_error={on_error!r}: choose 'raise', 'skip' or 'null'")
    if not isinstance(retry_failed, bool):
        raise TypeError(f"retry_failed must be True or False, not {retry_failed!r}")
    if on_error == "raise" and (max_errors is not None or not retry_failed):
        given = "retry_failed=False" if max_errors is None else f"max_errors={max_errors!r}"
        raise ValueError(
            f"{given} needs on_error='skip' or 'null': otherwise the first failure ends the map"
        )
    return Policy(
        on_error,
        _count("retries", retries, least=0),
        None if timeout is None else _seconds(timeout),
        None if max_concurrency is None else _count("max_concurrency", max_concurrency, least=1),
        None if max_errors is None else _count_or_share(max_errors),
        retry_failed,
    )


def rows_to_recheck(given: Any) -> int:
    if given is not None:
        return _count("recheck", given, least=0)
    text = os.environ.get("MAPONCE_RECHECK", "").strip() or "0"
    if not text.isdecimal():
        raise ValueError(f"MAPONCE_RECHECK={text!r}: give the number of rows, such as 20")
    return int(text)


def _count(argument: str, value: Any, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{argument} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{argument}={value} is below {least}")
    return int(value)


def _seconds(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"timeout must be a number of seconds or None, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"timeout={value}: give a number of seconds above 0, or None for no limit")
    return float(value)


def _count_or_share(value: Any) -> int | float:
    if isinstance(value, numbers.Integral) or not isinstance(value, numbers.Real):
        return _count("max_errors", value, least=0)
    if not 0 <= float(value) <= 1:
        raise ValueError(
            f"max_errors={value}: give a whole number of rows, or a share from 0.0 to 1.0"
        )
    return float(value)
