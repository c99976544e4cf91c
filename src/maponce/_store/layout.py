"""Every name in the cache. docs/format.md describes what the files hold.

<root>/v1/
  files/<2 hex>/<digest>               a file's content digest
  locks/<2 hex>.lock                   short mutexes; never deleted
  owners/<owner>.lock                  held while a process lives
  calls/<call>/<step>                  the steps that a function of one name has had
  sources/<fingerprint>-<digest>       the files that loaded data came from
  annexes/<digest>/                    pins on what lies beside v1/, as annexes.py describes
  steps/<step>/step.json
  steps/<step>/stateful                the function was seen to change its own state
  steps/<step>/catalog                 a sketch of the keys in its small runs
  steps/<step>/<input>/<n>[-<hex>]/    a run; the suffix marks one that others may not join
    run.json
    manifest.json                      written last and once: its presence is the hit
    retired                            a later run replaces this one
    cache-<fingerprint>.arrow          the shard, if one covers the whole input; otherwise
    cache-<fingerprint>-<start>-<stop>-<checksum>.arrow
    <checksum>.keys                    the ledgers of the shard with that checksum
    <start>-<claimant>-<hex>.part      a shard being written, with a .keys of the same stem
    <claimant>.failures                the calls that have failed in one map
    <claimant>.claims                  the rows that a map is working on
    <owner>.pin                        a process uses this run
    <digest>.origins                   where the rows that it was lent came from
    <digest>.download, turn.lock       a file on its way from the remote, and who fetches it
    asked                              who has fetched the remote's rows for it, and where to
    <digest>.shared                    the remote with this digest has the run
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from maponce._frozen import frozen
from maponce._platform import cached_property, pattern

FORMAT_VERSION = 1

STEP_RECORD = "step.json"
STATEFUL_MARK = "stateful"
CATALOG = "catalog"
RUN_RECORD = "run.json"
MANIFEST = "manifest.json"
CONDEMNED_MANIFEST = "manifest.condemned"
RETIRED_MARK = "retired"
ASKED = "asked"

_OWNER = r"[0-9a-f]{8}\.\d+\.[0-9a-f]{8}"
_CLAIMANT = rf"{_OWNER}\.\d+"
DIGEST = pattern(r"[0-9a-f]{32}")
RUN = pattern(r"(\d+)(-[0-9a-f]{8})?")
OWNER_LOCK = pattern(rf"({_OWNER})\.lock")
PIN = pattern(rf"({_OWNER})\.pin")
CLAIMS = pattern(rf"({_CLAIMANT})\.claims")
ORIGINS = pattern(r"[0-9a-f]{32}\.origins")
_DOWNLOAD = pattern(rf"[0-9a-f]{{32}}\.download|{ASKED}")
SHARING = pattern(r"[0-9a-f]{32}\.shared|turn\.lock")
PART = pattern(rf"(\d+)-({_CLAIMANT})-[0-9a-f]+\.part")
KEYS = pattern(r"[0-9a-f]{32}\.keys")
_KEYS_OF_PART = pattern(rf"\d+-{_CLAIMANT}-[0-9a-f]+\.keys")
FAILURES = pattern(rf"({_CLAIMANT})\.failures")
_RANGED_SHARD = pattern(r"cache-.+-(\d+)-(\d+)-([0-9a-f]{32})\.arrow", re.DOTALL)


@frozen
class Cache:
    root: Path

    @cached_property
    def base(self) -> Path:
        return self.root / f"v{FORMAT_VERSION}"

    @cached_property
    def steps(self) -> Path:
        return self.base / "steps"

    @cached_property
    def files(self) -> Path:
        return self.base / "files"

    @cached_property
    def owners(self) -> Path:
        return self.base / "owners"

    @cached_property
    def calls(self) -> Path:
        return self.base / "calls"

    def mutex(self, key: str) -> Path:
        return self.base / "locks" / f"{key[:2]}.lock"

    def owner_lock(self, owner: str) -> Path:
        return self.owners / f"{owner}.lock"

    def file_memo(self, stat_digest: str) -> Path:
        return self.files / stat_digest[:2] / stat_digest


class ShardName(NamedTuple):
    name: str
    start: int
    stop: int
    checksum: str


def plain_shard_name(fingerprint: str) -> str:
    return f"cache-{fingerprint}.arrow"


def ranged_shard_name(fingerprint: str, start: int, stop: int, checksum: str) -> ShardName:
    return ShardName(f"cache-{fingerprint}-{start}-{stop}-{checksum}.arrow", start, stop, checksum)


def parse_shard_name(name: str) -> ShardName | None:
    match = _RANGED_SHARD.fullmatch(name)
    return ShardName(name, int(match[1]), int(match[2]), match[3]) if match else None


def part_name(start: int, claimant: str, tag: str = "") -> str:
    """A new name, whose last field begins with the hex digits of `tag`."""
    return f"{start}-{claimant}-{tag}{os.urandom(4).hex()}.part"


def keys_name(checksum: str) -> str:
    return f"{checksum}.keys"


def keys_of_part(part: Path) -> Path:
    return part.with_suffix(".keys")


def is_work(name: str) -> bool:
    """Whether a name is that of rows, keys or failures. A lone shard's plain name is not."""
    return any(
        kind.fullmatch(name)
        for kind in (_RANGED_SHARD, PART, KEYS, _KEYS_OF_PART, FAILURES, _DOWNLOAD)
    )


def run_name(number: int, *, private: bool) -> str:
    return f"{number}-{os.urandom(4).hex()}" if private else str(number)


def names_in(folder: Path) -> list[str]:
    """The entries of a folder that may be absent, or be removed at any moment."""
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
