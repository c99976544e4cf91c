"""Sizes and ages, read from arguments and written for people."""

import re
from argparse import ArgumentTypeError

from maponce._config import parse_size

_SECONDS = {"w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}


def size(text: str) -> int:
    try:
        return parse_size(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([wdhms])", text.strip())
    if not match and text.strip() != "0":
        raise ArgumentTypeError(f"{text!r} is not an age: write it like 90m, 12h, 30d or 2w")
    return float(match[1]) * _SECONDS[match[2]] if match else 0.0


def count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a count: write a whole number, 0 or more")
    return int(text)


def age_text(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds >= _SECONDS[unit]), None)
    return f"{seconds // _SECONDS[unit]:.0f}{unit} ago" if unit else "just now"
