"""A call and its task as tools and hooks see them, and changes to an entry in the journal."""

from dataclasses import replace
from functools import partial
from typing import Any

from surefoot.core import (
    Decision,
    Identity,
    Later,
    Operation,
    OperationState,
    Task,
    shorten,
    to_text,
)
from surefoot.journal import Entry, Question
from surefoot.sessions import History, Session
from surefoot.tools import Output, Tool, frozen_args

from .proposal import Proposal
from .questions import answers_along


def task_of(
    session: Session,
    history: History | None = None,
    *,
    apart_from: str = "",
    answer: Any = None,
    handed_over: dict[str, list[Operation]] | None = None,
) -> Task:
    """A fresh one, whose parts are worked out when read. `apart_from` is the write that has it."""
    history = history or session.history()

    def writes() -> list[Operation]:
        return [operation(session, e, task) for e in history.writes() if e.id != apart_from]

    def decisions() -> list[Decision]:
        answered = (each for each in answers_along(session.lineage) if each[1].kind != "budget")
        return [
            _decision(asker, each)
            for asker, question in answered
            if history.has_reached(question)
            for each in question.by_person()
        ]

    task = Task(
        goal=Later(history.goal),
        inputs=Later(lambda: session.clean(history.task.inputs)),
        operations=Later(writes),
        answer=answer,
        identity=session.identity,
        thread_id=session.thread_id,
        decisions=Later(decisions),
        messages=Later(history.messages),
        reads=Later(lambda: history.reads(task)),
        _handed_over=handed_over or {},
    )
    return task


def _decision(session: Session, question: Question) -> Decision:
    action, answer = question.action, question.answer
    tool = session.setup.tools.get(action["name"])
    as_values = tool.arguments.plain if tool else session.clean
    return Decision(
        type=answer["type"],
        tool=action["name"],
        args=as_values(action["args"]),
        edited=as_values(answer["args"]) if answer["type"] == "edit" else None,
        message=answer.get("message", ""),
        by=question.answered_by,
    )


def proposed_operation(session: Session, proposal: Proposal) -> Operation:
    """A fresh one each time, so that no hook can change what the next one sees."""
    tool = proposal.tool
    args = tool.arguments.plain(proposal.args)
    task = proposal.call.conversation.task(task_of(session, apart_from=proposal.id))
    op = Operation(proposal.id, tool.name, args, session.identity, proposal.version, task=task)
    return _as_undo(session, tool, op)


def operation(session: Session, entry: Entry, task: Task | None = None) -> Operation:
    tool = session.setup.tools.get(entry.tool)
    args = frozen_args(session.lease, tool, entry)
    op = Operation(
        id=entry.id,
        tool=entry.tool,
        args=tool.arguments.plain(args) if tool else dict(entry.args),
        identity=Identity(**entry.identity).narrowed_to(session.identity),
        version=entry.version,
        receipt=session.clean(entry.receipt),
        state=entry.state,
        task=task or task_of(session, apart_from=entry.id),
    )
    return _as_undo(session, tool, op)


def _as_undo(session: Session, tool: Tool | None, op: Operation) -> Operation:
    """An undo is given the arguments of the write that it takes back, and at first its receipt."""
    if tool is None or not tool.compensates:
        return op
    original = operation(session, session.lease.operations[op.args["operation"]], op.task)
    receipt = original.receipt if op.receipt is None else op.receipt
    return replace(op, args=original.args, receipt=receipt, undoes=original)


async def record(session: Session, entry: Entry, **changes: Any) -> Entry:
    """Change an open entry, unless a late receipt has got there first."""
    while True:
        if changed := await session.setup.offload(partial(session.lease.change, entry, **changes)):
            return changed
        before, entry = entry.state, await session.setup.offload(session.lease.reread, entry)
        if entry.state != before:
            return entry


def received(session: Session, tool: Tool, receipt: Any, settled_by: str) -> dict[str, Any]:
    """The fields of an entry whose write has landed."""
    output = receipt if isinstance(receipt, Output) else Output(receipt)
    return {
        "state": OperationState.ACCEPTED if tool.verify else OperationState.DONE,
        "receipt": session.clean(output.value),
        "artifact": None if output.artifact is None else session.pack(output.artifact),
        "note": None,
        "settled_by": settled_by,
    }


def ended_now(session: Session) -> dict[str, Any]:
    """The fields of an entry whose last send is over."""
    return {"ended_at": session.now, "ended_clocks": session.clocks}


def log_write(session: Session, entry: Entry) -> None:
    named = {name: getattr(entry, name) for name in ("id", "tool", "sends", "settled_by")}
    result = shorten(to_text(entry.receipt if entry.note is None else entry.note), 200)
    session.log("operations", {**named, "state": entry.state.value, "result": result})


_NOT_LANDED = {
    OperationState.REJECTED: "Rejected, and nothing was changed: {note}",
    OperationState.NOT_SENT: "Not sent, and nothing was changed: {note}",
    OperationState.UNDONE: "This was done, and has since been undone.",
    OperationState.DOUBTFUL: "Sent, but reading it back found a gap: {note}",
    OperationState.ABANDONED: "Unknown: this may or may not have taken effect, and a person gave "
    "up on finding out. Do not repeat it.",
}


def why_not_done(entry: Entry) -> str:
    """For a closed write in any state but `done`."""
    return _NOT_LANDED[entry.state].format(note=entry.note)
