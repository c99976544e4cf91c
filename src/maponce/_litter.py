"""Files that a desktop or an editor leaves in a folder. They are no part of any data."""

import re

from maponce._platform import pattern

_NAME = pattern(
    r"""\.DS_Store | \._.* | \.localized | \.AppleDouble | __MACOSX | Icon\r
      | \.Spotlight-V100 | \.Trashes | \.fseventsd | \.TemporaryItems
      | (?i: (eh)?thumbs\.db | desktop\.ini | \$recycle\.bin ) | .*:Zone\.Identifier
      | \.directory | \.Trash-\d+ | \.nfs[0-9a-f]{8,} | @eaDir | \.ipynb_checkpoints
      | ~\$.* | \.~lock\..*\# | \..+\.sw[op]""",
    re.VERBOSE | re.DOTALL,
)


def is_litter(name: str) -> bool:
    """Whether this is the name of such a file or folder, as `.DS_Store` and `Thumbs.db` are."""
    return _NAME.fullmatch(name) is not None
