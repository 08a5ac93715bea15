"""The agent under test: an erratic scripted model, and tools and hooks that fail at random."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from langchain_core.messages import AIMessage, BaseMessage

from surefoot.core import (
    Allow,
    Ask,
    Budget,
    Clock,
    Deny,
    NotSent,
    Operation,
    Pending,
    Rejected,
    Task,
    Verdict,
)
from surefoot.graph import Agent, build_agent
from surefoot.tools import Tool, read_tool, write_tool

from ..script import Reply, call
from ..scripted import ScriptedModel
from .machines import Hanging
from .referee import APPROVAL_EXPIRES, MODEL_CALLS, Ruling
from .service import DEDUPES_FOR, FAULTS, LONGEST_HANG, SETTLES_WITHIN, TIMEOUT, Setup

if TYPE_CHECKING:
    from .schedule import Schedule


class Subject:
    """Agents are built once. `schedule` is the one that they are now part of."""

    schedule: "Schedule"

    def build(self, setup: Setup, database: Path, clock: Clock) -> Agent:
        return build_agent(
            ScriptedModel(self._reply),
            self._tools(setup),
            checks=[self._check],
            budget=Budget(model_calls=MODEL_CALLS, seconds=10**9),
            approval_expires=APPROVAL_EXPIRES,
            lock_timeout=0,
            database=database,
            clock=clock,
        )

    def _tools(self, setup: Setup) -> list[Tool]:
        def read_page(page: int) -> dict[str, int]:
            """Read one page of the ledger."""
            self.schedule.moment("in a read")
            return {"page": page}

        def refund(order: str, amount: int, reason: str, op: Operation) -> Any:
            """Refund an order."""
            return self._send(op)

        options: dict[str, Any] = {
            "key": ["order"] if setup.sameness == "key" else None,
            "repeatable": setup.sameness == "repeatable",
            "dedupes_for": DEDUPES_FOR if "dedupes" in setup.protection else None,
            "lookup": self._flaky(self._lookup) if "lookup" in setup.protection else None,
            "settles_within": SETTLES_WITHIN if "settles" in setup.protection else None,
            "verify": self._flaky(self._read_back) if setup.reads_back else None,
            "version": lambda op: self.schedule.service.orders[op.args["order"]].version,
            "policy": self._policy,
            "timeout": TIMEOUT,
        }
        return [read_tool(read_page), write_tool(refund, **options)]

    def _reply(self, messages: list[BaseMessage]) -> Reply:
        schedule, random = self.schedule, self.schedule.random
        made = [c for m in messages if isinstance(m, AIMessage) for c in m.tool_calls]
        writes = [c["args"] for c in made if c["name"] == "refund"]
        wanted = schedule.wanted[schedule.visit.thread]
        just_wrote = messages[-1].type == "tool" and made[-1]["name"] == "refund"
        calls = [call("refund", **wanted)]
        if schedule.rambles or random.random() < 0.1:
            calls = [call("read_page", page=len(made))]
        elif random.random() < (0.7 if just_wrote else 0.1):
            calls = []
        elif random.random() < 0.25:
            calls = [call("refund", **{**wanted, "reason": random.choice(["broken", "late"])})]
        elif random.random() < 0.15:
            calls += [call("refund", **{**wanted, "order": random.choice("AB")})]
        on_branch = len(writes) + sum(each.name == "refund" for each in calls)
        schedule.referee.model_called(schedule.visit, on_branch)
        schedule.moment("in the model")
        return calls or "It is done."

    def _send(self, op: Operation) -> Any:
        schedule, service = self.schedule, self.schedule.service
        thread = schedule.visit.thread
        schedule.referee.sending(schedule.visit, op)
        schedule.moment("before a send")
        faults = [*FAULTS, *[schedule.usual_fault] * 12]
        faults += ["never completes"] * 4 * schedule.setup.reads_back
        fault = schedule.random.choice(faults) if schedule.happens("network") else None
        schedule.note(fault or "delivered", op.args)
        try:
            match fault:
                case None:
                    return service.commit(op, thread, service.clock.now())
                case "never completes":
                    return {"status": "accepted"}
                case "not sent":
                    raise NotSent("no connection")
                case "refused":
                    raise Rejected("the gateway said no")
                case "hang":
                    raise self._hang(op, thread)
                case "late commit":
                    service.commit_late(op, thread, schedule.random.uniform(0, SETTLES_WITHIN))
                case "reply lost":
                    service.commit(op, thread, service.clock.now())
            raise ConnectionError("the connection closed")
        finally:
            schedule.moment("after a send")

    def _hang(self, op: Operation, thread: str) -> Hanging:
        schedule, hanging = self.schedule, Hanging()
        process, sent = schedule.visit.process, schedule.random.random() < 0.7
        life = schedule.deaths[process]

        def end(at: float) -> None:
            if schedule.deaths[process] != life:
                return
            with schedule.undisturbed():
                try:
                    if not sent:
                        raise NotSent("no connection")
                    hanging.future.set_result(schedule.service.commit(op, thread, at))
                except (NotSent, Rejected) as error:
                    hanging.future.set_exception(error)

        schedule.service.later(schedule.random.uniform(TIMEOUT, LONGEST_HANG), end)
        return hanging

    def _flaky(self, hook: Callable[[Operation], Any]) -> Callable[[Operation], Any]:
        def flaky(op: Operation) -> Any:
            if self.schedule.happens("hook"):
                raise self.schedule.random.choice([ConnectionError(), KeyError(), Hanging()])
            found = hook(op)
            self.schedule.moment("after a hook")
            return found

        return flaky

    def _lookup(self, op: Operation) -> Any:
        return self.schedule.service.find(op.id)

    def _read_back(self, op: Operation) -> bool | Pending:
        return bool(self._lookup(op)) or Pending()

    def _policy(self, op: Operation) -> Verdict | None:
        schedule = self.schedule
        rule = schedule.service.orders[op.args["order"]].rule
        verdict: Verdict | None = Allow()
        if schedule.happens("hook"):
            verdict = None
        elif rule == "deny":
            verdict = Deny("the order is frozen")
        elif rule != "allow" and op.args["amount"] > 100:
            verdict = Ask("A large refund.")
        schedule.visit.rulings[op.id] = Ruling(op, verdict, schedule.service.clock.now())
        return verdict

    def _check(self, task: Task) -> bool | str:
        schedule = self.schedule
        order, nonsense = schedule.wanted[task.thread_id]["order"], schedule.happens("hook")
        refunded = any(effect.op.args["order"] == order for effect in schedule.service.effects)
        schedule.visit.check_passed = refunded and not nonsense
        return "fine" if nonsense else refunded
