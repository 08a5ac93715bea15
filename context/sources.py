"""Who has vouched for a value. It reads the stored transcript, so compaction changes nothing."""

import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any
from urllib.parse import unquote

from langchain_core.messages import ToolCall, ToolMessage

from surefoot.core import Texts, from_text, leaves, plain_data, standard, visible
from surefoot.tools import Tool

from .actions import FREE_HAND, Action, without_questions
from .destinations import addresses_in_header, destinations, everything_given, links
from .passages import Mentions, Passage, Prose, is_prose
from .sites import Page, Sites
from .transcript import Step, Transcript, Trust, are_equal, mark

_KEY_IS_DATA = re.compile(r"[@.]|\d{3}")
_LONGEST_FIELD = 2048
_SHORTEST_PIECED = 6  # a shorter value is inside other values by chance


def data_in(data: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The leaves of `data`, and its keys that are data too, as in a map from address to role."""
    paths = set()
    for path, value in leaves(data):
        for depth in range(len(path), 0, -1):
            if path[:depth] in paths:
                break
            paths.add(path[:depth])
            if _KEY_IS_DATA.search(path[depth - 1]):
                yield path[: depth - 1], path[depth - 1]
        yield path, value


def written_by_others(tool: Tool | None, path: tuple[str, ...]) -> bool:
    """A field is named by its key or by a dotted path. A result with no fields is all suspect."""
    if tool is None or isinstance(tool.untrusted, bool):
        return tool is None or tool.untrusted is True
    dotted = f".{'.'.join(path)}."
    return any(not path or f".{field}." in dotted for field in tool.untrusted)


class _Question:
    """The arguments of a call. A result that gives them back vouches for nothing."""

    def __init__(self, call: ToolCall) -> None:
        self.values = [value for _, value in data_in(call["args"])]

    @cached_property
    def _spellings(self) -> set[str]:
        parts = (part for value in self.values for part in everything_given(str(value)))
        return set(map(standard, (*self.values, *parts)))

    @cached_property
    def _letters(self) -> str:
        return _letters_of(unquote(" ".join(map(visible, self.values))))

    def has(self, spelled: str) -> bool:
        """Also in pieces, since a service may tidy or join what it was given."""
        letters = _letters_of(spelled)
        pieced = len(letters) >= _SHORTEST_PIECED
        return spelled in self._spellings or (pieced and letters in self._letters)


def _letters_of(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


class Sources:
    """An index of one transcript. It reads each message once, and only when a call needs it.

    A sub-agent's has its parent's as `parent`.
    """

    def __init__(
        self, transcript: Transcript, tools: Mapping[str, Tool], parent: "Sources | None" = None
    ) -> None:
        self.transcript, self.tools, self.parent = transcript, tools, parent
        self._untrusted = Texts()
        self._said = Texts()
        self._given: set[str] = set()
        self._fields: dict[str, list[_Question]] = {}
        self._planted: set[str] = set()
        self.prose = Prose()
        self._sites = Sites(self._said)
        self._heard: list[str] = []  # from the user and the application
        self._spoken: list[str] = []  # from the user alone
        self._in_heard, self._in_spoken = Mentions(self._heard), Mentions(self._spoken)
        self._supplied: Sources | None = None  # kept apart, since it lasts only for one run
        # Copies of what has been read, since a caller can change a message that it was given.
        self._user: list[Any] = []
        self._system: list[Any] = []
        self._results: list[Any] = []
        self._in_base = 0, 0, 0  # how many of each need no comparing while the base is the same

    def trust(self, given: Any) -> None:
        """Count what the application supplied, such as instructions, as the user's words."""
        for _, value in leaves(given):
            self._supplied = self._supplied or Sources(Transcript(), self.tools)
            self._supplied._hear(visible(value))

    def carried_to(self, transcript: Transcript) -> "Sources":
        """The index for a later run: this one, if all that it has read is still there."""
        base = transcript.base  # which only grows, and whose messages no caller has
        users, systems, results = self._in_base if base is self.transcript.base else (0, 0, 0)
        read = transcript.results[results : len(self._results)]
        now = [
            [step.head.content for step in transcript.user[users : len(self._user)]],
            [step.head.content for step in transcript.system[systems : len(self._system)]],
            [_what_counts(step, step.results[first.tool_call_id]) for step, first in read],
        ]
        if not are_equal(
            now, [self._user[users:], self._system[systems:], self._results[results:]]
        ):
            return Sources(transcript, self.tools)
        self._in_base = (len(base.user), len(base.system), len(base.results)) if base else (0, 0, 0)
        self.transcript = transcript
        self.forget_what_was_supplied()
        return self

    def forget_what_was_supplied(self) -> None:
        self._supplied = None
        self._sites.judge_again()

    def is_grounded(self, value: Any) -> bool:
        """Whether the user gave `value`, or it is the whole value of a trusted result field."""
        found = (each._from_user(value) or each._from_field(value) for each in self.lineage())
        return self.was_just_said(value) or any(found)

    def was_just_said(self, value: Any) -> bool:
        """Whether the user's last message gives it. That needs no index of the earlier ones."""
        if self.parent or not self.transcript.user:
            return bool(self.parent and self.parent.was_just_said(value))
        step = self.transcript.user[-1]
        if (said := step.derived.get("said")) is None:
            said = step.derived["said"] = Texts()
            said.add(str(step.head.text))
        return value in said

    def is_given(self, value: Any) -> bool:
        return any(each._from_user(value) for each in self.lineage())

    def user_asked_for(self, action: Action) -> bool:
        """Instructions can name an action too, but only a user can leave the choice to a text."""
        return any(
            action.mentioned in each._in_heard or FREE_HAND in each._in_spoken
            for each in self.lineage()
        )

    def may_follow(self, link: str) -> bool:
        """Whether a read of `link` stays on a site that has a source, and tells it nothing new."""
        line = list(self.lineage())
        if not any(each._sites.has_site_of(link, self.is_grounded) for each in line):
            return False
        planted = any(standard(link) in each._planted for each in line)
        return not planted and any(each._sites.offers(link) for each in line)

    def of(self, value: Any) -> set[str]:
        """What a policy gets from `op.sources(value)`."""
        found = set()
        for each in self.lineage():
            seen = {
                "user": each._from_user(value),
                "field": each._from_field(value),
                "untrusted": value in each._untrusted,
            }
            found |= {source for source, present in seen.items() if present}
        return found

    def lineage(self) -> Iterator["Sources"]:
        self._catch_up()
        yield self
        if self._supplied:
            yield self._supplied
        if self.parent:
            yield from self.parent.lineage()

    def _from_user(self, value: Any) -> bool:
        return standard(value) in self._given or value in self._said

    def _from_field(self, value: Any) -> bool:
        spelled = standard(value)
        return any(not question.has(spelled) for question in self._fields.get(spelled, ()))

    def _catch_up(self) -> None:
        transcript = self.transcript
        # A sub-agent's task is its parent model's words.
        said = [] if self.parent else [step.head for step in transcript.user[len(self._user) :]]
        told = [step.head for step in transcript.system[len(self._system) :]]
        self._spoken += (str(message.text) for message in said)
        for each in (*said, *told):
            self._hear(str(each.text))
        self._user += (plain_data(message.content) for message in said)
        self._system += (plain_data(message.content) for message in told)
        for step, first in transcript.results[len(self._results) :]:
            message = step.results[first.tool_call_id]  # as `verify` left it
            if mark(message).get("trust") == Trust.UNVERIFIED and step is transcript.latest:
                break
            call = _call_of(step, message)
            self._read(self.tools.get(call["name"]), call, message, step.number)
            self._results.append(plain_data(_what_counts(step, message)))

    def _hear(self, text: str) -> None:
        self._said.add(text)
        self._heard.append(without_questions(text))
        given = everything_given(text)
        self._given.update(map(standard, (text, *given)))
        self._sites.add_named(given)

    def _read(self, tool: Tool | None, call: ToolCall, message: ToolMessage, step: int) -> None:
        noted, text = mark(message), str(message.text)
        if noted.get("trust") == Trust.USER:
            self._hear(text)
            self._spoken.append(text)
        if tool and "op" in noted:
            self._planted.update(map(standard, _unchecked(tool, call)))
        if noted.get("trust") in (Trust.USER, Trust.HARNESS):
            return
        trusted = noted.get("trust") in (Trust.TOOL, Trust.VERIFIED)
        fetched = _links_in(call) if tool and not tool.writes else []
        if fetched and not noted.get("json"):
            trusted = False  # the text of a page, even if its author made it look like a record
        question, by_others = _Question(call), cache(partial(written_by_others, tool))
        if tool and not tool.built_in:  # what a sub-agent or the memory gives is a model's words
            self._sites.add_page(Page(text, fetched, question.has))
        for path, value in data_in(from_text(text)):
            suspect = not trusted or by_others(path)
            if suspect:
                self._untrusted.add(visible(value))
            elif value is not None and len(str(value)) <= _LONGEST_FIELD:
                for each in (value, *addresses_in_header(path[-1] if path else "", value)):
                    self._vouch(standard(each), question)
            # A receipt is the service's own word, which may well name the next step.
            if (suspect or "op" not in noted) and isinstance(value, str) and is_prose(value):
                self.prose.add(Passage(visible(value), call["name"], step))

    def _vouch(self, spelled: str, question: _Question) -> None:
        if spelled not in self._planted:
            questions = self._fields.setdefault(spelled, [])
            if not questions or questions[-1] is not question:
                questions.append(question)


def _call_of(step: Step, message: ToolMessage) -> ToolCall:
    return next(call for call in step.calls if call["id"] == message.tool_call_id)


def _what_counts(step: Step, message: ToolMessage) -> list[Any]:
    """All that the index takes from a result."""
    return [step.number, _call_of(step, message), message.content, mark(message)]


def _links_in(call: ToolCall) -> list[str]:
    return [link for path, value in leaves(call["args"]) for link in links(value, path[-1])]


def _unchecked(tool: Tool, call: ToolCall) -> Iterator[Any]:
    """What a write stored with no source asked for. Reading it back later must not launder it."""
    for path, value in data_in(call["args"]):
        names = path or ("",)
        found = destinations(value, names[-1])
        if tool.sensitive is None:
            yield from (value, *found)
        elif names[0] not in tool.sensitive and found != [value]:
            yield value
