"""Put a fixed mask in place of each credential, before a value is hashed.

So a new key is a hit, and no digest of a secret is stored. A setting that is masked by mistake
gives a stale hit, so both the name and the value have to look the part.
"""

import re
from collections.abc import Collection
from typing import Any

from maponce._credentials import (
    BESIDE_A_LOGIN,
    MASK,
    in_environment,
    is_credential,
    mask,
    mask_urls,
)
from maponce._platform import pattern

# Text or containers beyond these sizes are data, and are not searched.
_LONGEST, _MOST = 4096, 256
_ISSUED = pattern(
    r"(Bearer|Basic|Token|ApiKey) (?=\S*[\d=_.-]\S)[\w.~+/=:-]+"
    r"|(sk-|gsk_|hf_|gh[pousr]_|github_pat_|xox[abp]-|AIza)(?=.*[A-Z\d])"
    # A key has a long random stretch, unlike a name such as "hf_llama_3_8b_instruct_tuned".
    r"(?=.*([A-Za-z\d]{24}|(?=[A-Za-z\d]{16})[A-Za-z]*\d+[A-Za-z]))[\w-]{24,}",
    re.ASCII,
)
# Not a sentence, a pattern or a placeholder such as "[PASSWORD]".
_SECRET = pattern(r"((Bearer|Basic|Token|ApiKey|Key) )?(?![\[<{(^*])[!-\[\]-~]+")
# A script that redacts text keeps patterns and stand-ins under these names.
_STAND_IN = "(?i:redacted|masked|removed|hidden|placeholder|xxxx)"
_NO_KEY = pattern(r"[][(){}?*|]|" + _STAND_IN)
_NO_PASSWORD = pattern(r"^[A-Z_:-]+$|" + _STAND_IN)
_WORDS = pattern(r"[A-Za-z_]{1,24}")
_LAST_NAME = re.compile(r"([\w-]+)(['\"]])?$")
# Text in which none of these occurs has nothing to mask.
_SIGNS = (
    *("key", "token", "secret", "passw", "auth", "://", "bearer ", "basic "),
    *("sk-", "sk_", "hf_", "gh", "github_pat", "xox", "aiza"),
)


class Masker:
    """Masks credentials by the name that they are kept under, by their shape, or by their value."""

    def __init__(self) -> None:
        # A password that is also a word, such as "postgres", may turn up in any text.
        known = (value for value in in_environment() if not _WORDS.fullmatch(value))
        self._known = sorted(known, key=len, reverse=True)

    def text(self, text: str) -> str:
        """Mask what is a credential under any name."""
        if len(text) > _LONGEST:
            return text
        for secret in self._known:
            text = text.replace(secret, MASK)
        return mask(text) if _ISSUED.fullmatch(text) else mask_urls(text)

    def named(self, name: object, value: Any) -> Any:
        """Mask the value of a variable or an attribute, if its name is that of a credential."""
        kind = type(value)
        if kind is tuple and name in ("auth", "basic_auth", "http_auth") and len(value) == 2:
            return value[0], mask(value[1])
        if kind.__name__ == "SecretStr":  # so declared, even a plain `token` is one
            is_named = type(name) is str and (is_credential(name) or name.lower().endswith("token"))
            return mask(value.get_secret_value()) if is_named and value else value
        is_text = kind in (str, bytes, list, tuple)
        if not (is_text and type(name) is str and is_credential(name)):
            return value
        unlike = _NO_PASSWORD if "passw" in name.lower() else _NO_KEY
        return value if kind is str and unlike.search(value) else _masked(value)

    def at(self, path: str, value: Any) -> Any:
        """The same for the end of a path, such as `settings.api_key` or `headers['x-api-key']`."""
        if (last := _LAST_NAME.search(path[-80:])) is None:
            return value
        return self._entry(last[1], value) if last[2] else self.named(last[1], value)

    def entries(self, keys: Collection[Any], values: Collection[Any]) -> Collection[Any]:
        """Mask the values of a mapping by their keys."""
        if len(keys) > _MOST:
            return values
        is_login = any(type(key) is str and key in BESIDE_A_LOGIN for key in keys)
        return list(map(self.named if is_login else self._entry_of_no_login, keys, values))

    def may_be_among(self, texts: Collection[str]) -> bool:
        joined = "\n".join(text for text in texts if len(text) <= _LONGEST)
        return any(map(joined.__contains__, self._known)) or any(
            map(joined.lower().__contains__, _SIGNS)
        )

    def throughout(self, plain: Any) -> Any:
        """Return a masked copy of lists, tuples and dicts of scalars."""
        kind = type(plain)
        if kind is str:
            return self.text(plain)
        if kind is dict:
            values = map(self.throughout, self.entries(plain, plain.values()))
            return dict(zip(plain, values, strict=True))
        if kind is tuple and len(plain) == 2 and _is_header(plain[0]):
            plain = plain[0], self.named(*plain)
        return kind(map(self.throughout, plain)) if kind in (list, tuple) else plain

    def _entry_of_no_login(self, key: object, value: Any) -> Any:
        return value if type(key) is str and key == "password" else self._entry(key, value)

    def _entry(self, key: object, value: Any) -> Any:
        """In a dict, a plain word is likelier a label or a translation than a secret."""
        is_word = type(value) is str and _WORDS.fullmatch(value) is not None
        return value if is_word and not _is_header(key) else self.named(key, value)


class NoMasker(Masker):
    """For values that count exactly as they are."""

    def __init__(self) -> None:
        pass

    def text(self, text: str) -> str:
        return text

    def named(self, name: object, value: Any) -> Any:
        return value

    def may_be_among(self, texts: Collection[str]) -> bool:
        return False


def _is_header(key: object) -> bool:
    return type(key) is str and "-" in key


def _masked(value: Any) -> Any:
    kind = type(value)
    if kind is list or kind is tuple:  # keys to take turns with, or words to search for
        is_keys = all(type(item) is str and not _WORDS.fullmatch(item) for item in value)
        return MASK if value and is_keys and {*map(_masked, value)} == {MASK} else value
    if kind is not str:
        return mask(value) if value else value
    # `API_KEY = "api_key"` names a field.
    is_name = _WORDS.fullmatch(value) and is_credential(value)
    is_secret = _SECRET.fullmatch(value) or value.startswith("-----BEGIN")
    return mask(value) if is_secret and not is_name else value
