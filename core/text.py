"""Turning values into text that is safe to store and show."""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

MAX_NESTING = 64
MAX_TEXT = 16 * 2**20
REDACTED = "[redacted]"
_CONTAINERS = (dict, list, tuple)
_SHORTEST_SECRET = 6  # blanking a shorter one would mangle ordinary text
_NUMBER = re.compile(rf"[1-9][0-9]{{{_SHORTEST_SECRET - 1},100}}")

_SECRETS = re.compile(
    r"(?i)(\b(?:bearer|basic)\s+)[\w.~+/=-]{8,}"
    r"|(://[^\s/:@]{0,200}:)[^\s/@]{1,200}(?=@)"
    r"|((?:api[_-]?key|token|secret|password|signature)['\"]?\s{0,3}[=:]\s{0,3}['\"]?)[^\s&'\",]+"
    r"|\b[sr]k[-_][\w*-]{8,}"
)
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def from_text(text: str) -> Any:
    """The object or list that `text` holds as JSON, or else the text."""
    if text.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            pass
    return text


def finite(data: Any, default: Callable[[Any], Any] | None = None) -> Any:
    """JSON data with NaN and the infinities as text, since strict JSON has no such numbers."""
    return json.loads(json.dumps(data, default=default), parse_constant=str)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def storable(text: str) -> str:
    """Escape lone surrogates, which no database or provider accepts."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def redact(text: str, secrets: Iterable[str]) -> str:
    """Blank each secret, also as a URL, JSON or `repr` would escape it."""
    return blanked(text, spellings(secrets)) if secrets else text


def blanked(text: str, parts: Iterable[str]) -> str:
    for part in parts:
        text = text.replace(part, REDACTED)
    return text


def spellings(secrets: Iterable[str]) -> list[str]:
    """Each way in which one of the secrets may be written, in the order in which to blank them."""
    longest_first = sorted(secrets, key=len, reverse=True)  # one may contain another
    long_enough = (storable(each) for each in longest_first if len(each) >= _SHORTEST_SECRET)
    return [form for secret in long_enough for form in dict.fromkeys(_escaped(secret))]


def as_numbers(secrets: Iterable[str]) -> set[int]:
    """The secrets of digits alone, such as a PIN, which a service may give back as numbers."""
    return {int(each) for each in secrets if _NUMBER.fullmatch(each)}


def _escaped(secret: str) -> tuple[str, ...]:
    in_urls = quote(secret), quote(secret, safe=""), quote_plus(secret)
    return secret, *in_urls, json.dumps(secret)[1:-1], repr(secret)[1:-1], *_in_base64(secret)


def _in_base64(secret: str) -> Iterator[str]:
    """As in a Basic header. The letters depend on where it starts, so each of three is given."""
    data = secret.encode()
    for offset in range(3):
        own = slice(-(-offset * 4 // 3), (offset + len(data)) * 4 // 3)  # set by its bits alone
        yield b64encode(bytes(offset) + data)[own].decode()


def describe_error(error: BaseException, secrets: Iterable[str] = ()) -> str:
    """One line about an error, without `secrets` or the keys that clients put in their messages."""
    message = redact(storable(str(error)), secrets)[:4000]  # cutting first could leave half of one
    line = f"{type(error).__name__}: {message}".removesuffix(": ")
    masked = _SECRETS.sub(lambda found: "".join(found.groups("")) + REDACTED, line)
    return shorten(masked, 1000)


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each scalar in a JSON value, with the keys that lead to it."""
    stack = [(path, value)]
    while stack:
        path, value = stack.pop()
        if isinstance(value, dict):
            stack.extend(((*path, str(key)), item) for key, item in reversed(value.items()))
        elif isinstance(value, list | tuple):
            stack.extend((path, item) for item in reversed(value))
        else:
            yield path, value


def too_deep(value: Any) -> bool:
    parents = [value] if isinstance(value, _CONTAINERS) else []
    for _ in range(MAX_NESTING - 1):
        if not parents:
            return False
        parents = [
            item
            for parent in parents
            for item in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(item, _CONTAINERS)
        ]
    return any(parents)


def printable(text: str) -> str:
    """`text` with escapes in place of the characters that could steer a terminal or hide words."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
