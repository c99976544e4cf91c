"""The user's code that has run before a map: modules, notebook cells and unfinished calls."""

import functools
import inspect
import os
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any, NamedTuple

from maponce._identity.inspect.bytecode import within
from maponce._identity.inspect.origin import (
    STANDARD_LIBRARY,
    is_module,
    namespace_of,
    origin_of_namespace,
)
from maponce._messages import OWN_FOLDER

_SITE = f"site-packages{os.sep}"

Place = tuple[str, int, str]


class Script(NamedTuple):
    """Code that has run, or that is running and has come as far as `frame` shows."""

    code: CodeType
    namespace: dict[str, Any]
    frame: FrameType | None = None

    def is_local(self, name: str) -> bool:
        return name in (*self.code.co_varnames, *self.code.co_cellvars, *self.code.co_freevars)

    def variables(self) -> Mapping[str, Any]:
        """The globals that it names, and its locals if it is under way."""
        if not self.code.co_flags & inspect.CO_OPTIMIZED:
            return self.namespace
        shared = (name for name in self.code.co_names if name in self.namespace)
        found = {name: self.namespace[name] for name in shared if not self.is_local(name)}
        if self.frame:
            found.update(snapshot := self.frame.f_locals)
            # Before Python 3.13 the frame keeps this copy, and `del model` would free nothing.
            if type(snapshot) is dict and {"locals", "vars"}.isdisjoint(self.code.co_names):
                snapshot.clear()
        return found


def scripts() -> list[Script]:
    """List them, each module before the code that may have imported it."""
    running = [
        Script(frame.f_code, frame.f_globals, frame)
        for frame in dict.fromkeys(_frames())
        if _is_the_users(frame.f_globals)
    ]
    unfinished = {id(each.namespace) for each in running if each.code.co_name == "<module>"}
    found = []
    for namespace in _user_namespaces(len(sys.modules), id(list(sys.modules.values())[-1])):
        if "get_ipython" in namespace:
            latest_first = dict.fromkeys(namespace.get("In", ())[::-1])  # each cell only once
            cells = map(_compiled, list(latest_first)[:0:-1])  # the last is the one that is running
            found += [Script(code, namespace) for code in cells if code]
        elif id(namespace) not in unfinished and (code := _code_of(namespace)):
            found.append(Script(code, namespace))
    return found + running[::-1]


def called_by_name(found: list[Script], names: set[str], known: Container[object]) -> set[Place]:
    """The functions that these names may lead to, in any number of steps short of `known`."""
    defined: dict[str, list[CodeType]] = defaultdict(list)
    for code in (code for script in found for code in within(script.code)):
        defined[code.co_name].append(code)
    pending, seen, called = names & defined.keys(), set(names), set()
    while pending:
        for outer in defined[pending.pop()]:
            is_class = not outer.co_flags & inspect.CO_OPTIMIZED
            for code in () if place_of(outer) in known else within(outer):
                if not is_class or code.co_name.startswith("__"):
                    called.add(place_of(code))
                    pending.update(n for n in code.co_names if n in defined and n not in seen)
                    seen.update(code.co_names)
    return called


def place_of(code: CodeType) -> Place:
    """The same for a code object and for its twin from compiling the file again."""
    return code.co_filename, code.co_firstlineno, code.co_name


@functools.lru_cache(maxsize=1)
def _user_namespaces(_modules: int, _latest: int) -> list[dict[str, Any]]:
    """The arguments change with each import, and so renew the answer."""
    namespaces = map(namespace_of, filter(is_module, list(sys.modules.values())))
    return sorted(filter(_is_the_users, namespaces), key=lambda each: str(each.get("__name__")))


def _frames() -> Iterator[FrameType]:
    """The script may be waiting in the main thread while another one maps."""
    frame: FrameType | None
    for frame in (sys._getframe(), sys._current_frames().get(threading.main_thread().ident or 0)):
        while frame is not None:
            yield frame
            frame = frame.f_back


def _is_the_users(namespace: Mapping[str, Any]) -> bool:
    # Finding the distribution of every loaded module would take longer than a hit may.
    file = namespace.get("__file__")
    if not isinstance(file, str):
        return namespace.get("__name__") == "__main__"
    is_installed = _SITE in file or file.startswith((STANDARD_LIBRARY, OWN_FOLDER))
    return not is_installed and origin_of_namespace(namespace).is_user


def _code_of(namespace: Mapping[str, Any]) -> CodeType | None:
    spec = namespace.get("__spec__")
    is_source = isinstance(getattr(spec, "loader", None), SourceFileLoader)
    return _loaded(spec.loader, id(spec)) if spec and is_source else None


@functools.cache
def _loaded(loader: SourceFileLoader, _import: int) -> CodeType | None:
    """A module drops its top-level code after running it. A reload has a new spec."""
    try:
        return loader.get_code(loader.name)
    except (OSError, SyntaxError, ImportError):  # the file has been edited or removed since
        return None


@functools.lru_cache(maxsize=4096)
def _compiled(cell: str) -> CodeType | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(cell, "<an earlier cell>", "exec")
    except (SyntaxError, ValueError):
        return None
