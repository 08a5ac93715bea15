"""A message that comes while something waits. The model replies, and the task stays paused.

Providers want a result for every call, so each call that waits is given a placeholder. Its real
result later takes that place in the transcript, and the model hears of it in a note.
"""

from functools import partial

from langchain_core.messages import AIMessage, ToolCall, ToolMessage

from surefoot.context import MARK, WITHDRAWING, Outcome, Trust, mark, note, result
from surefoot.journal import Question, QuestionState
from surefoot.sessions import Session, SessionOpener, child_thread
from surefoot.tools import offload
from surefoot.writes import (
    EXPIRED,
    Refusal,
    log_decision,
    log_screening,
    read_call,
    rejection,
    relayed_by,
)

from .conversation import proposed
from .delegation import has_sub_agent
from .outcomes import OVERTAKEN, close_calls
from .results import gate_result
from .run import Reply, Run

_WAITS_FOR = {
    "approval": "a person's approval",
    "credentials": "the user to sign in again",
    "budget": "a person to allow more work",
}
_NO_WRITE = "No other write can start until that is settled."


def tell_decisions(run: Run) -> None:
    """An answer may have been recorded, or an approval have expired, with no run since."""
    for call in run.transcript.open_calls():
        if decided := _as_decided(run, call):
            run.say(decided)


def _last_asked(run: Run, call: ToolCall) -> Question | None:
    return next(iter(run.lease.questions_about(run.transcript.subject(call))), None)


def _as_decided(run: Run, call: ToolCall) -> ToolMessage | None:
    if (asked := _last_asked(run, call)) is None or run.lease.write_for(asked.subject):
        return None
    if asked.answer.get("type") == "respond":
        return result(call, asked.answer["message"], Outcome.OK, trust=Trust.USER)
    refusal = rejection(asked) or (EXPIRED if asked.overdue(run.clocks) else None)
    return gate_result(run, call, refusal) if refusal else None


async def question_that_waits(run: Run) -> Question | None:
    """The question that the task goes on waiting for, now that a message has come.

    None for a write in doubt, which is looked at again first.
    """
    question = run.lease.questions.get(run.progress.get("question", ""))
    if question and question.answer.get("type") == "reject":
        calls = run.transcript.open_calls()  # the rest of a batch may have been approved
        question = _last_asked(run, calls[0]) if calls else None
    if question is None or question.overdue(run.clocks):
        return None
    # The message itself has withdrawn an approval.
    expected = QuestionState.WITHDRAWN if question.kind == "approval" else QuestionState.OPEN
    signed_in = question.kind == "credentials" and not run.missing_credentials
    if question.state != expected or signed_in:
        return None
    if below := await offload(relayed_by, run.harness.journal, question):
        goes_on = question.kind in (*_WAITS_FOR, "question") and not is_own_budget(run, question)
        return question if goes_on and below.state in (QuestionState.OPEN, expected) else None
    if run.follows_a_plan or run.lease.open_operations or question.kind in ("question", "budget"):
        return None
    subjects = map(run.transcript.subject, run.transcript.open_calls())
    is_live = question.kind != "approval" or question.subject in subjects
    return question if is_live else None


async def withdraw_approvals_below(run: Run, question: Question) -> None:
    """No approval from before a message can be used after it, by a sub-agent either."""
    if below := await offload(relayed_by, run.harness.journal, question):
        make = partial(Session, run.harness, caller=None)
        child, parent = below.thread_id, question.thread_id
        async with SessionOpener(run.harness, child, None, make, parent_id=parent) as session:
            session.lease.withdraw_approvals()
        await withdraw_approvals_below(run, below)


def is_own_budget(run: Run, question: Question) -> bool:
    """Whether it is about this task's limits as they are now, rather than a sub-agent's."""
    return question.kind == "budget" and question.payload["evidence"]["limits"] == run.meter.limits


def owes_a_reply(run: Run) -> bool:
    transcript = run.transcript
    if transcript.latest and transcript.latest.number > transcript.user[-1].number:
        return False
    # A fork from before the first reply meets the write that its own request has led to.
    tasks = {entry.task_id for entry in run.lease.open_operations.values()}
    return not (run.heard in tasks or run.follows_a_plan or run.lease.cancel or run.parent)


def begin_reply(run: Run, question: Question, *, paused_as: str | None = None) -> None:
    """Tell the model what waits. `paused_as` is the task's reason, if a write is in doubt."""
    transcript = run.transcript
    calls = transcript.waiting() or transcript.unanswered()
    # No person would see the messages before the calls behind the first were run.
    kept = calls if question.kind == "approval" else calls[:1]
    dropped = [call for call in transcript.open_calls() if paused_as or call not in kept]
    close_calls(run, dropped, OVERTAKEN)
    can_withdraw = bool(kept) and not paused_as
    text = f"{_state_of(question)} {_advice(run) if can_withdraw else _NO_WRITE}"
    for call in transcript.unanswered():
        run.say(result(call, text, Outcome.WAITING))
    if text not in transcript.placeholder_texts():
        run.say(note("waiting", text))
    reply = Reply(kind=question.kind, can_withdraw=can_withdraw, paused_as=paused_as)
    run.advance(reply=reply, follow_up=None)


