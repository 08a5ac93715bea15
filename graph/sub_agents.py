"""Another agent as a tool. It has a context of its own, and nothing else that its parent lacks."""

from dataclasses import replace
from typing import Annotated, Any

from langchain_core.messages import HumanMessage
from langgraph.config import get_store
from langgraph.store.base import BaseStore
from langgraph.types import Command
from pydantic import Field

from surefoot.core import DeclarationError, Operation, Status
from surefoot.journal import Entry, Question, QuestionState, parts
from surefoot.sessions import child_thread
from surefoot.tasks import (
    UNDO_DELEGATION,
    Harness,
    Run,
    Suspended,
    delegation_of,
    finish,
    share_outage,
)
from surefoot.tools import Tool, offload, read_tool, write_tool
from surefoot.writes import NeedsAnswer, relayed_by, use_answer

from .admission import Undo
from .agent import Agent, run_thread
from .dry_runs import verdicts_of


def agent_tool(child: Agent, *, name: str, description: str) -> Tool:
    """Let a model hand a `task` to `child`, which spends the parent's budget under its identity.

    A child that can write is itself a journaled write, so a replay never runs it twice. Children
    that only read run side by side.
    """
    return Delegate(child).declare(name=name, description=description)


class Delegate:
    """Runs a child on a thread that is named after the operation, where a replay finds it again."""

    def __init__(self, child: Agent) -> None:
        if not isinstance(child, Agent):
            raise DeclarationError("A sub-agent comes from build_agent(), so that it is gated.")
        self.harness = child.harness
        self.writes = any(tool.writes for tool in child.harness.tools.values())
        self._child = self._moved = child

    def declare(self, *, repeatable: bool = False, **options: Any) -> Tool:
        # What it reports is a model's words, and its own calls are checked where they are made.
        options |= {"untrusted": True, "sensitive": False}
        tool: Tool
        if self.writes:
            tool = write_tool(self, repeatable=repeatable, **options)
        else:
            tool = read_tool(self, **options)
        remembers = any(each.needs_store for each in self.harness.tools.values())
        return replace(tool, delegates=True, needs_store=remembers and self._child.store is None)

    async def __call__(
        self,
        task: Annotated[str, Field(pattern=r"\S"), "All that it needs: it sees nothing else."],
        op: Operation,
        run: Run,
    ) -> dict[str, Any]:
        return await self.hand_over(task, op, run, run.task.inputs)

    def beside(self, run: Run, store: BaseStore | None) -> Agent:
        """The child on its parent's database and clock, where one commit covers both budgets."""
        child, parent = self._moved, run.harness
        store, name = self._child.store or store, self.name_under(parent)
        has = (child.harness.journal, child.harness.clock, child.harness.name, child.store)
        if has != (parent.journal, parent.clock, name, store):
            moved = replace(
                self.harness, name=name, journal=parent.journal, clock=parent.clock, runs={}
            )
            moved = replace(moved, **parent.imposed, imposed=parent.imposed)
            child = self._moved = Agent.of(moved, store)
        return child

    def name_under(self, parent: Harness) -> str:
        """What its threads are marked with. Siblings of one name differ by their tools' names."""
        name, delegates = self.harness.name, _delegates(parent)
        namesakes = {tool: each for tool, each in delegates.items() if each.harness.name == name}
        own = [tool for tool, each in namesakes.items() if each is self]
        return f"{name} as {own[0]}" if own and len(namesakes) > 1 else name

    async def hand_over(
        self, task: str, op: Operation, run: Run, inputs: dict[str, Any]
    ) -> dict[str, Any]:
        child = await offload(self.beside, run, get_store())
        start = {"messages": [HumanMessage(task, id=op.id)], "inputs": inputs}
        out = await _run_child(run, child, child_thread(op.id), op.id, start)
        if run.dry:
            for verdict in await offload(
                verdicts_of, child.harness.journal, child_thread(op.id), out
            ):
                run.log("verdicts", {**verdict, "via": [op.tool, *verdict.get("via", ())]})
            return _report(out)
        return await _pass_on(run, op.id, out)


def _delegates(parent: Harness) -> dict[str, Delegate]:
    targets = {name: tool.target for name, tool in parent.tools.items()}
    return {name: target for name, target in targets.items() if isinstance(target, Delegate)}


async def continue_sub_agent(run: Run, entry: Entry) -> dict[str, Any]:
    """Take a delegation that has begun, or the undo of one, to its report."""
    delegation = delegation_of(run, entry)
    child = await offload(_agent_of, run, delegation, get_store())
    start = None if delegation is entry else Undo(entry.id)
    out = await _run_child(run, child, child_thread(delegation.id), entry.id, start)
    report = await _pass_on(run, entry.id, out)
    return {**report, "left": out["evidence"]} if start else report


