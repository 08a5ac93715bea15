"""One call through every phase, for a host that has no graph to take it from one to the next."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from surefoot.core import PAUSE_FOR, OperationState, Status, shorten
from surefoot.journal import WHOLE_READ, Entry, Question, QuestionState
from surefoot.sessions import Cancelled, MissingCredentials, Session, SessionOpener
from surefoot.tools import offload

from .gate import screen, still_passed
from .operations import log_write
from .outcomes import CallOutcome, Read, status_of
from .proposal import Conversation, Grounds, Known, Proposal, ProposedCall, Refusal
from .questions import NeedsAnswer, ask, blocked_subject, credentials_needed, use_answer
from .reading import read
from .reconciling import Reconciliation
from .screenings import log_decision
from .sending import write
from .verifying import confirm_read, read_back

_CANCELLED = Refusal(Grounds.FAILED, "Not run: the call was cancelled.")
_ENDS_AS = {"done": Status.SUCCEEDED, "cancelled": Status.CANCELLED}


class Guarded:
    """Each phase leaves a step record under the name of the node that would have run it."""

    def __init__(self, session: Session, conversation: Conversation) -> None:
        self._session, self._conversation = session, conversation
        self._started = session.steady

    async def call(self, call: ProposedCall) -> CallOutcome | Proposal:
        """Take a write to its end. A read is only passed, to be run with the thread unlocked."""
        session = self._session
        try:
            outcome = await self._phases(call)
        except MissingCredentials as missing:
            outcome = await self._wait("policy_gate", credentials_needed(session, missing))
        except Cancelled:
            outcome = await self.end("policy_gate", "interrupted", _CANCELLED)
        asked = outcome.id if isinstance(outcome, Question) else None
        own = (call.subject, blocked_subject(call.subject), f"credentials:{session.task.id}")
        for question in list(session.lease.open_questions.values()):
            if question.subject in own and question.id != asked:
                session.lease.change_question(question, state=QuestionState.WITHDRAWN)
        return outcome

    async def _phases(self, call: ProposedCall) -> CallOutcome | Proposal:
        session, tool = self._session, self._session.setup.tools.get(call.name)
        before = session.lease.write_for(call.subject)
        if before and before.state.open:
            return await self._finish(before)
        is_new = before is None or before.state == OperationState.NOT_SENT
        if tool and tool.writes and is_new and (waiting := await self.settle_others()):
            return waiting  # no write starts while another is unknown
        while True:
            decision = await screen(session, call)
            log_decision(session, call, decision)
            if isinstance(decision, Known | Refusal):
                return await self.end("policy_gate", "answered", decision)
            if session.lease.cancel:
                raise Cancelled
            if isinstance(decision, NeedsAnswer):
                return await self._wait("policy_gate", decision)
            if not decision.tool.writes:
                use_answer(session.lease, decision.approval)
                await self._step("policy_gate", "passed")
                return decision
            await self._step("policy_gate", "passed")
            passed = await still_passed(session, [decision])
            sent = await write(session, passed[0]) if passed else None
            if isinstance(sent, Refusal):
                return await self.end("execute", "observed", sent)
            if sent:
                log_write(session, sent)
                if not sent.state.open:
                    return await self.end("execute", "observed", Known(sent))
                await self._step("execute", "unknown" if sent.state.unsettled else "to_check")
                return await self._finish(sent)
            await self._step("execute", "stale")
            await session.watch()

    async def _finish(self, entry: Entry) -> CallOutcome:
        """Reconcile an open write, and read it back."""
        session = self._session
        if entry.state.unsettled or session.lease.questions_about(entry.id):
            reconciliation = Reconciliation(session, entry, self._conversation)
            log_write(session, entry := await reconciliation.settle())
            if entry.state.unsettled:
                return await self._wait("reconcile", await reconciliation.question())
            if not entry.state.open:
                return await self.end("reconcile", "settled", Known(entry))
            await self._step("reconcile", "to_check")
        if isinstance(checked := await read_back(session, entry), NeedsAnswer):
            return await self._wait("verify", checked)
        log_write(session, checked)
        return await self.end("verify", "checked", Known(checked))

    async def settle_others(self) -> Question | None:
        """Finish the thread's open writes, each for its own requester. Returns one that waits."""
        session, own = self._session, self._session.lease.task
        for entry in list(session.lease.open_operations.values()):
            task = await offload(session.setup.journal.task, entry.thread_id, entry.task_id)
            assert task
            await session.take_up(task)
            try:
                result = await self._finish(entry)
            except MissingCredentials as missing:
                result = await self._wait("reconcile", credentials_needed(session, missing))
            if own:
                await session.take_up(own)
            if isinstance(result, Question):
                return result
        return None

    async def end_cancelled(self) -> None:
        """End the cancelled calls that have sent nothing, since their callers may never be back."""
        lease, task_of = self._session.lease, self._session.setup.journal.task
        for question in lease.questions.live():
            task = await offload(task_of, question.thread_id, question.task_id)
            if task and task.cancel and question.subject not in lease.operations:
                await offload(lease.enter_task, task)
                lease.change_question(question, state=QuestionState.WITHDRAWN)
                await self.end("policy_gate", "interrupted", _CANCELLED)

    async def read(self, passed: Proposal) -> Read:
        """It saves nothing, so the session may have ended. `end_read` records it."""
        session = self._session
        try:
            got = await read(session, passed)
        except Cancelled:
            got = _CANCELLED
        tool, outcome = passed.tool.name, "error" if isinstance(got, Refusal) else "ok"
        session.log("results", {"tool": tool, "outcome": outcome, "result": shorten(got.text, 200)})
        session.detail[WHOLE_READ] = {"tool": tool, "args": passed.args, "text": got.text}
        if isinstance(got, Refusal) or not passed.tool.verify:
            return Read(passed, got)
        return Read(passed, got, await confirm_read(session, passed, got.result.data))

    async def end_read(self, outcome: Read, locked: Callable[[], SessionOpener[Any]]) -> None:
        """The thread is locked again only if someone else has used it during the read."""
        session, detail = self._session, self._session.detail
        step = "execute", "observed", *_ending(outcome), self._started
        # The thread was left in the name of whichever call waits.
        session.lease.thread = replace(session.lease.thread, task_id=session.task.id)
        event = session.log_step(*step)
        show_what_waits(session)
        if await session.setup.offload(session.lease.append):
            await session.announce(event)
            return
        async with locked() as after:
            after.detail = detail
            after.lease.set_task(session.task)
            await after.end_step(*step)
            show_what_waits(after)

    async def _step(
        self, node: str, trigger: str, status: Status = Status.RUNNING, reason: str | None = None
    ) -> None:
        await self._session.end_step(node, trigger, status, reason, self._started)
        self._started = self._session.steady

    async def _wait(self, node: str, need: NeedsAnswer) -> Question:
        question, lease = ask(self._session, need, then=node), self._session.lease
        for earlier in lease.questions_about(need.subject):  # such as a wait whose time is up
            if earlier.id in lease.open_questions and earlier.id != question.id:
                lease.change_question(earlier, state=QuestionState.WITHDRAWN)
        await self._step(node, "needs_person", PAUSE_FOR[need.kind], need.code)
        return question

    async def end(self, node: str, trigger: str, outcome: CallOutcome) -> CallOutcome:
        await self._step(node, trigger, *_ending(outcome))
        return outcome


