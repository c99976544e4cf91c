"""The parts of `datasets` that maponce leaves out, each with what to use instead."""

import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any, NoReturn

from maponce._extras import require
from maponce.exceptions import UnsupportedError

_VIA_TO_HF = "call it on ds.to_hf()"
_VIA_FROM_HF = "call it in `datasets`, and pass the result to maponce.from_hf()"

_METHODS = {
    **dict.fromkeys(("from_spark", "from_sql"), _VIA_FROM_HF),
    **dict.fromkeys(
        (
            "add_elasticsearch_index", "add_faiss_index", "add_faiss_index_from_external_arrays",
            "drop_index", "get_index", "get_nearest_examples", "get_nearest_examples_batch",
            "is_index_initialized", "list_indexes", "load_elasticsearch_index", "load_faiss_index",
            "save_faiss_index", "search", "search_batch", "to_sql", "to_tf_dataset",
        ),
        _VIA_TO_HF,
    ),
}  # fmt: skip
_NAMES = {
    **dict.fromkeys(
        ("ArrowBasedBuilder", "BuilderConfig", "DatasetBuilder", "DownloadManager",
         "GeneratorBasedBuilder", "SplitGenerator", "StreamingDownloadManager"),
        "use Dataset.from_generator",
    ),
    **dict.fromkeys(
        ("BioSequence", "BioStructure", "Mesh", "Nifti", "Pdf", "Video"),
        "store the file's path as Value('string'), or its content as Value('binary')",
    ),
    "Translation": "use a dict with a Value('string') for each language",
    "TranslationVariableLanguages": "use a dict of two List(Value('string'))",
    "load_metric": "use the `evaluate` package",
}  # fmt: skip
# These concern the Hub or streams, which maponce leaves to `datasets`. They are that library's own.
_FORWARDED = frozenset({
    "DownloadConfig", "IterableColumn", "Version", "get_dataset_config_info",
    "get_dataset_config_names", "get_dataset_default_config_name", "get_dataset_infos",
    "get_dataset_split_names", "load_dataset_builder",
})  # fmt: skip
# These tell `datasets` where to put intermediate files. They never change the rows.
_STORAGE_ARGUMENTS = frozenset({
    "batch_size", "cache_file_name", "disable_nullable", "indices_cache_file_name",
    "keep_in_memory", "load_from_cache_file", "num_proc", "test_indices_cache_file_name",
    "train_indices_cache_file_name", "writer_batch_size",
})  # fmt: skip


def accept_storage_arguments(storage: Mapping[str, Any]) -> None:
    """Reject any keyword in a method's `**storage` that `datasets` would not know either."""
    if unknown := storage.keys() - _STORAGE_ARGUMENTS:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


def missing_method(owner: str, name: str) -> NoReturn:
    if name in _METHODS:
        raise UnsupportedError(f"maponce has no {owner}.{name}: {_METHODS[name]}")
    raise AttributeError(f"{owner!r} object has no attribute {name!r}")


def missing_name(module: str, name: str) -> Any:
    """Return the object of `datasets` that stands in for a name, or else explain its absence."""
    if name in _FORWARDED:
        return getattr(require("datasets", name), name)
    if name in _NAMES:
        # `from maponce import name` would replace the message of an AttributeError with its own.
        is_import = _is_from_import(sys._getframe(2))
        raise (ImportError if is_import else UnsupportedError)(
            f"maponce has no {name}: {_NAMES[name]}"
        )
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _is_from_import(frame: FrameType) -> bool:
    import opcode

    is_bootstrap = frame.f_code.co_name == "_handle_fromlist"
    return is_bootstrap or opcode.opname[frame.f_code.co_code[frame.f_lasti]] == "IMPORT_FROM"
