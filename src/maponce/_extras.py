"""Optional libraries: import them on use, and recognise their objects without importing them."""

import importlib
import sys
from typing import Any

_DISTRIBUTIONS = {"PIL": "pillow"}  # where the name to install is not the name to import


def require(module: str, purpose: str) -> Any:
    """Import an optional library, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        target = _DISTRIBUTIONS.get(package, package)
        raise ImportError(f"{purpose} needs {package}: pip install {target}") from error


def is_subclass(kind: type, module: str, name: str) -> bool:
    """`issubclass` against a class of a library that may not be loaded."""
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and issubclass(kind, base)


def is_instance(value: object, module: str, name: str) -> bool:
    return is_subclass(type(value), module, name)