def _ending(outcome: CallOutcome) -> tuple[Status, str]:
    reason = "cancelled" if outcome is _CANCELLED else status_of(outcome)
    return _ENDS_AS.get(reason, Status.FAILED), reason


def show_what_waits(session: Session) -> None:
    """Close the questions that have lost their point, and pause the thread for any that is left."""
    lease = session.lease
    for question in list(lease.open_questions.values()):
        write = lease.operations.get(question.subject)
        # A call that waits for another thread's write is its caller's to make again.
        lapsed = (
            question.kind == "service" and not write and session.now >= (lease.thread.look_at or 0)
        )
        if lapsed or (write and not write.state.open):
            lease.change_question(question, state=QuestionState.WITHDRAWN)
        elif question.overdue(session.clocks):
            lease.change_question(question, state=QuestionState.EXPIRED)
    asked = {question.subject for question in lease.open_questions.values()}
    writes = lease.open_operations.values()
    if any(asked.isdisjoint([each.id, f"credentials:{each.task_id}"]) for each in writes):
        # Its call was cut short or answered. However another call has ended, a sweep must come.
        lease.thread = replace(lease.thread, status=Status.READY, reason=None)
    elif waiting := lease.question:
        status, task_id = PAUSE_FOR[waiting.kind], waiting.task_id
        if (lease.thread.status, lease.thread.task_id) != (status, task_id):
            lease.thread = replace(lease.thread, status=status, reason=None, task_id=task_id)
    elif not lease.thread.status.ended:
        lease.thread = replace(lease.thread, status=Status.ANSWERED, reason="up_to_the_caller")
