"""Warnings about inputs that are left out of a fingerprint, where rows may well depend on them."""

import os
import re
import sys
from collections.abc import Iterator

from maponce._credentials import is_credential
from maponce._identity.code.footprint import Footprint
from maponce._identity.declarations import Scope
from maponce._identity.inspect.name_uses import usage_of
from maponce._platform import pattern

_KEYED_FUNCTIONS = ("hmac", "hashlib", "_hashlib", "_blake2", "cryptography", "Crypto", "nacl")
_MAY_BE_A_CIPHER_KEY = pattern(r"secret|passw|private", re.IGNORECASE)
_DEFAULT_CONNECTION = ("sql", "execute", "query", "table", "view")
_USERS_OBJECTS = """
    select 'table', table_name from information_schema.tables union
    select 'function', function_name from duckdb_functions() where not internal order by all
"""
_WORD = pattern(r"\w+")
_STANDARD_INPUT = pattern(r"sys\.stdin(\.buffer)?(\.read\w*)?")
_STARTERS = ("subprocess", "os.system", "os.popen")
_GIT = pattern(r"(^|[;&|(] *)(/\S*/)?git( |$)")


def blind_spots(footprint: Footprint, function: str) -> Iterator[str]:
    ignores = Scope(frozenset(footprint.ignored())).ignores
    for name, spelled in _secrets_in_ciphers(footprint):
        if not ignores(name):
            yield (
                f"{name} is taken for a credential, so {function} is not computed again when it "
                f"changes, although it hashes or encrypts. If the rows depend on it, add "
                f'@maponce.transform(depends_on=[{spelled}]); if not, add ignore=["{name}"]'
            )
    for name, what in (*_outside_sources(footprint), *_objects_in_duckdb(footprint)):
        if not ignores(name):
            yield (
                f"{function} reads {what}, and is not computed again when that changes. Give the "
                "files or values that decide it, with "
                f'@maponce.transform(depends_on=[...], ignore=["{name}"])'
            )
    if _calls_builtin(footprint, "hash") and not ignores("hash"):
        yield (
            f"{function} calls hash(), whose numbers for text follow PYTHONHASHSEED and are "
            "otherwise new in each process, so stored rows may not agree with new ones. Use "
            "zlib.crc32 or hashlib. If no row depends on it, add "
            '@maponce.transform(ignore=["hash"])'
        )


def _outside_sources(footprint: Footprint) -> Iterator[tuple[str, str]]:
    """Each with the name by which it is ignored."""
    reads_stream = any(map(_STANDARD_INPUT.fullmatch, footprint.installed_names))
    if reads_stream or _calls_builtin(footprint, "input"):
        yield "stdin", "standard input"
    starts_git = footprint.reaches(*_STARTERS) and any(map(_GIT.search, footprint.strings()))
    if starts_git or footprint.reaches("git", "pygit2"):
        yield "git", "a repository through git"


def _calls_builtin(footprint: Footprint, name: str) -> bool:
    """What a `__hash__` returns only finds an object in a set or a dict."""
    return name in footprint.mentions and any(
        name in usage_of(function.__code__).globals and name not in function.__globals__
        for function in footprint.functions()
        if function.__name__ != "__hash__"
    )


def _secrets_in_ciphers(footprint: Footprint) -> Iterator[tuple[str, str]]:
    """Pseudonyms are often made with a `SECRET_KEY`. Yields its name, and how to depend on it."""
    if not footprint.reaches(*_KEYED_FUNCTIONS):
        return
    declared = [
        entry
        for each in footprint.declarations
        for entry in each.depends_on
        if type(entry) in (str, bytes)
    ]
    for slot in footprint.slots.values():
        is_text = type(slot.value) in (str, bytes) and slot.value
        if is_text and _is_cipher_key(slot.binding.key) and slot.value not in declared:
            yield slot.name, slot.name
    for name in sorted(filter(_is_cipher_key, footprint.environment.literal)):
        if os.environ.get(name) and name not in declared and os.environ[name] not in declared:
            yield name, f'"{name}"'


def _is_cipher_key(name: object) -> bool:
    return type(name) is str and is_credential(name) and bool(_MAY_BE_A_CIPHER_KEY.search(name))


def _objects_in_duckdb(footprint: Footprint) -> list[tuple[str, str]]:
    duckdb = sys.modules.get("duckdb")
    if not duckdb or not footprint.reaches(*(f"duckdb.{name}" for name in _DEFAULT_CONNECTION)):
        return []
    words = {word for text in footprint.strings() for word in _WORD.findall(text.lower())}
    return [
        (name, f"the {kind} {name} of DuckDB's default connection")
        for kind, name in duckdb.sql(_USERS_OBJECTS).fetchall()
        if words.issuperset(_WORD.findall(name.lower()))
    ]
