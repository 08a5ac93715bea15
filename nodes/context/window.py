"""The request for one model call, within one token cap.

It is derived from the transcript and one stored number, how many steps are folded. Between folds
each request extends the one before, so the provider's prefix cache keeps hitting.
"""

from collections.abc import Iterable
from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from surefoot.core import count_tokens, to_text
from surefoot.tools import Tool

from ..gate import barred
from ..run import Run
from ..transcript import MARK, Step, mark
from .built_in import is_own
from .digest import record
from .views import View, preview, view, whole

# Shares of the cap.
TOOLS = 0.25
PROTECTED_AND_TOOLS = 0.45  # tools may use what instructions and goal leave of this
NOT_HISTORY = 0.8
ONE_STEP = 0.25
# Shares of the room that is left for history.
RECORD = 0.35
KEPT_AT_A_FOLD = 0.25

_PINNED_MESSAGES = 8
_TODOS_FROM_STEP = 8


class Window(NamedTuple):
    messages: list[BaseMessage]
    tools: list[Tool]
    tokens: int


def _tokens(parts: Iterable[View] | Iterable[Tool]) -> int:
    return sum(part.tokens for part in parts)


def window(run: Run) -> Window:
    """The next request. Folds older steps first if it would not fit."""
    transcript = run.transcript
    cap = int(run.harness.context_tokens * run.progress.get("shrink", 1))
    folded = min(run.progress.get("folded", 0), len(transcript.steps) - 1)
    goal = transcript.goal(run.task.id)
    goal = goal[:1] + goal[1:][1 - _PINNED_MESSAGES :]
    system = _system(run, cap)
    tools, own, some_hidden = _tools(run, cap, system.tokens + _tokens(map(whole, goal)), folded)
    fixed = system.tokens + _tokens(tools) + _tokens(own.values())
    goal_limit = max(int(cap * NOT_HISTORY) - fixed, cap // 20) // max(len(goal), 1)
    pinned = {step.number: view(step, goal_limit) for step in goal}
    room = max(cap - fixed - _tokens(pinned.values()), 0)
    step_limit = int(min(cap * ONE_STEP, room * (1 - RECORD)))

    def shown(step: Step) -> View:
        if step.kind == "system":
            return View([], 0)
        return pinned.get(step.number) or view(step, step_limit)

    def history(folded: int) -> list[View]:
        earlier = [seen for number, seen in pinned.items() if number <= folded]
        if folded:
            earlier.append(_record(run, folded, set(pinned), int(room * RECORD)))
        return [*earlier, *map(shown, transcript.steps[folded:])]

    views = history(folded)
    if fixed + _tokens(views) > cap:
        sizes = (0 if s.number in pinned else shown(s).tokens for s in reversed(transcript.steps))
        folded = max(len(transcript.steps) - _kept(sizes, room, step_limit), folded)
        run.advance(folded=folded)
        run.detail["folded"] = folded
        views = history(folded)
    useful = {
        "ask_user": True,
        "write_todos": folded or len(transcript.steps) - goal[0].number >= _TODOS_FROM_STEP,
        "recall": folded or any(seen.clipped for seen in views),
        "find_tools": some_hidden,
    }
    tools += [tool for name, tool in own.items() if useful[name]]
    messages = [message for seen in (system, *views) for message in seen.messages]
    return Window(messages, tools, system.tokens + _tokens(tools) + _tokens(views))


def _kept(newest_first: Iterable[int], room: int, step_limit: int) -> int:
    """How many steps stay whole. Few do, so that the next fold is many steps away."""
    total = count = 0
    for size in newest_first:
        total += size
        # The newest stays if it fits at all; one with too many calls for that is folded too.
        if total > (room * KEPT_AT_A_FOLD if count else max(step_limit, room * (1 - RECORD))):
            break
        count += 1
    return count


def _system(run: Run, cap: int) -> View:
    """Only the application writes here. Tool output never does."""
    key = (run.task.id, len(run.transcript.system), cap)
    if run.memo.get("system", (None,))[0] != key:
        parts = [run.harness.instructions]
        for step in run.transcript.system:
            parts.append(preview(str(step.head.text), cap // 3 // key[1], step.number))
        if run.task.scope is not None:
            allowed = preview(to_text(run.task.scope), cap // 10, 0)
            parts.append(f"This request authorises only these writes and arguments: {allowed}")
        text = "\n\n".join(dict.fromkeys(filter(None, parts)))
        run.memo["system"] = (
            key,
            View([SystemMessage(text)] if text else [], count_tokens(text) + 5),
        )
    return run.memo["system"][1]  # type: ignore[no-any-return]


def _record(run: Run, folded: int, pinned: set[int], limit: int) -> View:
    key = (folded, pinned, limit)
    if run.memo.get("record", (None,))[0] != key:
        text = record(run.transcript, folded, pinned, limit - 5)
        message = HumanMessage(text, response_metadata={MARK: {"note": "record"}})
        run.memo["record"] = key, View([message], count_tokens(text) + 5)
    return run.memo["record"][1]  # type: ignore[no-any-return]


def _tools(
    run: Run, cap: int, protected: int, folded: int
) -> tuple[list[Tool], dict[str, Tool], bool]:
    """The agent's tools to offer, the built-in ones to keep room for, and whether any is hidden."""
    key = (run.task.id, run.identity)
    if run.memo.get("usable", (None,))[0] != key:
        usable = [tool for tool in run.harness.tools.values() if not barred(run, tool)]
        declared = [tool for tool in usable if not is_own(tool)]
        run.memo["usable"] = key, declared, {t.name: t for t in usable if is_own(t)}
    _, declared, own = run.memo["usable"]
    size = _tokens(declared)
    share = int(max(cap * TOOLS, cap * PROTECTED_AND_TOOLS - protected))
    spare = cap - _tokens(own.values()) - protected - size
    # Until the window is full, tools may use the room that history does not.
    if size <= share or (
        not folded and _tokens(map(whole, run.transcript.steps)) <= spare - cap // 10
    ):
        return list(declared), {k: t for k, t in own.items() if k != "find_tools"}, False
    return _recently_used(run, declared, share, cap // 2), own, True


def _recently_used(run: Run, declared: list[Tool], share: int, largest: int) -> list[Tool]:
    wanted: list[str] = []
    for step in reversed(run.transcript.steps[-100:]):
        wanted += [name for _, m in step.answered() for name in mark(m).get("found", ())]
        wanted += [call["name"] for call in step.calls]
    by_name = {tool.name: tool for tool in declared}
    chosen: set[str] = set()
    for name in dict.fromkeys([*wanted, *by_name]):
        tool = by_name.get(name)
        # The one wanted most gets in even if it is larger than the whole share.
        if tool and tool.tokens <= (largest if not chosen and name in wanted else share):
            chosen.add(name)
            share -= tool.tokens
    return [tool for tool in declared if tool.name in chosen]
