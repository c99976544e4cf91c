"""The extension's C files. setup.py runs this too, so it imports nothing of maponce."""

import zlib
from pathlib import Path


def source_files() -> list[Path]:
    return sorted((Path(__file__).parent / "c").glob("*.[ch]"))


def source_digest() -> str:
    """Return a name for this state of the source. It is also a valid C identifier."""
    return f"crc{zlib.crc32(b''.join(map(Path.read_bytes, source_files()))):08x}"
