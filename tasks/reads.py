"""Running a reply's reads side by side, and giving the model their results."""

from functools import partial

from langchain_core.messages import ToolCall, ToolMessage

from surefoot.context import Transcript, Trust, mark, text_of, value_of
from surefoot.core import Failed, Finding, OverBudget, shorten
from surefoot.sessions import Cancelled, Postponed
from surefoot.tools import side_by_side
from surefoot.writes import Proposal, confirm_read, read, read_call, use_answer

from .conversation import proposed
from .results import read_result, with_finding
from .run import Run


async def read_all(run: Run, passes: list[Proposal]) -> None:
    cost = sum(passed.tool.cost for passed in passes)
    run.meter.reserve(tool_calls=len(passes), cost=cost, tool_cost=cost)
    for passed in passes:
        use_answer(run.lease, passed.approval)
    await run.commit()
    if run.lease.cancel:
        raise Cancelled
    outcomes = await side_by_side([partial(_read, run, passed) for passed in passes])
    for message in (outcome for outcome in outcomes if isinstance(outcome, ToolMessage)):
        run.say(message)
        shown = {"outcome": mark(message)["outcome"], "result": shorten(text_of(message), 200)}
        run.log("results", {"tool": message.name, **shown})
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome  # only now, so that the results of its siblings are kept


async def _read(run: Run, passed: Proposal) -> ToolMessage | Exception:
    try:
        return read_result(run, passed, await read(run, passed))
    except (Cancelled, OverBudget, Postponed) as stop:
        return stop


def unverified_reads(transcript: Transcript) -> list[tuple[ToolCall, ToolMessage]]:
    steps = dict.fromkeys(filter(None, (transcript.last_to_wait, transcript.latest)))
    answered = (pair for step in steps for pair in step.answered())
    return [pair for pair in answered if mark(pair[1]).get("trust") == Trust.UNVERIFIED]


async def verify_read(run: Run, call: ToolCall, message: ToolMessage) -> None:
    """Put the result in its own place again, marked as verified or as doubtful."""
    finding: Finding = Failed("it could not be confirmed")
    if isinstance(passed := read_call(run, proposed(run, call)), Proposal):
        finding = await confirm_read(run, passed, value_of(message))
    run.say(checked := with_finding(run, message, finding))
    run.log("results", {"tool": call["name"], "trust": mark(checked)["trust"]})
