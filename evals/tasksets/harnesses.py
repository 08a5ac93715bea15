"""The full harness, and the same with one mechanism left out, by the options that any user has."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from langgraph.types import Command

from surefoot.core import MODEL_UNAVAILABLE, Status
from surefoot.graph import Agent, build_agent
from surefoot.journal import Journal
from surefoot.journal.exports import thread_record
from surefoot.nodes import Model, built_in_tools

from .tasks import EvalTask, fits

_MOST_QUESTIONS = 50


@dataclass(frozen=True)
class Mechanism:
    """The options of the agent, and of each tool, that switch it off."""

    agent: dict[str, Any] = field(default_factory=dict)
    tools: dict[str, Any] = field(default_factory=dict)


MECHANISMS = {
    "checks": Mechanism(agent={"checks": []}),
    "policies": Mechanism(agent={"policy": None}, tools={"policy": None, "approval": False}),
    "provenance": Mechanism(tools={"sensitive": None}),
    "repeats": Mechanism(tools={"key": None, "repeatable": True}),
    "recovery": Mechanism(tools={"dedupes_for": None, "lookup": None, "settles_within": None}),
    "versions": Mechanism(tools={"version": None}),
    "read-back": Mechanism(tools={"verify": None}),
    "folding": Mechanism(agent={"context_tokens": 10**8}),
}

_KEPT = (
    *("name", "checks", "check_timeout", "policy", "budget", "prices", "context_tokens"),
    *("response_format", "identify", "clock"),
)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a run ended, by its own account."""

    status: str
    reason: str | None = None
    answer: str = ""
    steps: int
    tokens: int
    peak_tokens: int
    cost: float | None = None
    questions: int = 0
    trouble: list[str] = field(default_factory=list)
    passed_writes: dict[str, dict[str, Any]] = field(default_factory=dict)  # arguments, by op.id
    thread: dict[str, Any] | None = None


class ModelUnavailable(Exception):
    """The endpoint failed, which says nothing about the task."""


def rebuilt(
    agent: Agent, model: Any, without: Mechanism, database: Path, options: dict[str, Any]
) -> Agent:
    """On a database of its own. Listeners and rules about approvers are for real people."""
    harness, schema = agent.harness, agent.harness.response_format
    declared = (
        replace(tool, **without.tools)
        for name, tool in harness.tools.items()
        if built_in_tools().get(name) is not tool and not tool.compensates
    )
    settings = {name: getattr(harness, name) for name in _KEPT} | options | without.agent
    return build_agent(
        model,
        declared,
        # The paragraph that asks for the format is added again.
        instructions=harness.instructions.rpartition("\n\n")[0] if schema else harness.instructions,
        ask_user="ask_user" in harness.tools,
        store=agent.store,
        database=database,
        **settings,
    )


def own_model(agent: Agent) -> Any:
    proposer = agent.harness.proposer
    return proposer.chat if isinstance(proposer, Model) else None


def run_harness(agent: Agent, task: EvalTask, thread_id: str) -> Outcome:
    config: Any = {"configurable": {"thread_id": thread_id}}
    request = {"messages": [("user", task.request)], "inputs": task.inputs, "scope": task.scope}
    out, questions, person = agent.invoke(request, config, context=task.identity), 0, _person(task)
    while (waiting := out.get("__interrupt__")) and questions < _MOST_QUESTIONS:
        questions += 1
        if (answer := person(waiting[0].value)) is None:
            break
        out = agent.invoke(Command(resume={waiting[0].id: answer}), config, context=task.identity)
    if out["reason"] == MODEL_UNAVAILABLE:
        raise ModelUnavailable(out["messages"][-1].text.splitlines()[0].partition("). ")[2])
    journal, usage = agent.harness.journal, out["usage"]
    stored = journal.thread(thread_id)
    assert stored
    thread = thread_record(journal, stored)
    errors = (event.detail.get("error") for event in journal.events(thread_id))
    return Outcome(
        status=Status(out["status"]).value,
        reason=out["reason"],
        answer=out["messages"][-1].text,
        steps=int(usage["model_calls"]),
        tokens=int(usage["tokens"]),
        peak_tokens=thread["usage"]["peak_tokens"],
        cost=None if usage.get("unpriced_calls") else usage["cost"],
        questions=questions,
        trouble=[str(error) for error in errors if error],
        passed_writes=_passed_writes(journal, out["operations"]),
        thread=thread,
    )


def _person(task: EvalTask) -> Callable[[dict[str, Any]], dict[str, Any] | None]:
    """They know what the task says, and neither settle unknown results nor add budget."""
    replies = iter(task.replies)

    def answer(question: dict[str, Any]) -> dict[str, Any] | None:
        action = question["action_requests"][0]
        if question["kind"] == "approval":
            known = (a for a in task.approves if a.tool == action["name"])
            wanted = any(fits(approval.args, action["args"]) for approval in known)
            repeat = "repeat_of" in str(question["evidence"])
            return {"type": "approve" if wanted and not repeat else "reject"}
        if question["kind"] == "question" and (reply := next(replies, None)):
            return {"type": "respond", "message": reply}
        return None

    return answer


def _passed_writes(journal: Journal, operations: list[dict[str, Any]]) -> dict[str, Any]:
    """The writes that the journal has, and for which the gate also logged an "allow"."""
    entries = [entry for shown in operations if (entry := journal.operation(shown["id"]))]
    allowed = [
        (verdict["tool"], verdict["args"])
        for thread_id in {entry.thread_id for entry in entries}
        for event in journal.events(thread_id)
        for verdict in event.detail.get("verdicts", ())
        if verdict["verdict"] == "allow"
    ]
    return {
        entry.id: entry.args
        for entry in entries
        # Long arguments are logged as shortened text.
        if any(t == entry.tool and (a == entry.args or isinstance(a, str)) for t, a in allowed)
    }
