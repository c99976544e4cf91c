"""Pass what a loader has read on to later maps, in which it will not read it again."""

import enum
from collections.abc import Collection, Mapping
from types import FrameType

from maponce._identity.code.footprint import Footprint
from maponce._observe import memos
from maponce._observe.events.charging import stack
from maponce._observe.facts import Seen


class Keeping(enum.IntEnum):
    """How much the code that is running may keep."""

    NOTHING = 0
    ONE_RESULT = 1  # in a variable
    ALL_RESULTS = 2


class Keepers:
    """The code in one footprint that may keep its result."""

    def __init__(self, footprint: Footprint) -> None:
        self._code, self._memos = memos.keepers_of(footprint), memos.memos_of(footprint)
        self.inherited = memos.read_earlier(footprint)

    def keep(self, inputs: Mapping[str, Seen], caller: FrameType) -> Keeping:
        """Credit these inputs to the keepers that are running."""
        running = self._code and self._code.intersection(each.f_code for each in stack(caller))
        if not running:
            return Keeping.NOTHING
        memos.remember_reads(running, inputs)
        self.inherited.update((key, inputs[key]) for key in inputs if key in self.inherited)
        return Keeping.ALL_RESULTS if running & self._memos else Keeping.ONE_RESULT

    def release(self, paths: Collection[str]) -> None:
        """These have proved to be the files of single rows, which no variable keeps."""
        memos.forget_reads(self._code - self._memos, paths)
