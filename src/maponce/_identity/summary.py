"""From a `Footprint` to a digest, and to the named parts that explain why two digests differ."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import field
from itertools import islice
from types import BuiltinFunctionType, FunctionType

from maponce._credentials import MASK, is_credential
from maponce._digest import Hash, digest_of
from maponce._frozen import frozen
from maponce._identity.code import bindings, presence, user_code
from maponce._identity.code.footprint import Code, Footprint, Slot
from maponce._identity.inspect import objects
from maponce._identity.inspect.code_digest import named_parameters
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import STANDARD, is_module, origin_of_name
from maponce._identity.values.masking import Masker

PYTHON = "{}.{}".format(*sys.version_info)
MAX_ENTRIES = 2000
_MAX_PARTS = 100
# Enough to tell that something changed. A longer one would help in guessing a password.
_ENTRY_DIGITS = 6
EPOCH_KEY = "epoch"  # absent from the trees of the first epoch
_OTHERS = "value:other values"
_KINDS = ("argument", "value", "code", "environment", "package")


@frozen
class Change:
    """One difference between two fingerprints."""

    kind: str  # "code", "value", "argument", "package" or "environment"
    name: str
    how: str  # "changed", "added" or "removed"
    key: str = field(default="", compare=False)

    def __str__(self) -> str:
        prefix = {"package": "package ", "environment": "environment variable "}.get(self.kind, "")
        return f"{prefix}{self.name} {self.how if self.how == 'changed' else 'was ' + self.how}"


def summarise(footprint: Footprint, epoch: int) -> tuple[str, dict[str, str]]:
    """The digest of a footprint, and its tree: a short digest for each named part."""
    variables = footprint.environment.values(footprint.packages, footprint.ignored())
    environment = _without_credentials(variables, footprint)
    packages = {name: footprint.packages[name].version for name in sorted(footprint.packages)}
    code = {each: _code_digest(each, footprint) for each in footprint.code.values() if each.counts}
    unnumbered = (slot for slot in footprint.slots.values() if slot.number is None)
    by_name = [(slot.name, _slot_digest(slot)) for slot in unnumbered if _is_data(slot)]
    optional = (entry for hasher in footprint.hashers.values() for entry in hasher.if_named)
    named = [(name, repr(value)) for name, value in optional if name in footprint.mentions]
    named += [(name, repr(answer)) for name, answer in presence.answers(footprint).items()]
    digest = digest_of(
        (epoch, PYTHON),
        [(each.label, found) for each, found in code.items()],
        list(footprint.links),
        [_slot_digest(slot) for slot in footprint.numbered],
        (sorted(by_name), named, environment, packages, sorted(footprint.binaries.items())),
    )
    tree = {f"package:{name}": version for name, version in {"python": PYTHON, **packages}.items()}
    tree[EPOCH_KEY] = str(epoch)
    entries = iter(
        [
            *(("environment", name, value) for name, value in environment.items()),
            *(("code", name, found) for name, found in footprint.binaries.items()),
            *(("code", each.name, found) for each, found in code.items()),
            *(("value", name, value) for name, value in named),
            *(entry for slot in footprint.slots.values() for entry in _slot_entries(slot)),
        ]
    )
    repeats: dict[str, int] = {}
    for kind, name, content in islice(entries, MAX_ENTRIES):
        key = f"{kind}:{name[:200]}"
        repeats[key] = repeats.get(key, 0) + 1
        key += f"#{repeats[key]}" if repeats[key] > 1 else ""
        tree[key] = digest_of(key, content)[:_ENTRY_DIGITS]
    if others := list(entries):
        tree[_OTHERS] = digest_of(others)[:_ENTRY_DIGITS]
    return digest, tree


def environment_of(footprint: Footprint) -> dict[str, str | None]:
    """The variables that a worker must have as the script has them."""
    reads, ignored = footprint.environment, footprint.ignored()
    reads.computed |= footprint.reaches("os.path.expandvars", "posixpath.expandvars", "os.environb")
    possible = reads.possible(footprint.strings() if reads.computed else (), ignored)
    return possible | reads.values(footprint.packages, ignored)


def _without_credentials(
    environment: dict[str, str | None], footprint: Footprint
) -> dict[str, str | None]:
    """Mask the credentials among these variables, and add those that `depends_on` names."""
    masker = Masker()
    masked = {
        name: value and (MASK if is_credential(name) else masker.text(value))
        for name, value in environment.items()
    }
    declared = (entry for each in footprint.declarations for entry in each.depends_on)
    names = (name for name in declared if type(name) is str and is_credential(name))
    return masked | {name: os.environ.get(name) for name in names}


def spans_an_upgrade(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether two trees come from versions of maponce that hash functions differently."""
    return bool(old and new) and old.get(EPOCH_KEY) != new.get(EPOCH_KEY)


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    """The root causes of a difference between two trees, the most telling first."""
    found = []
    for key in {**new, **old}:
        if old.get(key) != new.get(key) and key != EPOCH_KEY:
            kind, _, name = key.partition(":")
            how = "added" if key not in old else "removed" if key not in new else "changed"
            found.append(Change(kind, name.partition("#")[0], how, key))
    if any(change.key == "package:python" for change in found):  # all bytecode differs then
        found = [change for change in found if change.kind != "code"]
    if spans_an_upgrade(old, new):  # code, and which parts count, differ anyway
        code = {key.partition(":")[2] for key in new if key.startswith("code:")} | {"fn"}
        found = [each for each in found if each.name not in code and each.how == "changed"]
    changed = [change for change in found if change.how == "changed"]
    if any(change.kind == "code" for change in changed):
        # What comes or goes is then the work of that edit, unless it is the caller's.
        found = [each for each in found if each.how == "changed" or each.kind == "argument"]
    elif changed:
        found = [each for each in found if each.how == "changed" or _is_part(each, changed)]
    found = [each for each in found if not _is_machinery(each)] or found
    parents = {each.key.rpartition(".")[0] for each in found}
    found = list(dict.fromkeys(each for each in found if each.key not in parents))
    return sorted(found, key=lambda each: (each.how != "changed", _rank(each.kind)))


