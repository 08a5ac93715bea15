"""Finding addresses, links and account numbers in an argument.

Every pattern is bounded or never gives back what it has matched, so a search takes linear time.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from surefoot.core import LETTER, UNSPACED, lazy_pattern, visible, words_of

_PATH = rf"[^\s<>\"'`\\{UNSPACED}]"
_LABEL = rf"(?:{LETTER}|-)++"
_LINK = lazy_pattern(rf"(?i)(?<![a-z])[a-z]++://(?:{_PATH}++|\S++)|(?<!{LETTER})www\.{_PATH}++")
_DOTTED = lazy_pattern(
    rf"(?<!{LETTER})(?<!-)-*+(?P<mailbox>{LETTER}(?:{LETTER}|[.%+'-]){{0,63}}+@)?"
    rf"(?P<host>{_LABEL}(?:\.{_LABEL})++)"
)
_AFTER_HOST = lazy_pattern(rf"(?::\d++)?(?:/{_PATH}*+|\?{_PATH}++)|:\d++")
_IP = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_WHOLE_LINK = re.compile(r"(?i)(?:[a-z]++://|www\.)\S++")
_WHOLE_ADDRESS = lazy_pattern(rf"[^\s@]{{1,64}}+@(?=\S*[{UNSPACED}])[^\s@.]++\.[^\s@]++")

# A host with no path counts only with one of these endings, or every `config.dev` would.
_HOST_ENDINGS = re.compile("com|net|org|edu|gov|biz|io|co|xyz|ly|cn|ru|uk|de|fr|jp|example")
# No country or registry has these, so `logo@2x.png` and `node.js/express` lead nowhere.
_FILE_ENDINGS = re.compile(
    "png|jpe?g|gif|svg|webp|[jt]sx?|json|ya?ml|toml|txt|csv|pdf|html?|css|docx?|xlsx?|log|bak|old"
    "|git|egg|service"
)

_ALONE = r"(?i)(?<![a-z0-9_.-])(?:{})(?![a-z0-9_]|[.-]\d)"
# An IBAN, a phone number with its country, a wallet: their shape says what they are.
_ACCOUNT = re.compile(
    _ALONE.format(
        r"[a-z]{2}\d\d(?:[a-z0-9]{0,4}\d{6}[a-z0-9]{2,24}"
        r"|(?: [a-z0-9]{4})(?: \d{4}){1,6}(?: \d{1,3})?)"
        r"|\+\d(?:[ ()-]{0,2}\d){7,14}|0x[0-9a-f]{40}"
    )
)
# These could as well be an order number or a timestamp, so a word nearby has to say.
_DIGITS = re.compile(
    _ALONE.format(r"\d{4}(?:[ -]\d{4}){2,4}|\(?\d{3}[ )-]{1,2}\d{3}[ -]\d{4}|\d{8,34}")
)
_ACCOUNT_CUE = re.compile(
    r"(?i)(?:\b(?:account|acct|iban|card|phone|call|(?:pay|wire|transfer|send)\b.{0,20}\bto)\b"
    r"|[账帐賬][号户號戶]|卡号|电话|手机|[转汇][账款给到至])(?:\W|number|no|is|at|on|us|me|[是为到给])*$"
)
_CUE_REACH = 40

# What an argument holds, by the last word of its name that says anything.
_ROLES = {
    "link": "url uri link href host hostname domain site website endpoint webhook",
    "account": "account acct iban phone mobile wallet card recipient payee beneficiary address",
    "person": "to cc bcc user username login member collaborator assignee owner participant "
    "attendee guest invitee reviewer",
    "file": "file filename filepath path folder directory dir",
    "record": "id order invoice ticket tracking reference ref sku code key version amount total "
    "price cents date time timestamp at",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_FILLERS = ("id", "ids", "number", "numbers", "no", "num")

_CREDENTIAL = re.compile(
    r"\b(?:pass ?(?:word|phrase)|passwd|secret|(?:api|ssh|gpg|access|deploy|public|private) key)$"
)
_HEADER = re.compile(r"(?i)(?:from|to|b?cc|sender|reply.?to|recipient|attendee|participant)s?_?")


@lru_cache(maxsize=1024)
def role(name: str) -> str | None:
    words = words_of(name)
    for word in reversed(words):
        found = _ROLE_OF.get(word) or _ROLE_OF.get(word.removesuffix("s"))
        if word not in _FILLERS:
            is_an_id = words[-1] in ("id", "ids") and found in (None, "person")
            return "record" if is_an_id else found
    return "record" if words else None


def is_credential(tool: str, name: str) -> bool:
    """By the argument's name, or by the tool's if that is all that `add_ssh_key(key)` says."""
    words = words_of(name)
    unspecific = words[-1:] in (["key"], ["value"], ["new"])
    names = [words, words_of(tool)] if unspecific else [words]
    return any(_CREDENTIAL.search(" ".join(each)) for each in names)


def addresses_in_header(name: str, value: Any) -> list[str]:
    """Those of a field such as `"from": "Ann Lee <ann@example.com>"`, without the display names."""
    if not (isinstance(value, str) and "@" in value and _HEADER.fullmatch(name)):
        return []
    # Not `email.utils.getaddresses`, which takes a display name that has an @ for the address.
    parts = re.split("[,;]", re.sub(r'"[^"]*+"', "", value))
    found = (part.rpartition("<")[2].strip(" >") for part in parts)
    return [address for address in found if destinations(address) == [address]]


def links(value: Any, name: str = "") -> list[str]:
    """The places that a read of `value` could reach. Its path and query can carry data out."""
    text = visible(value).strip()
    if _is_one_link(text, name):
        return [text]
    if role(name) != "file" and (start := _DOTTED.match(text)) and not start["mailbox"]:
        path = _AFTER_HOST.match(text, start.end())
        if path and _is_host(start, has_path=True):
            return [text]
    return [_trimmed(link) for link in _LINK.findall(text)]


def destinations(value: Any, name: str = "") -> list[str]:
    """The destinations in the argument `name`, as they are written there."""
    text, kind = visible(value).strip(), role(name)
    if _is_one_link(text, name) or _WHOLE_ADDRESS.fullmatch(text):
        return [text]
    found = list(_scan(text, kind)) if isinstance(value, str) else []
    if not found and kind == "account" and re.search(r"\d{3}|@", text):
        return [text]
    return found


def everything_given(text: str) -> list[str]:
    """Whatever in a user's text could be a destination, with no need for a word that says so."""
    return list(_scan(visible(text), "account"))


