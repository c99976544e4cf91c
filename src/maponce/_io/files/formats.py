"""The formats that can be loaded, and the file names that go with each."""

import os
from collections.abc import Sequence

from maponce._litter import is_litter

EXTENSIONS = {
    "parquet": {"parquet", "geoparquet", "gpq"},
    "arrow": {"arrow", "feather", "ipc"},
    "json": {"json", "jsonl", "ndjson"},
    "csv": {"csv", "tsv"},
    "text": {"txt"},
    "imagefolder": {
        "apng", "avif", "bmp", "dds", "dib", "gif", "icns", "ico", "j2k", "jfif", "jp2", "jpe",
        "jpeg", "jpg", "pbm", "pcx", "pgm", "png", "pnm", "ppm", "psd", "tga", "tif", "tiff",
        "webp",
    },
    "audiofolder": {
        "aif", "aifc", "aiff", "au", "caf", "flac", "m4a", "mp3", "nist", "oga", "ogg", "opus",
        "rf64", "snd", "sph", "voc", "w64", "wav", "wma",
    },
}  # fmt: skip
MEDIA_FOLDERS = ("imagefolder", "audiofolder")
ARCHIVES = {"zip", "tar", "tgz"}
METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

_COMPRESSIONS = {"gz", "gzip", "bz2", "xz", "zst", "zstd", "lz4"}
_FORMATS = {suffix: name for name, suffixes in EXTENSIONS.items() for suffix in suffixes}
# Files that describe a dataset, and that no wildcard is meant to match.
_PAPERWORK = {
    "README.md",
    "config.json",
    "dataset_dict.json",
    "dataset_info.json",
    "dataset_infos.json",
    *("_SUCCESS", "_metadata", "_common_metadata"),  # of Spark, Hadoop and Dask
}


def extension(file: str) -> str:
    """What a file's name says it holds: `csv` for `a.CSV`, `a.csv.gz` and `a.csv.zip`."""
    _, *suffixes = os.path.basename(file).lower().split(".")
    while len(suffixes) > 1 and suffixes[-1] in _COMPRESSIONS:
        suffixes.pop()
    if len(suffixes) > 1 and suffixes[-1] in ARCHIVES and suffixes[-2] in _FORMATS:
        suffixes.pop()
    return suffixes[-1] if suffixes else ""


def format_of(file: str) -> str | None:
    return _FORMATS.get(extension(file))


def may_hold(file: str, builder: str) -> bool:
    return format_of(file) == builder or extension(file) in ARCHIVES


def of_format(files: Sequence[str], builder: str) -> list[str]:
    """The files that are named for a format, or all if none is. Any file can be text."""
    named = [file for file in files if builder == "text" or may_hold(file, builder)]
    return named or list(files)


def common_folder(files: Sequence[str]) -> str:
    """The innermost folder around all of these paths or URLs, with its last slash."""
    shared = os.path.commonprefix(list(files))  # noqa: RUF071 (commonpath would fold a URL's slashes)
    return shared[: max(map(shared.rfind, ("/", os.sep))) + 1]


def is_clutter(relative: str) -> bool:
    """Whether a path is hidden, lies in a folder like `__MACOSX`, or describes the data."""
    *folders, name = relative.replace(os.sep, "/").split("/")
    hidden = (folder.startswith((".", "__")) for folder in folders if folder not in (".", ".."))
    if name.startswith(".") or name in _PAPERWORK or any(hidden):
        return True
    return "_temporary" in folders or any(map(is_litter, (*folders, name)))