def _is_part(change: Change, wholes: list[Change]) -> bool:
    is_input = change.kind in ("argument", "environment")
    return is_input or any(change.key.startswith(f"{whole.key}.") for whole in wholes)


def _is_machinery(change: Change) -> bool:
    """Whether it only repeats a change with a plainer name, as `__dataclass_fields__` does."""
    is_named = change.name.endswith(("__bases__", "__annotations__"))
    return change.kind == "value" and ".__" in f".{change.name}" and not is_named


def _rank(kind: str) -> int:
    return _KINDS.index(kind) if kind in _KINDS else len(_KINDS)


def _code_digest(code: Code, footprint: Footprint) -> str:
    parts: list[object] = [code.digest]
    if type(code.value) is FunctionType:
        parts.append(named_parameters(code.value.__code__, code.keywords))
        if "f_locals" in footprint.mentions:  # a helper may look into its caller's frame
            parts.append(usage_of(code.value.__code__).spelling)
    if code.described:
        parts.append(user_code.description(code.value, footprint.mentions))
    return digest_of(parts)


def _slot_digest(slot: Slot) -> str:
    return Hash(b"".join(sorted(slot.tokens))).hexdigest() if slot.tokens else ""


def _slot_entries(slot: Slot) -> Iterator[tuple[str, str, str]]:
    is_builtin = (
        slot.binding.reader is bindings.read_global and slot.binding.key not in slot.binding.holder
    )
    if is_builtin or not slot.whole or not (slot.number is not None or _is_data(slot)):
        return
    yield slot.kind, slot.name, _slot_digest(slot)
    if len(slot.parts) <= _MAX_PARTS and not user_code.is_method(slot.value):
        for step, token in slot.parts.items():
            if step[1:].isidentifier() and not step.startswith(".__"):
                yield slot.kind, slot.name + step, token.hex()


def _is_data(slot: Slot) -> bool:
    """Whether a slot counts even where a version stands in for the code that reads it."""
    value = slot.value
    if not slot.whole or value is objects.ABSENT or slot.binding.reader is bindings.read_shape:
        return False
    if slot.route and origin_of_name(slot.name.partition(".")[0]) is STANDARD:
        return slot.name == "sys.argv"
    if slot.binding.reader not in (
        bindings.read_global,
        bindings.read_member,
        bindings.read_installed,
    ):
        is_link = slot.binding.key in ("import", "__func__", "__class__", "__wrapped__", "__code__")
        return slot.binding.reader is bindings.read_item or not is_link
    is_code = is_module(value) or objects.is_class(value) or user_code.is_method(value)
    return not (is_code or type(value) is BuiltinFunctionType or objects.installed_name(value))
