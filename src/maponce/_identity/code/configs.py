"""Narrow a dict or a configuration object to the entries that code asks for by literal keys."""

from collections.abc import Sequence
from typing import Any

from maponce._identity.code.bindings import Binding, read_item, read_option
from maponce._identity.inspect.accesses import Access, How
from maponce._identity.inspect.objects import ABSENT, lookup, per_class
from maponce._identity.inspect.origin import is_user_function
from maponce._identity.values.registry import Rule, registered_rule

_GET, _SUBSCRIPT = (("get",), How.CALL), ((), How.GET_ITEM)
_LOOKUPS = ("__getitem__", "__contains__")


def entry(value: Any, access: Access) -> tuple[Binding, Sequence[Access]] | None:
    """The one entry that an access uses, and how it uses it. None if it may use others."""
    cls = type(value)
    is_plain = _looks_up_like_a_dict(cls)
    if not (is_plain or is_config(cls)) or registered_rule(cls) != Rule():
        return None
    if access.then and isinstance(access.key, str) and access[:2] in (_GET, _SUBSCRIPT):
        binding = Binding(read_item, value, access.key)
        use = access.then._replace(in_library=access.in_library)
    elif not is_plain and access.path and lookup(cls, access.path[0])[1] is ABSENT:
        binding, use = Binding(read_option, value, access.path[0]), access.rest()
        if not use.path and use.how in (How.STORE, How.ADD):
            return None
    else:
        return None
    return (binding, [use]) if is_plain or _answers(binding, access) else None


def _answers(binding: Binding, access: Access) -> bool:
    """Whether the object has the entry. What it makes up for a missing one may come from others."""
    _, config, key = binding
    try:
        if key in config:
            return binding.read() is not ABSENT
        return access[:2] == _GET and config.get(key, ABSENT) is ABSENT
    except Exception:  # such as an interpolation that cannot be resolved
        return False


@per_class
def _looks_up_like_a_dict(cls: type) -> bool:
    is_inherited = all(lookup(cls, name)[0] is dict for name in (*_LOOKUPS, "get"))
    return is_inherited and all(lookup(cls, n)[1] is ABSENT for n in ("__missing__", "__getattr__"))


@per_class
def is_config(cls: type) -> bool:
    """Whether a library's code gives its entries as attributes, as in OmegaConf, absl or Box."""
    members = [lookup(cls, name)[1] for name in ("__getattr__", *_LOOKUPS, "get", "__missing__")]
    is_table = lookup(cls, "__array__")[1] is not ABSENT
    has_all = all(member is not ABSENT for member in members[:3])
    return has_all and not is_table and not any(map(is_user_function, members))
