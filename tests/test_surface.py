"""The public names and signatures are promises. surface.txt lists each that was ever made.

The list only grows: a signature that gains a parameter gets a new line below its old one.
`python tests/test_surface.py` adds what is new.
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
from maponce._compat.modules import MODULES

TESTS = Path(__file__).parent
LIST = TESTS / "surface.txt"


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
    for path in MODULES:
        module = importlib.import_module(f"maponce.{path}")
        yield from (module.__name__, *(f"{module.__name__}.{name}" for name in module.__all__))
    for name, command in _parser()._subparsers._group_actions[0].choices.items():
        yield from (
            f"maponce {name} {'/'.join(a.option_strings) or a.dest}" for a in command._actions
        )


def test_everything_public_is_listed():
    listed = LIST.read_text().splitlines()
    assert [line for line in surface() if line not in listed] == [], f"run: python {__file__}"


def name_in(line):
    return re.match(r"[^(<]*", line)[0].strip()


def signature_in(line):
    parameters = line.partition("(")[2].removesuffix(")")
    return inspect.signature(eval(f"lambda {parameters}: 0")) if "(" in line else None


def grown(listed, current):
    """The list with each new line below the older ones of its name, or else below its neighbour."""
    lines, place = list(dict.fromkeys(listed)), 0
    for line in current:
        same = [at for at, old in enumerate(lines) if name_in(old) == name_in(line)]
        place = same[-1] + 1 if same else place
        if line not in lines:
            lines.insert(place, line)
            place += 1
    return lines


def test_the_list_grows_in_place():
    listed, current = ["a(x)", "gone", "c"], ["a(x, y=1)", "b", "c", "d"]
    assert grown(listed, current) == ["a(x)", "a(x, y=1)", "b", "gone", "c", "d"]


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


def test_everything_listed_is_still_served():
    listed = LIST.read_text().splitlines()
    oldest = {name_in(line): line for line in reversed(listed)}
    current = {name_in(line): signature_in(line) for line in surface()}
    assert oldest.keys() - current.keys() == set()
    for line in listed:
        name, old = name_in(line), signature_in(line)
        if name.startswith("maponce.DatasetDict.") and str(old) == "(self, *args, **kwargs)":
            # It passed them on to the method of each split.
            old = signature_in(oldest[name.replace("DatasetDict", "Dataset")])
        assert old is None or serves(current[name] or signature_at(name), old), line
    for name, bases in (line.split(" < ") for line in listed if " < " in line):
        ancestors = {kind.__name__ for kind in pkgutil.resolve_name(name).__mro__}
        assert set(bases.split(", ")) <= ancestors, name


def signature_at(name):
    return inspect.signature(pkgutil.resolve_name(name))


@pytest.mark.parametrize(
    "changed",
    ["(b=1, *, c=2)", "(a, *, b=1, c=2)", "(a, b=0, c=2)", "(a, b=1)", "(a, b=1, *, c=2, d)"],
)
def test_a_changed_signature_is_noticed(changed):
    old, new = signature_in("(a, b=1, *, c=2)"), signature_in(changed)
    assert serves(old, old) and not serves(new, old)


def test_no_module_shows_a_name_of_ours_that_it_does_not_export():
    for module in public_modules():
        for name, value in vars(module).items():
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            is_path_of_theirs = str(home).removeprefix("maponce.") in MODULES
            if home.startswith("maponce") and not name.startswith("_") and not is_path_of_theirs:
                assert name in module.__all__, f"{module.__name__}.{name}"


def test_the_reference_names_everything():
    mentioned = set(re.findall(r"\w+", (TESTS.parent / "docs" / "reference.md").read_text()))
    methods = (name.partition("(")[0] for name in members_of(maponce.Dataset))
    assert {*maponce.__all__, *maponce.exceptions.__all__, *methods} - mentioned == {"__version__"}


if __name__ == "__main__":
    LIST.write_text("\n".join(grown(LIST.read_text().splitlines(), surface())) + "\n")
