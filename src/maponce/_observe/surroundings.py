"""Record the variables, arguments and packages that a function uses, through libraries too."""

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from types import CodeType, FrameType

import pyarrow as pa

from maponce._credentials import is_credential
from maponce._identity.code import environment
from maponce._identity.code.footprint import Footprint
from maponce._identity.inspect.distributions import Distribution, required_by
from maponce._identity.inspect.origin import is_module, origin_of_module, origin_of_namespace
from maponce._observe import facts
from maponce._observe.events import taps
from maponce._observe.events.askers import Asker, asker_of, caller_beyond, is_library_being_imported
from maponce._observe.keepers import Keepers
from maponce._platform import pattern

_LOOKUPS = ("os", "collections.abc", "_collections_abc", taps.__name__)
_PARSERS = ("argparse", "optparse", "getopt", "fileinput")
_PREFIX = pattern(r"[A-Z][A-Z0-9_]+_")
_CHILD_STARTERS = ("subprocess", "Popen")
_EXPANDERS = ("expanduser", "expandvars")
_ASK_FOR_THE_PLACE = ("absolute", "abspath", "cwd", "getcwd", "realpath", "resolve")
_TAKE_A_PART = ("basename", "name", "parts", "stem")


class FactLog:
    """The facts of one run, each as it was when it was first used."""

    def __init__(self, footprint: Footprint, keepers: Keepers, texts: set[str]) -> None:
        """`texts` are the strings that the function's own code uses."""
        self._footprint, self._keepers, self._texts = footprint, keepers, texts
        self._ignored = footprint.ignored()
        self._seen: dict[str, facts.Seen] = {}
        self._sweepers: set[CodeType] = set()
        self._is_versioned = any(each.version is not None for each in footprint.declarations)
        self._may_show_place = not footprint.mentions.isdisjoint(_ASK_FOR_THE_PLACE)
        self._required: set[str] | None = None
        self._owned: set[str] = set()  # the library folders whose owners are settled

    def variable(self, name: str, frame: FrameType) -> None:
        caller = caller_beyond(frame, _LOOKUPS)
        is_in_a_path = caller.f_code.co_qualname.startswith(_EXPANDERS)
        is_in_a_path = is_in_a_path and asker_of(caller) is Asker.USER
        if not self._counts(name, is_spelled=is_in_a_path):
            return
        is_part_of_a_sweep = caller.f_code in self._sweepers and name not in caller.f_code.co_consts
        if not is_part_of_a_sweep and asker_of(caller) is not Asker.MAPONCE:
            self.note(facts.key_of("variable", name), frame)

    def sweep(self, frame: FrameType) -> None:
        """Some code goes through all variables, as a settings class does to find its own."""
        caller = caller_beyond(frame, _LOOKUPS)
        self._sweepers.add(code := caller.f_code)
        asker = asker_of(caller, standard=True)
        is_for_a_child = any(
            name in caller.f_globals or name in code.co_names for name in _CHILD_STARTERS
        )
        if asker is not Asker.USER and (asker is not Asker.LIBRARY or is_for_a_child):
            return
        texts = [each for each in code.co_consts if type(each) is str and _PREFIX.fullmatch(each)]
        prefixes = texts if texts and "startswith" in code.co_names else [""]
        if prefixes == [""] and is_library_being_imported(caller):
            return
        for prefix in prefixes:
            self._note_variables(prefix, frame)

    def child_process(self, programs: Iterable[str], frame: FrameType) -> None:
        """The user's code starts programs by these names, and they may read any variable."""
        self._note_variables("", frame)
        for name in filter(shutil.which, set(programs) - self._ignored):  # the rest may be row text
            self.note(facts.key_of("program", name), frame)

    def outputs(self, columns: list[pa.Array]) -> None:
        """A project may move and still hit, unless the function has put its place into the rows."""
        if not self._may_show_place or facts.key_of("place") in self._seen:
            return
        # Its start also shows in a path that leads out of it, or whose rest is escaped.
        place = Path.cwd()
        signs = [os.fsencode(Path(*place.parts[:3]))]
        if not self._footprint.mentions.isdisjoint(_TAKE_A_PART):
            signs.append(os.fsencode(place.name))
        parts = (part.to_pybytes() for column in columns for part in column.buffers() if part)
        if any(sign in part for part in parts for sign in signs):
            self.note(facts.key_of("place"), None)

    def arguments(self, frame: FrameType) -> None:
        caller = caller_beyond(frame, ())
        is_parser = caller.f_globals.get("__name__") in _PARSERS
        is_theirs = asker_of(caller, standard=True) in (Asker.USER, Asker.LIBRARY)
        is_ignored = not self._ignored.isdisjoint(("argv", "sys.argv"))
        if (is_parser or is_theirs) and not is_ignored and not is_library_being_imported(caller):
            self.note(facts.key_of("arguments"), frame)

    def installed_file(self, path: str, frame: FrameType) -> None:
        """A module or a data file is read. What a library imports as it loads is its own affair."""
        folder = os.path.dirname(path)
        if folder in self._owned or is_library_being_imported(frame):
            return
        if asker_of(frame) is not Asker.MAPONCE:
            origin = origin_of_namespace({"__name__": "", "__file__": path})
            self._package(origin.distribution, frame)
            if not folder.endswith("-packages"):
                self._owned.add(folder)

    def note(self, key: str, frame: FrameType | None) -> None:
        if key not in self._seen:
            self._seen[key] = facts.digest(key)
        if frame:
            self._keepers.keep({key: self._seen[key]}, frame)

    def inputs(self) -> dict[str, facts.Seen]:
        # A package that is loaded by name raises no event if something has imported it before.
        for name in self._texts & sys.modules.keys():
            if is_module(module := sys.modules[name]):
                self._package(origin_of_module(module).distribution, None)
        return dict(self._seen)

    def _note_variables(self, prefix: str, frame: FrameType) -> None:
        if "environ" not in self._ignored:
            ignored = sorted(filter(str.isidentifier, self._ignored))
            self.note(facts.key_of("variables", prefix, *ignored), frame)
            for name in environment.all_as_given():
                if name.startswith(prefix) and self._counts(name):
                    self.note(facts.key_of("variable", name), frame)

    def _counts(self, name: str, *, is_spelled: bool = False) -> bool:
        if name in self._footprint.environment.literal or name in self._ignored:
            return False
        is_spelled = is_spelled or name in self._texts
        return environment.is_setting(name) or (is_spelled and not is_credential(name))

    def _package(self, found: Distribution | None, frame: FrameType | None) -> None:
        """The packages in the fingerprint, and those that they require, are settled there."""
        if found is None or self._is_versioned or found.name in self._footprint.packages:
            return
        if self._required is None:
            self._required = required_by(self._footprint.packages.values()) | {"maponce"}
        if found.name not in self._required and found.name not in self._ignored:
            self.note(facts.key_of("package", found.name), frame)
