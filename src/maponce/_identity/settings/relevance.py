"""Which libraries' settings can affect a function: those that it uses, and those that they use."""

import re
import sys
from collections.abc import Collection

from maponce._identity.code.footprint import Footprint
from maponce._identity.inspect.distributions import Distribution, installed_distribution
from maponce._identity.inspect.origin import origin_of_name
from maponce._platform import cached_property

# These describe the process, or decide what is cached and not what is computed.
_NEVER = ("builtins", "maponce", "os", "sys")
# Libraries of models and images ask for these only in an extra, and yet do their work with them.
_BACKENDS = ("pillow", "torch")
_TRANSFORMERS_MODEL = re.compile(
    r"transformers\..*([Pp]ipeline|modeling|Model|For[A-Z]|[Pp]rocess)"
)


class Relevance:
    """Answers for dotted names within libraries. `handed` are the distributions in the rows."""

    def __init__(self, footprint: Footprint, handed: Collection[str]) -> None:
        self._handed = handed
        self._packages = footprint.packages
        names = footprint.installed_names | footprint.installed_modules
        self._only_tokenizes = not any(map(_TRANSFORMERS_MODEL.match, footprint.installed_names))
        self._tops = {name.partition(".")[0] for name in names}.difference(_NEVER)
        if not footprint.mentions.isdisjoint(("decode", "encode", "open")):
            self._tops.add("codecs")  # whose registry strings and files consult

    def __bool__(self) -> bool:
        return bool(self._tops or self._handed)

    def uses(self, name: str) -> bool:
        if self._only_tokenizes and name.startswith("transformers.") and "oken" not in name:
            return False
        library = _distribution_of(name)
        return library.name in self._direct if library else name.partition(".")[0] in self._tops

    def may_use(self, name: str) -> bool:
        if name.partition(".")[0] not in sys.modules:
            return False
        library = _distribution_of(name)
        return self.uses(name) or (library is not None and library.name in self._required)

    def is_extended_by(self, name: str) -> bool:
        """Whether it may be a plugin: its library builds on one that the function uses."""
        library = _distribution_of(name)
        return library is not None and not self._direct.keys().isdisjoint(library.requirements())

    @cached_property
    def _direct(self) -> dict[str, Distribution]:
        # Under a version, the footprint has the names that are used but not their packages.
        loaded = map(_distribution_of, self._tops & sys.modules.keys())
        every = (*self._packages.values(), *loaded, *map(installed_distribution, self._handed))
        return {each.name: each for each in every if each and each.name not in _NEVER}

    @cached_property
    def _required(self) -> set[str]:
        pending = list(self._direct.values())
        users = [e for e in pending if not (e.name == "transformers" and self._only_tokenizes)]
        found = {n for each in users for n in each.requirements(extras=True) if n in _BACKENDS}
        while pending:
            new = set(pending.pop().requirements()) - found
            found |= new
            pending += filter(None, map(installed_distribution, new))
        return found.union(self._direct)


def _distribution_of(name: str) -> Distribution | None:
    return None if name.startswith("maponce.") else origin_of_name(name).distribution
