"""Imports inside a function. The user's modules are loaded to be hashed; libraries never are."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from types import FunctionType, ModuleType
from typing import Any

from maponce._identity.inspect.objects import is_class
from maponce._identity.inspect.origin import (
    STANDARD,
    Origin,
    find,
    is_module,
    namespace_of,
    origin_of_module,
    origin_of_name,
    origin_of_spec,
)

_DOTTED_NAME = re.compile(r"[A-Za-z_][\w.]{0,200}[.:][A-Za-z_][\w.]{0,200}")


def absolute_name(module: str, level: int, namespace: dict[str, Any]) -> str:
    if not level:
        return module
    package = namespace.get("__package__") or str(namespace.get("__name__")).rpartition(".")[0]
    return ".".join(filter(None, (package.rsplit(".", level - 1)[0], module)))


def locate(parts: Sequence[str]) -> Origin | None:
    """The origin that a module would have, without importing it. None if it does not exist."""
    top = parts[0]
    try:
        if (loaded := sys.modules.get(top)) is not None and is_module(loaded):
            origin, folders = origin_of_module(loaded), namespace_of(loaded).get("__path__")
        elif loaded is not None:  # a module that has put another object in its place
            return origin_of_name(type(loaded).__module__)
        elif spec := importlib.util.find_spec(top):
            origin, folders = origin_of_spec(spec), spec.submodule_search_locations
        else:
            return None
    except (ImportError, ValueError):
        return None
    if origin is STANDARD and folders and len(parts) > 1 and top not in sys.stdlib_module_names:
        # A namespace package such as `google` belongs to no one; what is in it does.
        inner = PathFinder.find_spec(parts[1], list(folders))
        if inner and inner.has_location:
            return origin_of_spec(inner)
    return origin


def load(name: str) -> ModuleType | str:
    """Import a module of the user's. If that fails, return the name of the error instead."""
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        return type(error).__name__


def loaded_user_modules(*, with_script: bool) -> Iterator[ModuleType]:
    for name, module in sorted(sys.modules.copy().items()):
        if name in ("__main__", "__mp_main__"):
            if with_script and name == "__main__":
                yield module
        elif (
            is_module(module)
            and "__file__" in namespace_of(module)
            and origin_of_module(module).is_user
        ):
            yield module


def named_code(texts: Iterable[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Find the texts that name code in a loaded module of the user's. Yield module and path."""
    for text in sorted(filter(_DOTTED_NAME.fullmatch, texts)):
        parts = text.replace(":", ".").split(".")
        for end in range(len(parts) - 1, 0, -1):
            module: Any = sys.modules.get(name := ".".join(parts[:end]))
            if is_module(module) and origin_of_module(module).is_user:
                if callable(find(name, ".".join(parts[end:]))):
                    yield name, tuple(parts[end:])
                break


def sources_behind(name: str) -> Iterator[str]:
    """The source files of a loaded module of the user's, and of the user's modules that it uses."""
    pending, seen = [sys.modules.get(name)], set()
    while pending:
        module = pending.pop()
        if module is None or id(module) in seen or not is_module(module):
            continue
        seen.add(id(module))
        if origin_of_module(module).is_user:
            namespace = namespace_of(module).copy()
            if isinstance(file := namespace.get("__file__"), str):
                yield file
            for value in namespace.values():
                is_code = type(value) is FunctionType or is_class(value)
                pending.append(sys.modules.get(str(value.__module__)) if is_code else value)
