"""The standard library."""

import _thread
import ast
import codecs
import enum
import functools
import io
import marshal
import os
import sys
import threading
import types
import typing
import weakref
from typing import Any

from maponce._identity.inspect import objects
from maponce._identity.inspect.name_uses import usage_of
from maponce._identity.inspect.origin import is_user_class
from maponce._identity.values import restore
from maponce._identity.values.adapters import DATABASE, content_of, refuse, without
from maponce._identity.values.registry import Fields, HeldPath, Rule, nothing

_STREAMS = ("stdout", "stderr", "__stdout__", "__stderr__")
_kept_alive: list[object] = []
_SINGLEDISPATCH = "singledispatch.<locals>.wrapper"


def _is_compiled(function: Any) -> bool:
    is_dynamo_s = function.__globals__.get("__name__") == "torch._dynamo.eval_frame"
    return is_dynamo_s and "_torchdynamo_orig_callable" in vars(function)


def _wrapper_identity(function: Any) -> object:
    if function.__code__.co_qualname == _SINGLEDISPATCH:
        return dict(function.registry)
    return _reduce_wrapper(function)


def _reduce_wrapper(function: Any) -> Any:
    if function.__code__.co_qualname == _SINGLEDISPATCH:
        cases = dict(function.registry)
        return restore.recipe(functools.singledispatch, (function.__wrapped__,), cases, _add_cases)
    if _is_compiled(function):
        from maponce._identity.values.adapters.torch import reduce_compiled_function

        return reduce_compiled_function(function)
    return NotImplemented


def _add_cases(function: Any, cases: dict[type, Any]) -> None:
    for cls, case in cases.items():
        function.register(cls, case)


def _partial_identity(call: Any) -> Fields:
    parts = {"func": call.func, "args": call.args, "keywords": call.keywords}
    return Fields({**parts, **without("__")(call).values})


def _lru_cache(function: Any, parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)


def _cached_property(function: Any, name: str) -> object:
    made = functools.cached_property(function)
    made.attrname = name
    return made


def _reduce_property(prop: Any) -> Any:
    arguments = (type(prop), prop.fget, prop.fset, prop.fdel)
    return restore.recipe(_property, arguments, objects.attributes_of(prop))


def _property(cls: type[property], *accessors: Any) -> property:
    made = property.__new__(cls)
    property.__init__(made, *accessors)  # a subclass's constructor may take other arguments
    return made


