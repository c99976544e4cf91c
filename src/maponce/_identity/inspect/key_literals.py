"""Credentials that are written into code, as in `OpenAI(api_key="...")`, count as a mask."""

import re
from collections.abc import Iterator
from dataclasses import replace

from maponce._credentials import BESIDE_A_LOGIN, is_credential, mask, mask_urls
from maponce._identity.inspect.bytecode import Op
from maponce._platform import pattern

_AUTHORIZATION = re.compile(r"(Bearer|Basic|Token|ApiKey) (?=\S*[\d=_.-]\S)[\w.~+/=:-]{8,}", re.A)
_KEY = pattern(r"\w[\w.~+/=:@!-]{7,}", re.ASCII)


def without_credentials(ops: list[Op]) -> list[Op]:
    masked = list(ops)
    keys = {index for call in range(len(ops)) for index in _keys_passed_to(ops, call)}
    for index, op in enumerate(ops):
        if op.name == "LOAD_CONST" and type(text := op.arg) is str:
            if index in keys or _AUTHORIZATION.fullmatch(text):
                masked[index] = replace(op, arg=mask(text))
            elif "://" in text:
                masked[index] = replace(op, arg=mask_urls(text))
    return masked


def _keys_passed_to(ops: list[Op], call: int) -> Iterator[int]:
    """The literals that a call takes under the name of a credential."""
    if ops[call].name != "CALL_KW" and ops[call - 1].name != "KW_NAMES":
        return
    names, last = ops[call - 1].arg, call - 2
    # `redact(text, password="xxxxxxxx")` is no login.
    is_login = not BESIDE_A_LOGIN.isdisjoint(names)
    for name in reversed(names):
        is_text = ops[last].name == "LOAD_CONST" and type(ops[last].arg) is str
        is_key = is_credential(name) and (is_login or "passw" not in name)
        if is_text and is_key and _KEY.fullmatch(ops[last].arg):
            yield last
        made = 0
        while made < 1:
            if ops[last].target is not None:  # a branch: the earlier arguments cannot be told apart
                return
            made, last = made + ops[last].effect, last - 1
        if ops[last].target is not None:
            return
