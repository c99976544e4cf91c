"""`@maponce.transform`: what the user declares about a function, and how far that holds."""

import functools
import os
import sys
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar, cast, overload

from maponce._frozen import unique
from maponce._identity.inspect.objects import instance_dict, is_class, lookup
from maponce._identity.values.registry import Verbatim
from maponce._platform import cached_property

F = TypeVar("F", bound=Callable[..., Any])
ATTRIBUTE = "__maponce_transform__"


@unique
class Declaration:
    subject: str
    version: str | int | None
    depends_on: tuple[object, ...]
    ignore: frozenset[str]
    pure: bool
    independent_rows: bool
    setup: tuple[Callable[[], object], ...]

    @cached_property
    def settings(self) -> dict[str, object]:
        """The values that it adds to a fingerprint. `independent_rows` changes no row."""
        settings = {
            "version": self.version is not None and (self.subject, self.version),
            "depends_on": self.depends_on and Verbatim(self.depends_on),
            "pure": self.pure,
            "ignore": len(self.ignore),  # a path among them may differ from run to run
        }
        return {name: setting for name, setting in settings.items() if setting}

    def over(self, earlier: "Declaration") -> "Declaration":
        """Both declarations as one, for a function that is decorated twice."""
        return Declaration(
            self.subject,
            earlier.version if self.version is None else self.version,
            earlier.depends_on + self.depends_on,
            earlier.ignore | self.ignore,
            earlier.pure or self.pure,
            earlier.independent_rows or self.independent_rows,
            earlier.setup + self.setup,
        )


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
    independent_rows: bool = False,
    setup: Callable[[], object] | None = None,
) -> Callable[[F], F]: ...
def transform(
    function: F | None = None,
    /,
    *,
    version: str | int | None = None,
    depends_on: Iterable[object] = (),
    ignore: Iterable[str | os.PathLike[str]] = (),
    pure: bool = False,
    independent_rows: bool = False,
    setup: Callable[[], object] | None = None,
) -> F | Callable[[F], F]:
    """Declare what a function's fingerprint should hold. Decorates a function, method or class.

    Args:
        version: Stands in for the code of the function and of all that it calls. The values that
            it reads still count, where they can be hashed.
        depends_on: Files, folders or values that affect the rows but cannot be seen in the code.
        ignore: Names of globals, attributes and environment variables, and paths, to leave out.
        pure: The state that the function changes, such as a memo, does not affect its results.
        independent_rows: No row's result depends on the other rows of its batch or on its place, so
            stored rows can be reused one by one. Adding it recomputes nothing.
        setup: Called with no arguments, once in each process that computes rows, before the first
            of them. A hit does not call it. Its code counts, and so do the files that it reads: it
            is called again after one of those has changed.

    Raises:
        TypeError: An option has the wrong type, or was given by position.
    """
    if setup is not None and not callable(setup):
        raise TypeError(f"setup= takes a function, and not the result of calling one: {setup!r}")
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
        setups = () if setup is None else (setup,)
        declaration = Declaration(
            _subject(target), version, dependencies, ignored, pure, independent_rows, setups
        )
        if earlier := instance_dict(target).get(ATTRIBUTE):
            declaration = declaration.over(earlier)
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


def has_independent_rows(function: Any) -> bool:
    """Whether the function itself is declared so. A helper's rows say nothing of its caller's."""
    if (declared := declaration_of(function)) and declared.independent_rows:
        return True
    return type(function) is functools.partial and has_independent_rows(function.func)


def without_stand_in(function: Any) -> Any:
    """The callable that `transform` wrapped in order to mark it, or else the function itself."""
    is_bare = type(function) is functools.partial and not (function.args or function.keywords)
    return function.func if is_bare else function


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