def _decimal_settings(context: Any) -> object:
    """Describe a decimal context without its flags, which every inexact result sets."""
    names = ("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
    traps = sorted(signal.__name__ for signal, is_on in context.traps.items() if is_on)
    return [getattr(context, name) for name in names], traps


def _enum_identity(member: enum.Enum) -> object:
    if not is_user_class(type(member)):
        return member._name_, member._value_ if member._name_ is None else None
    return without("_inverted_", "__objclass__")(member)


def _reduce_enum(member: Any) -> Any:
    cls = type(member)
    if not is_user_class(cls):
        return NotImplemented
    base = next((each for each in (int, str, float, bytes, tuple) if issubclass(cls, each)), object)
    content = () if base is object else base.__getnewargs__(member)  # type: ignore[attr-defined]
    if base is object and not objects.has_plain_layout(cls):
        raise TypeError(
            "its members derive from a native type other than a number, string or tuple"
        )
    # A member is hashed by its name, which it therefore needs before anything can refer to it.
    arguments = cls, base, content, member._name_
    return restore.recipe(_enum_member, arguments, without("_inverted_")(member).values)


def _enum_member(cls: type, base: type, content: tuple[object, ...], name: str) -> object:
    member = restore.instance(cls, base, *content)
    restore.set_own_attributes(member, {"_name_": name})
    return member


def _stream_name(stream: object) -> str | None:
    return next((name.strip("_") for name in _STREAMS if getattr(sys, name) is stream), None)


def _stream_identity(stream: Any) -> object:
    if _stream_name(stream):
        return None
    if isinstance(stream, io.StringIO | io.BytesIO):
        return stream.getvalue(), stream.tell()
    raise TypeError("it is an open stream")


def _reduce_stream(stream: object) -> Any:
    name = _stream_name(stream)
    return (getattr, (sys, name)) if name else NotImplemented


def _reduce_type_variable(variable: Any) -> Any:
    options = {
        name: getattr(variable, f"__{name}__") for name in ("bound", "covariant", "contravariant")
    }
    arguments = variable.__name__, *variable.__constraints__
    return functools.partial(typing.TypeVar, **options), arguments


def _reduce_context_variable(variable: Any) -> Any:
    try:
        return functools.partial(variable.__class__, default=variable.get()), (variable.name,)
    except LookupError:
        return type(variable), (variable.name,)


def _reduce_thread_local(local: Any) -> Any:
    state = dict(local.__dict__)
    arguments = type(local), _thread._local
    return restore.recipe(restore.instance, arguments, state, restore.set_attributes)


def _reduce_exception(error: Any) -> Any:
    """Rebuild an exception without its constructor, which may not take the stored `args`."""
    cls = type(error)
    if objects.pickling_author(cls) is not BaseException:
        return NotImplemented
    native = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    return restore.recipe(restore.instance, (cls, native, *error.args), vars(error))


def _reduce_json_decoder(decoder: Any) -> Any:
    parsers = ("parse_float", "parse_int", "parse_constant")
    names = ("object_hook", "object_pairs_hook", *parsers, "strict")
    options = {name: getattr(decoder, name) for name in names}
    return functools.partial(decoder.__class__, **options), ()


def _iterator_identity(iterator: Any) -> object:
    if sys.version_info >= (3, 12):  # where pickling them warns, and later fails
        raise TypeError("it is an iterator, which cannot be read without using it up")
    return NotImplemented


def _reduce_count(counter: Any) -> Any:
    start_and_step = repr(counter).removeprefix("count(").replace(")", ",")
    return type(counter), ast.literal_eval(start_and_step)


def _made_by(maker: Any, arguments: Any) -> Rule:
    """Make the rule for a type that is hashed and shipped by its constructor's arguments."""
    return Rule(arguments, reduce=lambda value: (maker or type(value), arguments(value)))


def _weak(referents: Any) -> Rule:
    return Rule(referents, reduce=lambda value: (_refer_weakly, (type(value), referents(value))))


def _refer_weakly(cls: Any, referents: object) -> object:
    _kept_alive.append(referents)  # what held them in the sender may not have been sent
    return (lambda: None) if referents is None else cls(referents)


def _meaningless(maker: Any = None) -> Rule:
    return Rule(nothing, nothing, maker and (lambda _: (maker, ())))


RULES: dict[type | str, Rule] = {
    # Code
    types.FunctionType: Rule(_wrapper_identity, reduce=_reduce_wrapper),
    types.MethodType: Rule(
        reduce=lambda method: (types.MethodType, (method.__func__, method.__self__))
    ),
    types.CodeType: Rule(
        lambda code: (usage_of(code).digest, usage_of(code).spelling),
        reduce=lambda code: (marshal.loads, (marshal.dumps(code),)),
    ),
    types.CellType: Rule(objects.cell_value, reduce=lambda _: (restore.cell, ())),
    staticmethod: _made_by(None, lambda method: (method.__func__,)),
    classmethod: _made_by(None, lambda method: (method.__func__,)),
    property: Rule(
        lambda prop: (prop.fget, prop.fset, prop.fdel, without("__doc__")(prop)),
        reduce=_reduce_property,
    ),
    functools.cached_property: _made_by(_cached_property, lambda prop: (prop.func, prop.attrname)),
    objects.LRU_CACHE: _made_by(
        _lru_cache, lambda memo: (memo.__wrapped__, memo.cache_parameters())
    ),
    functools.singledispatchmethod: Rule(lambda method: method.dispatcher),
    functools.partial: Rule(_partial_identity),
    enum.Enum: Rule(_enum_identity, reduce=_reduce_enum),
    typing.TypeVar: Rule(lambda variable: variable.__name__, reduce=_reduce_type_variable),
    "typing.NewType": _made_by(None, lambda new: (new.__name__, new.__supertype__)),
    "typing.ForwardRef": _made_by(None, lambda reference: (reference.__forward_arg__,)),
    "annotationlib.ForwardRef": _made_by(None, lambda reference: (reference.__forward_arg__,)),
    # Containers
    set: Rule(lambda members: (set(members), without()(members))),
    frozenset: Rule(lambda members: (frozenset(members), without()(members))),
    types.MappingProxyType: _made_by(None, lambda proxy: (dict(proxy),)),
    type({}.keys()): Rule(list, reduce=lambda view: (dict.keys, (dict.fromkeys(view),))),
    type({}.items()): Rule(list, reduce=lambda view: (dict.items, (dict(view),))),
    type({}.values()): Rule(list, reduce=lambda view: (dict.values, (dict(enumerate(view)),))),
    memoryview: Rule(lambda view: (view.format, view.shape, content_of(view.tobytes))),
    weakref.ref: _weak(lambda reference: reference()),
    weakref.WeakSet: _weak(set),
    weakref.WeakKeyDictionary: _weak(dict),
    weakref.WeakValueDictionary: _weak(dict),
    _thread._local: Rule(lambda local: Fields(dict(local.__dict__)), reduce=_reduce_thread_local),
    "contextvars.ContextVar": Rule(
        lambda variable: (variable.name, variable.get(None)), reduce=_reduce_context_variable
    ),
    # Values
    "pathlib.PurePath": Rule(lambda path: HeldPath(os.fspath(path)), nothing),
    "re.Pattern": Rule(
        lambda pattern: Fields({"pattern": (pattern.pattern, pattern.flags)}), nothing
    ),
    BaseException: Rule(reduce=_reduce_exception),
    "json.JSONDecoder": Rule(without("scan_once"), nothing, _reduce_json_decoder),
    "decimal.Context": Rule(state=_decimal_settings),
    "codecs.CodecInfo": Rule(reduce=lambda codec: (codecs.lookup, (codec.name,))),
    "struct.Struct": _made_by(None, lambda layout: (layout.format,)),
    "_hashlib.HASH": Rule(lambda state: (state.name, state.digest())),
    "random.SystemRandom": Rule(nothing, nothing, lambda generator: (type(generator), ())),
    "itertools.count": Rule(repr, reduce=_reduce_count),
    **dict.fromkeys(
        ("itertools.cycle", "itertools.chain", "itertools.islice"), Rule(_iterator_identity)
    ),
    types.GeneratorType: Rule(
        refuse("it is a generator, which cannot be read without using it up")
    ),
    # Resources
    io.IOBase.__base__ or io.IOBase: Rule(_stream_identity, reduce=_reduce_stream),
    "sqlite3.Connection": DATABASE,
    "multiprocessing.managers.BaseProxy": Rule(refuse("its content is in another process")),
    "logging.Logger": _meaningless(),
    "logging.Handler": _meaningless(),
    _thread.LockType: _meaningless(_thread.allocate_lock),
    type(threading.RLock()): _meaningless(threading.RLock),
    threading.Condition: _meaningless(threading.Condition),
    "threading.Semaphore": _meaningless(),
    "multiprocessing.synchronize.SemLock": _meaningless(),
    "concurrent.futures.ThreadPoolExecutor": Rule(
        nothing, nothing, lambda pool: (type(pool), (pool._max_workers,))
    ),
}