async def _undo(operation: str, op: Operation, run: Run) -> dict[str, Any]:
    """Have a sub-agent take back its writes."""
    return await continue_sub_agent(run, run.lease.operations[op.id])


# It sends nothing itself. Each undo meets the policies and the rules for repeats in the sub-agent.
undo_sub_agent_writes = replace(
    write_tool(_undo, name=UNDO_DELEGATION, repeatable=True, sensitive=False),
    untrusted=("answer", "writes", "left"),
    compensates=True,
)


def _agent_of(run: Run, delegation: Entry, store: BaseStore | None) -> Agent:
    """Found by its own name or else by its tool's, since a deploy may change either."""
    journal, delegates = run.harness.journal, _delegates(run.harness)
    thread = journal.thread(child_thread(delegation.id))
    assert thread
    named = (
        each
        for each in delegates.values()
        if each.name_under(run.harness) == thread.agent
        and thread.rules in (None, each.harness.rules)  # a default name alone says too little
    )
    if delegate := next(named, delegates.get(delegation.tool)):
        return delegate.beside(run, store)
    # With no tools it can send nothing, but it can still ask a person about an open write.
    stand_in = replace(run.harness, name=thread.agent, proposer=_Removed(), tools={}, runs={})
    return Agent.of(replace(stand_in, checks=(), response_format=None, on_wait=None))


class _Removed:
    is_model = False

    async def propose(self, run: Run) -> str:
        why = "The agent no longer has this sub-agent."
        return finish(run, Status.FAILED, "sub_agent_removed", why)


async def _run_child(
    run: Run, child: Agent, thread_id: str, operation_id: str, start: Any
) -> dict[str, Any]:
    """Give the child the answer that it waits for, or else begin or go on with the operation."""
    await run.commit()
    thread = await offload(run.harness.journal.thread, thread_id)
    given = None if thread and thread.task_id == operation_id else start
    copies = await offload(run.lease.questions_about, f"child:{operation_id}")
    if answered := [
        q for q in copies if q.state == "answered" and q.batch_id == copies[0].batch_id
    ]:
        asked = await offload(relayed_by, run.harness.journal, answered[0])
        if asked and asked.state == QuestionState.OPEN:  # or it had the answer before a crash
            given = Command(resume={"id": asked.id})  # it reads the answers from the copies
    out = await run_thread(child, thread_id, given, context=run.identity, parent=run, dry=run.dry)
    for copy in answered:
        use_answer(run.lease, copy)
    return out


async def _pass_on(run: Run, operation_id: str, out: dict[str, Any]) -> dict[str, Any]:
    """Show the child's writes as the parent's, and share its pause or its outage."""
    for record in out["operations"]:
        made_by = run.task.undoes if record["task_id"] != operation_id else None
        shown = {**record, "task_id": made_by or run.task.id}
        run.update.setdefault("operations", []).append(shown)
    if "__interrupt__" in out:
        if own := await offload(run.lease.operations.get, operation_id):
            run.show(own)
        raise Suspended(await offload(_relayed, run, f"child:{operation_id}", out))
    if out["reason"] == "operation_abandoned":  # with a write in doubt, nothing can succeed
        run.lease.end_task("operation_abandoned")
    elif out["reason"] == "approval_expired" and run.task.undoes:  # as its own would have
        run.lease.end_task("approval_expired")
    report = _report(out)
    await share_outage(run, operation_id, report)
    return report


def _report(out: dict[str, Any]) -> dict[str, Any]:
    """The child's last word, with what the journal says that it did."""
    structured = out.get("structured_response")
    answer = structured.model_dump(mode="json", by_alias=True) if structured else None
    return {
        "status": out["status"].value,
        "reason": out["reason"],
        "answer": out["messages"][-1].text if structured is None else answer,
        "writes": [{k: op[k] for k in ("id", "tool", "args", "state")} for op in out["operations"]],
    }


def _relayed(run: Run, subject: str, out: dict[str, Any]) -> NeedsAnswer:
    payload = out["__interrupt__"][0].value
    question = run.harness.journal.question(payload["id"])
    assert question
    first, *later = (_copy_of(call, subject, out["reason"]) for call in parts(question))
    refused = f" The last answer was refused: {payload['refused']}" if "refused" in payload else ""
    return replace(first, reason=first.reason + refused, later=later)


def _copy_of(question: Question, subject: str, code: str) -> NeedsAnswer:
    binding = {"child": question.id, "more": question.binding.get("more", {})}
    return NeedsAnswer(
        kind=question.kind,
        code=code,
        reason=question.payload["reason"],
        subject=subject,
        binding=binding | {k: v for k, v in question.binding.items() if k == "quorum"},
        evidence=question.payload["evidence"],
        tool=question.action["name"],
        args=question.action["args"],
        relays=question.payload,
        allowed=question.allowed,
        expires_at=question.expires_at,
        asked_at=(question.created_at, question.created_clocks),
        approved=question.approved,
    )
