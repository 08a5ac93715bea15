"""An agent as it was built, and one run of its graph on one thread."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypedDict, cast

from langchain_core.messages import BaseMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

from surefoot.context import Transcript
from surefoot.core import (
    Budget,
    Identity,
    Meter,
    OperationState,
    Prices,
    Status,
    Task,
)
from surefoot.journal import Entry, Lease, TaskRecord
from surefoot.sessions import Postponed, Setup
from surefoot.tools import Scene, Tool
from surefoot.writes import Proposal

from .graph_session import GraphSession
from .recent_threads import RecentThread, RecentThreads

Check = Callable[[Task], Any]

_OPEN = frozenset(state.value for state in OperationState if state.open)


class Outage(Postponed):
    """Something that a call needs is down. The task ends, and the call waits until it is back."""

    def __init__(self, reason: str, why: str) -> None:
        super().__init__(why)
        self.reason = reason


class Proposer(Protocol):
    """Whatever chooses the next step: a model, or plain code."""

    is_model: bool

    async def propose(self, run: "Run") -> str: ...


@dataclass(frozen=True, kw_only=True)
class Harness(Setup):
    proposer: Proposer
    instructions: str
    instructions_for: Callable[[Task], Any] | None = None  # gives what comes before those
    context_tokens: int
    checks: Sequence[Check]
    check_timeout: float
    response_format: type[BaseModel] | None
    budget: Budget
    prices: Prices
    continue_sub_agent: Callable[["Run", Entry], Awaitable[dict[str, Any]]]  # to its report
    imposed: Mapping[str, Any] = field(default_factory=dict)  # on its sub-agents, at any depth
    runs: dict[str, "Run"] = field(default_factory=dict)  # under way now, by thread id

    @cached_property
    def recent(self) -> RecentThreads:
        return RecentThreads(self.journal)

    def family(self) -> Iterator["Harness"]:
        """Its sub-agents at any depth, each before its parent, and then itself."""
        for child in sub_agents(self.tools).values():
            yield from child.family()
        yield self


def sub_agents(tools: Mapping[str, Tool]) -> dict[str, Harness]:
    """The agents that some of these tools run, by the tool's name."""
    return {name: cast(Any, tool.target).harness for name, tool in tools.items() if tool.delegates}


class Reply(TypedDict):
    """The model is replying to a message that came while the task was paused."""

    kind: str  # of the question that waits
    can_withdraw: bool
    paused_as: str | None  # the reason, if a write is in doubt


class Progress(TypedDict, total=False):
    """Where this branch of the thread stands."""

    task: str
    heard: str  # the last user message that has been taken in
    ended: list[str]  # status and reason
    question: str
    reply: Reply
    follow_up: bool  # the last message asked for nothing that the checks know of
    senders: dict[str, str]  # by message id: the other users who have written to this task
    layout: dict[str, Any]  # how the window was last divided; it changes only at a compaction
    shrink: float  # of the window, once a provider has said that it was too large
    repairs: dict[str, Any]  # what requests do without, since a provider refused it


