"""Hash any value the way that `map` hashes what a function holds."""

import xxhash

from maponce._config import disable_caching, enable_caching, is_caching_enabled
from maponce._identity import digest_of_value as _digest_of_value

__all__ = ["Hasher", "disable_caching", "enable_caching", "is_caching_enabled"]


class Hasher:
    """Digests of 16 hexadecimal digits that are the same in every process.

    The interface is that of `datasets.fingerprint.Hasher`; the digests of values are not.
    A value with no stable identity raises `UnhashableError`.
    """

    def __init__(self) -> None:
        self._state = xxhash.xxh64()

    @classmethod
    def hash(cls, value: object) -> str:
        return _digest_of_value(value)[:16]

    @classmethod
    def hash_bytes(cls, value: bytes | list[bytes]) -> str:
        return xxhash.xxh64_hexdigest(b"".join(value) if isinstance(value, list) else value)

    def update(self, value: object) -> None:
        self._state.update(_digest_of_value(value).encode())

    def hexdigest(self) -> str:
        return self._state.hexdigest()
