"""Send a function to an interpreter that never runs the user's script, and may lack its files."""

import contextlib
import importlib.util
import io
import os
import pickle
import sys
import threading
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from maponce._credentials import scrub
from maponce._identity.advice import culprit_on
from maponce._identity.code.footprint import Footprint
from maponce._identity.code.walk import Walk
from maponce._identity.identity import Identity
from maponce._identity.inspect import objects
from maponce._identity.inspect.distributions import installed_version
from maponce._identity.settings.following import follow_settings, unsent_warning
from maponce._identity.summary import PYTHON, environment_of
from maponce._identity.values.bulk import SCALARS
from maponce._identity.values.graph import MAX_DEPTH, Node, Trail
from maponce._identity.values.hasher import SurveyHasher
from maponce._identity.values.registry import Rule, builtin_rule, register, registered_rule
from maponce._messages import warn
from maponce._observe.facts import Seen
from maponce._observe.memos import inherit_reads, read_earlier
from maponce._shipping.reducers import Call, Reducers
from maponce.exceptions import FingerprintWarning, ShippingError, WorkerError

_DEEP_STACK_BYTES = 1 << 29


class _Waybill(NamedTuple):
    """What a worker checks and sets up before it touches the cargo."""

    python: tuple[str, bytes]
    path: list[str]
    packages: dict[str, str]
    environment: dict[str, str | None]
    code: dict[str, set[str]]
    files: dict[str, Seen]
    fingerprint: tuple[str, str, dict[str, str]]


class _CargoHasher(SurveyHasher):
    """Visits what the pickler will send, which a registered identity may hide from hashing."""

    def identity_from(self, rule: Rule, kind: type) -> Callable[[Any], object] | None:
        return registered_rule(kind).reduce or builtin_rule(kind).identity


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, stand_in: object) -> object:
        return stand_in


def ship(identity: Identity) -> bytes:
    """Pack a call for `receive`. Raises ShippingError, naming the object at fault and the fix."""
    fills = {key: place.before for key, place in identity.footprint.emptied.items()}
    walk = Walk(_CargoHasher, obedient=False, fills=fills)
    walk.call(identity.function, identity.kwargs, identity.transform)
    follow_settings(walk, identity.handed, to_send=True)
    unsent = {f"{call.name}()": call.where for call in walk.footprint.set_up_calls}
    try:
        cargo = _pack(identity, walk, ())
    except ShippingError:
        optional = list(Reducers(walk).optional_values())
        omitted = {id(value) for value in optional if not _can_be_sent(value, identity, walk)}
        if not omitted:
            raise
        cargo = _pack(identity, walk, omitted)
        for name, value in Reducers(walk).settings().items():
            if id(value) in omitted:
                unsent[name] = "which cannot be pickled"
    for name, where in unsent.items():
        warn(unsent_warning(name, where), FingerprintWarning)
    waybill = _Waybill(
        (PYTHON, importlib.util.MAGIC_NUMBER),
        [os.path.abspath(entry) for entry in sys.path],
        identity.packages(),
        environment_of(identity.footprint),
        _code_digests(identity.footprint),
        read_earlier(identity.footprint),
        (identity.name, identity.digest, identity.tree),
    )
    return pickle.dumps(waybill) + cargo


def receive(payload: bytes) -> Identity:
    """Rebuild a shipped call. Raises WorkerError if its code would differ from what was hashed."""
    stream = io.BytesIO(payload)
    waybill: _Waybill = pickle.load(stream)
    sys.path += [entry for entry in waybill.path if entry not in sys.path]
    _check_versions(waybill)
    for name, value in waybill.environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    try:
        function, kwargs, transform, _ = _Unpickler(stream).load()
    except Exception as error:
        raise WorkerError(
            f"A worker could not rebuild {waybill.fingerprint[0]}: {error!r}. Say how to rebuild "
            "the object at fault with maponce.register(cls, reduce=...), or create it inside the "
            "function."
        ) from error
    identity = Identity(function, kwargs, transform, hashed=False)
    for name, digests in _code_digests(identity.footprint).items():
        if digests.isdisjoint(waybill.code.get(name, digests)):
            raise WorkerError(
                f"A worker has other code for {name} than was hashed. "
                "Install the same build of it everywhere."
            )
    inherit_reads(identity.footprint, waybill.files)
    identity.name, identity.digest, identity.tree = waybill.fingerprint
    return identity


