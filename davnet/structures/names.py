"""The one rule for class names."""

import functools
import math
import re
import unicodedata
from typing import Any

from davnet.errors import InputError

_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff\ud800-\udfff]")
"""Control characters, and marks of no width. The joiners that Persian and emoji are spelt with are not among them."""


def class_name(value: Any, source: str = "classes") -> str:
    """``value`` as one line of printable text, in Unicode's composed form (NFC).

    A number gives its digits, also from a tensor or an array. Runs of white space become one space, and other control
    characters are removed. Names that then differ only in letter case are one class: compare them by `class_key`.
    """
    if not (name := _cleaned(_as_text(value))):
        raise InputError(f"{source}: expected a class name or number, got {value!r}")
    return name


def class_key(name: str) -> str:
    """What identifies a class: two names are the same class exactly if their keys are equal."""
    return _cleaned(name).casefold()


def _as_text(value: Any) -> str:
    """Empty for what is no name."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return _as_text(value[0]) if len(value) == 1 else ""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, float):
        return f"{value:.15g}" if math.isfinite(value) else ""
    return "" if value is None else str(value)


@functools.lru_cache(maxsize=4096)
def _cleaned(text: str) -> str:
    text = _UNDECODED_BYTE.sub(lambda byte: chr(ord(byte[0]) - 0xDC00), text)  # What is not UTF-8 is taken as Latin-1.
    words = (_INVISIBLE.sub("", word) for word in _TERMINAL_CODE.sub("", text).split())
    return unicodedata.normalize("NFC", " ".join(filter(None, words)))
