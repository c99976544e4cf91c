"""Inputs that are not files: variables, the command line, packages, programs, links and such.

A *fact* is recorded beside a run's files, under a key that no path can equal, with a digest of
what the run saw. None stands for something absent.
"""

import os
import re
import sys
from itertools import pairwise
from typing import Literal, TypeAlias

from maponce._credentials import MASK, is_credential
from maponce._digest import FileStat, digest_of, stat_of
from maponce._identity.code import environment
from maponce._identity.inspect.distributions import installed_version
from maponce._identity.values.masking import Masker
from maponce._observe.files.programs import program_digest
from maponce._observe.listing import data_in

Kind: TypeAlias = Literal[
    "variable", "variables", "arguments", "package", "program",
    "place", "folder", "tree", "link", "times",
]  # fmt: skip
Seen: TypeAlias = FileStat | str | None  # a file's stat, or a fact's digest

_MARK = "\0"
_OF_THE_LAUNCHER = r"--local[-_]rank=\d+|.*kernel-[\w-]+\.json"
_WORDS = {
    "variable": "the environment variable {}",
    "variables": "the set of environment variables named {}*",
    "arguments": "the command line",
    "package": "the package {}",
    "program": "the program {}",
    "place": "the working folder",
    "link": "the link {}",
    "times": "the time or mode of the file {}",
    "folder": "the folder {}",
    "tree": "a file in the folder {}",
}


def key_of(kind: Kind, *details: str) -> str:
    """`digest` shows the details of each kind."""
    return _MARK.join(("", kind, *details))


def is_fact(key: str) -> bool:
    return key.startswith(_MARK)


def is_about_files(key: str) -> bool:
    return not is_fact(key) or key.split(_MARK)[1] in ("folder", "tree", "link", "times")


def describe(key: str) -> str:
    """Name a file or a fact in a sentence."""
    if not is_fact(key):
        return f"the file {key}"
    _, kind, *details = key.split(_MARK)
    return _WORDS.get(kind, "an input that only a newer maponce knows").format(*details)


def name_to_ignore(key: str) -> str:
    """The entry of `ignore=` that leaves a file or a fact out."""
    match key.split(_MARK):
        case ["", "arguments"]:
            return "argv"
        case ["", "variables", *_]:
            return "environ"
        case ["", _, name, *_]:
            return name
    return key


def look(key: str) -> Seen:
    """How a file or a fact is now."""
    return digest(key) if is_fact(key) else stat_of(key)


def is_as_seen(key: str, seen: Seen) -> bool:
    # A worker inherits a variable that an earlier map has set, but not the record of who set it.
    return look(key) == seen or (is_fact(key) and digest(key, dict(os.environ)) == seen)


def digest(key: str, variables: dict[str, str] | None = None) -> str | None:
    """The digest of a fact. Variables are as the script left them, unless they are given."""
    found: object
    match key.split(_MARK)[1:]:
        case ["variable", name]:
            value = environment.as_given(name) if variables is None else variables.get(name)
            found = value and Masker().text(value)
        case ["variables", prefix, *ignored]:
            every = environment.all_as_given() if variables is None else variables
            names = (name for name in every if name.startswith(prefix) and name not in ignored)
            found = sorted(filter(environment.is_setting, names))
        case ["arguments"]:
            found = _arguments()
        case ["package", name]:
            found = installed_version(name)
        case ["program", name]:
            found = program_digest(name)
        case ["place"]:
            found = os.getcwd()
        case ["link", path]:
            found = os.readlink(path) if os.path.islink(path) else None
        case ["times", path]:
            return digest_of_times(stat_of(path))
        case ["folder", path]:
            found = os.path.isdir(path) or None
        case ["tree", path, deep, *endings]:
            every_file = ((name, stat) for name, stat in data_in(path, deep=bool(deep)) if stat)
            chosen = (each for each in every_file if each[0].endswith(tuple(endings)))
            found = sum(int(digest_of(name, stat.size, stat.mtime_ns), 16) for name, stat in chosen)
        case _:
            return None
    return None if found is None else digest_of(found)


def digest_of_times(stat: FileStat | None) -> str | None:
    return stat and digest_of(stat.mtime_ns, stat.ctime_ns)


def _arguments() -> list[str]:
    masker, masked = Masker(), []
    for before, word in pairwise(list.__iter__(sys.argv)):  # past the tap that may be on it
        name, equals, _ = word.partition("=")
        if before.startswith("-") and is_credential(before):
            word = MASK
        if not re.fullmatch(_OF_THE_LAUNCHER, word):
            masked.append(name + MASK if equals and is_credential(name) else masker.text(word))
    return masked
