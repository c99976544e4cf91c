"""Warnings about inputs that are left out of a fingerprint, where rows may well depend on them."""

import os
import re
import sys
from collections.abc import Iterator

from maponce._credentials import is_credential
from maponce._identity.code import queries
from maponce._identity.code.footprint import Footprint
from maponce._identity.declarations import Scope
from maponce._platform import pattern

_KEYED_FUNCTIONS = ("hmac", "hashlib", "_hashlib", "_blake2", "cryptography", "Crypto", "nacl")
_MAY_BE_A_CIPHER_KEY = pattern(r"secret|passw|private", re.IGNORECASE)
_DEFAULT_CONNECTION = ("sql", "execute", "query", "table")


def blind_spots(footprint: Footprint, function: str) -> Iterator[str]:
    ignores = Scope(frozenset(footprint.ignored())).ignores
    for name, spelled in _secrets_in_ciphers(footprint):
        if not ignores(name):
            yield (
                f"{name} is taken for a credential, so {function} is not computed again when it "
                f"changes, although it hashes or encrypts. If the rows depend on it, add "
                f'@maponce.transform(depends_on=[{spelled}]); if not, add ignore=["{name}"]'
            )
    for table in _tables_in_duckdb(footprint):
        if not ignores(table):
            yield (
                f"{function} reads the table {table} of DuckDB's default connection, and is not "
                "computed again when that changes. Give the files or values that fill it, with "
                f'@maponce.transform(depends_on=[...], ignore=["{table}"])'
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


def _tables_in_duckdb(footprint: Footprint) -> list[str]:
    duckdb = sys.modules.get("duckdb")
    if not duckdb or not footprint.reaches(*(f"duckdb.{name}" for name in _DEFAULT_CONNECTION)):
        return []
    named = {name.lower() for f in footprint.functions() for name in queries.tables_named_by(f)}
    named |= footprint.constants
    tables = duckdb.sql("select table_name from information_schema.tables").fetchall()
    return sorted(table for (table,) in tables if table in named or table.lower() in named)
