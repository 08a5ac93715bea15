"""Where the time of a step goes, under `invoke` or `Guard.call`.

Only a few functions are timed, since a profiler that sees every call makes small ones look slow.
"""

import inspect
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any
from unittest.mock import patch

_OUTSIDE = "LangGraph or caller"
_PARTS = {
    "graph.wiring:Node.invoke": "rest of Surefoot",
    "writes.guard:Guard.call": "rest of Surefoot",
    "graph.middleware.middleware:GuardMiddleware.wrap_tool_call": "rest of Surefoot",
    "sessions.opening:SessionOpener.open": "lock and unlock",
    "sessions.opening:SessionOpener.close": "lock and unlock",
    "journal.ownership:Ownership.commit": "commits",
    "journal.checkpointer:Checkpointer.store": "checkpoints",
    "journal.lease:index_write": "audit index",
    "journal.lease:index_long_receipts": "audit index",
    "tasks.model:next_request": "request",
    "models:Endpoint.call": "model and tool",
    "tools.calls:Call.result": "model and tool",
    "nodes.policy_gate:screen_call": "gate",
    "writes.guarded:screen": "gate",
}


class Stopwatch:
    """Each moment is charged to the innermost part that is running."""

    def __init__(self) -> None:
        self._seconds = defaultdict[str, float](float)
        self._running, self._since = [_OUTSIDE], time.perf_counter()

    def lap(self) -> dict[str, float]:
        """The seconds of each part since the last lap."""
        self._charge()
        return {part: self._seconds.pop(part) for part in sorted(self._seconds)}

    def _charge(self) -> None:
        before, self._since = self._since, time.perf_counter()
        self._seconds[self._running[-1]] += self._since - before

    @contextmanager
    def _inside(self, part: str) -> Iterator[None]:
        self._charge()
        self._running.append(part)
        try:
            yield
        finally:
            self._charge()
            self._running.pop()

    def timing(self, part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            with self._inside(part):
                return function(*arguments, **options)

        async def awaited(*arguments: Any, **options: Any) -> Any:
            with self._inside(part):
                return await function(*arguments, **options)

        return awaited if inspect.iscoroutinefunction(function) else timed


@contextmanager
def stopwatch_on_each_part() -> Iterator[Stopwatch]:
    """Build the harness inside this, since `create_agent` keeps the methods that it finds."""
    stopwatch = Stopwatch()
    with ExitStack() as patches:
        for target, part in _PARTS.items():
            module, _, path = target.partition(":")
            owner, _, name = path.rpartition(".")
            holder = import_module(f"surefoot.{module}")
            holder = getattr(holder, owner) if owner else holder
            patches.enter_context(
                patch.object(holder, name, stopwatch.timing(part, getattr(holder, name)))
            )
        yield stopwatch
