"""The parts of a result that a later call is likely to need letter for letter."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from surefoot.core import from_text, leaves, shorten, to_text

# Ids, numbers, addresses, paths and codes, as they appear in running text.
_IN_TEXT = re.compile(
    r"(?<![\w@./:-])(?:[\w@./:-]{0,60}(?:\d|@\w|\w/\w)[\w@./:-]{0,60}|[A-Z]{3,12}\b)", re.ASCII
)
_PLAIN_NUMBER = re.compile(r"\d{1,3}(?:[.,]\d+)?|[\d:+]*:[\d:+]*")  # an amount or a time of day
_BARE = re.compile(r"[\w@./:+-]+")
_LONGEST_TEXT = 20_000  # characters that are looked at
_LONGEST_DATA = 200_000
_LONGEST_NAME = 32
_MOST_FROM_TEXT = 12
_MOST_FROM_DATA = 400


class Values(NamedTuple):
    """Each in order of appearance, and safe to put in a line of the record."""

    every: list[str]
    ids: list[str]
    structured: bool


def values_in(text: str) -> Values:
    data = from_text(text) if len(text) <= _LONGEST_DATA else text
    structured = not isinstance(data, str)
    found: dict[str, bool] = {}
    for value, is_id in _from_data(data) if structured else _from_text(text):
        found.setdefault(value, is_id)
        if len(found) == _MOST_FROM_DATA:
            break
    return Values(list(found), [value for value, is_id in found.items() if is_id], structured)


def quoted(text: str, length: int) -> str:
    """On one line and in quotes, so that it cannot pose as a line of the record."""
    return to_text([shorten(" ".join(text[: length * 4].split()), length)])[1:-1]


def _is_id(word: str) -> bool:
    return bool(_IN_TEXT.fullmatch(word)) and not _PLAIN_NUMBER.fullmatch(word)


def _from_text(text: str) -> Iterator[tuple[str, bool]]:
    words = dict.fromkeys(word.strip(".:-") for word in _IN_TEXT.findall(text[:_LONGEST_TEXT]))
    ids_first = sorted(words, key=lambda word: not _is_id(word))[:_MOST_FROM_TEXT]
    return ((word, _is_id(word)) for word in ids_first)


def _from_data(data: Any) -> Iterator[tuple[str, bool]]:
    for path, value in leaves(data):
        yield from ((key, True) for key in path if _is_id(key))
        field = path[-1] if path and _BARE.fullmatch(path[-1][:_LONGEST_NAME]) else ""
        names_a_record = field == "id" or field.endswith(("_id", "Id", "_ids"))
        if not isinstance(value, str):
            # A number says nothing without its field.
            shown = f"{field[:_LONGEST_NAME]}={to_text(value)}".removeprefix("=")
            yield shown, names_a_record
        elif _is_id(value):
            yield value, True
        elif len(value) > _LONGEST_NAME * (3 if names_a_record else 1):
            yield from _from_text(value)
        elif value:
            yield value if _BARE.fullmatch(value) else quoted(value, len(value)), names_a_record
