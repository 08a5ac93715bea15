"""The full harness, and the same with one mechanism left out, as any user could declare it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from surefoot.core import MODEL_UNAVAILABLE, DeclarationError, Status, shorten
from surefoot.graph import Agent, build_agent, converse
from surefoot.journal import Journal, open_journal, thread_record
from surefoot.tasks import Model, built_in_tools

from ..approvers import next_approver
from .person import Person
from .tasks import EvalTask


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
    "compaction": Mechanism(agent={"context_tokens": 10**8}),
}


def current_name(name: str) -> str:
    """Of a mechanism or a harness, which may be given as version 0.1 called it."""
    return {"folding": "compaction", "no-folding": "no-compaction"}.get(name, name)


# Listeners and rules about who may approve are for real people.
_NOBODY = {"on_event": None, "on_wait": None, "approver_scope": None, "separate_approver": False}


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
    questions: int
    needless_questions: int
    trouble: list[str] = field(default_factory=list)
    passed_writes: dict[str, dict[str, Any]] = field(default_factory=dict)  # arguments, by op.id
    thread: dict[str, Any] | None = None


class ModelUnavailable(Exception):
    """The endpoint failed, which says nothing about the task."""


def rebuilt(
    agent: Agent, model: Any, without: Mechanism, database: Path, options: dict[str, Any]
) -> Agent:
    """The agent on a database of its own, with another model unless that is None."""
    harness = replace(agent.harness, **options, journal=open_journal(database), runs={})
    own = built_in_tools().values()
    tools = {n: t if t in own else replace(t, **without.tools) for n, t in harness.tools.items()}
    changes: dict[str, Any] = {"tools": tools, **_NOBODY, "imposed": _NOBODY, **without.agent}
    if model is not None:
        other = build_agent(model, budget=harness.budget, prices=harness.prices, database=database)
        changes["proposer"] = other.harness.proposer
    return Agent.of(replace(harness, **changes), agent.store)


def own_model(agent: Agent) -> Any:
    if not isinstance(proposer := agent.harness.proposer, Model):
        raise DeclarationError("This agent is a fixed workflow, and has no model. Give one.")
    return proposer.model.given


def run_harness(agent: Agent, task: EvalTask, thread_id: str) -> Outcome:
    config: Any = {"configurable": {"thread_id": thread_id}}
    person = Person(task, agent.harness.tools)

    def say(text: str) -> Any:
        request = {"messages": [("user", text)], "inputs": task.inputs, "scope": task.scope}
        return converse(
            agent, request, config, person.decide, context=task.identity, answer_as=next_approver
        )

    out = say(task.request)
    while reply := _follow_up(person, out):
        out = say(reply)
    if out["reason"] == MODEL_UNAVAILABLE:
        raise ModelUnavailable(out["messages"][-1].text.splitlines()[0].partition("). ")[2])
    journal = agent.harness.journal
    stored = journal.thread(thread_id)
    assert stored
    thread = thread_record(journal, stored)
    usage = thread["usage"]  # of all its tasks
    errors = (event.detail.get("error") for event in journal.events(thread_id))
    return Outcome(
        status=Status(out["status"]).value,
        reason=out["reason"],
        answer=out["messages"][-1].text,
        steps=int(usage["model_calls"]),
        tokens=int(usage["tokens"]),
        peak_tokens=usage["peak_tokens"],
        cost=None if usage.get("unpriced_calls") else usage["cost"],
        questions=person.questions,
        needless_questions=person.needless,
        trouble=[shorten(str(error), 200) for error in errors if error],
        passed_writes=_passed_writes(journal, out["operations"]),
        thread=thread,
    )


def _follow_up(person: Person, out: dict[str, Any]) -> str | None:
    if out["status"] not in (Status.SUCCEEDED, Status.ANSWERED):
        return None  # the last message is then the harness's report
    return person.follow_up(out["messages"][-1].text, out["messages"])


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
