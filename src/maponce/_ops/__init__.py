"""What each `Dataset` method does, as functions from one `Subject` to the next.

The modules load on first use, and the engine with them. `import maponce` and a DataLoader's
workers, which only read, do without both.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from maponce._ops import bridging as bridging
    from maponce._ops import chain as chain
    from maponce._ops import column_edits as column_edits
    from maponce._ops import combining as combining
    from maponce._ops import creating as creating
    from maponce._ops import generating as generating
    from maponce._ops import json_columns as json_columns
    from maponce._ops import labels as labels
    from maponce._ops import loading as loading
    from maponce._ops import mapping as mapping
    from maponce._ops import rewriting as rewriting
    from maponce._ops import rows as rows
    from maponce._ops import splitting as splitting
    from maponce._ops import upkeep as upkeep
else:

    def __getattr__(name):
        if name.startswith("_"):
            raise AttributeError(name)
        return importlib.import_module(f"{__name__}.{name}")
