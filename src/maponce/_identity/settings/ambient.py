"""Modes of the whole process or thread, which a library keeps in native code or out of reach."""

import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from maponce._identity.inspect.origin import origin_of_name


class Mode(NamedTuple):
    """How to read one mode from its module, and how to set it in a worker."""

    name: str
    module: str
    read: Callable[[Any], Any]  # gives a false value for the default, as if it were not imported
    write: Callable[[Any, Any], object]
    setters: tuple[str, ...]  # the calls that it covers, by the start of their dotted names
    counts_with: tuple[str, ...] | None = None  # if given, only for code that has such a name
    is_per_thread: bool = False
    is_for_all: bool = False  # it affects code that never names the module


def changed_modes() -> Iterator[tuple[Mode, Any]]:
    for mode in MODES.values():
        if (module := sys.modules.get(mode.module)) and (value := mode.read(module)):
            yield mode, value


def set_mode(name: str, value: Any) -> None:
    MODES[name].write(importlib.import_module(MODES[name].module), value)


def _unlike(defaults: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in now.items() if value != defaults.get(name, value)}


def _torch_modes(torch: Any) -> dict[str, Any]:
    now = {
        "set_default_dtype": torch.get_default_dtype(),
        "use_deterministic_algorithms": torch.are_deterministic_algorithms_enabled(),
    }
    return _unlike({"set_default_dtype": torch.float32, "use_deterministic_algorithms": False}, now)


def _set_torch_modes(torch: Any, modes: dict[str, Any]) -> None:
    if "set_default_dtype" in modes:
        torch.set_default_dtype(modes["set_default_dtype"])
    if "use_deterministic_algorithms" in modes:
        torch.use_deterministic_algorithms(True, warn_only=True)


def _matmul_precision(torch: Any) -> str | None:
    try:
        precision: str = torch.get_float32_matmul_precision()
    except RuntimeError:  # it was assigned for each backend, and is found as an assignment
        return None
    return None if precision == "highest" else precision


def _autocasts(torch: Any) -> dict[str, Any]:
    devices = filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps", "xpu"))
    return {device: torch.get_autocast_dtype(device) for device in devices}


def _set_autocasts(torch: Any, dtypes: dict[str, Any]) -> None:
    for device, dtype in dtypes.items():
        torch.set_autocast_enabled(device, True)
        torch.set_autocast_dtype(device, dtype)


def _default_device(torch: Any) -> str | None:
    kind: str = torch.get_default_device().type  # ranks differ in the index alone
    return None if kind == "cpu" else kind


def _decimal_context(decimal: Any) -> dict[str, Any]:
    now = decimal.getcontext()
    defaults = {"prec": 28, "rounding": "ROUND_HALF_EVEN", "Emin": -999999, "Emax": 999999}
    changed = _unlike(defaults, {name: getattr(now, name) for name in defaults})
    if now.traps != decimal.DefaultContext.traps:
        changed["traps"] = sorted((each for each in now.traps if now.traps[each]), key=repr)
    return changed


def _print_options(numpy: Any) -> dict[str, Any]:
    defaults = {"precision": 8, "threshold": 1000, "edgeitems": 3, "linewidth": 75, "sign": "-"}
    defaults |= {"suppress": False, "floatmode": "maxprec", "legacy": False, "formatter": None}
    return _unlike(defaults, numpy.get_printoptions())


def _pandas_options(config: Any) -> dict[str, Any]:
    options = config._registered_options
    now = {
        key: functools.reduce(dict.get, key.split("."), config._global_config) for key in options
    }
    return _unlike({key: option.defval for key, option in options.items()}, now)


def _pillow_plugins(image: Any) -> list[tuple[Any, ...]]:
    """The formats that other packages have added. Pillow's own are loaded as files need them."""
    return [
        (
            name,
            opener,
            image.SAVE.get(name),
            [e for e in image.EXTENSION if image.EXTENSION[e] == name],
        )
        for name, opener in image.OPEN.items()
        if not str(getattr(opener[0], "__module__", "")).startswith("PIL.")
    ]


def _add_pillow_plugins(image: Any, plugins: list[tuple[Any, ...]]) -> None:
    for name, opener, saver, extensions in plugins:
        image.register_open(name, *opener)
        image.register_extensions(name, extensions)
        if saver:
            image.register_save(name, saver)


def _locales(locale: Any) -> dict[str, str]:
    names = ("LC_COLLATE", "LC_MONETARY", "LC_NUMERIC", "LC_TIME")
    now = {name: locale.setlocale(getattr(locale, name)) for name in names}
    return _unlike(dict.fromkeys(names, "C"), now)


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


