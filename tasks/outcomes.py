"""Telling the model what became of a write, and the caller what became of the task."""

from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, ToolCall

from surefoot.context import ASKING, MARK, Outcome, late_result, new_id, result
from surefoot.core import OUTAGES, PAUSE_FOR, Status, shorten, to_text
from surefoot.journal import Entry
from surefoot.tools import BadArguments, freeze
from surefoot.writes import edited_args, log_write

from .results import write_result
from .run import Run

_MOST_WRITES_LISTED = 20
OVERTAKEN = "the user sent a new message first. Propose it again if it is still wanted."


class DeadEnd(NamedTuple):
    """The task cannot go on, and fails with this `reason`."""

    reason: str
    why: str


def pending_call(run: Run, entry: Entry) -> ToolCall | None:
    """The call on this branch that waits for `entry`. After a fork there may be none."""
    for call in run.transcript.open_calls():
        if run.transcript.subject(call) == entry.subject:
            return call if _as_proposed(run, call, entry) else None
    return None


def _as_proposed(run: Run, call: ToolCall, entry: Entry) -> bool:
    """False when `update_state` has since given the same call other arguments."""
    tool = run.harness.tools.get(call["name"])
    if (
        entry.id not in run.unseen
        or tool is None
        or edited_args(run.lease, entry.subject) is not None
    ):
        return True
    try:
        args = freeze(run.lease, tool, entry.subject, call["args"])
    except BadArguments:
        return False
    return tool.name == entry.tool and entry.args in (args, args.action)  # as version 1 stored it


def deliver(run: Run, call: ToolCall, entry: Entry) -> None:
    run.say(write_result(run, call, entry))
    run.show(entry)


def conclude(run: Run, entry: Entry) -> None:
    """Log where a write stands, and pass that on to the call that waits for it."""
    log_write(run, entry)
    if call := pending_call(run, entry):
        run.show(entry) if entry.state.open else deliver(run, call, entry)


def close_pending(run: Run, why: str) -> None:
    close_calls(run, run.transcript.open_calls(), why)


def close_calls(run: Run, calls: list[ToolCall], why: str, **noted: Any) -> None:
    """Give each call a result that is true: from the journal, or else "not started".

    A call whose write is open goes on waiting for it.
    """
    for call in calls:
        entry = run.lease.write_for(run.transcript.subject(call))
        if entry and entry.state.open and pending_call(run, entry):
            continue
        if entry and not entry.state.open:
            deliver(run, call, entry)
        elif call["name"] in ASKING and run.has_new_message:
            run.say(result(call, "The user's reply is the next message.", Outcome.OK))
        else:
            run.say(result(call, f"Not run: {why}", Outcome.SKIPPED, **noted))


def tell_late_results(run: Run) -> None:
    for call_id, step in list(run.transcript.untold.items()):
        call = next(call for call in step.calls if call["id"] == call_id)
        run.say(late_result(call, step.results[call_id]))


def end_reply(run: Run, trouble: str | None = None) -> str:
    """Go back to waiting, once the model has replied or `trouble` has kept it from doing so."""
    reply, transcript = run.progress["reply"], run.transcript
    run.advance(reply=None)
    if trouble:
        run.detail["error"] = trouble
        # Only an approver would still read the message before a waiting call ran.
        calls = transcript.unanswered() if reply["kind"] == "approval" else transcript.open_calls()
        close_calls(run, calls, OVERTAKEN)
    question = run.lease.question
    if not (question and reply["paused_as"] and run.lease.open_operations):
        return "interrupted"
    run.set_status(PAUSE_FOR[question.kind], reply["paused_as"])  # it has just been looked at
    return "needs_person"


def finish(run: Run, status: Status, reason: str, why: str = "") -> str:
    """End the task. No operation is open by now. A reply that fails ends only itself."""
    if run.replying:
        return end_reply(run, why or reason)
    run.lease.withdraw()
    if status in (Status.FAILED, Status.CANCELLED):
        not_run = [call["name"] for call in run.transcript.pending()]
        if reason not in OUTAGES:  # or they wait until the task is taken up again
            close_pending(run, "the task ended first.")
        tell_late_results(run)
        # Otherwise the last word could be the model's own "done".
        text = _report(run, f"The task ended as {status} ({reason}). {why}")
        text += f"\nNot finished: {', '.join(not_run)}" if not_run else ""
        run.say(AIMessage(text, id=new_id(), response_metadata={MARK: {"note": "report"}}))
        run.detail["error"] = why or reason
    run.set_status(status, reason)
    run.advance(ended=[status.value, reason], question=None, reply=None)
    return "ended"


def _report(run: Run, headline: str) -> str:
    entries = run.lease.operations.of_task(run.task.id)
    lines = [line for entry in entries for line in _lines_about(run, entry)]
    if (extra := len(lines) - _MOST_WRITES_LISTED) > 0:
        lines = [f"- {extra} earlier writes are in `operations`", *lines[extra:]]
    return "\n".join([headline.strip(), "Writes:" if lines else "Nothing was written.", *lines])


def _lines_about(run: Run, entry: Entry) -> list[str]:
    """A delegation is done once its sub-agent has ended, even if that wrote nothing."""
    tool, report = run.harness.tools.get(entry.tool), entry.receipt
    if not (tool and tool.delegates and isinstance(report, dict) and "writes" in report):
        return [_line(entry.tool, entry.args, entry.state)]
    below = [f"  {_line(each['tool'], each['args'], each['state'])}" for each in report["writes"]]
    ending = f"the sub-agent ended as {report['status']}" + ("" if below else ", and wrote nothing")
    return [_line(entry.tool, entry.args, ending), *below]


def _line(tool: str, args: Any, state: str) -> str:
    return f"- {tool} {shorten(to_text(args), 200)}: {state}"
