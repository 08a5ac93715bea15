"""Another agent as a tool. It has a context of its own, and nothing else that its parent lacks."""

from dataclasses import replace
from typing import Any

from langchain_core.messages import HumanMessage
from langgraph.types import Command

from surefoot.core import DeclarationError, Operation
from surefoot.journal import QuestionState
from surefoot.nodes import Hold, Run, Suspended, unused_answer
from surefoot.tools import Tool, blocking, offload, read_tool, write_tool

from .agent import Agent


def agent_tool(child: Agent, *, name: str, description: str) -> Tool:
    """Let a model hand a `task` to `child`, which spends the parent's budget under its identity.

    A child that can write is itself a journaled write, so a replay never runs it twice. Children
    that only read run side by side.
    """
    if not isinstance(child, Agent):
        raise DeclarationError("agent_tool takes an agent from build_agent(), so that it is gated.")
    writes = any(tool.writes for tool in child.harness.tools.values())
    declare = write_tool if writes else read_tool
    # What it reports is a model's words, and its own calls are checked where they are made.
    options: dict[str, Any] = {"untrusted": True, "sensitive": False}
    return declare(_Delegate(child), name=name, description=description, **options)


class _Delegate:
    def __init__(self, child: Agent) -> None:
        self.harness = child.harness
        self._child = child

    def _beside(self, run: Run) -> Agent:
        """The child on its parent's database and clock, where one commit covers both budgets."""
        mine, theirs = self._child.harness, run.harness
        if (mine.journal, mine.clock) != (theirs.journal, theirs.clock):
            moved = replace(mine, journal=theirs.journal, clock=theirs.clock, runs={})
            self._child = Agent.of(moved, self._child.store)
        return self._child

    async def __call__(self, task: str, op: Operation, run: Run) -> dict[str, Any]:
        child, journal = await offload(self._beside, run), run.harness.journal
        thread_id, subject = f"sub-{op.id}", f"child:{op.id}"
        await run.commit()
        thread = await offload(journal.thread, thread_id)
        given: Any = None
        if thread is None or thread.task_id is None:
            given = {"messages": [HumanMessage(task or "(no task given)", id=op.id)]}
        elif run.has_new_message:  # the parent's waiting calls are dropped, so the child's are too
            await offload(journal.request_cancel, thread_id)
        answered = unused_answer(run, subject)
        if answered:
            names = {"id": answered.binding["child"], "by": answered.answered_by}
            given = Command(resume={**answered.answer, **names})
        config: Any = {"configurable": {"thread_id": thread_id}}
        options: dict[str, Any] = {"context": run.identity, "parent": run}
        if blocking():
            out = child.invoke(given, config, **options)
        else:
            out = await child.ainvoke(given, config, **options)
        if answered:
            run.lease.change_question(answered, state=QuestionState.USED)
        if "__interrupt__" in out:
            raise Suspended(await offload(_relayed, run, subject, out))
        shown = [{**record, "task_id": run.task.id} for record in out["operations"]]
        run.update.setdefault("operations", []).extend(shown)
        answer = out["messages"][-1].text
        return {"status": out["status"].value, "reason": out["reason"], "answer": answer}


def _relayed(run: Run, subject: str, out: dict[str, Any]) -> Hold:
    payload = out["__interrupt__"][0].value
    action, question = payload["action_requests"][0], run.harness.journal.question(payload["id"])
    assert question
    refused = f" The last answer was refused: {payload['refused']}" if "refused" in payload else ""
    return Hold(
        kind=payload["kind"],
        code=out["reason"],
        reason=payload["reason"] + refused,
        subject=subject,
        binding={"child": question.id, "more": question.binding.get("more", {})},
        evidence=payload["evidence"],
        tool=action["name"],
        args=action["args"],
        allowed=question.allowed,
        expires_at=question.expires_at,
    )
