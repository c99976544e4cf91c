"""What to tell the user of objects that cannot be hashed: their own names, and fixes that work."""

import json
import re
from collections.abc import Callable, Sequence
from types import MethodType
from typing import NamedTuple

from maponce._credentials import scrub
from maponce._identity.inspect import objects
from maponce._identity.inspect.origin import is_user_class
from maponce._identity.values.graph import Fault, Trail
from maponce._platform import pattern

_MOST_CULPRITS = 8
# The user chooses what these hold, and so knows the names within them.
_HOLDERS = frozenset({"builtins", "abc", "argparse", "collections", "types", "typing", "functools"})
_NAMEABLE = pattern(r"|\.__self__|\.(?!__)\w+|\[(\d+|'[^']*')]")
_ROOTS = ("fn", "self", "transform")  # the function as a whole


class Culprit(NamedTuple):
    """The object at fault as the user knows it, which may only hold the one that failed."""

    path: str
    kind: type
    inner: type | None

    @property
    def name(self) -> str | None:
        """What `ignore` knows it by; None if it is the function itself."""
        path = self.path.rpartition(".__self__.")[2].removesuffix(".__self__")
        return None if path in _ROOTS else re.sub(r"^(fn|self)\.", "", path)

    def __str__(self) -> str:
        holds = f", which holds a {objects.type_name(self.inner)}" if self.inner else ""
        return f"{self.path.replace('.__self__', '')} (a {objects.type_name(self.kind)}{holds})"

    def registration(self, argument: str) -> str:
        # Registering a container would change the meaning of every other.
        is_container = self.inner and self.kind.__module__ in _HOLDERS
        kind = self.inner if self.inner and is_container else self.kind
        return f'maponce.register("{objects.type_name(kind)}", {argument})'


def culprit_on(trail: Trail) -> Culprit:
    """Follow the way to an object for as long as its steps are names that the user wrote."""
    (path, kind), inner = trail[0], trail[-1][1]
    for step, reached in trail[1:]:
        if not _is_the_users_step(kind, step):
            break
        path, kind = path + step, reached
    return Culprit(path, kind, None if kind is inner or _is_ours(inner) else inner)


def _is_the_users_step(owner: type, step: str) -> bool:
    if not _NAMEABLE.fullmatch(step):
        return False
    if owner is MethodType or owner.__module__ in _HOLDERS:
        return True
    bases = (base for base in owner.__mro__ if base.__module__ not in _HOLDERS)
    return all(map(is_user_class, bases)) if step.startswith("._") else is_user_class(owner)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("maponce.")


def explain_fault(fault: Fault, fault_without: Callable[[Sequence[str]], Fault | None]) -> str:
    """Name every object at fault. `fault_without` hashes again, with some names ignored."""
    if fault.is_code:
        return (
            f"The code of {fault.path} cannot be read, since this version of maponce does not know "
            f"{fault.reason}. Upgrade maponce, or name the result yourself with new_fingerprint=."
        )
    culprits: dict[Culprit, str] = {}
    left: Fault | None = fault
    while left and not left.is_code and len(culprits) < _MOST_CULPRITS:
        culprit = culprit_on(left.trail or ((left.path, left.kind),))
        if culprit in culprits:
            break
        culprits[culprit] = _plain_reason(left)
        if culprit.name is None:
            break
        left = fault_without([each.name for each in culprits if each.name])
    it = "it" if len(culprits) == 1 else "them"
    registrations = dict.fromkeys(
        each.registration("identity=lambda obj: ...") for each in culprits
    )
    fixes = [
        f"Create {it} inside the function",
        f"or say what identifies {it}, with {' and '.join(registrations)}",
    ]
    if left is None:
        names = json.dumps([each.name for each in culprits], ensure_ascii=False)
        fixes.append(
            f"or, if no row depends on {it}, leave {it} out with @maponce.transform(ignore={names})"
        )
    faults = " ".join(f"{each} cannot be hashed: {reason}." for each, reason in culprits.items())
    return f"{faults} {'; '.join(fixes)}."


def _plain_reason(fault: Fault) -> str:
    reason = scrub(fault.reason).partition("\n")[0].rstrip(".")[:200]
    return "its state is out of Python's sight" if "pickl" in reason.lower() else reason
