"""Check the outside world: after a write, after a suspect read, and before claiming success."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage

from surefoot.core import (
    Failed,
    Finding,
    OperationState,
    Passed,
    Pending,
    Status,
    Task,
    shorten,
)
from surefoot.journal import Entry
from surefoot.tools import is_transient

from .gate import Proposal
from .outcomes import conclude, finish, trust_in
from .questions import Hold, ask, edited_args, unknown_result, unused_answer
from .run import HookFailed, Run
from .sending import operation, record, use_answer
from .transcript import MARK, Trust, mark, note, value_of

PENDING_ROUNDS = (0, 0.2, 0.4, 0.8, 1.6)
GAPS_SHOWN = 2


async def verify(run: Run) -> str:
    for entry in run.lease.open_operations.values():
        return await _verify_write(run, entry) if entry.state == "accepted" else "interrupted"
    if reads := unverified_reads(run):
        for call, message in reads:
            await _verify_read(run, call, message)
        return "checked"
    if run.lease.cancel or not has_final_answer(run):
        return "interrupted"
    return await _accept(run)


def unverified_reads(run: Run) -> list[tuple[ToolCall, ToolMessage]]:
    step = run.transcript.latest
    answered = step.answered() if step else ()
    return [pair for pair in answered if mark(pair[1]).get("trust") == Trust.UNVERIFIED]


def has_final_answer(run: Run) -> bool:
    step = run.transcript.latest
    return step is not None and step is run.transcript.steps[-1] and not step.calls


async def _find(run: Run, hook: Callable[[Any], Any], argument: Any, timeout: float) -> Finding:
    """Run a check, waiting a little while it is pending. Raises HookFailed if it has no answer."""
    for delay in PENDING_ROUNDS:
        await run.sleep(delay, watching=False)
        try:
            found = await run.hook(hook, argument, timeout)
        except HookFailed as failure:
            if delay == PENDING_ROUNDS[-1] or not _may_pass(failure.__cause__):
                raise
            continue
        match found:
            case True:
                return Passed()
            case False:
                return Failed("it returned False")
            case Passed(evidence):
                return Passed(run.clean(evidence))
            case Failed(gap):
                return Failed(shorten(run.clean(str(gap)), 4000))
            case Pending():
                continue
            case other:
                kind = type(other).__name__
                raise HookFailed(f"it returned a {kind}, not Passed, Failed, Pending or a bool")
    return Pending()


def _may_pass(error: BaseException | None) -> bool:
    """A check only reads, so it is tried again like a read. One that hung is not."""
    return error is not None and is_transient(error) and not isinstance(error, TimeoutError)


async def _find_or_fail(
    run: Run, hook: Callable[[Any], Any], argument: Any, timeout: float
) -> Finding:
    try:
        return await _find(run, hook, argument, timeout)
    except HookFailed as failure:
        return Failed(f"the check gave no answer: {failure}")


async def _verify_write(run: Run, entry: Entry) -> str:
    tool = run.harness.tools.get(entry.tool)
    finding: Finding = Pending()
    why = "it is not complete"
    try:
        if tool and tool.verify:
            finding = await _find(run, tool.verify, operation(run, entry), tool.timeout)
    except HookFailed as failure:
        why = f"reading it back gave no answer: {failure}"
    if isinstance(finding, Pending):
        reason = f"{entry.tool} was accepted, but {why}."
        return ask(run, unknown_result(entry, "write_pending", reason), then="reconcile")
    conclude(run, await _record_finding(run, entry, finding))
    return "checked"


async def _record_finding(run: Run, entry: Entry, finding: Passed | Failed) -> Entry:
    if isinstance(finding, Passed):
        return await record(run, entry, state=OperationState.DONE, note=finding.evidence)
    return await record(run, entry, state=OperationState.DOUBTFUL, note=finding.gap)


async def _verify_read(run: Run, call: ToolCall, message: ToolMessage) -> None:
    tool, step = run.harness.tools.get(call["name"]), run.transcript.latest
    finding: Finding = Pending()
    if tool and tool.verify and step:
        args = edited_args(run, step.subject(call)) or tool.arguments.freeze(call["args"])
        op = Proposal(call, step.subject(call), tool, args).operation(run)
        op = replace(op, receipt=value_of(message))
        finding = await _find_or_fail(run, tool.verify, op, tool.timeout)
    trust, content = trust_in(run, call["name"]), message.content
    if not isinstance(finding, Passed):
        gap = finding.gap if isinstance(finding, Failed) else "it could not be confirmed"
        trust = Trust.DOUBTFUL
        content = f"Doubtful, so do not rely on it: {gap}\nUnconfirmed result: {message.text}"
    elif trust == Trust.TOOL:
        trust = Trust.VERIFIED
    noted = {MARK: {**mark(message), "trust": trust.value}}
    run.say(message.model_copy(update={"content": content, "response_metadata": noted}))
    run.log("results", {"tool": call["name"], "trust": trust.value})


async def _accept(run: Run) -> str:
    """The model says that it is done. Only the checks can agree."""
    if question := unused_answer(run, f"checks:{run.task.id}"):
        use_answer(run, question)
        return finish(run, Status.FAILED, "checks_abandoned", "A check never left pending.")
    checks = () if run.dry else run.harness.checks
    findings = await _reread_doubtful(run) if checks else []
    for number, check in enumerate(checks, start=1):
        name = getattr(check, "__name__", "<lambda>").replace("<lambda>", f"check {number}")
        finding = await _find_or_fail(run, check, _task(run), run.harness.check_timeout)
        findings.append((name, finding))
    evidence = [_evidence(name, finding) for name, finding in findings]
    run.detail["checks"] = evidence
    run.update["evidence"] = evidence + _write_evidence(run)
    if gaps := [f"{name}: {found.gap}" for name, found in findings if isinstance(found, Failed)]:
        return _show_gaps(run, gaps)
    if pending := [name for name, finding in findings if isinstance(finding, Pending)]:
        hold = Hold(
            kind="unknown_result",
            code="check_pending",
            reason=f"It is too early to tell whether the task succeeded: {', '.join(pending)}.",
            subject=f"checks:{run.task.id}",
            evidence=evidence,
            allowed=["recheck", "abandon"],
        )
        return ask(run, hold, then="verify")
    if run.harness.response_format:
        run.update["structured_response"] = json.loads(run.transcript.steps[-1].head.text)
    if checks:
        return finish(run, Status.SUCCEEDED, "checks_passed")
    return finish(run, Status.ANSWERED, "dry_run" if run.dry else "no_checks")


def _show_gaps(run: Run, gaps: list[str]) -> str:
    listed = "\n".join(f"- {gap}" for gap in gaps)
    shown = sum(step.note == "gap" for step in run.transcript.this_turn())
    if shown >= GAPS_SHOWN or run.follows_a_plan:  # plain code would only do the same again
        return finish(run, Status.FAILED, "checks_failed", f"These checks did not pass:\n{listed}")
    run.say(note("gap", f"The task is not done. These checks failed:\n{listed}\nClose the gap."))
    return "gap"


def _entries(run: Run) -> list[Entry]:
    """The task's writes, with those of an earlier branch whose receipts it has taken over."""
    shown = {record["id"] for record in run.state["operations"] if record["task_id"] == run.task.id}
    entries = run.lease.operations.values()
    return [e for e in entries if (e.task_id == run.task.id or e.id in shown) and not e.state.void]


