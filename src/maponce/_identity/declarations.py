"""`@maponce.transform`: what the user declares about a function, and how far that holds."""

import functools
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar, cast, overload

from maponce._identity.inspect.objects import instance_dict, is_class, lookup
from maponce._platform import cached_property

F = TypeVar("F", bound=Callable[..., Any])
ATTRIBUTE = "__maponce_transform__"


@dataclass(frozen=True, eq=False)
class Declaration:
    subject: str
    version: str | int | None
    depends_on: tuple[object, ...]
    ignore: frozenset[str]
    pure: bool

    @cached_property
    def settings(self) -> dict[str, object]:
        """What it adds to a fingerprint. Ignored paths may differ per run, so they are counted."""
        version = None if self.version is None else (self.subject, self.version)
        options = (self.pure, len(self.ignore))
        return {"version": version, "depends_on": self.depends_on, "options": options}


class Scope(NamedTuple):
    """The declarations in force. One covers all that is reached through its function."""

    ignore: frozenset[str] = frozenset()
    pure: bool = False
    versioned: bool = False

    def under(self, declaration: Declaration) -> "Scope":
        return Scope(
            self.ignore | declaration.ignore,
            self.pure or declaration.pure,
            self.versioned or declaration.version is not None,
        )

    def ignores(self, name: str) -> bool:
        """`args.lr` is ignored as "lr" and as "args.lr"."""
        return any(f".{name}".endswith(f".{entry}") for entry in self.ignore)


@overload
def transform(function: F, /) -> F: ...
@overload
def transform(
    *,
    version: str | int | None = None,
    depends_on: Iterable[object] = (),
    ignore: Iterable[str | os.PathLike[str]] = (),
    pure: bool = False,
) -> Callable[[F], F]: ...
def transform(
    function: F | None = None,
    /,
    *,
    version: str | int | None = None,
    depends_on: Iterable[object] = (),
    ignore: Iterable[str | os.PathLike[str]] = (),
    pure: bool = False,
) -> F | Callable[[F], F]:
    """Declare what a function's fingerprint should hold. Decorates a function, method or class.

    Args:
        version: Stands in for the code of the function and of all that it calls. The values that
            it reads still count, where they can be hashed.
        depends_on: Files, folders or values that affect the rows but cannot be seen in the code.
        ignore: Names of globals, attributes and environment variables, and paths, to leave out.
        pure: The state that the function changes, such as a memo, does not affect its results.
    """
    if version is not None and not isinstance(version, str | int):
        raise TypeError(f"version= must be a string or an integer, not {version!r}")
    dependencies, names = _several(depends_on), _several(ignore)
    if not all(isinstance(entry, str | os.PathLike) for entry in names):
        raise TypeError('ignore= takes names and paths, such as ignore=["started_at"], not objects')
    ignored = frozenset(os.fspath(name).removeprefix("self.") for name in names)

    def decorate(target: F) -> F:
        if not callable(target):
            raise TypeError(f"transform() takes its options by keyword, as version={target!r}")
        marked = target if is_class(target) else _stand_in(target)
        declaration = Declaration(_subject(target), version, dependencies, ignored, pure)
        setattr(marked, ATTRIBUTE, declaration)
        return cast(F, marked)

    return decorate if function is None else decorate(function)


def declaration_of(value: Any) -> Declaration | None:
    kind = type(value)
    if kind in (MethodType, staticmethod, classmethod):
        return declaration_of(value.__func__)
    if kind in (FunctionType, functools.partial):
        candidates = [instance_dict(value).get(ATTRIBUTE)]
    else:
        cls = value if is_class(value) else kind
        methods = (lookup(cls, name)[1] for name in ("__call__", "forward"))
        candidates = [lookup(cls, ATTRIBUTE)[1]]
        candidates += [vars(each).get(ATTRIBUTE) for each in methods if type(each) is FunctionType]
    return next((each for each in candidates if type(each) is Declaration), None)


def _subject(target: Any) -> str:
    """With a version, only this tells two functions apart, so a script adds its file's name."""
    while type(target) is functools.partial:
        target = target.func
    named = target if hasattr(target, "__qualname__") else type(target)
    module = getattr(named, "__module__", "")
    if module == "__main__":
        module = os.path.basename(getattr(sys.modules[module], "__file__", module))
    return f"{module}.{named.__qualname__}"


def _several(given: Any) -> tuple[Any, ...]:
    if isinstance(given, set | frozenset):
        return tuple(sorted(given, key=repr))
    is_one = isinstance(given, str | bytes | dict) or not isinstance(given, Iterable)
    return (given,) if is_one else tuple(given)


def _stand_in(target: Callable[..., Any]) -> Any:
    """An equivalent callable, so that the original stays undeclared wherever else it is used."""
    if type(target) is not FunctionType:
        return functools.partial(target)
    twin = FunctionType(
        target.__code__, target.__globals__, None, target.__defaults__, target.__closure__
    )
    twin.__kwdefaults__ = target.__kwdefaults__
    del functools.update_wrapper(twin, target).__wrapped__
    vars(twin).update(vars(target))
    return twin
