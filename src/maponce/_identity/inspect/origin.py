"""Whose code is this? The user's is hashed as loaded; installed code counts by name and version."""

import functools
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import replace
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from types import FunctionType, MethodDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any

from maponce._digest import file_digest, random_digest
from maponce._frozen import frozen
from maponce._identity.inspect.distributions import SITE_FOLDERS, Distribution, owner_of
from maponce._messages import OWN_FOLDER
from maponce._platform import was_replaced
from maponce._version import __version__

STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_IMPORTED_AT = time.time()
_NATIVE_METHODS = (MethodDescriptorType, WrapperDescriptorType)
_HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8


@frozen
class Origin:
    """Where code comes from. With no field set, it is the standard library."""

    is_user: bool = False
    distribution: Distribution | None = None
    binary: str | None = None  # the digest of an extension module that the user built


USER, STANDARD = Origin(is_user=True), Origin()


def origin_of_namespace(namespace: Mapping[str, Any]) -> Origin:
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if not isinstance(name, str) or name in ("__main__", "__mp_main__"):
        return USER
    if isinstance(file, str):
        return _origin_of_file(name, file)
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names:
        return STANDARD
    if locations := list(namespace.get("__path__") or ()):  # a namespace package
        in_site = all(not set(SITE_FOLDERS).isdisjoint(each.split(os.sep)) for each in locations)
        return STANDARD if in_site else USER
    return USER if top == name else origin_of_name(top)


def origin_of_module(module: ModuleType) -> Origin:
    return origin_of_namespace(namespace_of(module))


def origin_of_name(module: object) -> Origin:
    """The origin of a loaded module or its nearest parent: native code often invents a name."""
    name = module if isinstance(module, str) else ""
    while name and not is_module(sys.modules.get(name)):
        name = name.rpartition(".")[0]
    return origin_of_module(sys.modules[name]) if name else USER


def origin_of_spec(spec: ModuleSpec) -> Origin:
    file = spec.origin if spec.has_location else None
    locations = spec.submodule_search_locations
    return origin_of_namespace({"__name__": spec.name, "__file__": file, "__path__": locations})


@functools.cache
def edit_of(module: str) -> str | None:
    """A digest of an installed module that someone has changed by hand. None for any other."""
    file, owner = find(module, "__file__"), origin_of_name(module).distribution
    if not (isinstance(file, str) and owner and owner.folder and owner.is_edited(file)):
        return None
    # What is on disk may be newer than what was imported, and then stands for nothing.
    return random_digest() if os.stat(file).st_mtime > _IMPORTED_AT else file_digest(file)


def is_user_function(value: object) -> bool:
    # `__module__` will not do: functools.wraps copies it from whatever is wrapped.
    return type(value) is FunctionType and origin_of_namespace(value.__globals__).is_user


def is_user_class(cls: type) -> bool:
    """Whether a class counts by its code: the user's, or one that a library made at run time."""
    if cls.__flags__ & IMMUTABLE_TYPE or not cls.__flags__ & _HEAP_TYPE:
        return False
    if find(cls.__module__, cls.__qualname__) is cls:
        return origin_of_name(cls.__module__).is_user
    members = vars(cls)
    has_native_methods = any(
        type(each) in _NATIVE_METHODS and each.__objclass__ is cls for each in members.values()
    )
    return not has_native_methods and getattr(members.get("__new__"), "__self__", None) is not cls


def is_module(value: object) -> bool:
    return issubclass(type(value), ModuleType)  # isinstance would wake a lazy proxy


def namespace_of(module: ModuleType) -> dict[str, Any]:
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def find(module: object, qualname: str) -> object:
    """What a dotted name is bound to, or None. Imports nothing and runs no `__getattr__`."""
    found: Any = sys.modules.get(module) if isinstance(module, str) else None
    for name in qualname.split("."):
        if is_module(found):
            found = namespace_of(found).get(name)
        elif issubclass(type(found), type):
            found = vars(found).get(name)
            found = found.__func__ if type(found) is staticmethod else found
        else:
            return None
    return found


@functools.cache
def _origin_of_file(name: str, file: str) -> Origin:
    top = name.partition(".")[0]
    if not os.path.isabs(file) and top != name and not os.path.exists(file):
        return origin_of_name(top)  # a module that its library made up, such as torch.ops
    file = os.path.abspath(file)
    if file.startswith(OWN_FOLDER):
        return Origin(distribution=Distribution("maponce", __version__))
    parts = file.split(os.sep)
    sites = [index + 1 for index, part in enumerate(parts) if part in SITE_FOLDERS]
    if not sites and os.path.realpath(file).startswith(os.path.realpath(STANDARD_LIBRARY) + os.sep):
        return STANDARD
    depth = name.count(".") + 1 + parts[-1].startswith("__init__.")
    split = sites[-1] if sites else len(parts) - depth
    if distribution := _owner(os.sep.join(parts[:split]), _entry(parts, split)):
        return Origin(distribution=distribution)
    if file.endswith(tuple(EXTENSION_SUFFIXES)):
        return Origin(binary=random_digest() if was_replaced(file) else file_digest(file))
    return USER


def _entry(parts: list[str], split: int) -> str:
    """The outermost regular package that holds the file, or else the file."""
    for end in range(split + 1, len(parts)):
        if os.path.exists(os.sep.join([*parts[:end], "__init__.py"])):
            return "/".join(parts[split:end]) + "/"
    return "/".join(parts[split:])


@functools.cache
def _owner(root: str, entry: str) -> Distribution | None:
    distribution = owner_of(root, entry)
    if distribution and os.stat(distribution.folder).st_mtime > _IMPORTED_AT:
        # Upgraded under a running process, as in a notebook: the old code may still be loaded.
        loaded = find(entry.partition("/")[0].removesuffix(".py"), "__version__")
        if isinstance(loaded, str) and loaded != distribution.version.split()[0]:
            return replace(distribution, version=loaded)
    return distribution