class Run(GraphSession, Scene):
    """A session that also has the graph's state, and collects each node's update to it."""

    def __init__(
        self,
        harness: Harness,
        lease: Lease,
        caller: Identity | None = None,
        parent: "Run | None" = None,
        *,
        dry: bool = False,
    ) -> None:
        super().__init__(harness, lease, caller, parent)
        self.harness, self.dry = harness, dry
        self.progress: Progress = {}
        self.update: dict[str, Any] = {}
        self.steps_taken = 0
        self.next_node: str | None = None
        self.waiting = False  # at `interrupt()`
        self.refusal: str | None = None  # why this run's answer was turned away
        self.passes: list[Proposal] = []  # what the gate has just passed
        self._recent: RecentThread | None = None
        self._ticked = self.steady

    @property
    def meter(self) -> Meter:
        assert self.lease.meter
        return self.lease.meter

    @property
    def has_new_message(self) -> bool:
        user = self.transcript.user
        return bool(user) and user[-1].head.id != self.heard

    @property
    def replying(self) -> bool:
        """Whether the model may only read and reply, since something waits."""
        return "reply" in self.progress and not self.lease.cancel

    @property
    def can_withdraw(self) -> bool:
        return self.replying and self.progress["reply"]["can_withdraw"]

    @property
    def follows_a_plan(self) -> bool:
        """Whether plain code proposes the steps."""
        return bool(self.task.undoes) or not self.harness.proposer.is_model

    @property
    def heard(self) -> str | None:
        return self.progress.get("heard")

    @property
    def instructions(self) -> str:
        own = self.task.instructions if self.harness.instructions_for else None
        return "\n\n".join(filter(None, [own, self.harness.instructions]))

    def given(self) -> list[Any]:
        # A function may quote a sub-agent's goal, which a model wrote.
        trusted = self.harness.instructions if self.parent else self.instructions
        return [trusted, *super().given()]

    @property
    def shown(self) -> Sequence[Mapping[str, Any]]:
        return cast(Sequence[Mapping[str, Any]], self.state.get("operations", ()))

    def read_lists(self, checkpoint_id: str, names: Sequence[str]) -> dict[str, Any] | None:
        """The state's lists for the start of this run, if the process remembers its thread."""
        self._recent = self.harness.recent.at(self.thread_id, checkpoint_id, names)
        return self._recent.seeds() if self._recent else None

    async def enter(self, state: Mapping[str, Any], config: RunnableConfig) -> None:
        self.state, self.config, self.update, self.detail = state, config, {}, {}
        self.progress = state.get("progress", {})
        self._ticked = self.steady
        if self.steps_taken == 0:
            if self._recent:
                self._sources = self._recent.sources_of(state["messages"], self.harness.tools)
                self.transcript = self._sources.transcript
            else:
                self.transcript = Transcript(state["messages"])
            settled = {record["id"] for record in self.shown if record["state"] not in _OPEN}
            await self.setup.offload(self.note_seen, settled)
            if "task" in self.progress:
                await self.bind(self.progress["task"])
        steps = filter(None, [self.transcript.latest, self.transcript.last_to_wait])
        subjects = (step.subject(call) for step in steps for call in step.calls)
        if lacking := list(filter(self.lease.lacks, subjects)):
            await self.setup.offload(self.lease.load, *lacking)

    async def bind(self, task_id: str) -> None:
        """Take up a task, with the identity and the spending that it has had since it began."""
        task = await self.setup.offload(self._enter_task, task_id)
        parent = self.parent.meter if self.parent else None
        self.lease.meter = Meter(self.harness.budget, task.usage, task.extra, parent)
        if self.parent:
            self.lease.cancel = self.lease.cancel or self.parent.lease.cancel
        await self.act_for_requester()

    def _enter_task(self, task_id: str) -> TaskRecord:
        """Also read what the nodes will look up, since they must not block."""
        task, lease = self._load_task(task_id), self.lease
        writes, questions = lease.operations, lease.questions
        writes.load("id", [record["id"] for record in self.shown if record["task_id"] == task.id])
        if first := writes.of_task(task.undoes or task.id)[:1]:
            lease.frozen_calls.load("subject", [e.subject for e in writes.since(first[0].position)])
        writes.load("id", [question.subject for question in questions.with_objections()])
        questions.load("id", [self.progress.get("question", "")])
        return task

    def _load_task(self, task_id: str) -> TaskRecord:
        request = self.lease.request(task_id)
        identity = request.identity or Identity(self.lease.thread.tenant).record()
        return self.lease.enter_task(
            TaskRecord(
                thread_id=self.thread_id,
                id=task_id,
                goal=self.goal(task_id)[:2000],
                identity=identity,
                requesters=[identity["user"]],
                inputs=request.inputs or {},
                scope=request.scope,
                undoes=request.undoes,
                credentials=request.credentials,
                started_at=self.now,
            )
        )

    def goal(self, task_id: str) -> str:
        return "\n\n".join(step.head.text for step in self.transcript.goal(task_id))

    def advance(self, **changes: Any) -> None:
        merged = {k: v for k, v in {**self.progress, **changes}.items() if v is not None}
        if merged != self.progress:
            self.update["progress"] = self.progress = cast(Progress, merged)

    def set_status(self, status: Status, reason: str | None = None) -> None:
        self.update.update(status=status.value, reason=reason)

    def say(self, message: BaseMessage) -> None:
        said: list[BaseMessage] = self.update.setdefault("messages", [])
        if isinstance(message, ToolMessage):
            message = self.transcript.in_place(message)
        said.append(message)
        latest = self.transcript.latest
        if isinstance(message, ToolMessage) and latest and message.id not in self.transcript:
            # A message that came while the call was open moves behind its result.
            for step in self.transcript.steps[latest.number :]:
                said += [RemoveMessage(id=str(step.head.id)), step.head]
        self.transcript.add(message)
        if price := self.harness.prices.megabyte:
            self.meter.charge("storage", price * len(str(message.content).encode()) / 1e6)

    def show(self, entry: Entry, task_id: str | None = None) -> None:
        """Put a write into this branch's `operations`."""
        shown = entry.summary() | {"task_id": task_id or self.task.id}
        self.update.setdefault("operations", []).append(shown)
        if not entry.state.open:
            self.unseen.discard(entry.id)

    def tick(self) -> None:
        """Charge the time since the last tick."""
        now = self.steady
        seconds, self._ticked = max(now - self._ticked, 0), now
        if meter := self.lease.meter:
            meter.tick(seconds)
            if (price := self.harness.prices.second) and not self.parent:
                meter.charge("environment", price * seconds)
        if self.parent:
            self.parent.tick()

    async def watch(self) -> None:
        """A wait also ends when the task is out of time."""
        await super().watch()
        self.tick()
        self.meter.require()
