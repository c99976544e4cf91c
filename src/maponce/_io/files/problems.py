"""The limits on what a file may hold, and the wording of what is wrong with one."""

from collections.abc import Iterable
from typing import NamedTuple

from maponce import _messages
from maponce.exceptions import DatasetGenerationError, DataWarning

MAX_RECORD_BYTES = 256 << 20
MAX_NESTING = 200
MOST_REMARKS = 20  # for one file, and for one call


class Remark(NamedTuple):
    """Something that a reader left out or had to choose."""

    file: str
    line: int | None
    cause: str


def refusal(file: str, line: int | None, cause: str) -> DatasetGenerationError:
    return DatasetGenerationError(_messages.printable(_located(file, line, cause)))


def too_long(file: str, line: int, what: str) -> DatasetGenerationError:
    return refusal(file, line, f"this {what} is over the limit of {MAX_RECORD_BYTES >> 20} MiB")


def warn(file: str, line: int | None, cause: str) -> None:
    _messages.warn(_located(file, line, cause), DataWarning)


def warn_of(remarks: Iterable[Remark]) -> None:
    distinct = list(dict.fromkeys(remarks))
    for remark in distinct[:MOST_REMARKS]:
        warn(*remark)
    if rest := distinct[MOST_REMARKS:]:
        warn(*rest[0]._replace(cause=f"{rest[0].cause}. Further warnings are not shown"))


def _located(file: str, line: int | None, cause: str) -> str:
    return f"{file}: {cause}" if line is None else f"{file}, line {line}: {cause}"
