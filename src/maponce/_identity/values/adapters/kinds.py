"""Kinds of class that many libraries have: clients, credentials and rate limiters.

No list of them would ever be whole. A class's name says which kind it may be, and its code says
what can safely be left out.
"""

import dis
import re
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from maponce._credentials import mask
from maponce._identity.inspect import objects
from maponce._identity.inspect.bytecode import Op, decode_if_known
from maponce._identity.inspect.origin import is_user_class, is_user_function
from maponce._identity.values import restore
from maponce._identity.values.instances import default_identity
from maponce._identity.values.registry import Fields, Rule, nothing

# Elsewhere these may be settings. On a client or a credential they are not.
_SECRET = re.compile(r"_*(\w*_)?(token|secret|password)|_*(key|api_key_\w+|\w*authorizations?)")
_SPECIAL_TOKEN = re.compile(r"_*(bos|eos|pad|unk|sep|cls|mask|stop|start|end|page)_token")
_STORE_ATTR = dis.opmap["STORE_ATTR"]
_WAITS = frozenset(
    {"sleep", "monotonic", "monotonic_ns", "time", "clock", "acquire", "try_acquire"}
)


def _methods(cls: type) -> Iterator[FunctionType]:
    for base in cls.__mro__:
        for member in vars(base).values():
            accessors = (member.fget, member.fset) if type(member) is property else (member,)
            yield from (each for each in accessors if type(each) is FunctionType)


@objects.per_class
def _filled_on_use(cls: type) -> dict[str, object]:
    """Find the private attributes that a class fills from itself alone, and what they start as."""
    first: dict[str, object] = {}
    later, given = set(), set()
    for method in _methods(cls):
        code = method.__code__
        if _STORE_ATTR not in code.co_code[::2]:
            continue
        ops = decode_if_known(code)
        for index, op in enumerate(ops):
            if op.name != "STORE_ATTR" or op.arg[0] != "_":
                continue
            source = ops[index - 2]
            if source.name == "LOAD_CONST" and source.arg is None:
                first[op.arg] = None
            elif source.name == "LOAD_GLOBAL":
                first[op.arg] = method.__globals__.get(source.arg)
            elif method.__name__ != "__init__" and _is_filled_at(ops, index):
                later.add(op.arg)
            else:
                given.add(op.arg)
    return {name: first[name] for name in (later - given) & first.keys()}


def _is_filled_at(ops: list[Op], store: int) -> bool:
    """Whether a store follows a test of the same attribute, and uses no variable but `self`."""
    owner = ops[store - 1].arg
    for index in reversed(range(store)):
        op = ops[index]
        if op.name.startswith("POP_JUMP"):
            return any(each.arg == ops[store].arg for each in ops[max(0, index - 3) : index])
        if op.name in ("LOAD_FAST", "LOAD_DEREF") and op.arg != owner:
            break
    return False


def _client_identity(client: Any) -> object:
    cls = type(client)
    made_of = Fields(client._asdict()) if hasattr(cls, "_asdict") else default_identity(cls)(client)
    if type(made_of) is not Fields:
        return made_of
    left_out = _filled_on_use(cls)
    return Fields(
        {
            name: mask(item) if _is_secret(name, item) else item
            for name, item in made_of.values.items()
            if name not in left_out
        }
    )


def _is_secret(name: str, value: object) -> bool:
    is_text = type(value) in (str, bytes, frozenset) and bool(value)
    return is_text and bool(_SECRET.fullmatch(name)) and not _SPECIAL_TOKEN.fullmatch(name)


def _reduce_client(client: Any) -> Any:
    cls = type(client)
    is_plain = objects.has_plain_layout(cls) and objects.pickling_author(cls) is None
    if is_user_class(cls) or not is_plain or not _filled_on_use(cls):
        return NotImplemented
    attributes = objects.attributes_of(client) | _filled_on_use(cls)
    return restore.recipe(restore.instance, (cls, object), attributes)


def _limiter_identity(limiter: Any) -> object:
    """A limiter decides when a call is made. Its code can change a row, and limits if read."""
    held = objects.attributes_of(limiter)
    return Fields(
        {name: item for name, item in held.items() if is_user_function(item)},
        if_named={name: item for name, item in held.items() if type(item) in (int, float)},
    )


def rule_for_kind(cls: type) -> Rule | None:
    """Return the rule for an installed class that is one of these kinds."""
    if re.search(r"(Client(V\d+|Wrapper)?|Api|API|Auth|Credentials?)$", cls.__name__):
        return Rule(_client_identity, reduce=_reduce_client)
    is_limiter = re.search(r"Limiter|RateLimit|Throttle|Semaphore", cls.__name__)
    if is_limiter and any(_WAITS.intersection(each.__code__.co_names) for each in _methods(cls)):
        return Rule(_limiter_identity, nothing)
    return None