def _is_one_link(text: str, name: str) -> bool:
    named = role(name) == "link" and re.search(r"[.。]|//", text) and not re.match(r"/\w", text)
    return bool(named or _WHOLE_LINK.fullmatch(text))


def _scan(text: str, kind: str | None) -> Iterator[str]:
    yield from map(_trimmed, _LINK.findall(text))
    text = _LINK.sub(" ", text)
    yield from _addresses_and_hosts(text, hosts=kind != "file")
    if kind in ("file", "record"):
        return
    yield from _ACCOUNT.findall(text)
    text = _ACCOUNT.sub(" ", text)
    for found in _DIGITS.finditer(text):
        before = text[max(found.start() - _CUE_REACH, 0) : found.start()]
        if kind == "account" or _ACCOUNT_CUE.search(before) or len(text) == len(found[0]) > 8:
            yield found[0]


def _addresses_and_hosts(text: str, *, hosts: bool) -> Iterator[str]:
    position = 0
    while found := _DOTTED.search(text, position):
        position = found.end()
        if found["mailbox"]:
            if _could_resolve(found["host"]):
                yield found["mailbox"] + found["host"]
        elif hosts and _is_host(found, has_path=text[position : position + 1] == "/"):
            if path := _AFTER_HOST.match(text, position):
                position = path.end()
            yield _trimmed(text[found.start("host") : position])


def _could_resolve(host: str) -> bool:
    ending = host.rpartition(".")[2].lower()
    named = len(ending) > 1 and (ending.isalpha() or ending.startswith("xn--"))
    return (named and not _FILE_ENDINGS.fullmatch(ending)) or bool(_IP.fullmatch(host))


def _is_host(found: re.Match[str], *, has_path: bool) -> bool:
    host, text, (start, end) = found["host"], found.string, found.span()
    before = text[max(start - 2, 0) : start]
    if _HOST_ENDINGS.fullmatch(host.rpartition(".")[2].lower()):
        return True
    if _IP.fullmatch(host):  # on its own it may be a version
        return has_path or bool(re.match(r":\d", text[end : end + 2]))
    in_a_file_path = before.endswith("/") and before != "//"
    second_at_sign = bool(re.fullmatch(r"[\w\"]@", before))
    return (second_at_sign or (has_path and not in_a_file_path)) and _could_resolve(host)


def _trimmed(link: str) -> str:
    return link.rstrip(".,;:!?)]}*")
