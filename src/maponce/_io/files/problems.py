"""The limits on what a file may hold, and the wording of what is wrong with one."""

from maponce import _messages
from maponce.exceptions import DatasetGenerationError, MaponceWarning

MAX_RECORD_BYTES = 256 << 20
MAX_NESTING = 200


def refusal(file: str, line: int | None, cause: str) -> DatasetGenerationError:
    return DatasetGenerationError(_messages.printable(_located(file, line, cause)))


def too_long(file: str, line: int, what: str) -> DatasetGenerationError:
    return refusal(file, line, f"this {what} is over the limit of {MAX_RECORD_BYTES >> 20} MiB")


def warn(file: str, line: int | None, cause: str) -> None:
    _messages.warn(_located(file, line, cause), MaponceWarning)


def _located(file: str, line: int | None, cause: str) -> str:
    return f"{file}: {cause}" if line is None else f"{file}, line {line}: {cause}"
