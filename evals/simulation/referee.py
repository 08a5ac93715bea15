"""The six promises, judged from what the service, the hooks and the people saw for themselves."""

from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from surefoot.core import Allow, Ask, Operation, Verdict, digest
from surefoot.journal import Journal

from .machines import Process
from .service import Service, Setup

MODEL_CALLS = 5
APPROVAL_EXPIRES = 3000
_MOST_STEPS = 200
_NO_WAIT = 1.001  # seconds within which a pass of the gate still counts as fresh


class Violation(BaseException):
    """A promise was broken. It is no Exception, so that no handler in the harness swallows it."""

    def __init__(self, promise: int, what: str) -> None:
        super().__init__(f"promise {promise}: {what}")
        self.promise = promise


def require(holds: object, promise: int, what: str) -> None:
    if not holds:
        raise Violation(promise, what)


class Ruling(NamedTuple):
    op: Operation
    verdict: Verdict | None
    at: float


@dataclass(eq=False)
class Visit:
    """One stream, and what has happened in it."""

    process: Process
    thread: str
    chunks: Generator[Any, None, None]
    first_step: int  # the thread's steps before it
    step_began: float = 0
    nodes: list[str] = field(default_factory=list)
    rulings: dict[str, Ruling] = field(default_factory=dict)
    sent: set[str] = field(default_factory=set)
    check_passed: bool = False
    asked: bool = False
    frozen: bool = False  # it has lost its lock, and may not know


@dataclass
class Consent:
    """A person's yes to what one question showed."""

    thread: str
    args: dict[str, Any]
    version: int
    expires_at: float
    to_repeat: bool
    spent_on: str | None = None


@dataclass
class Referee:
    journal: Journal
    service: Service
    setup: Setup
    consents: dict[str, Consent] = field(default_factory=dict)
    extensions: dict[str, str] = field(default_factory=dict)  # question id -> thread
    _requests: Counter[str] = field(default_factory=Counter)
    _model_calls: Counter[str] = field(default_factory=Counter)
    _proposed: Counter[str] = field(default_factory=Counter)  # on a thread's fullest branch
    _sent: dict[str, str] = field(default_factory=dict)  # operation id -> thread

    def request_made(self, thread: str) -> None:
        self._requests[thread] += 1

    def model_called(self, visit: Visit, writes_on_branch: int) -> None:
        thread = visit.thread
        self._proposed[thread] = max(self._proposed[thread], writes_on_branch)
        self._model_calls[thread] += 1
        budgets = self._requests[thread] + list(self.extensions.values()).count(thread)
        require(self._model_calls[thread] <= MODEL_CALLS * budgets, 5, "the budget was overspent")
        require(not self.open_writes(thread), 4, "the model was called while a write was open")

    def power_cut(self, thread: str) -> None:
        """Spending is not flushed, so a power cut can hand a budget back."""
        self._model_calls[thread] = 0

    def sending(self, visit: Visit, op: Operation) -> None:
        entry, ruling = self.journal.operation(op.id), visit.rulings.get(op.id)
        if entry is None or entry.args != op.args:
            raise Violation(6, "a write was sent with no record of it")
        if ruling is None or not isinstance(ruling.verdict, Allow | Ask):
            raise Violation(3, "a write was sent that the policy had not passed in this run")
        require((ruling.op.args, ruling.op.version) == (op.args, op.version), 3, "a stale pass")
        since = visit.step_began - _NO_WAIT if entry.sends == 1 else 0
        require(ruling.at >= since, 3, "the policy was not run again after a wait")
        if isinstance(ruling.verdict, Ask):
            self._spend_consent(visit.thread, op, since)
        require(
            self.open_writes(visit.thread) <= {op.id}, 4, "a write began while another was open"
        )
        visit.sent.add(op.id)
        self._sent[op.id] = visit.thread

    def _spend_consent(self, thread: str, op: Operation, now: float) -> None:
        wanted = (thread, op.args, op.version)
        given = [c for c in self.consents.values() if (c.thread, c.args, c.version) == wanted]
        if not any(consent.spent_on == op.id for consent in given):
            usable = [c for c in given if c.spent_on is None and now < c.expires_at]
            require(usable, 3, "a write that needs approval was sent without a valid one")
            min(usable, key=lambda consent: consent.expires_at).spent_on = op.id

    def stepped(self, visit: Visit, node: str, update: dict[str, Any]) -> None:
        visit.nodes.append(node)
        require(len(visit.nodes) < _MOST_STEPS, 5, "a run neither ends nor pauses")
        if update.get("status") == "succeeded":
            fresh = node == "verify" or visit.sent
            require(visit.check_passed or not fresh, 2, "succeeded, and the check had not passed")
            # The news comes once the result is saved, and by then a new owner may have written.
            settled = visit.frozen or not self.open_writes(visit.thread)
            require(settled, 2, "succeeded with a write open")

    def returned(self, visit: Visit) -> None:
        """A run has come to its own end."""
        thread = self.journal.thread(visit.thread)
        if thread is None or not visit.nodes:
            return
        require(thread.status.ended or thread.status.paused, 5, f"a run left off {thread.status}")
        require(thread.reason, 5, "a run gave no reason")
        require(visit.asked == thread.status.paused, 5, "a pause and its question do not match")
        events = self.journal.events(visit.thread, after=visit.first_step)
        require([event.node for event in events] == visit.nodes, 6, "a step has no record")
        named = {op["id"] for event in events for op in event.detail.get("operations", ())}
        kept = {i for i in visit.sent if (e := self.journal.operation(i)) and not e.state.void}
        require(kept <= named, 6, "no step tells of a write that was sent")

    def check_world(self) -> None:
        self._check_duplicates()
        for operation_id in self._sent:
            entry = self.journal.operation(operation_id)
            landed = any(effect.op.id == operation_id for effect in self.service.effects)
            if entry is None:
                raise Violation(6, "the record of a write was lost")
            require(landed or not entry.state.landed, 2, "a write that never landed counts as done")
            may_land = landed or operation_id in self.service.on_the_wire
            require(not (may_land and entry.state.void), 4, "a live write counts as not made")

    def _check_duplicates(self) -> None:
        effects, sameness = self.service.effects, self.setup.sameness
        require(len({e.op.id for e in effects}) == len(effects), 1, "one operation landed twice")
        repeats = [consent for consent in self.consents.values() if consent.to_repeat]
        if sameness != "repeatable":
            made = Counter(self._action(effect.thread, effect.op.args) for effect in effects)
            made.subtract(self._action(consent.thread, consent.args) for consent in repeats)
            require(max(made.values(), default=0) <= 1, 1, "an action was repeated unasked")
        if sameness != "key":
            made = Counter(effect.thread for effect in effects)
            made.subtract(consent.thread for consent in repeats)
            require(+made <= self._proposed, 1, "a replay or a fork wrote again unasked")

    def _action(self, thread: str, args: dict[str, Any]) -> str:
        return str(args["order"]) if self.setup.sameness == "key" else digest(thread, args)

    def open_writes(self, thread: str) -> set[str]:
        entries = (self.journal.operation(i) for i, owner in self._sent.items() if owner == thread)
        return {entry.id for entry in entries if entry and entry.state.open}
