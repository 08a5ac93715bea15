"""Plain code as the proposer: a generator that yields calls and is sent their results."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from pydantic import BaseModel

from surefoot.core import Status, Task, to_text
from surefoot.tools import Tool, plain_data

from ..outcomes import finish
from ..run import HookFailed, Run
from ..transcript import Step, Trust, mark, new_id, value_of
from .replies import MAX_CALLS, new_call_id


@dataclass(frozen=True)
class ToolUse:
    name: str
    args: dict[str, Any]


def use(tool: Tool | str, /, **args: Any) -> ToolUse:
    """A call for a workflow to yield. Yield a list of them to run reads side by side."""
    return ToolUse(tool if isinstance(tool, str) else tool.name, plain_data(args))


class StepFailed(Exception):
    """Raised at a workflow's `yield` when the call was denied, rejected, doubtful or failed."""


Plan = Generator[ToolUse | Sequence[ToolUse], Any, Any]


def propose_calls(run: Run, uses: Sequence[ToolUse]) -> str:
    calls = [ToolCall(name=u.name, args=u.args, id=new_call_id(), type="tool_call") for u in uses]
    run.say(AIMessage("", tool_calls=calls, id=new_id()))
    return "calls"


def propose_text(run: Run, text: str) -> str:
    run.say(AIMessage(text, id=new_id()))
    return "answer"


class Workflow:
    is_model = False

    def __init__(self, function: Callable[[Task], Plan]) -> None:
        self._function = function

    async def propose(self, run: Run) -> str:
        key = f"plan after {run.progress['heard']}"
        if key not in run.memo:
            goal, inputs = run.goal(run.task.id), run.clean(run.task.inputs)
            task = Task(goal, inputs, [], None, run.identity, run.thread_id)
            run.memo[key] = _Replay(self._function(task), run.transcript.user[-1].number)
        try:
            wanted = await run.hook(run.memo[key].catch_up, run.transcript.steps)
        except HookFailed as failure:
            return finish(run, Status.FAILED, "workflow_failed", str(failure))
        if isinstance(wanted, str):
            return propose_text(run, run.clean(wanted))
        return propose_calls(run, wanted)


class _Replay:
    """Feeds a generator the stored results, so that after a restart it reaches the same place."""

    def __init__(self, plan: Plan, position: int) -> None:
        self._plan, self._position = plan, position
        self._yielded: Any = None
        self._wanted: list[ToolUse] | str | None = None

    def catch_up(self, steps: list[Step]) -> list[ToolUse] | str:
        """The next calls, or the final answer."""
        wanted = self._wanted or self._resume(lambda: next(self._plan))
        for step in steps[self._position :]:
            if step.calls:
                if [ToolUse(call["name"], call["args"]) for call in step.calls] != wanted:
                    raise RuntimeError(
                        f"the workflow did not repeat its step {step.number} when run again. "
                        "Read clocks, random numbers and services only through tools"
                    )
                wanted = self._feed([message for _, message in step.answered()])
        self._position, self._wanted = len(steps), wanted
        return wanted

    def _feed(self, results: list[ToolMessage]) -> list[ToolUse] | str:
        for message in results:
            if message.status == "error" or mark(message).get("trust") == Trust.DOUBTFUL:
                failure = StepFailed(f"{message.name}: {message.text}")
                return self._resume(partial(self._plan.throw, failure))
        values = [value_of(message) for message in results]
        sent = values[0] if isinstance(self._yielded, ToolUse) else values
        return self._resume(partial(self._plan.send, sent))

    def _resume(self, step: Callable[[], Any]) -> list[ToolUse] | str:
        try:
            self._yielded = step()
            while self._yielded == []:
                self._yielded = self._plan.send([])
        except StopIteration as end:
            if isinstance(end.value, BaseModel):
                return end.value.model_dump_json(by_alias=True)
            return to_text(plain_data(end.value or "Finished."))
        uses = list(self._yielded) if isinstance(self._yielded, list | tuple) else [self._yielded]
        if len(uses) > MAX_CALLS or not all(isinstance(each, ToolUse) for each in uses):
            raise TypeError(f"a workflow yields use(tool, ...), or a list of up to {MAX_CALLS}")
        return uses
