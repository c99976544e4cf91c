"""Pass what a loader has read on to later maps, in which it will not read it again."""

from collections.abc import Mapping
from types import FrameType

from maponce._identity.code.footprint import Footprint
from maponce._observe import memos
from maponce._observe.events.charging import stack
from maponce._observe.facts import Seen


class Keepers:
    """The code in one footprint that may keep its result."""

    def __init__(self, footprint: Footprint) -> None:
        self._code = memos.keepers_of(footprint)
        self.inherited = memos.read_earlier(footprint)

    def keep(self, inputs: Mapping[str, Seen], caller: FrameType) -> bool:
        """Credit these inputs to the keepers that are running, and say whether there is one."""
        running = self._code and self._code.intersection(each.f_code for each in stack(caller))
        if running:
            memos.remember_reads(running, inputs)
            self.inherited.update((key, inputs[key]) for key in inputs if key in self.inherited)
        return bool(running)
