"""Imports inside a function. The user's modules are loaded to be hashed; libraries never are."""

import builtins
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from types import FunctionType, ModuleType
from typing import Any

from maponce._identity.code import installed
from maponce._identity.code.bindings import Edge, fixed
from maponce._identity.code.footprint import Footprint
from maponce._identity.code.resolving import resolved
from maponce._identity.inspect.accesses import WHOLE, Access, How
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.objects import is_class, module_name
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


class ImportEdges:
    """Yields the edges to what code imports, and records the libraries among that."""

    def __init__(self, footprint: Footprint, libraries: installed.Libraries) -> None:
        self._footprint = footprint
        self._libraries = libraries

    def of_function(self, function: FunctionType) -> Iterator[Edge]:
        usage = usage_of(function.__code__)
        yield from self.of_texts(usage.strings)
        for module, level, binds_top, accesses in usage.imports:
            name = _absolute_name(module, level, function.__globals__)
            yield from self._of_import(name, resolved(function, accesses), binds_top=binds_top)

    def of_texts(self, texts: Iterable[str]) -> Iterator[Edge]:
        """Follow text that names the user's code, as `_target_: tools.clean` does for Hydra."""
        for module, path in _named_code(texts):
            yield from self._of_import(module, [Access(path, How.HELD)])

    def of_call(self, importer: object, name: object) -> Iterator[Edge]:
        """Follow a call such as `import_module(name)`. `name` is a string only if it is known."""
        is_absolute = isinstance(name, str) and name[:1] not in ("", ".")
        if is_absolute and not installed.is_resolver(importer):
            yield from self._of_import(str(name), [WHOLE])
            if importer is builtins.__import__:  # which returns the top package
                yield from self._of_import(str(name), [WHOLE], binds_top=True)
            return
        # It could be any of them. One that is not loaded yet will be recorded as a file.
        for module in list(loaded_user_modules(with_script=importer is sys.modules)):
            yield _module_edge(module, [WHOLE])

    def load(self, name: str) -> ModuleType | str:
        """Import a module of the user's. If that fails, return the name of the error instead."""
        was_loaded = name in sys.modules
        try:
            return importlib.import_module(name)
        except (Exception, SystemExit) as error:
            return type(error).__name__
        finally:
            self._footprint.ran_imports |= not was_loaded and name in sys.modules

    def _of_import(
        self, name: str, accesses: Sequence[Access], *, binds_top: bool = False
    ) -> Iterator[Edge]:
        top = name.partition(".")[0]
        bound = top if binds_top else name
        origin = locate([*name.split("."), *(accesses[0].path[:1] if accesses else ())])
        if origin is not None and not origin.is_user:
            self._libraries.note_package(top, origin)
            self._footprint.installed_names.add(name)
            for access in accesses:
                yield from self._libraries.follow(sys.modules.get(bound), bound, access, late=True)
        elif isinstance(loaded := self.load(name) if origin else "ModuleNotFoundError", str):
            yield Edge(fixed(loaded, f"import {name}"), name, [WHOLE])
        else:
            yield _module_edge(loaded, ())
            yield _module_edge(sys.modules[bound], accesses)


def _module_edge(module: ModuleType, accesses: Sequence[Access]) -> Edge:
    name = module_name(module) if is_module(module) else type(module).__module__
    return Edge(fixed(module, "import"), name, accesses)


def _absolute_name(module: str, level: int, namespace: dict[str, Any]) -> str:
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


def _named_code(texts: Iterable[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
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
