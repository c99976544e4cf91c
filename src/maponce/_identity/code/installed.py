"""Installed code counts by name and version, plus whatever the user has put into it."""

import builtins
import functools
import importlib
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

from maponce._identity.code import configs, shared
from maponce._identity.code.bindings import Binding, Edge, Route, fixed, read_installed
from maponce._identity.code.environment import is_environment
from maponce._identity.code.footprint import Footprint
from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import HELD, Access
from maponce._identity.inspect.origin import (
    STANDARD,
    Origin,
    edit_of,
    is_module,
    is_user_class,
    is_user_function,
    namespace_of,
    origin_of_module,
    origin_of_name,
    origin_of_namespace,
)
from maponce._identity.values.bulk import SCALARS

DATA = SCALARS | {list, tuple, dict, set, frozenset}
# Their attributes describe the process, and they hold hooks that no row depends on.
_INTERPRETER = ("sys", "builtins")
_RESOLVERS = (("pkgutil", "resolve_name"), ("pydoc", "locate"))

Name = tuple[str, str]  # a module, and a name within it or ""


def name_of(value: Any) -> Name | None:
    """The name of an installed module, class or function. None for anything else."""
    if is_module(value):
        return None if origin_of_module(value).is_user else (objects.module_name(value), "")
    if objects.is_class(value):
        return None if is_user_class(value) else (str(value.__module__), value.__qualname__)
    return None if is_user_function(value) else objects.installed_name(value)


def name_of_container(value: Any) -> str | None:
    """The dotted name of an installed module or class."""
    name = name_of(value) if is_module(value) or objects.is_class(value) else None
    return dotted(*name) if name else None


def place_in_library(value: Any) -> Name | None:
    """Find a function that a library makes as it is imported, as mpmath does its `sqrt`."""
    if type(value) is not FunctionType or name_of(value):
        return None
    top = str(value.__globals__.get("__name__")).partition(".")[0]
    return objects.home_among(value, [top]) if origin_of_name(top).distribution else None


def dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def is_importer(value: object) -> bool:
    """Whether it gives code a module by a name that may be computed."""
    means = (importlib.import_module, builtins.__import__, sys.modules)
    return any(value is each for each in means) or is_resolver(value)


def is_resolver(value: object) -> bool:
    """Whether it imports by a name that goes on past the module, as in "package.module:name"."""
    return type(value) is FunctionType and (value.__module__, value.__name__) in _RESOLVERS