_NO_ROW = ()
_LIST = [
    Mode(
        "torch's defaults",
        "torch",
        _torch_modes,
        _set_torch_modes,
        ("torch.set_default_dtype", "torch.use_deterministic"),
    ),
    Mode(
        "torch's default device",
        "torch",
        _default_device,
        lambda torch, kind: torch.set_default_device(kind),
        ("torch.set_default_device",),
        _NO_ROW,
        is_per_thread=True,
    ),
    Mode(
        "torch's matmul precision",
        "torch",
        _matmul_precision,
        lambda torch, precision: torch.set_float32_matmul_precision(precision),
        ("torch.set_float32_matmul",),
    ),
    Mode(
        "torch's gradient mode",
        "torch",
        lambda torch: not torch.is_grad_enabled(),
        lambda torch, _: torch.set_grad_enabled(False),
        ("torch.set_grad_enabled", "torch.autograd.set_grad_enabled"),
        is_per_thread=True,
    ),
    Mode(
        "torch's autocast",
        "torch",
        _autocasts,
        _set_autocasts,
        ("torch.set_autocast",),
        is_per_thread=True,
    ),
    Mode(
        "numpy's print options",
        "numpy",
        _print_options,
        lambda numpy, options: numpy.set_printoptions(**options),
        ("numpy.set_printoptions",),
        is_per_thread=True,
    ),
    Mode(
        "numpy's handling of errors",
        "numpy",
        lambda numpy: {kind: how for kind, how in numpy.geterr().items() if how == "raise"},
        lambda numpy, handling: numpy.seterr(**handling),
        ("numpy.seterr",),
        is_per_thread=True,
    ),
    Mode(
        "pandas' options",
        "pandas._config.config",
        _pandas_options,
        lambda config, options: [config.set_option(*each) for each in options.items()],
        ("pandas.set_option", "pandas.reset_option"),
    ),
    Mode(
        "scikit-learn's configuration",
        "sklearn._config",
        lambda config: _unlike(config._global_config, config.get_config()),
        lambda config, options: config.set_config(**options),
        ("sklearn.set_config",),
        is_per_thread=True,
    ),
    Mode(
        "Pillow's plugins",
        "PIL.Image",
        _pillow_plugins,
        _add_pillow_plugins,
        ("PIL.Image.register_open", "PIL.Image.register_extension"),
    ),
    Mode(
        "the decimal context",
        "decimal",
        _decimal_context,
        lambda decimal, changed: decimal.setcontext(decimal.Context(**changed)),
        ("decimal.setcontext",),
        is_per_thread=True,
        is_for_all=True,
    ),
    Mode(
        "the locale",
        "locale",
        _locales,
        lambda locale, names: [locale.setlocale(getattr(locale, n), names[n]) for n in names],
        ("locale.setlocale",),
        is_for_all=True,
    ),
    Mode(
        "the csv field size limit",
        "csv",
        lambda csv: csv.field_size_limit() != 131072 and csv.field_size_limit(),
        lambda csv, limit: csv.field_size_limit(limit),
        ("csv.field_size_limit",),
        ("csv", "DictReader", "reader"),
        is_for_all=True,
    ),
    Mode(
        "the recursion limit",
        "sys",
        lambda _: sys.getrecursionlimit(),
        lambda _, limit: sys.setrecursionlimit(max(limit, sys.getrecursionlimit())),
        (),
        ("RecursionError",),
        is_for_all=True,
    ),
    Mode(
        "the limit on digits",
        "sys",
        lambda _: sys.get_int_max_str_digits() != 4300 and [sys.get_int_max_str_digits()],
        lambda _, limit: sys.set_int_max_str_digits(*limit),
        (),
        is_for_all=True,
    ),
    Mode(
        "the socket timeout",
        "socket",
        lambda socket: socket.getdefaulttimeout(),
        lambda socket, seconds: socket.setdefaulttimeout(seconds),
        ("socket.setdefaulttimeout",),
        _NO_ROW,
        is_for_all=True,
    ),
    Mode(
        "the logging configuration",
        "logging",
        _loggers,
        _set_loggers,
        ("logging.",),
        _NO_ROW,
        is_for_all=True,
    ),
    Mode(
        "the logging level",
        "logging",
        lambda logging: logging.root.level,
        lambda *_: None,
        (),
        ("isEnabledFor", "getEffectiveLevel"),
        is_for_all=True,
    ),
    Mode(
        "the warning filters",
        "warnings",
        _filters,
        _add_filters,
        ("warnings.",),
        _NO_ROW,
        is_for_all=True,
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
        is_for_all=True,
    ),
]
MODES = {mode.name: mode for mode in _LIST}
