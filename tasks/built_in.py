"""The tools that the harness brings. The window offers each only when it can be of use."""

from functools import cache
from typing import Literal

from pydantic import BaseModel

from surefoot.context import Layout, Trust, matching, recalled
from surefoot.core import Rejected, shorten
from surefoot.tools import Output, Tool, read_tool
from surefoot.writes import barred

from .run import Run
from .waiting import withdraw_waiting

_TOOLS_FOUND = 5
_MOST_TODOS = 50


def _harness_says(text: str, **noted: object) -> Output:
    return Output(text, noted={"trust": Trust.HARNESS, **noted})


async def recall(run: Run, query: str = "", step: int = 0, start: int = 0) -> Output:
    """Search earlier steps for the words of `query`, or read one `step` in full."""
    layout = Layout.load(run.progress.get("layout")) or Layout(run.harness.context_tokens)
    steps, limit = run.transcript.steps, layout.result_limit
    return _harness_says(recalled(steps, query=query, step=step, start=start, limit=limit))


async def ask_user(run: Run, question: str) -> None:
    """Ask the user for something that you need and cannot look up."""
    raise AssertionError("the gate pauses for this call, so it never runs")


async def wait_for_reply(run: Run, question: str) -> None:
    """Pause the task and put a question to the user. Only for what no other tool can tell you."""
    await ask_user(run, question)


async def withdraw(run: Run) -> Output:
    """Cancel the call that is waiting. Only if the user no longer wants it."""
    if not run.can_withdraw:
        raise Rejected("No call is waiting that can be withdrawn. Tell the user how things stand.")
    return _harness_says(await withdraw_waiting(run))


async def withdraw_waiting_call(run: Run) -> Output:
    """Cancel the call that is waiting. Only if the user no longer wants it."""
    return await withdraw(run)


class Todo(BaseModel):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


async def write_todos(run: Run, todos: list[Todo]) -> Output:
    """Replace your to-do list for a long task. It always stays in view."""
    if len(todos) > _MOST_TODOS:
        raise Rejected(f"Keep the list to {_MOST_TODOS} items.")
    items = [{"content": shorten(todo.content, 300), "status": todo.status} for todo in todos]
    return _harness_says(f"The list now has {len(items)} items.", todos=items)


async def find_tools(run: Run, query: str) -> Output:
    """More tools exist than are shown. Search them by what they do, to have them offered."""
    usable = allowed_tools(run)
    found = matching(usable, query)[:_TOOLS_FOUND]
    lines = [f"{tool.name}: {shorten(tool.description, 200)}" for tool in found]
    text = "\n".join(lines) or f"None matches. There are: {', '.join(t.name for t in usable)}"
    return _harness_says(text, found=[tool.name for tool in found])


@cache
def built_in_tools() -> dict[str, Tool]:
    in_a_pause = (ask_user, wait_for_reply, withdraw, withdraw_waiting_call)
    functions = (*in_a_pause, write_todos, recall, find_tools)
    return {function.__name__: read_tool(function, sensitive=False) for function in functions}


def is_own(tool: Tool) -> bool:
    return built_in_tools().get(tool.name) is tool


def allowed_tools(run: Run) -> list[Tool]:
    """Those of the user's tools that the task may call now."""
    return [t for t in run.harness.tools.values() if not is_own(t) and not barred(run, t)]
