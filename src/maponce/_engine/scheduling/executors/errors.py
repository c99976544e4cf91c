"""An exception's way from a worker to the caller, as its own class and with its traceback.

Pickle alone fails on exceptions whose constructor takes other arguments than they store, and on
classes that cannot be imported by name.
"""

import pickle
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self, cast

from maponce._engine.worker.protocol import Reply
from maponce._frozen import frozen
from maponce.exceptions import WorkerError


class WorkerTraceback(Exception):
    """Shows where in the worker an exception was raised."""


@frozen
class PackedError:
    lineage: list[tuple[str, str]]  # module and name of its class, then of each base
    message: str
    whole: bytes | None
    arguments: bytes | None
    attributes: dict[str, bytes | None]
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        return cls(
            [_name_of(kind) for kind in type(error).__mro__],
            _text_of(error),
            _dumped(error),
            _dumped(error.args),
            {name: _dumped(value) for name, value in vars(error).items()},
            "".join(traceback.format_exception(error)),
        )

    def unpack(self) -> BaseException:
        error = _loaded(self.whole)
        if not self._is_faithful(error):
            error = self._rebuilt()
        for name, raw in self.attributes.items():
            if name == "__notes__" or name not in vars(error):
                vars(error)[name] = _loaded(raw)
        error.__cause__ = WorkerTraceback("\n" + self.trace)
        assert isinstance(error, BaseException)
        return error

    def _is_faithful(self, error: object) -> bool:
        return _name_of(type(error)) == self.lineage[0] and _text_of(error) == self.message

    def _rebuilt(self) -> BaseException:
        # The latest class of a name wins, as when a notebook cell has been run again.
        known = {_name_of(kind): kind for kind in _descendants(BaseException)}
        for name in filter(known.__contains__, self.lineage):
            with suppress(TypeError):
                error = known[name].__new__(known[name])
                error.args = _loaded(self.arguments) or (self.message,)
                return error
        return WorkerError(self.message)


def _descendants(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    yield kind
    for child in type.__subclasses__(kind):
        yield from _descendants(child)


def _name_of(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__qualname__


def _text_of(error: object) -> str:
    try:
        return str(error)
    except Exception:
        return type(error).__name__


def _dumped(value: object) -> bytes | None:
    try:
        return pickle.dumps(value)
    except Exception:
        return None


def _loaded(raw: bytes | None) -> Any:
    try:
        return None if raw is None else pickle.loads(raw)
    except Exception:
        return None


def pack_reply(reply: Reply) -> bytes:
    errors = {name: getattr(reply, name) for name in ("error", "last_failure")}
    packed = {name: PackedError.of(error) for name, error in errors.items() if error is not None}
    return pickle.dumps((replace(reply, error=None, last_failure=None), packed))


def unpack_reply(raw: bytes) -> Reply:
    reply, packed = cast("tuple[Reply, dict[str, PackedError]]", pickle.loads(raw))
    for name, error in packed.items():
        setattr(reply, name, error.unpack())
    return reply
