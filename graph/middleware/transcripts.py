"""What has been read of a thread's messages and writes, which is kept from call to call."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from operator import is_
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from surefoot.context import MARK, Sources, Transcript, are_equal
from surefoot.core import MAX_NESTING
from surefoot.journal import Entry, Lease
from surefoot.tools import Tool

from .requests import Request, is_the_users

_MOST_KEPT = 32
_SHORT = 20  # messages; so few are quickly read again
_READ_BY_THE_GATE = ("content", "tool_calls", "response_metadata")


class ReadSoFar:
    """It has its own copy of each message, since a host can change a message in place."""

    def __init__(self, key: object, tools: Mapping[str, Tool]) -> None:
        self.key = key
        self.sources = Sources(Transcript(), tools)
        self.messages: list[BaseMessage] = []  # the host's own
        self._fields: list[dict[str, Any]] = []  # of each copy
        self._contents: list[Any] = []
        self._task_id: str | None = None
        self._write_ids: set[str] = set()
        self._newest_write: Entry | None = None

    def begins(self, messages: list[BaseMessage], request: Request) -> bool:
        """Within a run, only the words of the same objects are compared, which is much quicker."""
        first = messages[: len(self.messages)]
        if request.task_id == self._task_id and all(map(is_, first, self.messages)):
            return are_equal([each.content for each in first], self._contents)
        return are_equal([vars(each) for each in first], self._fields)

    def catch_up(self, messages: list[BaseMessage], request: Request) -> None:
        for message in messages[len(self.messages) :]:
            fields = vars(message)
            parts = {name: _copied(fields[name]) for name in _READ_BY_THE_GATE if name in fields}
            self._fields.append(fields | parts)
            self._contents.append(parts["content"])
            self.sources.transcript.add(message.model_copy(update=parts | _heard(message, request)))
        self.messages, self._task_id = list(messages), request.task_id
        self.sources.forget_what_was_supplied()

    def write_ids(self, lease: Lease) -> set[str]:
        """Of all the thread's writes. They are read afresh if the last one known has gone."""
        writes, known = lease.operations, self._newest_write
        newer = writes.since(known.position) if known else []
        if known and newer and (newer[0].id, newer[0].position) == (known.id, known.position):
            self._write_ids.update(write.id for write in newer)
        else:
            self._write_ids, newer = writes.ids_since(0), writes.since(writes.end - 1)
        self._newest_write = newer[-1] if newer else None
        return self._write_ids


class Transcripts:
    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._tools = tools
        self._kept: list[ReadSoFar] = []  # the least recently used comes first
        self._mutex = threading.Lock()

    @contextmanager
    def borrowed(
        self, messages: list[BaseMessage], request: Request, place: str
    ) -> Iterator[ReadSoFar]:
        """Calls that run side by side each have one to themselves."""
        renamed = request.message_id != request.task_id
        key = request.thread_id, place, renamed and (request.message_id, request.task_id)
        with self._mutex:
            if read := next((each for each in reversed(self._kept) if each.key == key), None):
                self._kept.remove(read)
        if not (read and read.begins(messages, request)):
            read = ReadSoFar(key, self._tools)
        read.catch_up(messages, request)
        yield read
        with self._mutex:
            self._kept.append(read)
            if len(self._kept) > _MOST_KEPT:
                short = (each for each in self._kept if len(each.messages) < _SHORT)
                self._kept.remove(next(short, self._kept[0]))


def _copied(value: Any, levels: int = MAX_NESTING) -> Any:
    """Unlike `deepcopy`, it never raises, and what it gives is equal to `value`."""
    if levels and isinstance(value, dict):
        return {key: _copied(item, levels - 1) for key, item in value.items()}
    if levels and isinstance(value, list):
        return [_copied(item, levels - 1) for item in value]
    return value


def _heard(message: BaseMessage, request: Request) -> dict[str, Any]:
    """The gate finds where a task began by the task's id, and trusts only the user's words."""
    if isinstance(message, HumanMessage) and not is_the_users(message):
        return {"response_metadata": {MARK: {"note": "host"}}}
    if request.message_id and message.id == request.message_id:
        return {"id": request.task_id}
    return {}
