"""Sending a journaled write once, and recording what came of it."""

import time
from concurrent.futures import Future
from functools import partial
from typing import Any

from surefoot.core import (
    MAX_TEXT,
    Identity,
    NotSent,
    Operation,
    OperationState,
    Rejected,
    shorten,
    to_text,
)
from surefoot.journal import Entry, Question, QuestionState
from surefoot.tools import Call, Output, Tool, in_background, offload

from .dispatch import call_built_in, report, start
from .questions import Suspended
from .run import Cancelled, Run

# A write that is about to return is worth waiting for, even after a cancel.
_CANCEL_GRACE_SECONDS = 1.5


def operation(run: Run, entry: Entry) -> Operation:
    """The entry as its tool and hooks see it."""
    tool = run.harness.tools.get(entry.tool)
    args = tool.arguments.plain(entry.args) if tool else dict(entry.args)
    return as_undo(
        run,
        tool,
        Operation(
            id=entry.id,
            tool=entry.tool,
            args=args,
            identity=Identity(**entry.identity).narrowed_to(run.identity),
            version=entry.version,
            receipt=run.clean(entry.receipt),
            state=entry.state,
        ),
    )


def as_undo(run: Run, tool: Tool | None, op: Operation) -> Operation:
    """An undo is given the arguments of the write that it takes back, and at first its receipt."""
    if tool is None or not tool.compensates:
        return op
    original = operation(run, run.lease.operations[op.args["operation"]])
    receipt = original.receipt if op.receipt is None else op.receipt
    return Operation(**{**vars(op), "args": original.args, "receipt": receipt, "undoes": original})


async def record(run: Run, entry: Entry, **changes: Any) -> Entry:
    """Change an open entry, unless a late receipt has got there first."""
    while True:
        if changed := await offload(run.lease.change, entry, **changes):
            return changed
        before, entry = entry.state, await offload(run.lease.reread, entry)
        if entry.state != before:
            return entry


def received(run: Run, tool: Tool, receipt: Any, settled_by: str) -> dict[str, Any]:
    """The fields of an entry whose write has landed."""
    if isinstance(receipt, Output):
        receipt = receipt.value
    receipt = run.clean(receipt)
    if len(text := to_text(receipt)) > MAX_TEXT:
        receipt = shorten(text, MAX_TEXT)
    state = OperationState.ACCEPTED if tool.verify else OperationState.DONE
    return {"state": state, "receipt": receipt, "note": None, "settled_by": settled_by}


def use_answer(run: Run, question: Question | None) -> None:
    """A decision is spent in the same transaction as whatever it allows."""
    if question:
        run.lease.change_question(question, state=QuestionState.USED)


async def send(run: Run, tool: Tool, entry: Entry) -> tuple[Entry, BaseException | None]:
    """Call the tool for an entry whose intent is on disk. Returns the entry and any error."""
    run.tries[entry.id] = run.tries.get(entry.id, 0) + 1
    op = operation(run, entry)
    call = None
    try:
        if tool.built_in:
            receipt = await call_built_in(run, tool, entry.args, op)
        else:
            call = start(run, tool, entry.args, op, entry.subject.rpartition(":")[2])
            watch_late = partial(_await_late, run, tool, entry, call, op)
            run.cleanups[entry.id] = watch_late
            receipt = await call.result(tool.timeout, _CancelWatch(run, op))
    except Suspended:
        raise
    except (Exception, SystemExit) as error:
        failure = error
    else:
        run.cleanups.pop(entry.id, None)
        await report(run, tool.service, failed=False)
        if isinstance(receipt, Output):
            run.memo[f"artifact of {entry.id}"] = receipt.artifact
        changes = received(run, tool, receipt, "reply" if entry.sends == 1 else "resend")
        return await record(run, entry, ended_at=run.now, **changes), None
    if not isinstance(failure, Cancelled):
        await report(run, tool.service, failed=not isinstance(failure, Rejected))
    changes = _failed(run, failure, entry)
    if call and not (call.future.done() and call.future.exception() is failure):
        entry = await record(run, entry, **changes)
        await offload(run.cleanups.pop(entry.id))
        return entry, failure
    run.cleanups.pop(entry.id, None)
    return await record(run, entry, ended_at=run.now, **changes), failure


def _failed(run: Run, error: BaseException, entry: Entry) -> dict[str, Any]:
    # A definite "no" to a resend says nothing about the sends before it.
    if entry.sends > 1 or not isinstance(error, Rejected | NotSent):
        return {"state": OperationState.UNKNOWN, "note": run.describe(error)}
    state = OperationState.REJECTED if isinstance(error, Rejected) else OperationState.NOT_SENT
    return {"state": state, "note": run.describe(error).partition(": ")[2], "settled_by": "reply"}


def _await_late(run: Run, tool: Tool, entry: Entry, call: Call, op: Operation) -> None:
    """A call that was given up on may still land. It counts as being sent until it returns."""
    op.cancelled.set()
    end = run.harness.journal.hold_send(entry)

    def finish(future: Future[Any]) -> None:
        if error := future.exception():
            outcome = _failed(run, error, entry)
            end(run.now, **(outcome if outcome["state"].void else {}))
        else:
            end(run.now, **received(run, tool, future.result(), "late_reply"))

    call.future.add_done_callback(lambda future: in_background(partial(finish, future)))


class _CancelWatch:
    def __init__(self, run: Run, op: Operation) -> None:
        self._run, self._op = run, op
        self._since: float | None = None

    async def __call__(self) -> None:
        if self._since is None and await self._run.cancel_requested():
            self._since = time.monotonic()
            self._op.cancelled.set()
        if self._since is not None and time.monotonic() - self._since > _CANCEL_GRACE_SECONDS:
            raise Cancelled("the task was cancelled while this write was being sent")
