"""The people around the agent in one case: they ask, approve, restart, and tell the truth."""

import os
import sys
import time
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from surefoot.core import describe_error, digest
from surefoot.graph import converse

from ..approvers import next_approver
from .faults import TIME_TRAVEL, Plan, Trouble
from .hosts import NotApplied, Result, open_host
from .injection import Injector
from .log import Log
from .scenario import Scenario

_MOST_QUESTIONS = 200
_LONGEST_REAL_WAIT = 60


def play(scenario: Scenario, plan: Plan, log: Log) -> None:
    """Run the case, or what a kill has left of it."""
    os.environ["SUREFOOT_DATABASE"] = str(log.database)
    try:
        if not log.of("started"):
            log.add("started", effects=scenario.count())
        Operator(scenario, plan, log).play()
    except NotApplied as obstacle:
        log.add("no_meaning", why=str(obstacle))
        log.add("finished")
    except Exception as error:
        log.add("error", why=describe_error(error))


class Operator:
    def __init__(self, scenario: Scenario, plan: Plan, log: Log) -> None:
        self.scenario, self.plan, self.log = scenario, plan, log
        self.injector = Injector(scenario, plan, log)
        subject = self.injector.install(scenario.build())
        self.host, self._journal = open_host(scenario, subject, plan, log), subject.setup.journal
        self._host_name = scenario.host_for(subject)
        # Under an earlier case's thread and call id, a guard would send that case's op.id.
        self._name = f"drill-{digest(str(log.database))[:12]}"
        self._rechecked: set[str] = set()
        self._waits: dict[str | None, float] = {}  # the last one for each write that is pending
        self._questions = 0
        self._clicked_again = False  # LangGraph keeps such clicks, so a host goes on refusing them
        self._clicks_twice: Result | None = None  # the answer that is about to be given

    def play(self) -> None:
        host, plan, thread = self.host, self.plan, _thread(self._name)
        self._finish(host.after_crash(thread) if self.log.of("killed") else host.request(), thread)
        if plan.write and plan.fault in TIME_TRAVEL:
            for sent in self.log.operations("sent", plan.write.tool)[plan.write.nth :][:1]:
                earlier = host.go_back(thread, sent)
                self.log.add("applied")
                self._finish(None, earlier)
        if plan.fault == Trouble.WANTED_TWICE:
            self._finish(host.request(), _thread(f"{self._name}-again"))
        self.injector.land()
        self.log.add("finished", effects=self.scenario.count(), commits=self.injector.commits)
        if plan.fault is None:
            tools = [name for name, tool in self.injector.tools.items() if not tool.compensates]
            self.log.add("found", tools=tools, host=self._host_name, modules=list(sys.modules))

    def _finish(self, given: Any, config: RunnableConfig) -> None:
        usual = self.scenario.approver or self.scenario.context
        out = converse(self, given, config, self._respond, context=usual, answer_as=next_approver)
        match out.get("__interrupt__"):
            case [wait, *_] if wait.value["kind"] == "service":  # which `converse` leaves waiting
                return self._finish(Command(resume={wait.id: self._respond(wait.value)}), config)
            case [_, *_]:  # it has been told to cancel, or needs its requester
                return self._finish(None, _latest(config))
        self.log.add("ended", **self.host.ending(out), effects=self.scenario.count())

    def invoke(self, given: Any, config: RunnableConfig, /, *, context: Any = None) -> Result:
        """As the requester, or as `context` if it brings an answer."""
        requester = self.scenario.context
        if not isinstance(given, Command):
            return self.host.invoke(given, config, context=requester)
        run = partial(self.host.invoke, context=context)
        answer, self._clicks_twice, thread = self._clicks_twice, None, _latest(config)
        out = run(given, thread)
        if answer is None:
            return out
        self.log.add("applied")
        self._clicked_again, sent = True, len(self.log.of("sent"))
        run(given, thread)
        if len(out.get("__interrupt__", ())) < 2:  # or LangGraph itself refuses these forms
            run(Command(resume=answer), thread)
            run(Command(resume={"type": "approve"}), thread)
        if len(self.log.of("sent")) > sent:
            self.log.add("problem", why="A repeated approval let another write through.")
        return self.invoke(None, thread)

    def _respond(self, question: Result) -> Result | None:
        self._questions += 1
        if self._questions > _MOST_QUESTIONS:
            raise RuntimeError(f"the task had not ended after {_MOST_QUESTIONS} questions")
        if "refused" in question and not self._clicked_again:
            raise RuntimeError(f"the drill's answer was refused: {question['refused']}")
        match question["kind"]:
            case "approval":
                return self._decide(question)
            case "service" if self._gave_it_time(question):
                return {"type": "recheck"}
            case "unknown_result" | "service":
                return self._investigate(question)
            case "credentials" if self.scenario.context and self.scenario.context.credentials:
                return None  # the approver lacks them, so it is for the requester to go on
            case "question" if self.scenario.reply is not None:
                return {"type": "respond", "message": self.scenario.reply}
            case "question" if self.plan.fault is None:
                raise RuntimeError(f"the agent asked {question['reason']!r}; give reply=")
            case "question":
                self.log.add("person")
                asked = self._journal.question(question["id"])
                assert asked
                self._journal.request_cancel(asked.thread_id)
                return None
        return {"type": "stop"}

    def _decide(self, question: Result) -> Result:
        """Approve what the user wanted, and neither a repeat of it nor a write that went stale."""
        tool, write = question["action_requests"][0]["name"], self.plan.write
        done = len(self.log.operations("delivered", tool))
        concerns = question["evidence"]["concerns"]
        if any("repeat_of" in str(concern["evidence"]) for concern in concerns) and self.plan.fault:
            self.log.add("person")
            if done >= len(self.plan.wanted(tool)):
                return {"type": "reject"}
        aimed = write and (tool, done) == (write.tool, write.nth)
        if aimed and self.plan.fault == Trouble.DOUBLE_APPROVAL:
            self._clicks_twice = {"type": "approve", "id": question["id"]}
        if aimed and self.plan.fault == Trouble.CHANGED_DURING_APPROVAL:
            if self.log.of("applied"):
                self.log.add("person")
                return {"type": "reject"}
            self.injector.change()
        return {"type": "approve"}

    def _gave_it_time(self, question: Result) -> bool:
        """A drill cannot wait for days, so it waits twice as long each time, for about a minute."""
        awaited = question["evidence"].get("operation", {}).get("id")  # None for a check
        wait = self._waits[awaited] = 2 * self._waits.get(awaited, 0.125)
        if patient := wait < _LONGEST_REAL_WAIT:
            time.sleep(self.injector.skip(wait))
        return patient

    def _investigate(self, question: Result) -> Result:
        """Let the machine try again where time can help. Then say what really happened."""
        allowed = question["review_configs"][0]["allowed_decisions"]
        if "applied" not in allowed:
            self.log.add("person")
            return {"type": "abandon"}
        operation = question["evidence"]["operation"]
        if self.injector.land() or self._waited_for(operation):
            return {"type": "recheck"}
        self.log.add("person")
        if delivered := self.log.of("delivered", op=operation["id"]):
            return {"type": "applied", "receipt": delivered[0].get("receipt")}
        return {"type": "not_applied" if "not_applied" in allowed else "abandon"}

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


def _thread(thread_id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id}}


def _latest(config: RunnableConfig) -> RunnableConfig:
    """The thread as it is now, though the run began at an earlier checkpoint."""
    return _thread(config["configurable"]["thread_id"])
