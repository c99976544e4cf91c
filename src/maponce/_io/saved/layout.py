"""What a saved folder holds, in the layout that `datasets` also reads and writes.

state.json, dataset_info.json, data-00000-of-00002.arrow, ...    one dataset
dataset_dict.json, and a folder like that for each split         several
"""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from maponce._frozen import frozen
from maponce._io.files import problems
from maponce._view.table import Table

STATE = "state.json"
INFO = "dataset_info.json"
SPLITS = "dataset_dict.json"
FORMAT_KEYS = {
    "type": "_format_type",
    "columns": "_format_columns",
    "output_all_columns": "_output_all_columns",
    "format_kwargs": "_format_kwargs",
}
SHARD = re.compile(r"data-\d{5,}-of-\d{5,}\.arrow")


@frozen
class Saved:
    """One split as `save_to_disk` stores it: its rows, and the settings that go with them."""

    table: Table
    fingerprint: str
    split: str | None
    info: dict[str, Any]
    format: dict[str, Any]


class Index(NamedTuple):
    """The small files that describe a saved folder, wherever it lies."""

    place: str  # a path, or a URL without credentials
    content_of: Callable[[str], bytes | None]  # by the path from there; None if it is absent

    def read(self, name: str, *required: str) -> dict[str, Any] | None:
        if (text := self.content_of(name)) is None:
            return None
        with suppress(ValueError):
            if isinstance(content := json.loads(text), dict) and content.keys() >= set(required):
                return content
        cause = "the file is damaged: save the dataset again"
        raise problems.refusal(f"{self.place}/{name}", None, cause)

    def splits(self) -> list[str] | None:
        content = self.read(SPLITS, "splits")
        return None if content is None else [self._inside(name) for name in content["splits"]]

    def state(self, split: str = "") -> dict[str, Any] | None:
        content = self.read(within(split, STATE), "_data_files")
        for entry in content["_data_files"] if content else ():
            self._inside(entry["filename"])
        return content

    def files(self) -> list[str]:
        """All that the dataset consists of. An index file comes before the files that it lists."""
        splits, files = [""], []
        with suppress(ValueError, TypeError):
            if (named := self.splits()) is not None:
                splits, files = ["", *named], [SPLITS]
        for split in splits:
            with suppress(ValueError, TypeError, KeyError):  # the name is taken by something else
                if state := self.state(split):
                    names = [STATE, INFO, *(entry["filename"] for entry in state["_data_files"])]
                    files += [within(split, name) for name in names]
        return files

    def _inside(self, name: str) -> str:
        if not is_plain_name(name):
            raise problems.refusal(self.place, None, f"it lists {name!r}, which is not inside it")
        return name


def local_index(folder: Path) -> Index:
    def content_of(name: str) -> bytes | None:
        return (folder / name).read_bytes() if (folder / name).is_file() else None

    return Index(str(folder), content_of)


def within(split: str, name: str) -> str:
    return f"{split}/{name}" if split else name


def is_plain_name(name: str) -> bool:
    return bool(name) and not name.startswith(".") and os.path.basename(name) == name
