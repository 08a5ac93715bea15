"""Work too long for one context: lay it out as items, then give each to a fresh sub-agent."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any

from langchain_core.messages import ToolCall
from pydantic_core import to_json

from surefoot.core import (
    SERVICE_UNAVAILABLE,
    DeclarationError,
    Duration,
    Failed,
    InputError,
    Operation,
    Passed,
    Rejected,
    Task,
    shorten,
    to_seconds,
)
from surefoot.sessions import HookFailed
from surefoot.tasks import Check, Outage, Plan, Run, ToolUse, use
from surefoot.tools import Tool, check_hook, is_transient, read_tool
from surefoot.writes import task_of

from .agent import Agent
from .build import build_agent
from .handoffs import MOST_LISTED, Handoff, WorkItem, WorkPlan, listing
from .sub_agents import Delegate

_LONGEST_GAP = 3000


def long_task(
    lay_out: Agent | Callable[[Task], Iterable[WorkItem] | WorkPlan],
    worker: Agent,
    *,
    check: Callable[[WorkItem], Any],
    constraints: Iterable[str] = (),
    attempts: int = 3,
    checks: Iterable[Check] = (),
    check_timeout: Duration = 60,
    **options: Any,
) -> Agent:
    """An agent that lays a request out as items, and has `worker` take them one at a time.

    `lay_out` is plain code, or an agent with `response_format=WorkPlan`. From then on only `check`
    marks an item done, and an item gets `attempts` workers. The task succeeds when every item's
    check passes at the end, and so do `checks`. Send `inputs={"handoff": ...}` to carry on from a
    `Handoff` of another thread or database. Other options go to `build_agent`.
    """
    if isinstance(constraints, str) or not (isinstance(attempts, int) and attempts > 0):
        raise DeclarationError("long_task takes constraints=[...], and attempts= of 1 or more.")
    check_hook("check=", check, "item")
    timeout = to_seconds("check_timeout", check_timeout)

    async def check_item(handoff: Handoff, run: Run) -> dict[str, str | None]:
        match await _unless_down(run, check, handoff.next, timeout):
            case True | Passed():
                return {"gap": None}
            case Failed(gap):
                return {"gap": shorten(str(gap), _LONGEST_GAP)}
        return {"gap": "its check did not pass"}

    def every_item_passes(task: Task) -> Passed | Failed:
        handoff = task.answer  # the workflow's own, made just now from the checks
        if handoff.open:
            return Failed(f"{[item.id for item in handoff.open]} are open. {handoff.gap}")
        return Passed([item.check for item in handoff.done])

    def workflow(task: Task) -> Plan:
        given = task.inputs.get("handoff") or (yield use("lay_out"))
        return (yield from _work_through(Handoff.model_validate(given), attempts))

    tools = [
        read_tool(_FirstPhase(lay_out, list(constraints), timeout), name="lay_out", untrusted=True),
        read_tool(check_item, untrusted=True, sensitive=False),
        _Worker(worker).declare(name="work", repeatable=True),
    ]
    return build_agent(
        workflow,
        tools,
        checks=[every_item_passes, *checks],
        check_timeout=timeout,
        response_format=Handoff,
        **options,
    )


async def _unless_down(run: Run, hook: Callable[[Any], Any], argument: Any, timeout: float) -> Any:
    """An outage of what a hook reads says nothing about the work, so the task can go on later."""
    try:
        return await run.hook(hook, argument, timeout)
    except HookFailed as failure:
        if failure.__cause__ and is_transient(failure.__cause__):
            why = f"{failure}\nOnce that is fixed, invoke(None, config) takes the task up again."
            raise Outage(SERVICE_UNAVAILABLE, why) from failure
        raise


def _work_through(start: Handoff, attempts: int) -> Generator[Any, Any, Handoff]:
    """Go over the items until a round needs no work, since one item's change can break another."""
    if start.unlisted:
        raise InputError("This hand-off lists only some of the items. Take it from Handoff.of().")
    items = WorkPlan(items=[*start.done, *start.open]).items
    done = {item.id for item in start.done}
    tried: Counter[str] = Counter()
    interrupted: Counter[str] = Counter()  # by a message, which uses up no attempt
    rehearsed: set[str] = set()  # in a dry run, where no work could make a check pass

    def handoff(place: int | None, gap: str | None = None, *, whole: bool = False) -> Handoff:
        first = max(min((place or 0) - MOST_LISTED // 2, len(items) - MOST_LISTED), 0)
        listed = items if whole else items[first : first + MOST_LISTED]
        item = None if place is None else items[place]
        return listing(start, listed, done, next=item, gap=gap, unlisted=len(items) - len(listed))

    while True:
        before, whole = tried.total(), True  # the round's first call lists all, for `Handoff.of`
        for place, item in enumerate(items):
            while item.id not in rehearsed:
                checked = yield _ItemCall("check_item", {"handoff": handoff(place, whole=whole)})
                gap, whole = checked["gap"], False
                if gap is None:
                    break
                done.discard(item.id)
                if tried[item.id] - interrupted[item.id] == attempts:
                    return handoff(place, gap, whole=True)
                tried[item.id] += 1
                report = yield _ItemCall("work", {"handoff": handoff(place, gap)})
                if report is None or report["reason"] == "dry_run":
                    rehearsed.add(item.id)
                else:
                    interrupted[item.id] += report["reason"] == "cancelled"
            done.add(item.id)
        if tried.total() == before:
            return handoff(None, whole=True)


class _ItemCall(ToolUse):
    def is_call(self, call: ToolCall, tools: Mapping[str, Tool]) -> bool:
        """Version 1 listed every item in every call."""
        stored = call["args"].get("handoff", {})
        if "unlisted" in stored or self.name != call["name"]:
            return super().is_call(call, tools)
        wanted = self.args(tools)["handoff"]
        return all(wanted[name] == stored.get(name) for name in ("goal", "next", "gap"))


class _FirstPhase:
    """It takes no argument, so that a later message cannot have the checks laid out anew."""

    def __init__(self, lay_out: Any, constraints: list[str], timeout: float) -> None:
        self._constraints, self._timeout = constraints, timeout
        if not isinstance(lay_out, Agent):
            self._lay_out = check_hook("lay_out", lay_out, "task")
        elif (
            planner := Delegate(lay_out)
        ).writes or planner.harness.response_format is not WorkPlan:
            raise DeclarationError(
                "An agent that lays out work takes only read tools, and response_format=WorkPlan."
            )
        else:
            self._lay_out = planner

    async def __call__(self, op: Operation, run: Run) -> Handoff:
        goal = run.goal(run.task.id)
        if isinstance(self._lay_out, Delegate):
            task = "\n".join([goal, *self._constraints])
            report = await self._lay_out.hand_over(task, op, run, run.task.inputs)
            if not isinstance(report["answer"], dict):
                raise Rejected(f"the work was not laid out: {report['answer']}")
            plan = WorkPlan(**report["answer"])
        else:
            items = await _unless_down(run, self._lay_out, task_of(run), self._timeout)
            plan = items if isinstance(items, WorkPlan) else WorkPlan(items=items)
        return Handoff(goal=goal, constraints=self._constraints, done=[], open=plan.items)


class _Worker(Delegate):
    reads_the_goal = True  # so a message ends its work, and the next worker hears that message

    async def __call__(self, handoff: Handoff, op: Operation, run: Run) -> Any:  # type: ignore[override]
        said = run.goal(run.task.id)  # with whatever the user has added since the first phase
        goal = said if said.startswith(handoff.goal) else f"{handoff.goal}\n\n{said}"
        unsaid = set() if handoff.unlisted else {"unlisted"}
        facts = handoff.model_copy(update={"goal": goal}).model_dump(mode="json", exclude=unsaid)
        # A small model takes up the first item that it reads, even one that is done.
        item, done = facts.pop("next"), facts.pop("done")
        wanted = f"Do only the next item, and then stop: {item['description']}"
        task = to_json({"your_task": wanted, "next": item, **facts, "done": done}).decode()
        inputs = {name: value for name, value in run.task.inputs.items() if name != "handoff"}
        return await self.hand_over(task, op, run, inputs)
