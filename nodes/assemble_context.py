"""Work out what is next, from the transcript and the journal alone.

Every path comes back here, so it is also where a crashed or edited thread goes on.
"""

from surefoot.context import note
from surefoot.core import OUTAGES, InputError, Status
from surefoot.tasks import (
    Run,
    begin_task,
    calls_due,
    cannot_join,
    finish,
    has_final_answer,
    join_task,
    mark_undone,
    meet_writes,
    review_progress,
    tell_late_results,
    unverified_reads,
)

_CANCELS = {
    "operation_abandoned": (Status.FAILED, "A person gave up on a write whose result is unknown."),
    "budget_stopped": (Status.CANCELLED, "Its budget ran out, and a person stopped it."),
    "approval_expired": (Status.FAILED, "The approval of a sub-agent's undo expired."),
    "superseded": (Status.CANCELLED, "A later request took its place."),
}


async def assemble_context(run: Run) -> str:
    ended = run.progress.get("ended")
    if "task" in run.progress and run.task.undoes:
        await mark_undone(run)
    if run.has_new_message and (ended or "task" not in run.progress):
        await begin_task(run)
    elif ended and ended[1] in OUTAGES:
        run.advance(ended=None)
        run.say(note("resumed", "The task was held up by an outage. Go on with it."))
    elif "task" not in run.progress:
        raise InputError("This thread has no message from the user. Send one.")
    elif ended and not run.lease.open_operations:
        run.lease.withdraw()
        run.set_status(Status(ended[0]), ended[1])
        return "ended"
    elif ended and ended[0] == Status.SUCCEEDED:
        run.advance(ended=None)  # its checks did not see the write that another branch left open
    if run.has_new_message and not run.lease.cancel and await cannot_join(run):
        run.lease.end_task("superseded")
    if run.lease.open_operations and run.has_new_message and not run.lease.cancel:
        # Left until after a cancel, it would start a new task, free of this one's scope.
        await join_task(run)
    if run.lease.open_operations and not run.replying:
        return "open_operation"
    if unverified_reads(run.transcript):
        return "to_check"
    if reason := run.lease.cancel:
        status, why = _CANCELS.get(reason, (Status.CANCELLED, ""))
        if not run.has_new_message:
            return finish(run, status, reason, why)
        run.lease.change_task(status=status, reason=reason)
        await begin_task(run)
    elif run.has_new_message:
        await join_task(run)
    return await _next_step(run)


async def _next_step(run: Run) -> str:
    await meet_writes(run)
    if run.lease.open_operations and not run.replying:  # a write has replaced a sub-agent's work
        return "open_operation"
    if calls_due(run):
        return "calls_waiting"
    tell_late_results(run)
    if has_final_answer(run.transcript):
        return "to_check"
    if dead_end := await review_progress(run):
        return finish(run, Status.FAILED, dead_end.reason, dead_end.why)
    return "ready"
