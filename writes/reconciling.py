"""Finding out what became of a write whose result is unknown, or having a person say."""

import time
from enum import Enum, auto
from math import inf
from typing import Any

from surefoot.core import ANSWERS, NotSent, OperationState, Rejected, least_elapsed, most_elapsed
from surefoot.journal import Entry, Question
from surefoot.sessions import HookFailed, Session, report, wait_for_turn
from surefoot.tools import Tool, as_found, frozen_args, misfit, offload, retry_after, taking

from .gate import objection_to_resend
from .limits import charges_of
from .operations import ended_now, operation, received, record
from .proposal import Conversation
from .questions import NeedsAnswer, in_doubt, unknown_result, unused_answer, use_answer
from .sending import send
from .summaries import with_summary

# The wait before each round of looking and resending. The last round only looks.
ROUNDS = (0, 0.1, 0.2, 0.4, 0.8, 1.5)
# The longest that a session waits for `settles_within`. Past that it asks, and is continued later.
PATIENCE = 15


class Lookup(Enum):
    NO_ANSWER = auto()
    EMPTY = auto()
    ABSENT = auto()  # empty, and late enough to prove that nothing landed


class Reconciliation:
    """One attempt to settle one write. `entry` is always the latest that is known of it."""

    def __init__(self, session: Session, entry: Entry, conversation: Conversation) -> None:
        self.session, self.entry, self._conversation = session, entry, conversation
        self._tool = session.setup.tools.get(entry.tool)
        self._lookup_hung = False
        self._held_back: str | None = None  # why the gate let no resend go

    async def settle(self) -> Entry:
        """Follow a person's answer if there is one. Then look the write up, or resend it safely."""
        self.entry = await offload(self.session.lease.reread, self.entry)
        if self.entry.state.open and (question := unused_answer(self.session.lease, self.entry.id)):
            await self.obey(question)
        if self._tool:
            await self._look_and_resend(self._tool)
        return self.entry

    async def obey(self, question: Question) -> None:
        session, answer = self.session, question.answer
        if answer["type"] == "not_applied":
            session.require_credentials()  # first, so that the answer is kept for one that has them
        if answer["type"] in ("not_applied", "reject") and self._tool and self._unsettled:
            await self._look(self._tool)
        use_answer(session.lease, question)
        if (
            not self.entry.state.open
            or not in_doubt(self.entry).items() <= question.binding.items()
        ):
            return  # more has become known since the question was asked
        if answer["type"] == "applied":
            receipt = answer.get("receipt", self.entry.receipt)
            await self._close(OperationState.DONE, "person", receipt=receipt, note=None)
        elif answer["type"] == "reject":
            why = "a person found that it did not take effect. Do not send it again."
            note = f"{why} {answer.get('message', '')}".strip()
            await self._close(OperationState.REJECTED, "person", note=note)
        elif answer["type"] == "abandon":
            session.lease.end_task("operation_abandoned")
            await self._close(OperationState.ABANDONED, "person")
        else:
            await self._send_afresh("person")

    @property
    def _unsettled(self) -> bool:
        return self.entry.state.unsettled

    async def _record(self, **changes: Any) -> None:
        self.entry = await record(self.session, self.entry, **changes)

    async def _close(self, state: OperationState, settled_by: str, **changes: Any) -> None:
        await self._record(state=state, settled_by=settled_by, **changes)

    async def _look_and_resend(self, tool: Tool) -> None:
        session = self.session
        asked_wait = 0.0  # before the next resend. Past PATIENCE there is none in this session
        for number, delay in enumerate(ROUNDS, start=1):
            if not self._unsettled:
                return
            may_resend = asked_wait <= PATIENCE and self._dedupes(tool)
            may_resend = may_resend and not session.missing_credentials
            if number > 1:
                delay = max(delay, asked_wait if may_resend else self._until_settled(tool))
            await session.sleep(delay, watching=False)
            in_flight = await self._refresh()
            found = await self._look(tool) if self._unsettled else Lookup.NO_ANSWER
            last = number == len(ROUNDS)
            if last or not self._unsettled or misfit(session.lease, tool, self.entry):
                return
            absent = found is Lookup.ABSENT and not in_flight
            if absent and (why := self._conversation.overtaken(self.entry)):
                await self._close(OperationState.NOT_SENT, "lookup", note=why)
            elif absent:
                await self._send_afresh("lookup")
            elif may_resend:
                asked_wait = await self._resend_same_key(tool)
            elif not (self._can_look(tool) or in_flight):
                return

    async def _refresh(self) -> bool:
        """Read the entry again, and say whether a send of it may still be running."""
        session = self.session
        # In this order: a late send records its end before it lets go of its lock.
        in_flight = await offload(session.setup.journal.in_flight, self.entry)
        entry = self.entry = await offload(session.lease.reread, self.entry)
        if in_flight or not self._unsettled:
            return in_flight
        if entry.ended_at is None:  # its process died at some time before now
            note = entry.note or "the process stopped during the call"
            await self._record(state=OperationState.UNKNOWN, note=note, **ended_now(session))
        elif least_elapsed(entry.ended_clocks, session.clocks) is None:
            # It ended on another machine, or before a reboot, so this one starts its own count.
            await self._record(ended_clocks=entry.ended_clocks | session.clocks)
        return False

    def _dedupes(self, tool: Tool) -> bool:
        """Whether the service will still know the write's idempotency key when a resend arrives."""
        entry = self.entry
        if entry.dedupes_until is None or tool.dedupes_for is None:
            return False
        kept_for = min(entry.dedupes_until - entry.created_at, tool.dedupes_for)
        age = most_elapsed(entry.created_clocks, self.session.clocks, wall=entry.created_at)
        return 0 <= age < kept_for - tool.timeout  # below 0, the only clock has been set back

    def _left_to_settle(self, tool: Tool) -> float:
        """How long it is until an empty lookup proves that the write never landed."""
        if tool.settles_within is None or self.entry.ended_at is None:
            return inf
        waited = least_elapsed(self.entry.ended_clocks, self.session.clocks)
        return tool.settles_within - (waited or 0)

    def _until_settled(self, tool: Tool) -> float:
        left = self._left_to_settle(tool)
        return left + 0.001 if left <= PATIENCE and self._can_look(tool) else 0

    def _can_look(self, tool: Tool) -> bool:
        """A lookup that failed quickly is tried again. One that hung is left for the next time."""
        if self.session.missing_credentials:  # a service may answer a stranger with "not found"
            return False
        return tool.lookup is not None and not self._lookup_hung

    async def _look(self, tool: Tool) -> Lookup:
        if not (tool.lookup and self._can_look(tool)):
            return Lookup.NO_ANSWER
        session, lookup = self.session, taking(tool.lookup, as_found)
        late_enough, started = self._left_to_settle(tool) <= 0, time.monotonic()
        try:
            receipt = await session.hook(lookup, operation(session, self.entry), tool.timeout)
        except HookFailed as failure:
            session.log("reconciliation", {"error": str(failure)})
            self._lookup_hung = time.monotonic() - started >= min(tool.timeout, PATIENCE)
            return Lookup.NO_ANSWER
        session.log("reconciliation", {"found": bool(receipt)})
        if receipt:
            await report(session, tool.service, failed=False)  # only the reply was lost
            await self._record(**received(session, tool, receipt, "lookup"))
        return Lookup.ABSENT if late_enough and not receipt else Lookup.EMPTY

    async def _objection(self, tool: Tool, *, recheck: bool) -> str | None:
        session, entry = self.session, self.entry
        own_task = await offload(session.setup.journal.task, entry.thread_id, entry.task_id)
        if await session.cancel_requested() or (own_task and own_task.cancel):  # as after a fork
            return "the task was cancelled"
        if not recheck:
            return None
        return await objection_to_resend(session, tool, entry, self._conversation)

    async def _resend_same_key(self, tool: Tool) -> float:
        """Resend to a service that dedupes, and say how long it is until another could help."""
        session, entry = self.session, self.entry
        waited = most_elapsed(
            entry.ended_clocks, session.clocks, wall=entry.ended_at or session.now
        )
        after_a_pause = entry.id not in session.tries or waited > PATIENCE
        if objection := await self._objection(tool, recheck=after_a_pause):
            self._held_back = f"It was not sent again: {objection}"
            await self._record(note=self._held_back)
            return inf
        error = await self._resend(tool, may_have_landed=True)
        return inf if isinstance(error, Rejected) else retry_after(error) if error else 0

    async def _send_afresh(self, proof: str) -> None:
        """Send a write that is known not to have landed, or close it if it may no longer go."""
        tool = self._tool
        objection = await self._objection(tool, recheck=True) if tool else "no such tool"
        if objection or tool is None:
            await self._close(OperationState.NOT_SENT, proof, note=objection)
        elif isinstance(error := await self._resend(tool, may_have_landed=False), Rejected):
            # The "no" could be to a duplicate, if the proof was wrong after all.
            found = await self._look(tool)
            if self._unsettled and not (tool.lookup and found is Lookup.NO_ANSWER):
                why = self.session.describe(error).partition(": ")[2]
                await self._close(OperationState.REJECTED, proof, note=why)

    async def _resend(self, tool: Tool, *, may_have_landed: bool) -> BaseException | None:
        session, entry = self.session, self.entry
        try:
            await wait_for_turn(session, tool.service, watching=False)
        except NotSent as broken:
            return broken
        if may_have_landed and not self._dedupes(tool):  # hooks and rate limits take time
            return None
        charges = charges_of(session, tool, frozen_args(session.lease, tool, entry), entry.concerns)
        claimed = await offload(session.lease.begin_again, entry, charges, session.clocks)
        if claimed is None:  # an earlier send has just ended, or another write took the room
            self.entry = await offload(session.lease.reread, entry)
            return None
        session.log("reconciliation", {"send": claimed.sends})
        self.entry, error = await send(session, tool, claimed)
        return error

    async def question(self) -> NeedsAnswer:
        """What a person is asked about a write that is still unknown."""
        session, entry, tool = self.session, self.entry, self._tool
        why = self._why_stuck(tool) if tool else "The agent no longer has this tool."
        reason = f"{entry.tool} may or may not have taken effect. {why}"
        offered = list(ANSWERS["unknown_result"])
        if not (tool and self._could_learn_more(tool)):
            offered.remove("recheck")
        need = unknown_result(entry, "write_unconfirmed", reason, allowed=offered)
        return await with_summary(session, need, operation(session, entry))

    def _could_learn_more(self, tool: Tool) -> bool:
        can_resend = self._dedupes(tool) and not self.session.lease.cancel
        return self.entry.ended_at is None or bool(tool.lookup) or tool.delegates or can_resend

    def _why_stuck(self, tool: Tool) -> str:
        if self.entry.ended_at is None:
            why = "The call has not returned yet."
        elif (missing := self.session.missing_credentials) and (tool.lookup or self._dedupes(tool)):
            why = str(missing)
        elif problem := misfit(self.session.lease, tool, self.entry):
            why = f"It cannot be sent again, since {problem.rstrip('.')}."
        elif self._held_back:
            why = f"{self._held_back.rstrip('.')}."
        elif tool.lookup and not self._can_look(tool):
            why = "The lookup gave no answer in time."
        elif tool.lookup:
            why = "Looking for it has neither found it nor ruled it out."
        elif tool.dedupes_for is None:
            why = "No clear answer came back, and only a person can look it up in the service."
        elif self._dedupes(tool):
            why = "Asking the service again brought no clear answer either."
        else:
            why = "By now the service would not recognise a repeat, so it was not sent again."
        if 0 < self._left_to_settle(tool) < inf:
            why += (
                f" It can still land, up to {tool.settles_within:g} s after it was sent, so until "
                "then not finding it is no sign that it was lost."
            )
        return why
