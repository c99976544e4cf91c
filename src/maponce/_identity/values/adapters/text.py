"""transformers, tokenizers, tiktoken and nltk."""

import contextlib
import importlib
import os
import sys
from pathlib import Path
from typing import Any

from maponce._digest import digest_of, file_digest
from maponce._identity.inspect.objects import attributes_of
from maponce._identity.inspect.origin import is_user_class
from maponce._identity.values.adapters import content_of, without
from maponce._identity.values.registry import Content, Fields, Named, Rule, nothing

# What calls leave behind in a tokenizer, and where it was loaded from.
_LEFT_BY_CALLS = ("deprecation_warnings", "cache", "_in_target_context_manager")
_PROVENANCE = (
    "name_or_path",
    "_name_or_path",
    "files_loaded",
    "is_local",
    "local_files_only",
    "_commit_hash",
    "cache_dir",
)
# The arguments from which the backend was built, kept beside it.
_IN_THE_BACKEND = ("_tokenizer", "_vocab", "_merges")


def _is_provenance(name: str, value: object) -> bool:
    is_path = value is None or isinstance(value, str | os.PathLike)
    return name in _PROVENANCE or (is_path and name.endswith("_file"))


def _apart_from_provenance(attributes: dict[str, Any], *dropped: str) -> Fields:
    sources = {key: item for key, item in attributes.items() if _is_provenance(key, item)}
    values = {key: item for key, item in attributes.items() if key not in (*sources, *dropped)}
    if "_name_or_path" in sources:
        sources["name_or_path"] = sources["_name_or_path"]
    return Fields(values, if_named=sources)


def _tokenizer_identity(tokenizer: Any) -> Fields:
    attributes = attributes_of(tokenizer)
    attributes["init_kwargs"] = _apart_from_provenance(attributes["init_kwargs"]).values
    backend: Any = attributes.get("_tokenizer")
    if type(backend).__module__ != "tokenizers":
        return _apart_from_provenance(attributes, *_LEFT_BY_CALLS)
    values, sources = _apart_from_provenance(attributes, *_LEFT_BY_CALLS, *_IN_THE_BACKEND)
    # Every call sets these first, so they matter only to code that goes to the backend itself.
    settings = (backend.truncation, backend.padding, backend.encode_special_tokens)
    return Fields(
        {**values, "_tokenizer": content_of(lambda: _past_call_settings(backend.to_str()))},
        if_named={**sources, "_tokenizer": settings, "backend_tokenizer": settings},
    )


def _past_call_settings(serialised: str) -> bytes:
    settings, marker, rest = serialised.partition('"added_tokens":')
    if not marker or '"model":' in settings or '"truncation":' not in settings:
        raise TypeError("this version of tokenizers saves in a layout that is not known here")
    return rest.encode()


def _tokenizer_state(tokenizer: Any) -> object:
    if is_user_class(type(tokenizer)):
        values = _tokenizer_identity(tokenizer).values
        return Fields({key: item for key, item in values.items() if type(item) is not Content})
    return len(tokenizer.added_tokens_decoder)


def _reduce_backend(backend: Any) -> Any:
    return _load_backend, (type(backend), backend.to_str(), backend.encode_special_tokens)


def _load_backend(cls: Any, serialised: str, encode_special_tokens: bool) -> object:
    backend = cls.from_str(serialised)
    backend.encode_special_tokens = encode_special_tokens
    return backend


def _config_identity(config: Any) -> Fields:
    # The original hash follows PYTHONHASHSEED.
    return _apart_from_provenance(attributes_of(config), "_original_object_hash")


def _model_identity(model: Any) -> Fields:
    from maponce._identity.values.adapters.torch import module_identity

    left_by_generate = ("_cache", "_compiled_call", "_last_compile_config")
    return _apart_from_provenance(dict(module_identity(model).values), *left_by_generate)


def _encoding_arguments(encoding: Any) -> dict[str, Any]:
    return {
        "name": encoding.name,
        "pat_str": encoding._pat_str,
        "mergeable_ranks": encoding._mergeable_ranks,
        "special_tokens": encoding._special_tokens,
    }


def _reduce_encoding(encoding: Any) -> Any:
    """Send an encoding by value. Its own pickle is a name, which a worker would have to fetch."""
    extras = without("_core_bpe")(encoding).values
    return _load_encoding, (type(encoding), _encoding_arguments(encoding), extras)


def _load_encoding(cls: Any, arguments: dict[str, Any], extras: dict[str, Any]) -> object:
    from tiktoken import Encoding

    encoding = cls.__new__(cls)
    Encoding.__init__(encoding, **arguments)
    vars(encoding).update(extras)
    return encoding


def _corpus_name(corpus: Any) -> str | None:
    bundled = vars(sys.modules["nltk.corpus"])
    return next((name for name, each in bundled.items() if each is corpus), None)


def _corpus_identity(corpus: Any) -> object:
    """A corpus of `nltk.corpus` turns into a reader when it is first used, and counts the same."""
    if (name := _corpus_name(corpus)) is None:
        return NotImplemented
    return Named(f"nltk.corpus.{name}", Content(lambda: _corpus_digest(corpus)))


def _corpus_digest(corpus: Any) -> str:
    if (root := vars(corpus).get("_root") or _find_corpus(corpus)) is None:
        return ""  # the function may download it
    if hasattr(root, "zipfile"):
        return file_digest(root.zipfile.filename)
    files = sorted(filter(Path.is_file, Path(root.path).rglob("*")))
    return digest_of(
        [(each.relative_to(root.path).as_posix(), file_digest(each)) for each in files]
    )


def _find_corpus(loader: Any) -> Any:
    top, _, rest = loader.__name__.partition("/")
    for name in (loader.__name__, f"{top}.zip/{top}/{rest}"):
        with contextlib.suppress(LookupError):
            return sys.modules["nltk.data"].find(f"{loader.subdir}/{name}")
    return None


def _reduce_corpus(corpus: Any) -> Any:
    name = _corpus_name(corpus)
    return (_bundled_corpus, (name, sys.modules["nltk.data"].path)) if name else NotImplemented


def _bundled_corpus(name: str, search_path: list[str]) -> object:
    importlib.import_module("nltk.data").path[:] = search_path
    return getattr(importlib.import_module("nltk.corpus"), name)


_CORPUS = Rule(
    _corpus_identity, lambda corpus: Named("corpus", _corpus_name(corpus)), _reduce_corpus
)

RULES: dict[type | str, Rule] = {
    "transformers.tokenization_utils_base.PreTrainedTokenizerBase": Rule(
        _tokenizer_identity, _tokenizer_state
    ),
    "transformers.configuration_utils.PreTrainedConfig": Rule(_config_identity),
    "transformers.configuration_utils.PretrainedConfig": Rule(_config_identity),
    "transformers.generation.configuration_utils.GenerationConfig": Rule(_config_identity),
    "transformers.modeling_utils.PreTrainedModel": Rule(_model_identity),
    "transformers.pipelines.base.Pipeline": Rule(without("call_count")),
    "tokenizers.Tokenizer": Rule(
        lambda backend: (
            backend.encode_special_tokens,
            content_of(lambda: backend.to_str().encode()),
        ),
        lambda backend: len(backend.get_added_tokens_decoder()),
        _reduce_backend,
    ),
    "nltk.corpus.util.LazyCorpusLoader": _CORPUS,
    "nltk.corpus.reader.api.CorpusReader": _CORPUS,
    "tiktoken.core.Encoding": Rule(without("_core_bpe"), nothing, _reduce_encoding),
}
