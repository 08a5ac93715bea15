"""The tools that the harness brings. The window offers each only when it can be of use."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

from pydantic import BaseModel

from surefoot.core import Rejected, first_tokens, shorten, to_text
from surefoot.tools import Output, Tool, read_tool

from ..gate import barred
from ..run import Run
from ..transcript import Step, Trust
from .digest import action, source

_AROUND = 120  # characters on each side of a match
_TOOLS_FOUND = 5
_MOST_TODOS = 50


def _harness_says(text: str, **noted: object) -> Output:
    return Output(text, noted={"trust": Trust.HARNESS, **noted})


def _sections(step: Step) -> Iterator[tuple[str, str]]:
    calls = [f"{call['name']}({to_text(call['args'])})" for call in step.calls]
    speaker = {"user": "the user", "model": "you"}.get(step.kind, "the harness")
    yield f"#{step.number} {speaker}", "\n".join([step.head.text, *calls]).strip()
    for call, message in step.answered():
        yield f"#{step.number} {action(call, 80)} ({source(message)})", str(message.text)


def _matches(run: Run, query: str) -> Iterator[str]:
    words = [re.compile(re.escape(word), re.IGNORECASE) for word in query.split()[:20]]
    for step in reversed(run.transcript.steps):
        if any(call["name"] == "recall" for call in step.calls):
            continue
        for label, text in _sections(step):
            hits = [word.search(text) for word in words]
            if all(hit or word.search(label) for hit, word in zip(hits, words, strict=True)):
                phrase = re.search(re.escape(query.strip()), text, re.IGNORECASE)
                start, end = next((hit.span() for hit in (phrase, *hits) if hit), (0, 0))
                yield f"{label}: {text[max(start - _AROUND, 0) : end + _AROUND]}"


async def recall(run: Run, query: str = "", step: int = 0, page: int = 1) -> Output:
    """Search earlier steps for the words of `query`, or read one `step` in full, by pages."""
    steps = run.transcript.steps
    if 0 < step <= len(steps):
        text = "\n".join(f"{label}:\n{text}" for label, text in _sections(steps[step - 1]))
    elif query.strip() and not step:
        text = "\n".join(_matches(run, query)) or "Nothing earlier has those words."
    else:
        raise Rejected(f"Give a query, or a step from 1 to {len(steps)}.")
    # Small enough that the window shows a page whole.
    size, start = max(int(run.harness.context_tokens * run.progress.get("shrink", 1)) // 10, 50), 0
    for _ in range(max(page, 1)):
        shown = first_tokens(text[start : start + size * 4], size)
        start += len(shown)
        if not shown:
            raise Rejected("There is no such page.")
    return _harness_says(shown + (f"\n[more on page {page + 1}]" if start < len(text) else ""))


async def ask_user(run: Run, question: str) -> None:
    """Ask the user for something that you need and cannot look up."""
    raise AssertionError("the gate pauses for this call, so it never runs")


class Todo(BaseModel):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


async def write_todos(run: Run, todos: list[Todo]) -> Output:
    """Replace your to-do list for a long task. It stays in view when older steps are folded."""
    if len(todos) > _MOST_TODOS:
        raise Rejected(f"Keep the list to {_MOST_TODOS} items.")
    items = [{"content": shorten(todo.content, 300), "status": todo.status} for todo in todos]
    return _harness_says(f"The list now has {len(items)} items.", todos=items)


async def find_tools(run: Run, query: str) -> Output:
    """There are more tools than are shown. Search them by what they do, to have them offered."""
    words = set(re.findall(r"[a-z0-9]+|\w", query.casefold()))

    def score(tool: Tool) -> int:
        name, description = tool.name.casefold(), tool.description.casefold()
        exact = 100 * (name == query.strip().casefold())
        return exact + sum(3 * (word in name) + (word in description) for word in words)

    usable = (t for t in run.harness.tools.values() if not is_own(t) and not barred(run, t))
    found = sorted(filter(score, usable), key=score, reverse=True)[:_TOOLS_FOUND]
    lines = [f"{tool.name}: {shorten(tool.description, 200)}" for tool in found]
    text = "\n".join(lines) or "No tool matches. Try other words."
    return _harness_says(text, found=[tool.name for tool in found])


@cache
def built_in_tools() -> dict[str, Tool]:
    functions = (ask_user, write_todos, recall, find_tools)
    return {function.__name__: read_tool(function, sensitive=False) for function in functions}


def is_own(tool: Tool) -> bool:
    return built_in_tools().get(tool.name) is tool
