"""spaCy. Its own `to_bytes` and pickle each lose things that change a result."""

import copyreg
from typing import Any

from spacy.attrs import NORM
from spacy.tokens.underscore import Underscore

from maponce._identity.inspect.objects import attributes_of
from maponce._identity.inspect.origin import is_user_class
from maponce._identity.values import restore
from maponce._identity.values.adapters import content_of, without
from maponce._identity.values.registry import Fields, Rule, nothing

_EXTENSIONS = ("doc_extensions", "span_extensions", "token_extensions")
_FLAG_BITS = 64
_pipe_attributes = without("cache", "_validated", "listener_map")
# The config and the meta are records of how it was built, which reading them brings up to date.
_language_attributes = without("_config", "_meta", "_path", "_pipe_meta", "_optimizer")


def _extensions() -> dict[str, Any]:
    return {table: dict(sorted(getattr(Underscore, table).items())) for table in _EXTENSIONS}


def _language_identity(nlp: Any) -> Fields:
    shared = {"extensions": _extensions(), "stop_words": nlp.Defaults.stop_words}
    values = {**_language_attributes(nlp).values, **shared}
    meta = {key: nlp._meta.get(key) for key in ("lang", "name", "version")}
    return Fields(values, if_named={"meta": meta, "path": nlp._path})


def _reduce_language(nlp: Any) -> Any:
    state = (attributes_of(nlp), _extensions(), nlp.Defaults.stop_words)
    return restore.recipe(restore.instance, (type(nlp), object), state, _restore_language)


def _restore_language(nlp: Any, state: tuple[dict[str, Any], dict[str, Any], set[str]]) -> None:
    attributes, extensions, nlp.Defaults.stop_words = state
    vars(nlp).update(attributes)
    for table, entries in extensions.items():
        getattr(Underscore, table).update(entries)


def _lexemes_set_by_hand(vocab: Any) -> dict[str, tuple[int, str]]:
    """Find the lexemes that the user has edited. The rest are added by use and can be remade."""
    getters = vocab.lex_attr_getters
    flags = [(1 << bit, getter) for bit, getter in getters.items() if bit < _FLAG_BITS]

    def as_new(text: str) -> tuple[int, str]:
        norm = getters[NORM](text) if NORM in getters else ""
        return sum(mask for mask, getter in flags if getter(text)), norm

    found = {lexeme.text: (lexeme.flags, lexeme.norm_) for lexeme in vocab}
    return {text: found[text] for text in sorted(found) if found[text] != as_new(text)}


def _vocab_identity(vocab: Any) -> Fields:
    values = {
        "lex_attr_getters": {int(key): getter for key, getter in vocab.lex_attr_getters.items()},
        "lexemes": _lexemes_set_by_hand(vocab),
        "lookups": vocab.lookups,
        "vectors": content_of(lambda: vocab.vectors.to_bytes(exclude=["strings"])),
        "get_noun_chunks": vocab.get_noun_chunks,
        "writing_system": vocab.writing_system,
    }
    return Fields(values)


def _reduce_vocab(vocab: Any) -> Any:
    pickle_vocab: Any = copyreg.dispatch_table[type(vocab)]
    maker, arguments = pickle_vocab(vocab)
    state = (vocab.lex_attr_getters, _lexemes_set_by_hand(vocab), vocab.writing_system)
    return restore.recipe(maker, arguments, state, _restore_vocab)


def _restore_vocab(vocab: Any, state: tuple[Any, dict[str, tuple[int, str]], Any]) -> None:
    vocab.lex_attr_getters, lexemes, vocab.writing_system = state
    for text, (flags, norm) in lexemes.items():
        lexeme = vocab[text]
        lexeme.flags = flags
        if lexeme.norm_ != norm:
            lexeme.norm_ = norm


def _pipe_identity(pipe: Any) -> Fields:
    values = dict(_pipe_attributes(pipe).values)
    for name in ("name", "cfg", "model", "vocab", "punct_chars"):  # native, so not among those
        values[name] = getattr(pipe, name, None)
    if hasattr(pipe, "moves"):
        values["moves"] = content_of(lambda: pipe.moves.to_bytes(exclude=["strings"]))
    if hasattr(pipe, "kb"):
        values["kb"] = content_of(pipe.kb.to_bytes)
    return Fields(values)


def _model_identity(model: Any) -> Fields:
    """Hash the weights and sizes through `to_bytes`, and the layers' code, which that skips."""
    code = [
        (node._func, [item for item in node.attrs.values() if callable(item)])
        for node in model.walk()
    ]
    return Fields({"weights": content_of(model.to_bytes), "layers": code})


def _doc_identity(doc: Any) -> object:
    saved = doc.to_dict()
    return {**saved, "strings": sorted(saved["strings"])}, doc.vocab


def _with_setting(name: str) -> Rule:
    """Make the rule for a type whose own pickle forgets one attribute."""

    def reduce(value: Any) -> Any:
        maker, arguments = value.__reduce__()[:2]
        state = {name: getattr(value, name)}
        return restore.recipe(maker, arguments, state, restore.set_attributes)

    return Rule(lambda value: reduce(value)[1:3], nothing, reduce)


RULES: dict[type | str, Rule] = {
    "spacy.language.Language": Rule(
        _language_identity, lambda nlp: (nlp._components, nlp.tokenizer), _reduce_language
    ),
    "spacy.vocab.Vocab": Rule(_vocab_identity, nothing, _reduce_vocab),
    "spacy.tokenizer.Tokenizer": _with_setting("faster_heuristics"),
    "spacy.matcher.matcher.Matcher": _with_setting("_filter"),
    "spacy.pipeline.pipe.Pipe": Rule(
        _pipe_identity, lambda pipe: _pipe_attributes(pipe) if is_user_class(type(pipe)) else None
    ),
    "spacy.lookups.Table": Rule(
        lambda table: (table.name, list(table.keys()), list(table.values())), len
    ),
    "spacy.tokens.doc.Doc": Rule(_doc_identity),
    "thinc.model.Model": Rule(_model_identity, nothing),
}
