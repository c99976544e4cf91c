"""The public names and signatures are promises. surface.txt lists them.

After adding to them, write it again with: python tests/test_surface.py > tests/surface.txt
"""

import dataclasses
import enum
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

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
