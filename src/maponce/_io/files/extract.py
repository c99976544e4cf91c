"""Zip files of images or sounds, unpacked once into the cache so that cells can name them."""

import shutil
import zipfile
from pathlib import Path

from maponce._digest import digest_of, random_digest
from maponce._io.files import formats, problems
from maponce._io.files.discover import folder_files
from maponce._io.files.unpack import reporting_damage


def extracted(file: str, root: Path) -> list[str]:
    """The files in a zip file. Any other file stands for itself."""
    if (suffix := formats.extension(file)) in formats.ARCHIVES - {"zip"}:
        problems.warn(file, None, "the archive is left out: unpack it to load what it holds")
    if suffix != "zip":
        return [file]
    with reporting_damage(file), zipfile.ZipFile(file) as archive:
        members = [(item.filename, item.file_size, item.CRC) for item in archive.infolist()]
        folder = root / "extracted" / digest_of(members)
        if not folder.is_dir():
            draft = folder.with_name(f".{random_digest()}")
            try:
                draft.mkdir(parents=True)
                archive.extractall(draft)
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # else another process was quicker
                    raise
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder_files(folder)
