"""Turning Python values into JSON data. Whatever is stored or shown comes through here."""

import hashlib
import json
import sys
from collections import UserString
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from itertools import islice
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from .text import (
    MAX_NESTING,
    MAX_TEXT,
    REDACTED,
    as_numbers,
    blanked,
    describe_error,
    spellings,
    storable,
)

NOT_STORED = "[not stored: "
MAX_ITEMS = 1_000_000  # of an iterator, which may be endless
MAX_BITS = 14_000  # Python and pydantic refuse to read an integer of over 4,300 digits
SCALARS = frozenset({int, float, bool, type(None)})
_SETS = (set, frozenset)
_WRITTEN_AS_TEXT = frozenset({date, datetime, Decimal, UUID})  # the commonest, to save the search

# How well-known libraries hand over an object's data: polars, Arrow, numpy, SDKs and pydantic 1.
_EXPORTS = ("to_dicts", "to_pylist", "tolist", "to_dict", "as_dict", "dict")
_USE_DATA = "Use dicts, lists, text and numbers, a dataclass or a pydantic model"


class NotData(TypeError):
    """A value has no JSON form. The message names its type and the fix."""

    def __init__(self, value: Any, problem: str, fix: str = _USE_DATA) -> None:
        super().__init__(f"a value of type {type(value).__name__} {problem}. {fix}")


def to_data(value: Any, secrets: Iterable[str] = ()) -> Any:
    """All of `value` as JSON data, without `secrets`. Raises NotData."""
    return _Walk(value, secrets, whole=True).data(value)


def plain_data(value: Any, secrets: Iterable[str] = ()) -> Any:
    """Like `to_data`, for what has to be recorded in any case, such as a receipt or evidence.

    It never raises. A part that has no JSON form gives way to a note that says why.
    """
    return _Walk(value, secrets, whole=False).data(value)


_readable = json.JSONEncoder(ensure_ascii=False, default=plain_data).encode
_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=plain_data).encode


def to_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else _readable(value)


def digest(*values: Any) -> str:
    return hashlib.sha256(_canonical(values).encode()).hexdigest()[:32]


def is_secret(value: Any) -> bool:
    """Whether it is a `SecretStr` or the like, whose data is only stars."""
    return hasattr(value, "get_secret_value")


def holds_secret(data: Any, secrets: Collection[str]) -> bool:
    return bool(secrets) and to_text(plain_data(data, secrets)) != to_text(data)


class _Walk:
    def __init__(self, root: Any, secrets: Iterable[str], *, whole: bool) -> None:
        self._root, self._secrets, self._whole = root, tuple(secrets), whole
        # A record, such as a question, wraps and repeats values that are at their own limits.
        self._room = MAX_TEXT if whole else 8 * MAX_TEXT
        self._deepest = MAX_NESTING if whole else 2 * MAX_NESTING
        self._parents: set[int] = set()
        self._spellings = spellings(self._secrets) if self._secrets else []
        self._numbers = as_numbers(self._secrets) if self._secrets else ()
        self._too_short_for_a_secret = min(map(len, self._spellings), default=MAX_TEXT) - 1

    def data(self, value: Any) -> Any:
        try:
            return self._convert(value)
        except Exception as error:
            problem = error
            if not isinstance(error, NotData):
                why = f"could not be read ({describe_error(error, self._secrets)})"
                problem = NotData(value, why, "Read it first, and use the data")
                problem.__cause__ = error
        if self._whole or (self._room < 0 and self._parents):
            raise problem
        return f"{NOT_STORED}{problem}]"

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise NotData(self._root, f"has over {MAX_TEXT:,} characters", "Use a smaller part")

    def _convert(self, value: Any) -> Any:
        kind = type(value)
        self._spend(len(value) if kind is str and value else 1)
        if kind is str:
            return blanked(storable(value), self._spellings)
        if kind is int and value.bit_length() > MAX_BITS:
            raise NotData(value, "has too many digits", "Use its hexadecimal text")
        if kind in SCALARS:
            return REDACTED if value in self._numbers else value
        if (identity := id(value)) in self._parents:
            raise NotData(value, "contains itself", "Refer to it by an id")
        if len(self._parents) >= self._deepest:
            raise NotData(value, f"is nested over {MAX_NESTING} levels deep", "Flatten it")
        self._parents.add(identity)
        try:
            simpler = value if kind is dict or kind is list else _simpler(value)
            if type(simpler) is dict:
                return self._object(value, simpler.copy())
            if type(simpler) is not list:
                return self._convert(simpler)
            items = simpler.copy()
            self._convert_parts(items, enumerate(items))
            # A set's order differs between processes.
            return sorted(items, key=to_text) if isinstance(value, _SETS) else items
        finally:
            self._parents.remove(identity)

    def _object(self, owner: Any, made: dict[Any, Any]) -> Any:
        size, short = 0, self._too_short_for_a_secret
        for key in made:
            if not (type(key) is str and 0 < len(key) <= short and key.isprintable()):
                pairs = [(to_text(self.data(key)), self.data(item)) for key, item in made.items()]
                return _record(owner, pairs)
            size += len(key)
        self._room -= size
        self._convert_parts(made, made.items())
        return made

    def _convert_parts(self, made: Any, parts: Iterable[tuple[Any, Any]]) -> None:
        """Most need nothing, and a call for each would be slow. No lone surrogate is printable."""
        size, short = 0, self._too_short_for_a_secret
        harmless = () if self._numbers else SCALARS
        for place, part in parts:
            kind = type(part)
            if kind is str and len(part) <= short and (part.isascii() or part.isprintable()):
                size += len(part) or 1
            elif kind in harmless and (kind is not int or part.bit_length() <= MAX_BITS):
                size += 1
            else:
                made[place] = self.data(part)
        self._spend(size)


