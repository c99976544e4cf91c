"""Whether a call into a library looks like set-up: by its name, or by what its code does."""

import inspect
import sys
from itertools import pairwise
from types import FunctionType, MethodType
from typing import Any

from maponce._identity.inspect import objects
from maponce._identity.inspect.accesses import Access, How
from maponce._identity.inspect.bytecode import decode_if_known
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_user_class, origin_of_name
from maponce._identity.settings import ambient
from maponce._platform import pattern

_WORD = pattern(r"[A-Z]?[a-z]+|[A-Z]+")
# Native code cannot be read, and much Python code hands the work on to another object.
_SETS_UP = (
    *("activate", "add", "apply", "change", "config", "define", "del", "disable", "init", "load_"),
    *("remove", "reset", "select", "set", "switch", "unregister", "update", "use"),
)
_PLUGS_IN = ("enable", "install", "monkey", "patch", "register")
_REGISTERS = pattern(r"(?i)registr|^register|^add_")
_STANDARD_WITH_SET_UP = (
    *("calendar", "codecs", "copyreg", "csv", "email", "gettext", "mimetypes", "shutil"),
    *("sqlite3", "urllib", "xml", "zoneinfo"),
)
# Calls about these change how a script runs, and no row.
_NO_ROW = pattern(
    r"log(s|ger|ging|level)?|verbos\w+|warnings?|progress|tqdm|debug|telemetry|anomaly|seeds?"
    r"|threads?|devices?|distributed|multiprocessing|memory|caching|cache|dotenv|flags?|dynamo"
    r"|download|login|profiler?|lock|dir|globals|proxy"
)


def is_harmless(name: str) -> bool:
    """Whether the call of this dotted name changes no row, or only a mode that is read anyway."""
    top = name.partition(".")[0]
    if name.endswith("__") or (top in sys.stdlib_module_names and top not in _STANDARD_WITH_SET_UP):
        return True
    return name.startswith(ambient.SETTERS) or _is_about_no_row(name)


def _is_about_no_row(name: str) -> bool:
    words = (word.lower() for word in _WORD.findall(name))
    return any(map(_NO_ROW.fullmatch, words))


def overwrites(name: str) -> bool:
    """Whether the latest such call undoes the earlier ones."""
    return _verb(name).startswith(("activate", "set", "use"))


def plugs_in(name: str) -> bool:
    return _verb(name).startswith(_PLUGS_IN)


def may_set_up(name: str) -> bool:
    return _verb(name).startswith(_SETS_UP + _PLUGS_IN)


def sets_up(name: str, callee: Any) -> bool:
    """Judge a call whose result is dropped."""
    return may_set_up(name) or _changes_its_library(callee, depth=2)


def surely_sets_up(name: str, callee: Any) -> bool:
    """Judge a call whose result is used, as that of `previous = lib.set_mode("a")` is."""
    is_plain = _verb(name).startswith(("activate", "enable", "register", "set_", "use_"))
    if is_plain or not may_set_up(name):
        return is_plain
    return _returns_nothing(callee) or _changes_its_library(callee, depth=1)


@objects.per_class
def registering_base(cls: type) -> str | None:
    """The dotted name of an installed base that registers the user's class, if there is one."""
    for base in cls.__mro__[:0:-1] if is_user_class(cls) else ():
        if origin_of_name(base.__module__).distribution:
            hooks = [getattr(vars(base).get("__init_subclass__"), "__func__", None)]
            hooks += [vars(type(base)).get(name) for name in ("__new__", "__init__")]
            codes = (hook.__code__ for hook in hooks if type(hook) is FunctionType)
            if any(_REGISTERS.search(name) for code in codes for name in code.co_names):
                return f"{base.__module__}.{base.__qualname__}"
    return None


def _verb(name: str) -> str:
    return name.rpartition(".")[2].lower().lstrip("_")


def _changes_its_library(callee: Any, depth: int) -> bool:
    """Whether it assigns to a global or to `self`, or calls a function of its module that does."""
    function = callee.__func__ if type(callee) is MethodType else callee
    if type(function) is not FunctionType or not depth:
        return False
    code, namespace = function.__code__, function.__globals__
    usage = usage_of(code)
    is_method = function is not callee and code.co_argcount
    if is_method and any(map(_is_change, usage.variables.get(code.co_varnames[0], ()))):
        return True
    for name, accesses in usage.globals.items():
        value = namespace.get(name)
        is_neighbour = type(value) is FunctionType and value.__globals__ is namespace
        if any(map(_is_change, accesses)) and not _is_about_no_row(name):
            return True
        if is_neighbour and _changes_its_library(value, depth - 1):
            return True
    return False


def _returns_nothing(callee: Any) -> bool:
    function = callee.__func__ if type(callee) is MethodType else callee
    if type(function) is not FunctionType or inspect.isgeneratorfunction(function):
        return False
    returned = [
        a for a, b in pairwise(decode_if_known(function.__code__)) if b.name == "RETURN_VALUE"
    ]
    return all((op.name, op.arg) == ("LOAD_CONST", None) for op in returned)


def _is_change(access: Access) -> bool:
    return access.how is How.STORE or access.changed_path is not None
