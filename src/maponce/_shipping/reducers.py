"""How each object is pickled for a worker.

Installed code goes by name. The user's code goes by value, cut down to what the function reaches.
"""

import abc
import copyreg
import importlib
import os
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from maponce._identity.code import bindings, installed, memos, shared, user_code
from maponce._identity.code.walk import Walk
from maponce._identity.declarations import ATTRIBUTE
from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import (
    STANDARD,
    find,
    is_module,
    is_user_class,
    is_user_function,
    namespace_of,
    origin_of_name,
)
from maponce._identity.settings import ambient
from maponce._identity.values import restore
from maponce._identity.values.instances import native_settings
from maponce._identity.values.registry import rule_for
from maponce._shipping import rebuild

_BUILTIN_TYPES = {id(value): name for name, value in vars(types).items() if type(value) is type}
_MODULE_DETAILS = ("__file__", "__package__", "__doc__")
_FUNCTION_DETAILS = ("__name__", "__qualname__", "__module__", "__doc__")
_SET_AT_CREATION = ("__module__", "__doc__", "__slots__")
# Unpickling an instance calls these, perhaps before the rest of its class has arrived.
_USED_BY_PICKLE = ("__new__", "__init__", "__setstate__", "__hash__", "__eq__")
_FRAME_SNAPSHOTS = ("__pydantic_parent_namespace__",)


