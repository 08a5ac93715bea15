"""What a drill needs to know about a user's agent."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sized
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from surefoot.core import DeclarationError, Duration, Identity, to_seconds
from surefoot.graph import Agent
from surefoot.tools import Call, drive

from .faults import read_faults


@dataclass(frozen=True)
class Scenario:
    """An agent, a request that makes it write, and a count of what it has really done.

    `agent` may be a function that builds one; it is then called in each new process. `request` is
    text, or the agent's whole input. `effects` asks the service for a number, or a list, that
    grows with each write that lands. `reset` runs before each case. `changes` maps a write tool's
    name to a function that changes the record under it. `reply` answers `ask_user`. Faults in
    `skip` are reported as not applied. `timeout` bounds each process. Any function may be async.
    """

    agent: Agent | Callable[[], Any]
    request: str | Mapping[str, Any]
    effects: Callable[[], Any]
    _: KW_ONLY
    reset: Callable[[], Any] | None = None
    changes: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    context: Identity | None = None
    approver: Identity | None = None
    reply: str | None = None
    skip: Collection[str] = ()
    timeout: Duration = 300

    def __post_init__(self) -> None:
        if not isinstance(self.agent, Agent):
            _require_function("agent= takes what build_agent() returned, or", self.agent)
        if not isinstance(self.request, str | Mapping) or not self.request:
            raise DeclarationError('request= takes text, or an input such as {"messages": [...]}.')
        _require_function("effects= takes", self.effects)
        if self.reset is not None:
            _require_function("reset= takes", self.reset)
        if not isinstance(self.changes, Mapping):
            raise DeclarationError('changes= takes {"name_of_a_write_tool": function}.')
        for change in self.changes.values():
            _require_function("Each value of changes= is", change)
        read_faults("skip", self.skip)
        to_seconds("timeout", self.timeout)

    @property
    def seconds(self) -> float:
        return to_seconds("timeout", self.timeout)

    def build(self) -> Agent:
        agent = self.agent if isinstance(self.agent, Agent) else self.call(self.agent)
        if not isinstance(agent, Agent):
            raise DeclarationError(f"agent= gave a {type(agent).__name__}, not an agent.")
        return agent

    def input(self) -> dict[str, Any]:
        request = self.request
        return {"messages": [("user", request)]} if isinstance(request, str) else dict(request)

    def count(self) -> int:
        found = self.call(self.effects)
        if isinstance(found, Sized) and not isinstance(found, str | bytes):
            return len(found)
        if isinstance(found, bool) or not isinstance(found, int):
            raise DeclarationError(
                f"effects= gave a {type(found).__name__}. Return a whole number or a list, so "
                "that a second write shows."
            )
        return found

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a user's function. An async one runs on the loop that the agent's tools use."""
        result = function(*args)

        async def wait() -> Any:
            return await Call(lambda: result).result(self.seconds)

        return drive(wait()) if inspect.isawaitable(result) else result


def _require_function(lead: str, value: Any) -> None:
    try:
        inspect.signature(value).bind()
    except TypeError:
        raise DeclarationError(f"{lead} a function without arguments.") from None
    except ValueError:  # a builtin that has no signature
        pass
