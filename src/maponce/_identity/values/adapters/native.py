"""Models and compiled functions whose state is native. Each counts by what it can be made from."""

import importlib
import mmap
import os
import re
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from maponce._digest import Hash, digest_of, file_digest
from maponce._identity.inspect.objects import attributes_of
from maponce._identity.values import restore
from maponce._identity.values.adapters import as_new
from maponce._identity.values.registry import Content, Fields, Rule, nothing

# How an ONNX file names one that holds its weights: a key, then a length and a relative path.
_WEIGHTS_FILE = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")
_OPTIONS_THAT_COUNT = ("graph_optimization_level", "use_deterministic_compute")

# A session keeps the model that it loaded, whatever becomes of the file.
_loaded_by: "weakref.WeakKeyDictionary[Any, str]" = weakref.WeakKeyDictionary()


def _through_a_file(save: str, load: str) -> Rule:
    """Make the rule for a class that can only save itself to a path, given its two methods."""

    def saved(model: Any, read: Callable[[Path], Any]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            getattr(model, save)(str(path := Path(folder, "model")))
            return read(path)

    return Rule(
        lambda model: Content(lambda: saved(model, file_digest)),
        nothing,
        lambda model: (_load, (type(model), load, saved(model, Path.read_bytes))),
    )


def _load(cls: type, method: str, content: bytes) -> object:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(content)
        getattr(model := cls(), method)(str(path))
    return model


def _onnx_digest(path: str) -> str:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as model:
        names = {
            model[found.end() : found.end() + _varint(found[1])]
            for found in _WEIGHTS_FILE.finditer(model)
        }
    weights = (Path(path).parent / os.fsdecode(name) for name in sorted(names))
    return digest_of(file_digest(path), *map(file_digest, weights))


def _varint(encoded: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(encoded))


def _model_of(session: Any) -> str:
    if session not in _loaded_by:
        path, given = session._model_path, session._model_bytes
        _loaded_by[session] = _onnx_digest(path) if path else Hash(given).hexdigest()
    return _loaded_by[session]


def _options(options: Any) -> dict[str, Any]:
    names = [name for name, member in vars(type(options)).items() if type(member) is property]
    return {name: getattr(options, name) for name in names}


def _options_identity(options: Any) -> Fields:
    return Fields({name: str(getattr(options, name)) for name in _OPTIONS_THAT_COUNT})


def _own_attributes(session: Any) -> dict[str, Any]:
    return {name: item for name, item in vars(session).items() if name[0] != "_"}


def _session_identity(session: Any) -> Fields:
    settings = {"providers": session.get_providers(), "options": session.get_session_options()}
    model = Content(lambda: _model_of(session))
    return Fields({"model": model, **settings, **_own_attributes(session)})


def _reduce_session(session: Any) -> Any:
    path, providers = session._model_path, session.get_providers()
    arguments = (
        os.path.abspath(path) if path else session._model_bytes,
        session.get_session_options(),
        [(name, session.get_provider_options().get(name, {})) for name in providers],
    )
    return _new_session, (type(session), arguments, _model_of(session)), _own_attributes(session)


def _new_session(cls: type, arguments: tuple[Any, ...], model: str) -> object:
    session = restore.instance(cls, object)
    importlib.import_module("onnxruntime").InferenceSession.__init__(session, *arguments)
    if _model_of(session) != model:
        raise ValueError(f"{arguments[0]} has changed since the session loaded it")
    return session


def _recipe(compiled: Any) -> dict[str, Any]:
    """What numba would compile it from again: the Python function, its options and signatures."""
    recipe: dict[str, Any] = compiled._reduce_states()
    recipe.pop("uuid", None)
    return recipe


def _compile(cls: Any, recipe: dict[str, Any]) -> object:
    fresh = {"uuid": os.urandom(16).hex()} if hasattr(cls, "_memo") else {}
    return cls._rebuild(**recipe, **fresh)


def _new_typed_list(cls: Any, item_type: object, items: list[object]) -> object:
    typed = cls.empty_list(item_type)
    for item in items:
        typed.append(item)
    return typed


def _new_typed_dict(cls: Any, types: Any, entries: dict[object, object]) -> object:
    typed = cls.empty(types.key_type, types.value_type)
    typed.update(entries)
    return typed


def _reduce_typed_list(typed: Any) -> Any:
    if not typed._typed:  # its first item decides
        return type(typed), ()
    return _new_typed_list, (type(typed), typed._dtype, list(typed))


def _reduce_typed_dict(typed: Any) -> Any:
    if not typed._typed:
        return type(typed), ()
    return _new_typed_dict, (type(typed), typed._dict_type, dict(typed))


def _molecule_bytes(molecule: Any) -> bytes:
    """Its pickle has none of its properties, and rounds its coordinates."""
    parts = importlib.import_module("rdkit.Chem").PropertyPickleOptions
    content: bytes = molecule.ToBinary(parts.AllProps & ~parts.ComputedProps | parts.CoordsAsDouble)
    return content


def _automaton_identity(automaton: Any) -> object:
    """Its pickle holds addresses."""
    return automaton.kind, automaton.store, list(automaton.items()), attributes_of(automaton)


_COMPILED = Rule(
    lambda compiled: Fields(_recipe(compiled)),
    nothing,
    lambda compiled: (_compile, (type(compiled), _recipe(compiled))),
)

RULES: dict[type | str, Rule] = {
    "numba.core.serialize.ReduceMixin": _COMPILED,
    "numba.typed.typedlist.List": Rule(
        lambda typed: _reduce_typed_list(typed)[1], None, _reduce_typed_list
    ),
    "numba.typed.typeddict.Dict": Rule(
        lambda typed: _reduce_typed_dict(typed)[1], None, _reduce_typed_dict
    ),
    "numba.core.types.Type": Rule(str, nothing),  # each also holds a serial number
    "numba.core.typing.templates.Signature": Rule(str, nothing),
    "onnxruntime.InferenceSession": Rule(_session_identity, nothing, _reduce_session),
    "onnxruntime.SessionOptions": Rule(
        _options_identity,
        reduce=lambda each: restore.recipe(type(each), (), _options(each), restore.set_attributes),
    ),
    "rdkit.Chem.Mol": Rule(
        lambda molecule: (_molecule_bytes(molecule), attributes_of(molecule)),
        reduce=lambda each: restore.recipe(
            type(each),
            (_molecule_bytes(each),),
            attributes_of(each) or None,
            restore.set_attributes,
        ),
    ),
    "ahocorasick.Automaton": Rule(_automaton_identity, len),
    "fasttext.FastText._FastText": as_new(_words=type(None), _labels=type(None)),
    "fasttext_pybind.fasttext": _through_a_file("saveModel", "loadModel"),
}
