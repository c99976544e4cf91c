"""Python source that is read while a function runs: to be imported, unpickled or only shown."""

import os
import sys
from types import FrameType

from maponce._identity.code.footprint import Footprint
from maponce._identity.code.imports import loaded_user_modules, sources_behind
from maponce._identity.inspect.origin import namespace_of
from maponce._observe.events.askers import Asker, asker_of, is_called_from
from maponce._observe.events.charging import Charge
from maponce._observe.files.log import FileLog

_SOURCE_READERS = ("getsource", "getsourcelines")


class Sources:
    """Decides which source files are inputs. Code that is in the fingerprint need not be."""

    def __init__(self, footprint: Footprint, files: FileLog) -> None:
        self._files = files
        self._wants_text = not footprint.mentions.isdisjoint(_SOURCE_READERS)
        self._unpickled: set[str] = set()
        self._being_imported: dict[str, Charge] = {}

    def opened(self, path: str, charge: Charge) -> None:
        if is_imported(charge.frame):
            self._files.read(path, charge._replace(calls=[]))  # the module stays for later calls
        elif self._wants_text or not _is_only_looked_at(path, charge.frame):
            self._files.read(path, charge)

    def unpickled(self, module: str, charge: Charge) -> None:
        """No code names the class of a pickled object, so its source files are inputs."""
        if module not in sys.modules:
            self._being_imported[module] = charge
        elif module not in self._unpickled:
            self._unpickled.add(module)
            for path in sources_behind(module):
                self._files.read(self._files.project.spelling_of(path), charge._replace(calls=[]))

    def catch_up(self) -> None:
        for module in list(self._being_imported):
            self.unpickled(module, self._being_imported.pop(module))


def source_of(path: str) -> str:
    """A compiled module counts by its source."""
    folder, name = os.path.split(path)
    if os.path.basename(folder) != "__pycache__":
        return path
    return os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")


def is_imported(frame: FrameType) -> bool:
    return frame.f_back is not None and frame.f_back.f_code.co_name == "get_code"


def _is_only_looked_at(path: str, frame: FrameType) -> bool:
    """Whether a traceback or a compiler reads the source of code that is already loaded."""
    if is_called_from(frame, ("linecache",), 4):
        return True
    if asker_of(frame) is Asker.USER:
        return False
    loaded = (namespace_of(each)["__file__"] for each in loaded_user_modules(with_script=False))
    script = namespace_of(sys.modules["__main__"]).get("__file__")
    return os.path.abspath(path) in {os.path.abspath(file) for file in (script, *loaded) if file}