async def _reread_doubtful(run: Run) -> list[tuple[str, Finding]]:
    """A write that was found wrong stands against success, until it reads right or is redone."""
    findings: list[tuple[str, Finding]] = []
    redone: set[str] = set()
    for entry in reversed(_entries(run)):
        tool = run.harness.tools.get(entry.tool)
        action = entry.business_key if tool and tool.key else entry.tool
        if entry.state == OperationState.DONE:
            redone.add(action)
        elif entry.state.landed and action not in redone and tool and tool.verify:
            finding = await _find_or_fail(run, tool.verify, operation(run, entry), tool.timeout)
            if isinstance(finding, Passed):
                run.show(await _record_finding(run, entry, finding))
            else:
                findings.append((f"verify {entry.tool}", finding))
    return findings


def _answer(run: Run) -> Any:
    text = str(run.transcript.steps[-1].head.text)
    schema = run.harness.response_format
    return schema.model_validate_json(text) if schema else text


def _task(run: Run) -> Task:
    return Task(
        goal=run.goal(run.task.id),
        inputs=run.clean(run.task.inputs),
        operations=[operation(run, entry) for entry in _entries(run)],
        answer=_answer(run),
        identity=run.identity,
        thread_id=run.thread_id,
    )


def _evidence(name: str, finding: Finding) -> dict[str, Any]:
    return {"check": name, "result": type(finding).__name__.lower(), **vars(finding)}


def _write_evidence(run: Run) -> list[dict[str, Any]]:
    done = (e for e in _entries(run) if e.state == OperationState.DONE and e.note is not None)
    return [_evidence(f"verify {e.tool}", Passed(e.note)) | {"operation": e.id} for e in done]
