"""The call that a hook inside a provider's client is part of, if the harness made it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from langchain_core.messages import AIMessage


@dataclass
class InFlight:
    is_whole: Callable[[AIMessage], bool]
    # As a hook saw them, where the client drops them.
    cached_tokens: int = 0
    bill: float | None = None


in_flight: ContextVar[InFlight | None] = ContextVar("surefoot_model_call", default=None)


@contextmanager
def starting_a_call(call: InFlight) -> Iterator[InFlight]:
    """A call that starts in here keeps the context, on whichever thread it runs."""
    token = in_flight.set(call)
    try:
        yield call
    finally:
        in_flight.reset(token)
