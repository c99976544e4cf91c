"""Whose code raised an event?"""

import enum
import functools
import weakref
from collections.abc import Container
from itertools import islice
from types import FrameType

from maponce._identity.inspect.distributions import SITE_FOLDERS
from maponce._identity.inspect.origin import STANDARD_LIBRARY
from maponce._messages import OWN_FOLDER
from maponce._observe.events.charging import stack

_FINALISER = weakref.finalize.__call__.__code__


class Asker(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()
    STANDARD = enum.auto()
    MAPONCE = enum.auto()


def asker_of(frame: FrameType | None, *, standard: bool = False) -> Asker:
    """Whose this frame is. The standard library acts for its caller, unless `standard` is set."""
    for each in stack(frame):
        if (owner := _owner_of(each.f_code.co_filename)) is not Asker.STANDARD or standard:
            return owner
    return Asker.STANDARD


def caller_beyond(frame: FrameType, modules: Container[object]) -> FrameType:
    """The nearest caller of this frame that is in none of these modules."""
    callers = (
        each for each in stack(frame.f_back) if each.f_globals.get("__name__") not in modules
    )
    return next(callers, frame)


def is_library_being_imported(frame: FrameType) -> bool:
    """Whether the top level of an installed module is running, inside the observed function."""
    for each in stack(
        frame.f_back if _owner_of(frame.f_code.co_filename) is Asker.MAPONCE else frame
    ):
        owner = _owner_of(each.f_code.co_filename)
        if owner is Asker.MAPONCE:
            break
        if owner is Asker.LIBRARY and each.f_code.co_name == "<module>":
            return True
    return False


def is_cleaning_up(frame: FrameType) -> bool:
    """Whether the collector has interrupted the function, to finalise an object of anybody's."""
    return any(each.f_code is _FINALISER for each in stack(frame))


def is_called_from(frame: FrameType, packages: Container[str], depth: int) -> bool:
    names = (str(each.f_globals.get("__name__")) for each in islice(stack(frame), depth))
    return any(name.partition(".")[0] in packages for name in names)


def is_installed(path: str) -> bool:
    return any(name in path for name in SITE_FOLDERS)


@functools.cache
def _owner_of(file: str) -> Asker:
    if file.startswith(OWN_FOLDER):
        return Asker.MAPONCE
    if is_installed(file):
        return Asker.LIBRARY
    return Asker.STANDARD if file.startswith((STANDARD_LIBRARY, "<frozen ")) else Asker.USER
