"""What a statement is aimed at: a place in an installed library, or a function of the user's."""

import sys
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

from maponce._identity.code import bindings, installed
from maponce._identity.code.bindings import Binding
from maponce._identity.inspect import objects
from maponce._identity.inspect.origin import is_module, origin_of_name
from maponce._identity.settings import effects
from maponce._identity.settings.scripts import Script
from maponce._identity.settings.statements import Does, Statement, statements_of
from maponce._identity.values.bulk import SCALARS


class Target(NamedTuple):
    """The attributes `path` of an installed module or class."""

    owner: Any
    path: tuple[str, ...]
    name: str

    @property
    def binding(self) -> Binding:
        is_held = len(self.path) == 1 and self.path[0] in vars(self.owner)
        reader = bindings.read_installed if is_held else bindings.read_setting
        return Binding(reader, self.owner, ".".join(self.path))

    def plain_members(self) -> Iterator["Target"]:
        """The public numbers and strings of the object here, any of which may have been set."""
        for name, value in sorted(getattr(self.binding.read(), "__dict__", {}).items()):
            if type(value) in SCALARS and name[0] != "_":
                yield from filter(None, [target_of((*self.name.split("."), name))])


class Aim:
    """Finds targets. It must meet the code of a module before that of its functions."""

    def __init__(self) -> None:
        self._globals: dict[int, dict[str, tuple[str, ...]]] = {}

    def statements(
        self, script: Script, variables: Mapping[str, Any]
    ) -> Iterator[tuple[Statement, Target | None]]:
        statements, imports, *_ = statements_of(script.code, script.code.co_filename)
        outer = self._globals.setdefault(id(script.namespace), {})
        own = outer if script.code.co_name == "<module>" else {}
        own.update(imports)
        for statement in statements:
            root = statement.root
            start = own.get(root) or (None if script.is_local(root) else outer.get(root))
            if not root:
                start = ()
            elif not start and root in variables and _may_matter(statement):
                start = _dotted_name(variables[root], statement)
            target = None if start is None else target_of((*start, *statement.path))
            if statement.does is not Does.ALIAS:
                yield statement, target
            elif (
                target
                and statement.alias in variables
                and target.binding.read() is variables[statement.alias]
            ):
                own[statement.alias] = tuple(target.name.split("."))


def _may_matter(statement: Statement) -> bool:
    """Most statements only use what some call returns."""
    is_use = statement.does is Does.USE and not statement.alias
    return not is_use or effects.may_set_up((statement.root, *statement.path)[-1])


def home_of(name: str, namespace: Mapping[str, Any]) -> str:
    """The module that a global's value comes from. Any other name may be that of an import."""
    if name not in namespace:
        return name
    value = namespace[name]
    if is_module(value):
        return objects.module_name(value)
    is_code = objects.is_class(value) or type(value) in (FunctionType, BuiltinFunctionType)
    return str((value if is_code else type(value)).__module__)


def callee_of(call: Statement, variables: Mapping[str, Any]) -> Any:
    """What a statement calls, as far as plain lookups lead. For a class, that is its `__init__`."""
    found: Any = variables.get(call.root) if call.place >= 0 else None
    for name in call.path:
        if is_module(found) or objects.is_class(found):
            found = bindings.read_installed(found, name)
        else:
            found = objects.instance_dict(found).get(name, objects.lookup(type(found), name)[1])
    found = objects.lookup(found, "__init__")[1] if objects.is_class(found) else found
    found = found.__func__ if type(found) in (staticmethod, classmethod) else found
    return found.__wrapped__ if type(found) is objects.LRU_CACHE else found


def _dotted_name(value: object, statement: Statement) -> tuple[str, ...] | None:
    """Where a library keeps a value, as it does `mpmath.mp`, that the script has a name for."""
    name = installed.name_of(value)
    if name is None and statement.path and origin_of_name(type(value).__module__).distribution:
        name = objects.installed_singleton(value)
    return name and tuple(installed.dotted(*name).split("."))


def target_of(parts: tuple[str, ...]) -> Target | None:
    """Go as deep into installed modules and classes as the name leads, short of its last part."""
    owner = sys.modules.get(parts[0])
    if len(parts) < 2 or not is_module(owner) or origin_of_name(parts[0]).is_user:
        return None
    end = 1
    while end < len(parts) - 1:
        inner = bindings.read_installed(owner, parts[end])  # wakes no lazy module
        if not installed.name_of_container(inner):
            break
        owner, end = inner, end + 1
    return Target(owner, parts[end:], ".".join(parts))
