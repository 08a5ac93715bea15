"""Turning whatever a tool or hook returned into data that can be stored."""

from collections.abc import Iterable
from typing import Any

from pydantic_core import to_jsonable_python

from surefoot.core import MAX_NESTING, redact, storable

_LARGEST_INT = 2**63 - 1  # of the checkpoint format


def plain_data(value: Any, secrets: Iterable[str] = ()) -> Any:
    """`value` as JSON data without `secrets`. It never raises, since a receipt must not be lost."""
    return _plain(value, tuple(secrets), ())


def _plain(value: Any, secrets: tuple[str, ...], parents: tuple[int, ...]) -> Any:
    if isinstance(value, bytes | bytearray):  # mostly text, such as a command's output
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        text = storable(str.__str__(value))
        return redact(text, secrets) if secrets else text
    if value is None or type(value) in (bool, float):
        return value
    if type(value) is int:
        return value if abs(value) <= _LARGEST_INT else str(value)
    if len(parents) >= MAX_NESTING or id(value) in parents:
        return "[nested too deeply]"
    parents = (*parents, id(value))
    if isinstance(value, dict):
        return {_plain(str(k), secrets, ()): _plain(v, secrets, parents) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, secrets, parents) for item in value]
    try:
        converted = to_jsonable_python(value, fallback=str, bytes_mode="base64")
    except Exception:
        converted = f"[a {type(value).__name__} that has no JSON form]"
    return _plain(converted, secrets, parents)
