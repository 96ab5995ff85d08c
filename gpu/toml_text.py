"""Parses the TOML of launch files and tours, and refuses what Python's parser or its integers would choke on."""

import re
import tomllib
from typing import Any

MOST_BYTES = 200_000
# The parser's time and memory grow with the square of a key's parts. Ours have three at most.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
_MOST_BITS = 2000  # hexadecimal can spell a number that is too long to print


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    if _LONG_KEY.search(text):
        raise ValueError("a key has too many parts")
    try:
        document = tomllib.loads(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    pending: list[object] = [document]
    while pending:
        if isinstance(value := pending.pop(), dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, int) and value.bit_length() > _MOST_BITS:
            raise ValueError("a number has too many digits")
    return document
