"""The terms by which a person finds a write: its words, ids and amounts, spelled one way.

A search and a stored value are split alike, and the search matches if all its terms are there.
The terms are part of the stored format, so a change to them needs a migration.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise
from typing import Any
from unicodedata import normalize

from surefoot.core import lazy_pattern, leaves, storable

# Scripts that put no space around a word or an id: Thai, Lao, Myanmar, Khmer, Japanese, Chinese
# and Korean. Each of their letters is a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = lazy_pattern(
    rf"""
    \d\d:\d\d:\d\d (?:\.\d+)?  # a time, so that its minutes are not taken for an amount
    | (?<!\d\.) (?P<whole> \d{{1,3}}(?:,\d{{3}})+ | \d+ ) (?P<fraction> \.\d+ )? (?!{_LETTER}|\.\d)
    | {_LETTER}+
    | [{_UNSPACED}]
    """,
    re.VERBOSE,
)
_BETWEEN_DATE_AND_TIME = re.compile(r"t(?<=-\d\dt)(?=\d\d:)")
_TURKISH_I = str.maketrans({"\u0131": "i", "\u0307": None})  # which `casefold` keeps apart


def texts_in(value: Any) -> Iterator[str]:
    """Each scalar of a JSON value, and each key that is an id and not the name of a field."""
    keys: set[str] = set()
    for path, leaf in leaves(value):
        keys.update(path)
        if leaf is not None:
            yield f"{Decimal(repr(leaf)):f}" if isinstance(leaf, float) else str(leaf)
    yield from (key for key in keys if not key.replace("_", "").isalpha())


def terms_of(text: str) -> set[str]:
    """The words, and each pair that no space parts, so that "ORD-7" is more than "ord" and "7"."""
    plain = normalize("NFKC", storable(text)).casefold().translate(_TURKISH_I)
    chunks = set(_BETWEEN_DATE_AND_TIME.sub(" ", plain).split())
    terms = {chunk for chunk in chunks if chunk.isascii() and chunk.isalnum()}  # each is one word
    for chunk in chunks - terms:
        words = [_spelled(word) for word in _WORD.finditer(chunk)] or [chunk]
        terms.update(words, map(" ".join, pairwise(words)))
    return terms


def as_whole_words(text: str) -> re.Pattern[str]:
    """It matches `text` in any letter case, unless that would cut a word in two."""
    letter = rf"[^\W{_UNSPACED}]"
    edge = f"(?!(?<={letter}){letter})"
    return re.compile(edge + re.escape(text) + edge, re.IGNORECASE)


def _spelled(word: re.Match[str]) -> str:
    """Alike for 1,200.00 and 1200. Leading zeros stay, since they make a number an id."""
    if word["whole"] is None:
        return word[0]
    return word["whole"].replace(",", "") + (word["fraction"] or "").rstrip("0").rstrip(".")
