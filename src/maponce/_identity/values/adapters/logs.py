"""Loggers, consoles and progress bars. No row depends on one, but a worker's lines should show."""

import copy
import functools
import importlib
import io
from typing import Any

from maponce._identity.values.adapters import MEANINGLESS
from maponce._identity.values.registry import Fields, Rule, nothing


def _bar_identity(bar: Any) -> Fields:
    return Fields({}, if_named={"total": bar.total})


def _silent_bar(bar: Any) -> Any:
    return functools.partial(bar.__class__, total=bar.total, disable=True), ()


def _reduce_core(core: Any) -> Any:
    handlers = {number: _direct(handler) for number, handler in core.handlers.items()}
    return _global_core, (), core.__getstate__() | {"handlers": handlers}


def _global_core() -> object:
    """Loguru has one for the process, which libraries in the worker log through as well."""
    return importlib.import_module("loguru").logger._core


def _direct(handler: Any) -> object:
    """Copy a handler so that it writes by itself. Its queue leads to a thread of this process."""
    twin = copy.copy(handler)
    queued = ("_queue", "_confirmation_event", "_confirmation_lock", "_multiprocessing_context")
    vars(twin).update(dict.fromkeys(queued), _enqueue=False, _sink=handler._sink)
    return twin


def _appending(path: str) -> Any:
    """A worker only appends. Rotating and compressing are left to the process that set them."""
    sink = importlib.import_module("loguru._file_sink").FileSink
    return functools.partial(sink, delay=True), (path.replace("{", "{{").replace("}", "}}"),)


def _reduce_stream_sink(sink: Any) -> Any:
    name = sink._stream.name if type(sink._stream) is io.TextIOWrapper else None
    return _appending(name) if type(name) is str and name[0] != "<" else NotImplemented


RULES: dict[type | str, Rule] = {
    "tqdm.std.tqdm": Rule(_bar_identity, nothing, _silent_bar),
    "rich.console.Console": Rule(nothing, nothing, lambda console: (type(console), ())),
    "rich.progress.Progress": MEANINGLESS,
    "loguru._logger.Logger": MEANINGLESS,
    "loguru._logger.Core": Rule(reduce=_reduce_core),
    "loguru._file_sink.FileSink": Rule(
        reduce=lambda sink: _appending(sink._file_path or sink._create_path())
    ),
    "loguru._simple_sinks.StreamSink": Rule(reduce=_reduce_stream_sink),
}
