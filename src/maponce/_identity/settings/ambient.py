"""Read the modes that are in force, and set them in another process or thread."""

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from maponce._identity.settings import library_modes, standard_modes
from maponce._identity.settings.mode import Mode

MODES = {mode.name: mode for mode in (*library_modes.MODES, *standard_modes.MODES)}
SETTERS = tuple(setter for mode in MODES.values() for setter in mode.setters)


def changed_modes(among: Iterable[Mode]) -> Iterator[tuple[Mode, Any]]:
    """Yield the modes that are not at their defaults, with their values."""
    for mode in among:
        if (module := sys.modules.get(mode.module)) and (value := mode.read(module)):
            yield mode, value


def set_mode(name: str, value: Any) -> None:
    MODES[name].write(importlib.import_module(MODES[name].module), value)


def thread_initializer() -> Callable[[], None]:
    """Return a function that gives a new thread the modes of this one, such as `no_grad`."""
    changed = list(changed_modes(mode for mode in MODES.values() if mode.is_per_thread))

    def initialize() -> None:
        for mode, value in changed:
            set_mode(mode.name, value)

    return initialize
