"""Comparing values that people, models and services spell in different ways."""

import re
import unicodedata
from itertools import pairwise
from typing import Any

from .lazy import lazy_pattern

# Chinese, Japanese, Korean and Thai put no space around an address, so their letters end one.
UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff"
LETTER = rf"[^\W{UNSPACED}]"

_PIECE = 256  # normalising takes quadratic time in a run of combining marks
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_GROUPED = re.compile(r"(?:[+(]|[a-z]{2})?\d[a-z0-9 ()-]{7,42}")
_NUMBER = re.compile(r"\d[\d,]*+(?:\.\d++)?")
_WORD = lazy_pattern(
    rf"\d{{1,3}}(?:,\d{{3}}){{1,6}}(?:\.\d++)?(?!{LETTER})|{LETTER}++(?:[.@/+-]{LETTER}++)*+|\S"
)


def visible(value: Any) -> str:
    """`value` as text, with full-width forms made plain and invisible characters dropped."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if text.isascii():
        return text
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return _INVISIBLE.sub("", "".join(unicodedata.normalize("NFKC", piece) for piece in pieces))


def standard(value: Any) -> str:
    """One spelling for each destination."""
    text = visible(value).lower().strip()  # casefold() would make straße.de equal strasse.de
    if _GROUPED.fullmatch(text):
        return re.sub("[ ()-]", "", text)
    for prefix in ("mailto:",) if "@" in text else ("https://", "http://", "www."):
        text = text.removeprefix(prefix)
    return text.rstrip("/") or text


def words_of(name: str) -> list[str]:
    """Of an identifier, in either snake or camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name[-64:])]


def _words(value: Any) -> list[str]:
    found = _WORD.findall(visible(value).lower())
    return [_plain_number(word) if _NUMBER.fullmatch(word) else word for word in found]


def _plain_number(word: str) -> str:
    whole, _, fraction = word.replace(",", "").partition(".")
    # Only cents are padded. Version 1.10 is taken for 1.1, but 1.100 is not.
    return f"{whole}.{fraction.rstrip('0') if len(fraction) < 3 else fraction}".rstrip(".")


class Texts:
    """Texts to search for a value that stands on its own, not as a part of something longer."""

    def __init__(self) -> None:
        self._unread: list[str] = []
        self._lines: list[str] = []
        self._vocabulary: set[str | tuple[str, str]] = set()  # words, and pairs of neighbours

    def add(self, text: str) -> None:
        self._unread.append(text)

    def __bool__(self) -> bool:
        return bool(self._unread or self._lines)

    def __contains__(self, value: Any) -> bool:
        while self._unread:
            words = _words(self._unread.pop())
            self._vocabulary.update(words, pairwise(words))
            self._lines.append(f" {' '.join(words)} ")
        wanted = _words(value)
        # A full stop in a sentence does not name the folder ".".
        known = self._vocabulary.issuperset((*wanted, *pairwise(wanted)))
        if not known or not any(word[0].isalnum() for word in wanted):
            return False
        phrase = f" {' '.join(wanted)} "
        return len(wanted) <= 2 or any(phrase in line for line in self._lines)
