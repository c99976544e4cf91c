"""The public names and signatures are promises. surface.txt lists them.

After adding to them, write it again with: python tests/test_surface.py > tests/surface.txt
surface-released.txt is the list as it was released. It is never edited.
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import maponce
from maponce._cli import _parser

TESTS = Path(__file__).parent


def public_modules():
    found = (module.name for module in pkgutil.walk_packages(maponce.__path__, "maponce."))
    return [importlib.import_module(name) for name in ("maponce", *found) if "._" not in name]


def signature_of(function):
    if isinstance(function, type) and function.__init__ in (dict.__init__, object.__init__):
        return ""  # what Python says of built-in constructors differs by version
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def members_of(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("maponce")]
    names = {name for base in ours for name in vars(base)}
    names |= {f.name for f in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    for name in sorted(name for name in names if not name.startswith("_")):
        member = getattr(kind, name, None)
        yield name + (signature_of(member) if inspect.isroutine(member) else "")


def surface():
    described = set()
    for module in public_modules():
        for name in sorted(module.__all__):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if not callable(value) or id(value) in described:
                yield path
            elif isinstance(value, type) and issubclass(value, BaseException):
                yield f"{path} < {', '.join(base.__name__ for base in value.__bases__)}"
            else:
                yield path + ("" if isinstance(value, enum.EnumType) else signature_of(value))
                yield from (
                    (f"{path}.{m}" for m in members_of(value)) if isinstance(value, type) else ()
                )
            described.add(id(value))
    for name, command in _parser()._subparsers._group_actions[0].choices.items():
        yield from (
            f"maponce {name} {'/'.join(a.option_strings) or a.dest}" for a in command._actions
        )


def test_the_surface_is_the_listed_one():
    assert list(surface()) == (TESTS / "surface.txt").read_text().splitlines()


def signatures_in(lines):
    """Each line's name, with its signature if it has one."""
    found = {}
    for line in lines:
        name, parameters = re.fullmatch(r"([^(<]*?)(\(.*\))?(?: < .*)?", line).groups()
        found[name] = parameters and inspect.signature(eval(f"lambda {parameters[1:-1]}: 0"))
    return found


def serves(new, old):
    """Whether each call that fits the old signature means the same in the new."""
    takes_any = any(p.kind is p.VAR_KEYWORD for p in new.parameters.values())
    for position, was in enumerate(old.parameters.values()):
        now = new.parameters.get(was.name)
        if was.kind is was.VAR_KEYWORD:
            fits = takes_any
        elif was.kind is was.KEYWORD_ONLY:
            fits = takes_any if now is None else was.default in (was.empty, now.default)
        else:
            fits = now is not None and list(new.parameters).index(was.name) == position
            fits = fits and now.kind == was.kind and was.default in (was.empty, now.default)
        if not fits:
            return False
    added = (p for name, p in new.parameters.items() if name not in old.parameters)
    return all(
        p.default is not p.empty or p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in added
    )


def test_everything_released_is_still_served():
    lines = (TESTS / "surface-released.txt").read_text().splitlines()
    released, current = signatures_in(lines), signatures_in(surface())
    assert released.keys() - current.keys() == set()
    for name, old in released.items():
        if name.startswith("maponce.DatasetDict.") and str(old) == "(self, *args, **kwargs)":
            old = released[name.replace("DatasetDict", "Dataset")]  # to which it passed them on
        assert old is None or serves(current[name] or signature_at(name), old), name
    for name, bases in (line.split(" < ") for line in lines if " < " in line):
        ancestors = {kind.__name__ for kind in pkgutil.resolve_name(name).__mro__}
        assert set(bases.split(", ")) <= ancestors, name


def signature_at(name):
    return inspect.signature(pkgutil.resolve_name(name))


@pytest.mark.parametrize(
    "changed",
    ["(b=1, *, c=2)", "(a, *, b=1, c=2)", "(a, b=0, c=2)", "(a, b=1)", "(a, b=1, *, c=2, d)"],
)
def test_a_changed_signature_is_noticed(changed):
    old, new = signatures_in(["old(a, b=1, *, c=2)", f"new{changed}"]).values()
    assert serves(old, old) and not serves(new, old)


def test_no_module_shows_a_name_of_ours_that_it_does_not_export():
    for module in public_modules():
        for name, value in vars(module).items():
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if home.startswith("maponce") and not name.startswith("_"):
                assert name in module.__all__, f"{module.__name__}.{name}"


def test_the_reference_names_everything():
    mentioned = set(re.findall(r"\w+", (TESTS.parent / "docs" / "reference.md").read_text()))
    methods = (name.partition("(")[0] for name in members_of(maponce.Dataset))
    assert {*maponce.__all__, *maponce.exceptions.__all__, *methods} - mentioned == {"__version__"}


if __name__ == "__main__":
    print(*surface(), sep="\n")
