"""What a function can learn by asking whether a module, a package or a program is installed.

No event tells what such a question is about, so it is put for each name that the function holds.
Only names that are found count, and so a secret among them is never stored.
"""

import shutil
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import find_spec

from maponce._identity.code.footprint import Footprint
from maponce._identity.inspect.distributions import installed_version
from maponce._platform import pattern

_NAME = pattern(r"\w[\w+-]*(\.\w[\w+-]*)*")


def answers(footprint: Footprint) -> dict[str, object]:
    """By what was asked about, such as "the program ffmpeg"."""
    if any(each.version is not None for each in footprint.declarations):
        return {}
    return {
        f"the {kind} {name}": answer
        for kind, askers, ask in _QUESTIONS
        if footprint.reaches(*askers)
        for name in sorted(filter(_NAME.fullmatch, footprint.strings() - footprint.ignored()))
        if (answer := ask(name))
    }


def _is_importable(name: str) -> bool:
    """The packages around it are not imported. A plain folder, which may be an output, is none."""
    top, *inner = name.split(".")
    try:
        spec = find_spec(top)
    except ValueError:  # it is loaded, but no import has made it
        return True
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec is not None and spec.origin is not None


_QUESTIONS: tuple[tuple[str, tuple[str, ...], Callable[[str], object]], ...] = (
    ("module", ("importlib.util.find_spec", "pkgutil.find_loader"), _is_importable),
    ("package", ("importlib.metadata", "importlib_metadata", "pkg_resources"), installed_version),
    ("program", ("shutil.which",), shutil.which),
)
