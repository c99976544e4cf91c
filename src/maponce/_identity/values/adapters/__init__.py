"""Rules for the types of other libraries. `registry` loads a module when one of them turns up.

An adapter starts from all that an object holds and takes out what it knows to be meaningless, so
an attribute from a newer version is hashed and never missed. If it cannot make sense of an object
it raises, and the map runs uncached, with a warning.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from maponce._digest import Hash
from maponce._identity.inspect.objects import attributes_of
from maponce._identity.values import restore
from maponce._identity.values.registry import Content, Fields, Rule, nothing

MEANINGLESS = Rule(nothing, nothing)


def without(*names: str) -> Callable[[Any], Fields]:
    """Make an identity of an object's attributes, less those that start with these names."""

    def identity(value: Any) -> Fields:
        items = attributes_of(value).items()
        return Fields({key: item for key, item in items if not key.startswith(names)})

    return identity


def as_new(**makers: Callable[[], object]) -> Rule:
    """Make the rule for a class whose use fills some attributes, given what makes each anew."""

    def identity(value: Any) -> Fields:
        return Fields(
            {key: item for key, item in attributes_of(value).items() if key not in makers}
        )

    def reduce(value: Any) -> Any:
        attributes = attributes_of(value) | {key: make() for key, make in makers.items()}
        arguments = (type(value), object)
        return restore.recipe(restore.instance, arguments, attributes)

    return Rule(identity, reduce=reduce)


@contextlib.contextmanager
def swapped(value: object, **attributes: object) -> Iterator[None]:
    """Give an object other attributes for a while."""
    before = {name: getattr(value, name) for name in attributes}
    vars(value).update(attributes)
    try:
        yield
    finally:
        vars(value).update(before)


def content_of(make_bytes: Callable[[], Any]) -> Content:
    return Content(lambda: Hash(make_bytes()).hexdigest())


def refuse(reason: str) -> Callable[[Any], object]:
    """Make an identity for a type that cannot be hashed. The warning gives the reason."""

    def identity(_value: object) -> object:
        raise TypeError(reason)

    return identity


DATABASE = Rule(refuse("what it returns depends on a database"))
