"""The text that the benchmarks run on: Debian's dict-gcide, one paragraph a row."""

import gzip
import sys
from pathlib import Path

DICTIONARY = Path("/usr/share/dictd/gcide.dict.dz")


def paragraphs(count):
    """The dictionary has about 250,000. Past that they come again, numbered apart."""
    if not DICTIONARY.exists():
        sys.exit("The corpus is missing: apt-get install dict-gcide")
    text = gzip.decompress(DICTIONARY.read_bytes()).decode("latin-1")
    found = [" ".join(part.split()) for part in text.split("\n\n") if part.strip()]
    for number in range(count):
        lap, at = divmod(number, len(found))
        yield f"{found[at]} ({lap})" if lap else found[at]
