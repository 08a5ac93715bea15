"""Check the outside world: after a write, after a suspect read, and before claiming success."""

from surefoot.core import OperationState
from surefoot.tasks import (
    Run,
    conclude,
    has_final_answer,
    pause_for,
    run_checks,
    unverified_reads,
    verify_read,
)
from surefoot.writes import NeedsAnswer, read_back, unused_answer


async def verify(run: Run) -> str:
    for entry in () if run.replying else run.lease.open_operations.values():
        # A person may have answered while the run was stopped between two steps.
        if entry.state != OperationState.ACCEPTED or unused_answer(run.lease, entry.id):
            return "interrupted"
        if isinstance(checked := await read_back(run, entry), NeedsAnswer):
            return pause_for(run, checked, then="reconcile")
        conclude(run, checked)
        return "checked"
    if reads := unverified_reads(run.transcript):
        for call, message in reads:
            await verify_read(run, call, message)
        return "checked"
    if run.lease.cancel or run.replying or not has_final_answer(run.transcript):
        return "interrupted"
    return await run_checks(run)