class Libraries:
    """Records the installed code that is met, and yields the settings and patches found in it."""

    def __init__(self, footprint: Footprint, *, versions_count: bool) -> None:
        self._footprint = footprint
        self._versions_count = versions_count
        self._noted: set[Name] = set()
        self._searched: dict[int, object] = {}

    def note(self, value: Any, name: Name) -> Iterator[Edge]:
        """Record an installed module, class or function, and yield the user's patches to it."""
        if name in self._noted:
            return
        self._noted.add(name)
        self.note_package(name[0], origin_of_name(name[0]))
        self._note_edit(name[0])
        if is_module(value):
            self._footprint.installed_modules.add(name[0])
        else:
            self._footprint.installed_names.add(dotted(*name))
        if objects.is_class(value):
            yield from self.note_bases(value)
        yield from self._patches(value, name[0])

    def note_bases(self, cls: type) -> Iterator[Edge]:
        for base in cls.__mro__[:-1]:
            if name := name_of(base):
                yield from self.note(base, name)

    def note_package(self, module: str, origin: Origin) -> None:
        if self._versions_count and origin.distribution:
            self._footprint.packages[origin.distribution.name] = origin.distribution
        elif self._versions_count and origin.binary:
            self._footprint.binaries[module] = origin.binary

    def _note_edit(self, module: str) -> None:
        if self._versions_count and (edit := edit_of(module)):
            self._footprint.binaries[module] = edit

    def follow(self, owner: Any, name: str, access: Access, *, late: bool) -> Iterator[Edge]:
        """Follow an access such as `lib.config.LIMIT` into an installed module or class.

        `late` means that the function imports the module in its body. How much of the path exists
        depends on what has been imported so far, and a fingerprint must not. So the path counts
        by its spelling, and the value at its end only if that is a setting.
        """
        self._footprint.installed_names.add(dotted(name, *access.path))
        top = name.partition(".")[0]
        while access.path and (is_module(owner) or objects.is_class(owner)):
            key, access = access.path[0], access.rest()
            binding, name = Binding(read_installed, owner, key), f"{name}.{key}"
            found = binding.read()
            if is_environment(found) or is_importer(found):
                yield Edge(fixed(found, name), name, [access])
                return
            inner = name_of(found)
            if inner and not late and inner[1].rpartition(".")[2] not in (key, ""):
                yield Edge(
                    binding, name, [HELD], Route(owner, (key,))
                )  # `json.loads = orjson.loads`
            if inner is None:
                if not access.rebinds and _is_setting(binding, top, late):
                    yield Edge(binding, name, [access], Route(owner, (key,)))
                return
            if late or (not is_module(found) and inner[0].partition(".")[0] == top):
                if not late:
                    self._note_edit(inner[0])
                yield from self._patches(found, inner[0])
            else:
                yield from self.note(found, inner)
            owner = found

    def _patches(self, value: Any, module: str) -> Iterator[Edge]:
        """The user's functions that have been put into a class, its bases or its module."""
        owners: list[Any] = list(value.__mro__[:-1]) if objects.is_class(value) else []
        if module not in _INTERPRETER and is_module(sys.modules.get(module)):
            owners.append(sys.modules[module])
        for owner in owners:
            if id(owner) in self._searched or (name := name_of(owner)) is None:
                continue
            self._searched[id(owner)] = owner
            members = dict(namespace_of(owner) if is_module(owner) else vars(owner))
            for key in sorted(key for key, member in members.items() if is_patch(member)):
                binding = Binding(read_installed, owner, key)
                yield Edge(binding, dotted(*name, key), [HELD], Route(owner, (key,)))


def is_patch(member: Any) -> bool:
    """Whether a member of an installed module or class is code that the user wrote."""
    kind = type(member)
    if kind is staticmethod or kind is classmethod or kind is MethodType:
        member = member.__func__
    elif kind is property:
        member = member.fget
    elif kind is functools.partial or kind is functools.partialmethod:
        member = member.func
    elif kind.__name__.endswith("Accessor"):  # as made by pandas' `register_series_accessor`
        accessor: Any = objects.instance_dict(member).get("_accessor")
        return objects.is_class(accessor) and is_user_class(accessor)
    if type(member) is not FunctionType:
        return False
    # Code that a library generates, as for a named tuple, has globals that are no module's.
    namespace = member.__globals__
    return "__spec__" in namespace and origin_of_namespace(namespace).is_user


def is_the_users(value: Any) -> bool:
    """Whether the user may have put this value into installed code, so that a worker needs it."""
    if type(value) in DATA or is_patch(value) or is_module(value) or objects.is_class(value):
        return True
    return is_user_class(type(value)) or name_of(value) is not None


def _is_setting(binding: Binding, top: str, late: bool) -> bool:
    """Whether an attribute of installed code may differ between two runs of one version."""
    value = binding.read()
    kind = type(value)
    if binding.holder is sys:
        return binding.key == "argv"
    if is_patch(value) or shared.route_to_owner(value) or configs.is_config(kind):
        return True
    if kind in DATA:
        return not (late and top in sys.stdlib_module_names)
    if late or value is objects.ABSENT:
        return False
    if is_module(value) or objects.is_class(value) or is_user_class(kind):
        return True
    return kind is functools.partial or origin_of_name(kind.__module__) is not STANDARD
