"""Two shortcuts through LangGraph's machinery for a step. Neither changes what a step does."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.pregel._read import PregelNode


class Untraced(Runnable[Any, Any]):
    """LangGraph opens a span for a node, its writes and its edge, which is a fifth of a step.

    With any callback handler present, such as a tracer or a token stream, its own path runs.
    """

    def __init__(self, node: PregelNode) -> None:
        assert node.node
        self._traced, self._bound, self._writers = node.node, node.bound, node.flat_writers

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        _save_on_this_thread(config)
        if _has_listeners(config):
            return self._traced.invoke(input, config, **kwargs)
        token = var_child_runnable_config.set(config)
        try:
            return self._write(self._bound.invoke(input, config), config)
        finally:
            var_child_runnable_config.reset(token)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if _has_listeners(config):
            return await self._traced.ainvoke(input, config, **kwargs)
        token = var_child_runnable_config.set(config)
        try:
            return self._write(await self._bound.ainvoke(input, config), config)
        finally:
            var_child_runnable_config.reset(token)

    def _write(self, output: Any, config: RunnableConfig | None) -> Any:
        for writer in self._writers:
            writer.invoke(output, config)
        return output


def _has_listeners(config: RunnableConfig | None) -> bool:
    callbacks = (config or {}).get("callbacks")
    return bool(getattr(callbacks, "handlers", callbacks))


def _save_on_this_thread(config: RunnableConfig | None) -> None:
    """Under `invoke`, LangGraph hands each checkpoint to a thread pool and waits for it.

    Our checkpointer only joins a queue, so the hand-over is all cost. There is no option for this;
    if LangGraph's loop is not where it is looked for, nothing changes.
    """
    call = (config or {}).get("configurable", {}).get("__pregel_call")
    loop = getattr(getattr(call, "keywords", {}).get("schedule_task"), "__self__", None)
    if loop and getattr(loop.checkpointer, "only_queues", False):
        loop.submit = _at_once


def _at_once(function: Callable[..., Any], *args: Any) -> Future[None]:
    function(*args)
    return _finished()


@cache
def _finished() -> Future[None]:
    future: Future[None] = Future()
    future.set_result(None)
    return future
