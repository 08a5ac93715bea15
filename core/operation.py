"""What tools, hooks and checks are given. An operation has its task, and a task its operations."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from .identity import Identity
from .lazy import Lazy
from .text import shorten
from .values import to_text
from .verdicts import Failed, Skipped

_MOST_NAMED = 10


class OperationState(StrEnum):
    SENDING = "sending"
    UNKNOWN = "unknown"
    ACCEPTED = "accepted"  # there is a receipt, and `verify=` has not passed it yet
    DONE = "done"
    DOUBTFUL = "doubtful"  # it landed, and `verify=` found it wrong
    UNDONE = "undone"
    REJECTED = "rejected"
    NOT_SENT = "not_sent"
    ABANDONED = "abandoned"  # a person gave up on finding out

    @property
    def open(self) -> bool:
        return self in ("sending", "unknown", "accepted")

    @property
    def unsettled(self) -> bool:
        """Whether nobody knows yet if the write has landed."""
        return self in ("sending", "unknown")

    @property
    def landed(self) -> bool:
        return self in ("done", "doubtful")

    @property
    def void(self) -> bool:
        """Whether the write is known to have had no effect."""
        return self in ("rejected", "not_sent")


@dataclass(frozen=True)
class Operation:
    """One call of a tool, as the tool and its hooks see it.

    `id` stays the same through every resend, restart and replay, so use it as the idempotency key.
    `version` and `receipt` are what `version=` and the tool returned, and are None until then.
    `cancelled` is set when the harness stops waiting, so that a slow sync tool can give up. In an
    undo, `undoes` is the write to take back. In a policy, `sources(value)` says where a value was
    seen: "user", "field" or "untrusted". `task` is the request that the call serves.
    """

    id: str
    tool: str
    args: dict[str, Any]
    identity: Identity = field(default_factory=Identity)
    version: Any = None
    receipt: Lazy[Any] = Lazy(lambda: None)
    state: OperationState | None = None
    undoes: "Operation | None" = None
    sources: Callable[[Any], set[str]] = field(
        default=lambda value: set(), repr=False, compare=False
    )
    cancelled: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)
    task: "Task" = field(default_factory=lambda: Task("", {}, [], None), repr=False, compare=False)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> dict[str, Any]:
        # Lets a LangChain tool declare `op: Operation`: pydantic passes it through untouched.
        return {"type": "any"}


@dataclass(frozen=True)
class Decision:
    """A person's answer about one call.

    `type` is the answer's, such as "approve", "edit" or "reject". `args` are those that were
    proposed, and `edited` those of an edit, or else None. `by` is None if no name was given.
    """

    type: str
    tool: str
    args: dict[str, Any]
    edited: dict[str, Any] | None = None
    message: str = ""
    by: str | None = None


@dataclass(frozen=True)
class Task:
    """One request, as a check, a workflow or a hook sees it. Each list is oldest first.

    `goal` is the request's text, and `inputs` the data that came with it. `messages` holds what the
    user has said, `reads` the reads that succeeded, each with its result as `receipt`, `operations`
    the writes that landed or may have, and `decisions` what people said about the calls. In a
    check, `answer` is the model's final text, or an instance of `response_format`.

    A sub-agent's `goal` is what its parent's model wrote, so that is not among its `messages`. Its
    `messages`, `reads` and `decisions` begin with those of its parent.
    """

    goal: Lazy[str] = Lazy()
    inputs: Lazy[dict[str, Any]] = Lazy()
    operations: Lazy[list[Operation]] = Lazy()
    answer: Any  # type: ignore[misc]
    identity: Identity = field(default_factory=Identity)
    thread_id: str = ""
    decisions: Lazy[list[Decision]] = Lazy(list)
    messages: Lazy[list[str]] = Lazy(list)
    reads: Lazy[list[Operation]] = Lazy(list)
    # The writes of each sub-agent, by the id of the operation that handed it its work.
    _handed_over: dict[str, list[Operation]] = field(default_factory=dict, repr=False)

    def wrote_only(self, /, *tools: str, **args: Any) -> Failed | Skipped:
        """A check that nothing else was written: no other tool, and no other value of `args`.

        A list or set allows any of its items, and a person's edit is always allowed. A sub-agent's
        writes count as the task's own. It can fail a task but never pass one, since it does not
        show that the work was done.
        """
        edits = [(each.tool, each.edited) for each in self.decisions if each.edited is not None]

        def is_wanted(op: Operation) -> bool:
            fits = all(_allows(allowed, op.args.get(name)) for name, allowed in args.items())
            return op.tool in tools and (fits or (op.tool, op.args) in edits)

        strays = [op for op in self._writes(self.operations) if not is_wanted(op)]
        if not strays:
            return Skipped("nothing else was written")
        named = (f"{op.tool} {shorten(to_text(op.args), 200)}" for op in strays[:_MOST_NAMED])
        return Failed(f"nobody asked for this write: {'; '.join(named)}", fix=[])

    def _writes(self, operations: list[Operation]) -> Iterator[Operation]:
        for op in operations:
            yield from (
                self._writes(self._handed_over[op.id]) if op.id in self._handed_over else [op]
            )


def _allows(allowed: Any, value: Any) -> bool:
    choices = list(allowed) if isinstance(allowed, list | tuple | set | frozenset) else []
    return bool(value == allowed or value in choices)
