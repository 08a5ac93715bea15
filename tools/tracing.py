"""Telling LangChain's tracers about a plain function's call, as it does for its own tools."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from langchain_core.callbacks import CallbackManager, Callbacks

from surefoot.core import to_text


def start_span(
    name: str,
    args: dict[str, Any],
    callbacks: Callbacks,
    call_id: str | None,
    shown: Callable[[Any], Any],
) -> Callable[[Future[Any]], None]:
    """Returns the function that ends the span with what is `shown` of the call's result."""
    manager = CallbackManager.configure(callbacks)
    span = manager.on_tool_start(
        {"name": name}, to_text(args), name=name, inputs=args, tool_call_id=call_id
    )

    def end(future: Future[Any]) -> None:
        error = future.exception()
        span.on_tool_error(error) if error else span.on_tool_end(shown(future.result()))

    return end