def _simpler(value: Any) -> Any:
    """`value` in plainer types. Its parts may still need converting."""
    if type(value) in _WRITTEN_AS_TEXT:
        return _from_pydantic(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, UserString):
        return value.data
    if isinstance(value, int | float):
        return int.__int__(value) if isinstance(value, int) else float.__float__(value)
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return str(value, "utf-8")
        except UnicodeDecodeError:
            raise NotData(value, "is not UTF-8 text", "Decode it, or use base64") from None
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, type | BaseException):
        raise NotData(value, "is not data")
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if hasattr(type(value), "__pydantic_serializer__"):
        return _from_pydantic(value, fallback=to_data)
    return _from_library(value)


def _from_pydantic(value: Any, **options: Any) -> Any:
    from pydantic_core import to_jsonable_python  # here, since commands start faster without it

    return to_jsonable_python(value, **options)


def _from_library(value: Any) -> Any:
    library = type(value).__module__.partition(".")[0]
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return None
        if isinstance(value, pandas.DataFrame | pandas.Series):
            return _from_pandas(value)
        if isinstance(value, pandas.Timestamp) and value.nanosecond:
            return value.isoformat()
    if library == "numpy" and value.dtype.kind in "mM":  # `tolist` would give nanoseconds
        return value.astype(str).tolist()
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if library == "sqlalchemy" and hasattr(value, "_fields"):  # a row
        return _record(value, list(zip(value._fields, value, strict=True)))
    if library in ("email", "lxml", "xml"):  # their keys are only the headers or the attributes
        raise NotData(value, "is not data", "Use its text, or a dict of its parts")
    if hasattr(value, "raise_for_status"):
        raise NotData(value, "is not data", "Use the response's .json() or .text")
    for name in _EXPORTS:
        if callable(getattr(type(value), name, None)):
            return getattr(value, name)()
    if (names := _field_names(value)) is not None:
        return {name: getattr(value, name) for name in names}
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):  # such as a database's row
        return _record(value, [(key, value[key]) for key in value.keys()])  # noqa: SIM118
    if not isinstance(value, Iterable) or library == "ipaddress":
        with suppress(ValueError, RuntimeError):  # it knows dates, decimals, ids and paths
            return _from_pydantic(value)
        raise NotData(value, "is not data")
    items = list(islice(value, MAX_ITEMS + 1))
    if len(items) > MAX_ITEMS:
        raise NotData(value, f"has over {MAX_ITEMS:,} items", "Use a smaller part")
    return items


def _field_names(value: Any) -> list[str] | None:
    """Of an attrs class, or a class that SQLAlchemy maps to a table."""
    if hasattr(type(value), "__attrs_attrs__"):
        return [field.name for field in value.__attrs_attrs__]
    if hasattr(type(value), "__mapper__"):
        return [column.key for column in value.__mapper__.column_attrs]
    return None


def _from_pandas(table: Any) -> Any:
    """A series by its labels, or a frame by rows. Labels are kept unless they only count rows."""
    counts_rows = table.index.names == [None] and list(table.index) == list(range(len(table)))
    if table.ndim == 1:
        return table.tolist() if counts_rows else _record(table, list(table.items()))
    table = table if counts_rows else table.reset_index()
    rows = table.itertuples(index=False, name=None)
    return [_record(table, list(zip(table.columns, row, strict=True))) for row in rows]


def _record(owner: Any, pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise NotData(owner, "has two keys or columns of one name", "Give each its own")
    return record
