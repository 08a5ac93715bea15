"""A read's result, held as the text that a model is given.

Most results are JSON data as they stand. Such a one is checked in one pass and then encoded, and is
never copied. Whatever is in doubt goes through `to_data`, which alone decides what is an error.
"""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

from .text import MAX_NESTING, MAX_TEXT, spellings
from .values import MAX_BITS, SCALARS, plain_data, to_data, to_text

_LONG_TEXT = 100_000  # bytes, beyond which JSON has no spaces, since that is much quicker
_CONTAINER_SIZE = 16  # more than `to_data` counts, so that endless repeats are soon given up


@dataclass(frozen=True)
class Encoded:
    """The text is the only copy that most results need, and their tool cannot change it later."""

    text: str
    is_json: bool  # or else the result is the text itself
    version: int | str | None = None  # the result's field of that name

    @classmethod
    def of(cls, value: Any) -> Self:
        """All of `value`. Raises NotData."""
        if type(value) is not str and _is_plain(value):
            with suppress(ValueError):  # a lone surrogate
                return cls.of_data(value)
        return cls.of_data(to_data(value))

    @classmethod
    def of_data(cls, data: Any) -> Self:
        from pydantic_core import to_json  # here, since commands start faster without it

        if isinstance(data, str):
            return cls(data, is_json=False)
        compact = to_json(data, inf_nan_mode="constants")
        text = compact.decode() if len(compact) > _LONG_TEXT else to_text(data)
        version = data.get("version") if isinstance(data, dict) else None
        return cls(text, is_json=True, version=version if isinstance(version, int | str) else None)

    @property
    def data(self) -> Any:
        """A new copy each time, so that a hook cannot change what the caller gets."""
        return json.loads(self.text) if self.is_json else self.text

    def without(self, secrets: Collection[str]) -> Self:
        forms = (to_text([form])[2:-2] if self.is_json else form for form in spellings(secrets))
        if any(form in self.text for form in forms):
            return self.of_data(plain_data(self.data, secrets))
        return self


def _is_plain(value: Any) -> bool:
    """Whether it is made of JSON's own types and tuples, and is well within the limits."""
    level: Iterable[Any] = [value]
    size = 1  # never less than `to_data` would count
    for _ in range(MAX_NESTING + 1):
        dicts, lists = [], []
        for item in level:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind is dict:
                dicts.append(item)
            elif kind is list or kind is tuple:
                lists.append(item)
            elif kind not in SCALARS or (kind is int and item.bit_length() > MAX_BITS):
                return False
        entries = sum(map(len, dicts))
        size += entries + sum(map(len, lists)) + _CONTAINER_SIZE * (len(dicts) + len(lists))
        if size > MAX_TEXT or not (dicts or lists):
            return size <= MAX_TEXT
        keys = dicts[0] if len(dicts) == 1 else set().union(*dicts)  # records share theirs
        if not set(map(type, keys)) <= {str}:
            return False
        size += entries * (1 + max(map(len, keys), default=0))
        level = chain.from_iterable(chain(map(dict.values, dicts), lists))
    return False
