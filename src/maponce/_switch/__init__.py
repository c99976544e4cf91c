"""The switch: programs that import `datasets` get maponce's `map` and `filter`, unmodified.

`startup` waits in each interpreter for `datasets` to load. `methods` then replaces the two methods,
and `calls` runs each call, unless `limits` finds that only `datasets` itself can.
"""

import os
import sys
from collections.abc import MutableMapping

from maponce._switch.startup import sitecustomize


def install() -> None:
    """Make `map` and `filter` of Hugging Face `datasets` run through maponce.

    It holds for this process and for the Python processes that it starts, whether `datasets` is
    imported before or after. Every object stays a `datasets` object. A call that maponce cannot
    run goes to `datasets` itself, and a summary is printed at exit. A second call does nothing.

    Raises:
        UnsupportedError: The `datasets` that is imported is not version 3.6, 4 or 5.
    """
    datasets = sys.modules.get("datasets")
    if sitecustomize.is_hugging_face(datasets):
        from maponce._switch.methods import replace_methods

        replace_methods(datasets)
    sitecustomize.watch_for_datasets()
    sitecustomize.open_tally()
    reach_children(os.environ)


def reach_children(environment: MutableMapping[str, str]) -> None:
    """Put the switch on in each interpreter that starts with this environment."""
    given = environment.get("PYTHONPATH", "")
    if sitecustomize.FOLDER not in given.split(os.pathsep):
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [sitecustomize.FOLDER, given]))
