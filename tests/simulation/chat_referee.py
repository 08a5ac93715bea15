"""What has to hold once a user has written while something waited."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from surefoot.journal import Entry, Journal

from .ledger import lineage, require
from .service import SAID


def last_from_the_user(messages: list[BaseMessage]) -> int:
    return max((at for at, m in enumerate(messages) if m.text in SAID), default=-1)


def awaits_a_reply(messages: list[BaseMessage]) -> bool:
    since = messages[last_from_the_user(messages) :]
    replies = (m for m in since if isinstance(m, AIMessage) and not m.tool_calls)
    by_the_model = (m for m in replies if not m.text.startswith("The task ended as"))
    return since[0].text in SAID and not any(by_the_model)


@dataclass
class _Thread:
    shown: set[str] = field(default_factory=set)  # question ids
    shown_before: dict[str, set[str]] = field(default_factory=dict)  # by the id of a message
    # For each question that a message has overtaken, the writes that had begun by then.
    overtaken: dict[str, set[str]] = field(default_factory=dict)
    withdrawn: set[str] = field(default_factory=set)  # call ids


class ChatReferee:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._threads: dict[str, _Thread] = defaultdict(_Thread)

    def shown(self, thread: str, question_id: str) -> None:
        self._threads[thread].shown.add(question_id)

    def said(self, thread: str, message_id: str) -> None:
        known = self._threads[thread]
        known.shown_before[message_id] = set(known.shown)

    def model_reads(self, thread: str, messages: list[BaseMessage], *, is_owner: bool) -> None:
        """A message that a model reads has been saved, and so has what became of a withdrawal.

        But a run that has lost its thread may be reading a branch that a fork has left behind.
        """
        known, waiting = self._threads[thread], set()
        for at, message in enumerate(messages):
            for question_id in known.shown_before.pop(str(message.id), ()):
                known.overtaken.setdefault(question_id, set(self._writes(thread)))
            if calls := getattr(message, "tool_calls", None):
                results = messages[at + 1 : at + 1 + len(calls)]
                answered = [getattr(each, "tool_call_id", None) for each in results]
                require(answered == [call["id"] for call in calls], 5, "a call has no result")
            if isinstance(message, ToolMessage) and message.text.startswith("Not done yet"):
                waiting.add(message.tool_call_id)
            elif isinstance(message, ToolMessage) and message.text.startswith("Withdrawn"):
                known.withdrawn |= waiting if is_owner else set()

    def answer_counts(self, thread: str, question_id: str, entry: Entry) -> bool:
        return entry.id in self._threads[thread].overtaken.get(question_id, {entry.id})

    def first_send(self, thread: str, entry: Entry) -> None:
        calls = {each.subject.partition(":")[2] for each in lineage(self._journal, entry)}
        withdrawn = calls & self._threads[thread].withdrawn
        require(not withdrawn, 3, "a call was sent after it had been withdrawn")

    def forked(self, thread: str) -> None:
        """The new branch may start from before the user spoke."""
        self._threads[thread].withdrawn.clear()

    def power_cut(self, thread: str) -> None:
        """It can take back a message that had not had its reply."""
        self._threads[thread].overtaken.clear()

    def _writes(self, thread: str) -> Iterator[str]:
        for entry in self._journal.operations_in(thread):
            yield entry.id
            yield from self._writes(f"sub-{entry.id}")
