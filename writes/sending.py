"""Sending a write that the gate has passed: the intent goes to disk, and only then the call out."""

import logging
import time
from concurrent.futures import Future
from functools import partial
from typing import Any

from surefoot.core import (
    NotSent,
    Operation,
    OperationState,
    Rejected,
    StorageError,
    ThreadBusy,
    signals_deferred,
)
from surefoot.journal import Entry
from surefoot.sessions import Cancelled, Postponed, Session, report, wait_for_turn
from surefoot.tools import (
    Call,
    Tool,
    backoff,
    frozen_args,
    in_background,
    offload,
    retry_after,
)

from .gate import FRESH_SECONDS, still_passed
from .limits import charges_of
from .operations import ended_now, operation, received, record
from .proposal import Grounds, Proposal, Refusal
from .repeats import business_key, overtaken

log = logging.getLogger("surefoot")

# A write that is about to return is worth waiting for, even after a cancel.
_CANCEL_GRACE_SECONDS = 1.5


async def write(session: Session, passed: Proposal) -> Entry | Refusal | None:
    """Journal the write and send it once. None if it has to meet the gate again first."""
    setup, lease, tool = session.setup, session.lease, passed.tool
    try:
        before = session.steady
        await wait_for_turn(session, tool.service)
        if session.steady - before > FRESH_SECONDS and not await still_passed(session, [passed]):
            return None
    except NotSent as broken:
        session.tries[passed.id] = session.tries.get(passed.id, 0) + 1
        if await _backed_off(session, passed, broken):
            return None
        return Refusal(Grounds.FAILED, f"Not sent: {broken}")
    if lease.meter and not lease.write_for(passed.subject, passed.id):
        lease.meter.reserve(tool_calls=1, cost=tool.cost, tool_cost=tool.cost)
    entry, declared = _intent(session, passed), setup.declaration_of(tool)
    root, charges = session.root.thread_id, charges_of(session, tool, passed.args, entry.concerns)
    if not await setup.offload(lease.begin, entry, passed.approval, declared, root, charges):
        return None
    if await overtaken(session, passed):
        why = "another thread began the same action at the same time"
        await record(session, entry, state=OperationState.NOT_SENT, note=why)
        return None
    entry, error = await send(session, tool, entry)
    never_left = entry.state == OperationState.NOT_SENT
    return None if error and never_left and await _backed_off(session, passed, error) else entry


async def _backed_off(session: Session, passed: Proposal, error: BaseException) -> bool:
    """Wait to try a write that never left. Like any write after a wait, it passes the gate anew."""
    if (delay := backoff(session.tries[passed.id], error)) is None:
        return False
    session.log("retries", {"service": passed.tool.service.name, "error": session.describe(error)})
    await session.commit()
    await session.sleep(delay)
    return True


def _intent(session: Session, passed: Proposal) -> Entry:
    tool, now = passed.tool, session.now
    return Entry(
        id=passed.id,
        thread_id=session.thread_id,
        task_id=session.task.id,
        position=session.lease.thread.steps,
        subject=passed.subject,
        tool=tool.name,
        args=dict(passed.args),
        digest=passed.digest,
        business_key=business_key(session, passed),
        occurrence=passed.occurrence,
        identity=session.identity.record(),
        version=passed.version,
        concerns=[concern.reason for concern in passed.concerns],
        approval_id=passed.approval.id if passed.approval else None,
        created_at=now,
        created_clocks=session.clocks,
        dedupes_until=None if tool.dedupes_for is None else now + tool.dedupes_for,
    )


async def send(session: Session, tool: Tool, entry: Entry) -> tuple[Entry, BaseException | None]:
    """Call the tool for an entry whose intent is on disk. Returns the entry and any error."""
    if not session.lease.surely_held:
        await session.commit()
    session.tries[entry.id] = session.tries.get(entry.id, 0) + 1
    op, args = operation(session, entry), frozen_args(session.lease, tool, entry)
    call, failure = None, None
    try:
        if tool.built_in:
            receipt = await session.call_built_in(tool, args, op)
        else:
            with signals_deferred():
                call = session.start(tool, args, op, entry.subject.partition(":")[2])
                # Until the outcome is on disk, so that a torn-down session loses no receipt.
                session.cleanups[entry.id] = partial(_await_late, session, tool, entry, call, op)
            receipt = await call.result(tool.timeout, _CancelWatch(session, op))
    except (Exception, SystemExit) as error:
        if tool.built_in and isinstance(error, Postponed | StorageError | ThreadBusy):
            raise
        failure, changes = error, _failed(session, error, entry)
    else:
        changes = received(session, tool, receipt, "reply" if entry.sends == 1 else "resend")
    its_own = call is None or (call.future.done() and call.future.exception() is failure)
    if failure is None or its_own:
        changes |= ended_now(session)
    else:
        await offload(session.cleanups.pop(entry.id))  # we gave up on it, and it runs on
    entry = await record(session, entry, **changes)
    session.cleanups.pop(entry.id, None)
    if not isinstance(failure, Cancelled):
        failed = failure is not None and not isinstance(failure, Rejected)
        asked_wait = retry_after(failure) if failure else 0
        await report(session, tool.service, failed=failed, asked_wait=asked_wait)
    return entry, failure


def _failed(session: Session, error: BaseException, entry: Entry) -> dict[str, Any]:
    note = session.describe(error)
    # A definite "no" to a resend says nothing about the sends before it.
    if entry.sends > 1 or not isinstance(error, Rejected | NotSent):
        return {"state": OperationState.UNKNOWN, "note": note}
    state = OperationState.REJECTED if isinstance(error, Rejected) else OperationState.NOT_SENT
    return {"state": state, "note": note.partition(": ")[2], "settled_by": "reply"}


def _await_late(session: Session, tool: Tool, entry: Entry, call: Call, op: Operation) -> None:
    """A call that was given up on may still land. It counts as being sent until it returns."""
    op.cancelled.set()
    end = session.setup.journal.hold_send(entry)

    def finish(future: Future[Any]) -> None:
        if (error := future.exception()) is None:
            outcome = received(session, tool, future.result(), "late_reply")
        elif not (outcome := _failed(session, error, entry))["state"].void:
            outcome = {}
        try:
            end(ended_now(session), **outcome)
        except StorageError as trouble:
            log.warning("The late outcome of %s is left to reconcile: %s", entry.id, trouble)

    if call.future.done():
        finish(call.future)
    else:
        call.future.add_done_callback(lambda future: in_background(partial(finish, future)))


class _CancelWatch:
    def __init__(self, session: Session, op: Operation) -> None:
        self._session, self._op = session, op
        self._since: float | None = None

    async def __call__(self) -> None:
        if self._since is None and await self._session.cancel_requested():
            self._since = time.monotonic()
            self._op.cancelled.set()
        if self._since is not None and time.monotonic() - self._since > _CANCEL_GRACE_SECONDS:
            raise Cancelled("the task was cancelled while this write was being sent")
