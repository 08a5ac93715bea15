"""Simpler forms of a request that was refused.

A message stays in its thread, so one that a provider refuses would fail every later request too.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from surefoot.context import attachment_kind, attachments_in, mark
from surefoot.core import digest

from .errors import CallFailed, Cause, wording_of
from .providers import Provider
from .requests import as_plain_reply, in_form, keeping

_REFUSED = "is left out, since the provider refused it"
_ABOUT_CACHE = re.compile(r"(?i)cach(e|ing)")
_ABOUT_ATTACHMENTS = re.compile(r"(?i)image|file|document|pdf|audio|video|media|mime|base64")
_ABOUT_REPLIES = re.compile(
    r"(?i)thinking|reasoning|signature|encrypted|(call|use|item with)[_ ]?ids?\b"
)
_OUT_OF_TURN = {("human", "human"), ("tool", "human"), ("ai", "ai"), ("system", "ai")}


@dataclass(frozen=True)
class Repairs:
    """What a thread's requests do without. It is stored once a request has been accepted so."""

    alternates: bool = False
    no_cache_marks: bool = False
    plain_replies: tuple[str, ...] = ()  # ids of messages, as are the next two
    no_attachments: tuple[str, ...] = ()
    no_content: tuple[str, ...] = ()

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Repairs":
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        return cls(**fields)

    def stored(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self).items() if v}

    def provider(self, provider: Provider) -> Provider:
        if self.alternates:
            provider = replace(provider, alternates=True)
        return replace(provider, cache_marks=False) if self.no_cache_marks else provider

    def messages(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        if not (self.plain_replies or self.no_attachments or self.no_content):
            return messages
        return list(self._repaired(messages))

    def _repaired(self, messages: list[BaseMessage]) -> Iterator[BaseMessage]:
        ids: dict[str | None, str] = {}  # for the calls of the last reply
        for message in messages:
            if message.id in self.no_content:
                message = message.model_copy(update={"content": f"[This message {_REFUSED}.]"})
            elif message.id in self.no_attachments:
                message = keeping((), message, _REFUSED)
            if isinstance(message, AIMessage):
                ids = {}
                if message.id in self.plain_replies:
                    message = as_plain_reply(message)
                    ids = {c["id"]: digest(message.id, c["id"])[:9] for c in message.tool_calls}
                    message.tool_calls = [_under(ids[c["id"]], c) for c in message.tool_calls]
            elif isinstance(message, ToolMessage) and message.tool_call_id in ids:
                message = message.model_copy(update={"tool_call_id": ids[message.tool_call_id]})
            yield message

    def after(
        self, failure: CallFailed, messages: list[BaseMessage], provider: Provider
    ) -> "Repairs | None":
        """What to try next: what the error speaks of, or else what loses least. None if nothing."""
        if failure.cause is Cause.REFUSAL:
            return self._without_what_failed(messages)
        if failure.cause is Cause.OVERFLOW:
            # The window counts every attachment as small, so it would shrink to almost nothing,
            # and for good, before it dropped a large one. An image is large only in bytes.
            return self._without_attachments(messages, () if failure.status == 413 else ("image",))
        if failure.cause is not Cause.BAD_REQUEST:
            return None
        if not (provider.labels or failure.status):  # an unknown client may not be able to send it
            return self._without_attachments(messages)
        error, provider = wording_of(failure.error), self.provider(provider)
        if provider.cache_marks and _ABOUT_CACHE.search(error):
            return replace(self, no_cache_marks=True)
        in_turns = self._in_turns(messages, provider)
        plain, lighter = self._with_plain_replies(messages), self._without_attachments(messages)
        if _ABOUT_ATTACHMENTS.search(error) and lighter:
            return lighter
        if _ABOUT_REPLIES.search(error) and plain:
            return plain
        return in_turns or plain or lighter or self._without_what_failed(messages)

    def _in_turns(self, messages: list[BaseMessage], provider: Provider) -> "Repairs | None":
        roles = ["system", *(message.type for message in in_form(messages, provider))]
        helps = not _OUT_OF_TURN.isdisjoint(pairwise(roles))
        return replace(self, alternates=True) if helps and not provider.alternates else None

    def _with_plain_replies(self, messages: list[BaseMessage]) -> "Repairs | None":
        replies = [m for m in messages if isinstance(m, AIMessage)]
        ids = tuple(
            str(m.id) for m in replies if m.tool_calls or m.additional_kwargs or m.content != m.text
        )
        return replace(self, plain_replies=ids) if set(ids) - set(self.plain_replies) else None

    def _without_attachments(
        self, messages: list[BaseMessage], harmless: Collection[str] = ()
    ) -> "Repairs | None":
        """First those since the last reply, as the provider has accepted the others before."""
        for suspects in _unanswered(messages), messages:
            attached = ((m.id, block) for m in suspects for block in attachments_in(m))
            ids = {str(key) for key, block in attached if attachment_kind(block) not in harmless}
            if new := sorted(ids.difference(self.no_attachments)):
                return replace(self, no_attachments=(*self.no_attachments, *new))
        return None

    def _without_what_failed(self, messages: list[BaseMessage]) -> "Repairs | None":
        """What a task failed on, but only once the user has moved on from it with a new message."""
        newest_first = _unanswered(messages)
        since = list(takewhile(lambda message: not _is_report(message), newest_first))
        if not any(message.type == "human" and "note" not in mark(message) for message in since):
            return None
        ids = [str(m.id) for m in newest_first[len(since) :] if m.id and "note" not in mark(m)]
        new = [each for each in ids if each not in self.no_content]
        return replace(self, no_content=(*self.no_content, *new)) if new else None


def _is_report(message: BaseMessage) -> bool:
    """The harness's last word on a task that failed."""
    return mark(message).get("note") == "report"


def _unanswered(messages: list[BaseMessage]) -> list[BaseMessage]:
    """The messages since the model's last reply, newest first."""
    return list(takewhile(lambda m: m.type != "ai" or _is_report(m), reversed(messages)))


def _under(call_id: str, call: ToolCall) -> ToolCall:
    return {**call, "id": call_id}
