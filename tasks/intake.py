"""Taking in the user's messages: as a new task, or into the one that is under way."""

from itertools import takewhile

from langgraph.config import get_store

from surefoot.context import mark
from surefoot.core import DeclarationError, Identity, OverBudget
from surefoot.journal import Question, QuestionState, Request
from surefoot.writes import add_guest

from .outcomes import OVERTAKEN, close_calls, close_pending
from .run import Run
from .waiting import (
    begin_reply,
    finish_dropping,
    is_own_budget,
    is_write,
    question_that_waits,
    stop_sub_agents,
    tell_decisions,
    withdraw_approvals_below,
)
from .workflow import Workflow

_MOST_UNHEARD = 100  # more than these are history brought in from elsewhere, not requests


async def _unheard(run: Run) -> list[Request]:
    """What came with each message that has not been taken in yet, oldest first."""
    ids = (str(step.head.id) for step in reversed(run.transcript.user[-_MOST_UNHEARD:]))
    unheard = list(takewhile(lambda message_id: message_id != run.progress.get("heard"), ids))
    return [await run.setup.offload(run.lease.request, each) for each in reversed(unheard)]


async def cannot_join(run: Run) -> bool:
    """No model reads what joins an undo, and no model may be handed one as a message."""
    return bool(run.task.undoes or (await _unheard(run))[-1].undoes)


def _require_store(run: Run) -> None:
    """`build_agent` cannot tell, since a server or a parent agent supplies its store later."""
    names = [name for name, tool in run.harness.tools.items() if tool.needs_store]
    if names and get_store() is None:
        raise DeclarationError(
            f"This agent has no store for the memory of {', '.join(names)}. Pass "
            "build_agent(store=...) a LangGraph store, such as SqliteStore or InMemoryStore."
        )


async def begin_task(run: Run) -> None:
    _require_store(run)
    requests = await _unheard(run)
    # An undo shares its task with nothing. If one was cut short as it began, the later wish holds.
    requests = requests[-1:] if requests[-1].undoes else [r for r in requests if not r.undoes]
    # After a crash, "please continue" must not take the place of the request that had the terms.
    first = next(
        (r for r in requests if r.identity or r.inputs or r.scope is not None), requests[-1]
    )
    run.lease.withdraw()
    await run.bind(first.id)
    for request in requests[requests.index(first) + 1 :]:
        _apply(run, request)
    if not run.lease.open_operations:
        close_pending(run, "the task that proposed it was over.")
    run.advance(follow_up=_is_follow_up(run, requests), task=first.id, heard=requests[-1].id)
    run.advance(ended=None, question=None, reply=None, senders=None)
    run.update.update(evidence=[], usage=run.meter.usage())
    if run.state.get("structured_response") is not None:
        run.update["structured_response"] = None


async def join_task(run: Run) -> None:
    """Take in a message to an unfinished task. Raises OverBudget if it must stay paused so."""
    requests, asked = await _unheard(run), run.lease.question
    follow_up = _is_follow_up(run, requests)
    for request in requests:
        _apply(run, request)
    _note_senders(run, requests)
    await finish_dropping(run)
    run.advance(reply=None, follow_up=None)
    tell_decisions(run)
    question = await question_that_waits(run)
    if question is None or await _plan_has_changed(run):
        await _start_afresh(run)
        run.advance(question=None, follow_up=follow_up)
    else:
        await withdraw_approvals_below(run, question)
        if question.kind == "question":
            _pass_to_sub_agent(run, question, requests)
        elif not run.follows_a_plan:
            begin_reply(run, question)
    run.advance(heard=requests[-1].id)
    if asked and is_own_budget(run, asked) and not run.lease.open_operations:
        raise OverBudget(next(iter(asked.binding["more"])), run.meter)


async def _plan_has_changed(run: Run) -> bool:
    if not isinstance(workflow := run.harness.proposer, Workflow):
        return False
    calls = run.transcript.pending()
    return not (calls and await workflow.still_wants(run, calls[0]))


async def _start_afresh(run: Run) -> None:
    """No call that has not started may run before the model has read the message."""
    question = run.lease.question
    if question and question.kind != "budget" and not run.lease.open_operations:
        run.lease.withdraw()
    await stop_sub_agents(run)
    close_pending(run, OVERTAKEN)


def _pass_to_sub_agent(run: Run, question: Question, requests: list[Request]) -> None:
    """The message is the reply to a sub-agent's `ask_user`, as it would be to the agent's own."""
    said = "\n\n".join(run.transcript.by_id[request.id].head.text for request in requests)
    run.lease.change_question(
        question,
        state=QuestionState.ANSWERED,
        answer={"type": "respond", "message": said or "(The reply has no text.)"},
        answered_by=(requests[-1].identity or {}).get("user") or None,
        answered_at=run.now,
    )
    behind = [call for call in run.transcript.open_calls()[1:] if is_write(run, call)]
    close_calls(run, behind, OVERTAKEN)


def _is_follow_up(run: Run, requests: list[Request]) -> bool | None:
    """Whether the messages follow a reply or a report, and bring no `inputs` for the checks."""
    transcript = run.transcript
    before, reply = transcript.by_id.get(run.heard), transcript.latest
    replied = before and reply and reply.number > before.number
    follows = replied or "ended" in run.progress or "follow_up" in run.progress
    heads = (transcript.by_id[request.id].head for request in requests if request.inputs)
    # As a node, the agent is handed the host's `inputs` again with every message.
    return (follows and all(mark(head).get("same_terms") for head in heads)) or None


def _note_senders(run: Run, requests: list[Request]) -> None:
    users = {request.id: request.identity["user"] for request in requests if request.identity}
    if others := {key: user for key, user in users.items() if user != run.task.identity["user"]}:
        run.advance(senders=run.progress.get("senders", {}) | others)


def _apply(run: Run, request: Request) -> None:
    if request.identity:
        sender = Identity(**request.identity)
        add_guest(run.lease, sender, requester=True)
        run.narrow(sender)
    if request.inputs is not None:
        run.lease.change_task(inputs={**run.task.inputs, **request.inputs})
    if request.scope is not None:
        run.lease.change_task(scope=request.scope)
