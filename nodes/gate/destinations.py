"""Finding addresses, links and account numbers in text, and comparing them."""

import re
import unicodedata
from typing import Any

# Chinese, Japanese and Korean put no space around an address, so their letters end one.
_CJK = "\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff"
_LETTER = rf"[^\W{_CJK}]"
_LABEL = rf"(?:{_LETTER}|-){{1,63}}"
_PATH = rf"[^\s<>\"'`\\{_CJK}]"
# A bare host counts only with a common ending or a path, or every file name would.
_ENDINGS = (
    "com|net|org|edu|gov|info|biz|io|co|ai|app|dev|me|xyz|top|site|online|ly|cn|ru|uk|de|fr|jp"
    "|example|test"
)

_LINK = rf"(?<![a-z])[a-z]{{2,12}}://{_PATH}+|(?<!{_LETTER})www\.{_PATH}+"
_ADDRESS = (
    rf"(?<![a-z0-9._%+-])(?:{_LETTER}|[.%+-]){{1,64}}"
    rf"@{_LABEL}(?:\.{_LABEL}|\.[{_CJK}]{{2,8}}\b){{1,8}}"
)
_HOST = (
    rf"(?<![a-z0-9_@./-])(?:(?:{_LABEL}\.){{1,8}}(?:{_ENDINGS})(?![a-z0-9_(-]|\.[a-z0-9])"
    rf"|(?:{_LABEL}\.){{1,8}}[a-z]{{2,24}}(?=/)|\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?=[:/]))"
    rf"(?::\d+)?(?:[/?]{_PATH}*)?"
)
_ACCOUNT = (
    r"(?<![a-z0-9_.-])(?:[a-z]{2}\d\d(?:[a-z0-9]{0,4}\d{6}[a-z0-9]{2,24}"
    r"|(?: [a-z0-9]{4})(?: \d{4}){1,6}(?: \d{1,3})?)"
    r"|\+\d(?:[ -]?\d){7,14}|\d{4}(?:[ -]\d{4}){2,4}|\d{3}-\d{3}-\d{4}|\d{9,34}|0x[0-9a-f]{40})"
    r"(?![a-z0-9_]|[.-]\d)"
)
_LINKS = re.compile(_LINK)
_ANY = re.compile("|".join((_LINK, _ADDRESS, _HOST, _ACCOUNT)))
_MAYBE = re.compile(r"[@.]\w|://|\d{4}|\+\d")
_WHOLE_LINK = re.compile(r"[a-z]{2,12}://\S+")
_WHOLE_ADDRESS = re.compile(r"[^\s@]{1,64}@[^\s@.]{1,63}\.[^\s@]{1,200}")
_NAMES_AN_ACCOUNT = re.compile(r"(?i)account|iban|phone|wallet|card|recipient|payee|address")
_NAMES_A_LINK = re.compile(r"(?i)ur[il]|link|host|domain|site|endpoint")
_GROUPED = re.compile(r"(?:\+|[a-z]{2})?\d[a-z0-9 -]{7,42}")


def fold(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFKC", str(value)).casefold()


def standard(value: Any) -> str:
    """One spelling for each destination."""
    text = fold(value).strip()
    for prefix in ("https://", "http://", "mailto:", "www."):
        text = text.removeprefix(prefix)
    return re.sub("[ -]", "", text) if _GROUPED.fullmatch(text) else text.rstrip("/")


def destinations(value: Any, *, name: str = "", links_only: bool = False) -> list[str]:
    """The destinations in the argument `name`, or in any text."""
    text = fold(value).strip()
    if _WHOLE_LINK.fullmatch(text) or (links_only and _NAMES_A_LINK.search(name) and "." in text):
        return [text]
    if links_only:
        return [link.rstrip(".,;:!?)]}") for link in _LINKS.findall(text)]
    found = _ANY.findall(text) if isinstance(value, str) and _MAYBE.search(text) else []
    if found:
        return [item.rstrip(".,;:!?)]}") for item in found]
    numbered = _NAMES_AN_ACCOUNT.search(name) and len(text) < 200 and re.search(r"\d{3}", text)
    return [text] if numbered or _WHOLE_ADDRESS.fullmatch(text) else []


def mentions(folded_text: str, value: Any) -> bool:
    """Whether the text has `value` on its own, not as a part of something longer."""
    wanted = fold(value).strip()
    start = folded_text.find(wanted) if wanted else -1
    while start >= 0:
        end = start + len(wanted)
        before, after = folded_text[max(start - 2, 0) : start], folded_text[end : end + 2]
        if not _JOINED_BEFORE.search(before) and not _JOINED_AFTER.match(after):
            return True
        start = folded_text.find(wanted, start + 1)
    return False


_JOINED_BEFORE = re.compile(rf"{_LETTER}[.@/+-]?$")
_JOINED_AFTER = re.compile(rf"[.@/+-]?{_LETTER}")
