"""The parts of a result that a later call is likely to need letter for letter."""

import json
import re
from functools import cache
from math import isfinite
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from surefoot.core import from_text, shorten, to_text, too_deep

from .transcript import Step, Trust, mark

# Ids, numbers, addresses, paths and codes, as they appear in running text.
_IN_TEXT = re.compile(
    r"(?<![\w@./:-])(?:[\w@./:-]{0,60}(?:\d|@\w|\w/\w)[\w@./:-]{0,60}|[A-Z]{3,12}\b)", re.ASCII
)
_AMOUNT_OR_TIME = re.compile(r"\d{1,3}(?:[.,]\d+)?|[\dT-]*:[\d:.+Z-]*")
_NUMBERED_FIELD = re.compile(r"[a-z_]+\d")  # such as address2
_BARE = re.compile(r"[\w@./:+-]+")
_LONGEST_TEXT = 20_000  # characters that are looked at
_LONGEST_DATA = 200_000
_LONGEST_NAME = 32
_MOST_FROM_TEXT = 12
_MOST_FROM_DATA = 1000
_in_quotes = json.JSONEncoder(ensure_ascii=False).encode


class Values(NamedTuple):
    """In order of appearance, and safe to put in a line of the record.

    Ids and names (short texts) can stand alone. Any other value comes with its field, and in a
    list with the id of its item, as in `A123.total=40`.
    """

    every: dict[str, str]  # each value, and its longer form with a field
    ids: list[str]
    names: list[str]
    structured: bool


_Value = tuple[str, str, str]  # its short form, its form with a field, and "id", "name" or ""


def is_fact(message: BaseMessage) -> bool:
    """Not an error, a result that failed its check, or the harness's own word."""
    doubted = mark(message).get("trust") in (Trust.DOUBTFUL, Trust.UNVERIFIED, Trust.HARNESS)
    return getattr(message, "status", None) == "success" and not doubted


def text_of(message: BaseMessage) -> str:
    """`str(message.text)` would copy a long result twice."""
    return message.content if isinstance(message.content, str) else str(message.text)


def values_in(text: str) -> Values:
    data = from_text(text) if len(text) <= _LONGEST_DATA else text
    structured = not isinstance(data, str) and not too_deep(data)
    every: dict[str, str] = {}
    by_kind: dict[str, list[str]] = {"id": [], "name": [], "": []}
    for short, labelled, kind in _InData(data).found if structured else _from_text(text):
        if short not in every:
            every[short] = labelled
            by_kind[kind].append(short)
    return Values(every, by_kind["id"], by_kind["name"], structured)


def values_of(step: Step, text: str) -> Values:
    """Of a text in `step`, which keeps them."""
    key = "values", hash(text[: _LONGEST_DATA + 1])  # the rest makes no difference
    if (known := step.derived.get(key)) is None:
        known = step.derived[key] = values_in(text)
    return known


def quoted(text: str, length: int) -> str:
    """On one line and in quotes, so that it cannot pose as a line of the record."""
    return _in_quotes(shorten(" ".join(text[: length * 4].split()), length))


def _is_id(word: str) -> bool:
    return bool(_IN_TEXT.fullmatch(word)) and not _AMOUNT_OR_TIME.fullmatch(word)


def _word(value: Any, length: int = _LONGEST_NAME) -> str:
    if not isinstance(value, str):
        is_number = type(value) is int or (type(value) is float and isfinite(value))
        return str(value) if is_number else to_text(value)
    return value if len(value) <= length and _BARE.fullmatch(value) else quoted(value, length)


def _from_text(text: str) -> list[_Value]:
    # Plain words are most of a text, and the pattern is slow to rule them out.
    pieces = [p for p in text[:_LONGEST_TEXT].split() if not (p.isalpha() and p.islower())]
    ids: dict[str, None] = {}
    others: dict[str, None] = {}
    for found in _IN_TEXT.finditer(" ".join(pieces)):
        word = found[0].strip(".:-")
        (ids if _is_id(word) else others)[word] = None
        if len(ids) == _MOST_FROM_TEXT:
            break
    return [(word, word, "id" if word in ids else "") for word in [*ids, *others][:_MOST_FROM_TEXT]]


class _InData:
    """The first values in JSON data."""

    def __init__(self, data: Any) -> None:
        self.found: list[_Value] = []
        self._field = cache(_field)  # the records of a list repeat their keys
        self._add(data, ())
        del self.found[_MOST_FROM_DATA:]

    def _add(self, data: Any, path: tuple[str, ...]) -> None:
        found = self.found
        if type(data) is dict:
            for key, item in data.items():
                if len(found) >= _MOST_FROM_DATA:
                    return
                if (field := self._field(key)) is None:
                    found.append((key, key, "id"))
                self._add(item, (key,) if field is None else (*path, field))
        elif type(data) is list:
            for index, item in enumerate(data):
                if len(found) >= _MOST_FROM_DATA:
                    return
                self._add(item, _item_path(item, path, index) if type(item) is dict else path)
        elif data is not None and data != "":
            found += _from_scalar(data, path)


def _field(key: str) -> str | None:
    """None if the key is an id."""
    return None if _is_id(key) and not _NUMBERED_FIELD.fullmatch(key) else _word(key)


def _item_path(item: dict[str, Any], path: tuple[str, ...], index: int) -> tuple[str, ...]:
    if not isinstance(own := item.get("id"), int | str):
        # A code of letters alone, such as JFK, seldom names the item.
        words = (value for value in item.values() if isinstance(value, str) and not value.isalpha())
        own = next(filter(_is_id, words), None)
    return (*path, str(index)) if own is None else (_word(own),)


def _from_scalar(value: Any, path: tuple[str, ...]) -> list[_Value]:
    text, field = isinstance(value, str), path[-1] if path else ""
    is_id = field == "id" or field.endswith(("_id", "Id", "_ids")) or (text and _is_id(value))
    if text and len(value) > _LONGEST_NAME and not (is_id and _BARE.fullmatch(value)):
        return _from_text(value)
    word, fields = _word(value, 4 * _LONGEST_NAME), path[-3:]
    label = ".".join([part for part in fields if part != word] if word in fields else fields)
    labelled = f"{label}={word}".removeprefix("=")
    if is_id:
        return [(word if text else labelled, labelled, "id")]
    if text and not value[0].isdigit():
        return [(word, labelled, "name")]
    return [(labelled, labelled, "")]
