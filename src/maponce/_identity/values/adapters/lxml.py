"""lxml. Its parsers and paths keep their options to themselves, and cannot be pickled.

The objects that one holds are asked of the garbage collector, and a parser's flags are read from
its memory. So an option that is unknown here still counts, and then keeps it from being shipped.
"""

import ctypes
import functools
import gc
from typing import Any

from lxml import etree

from maponce._identity.inspect.objects import attributes_of, instance_dict
from maponce._identity.values.adapters import content_of
from maponce._identity.values.registry import Fields, Rule, nothing

_SWITCHES = (
    *("attribute_defaults", "collect_ids", "compact", "decompress", "default_doctype"),
    *("dtd_validation", "huge_tree", "load_dtd", "no_network", "ns_clean", "recover"),
    *("remove_blank_text", "remove_comments", "remove_pis", "resolve_entities", "strip_cdata"),
)
_HEADER_WORDS = object.__basicsize__ // ctypes.sizeof(ctypes.c_void_p) + 1  # and a method table
_EXSLT = b"http://exslt.org/regular-expressions"


def _held(value: object) -> list[Any]:
    """The objects in a native object's fields."""
    own = (None, type(value), instance_dict(value), *instance_dict(value).values())
    return [each for each in gc.get_referents(value) if id(each) not in map(id, own)]


def _flags(parser: Any) -> list[int]:
    """The words of a parser that are not references."""
    memory = ctypes.string_at(id(parser), etree.XMLParser.__basicsize__)
    references = set(map(id, gc.get_referents(parser)))
    return [word for word in memoryview(memory).cast("P")[_HEADER_WORDS:] if word not in references]


def _extras(parser: Any) -> list[Any]:
    """A parser's encoding, target, schema, resolvers and choice of classes."""
    resolvers = [each for held in _held(parser.resolvers) if type(held) is set for each in held]
    held = [each for each in _held(parser) if each is not parser.resolvers]
    return [each for each in held if not type(each).__name__.endswith("Context")] + resolvers


def _reduce_parser(parser: Any) -> Any:
    """Find the options that give the same flags, by trying each."""

    def distance(options: dict[str, Any]) -> float:
        try:
            twin = type(parser)(**options)
        except TypeError:  # an option of the other kind of parser
            return float("inf")
        return sum((a ^ b).bit_count() for a, b in zip(_flags(parser), _flags(twin), strict=True))

    extras = _extras(parser)
    options: dict[str, Any] = {
        "encoding": next((each for each in extras if type(each) is bytes), None)
    }
    for name in _SWITCHES:
        options = min(options, options | {name: True}, options | {name: False}, key=distance)
    if distance(options) or len(_extras(type(parser)(**options))) != len(extras):
        raise TypeError("it has a target, a schema or another setting that cannot be copied")
    return _new_parser, (type(parser), options), attributes_of(parser) or None


def _new_parser(cls: Any, options: dict[str, Any]) -> object:
    return cls(**options)


def _context(path: Any) -> object:
    return next(each for each in _held(path) if type(each).__name__ == "_XPathContext")


def _integers(value: object) -> list[int]:
    return list(memoryview(ctypes.string_at(id(value), type(value).__basicsize__)).cast("i"))


@functools.cache
def _place_of_smart_strings() -> int:
    on, off = (etree.XPath(".", smart_strings=choice) for choice in (True, False))
    return list(zip(_integers(_context(on)), _integers(_context(off)), strict=True)).index((1, 0))


def _path_options(path: Any) -> dict[str, Any]:
    context = _context(path)
    _, functions, namespaces, *_ = gc.get_referents(context)
    return {
        "path": path.path,
        "smart_strings": bool(_integers(context)[_place_of_smart_strings()]),
        "namespaces": dict(namespaces or ()),
        "extensions": {name: each for name, each in (functions or {}).items() if name[0] != _EXSLT},
    }


def _new_path(cls: Any, options: dict[str, Any]) -> object:
    path = cls.__new__(cls)
    etree.XPath.__init__(path, **options)
    return path


def _place(element: Any) -> tuple[Any, list[int]]:
    """The root of an element's document, and the way down from it."""
    way = []
    while (parent := element.getparent()) is not None:
        way.append(parent.index(element))
        element = parent
    return element, way[::-1]


def _element_identity(element: Any) -> object:
    root, way = _place(element)
    return way, content_of(lambda: etree.tostring(root.getroottree()))


def _reduce_element(element: Any) -> Any:
    root, way = _place(element)
    parser = root.getroottree().parser
    return _new_element, (etree.tostring(root.getroottree()), parser, way)


def _new_element(document: bytes, parser: Any, way: list[int]) -> object:
    element = etree.fromstring(document, parser)
    for index in way:
        element = element[index]
    return element


RULES: dict[type | str, Rule] = {
    etree._FeedParser: Rule(
        lambda parser: (_flags(parser), _extras(parser), Fields(attributes_of(parser))),
        nothing,
        _reduce_parser,
    ),
    etree.XPath: Rule(
        lambda path: Fields(_path_options(path) | attributes_of(path)),
        nothing,
        lambda path: (_new_path, (type(path), _path_options(path)), attributes_of(path) or None),
    ),
    etree._Element: Rule(_element_identity, reduce=_reduce_element),
    etree._ElementTree: Rule(
        lambda tree: tree.getroot(), reduce=lambda tree: (etree.ElementTree, (tree.getroot(),))
    ),
    "lxml.html.HtmlElementClassLookup": Rule(lambda lookup: Fields(attributes_of(lookup))),
}
