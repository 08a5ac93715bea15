"""Taking a task's writes back, newest first. Each undo is proposed like any other write."""

from surefoot.core import OperationState, Status, shorten
from surefoot.journal import Entry

from ..outcomes import finish
from ..run import Run
from ..sending import record
from .workflow import ToolUse, propose_calls, propose_text


async def propose_undo(run: Run) -> str:
    """It keeps no state of its own, so it goes on from wherever a crash left it."""
    tried = {
        call["args"].get("operation"): message
        for step in run.transcript.this_turn()
        for call, message in step.answered()
    }
    left: list[tuple[Entry, str]] = []
    entries = list(run.lease.operations.values())
    taken_back = {
        e.args.get("operation") for e in entries if _is_undo(run, e) and e.state == "done"
    }
    for entry in reversed(entries):
        if entry.task_id != run.task.undoes or entry.state.void or entry.state == "undone":
            continue
        tool = run.harness.tools.get(entry.tool)
        if entry.id in taken_back:
            run.show(await record(run, entry, state=OperationState.UNDONE), task_id=entry.task_id)
        elif not entry.state.landed:
            left.append((entry, "nobody knows whether it took effect"))
        elif tool is None or tool.undo is None:
            left.append((entry, "its tool declares no undo="))
        elif entry.id in tried:
            left.append((entry, shorten(str(tried[entry.id].text), 300)))
        else:
            return propose_calls(run, [ToolUse(tool.undo.name, {"operation": entry.id})])
    run.update["evidence"] = [
        {"check": f"undo {entry.tool}", "result": "failed", "gap": why, "operation": entry.id}
        for entry, why in left
    ]
    if left:
        listed = "\n".join(f"- {entry.tool} ({entry.id}): {why}" for entry, why in left)
        return finish(run, Status.FAILED, "undo_incomplete", f"These were not undone:\n{listed}")
    propose_text(run, "Every write of the task has been undone.")
    return finish(run, Status.ANSWERED, "undone")


def _is_undo(run: Run, entry: Entry) -> bool:
    tool = run.harness.tools.get(entry.tool)
    return tool is not None and tool.compensates