def _state_of(question: Question) -> str:
    tool = question.action["name"]
    if awaited := _WAITS_FOR.get(question.kind):
        return f"Not done yet: this is waiting for {awaited}."
    if question.subject.startswith("checks:"):
        return "The task is waiting until its result can be confirmed."
    if question.subject.startswith("blocked:"):
        return "Not done yet: this is waiting until the same action is settled elsewhere."
    if question.payload["evidence"].get("operation", {}).get("state") == "accepted":
        return f"{tool} was accepted, and is waiting for the service to complete it."
    return f"The result of {tool} is unknown: it may or may not have taken effect."


def _withdrawing_tool(run: Run) -> str:
    return next(name for name in WITHDRAWING if run.harness.tools[name].built_in)


def _advice(run: Run) -> str:
    withdraw = _withdrawing_tool(run)
    return (
        f"If the user no longer wants it, call {withdraw}. If they change it, make the new call. "
        "Otherwise tell them that it is waiting."
    )


def mark_as_paused(run: Run, message: AIMessage) -> None:
    """If only the checks wait, the model's answer from before stands."""
    reply = run.progress["reply"]
    after_answer = not (reply["can_withdraw"] or reply["paused_as"]) and _has_answered(run)
    noted = {"while_paused": True, "after_answer": after_answer}
    message.response_metadata[MARK] = mark(message) | noted


def _has_answered(run: Run) -> bool:
    """A fork can lack the call that waits, and have no answer either."""
    steps = run.transcript.steps[run.transcript.since(run.task.id) :]
    own = [step for step in steps if step.kind == "model" and "while_paused" not in mark(step.head)]
    return bool(own) and not own[-1].calls


def calls_due(run: Run) -> list[ToolCall]:
    """Those that wait are left alone until the model has replied."""
    return run.transcript.unanswered() if run.replying else run.transcript.pending()


def is_write(run: Run, call: ToolCall) -> bool:
    tool = run.harness.tools.get(call["name"])
    return bool(tool and tool.writes)


async def meet_writes(run: Run) -> None:
    """A valid write in a reply takes the place of what waits, or else it is not run."""
    while run.replying and (calls := calls_due(run)) and is_write(run, call := calls[0]):
        if not run.can_withdraw:
            why = "Not run: an earlier result is not settled yet. Tell the user so."
            log_screening(run, call["name"], call["args"], "deny", why)
            run.say(result(call, why, Outcome.DENIED))
            continue
        new = proposed(run, call)
        # Only an approver would still read the message before the waiting call ran.
        is_shown = run.progress["reply"]["kind"] == "approval"
        if is_shown and isinstance(invalid := read_call(run, new), Refusal):
            log_decision(run, new, invalid)
            run.say(gate_result(run, call, invalid))
        else:
            await _replace_waiting(run, call)


async def _replace_waiting(run: Run, call: ToolCall) -> None:
    await _drop_waiting(run, f"the later call to {call['name']} took its place.")


async def withdraw_waiting(run: Run) -> str:
    """Returns what the model is told."""
    await _drop_waiting(run, "it was withdrawn.", withdrawn=True)
    return "Withdrawn. It is no longer waiting, and will not run."


async def _drop_waiting(run: Run, why: str, *, withdrawn: bool | None = None) -> None:
    """Drop the calls that wait. If the model has `withdrawn` them, it needs no note of that."""
    run.lease.withdraw()
    # Or a power cut could bring back a call that the user has heard is withdrawn.
    await offload(lambda: run.lease.commit(durable=True))
    await stop_sub_agents(run)
    close_calls(run, run.transcript.waiting(), why, withdrawn=withdrawn)
    run.advance(reply=None, question=None, follow_up=True)


async def finish_dropping(run: Run) -> None:
    """A power cut can lose all that followed `_drop_waiting`, though the user has heard of it."""
    for call in run.transcript.unanswered():
        if run.can_withdraw and call["name"] == _withdrawing_tool(run):
            run.say(result(call, await withdraw_waiting(run), Outcome.OK, trust=Trust.HARNESS))
        elif run.can_withdraw and is_write(run, call):
            await _replace_waiting(run, call)


async def stop_sub_agents(run: Run) -> None:
    """They hear none of the user's messages, so none may go on writing after one."""
    for entry in list(run.lease.open_operations.values()):
        if await has_sub_agent(run, entry):
            await offload(run.harness.journal.request_cancel, child_thread(entry.id))
