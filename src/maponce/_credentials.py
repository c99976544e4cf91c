"""Recognise credentials, so that none reaches a key, a record or a stored error.

The tests are narrow on purpose. What is taken for a credential is left out of fingerprints, so a
setting that was mistaken for one, such as `EOS_TOKEN`, would give stale hits.
"""

import functools
import os
import re

from maponce._platform import pattern

MASK = "***"
# Shorter values are stand-ins such as "EMPTY", which also occur in ordinary text.
_SHORTEST = 8
# A password is for access if it is kept or passed with one of these.
BESIDE_A_LOGIN = frozenset(
    {"host", "port", "url", "base_url", "api_base", "endpoint", "dbname", "user", "username"}
)

_NAME = re.compile(
    r"""(\w+_)?(
        api_?keys? | (pg)?passw(or)?d | authorization | auth_header
      | (access|account|admin|private|secret|subscription)_key | access_key_id
      | (access|ad|api|auth|bearer|bot|oauth|private|refresh|sas|security|session)_token
      | (hf|hf_hub|hugging_?face(_?hub)?|gh|github|gitlab|databricks|slack|vault)_token
      | (anthropic|cohere|gemini|groq|mistral|openai|openrouter)_(key|token)
    ) | \w+_secret(_\w+)?""",
    re.VERBOSE,
)
# A secret that is mixed into rows, as in pseudonymising; or a name that only points to a secret.
_NOT_FOR_ACCESS = pattern(
    r"(\w+_)?(salt|pepper|seed|hash|hmac|mask|redacted|fake)(_\w+)?"
    r"|(has|is|use|no)_\w+|\w+_secret_(\w+_)?"
    r"(name|id|arn|file|path|dir|url|length|pattern|regex|word|number|message|prompt)"
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")
_URL = pattern(r"(?<=\w)://[^\s\"'<>]+")
_USER_INFO = pattern(r"^(://[^/?#:@]*:)[^/?#]+(?=@)|^(://)[^/?#:@]{20,}(?=@)")
_PARAMETER = pattern(r"(?<=[?&])([\w.-]+)=([^&#]+)")
_SIGNED_URL_PARAMETER = pattern(
    r"awsaccesskeyid|googleaccessid|x-(amz|goog)-(signature|credential)", re.I
)
_SCHEME = pattern(r"\b(Bearer|Basic) +(?=[\w.~+/-]*[\d=._-][\w=])[\w.~+/=-]{8,}")
_SCHEME_NAME = pattern(r"^(Bearer|Basic|Token|ApiKey|Key) ")
_ASSIGNMENT = pattern(
    r"""(?<![\w-])([\w-]{6,64})(["']?(?:: +|[:=])b?["']?(?:(?:Bearer|Basic|Token) +)?)"""
    r"""([^\s"'&,;)}]{8,})"""
)

_remembered: set[str] = set()


@functools.lru_cache(maxsize=4096)
def is_credential(name: str) -> bool:
    """Whether an environment variable, attribute, header or query parameter is a credential."""
    words = _WORD_BREAK.sub("_", name).strip("_").lower()
    return bool(_NAME.fullmatch(words)) and not _NOT_FOR_ACCESS.fullmatch(words)


def remember(value: object) -> None:
    """Have `scrub` remove this text from now on: of a header such as "Bearer abc", the key."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, str) and len(key := _SCHEME_NAME.sub("", value)) >= _SHORTEST:
        _remembered.add(key)


def mask(value: object) -> str:
    """Return what stands for a credential in a fingerprint, and keep it out of stored errors."""
    remember(value)
    return MASK


def in_environment() -> list[str]:
    """The values of the credential variables that are set."""
    values = (os.environ.get(name, "") for name in os.environ if is_credential(name))
    return [value for value in values if len(value) >= _SHORTEST]


def mask_urls(text: str) -> str:
    """Mask the passwords, keys and signatures in the URLs of a text, and keep the addresses."""
    return _URL.sub(_mask_url, text) if "://" in text else text


def scrub(text: str) -> str:
    """Mask, in an error's text, each credential that this process knows and the usual shapes.

    This errs towards masking, so it is for text that people read and never for a key.
    """
    for value in sorted({*_remembered, *in_environment()}, key=len, reverse=True):
        text = text.replace(value, MASK)
    text = _SCHEME.sub(rf"\1 {MASK}", mask_urls(text))
    return _ASSIGNMENT.sub(_mask_assignment, text)


def _mask_url(url: re.Match[str]) -> str:
    return _PARAMETER.sub(_mask_parameter, _USER_INFO.sub(rf"\1\2{MASK}", url[0]))


def _mask_parameter(parameter: re.Match[str]) -> str:
    name, value = parameter.groups()
    # A short `key=` or `token=` is as likely to select a record as to grant access.
    is_long_key = name in ("key", "token") and len(value) >= 32 and "." not in value[-8:]
    is_long_key |= name.lower() in ("sig", "signature") and len(value) >= 24
    is_secret = is_long_key or is_credential(name) or _SIGNED_URL_PARAMETER.fullmatch(name)
    return f"{name}={MASK}" if is_secret else parameter[0]


def _mask_assignment(assignment: re.Match[str]) -> str:
    name, between, _ = assignment.groups()
    return name + between + MASK if is_credential(name) else assignment[0]
