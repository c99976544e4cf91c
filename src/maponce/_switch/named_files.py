"""`cache_file_name`, with the meaning that it has in `datasets`: a file that is there is used."""

import glob
import json
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from maponce import _drafts
from maponce._switch.limits import HandBack


def check(name: str, *, may_load: bool) -> None:
    """Leave the call to them if they would read the file, or refuse its name."""
    stem, extension = os.path.splitext(name)
    if not extension:
        raise HandBack("cache_file_name has no extension")
    shards = glob.escape(stem) + "_[0-9]*_of_[0-9]*" + glob.escape(extension)
    if may_load and (os.path.exists(name) or glob.glob(shards)):
        raise HandBack(f"{os.path.basename(name)} exists, and is read whatever the function")


def write(name: str, table: pa.Table, fingerprint: str) -> None:
    """Write a file from which they restore the rows, the features and the fingerprint."""
    described: dict[str, Any] = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    metadata = {"huggingface": json.dumps({**described, "fingerprint": fingerprint})}
    table, path = table.replace_schema_metadata(metadata), Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with _drafts.replacing(path) as draft, pa.OSFile(str(draft), "wb") as file:  # noqa: SIM117
        with pa.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
