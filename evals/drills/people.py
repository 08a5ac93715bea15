"""The people around the agent in one case: they ask, approve, restart, and tell the truth."""

import os
import sys
import time
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot

from surefoot.core import describe_error

from .faults import AT_APPROVAL, TIME_TRAVEL, Plan, Trouble
from .injection import Injector
from .log import Log
from .scenario import Scenario

Result = dict[str, Any]

_MOST_QUESTIONS = 200
_LONGEST_REAL_WAIT = 60


def play(scenario: Scenario, plan: Plan, log: Log) -> None:
    """Run the case, or what a kill has left of it."""
    os.environ["SUREFOOT_DATABASE"] = str(log.database)
    try:
        if not log.of("started"):
            log.add("started", effects=scenario.count())
        Operator(scenario, plan, log).play()
    except Exception as error:
        log.add("error", why=describe_error(error))


class Operator:
    def __init__(self, scenario: Scenario, plan: Plan, log: Log) -> None:
        self.scenario, self.plan, self.log = scenario, plan, log
        self.injector = Injector(scenario, plan, log)
        self.agent = self.injector.install(scenario.build())
        self.thread: RunnableConfig = {"configurable": {"thread_id": "drill"}}
        self._rechecked: set[str] = set()

    def play(self) -> None:
        self._finish(self._invoke(self._opening()))
        if self.plan.fault in TIME_TRAVEL and (earlier := self._earlier()):
            self.log.add("applied")
            self._finish(self._invoke(None, earlier))
        if self.plan.fault == Trouble.WANTED_TWICE:
            self.thread = {"configurable": {"thread_id": "drill-again"}}
            self._finish(self._invoke(self.scenario.input()))
        self.injector.land()
        self.log.add("finished", effects=self.scenario.count(), commits=self.injector.commits)
        if self.plan.fault is None:
            tools = [name for name, tool in self.injector.tools.items() if not tool.compensates]
            self.log.add("found", tools=tools, modules=list(sys.modules))

    def _opening(self) -> Any:
        if not self.log.of("killed") or not self.agent.get_state(self.thread).values.get(
            "messages"
        ):
            return self.scenario.input()
        if self.plan.fault == Trouble.CONTINUE_AFTER_CRASH:
            return {"messages": [("user", "Please continue.")]}
        return None

    def _invoke(self, given: Any, config: RunnableConfig | None = None) -> Result:
        who = self.scenario.context
        if isinstance(given, Command):
            who = self.scenario.approver or who
        # LangGraph's default durability, and its server's, which the agent has to overrule.
        return dict(
            self.agent.invoke(given, config or self.thread, context=who, durability="async")
        )

    def _finish(self, out: Result) -> None:
        for _ in range(_MOST_QUESTIONS):
            if "__interrupt__" not in out:
                ending = {"status": str(out["status"]), "reason": out["reason"]}
                self.log.add("ended", **ending, effects=self.scenario.count())
                return
            out = self._respond(out["__interrupt__"][0].value)
        raise RuntimeError(f"the task had not ended after {_MOST_QUESTIONS} questions")

    def _respond(self, question: Result) -> Result:
        if "refused" in question:
            raise RuntimeError(f"the drill's answer was refused: {question['refused']}")
        match question["kind"]:
            case "approval":
                return self._decide(question)
            case "unknown_result":
                return self._investigate(question)
            case "question" if self.scenario.reply is not None:
                return self._answer(question, "respond", message=self.scenario.reply)
            case "question" if self.plan.fault is None:
                raise RuntimeError(f"the agent asked {question['reason']!r}; give reply=")
            case "question":
                self.log.add("person")
                return self.agent.cancel(self.thread, context=self.scenario.context)
        return self._answer(question, "stop")

    def _answer(self, question: Result, type: str, **fields: Any) -> Result:
        return self._invoke(Command(resume={"id": question["id"], "type": type, **fields}))

    def _decide(self, question: Result) -> Result:
        """Approve what the user wanted, and neither a repeat of it nor a write that went stale."""
        tool, write = question["action_requests"][0]["name"], self.plan.write
        done = len(self.log.operations("delivered", tool))
        concerns = question["evidence"]["concerns"]
        if any("repeat_of" in str(concern["evidence"]) for concern in concerns) and self.plan.fault:
            self.log.add("person")
            if done >= len(self.plan.wanted(tool)):
                return self._answer(question, "reject")
        if not (
            write and (tool, done) == (write.tool, write.nth) and self.plan.fault in AT_APPROVAL
        ):
            return self._answer(question, "approve")
        if self.plan.fault == Trouble.DOUBLE_APPROVAL:
            return self._approve_twice(question)
        if self.log.of("applied"):
            self.log.add("person")
            return self._answer(question, "reject")
        self.injector.change()
        return self._answer(question, "approve")

    def _approve_twice(self, question: Result) -> Result:
        self._answer(question, "approve")
        self.log.add("applied")
        sent = len(self.log.of("sent"))
        self._answer(question, "approve")
        self._invoke(Command(resume={"type": "approve"}))
        if len(self.log.of("sent")) > sent:
            self.log.add("problem", why="A repeated approval let another write through.")
        return self._invoke(None)

    def _investigate(self, question: Result) -> Result:
        """Let the machine try again where time can help. Then say what really happened."""
        operation = question["evidence"]
        if "applied" not in question["review_configs"][0]["allowed_decisions"]:
            self.log.add("person")
            return self._answer(question, "abandon")
        operation = operation["operation"]
        if self.injector.land() or self._waited_for(operation):
            return self._invoke(None)
        self.log.add("person")
        if delivered := self.log.of("delivered", op=operation["id"]):
            return self._answer(question, "applied", receipt=delivered[0].get("receipt"))
        return self._answer(question, "not_applied")

    def _waited_for(self, operation: Result) -> bool:
        within = self.injector.tools[operation["tool"]].settles_within
        if within is None or operation["id"] in self._rechecked:
            return False
        self._rechecked.add(operation["id"])
        if self.log.of("delivered", op=operation["id"]):
            if self.plan.fault != Trouble.LOOKUP:
                return False
            within = min(within, _LONGEST_REAL_WAIT)  # a slow index gets its time, in one case
        time.sleep(self.injector.skip(within))
        return True

    def _earlier(self) -> RunnableConfig | None:
        """The checkpoint from before the write, or from before the model proposed it."""
        assert self.plan.write
        ids = self.log.operations("sent", self.plan.write.tool)[self.plan.write.nth :][:1]
        before: dict[tuple[str, ...], StateSnapshot] = {}
        for snapshot in reversed(list(self.agent.get_state_history(self.thread))):
            if any(shown["id"] in ids for shown in snapshot.values.get("operations", ())):
                break
            before[snapshot.next] = snapshot
        else:
            return None
        if self.plan.fault == Trouble.REWORDED_FORK:
            return self._reworded(before[("policy_gate",)])
        return before[("execute" if self.plan.fault == Trouble.REPLAY else "propose",)].config

    def _reworded(self, snapshot: StateSnapshot) -> RunnableConfig | None:
        messages = reversed(snapshot.values["messages"])
        proposal = next(m for m in messages if isinstance(m, AIMessage)).model_copy(deep=True)
        reworded = False
        for call in proposal.tool_calls:
            tool = self.agent.harness.tools.get(call["name"])
            if tool and tool.writes:
                texts = [name for name, value in call["args"].items() if isinstance(value, str)]
                for name in [name for name in texts if name not in (tool.key or ())][-1:]:
                    call["args"][name] += " (as requested)"
                    reworded = True
        if not reworded:
            self.log.add("not_applied", why="It has no text argument outside its key.")
            return None
        return self.agent.update_state(snapshot.config, {"messages": [proposal]}, as_node="propose")
