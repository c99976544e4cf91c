"""Sources of randomness that a function can reach, and draws from the global generators."""

import importlib
import random
import sys
from typing import Any

from maponce._identity.code.footprint import Footprint

_MODULES = ("random", "_random", "secrets", "uuid", "numpy.random", "tempfile", "faker")
_CLOCKS = ("time", "monotonic", "perf_counter", "process_time")
_SOURCES = (
    *_MODULES,
    *("os.urandom", "os.getrandom", "posix.urandom", "posix.getrandom"),
    *(f"time.{clock}{unit}" for clock in _CLOCKS for unit in ("", "_ns")),
    *("time.localtime", "time.gmtime", "time.ctime", "time.asctime", "time.strftime"),
    *("torch.Generator", "torch._C.Generator", "torch.distributions", "torch.nn.modules.dropout"),
    *("torchvision.transforms", "albumentations", "scipy.stats"),
)
# Methods that draw, on objects whose type the bytecode does not tell. A false alarm costs little.
_DRAWS = frozenset(
    {
        *("now", "utcnow", "today", "sample", "shuffle", "choice", "permutation", "generate"),
        *("bernoulli", "multinomial", "normal", "normal_", "uniform", "uniform_", "dropout"),
    }
)


def reaches_randomness(footprint: Footprint) -> bool:
    if footprint.reaches(*_SOURCES) or not footprint.installed_modules.isdisjoint(_MODULES):
        return True
    return any(name in _DRAWS or name.startswith("rand") for name in footprint.mentions)


class GlobalGenerators:
    """Tells whether a global generator has moved since this was made."""

    def __init__(self, footprint: Footprint) -> None:
        if footprint.reaches("numpy.random"):
            importlib.import_module("numpy.random")  # loaded on first use, and seeded only then
        self._before = _states()

    def drawn_from(self) -> str | None:
        for name, state in _states().items():
            if name == "torch" and name not in self._before:
                torch = sys.modules[name]  # imported by the function itself
                self._before[name] = _bytes(torch.Generator().manual_seed(torch.initial_seed()))
            if self._before.setdefault(name, state) != state:
                return name
        return None


def _states() -> dict[str, object]:
    states: dict[str, object] = {"random": random.getstate()}
    if get_state := getattr(sys.modules.get("numpy.random"), "get_state", None):
        states["numpy.random"] = _comparable(get_state(legacy=False))
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        cuda = sys.modules["torch"].cuda
        states["torch"] = b"".join(map(_bytes, (generator, *cuda.default_generators)))
    return states


def _bytes(generator: Any) -> bytes:
    return bytes(generator.get_state().numpy())


def _comparable(state: Any) -> object:
    if isinstance(state, dict):
        return [_comparable(item) for item in state.values()]
    return state.tobytes() if hasattr(state, "tobytes") else state
