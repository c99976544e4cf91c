"""Zip files of images or sounds, unpacked once into the cache so that cells can name them."""

import os
import zipfile
from pathlib import Path

from maponce import _drafts
from maponce._digest import digest_of
from maponce._io.files import formats, problems
from maponce._io.files.discover import folder_files
from maponce._io.files.unpack import reporting_damage
from maponce._store.annexes import Annex
from maponce._store.gc import make_room
from maponce._store.layout import Cache
from maponce._store.origins import note_source


def extracted(file: str, root: Path) -> dict[str, str]:
    """Unpack a zip file, and list its files with their paths in it. Any other lists itself."""
    if (suffix := formats.extension(file)) in formats.ARCHIVES - {"zip"}:
        problems.warn(file, None, "the archive is left out: unpack it to load what it holds")
    if suffix != "zip":
        return {file: os.path.basename(file)}
    with reporting_damage(file), zipfile.ZipFile(file) as archive:
        members = [(item.filename, item.file_size, item.CRC) for item in archive.infolist()]
        folder = root / "extracted" / digest_of(members)
        annex = Annex(Cache(root), folder)
        note_source(annex.cache, folder.name, [file])
        annex.keep_until_exit([folder.name])
        if not folder.is_dir():
            try:
                with _drafts.replacing(folder) as draft:
                    draft.mkdir(parents=True)
                    archive.extractall(draft)
            except OSError:
                if not folder.is_dir():  # else another process was quicker
                    raise
            make_room(annex)
    return {path: Path(path).relative_to(folder).as_posix() for path in folder_files(folder)}
