"""The modes of the standard library, which affect code that never names their modules."""

import os
import sys
from typing import Any

from maponce._identity.inspect.origin import origin_of_name
from maponce._identity.settings.mode import NO_ROW, Mode, unlike


def _decimal_context(decimal: Any) -> dict[str, Any]:
    now = decimal.getcontext()
    defaults = {"prec": 28, "rounding": "ROUND_HALF_EVEN", "Emin": -999999, "Emax": 999999}
    changed = unlike(defaults, {name: getattr(now, name) for name in defaults})
    if now.traps != decimal.DefaultContext.traps:
        changed["traps"] = sorted((each for each in now.traps if now.traps[each]), key=repr)
    return changed


def _locales(locale: Any) -> dict[str, str]:
    names = ("LC_COLLATE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")
    now = {name: locale.setlocale(getattr(locale, name)) for name in names}
    return unlike(dict.fromkeys(names, "C"), now)


def _time_zone(time: Any) -> tuple[Any, ...]:
    is_utc = not time.timezone and not time.daylight
    return () if is_utc else (os.environ.get("TZ"), time.tzname, time.timezone, time.altzone)


def _set_time_zone(time: Any, zone: tuple[Any, ...]) -> None:
    if zone[0] is not None and zone != _time_zone(time):
        os.environ["TZ"] = zone[0]
        time.tzset()


def _loggers(logging: Any) -> dict[str, Any]:
    named = logging.root.manager.loggerDict.copy().values()
    loggers = [logging.root, *(each for each in named if isinstance(each, logging.Logger))]
    # A library adds its own handlers again when the worker imports it.
    own = [each for each in loggers if origin_of_name(each.name).is_user]
    return {
        "disabled": logging.root.manager.disable,
        "levels": {each.name: each.level for each in loggers if each.level},
        "handlers": [
            (each.name, each.propagate, *_handler(handler))
            for each in own
            for handler in each.handlers
            if not isinstance(handler, logging.NullHandler)
        ],
    }


def _handler(handler: Any) -> tuple[Any, ...]:
    """Any handler but a file's becomes one for a standard stream."""
    stream = "stdout" if getattr(handler, "stream", None) is sys.stdout else "stderr"
    style = getattr(handler.formatter, "_style", None)
    sign = {"StrFormatStyle": "{", "StringTemplateStyle": "$"}.get(type(style).__name__, "%")
    is_standard = type(handler.formatter).__module__ == "logging"
    layout = (style._fmt, handler.formatter.datefmt, sign) if style and is_standard else ()
    return getattr(handler, "baseFilename", ""), stream, handler.level, layout


def _set_loggers(logging: Any, state: dict[str, Any]) -> None:
    logging.disable(state["disabled"])
    for name, level in state["levels"].items():
        logging.getLogger(name).setLevel(level)
    served = {name for name, *_ in state["handlers"] if logging.getLogger(name).handlers}
    for name, propagates, file, stream, level, layout in state["handlers"]:
        if name not in served:
            is_here = os.path.exists(file)
            made = (
                logging.FileHandler(file)
                if is_here
                else logging.StreamHandler(getattr(sys, stream))
            )
            made.setLevel(level)
            made.setFormatter(logging.Formatter(*layout))
            logging.getLogger(name).addHandler(made)
            logging.getLogger(name).propagate = propagates


def _filters(warnings: Any) -> list[tuple[Any, ...]]:
    """Categories go by name, so that a worker imports no library for the sake of a filter."""

    def text(pattern: Any) -> str:
        return getattr(pattern, "pattern", pattern) or ""

    return [
        (action, text(message), category.__module__, category.__name__, text(module), line)
        for action, message, category, module, line in warnings.filters
    ]


def _add_filters(warnings: Any, filters: list[tuple[Any, ...]]) -> None:
    for action, message, home, name, module, line in reversed(filters):
        if category := getattr(sys.modules.get(home), name, None):
            warnings.filterwarnings(action, message, category, module, line)


MODES = [
    Mode(
        "the decimal context",
        "decimal",
        _decimal_context,
        lambda decimal, changed: decimal.setcontext(decimal.Context(**changed)),
        ("decimal.setcontext", "decimal.getcontext"),
        is_per_thread=True,
    ),
    Mode(
        "the locale",
        "locale",
        _locales,
        lambda locale, names: [locale.setlocale(getattr(locale, n), names[n]) for n in names],
        ("locale.setlocale",),
    ),
    Mode(
        "the time zone",
        "time",
        _time_zone,
        _set_time_zone,
        ("time.tzset",),
        ("astimezone", "ctime", "fromtimestamp", "localtime", "mktime", "timestamp", "tzname"),
    ),
    Mode(
        "the csv field size limit",
        "csv",
        lambda csv: csv.field_size_limit() != 131072 and csv.field_size_limit(),
        lambda csv, limit: csv.field_size_limit(limit),
        ("csv.field_size_limit",),
        ("csv", "DictReader", "reader"),
    ),
    Mode(
        "the recursion limit",
        "sys",
        lambda _: sys.getrecursionlimit(),
        lambda _, limit: sys.setrecursionlimit(max(limit, sys.getrecursionlimit())),
        (),
        ("RecursionError",),
    ),
    Mode(
        "the limit on digits",
        "sys",
        lambda _: sys.get_int_max_str_digits() != 4300 and [sys.get_int_max_str_digits()],
        lambda _, limit: sys.set_int_max_str_digits(*limit),
        (),
    ),
    Mode(
        "the socket timeout",
        "socket",
        lambda socket: socket.getdefaulttimeout(),
        lambda socket, seconds: socket.setdefaulttimeout(seconds),
        ("socket.setdefaulttimeout",),
        NO_ROW,
    ),
    Mode(
        "the logging configuration",
        "logging",
        _loggers,
        _set_loggers,
        ("logging.",),
        NO_ROW,
    ),
    Mode(
        "the logging level",
        "logging",
        lambda logging: logging.root.level,
        lambda *_: None,
        (),
        ("isEnabledFor", "getEffectiveLevel"),
    ),
    Mode(
        "the warning filters",
        "warnings",
        _filters,
        _add_filters,
        ("warnings.",),
        NO_ROW,
    ),
    Mode(
        "the warnings that are errors",
        "warnings",
        lambda warnings: [
            each
            for each in _filters(warnings)
            if each[0] == "error" and each[2] != "maponce.exceptions"
        ],
        lambda *_: None,
        (),
        ("except", "suppress"),
    ),
]