def _check_versions(waybill: _Waybill) -> None:
    if waybill.python != (PYTHON, importlib.util.MAGIC_NUMBER):
        raise WorkerError(
            f"A worker runs Python {PYTHON}, but the function was hashed under Python "
            f"{waybill.python[0]}. Use the same version everywhere."
        )
    for name, version in waybill.packages.items():
        if (found := installed_version(name)) != version:
            raise WorkerError(
                f"A worker has {name} {found or 'missing'}, but the function was hashed with "
                f"{name} {version}. Install that version everywhere, or restart after an upgrade."
            )


def _code_digests(footprint: Footprint) -> dict[str, set[str]]:
    digests = {name: {digest} for name, digest in footprint.binaries.items()}
    for code in footprint.code.values():
        if not objects.is_class(code.value) and not code.name.endswith("<lambda>"):
            digests.setdefault(code.name, set()).add(code.digest)
    return digests


def _registrations(footprint: Footprint) -> list[Call]:
    """A worker needs the user's identities too, or it would take a private cache for state."""
    kinds = {type(value) for hasher in footprint.hashers.values() for value in hasher.seen.values()}
    rules = {kind: registered_rule(kind) for kind in kinds}
    return [Call(_register, kind, rule) for kind, rule in rules.items() if rule != Rule()]


def _register(cls: type, rule: Rule) -> None:
    register(cls, identity=rule.identity, reduce=rule.reduce)


def _pack(identity: Identity, walk: Walk, omitted: Collection[int]) -> bytes:
    while True:
        reducers = Reducers(walk, omitted)
        steps = [*reducers.finishing_steps(), *_registrations(identity.footprint)]
        cargo = (identity.function, identity.kwargs, identity.transform, steps)
        packed = _dump(cargo, identity, reducers)
        if not reducers.incomplete:
            return packed


def _can_be_sent(value: object, identity: Identity, walk: Walk) -> bool:
    try:
        return type(value) in SCALARS or bool(_dump(value, identity, Reducers(walk)))
    except ShippingError:
        return False


def _dump(cargo: object, identity: Identity, reducers: Reducers) -> bytes:
    latest: list[object] = [identity.function]
    cut = reducers.cut_dicts()

    def dump(base: Any) -> bytes:
        class Pickler(base):  # type: ignore[misc]
            def reducer_override(self, value: object) -> Any:
                latest[0] = value
                return reducers.reduce(value)

        if cut:  # no reducer is asked about a dict
            Pickler.persistent_id = lambda _, value: cut.get(id(value))
        stream = io.BytesIO()
        Pickler(stream, pickle.HIGHEST_PROTOCOL).dump(cargo)
        return stream.getvalue()

    try:
        with contextlib.suppress(RecursionError):
            return dump(pickle.Pickler)
        return _on_a_deep_stack(lambda: dump(pickle._Pickler))
    except Exception as error:
        raise ShippingError(_explain(identity, latest[0], error)) from error


def _on_a_deep_stack(task: Callable[[], bytes]) -> bytes:
    """Pickling recurses. Only the Python pickler can be allowed to go as deep as hashing does."""
    from concurrent.futures import ThreadPoolExecutor

    limit, size = sys.getrecursionlimit(), threading.stack_size(_DEEP_STACK_BYTES)
    sys.setrecursionlimit(max(limit, MAX_DEPTH))
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(task).result()
    finally:
        sys.setrecursionlimit(limit)
        threading.stack_size(size)


def _explain(identity: Identity, culprit: object, error: Exception) -> str:
    class Seeker(_CargoHasher):
        def describe(self, value: Any) -> Node:
            if value is culprit:
                trails.append(self.trail_to(value))
            return super().describe(value)

    trails: list[Trail] = []
    Walk(Seeker, obedient=False).call(identity.function, identity.kwargs, identity.transform)
    trails.append(((f"An object within {identity.name}", type(culprit)),))
    known = culprit_on(trails[0])
    return (
        f"{known} cannot be sent to a worker: {scrub(str(error)).rstrip('.')}. Say how to rebuild "
        f"it, with {known.registration('reduce=lambda obj: (constructor, arguments)')}; or create "
        "it inside the function; or leave out num_proc."
    )
