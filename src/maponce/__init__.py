"""A content-addressed, on-disk cache for dataset transforms: `import maponce as datasets`."""

from typing import TYPE_CHECKING

from maponce._memory import making_no_garbage as _making_no_garbage

with _making_no_garbage():
    from maponce import exceptions, features, fingerprint, utils
    from maponce._api.column import Column
    from maponce._api.combining import concatenate_datasets, interleave_datasets
    from maponce._api.compat import IterableDataset, IterableDatasetDict
    from maponce._api.dataset import Dataset, DatasetDict
    from maponce._api.info import (
        DatasetInfo,
        DownloadMode,
        NamedSplit,
        Split,
        SplitDict,
        SplitInfo,
        VerificationMode,
    )
    from maponce._api.loading import from_hf, load_dataset, load_from_disk
    from maponce._api.unsupported import missing_name as _missing_name
    from maponce._compat.modules import add_modules as _add_modules
    from maponce._compat.read_instruction import ReadInstruction
    from maponce._config import disable_caching, enable_caching, is_caching_enabled
    from maponce._engine.explain import Explanation
    from maponce._engine.scheduling.executors import RayExecutor
    from maponce._identity import register, transform
    from maponce._switch import install
    from maponce._version import __version__
    from maponce._view.subject import LineageStep
    from maponce.exceptions import FingerprintWarning
    from maponce.features import (
        Array2D,
        Array3D,
        Array4D,
        Array5D,
        Audio,
        ClassLabel,
        Features,
        Image,
        Json,
        LargeList,
        List,
        Sequence,
        Value,
    )
    from maponce.utils import (
        are_progress_bars_disabled,
        disable_progress_bar,
        disable_progress_bars,
        enable_progress_bar,
        enable_progress_bars,
        is_progress_bar_enabled,
        logging,
    )

__all__ = [
    "Array2D",
    "Array3D",
    "Array4D",
    "Array5D",
    "Audio",
    "ClassLabel",
    "Column",
    "Dataset",
    "DatasetDict",
    "DatasetInfo",
    "DownloadMode",
    "Explanation",
    "Features",
    "FingerprintWarning",
    "Image",
    "IterableDataset",
    "IterableDatasetDict",
    "Json",
    "LargeList",
    "LineageStep",
    "List",
    "NamedSplit",
    "RayExecutor",
    "ReadInstruction",
    "Sequence",
    "Split",
    "SplitDict",
    "SplitInfo",
    "Value",
    "VerificationMode",
    "__version__",
    "are_progress_bars_disabled",
    "concatenate_datasets",
    "disable_caching",
    "disable_progress_bar",
    "disable_progress_bars",
    "enable_caching",
    "enable_progress_bar",
    "enable_progress_bars",
    "exceptions",
    "features",
    "fingerprint",
    "from_hf",
    "install",
    "interleave_datasets",
    "is_caching_enabled",
    "is_progress_bar_enabled",
    "load_dataset",
    "load_from_disk",
    "logging",
    "register",
    "transform",
    "utils",
]

if not TYPE_CHECKING:  # or a type checker would take any name for one of ours

    def __getattr__(name):
        return _missing_name(__name__, name)

    def __dir__():
        return __all__


_add_modules()
del TYPE_CHECKING