class Call:
    """Pickles as a call, which the worker makes at that point of the stream."""

    def __init__(
        self, function: Callable[..., object], *arguments: object, then: Iterable[object] = ()
    ) -> None:
        """`then` holds the further parts of what `__reduce__` returns, such as a state."""
        self._reduced = (function, arguments, *then)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class Reducers:
    """Supplies the reducers for one attempt at pickling a function.

    An object's own pickle may lead to code that the walk has not met. That code is then added to
    the walk and `incomplete` is set: the caller must pickle again, with a new instance.
    `omitted` has the ids of those among the `optional_values` that cannot be pickled.
    """

    def __init__(self, walk: Walk, omitted: Collection[int] = ()) -> None:
        self._omitted = omitted
        self.incomplete = False
        self._walk = walk
        self._footprint = footprint = walk.footprint
        self._namespaces: dict[int, Call] = {}
        self._unfilled: set[int] = set()
        self._reached: dict[int, list[str]] = defaultdict(list)
        self._narrowed: set[int] = set()
        self._configs: dict[int, object] = {}  # one entry may be resolved from any other
        self._default_objects: dict[int, bindings.Route] = {}
        for slot in footprint.slots.values():
            reader, holder, key = slot.binding
            if key == shared.KEY and slot.route:
                self._default_objects[id(holder)] = slot.route
            elif reader in (bindings.read_item, bindings.read_option) and type(holder) is not dict:
                self._configs[id(holder)] = holder
            elif reader is not bindings.read_fixed and slot.value is not objects.ABSENT:
                self._reached[id(slot.binding.holder)].append(slot.binding.key)
            if not slot.whole:
                cls = slot.value if objects.is_class(slot.value) else type(slot.value)
                self._narrowed.update(map(id, (slot.value, *cls.__mro__)))
        self._narrowed -= self._configs.keys()

    def finishing_steps(self) -> Iterator[object]:
        """Yield what no object refers to: module attributes, and changes to installed code."""
        for name in sorted(self._footprint.installed_modules & sys.modules.keys()):
            yield sys.modules[name]
        for code in list(self._footprint.code.values()):
            yield code.value
        yield from self._configs.values()
        settings = self._footprint.settings
        for slot in list(self._footprint.slots.values()):
            (reader, holder, key), value = slot.binding, slot.value
            if value is objects.ABSENT:
                continue
            if slot.route and slot.route.owner is None:
                continue
            if slot.route and slot.binding.address in settings:
                repeat = rebuild.refill if settings[slot.binding.address] else rebuild.patch
                yield None if id(value) in self._omitted else Call(repeat, *slot.route, value)
            elif slot.route and reader is bindings.read_fixed:
                yield value
            elif slot.route and installed.is_the_users(value):
                yield Call(rebuild.patch, *slot.route, value)
            elif reader is bindings.read_global and (
                key in holder or _is_added_builtin(key, value)
            ):
                yield Call(dict.__setitem__, self._namespace(holder), key, value)
            elif key == "import":
                yield value
        for name, value in self._footprint.modes.items():
            yield None if id(value) in self._omitted else Call(ambient.set_mode, name, value)

    def optional_values(self) -> Iterator[object]:
        """Yield what a worker can do without, since it can load it again or reads only a part."""
        for results in self._footprint.memos.values():
            yield from results.values()
        for slot in self._footprint.slots.values():
            _, holder, key = slot.binding
            is_narrowed = type(slot.value) is dict and not self._footprint.holds_whole(slot.value)
            if is_narrowed or key == shared.KEY or key in memos.cached_properties(type(holder)):
                yield slot.value
        yield from self.settings().values()

    def settings(self) -> dict[str, object]:
        """The values that the script has set on libraries, by name."""
        slots = (self._footprint.slots.get(address) for address in self._footprint.settings)
        return {slot.name: slot.value for slot in slots if slot} | self._footprint.modes

    def cut_dicts(self) -> dict[int, dict[str, Any]]:
        """The entries that are read of each omitted dict, by its id."""
        dicts = (slot.value for slot in self._footprint.slots.values() if not slot.whole)
        return {
            id(whole): {key: whole[key] for key in self._reached[id(whole)] if key in whole}
            for whole in dicts
            if type(whole) is dict and id(whole) in self._omitted
        }

    def reduce(self, value: Any) -> Any:
        kind = type(value)
        if kind is Call:
            return NotImplemented
        if is_module(value):
            return self._module(value)
        if objects.is_class(value):
            if is_user_class(value):
                return self._class(value)
            name = _BUILTIN_TYPES.get(id(value))
            return (getattr, (types, name)) if name else NotImplemented
        if value is os.environ:
            return restore.installed, ("os", "environ")
        if callable(value) and (place := installed.name_of(value)):
            # Pickle would copy the generator that `random.random` is bound to.
            is_bound = place[0] in objects.GLOBAL_GENERATORS
            is_ordinary = kind in (FunctionType, types.BuiltinFunctionType) and not is_bound
            is_ordinary &= getattr(value, "__qualname__", "") == place[1]
            return NotImplemented if is_ordinary else (restore.installed, place)
        if (place := installed.place_in_library(value)) and id(value) not in map(
            id, self.settings().values()
        ):
            return restore.installed, place
        if kind is objects.LRU_CACHE and (entries := self._entries(value)):
            shell = (value.__wrapped__, value.cache_parameters())
            return restore.recipe(rebuild.memo, shell, entries, rebuild.fill_memo)
        if route := self._default_objects.get(id(value)):
            is_sent = objects.has_plain_layout(kind) and id(value) not in self._omitted
            attributes = objects.attributes_of(value) if is_sent else {}
            return restore.recipe(rebuild.follow, tuple(route), attributes)
        if (reducer := rule_for(kind).reduce) and (reduced := reducer(value)) is not NotImplemented:
            return reduced
        return self._function(value) if kind is FunctionType else self._instance(value)

    def _entries(self, memo: Any) -> tuple[memos.Entry, ...]:
        counted = self._footprint.memos.get(memo, {}).items()
        sent = {key: result for key, result in counted if id(result) not in self._omitted}
        return memos.entries_of(memo, sent)

    def _as_hashed(self, holder: object, values: dict[str, Any]) -> dict[str, Any]:
        """Leave out what earlier maps have loaded. A worker loads it again, as after a hit."""
        emptied = self._footprint.emptied
        found = {
            key: place.before if (place := emptied.get((id(holder), key))) else value
            for key, value in values.items()
        }
        return {key: value for key, value in found.items() if value is not objects.ABSENT}

    def _add_to_walk(self, value: object) -> None:
        if id(value) not in self._footprint.code:
            self._walk.value(value, "code")
            self.incomplete = True

    def _module(self, module: ModuleType) -> Any:
        name, namespace = objects.module_name(module), namespace_of(module)
        if installed.name_of(module):
            known = (key for key, each in sys.modules.copy().items() if each is module)
            return importlib.import_module, (
                name if sys.modules.get(name) is module else next(known, name),
            )
        if id(module) not in self._narrowed and id(namespace) not in self._namespaces:
            self._add_to_walk(module)
        details = {key: namespace[key] for key in _MODULE_DETAILS if key in namespace}
        if "__path__" in namespace:
            details["__path__"] = list(namespace["__path__"])
        on_disk = () if name == "__main__" else namespace
        return rebuild.module, (name, details, frozenset(key for key in on_disk if key[:2] != "__"))

    def _namespace(self, namespace: dict[str, Any]) -> Call:
        if id(namespace) not in self._namespaces:
            module: Any = sys.modules.get(name := str(namespace.get("__name__")))
            is_a_module = is_module(module) and namespace_of(module) is namespace
            self._namespaces[id(namespace)] = (
                Call(vars, module) if is_a_module else Call(rebuild.namespace, name)
            )
        return self._namespaces[id(namespace)]

    def _function(self, function: FunctionType) -> Any:
        shell = (function.__code__, self._namespace(function.__globals__), function.__closure__)
        if id(function) in self._unfilled:
            return rebuild.function, shell
        return restore.recipe(rebuild.function, shell, self._filling(function), rebuild.done)

    def _filling(self, function: FunctionType) -> list[Call]:
        namespace, steps = function.__globals__, []
        details = {name: getattr(function, name) for name in _FUNCTION_DETAILS}
        details.update(__defaults__=function.__defaults__, __kwdefaults__=function.__kwdefaults__)
        for name in (*user_code.function_attributes(function), ATTRIBUTE):
            if name in vars(function):
                details[name] = vars(function)[name]
        if is_user_function(function):
            self._add_to_walk(function)
            if self._footprint.code[id(function)].described:
                details["__annotations__"] = objects.annotations_of(function)
            names = usage_of(function.__code__).globals.keys() & namespace.keys()
            values = {name: bindings.read_global(namespace, name) for name in sorted(names)}
            for name, value in self._as_hashed(namespace, values).items():
                steps.append(Call(dict.__setitem__, self._namespace(namespace), name, value))
        for name, cell in objects.closure_of(function):
            for value in self._as_hashed(cell, {name: objects.cell_value(cell)}).values():
                steps.append(Call(setattr, cell, "cell_contents", value))
        return [Call(restore.set_attributes, function, details), *steps]

    def _class(self, cls: type) -> Any:
        if id(cls) not in self._narrowed:
            self._add_to_walk(cls)
        body = {name: vars(cls)[name] for name in _SET_AT_CREATION if name in vars(cls)}
        if "__orig_bases__" in vars(cls):
            body["__orig_bases__"] = ()  # Generic's native hook insists on it; filled in later
        shell = (type(cls), cls.__name__, cls.__bases__, {**body, "__qualname__": cls.__qualname__})
        filling = list(self._class_filling(cls))
        return restore.recipe(rebuild.empty_class, shell, filling, rebuild.done)

    def _class_filling(self, cls: type) -> Iterator[Call]:
        """Yield the calls that fill an empty class.

        Methods come first, without their globals, which may include instances of this class.
        """
        members = self._members(cls)
        methods = [name for name, member in members.items() if is_user_function(member)]
        self._unfilled.update(id(members[name]) for name in methods)
        for name in (*methods, *(name for name in _USED_BY_PICKLE if name in members)):
            yield Call(rebuild.set_member, cls, name, members[name])
        for name in sorted(methods, key=lambda name: name not in _USED_BY_PICKLE):
            yield from self._filling(members.pop(name))
        for name, member in members.items():
            yield Call(rebuild.set_member, cls, name, member)
        for subclass in objects.virtual_subclasses(cls):
            yield Call(abc.ABCMeta.register, cls, subclass)
        if find(cls.__module__, cls.__name__) is cls and origin_of_name(cls.__module__).is_user:
            home = self._namespace(namespace_of(sys.modules[cls.__module__]))
            yield Call(dict.__setitem__, home, cls.__name__, cls)

    def _members(self, cls: type) -> dict[str, Any]:
        is_whole = id(cls) in self._footprint.code
        members = {
            name: None if name in _FRAME_SNAPSHOTS else member
            for name, member in self._as_hashed(cls, dict(vars(cls))).items()
            if name not in objects.BOOKKEEPING and type(member) is not types.MemberDescriptorType
            if is_whole or name == ATTRIBUTE or name in self._reached[id(cls)]
        }
        if is_whole and (annotations := objects.annotations_of(cls)):
            members["__annotations__"] = annotations
        return members

    def _instance(self, value: Any) -> Any:
        cls = type(value)
        native = SimpleNamespace if issubclass(cls, SimpleNamespace) else object
        base = native if objects.has_plain_layout(cls) else None
        if base and id(value) in self._narrowed and not self._footprint.holds_whole(value):
            attributes = {}
        else:
            if is_user_class(cls):
                self._add_to_walk(cls)
            elif base and (name := _constant_name(value)):
                return restore.installed, name
            if not base or objects.pickling_author(cls) or cls in copyreg.dispatch_table:
                return _with_native_settings(value)
            attributes = objects.attributes_of(value)
        for key in self._reached.get(id(value), ()):  # with what its cached properties hold
            held = objects.own_attribute(value, key)
            if key not in memos.cached_properties(cls) or id(held) not in self._omitted:
                attributes[key] = held
        attributes = self._as_hashed(value, attributes)
        return restore.recipe(restore.instance, (cls, base), attributes)


def _with_native_settings(value: Any) -> Any:
    if not (settings := native_settings(value)):
        return NotImplemented
    own = copyreg.dispatch_table.get(type(value))
    reduced: Any = own(value) if own else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    maker, arguments, *rest = reduced
    if getattr(maker, "__name__", None) == "__newobj__":  # pickle allows it only for the object
        maker, arguments = restore.instance, (arguments[0], *arguments)
    return restore.with_settings, (Call(maker, *arguments, then=rest), settings)


def _is_added_builtin(name: str, value: object) -> bool:
    if value is objects.ABSENT or name.startswith("__"):
        return False
    return installed.is_the_users(value) and installed.name_of(value) is None


def _constant_name(value: object) -> tuple[str, str] | None:
    """Find where a library keeps a sentinel. It compares by identity, so a copy will not do."""
    is_standard = origin_of_name(type(value).__module__) is STANDARD
    may_be_one = is_standard or not objects.attributes_of(value)
    return objects.installed_constant(value) if may_be_one else None
