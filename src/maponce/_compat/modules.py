"""The modules of `datasets`, as in `from maponce.arrow_dataset import Dataset`.

None has a file. Each is a list of names, which are looked up on first use.
"""

import importlib
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from maponce._api.unsupported import missing_name
from maponce._config import cache_root
from maponce._extras import require

_ROWS = "maponce._engine.worker.lazy_rows"

# Each module, with its names by where they live. A parent comes before its children.
MODULES: dict[str, dict[str, str]] = {
    "arrow_dataset": {"maponce": "Column Dataset DatasetInfo Features"},
    "arrow_reader": {"maponce": "ReadInstruction"},
    "builder": {"maponce.exceptions": "DatasetGenerationCastError DatasetGenerationError"},
    "combine": {"maponce": "concatenate_datasets interleave_datasets"},
    "config": {},
    "data_files": {"maponce.exceptions": "EmptyDatasetError"},
    "dataset_dict": {"maponce": "Dataset DatasetDict IterableDataset IterableDatasetDict"},
    "distributed": {"maponce._compat.distributed": "split_dataset_by_node"},
    "download": {"maponce": "DownloadConfig DownloadMode"},
    "download.download_config": {"maponce": "DownloadConfig"},
    "download.download_manager": {"maponce": "DownloadConfig DownloadMode"},
    "features.audio": {"maponce": "Audio"},
    "features.features": {
        "maponce": "Array2D Array3D Array4D Array5D Audio ClassLabel Features Image Json "
        "LargeList List Sequence Value",
        "maponce._arrow.features": "FeatureType",
    },
    "features.image": {"maponce": "Image"},
    "formatting": {},
    "formatting.formatting": {_ROWS: "LazyBatch LazyDict LazyRow"},
    "info": {"maponce": "DatasetInfo"},
    "iterable_dataset": {"maponce": "IterableDataset"},
    "load": {"maponce": "load_dataset load_dataset_builder load_from_disk"},
    "splits": {"maponce": "NamedSplit Split SplitDict SplitInfo"},
    "utils.info_utils": {"maponce": "VerificationMode"},
}
_OUR_NAMES = {"LazyDict": "Lazy", "EmptyDatasetError": "DataFilesNotFoundError"}

_first_values: dict[str, Any] = {}


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        for home, names in MODULES[self.__name__.removeprefix("maponce.")].items():
            if name in names.split():
                return getattr(importlib.import_module(home), _OUR_NAMES.get(name, name))
        return missing_name(self.__name__, name)


class _Config(ModuleType):
    """The cache folder is ours. Every other setting is theirs, and governs what they do for us."""

    def __getattr__(self, name: str) -> Any:
        if name == "HF_DATASETS_CACHE":
            return cache_root()
        if not name.isupper():
            return missing_name(self.__name__, name)
        return getattr(require("datasets.config", f"config.{name}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.isupper():
            _first_values.setdefault(name, getattr(self, name, None))
        if name == "HF_DATASETS_CACHE":
            os.environ["MAPONCE_CACHE_DIR"] = os.fspath(value)
        elif name.isupper():
            setattr(require("datasets.config", f"config.{name}"), name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        """Undo the assignments. That is how `mock.patch` restores a setting."""
        setattr(self, name, _first_values[name])


def add_modules() -> None:
    """Make each module importable, and an attribute of its parent."""
    for path, homes in MODULES.items():
        name = f"maponce.{path}"
        module = (_Config if path == "config" else _Module)(name)
        exported = " ".join(homes.values()).split()
        vars(module).update(__spec__=ModuleSpec(name, None), __all__=exported)
        sys.modules[name] = module
        parent, _, own_name = name.rpartition(".")
        setattr(sys.modules[parent], own_name, module)
