"""Noticing a write with no key that repeats an earlier one in other words.

It goes by the names and the words of the arguments, so all that it leads to is a question.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from surefoot.core import LETTER, UNSPACED, lazy_pattern, leaves
from surefoot.journal import Entry, loose_values, writes_holding

from .frozen import Frozen
from .keys import RepeatSearch

# A remark says why something is done, and a text is what is delivered.
_REMARKS = {"reason", "justification", "explanation", "rationale", "memo"}
_REMARKS_ON_AMOUNTS = {"note", "notes", "comment", "description"}
_TEXTS = {"subject", "title", "summary", "body", "message", "text", *_REMARKS_ON_AMOUNTS}
# Such a tool replaces a text, so a second call that is much like the first is a revision.
_REPLACES = {"update", "edit", "set", "write", "save", "replace", "put", "patch", "rename"}
_WORD = lazy_pattern(rf"{LETTER}+|[{UNSPACED}](?<=\w)")
_FILLERS = re.compile(
    "an?|the|this|and|is|are|was|were|has|have|been|will|be|to|of|for|on|in|at|it|i|we|you|my|y?our"
)
_MOST_COMPARED = 50
_LONGEST_COMPARED = 4000


@dataclass
class _Parts:
    """A call's prose as sets of words, and its other values by their paths."""

    remarks: set[str]
    texts: set[str]
    facts: dict[tuple[str, ...], list[Any]]

    @property
    def figures(self) -> set[str]:
        return {word for word in self.remarks | self.texts if re.search(r"\d", word)}

    @property
    def spelled_facts(self) -> dict[tuple[str, ...], list[set[str]]]:
        return {path: list(map(loose_values, values)) for path, values in self.facts.items()}


def has_prose(args: Frozen) -> bool:
    """Most tools take none, and need no search."""
    names = {path[-1] for path, _ in leaves(args.reading) if path}
    return any(_kind(name) in _REMARKS | _TEXTS for name in names)


def reworded_write(search: RepeatSearch) -> Entry | None:
    """The thread's latest write that differs from this only in wording. Blocks on the database."""
    tool, made = search.tool, search.args.made
    new = _parts(tool.name, search.args.chosen)
    for entry in writes_holding(
        search.journal.database,
        search.declared,
        search.tenant,
        map(loose_values, new.facts.values()),
        search.root_id,
        latest=_MOST_COMPARED,
    ):
        old = _parts(tool.name, Frozen(entry.args, made=made).chosen)
        if not entry.state.void and _same_action(old, new):
            return entry
    return None


def _kind(name: str) -> str:
    """The last word of a name such as `refund_reason`."""
    return name.lower().rpartition("_")[2]


def _parts(tool_name: str, args: Mapping[str, Any]) -> _Parts:
    values = [(path, value) for path, value in leaves(dict(args)) if value is not None]
    in_name = set(re.split("[_-]", tool_name.lower()))
    has_amount = any("amount" in path[-1].lower() for path, _ in values)
    remarks = (_REMARKS | _REMARKS_ON_AMOUNTS if has_amount else _REMARKS) - in_name
    texts = set() if in_name & _REPLACES else _TEXTS
    parts = _Parts(set(), set(), {})
    for path, value in values:
        if isinstance(value, str) and (kind := _kind(path[-1])) in remarks | texts:
            words = _WORD.findall(value[:_LONGEST_COMPARED].casefold())
            prose = parts.remarks if kind in remarks else parts.texts
            prose.update(word for word in words if not _FILLERS.fullmatch(word))
        else:
            parts.facts.setdefault(path, []).append(value)
    return parts


def _same_action(old: _Parts, new: _Parts) -> bool:
    other_figures = old.figures - new.figures and new.figures - old.figures
    if other_figures or old.spelled_facts != new.spelled_facts:
        return False
    if old.texts or new.texts:
        return _alike(old.texts, new.texts)
    return bool(new.facts) and old.remarks != new.remarks


def _alike(old: set[str], new: set[str]) -> bool:
    """Words swapped one for one are a template, with which a model works through a list."""
    if len(old) == len(new):
        return old == new
    return len(old & new) > max(1, min(len(old), len(new)) / 2)
