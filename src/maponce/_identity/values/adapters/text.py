"""transformers, tokenizers and tiktoken."""

import os
from typing import Any

from maponce._identity.inspect.objects import attributes_of
from maponce._identity.inspect.origin import is_user_class
from maponce._identity.values.adapters import content_of, without
from maponce._identity.values.registry import Content, Fields, Rule, nothing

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
    "tiktoken.core.Encoding": Rule(without("_core_bpe"), nothing, _reduce_encoding),
}
