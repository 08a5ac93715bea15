"""The host's messages as the gate reads them. A long thread's are kept from call to call."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from surefoot.context import MARK, Sources, Transcript, are_equal
from surefoot.core import plain_data
from surefoot.tools import Tool

from .requests import Request, is_the_users

_MOST_THREADS = 32
_WORTH_KEEPING = 20  # messages; fewer are quickly read again


class _Kept(NamedTuple):
    messages: list[BaseMessage]
    contents: list[Any]  # copies of theirs, since a host can change a message in place
    sources: Sources

    def begins(self, messages: list[BaseMessage]) -> bool:
        first = messages[: len(self.messages)]
        return are_equal([first, [each.content for each in first]], [self.messages, self.contents])


class Transcripts:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools = tools
        self._kept: dict[object, _Kept] = {}  # the least recently used comes first
        self._mutex = threading.Lock()

    @contextmanager
    def borrowed(
        self, messages: list[BaseMessage], request: Request, place: str
    ) -> Iterator[Sources]:
        """The transcript with its index. A call that runs beside this one makes its own."""
        renamed = request.message_id != request.task_id
        key = request.thread_id, place, renamed and (request.message_id, request.task_id)
        with self._mutex:
            kept = self._kept.pop(key, None)
        if not (kept and kept.begins(messages)):
            kept = _Kept([], [], Sources(Transcript(), self._tools))
        transcript = kept.sources.transcript
        for message in messages[len(kept.messages) :]:
            transcript.add(_as_heard(message, request))
            kept.contents.append(plain_data(message.content))
        kept = _Kept(list(messages), kept.contents, kept.sources.carried_to(transcript))
        yield kept.sources
        if len(messages) >= _WORTH_KEEPING:
            with self._mutex:
                self._kept[key] = kept
                if len(self._kept) > _MOST_THREADS:
                    del self._kept[next(iter(self._kept))]


def _as_heard(message: BaseMessage, request: Request) -> BaseMessage:
    """The gate finds where a task began by the task's id, and trusts only the user's words."""
    if isinstance(message, HumanMessage) and not is_the_users(message):
        return message.model_copy(update={"response_metadata": {MARK: {"note": "host"}}})
    if request.message_id and message.id == request.message_id:
        return message.model_copy(update={"id": request.task_id})
    return message
