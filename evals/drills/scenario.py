"""What a drill needs to know about a user's agent or guard."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence, Sized
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from langgraph.pregel import Pregel

from surefoot.core import DeclarationError, Duration, Identity, to_seconds
from surefoot.graph import Agent
from surefoot.tools import Call, can_take, drive
from surefoot.writes import Guard

from ..script import Call as ScriptedCall
from .faults import read_faults

# The first of each is the default.
AGENT_HOSTS = ("agent", "node")
GUARD_HOSTS = ("guard", "create_agent", "deepagents")
HOSTS = (*AGENT_HOSTS, *GUARD_HOSTS)


@dataclass(frozen=True)
class Scenario:
    """An agent or a guard, a request that makes it write, and a count of what it has really done.

    `agent` may be a function that builds one; it is then called in each new process. `request` is
    text, or the agent's whole input. `effects` asks the service for a number, or a list, that
    grows with each write that lands. `reset` runs before each case. `changes` maps a write tool's
    name to a function that changes the record under it. `reply` answers `ask_user`. Faults in
    `skip` are reported as not applied. `timeout` bounds each process. Any function may be async.

    `host` names what the writes go through. A guard's `request` is a list of `call(...)`, unless
    `host` is your own agent with that guard's middleware, or a function from guard to agent.
    """

    agent: Agent | Guard | Callable[[], Any]
    request: str | Mapping[str, Any] | Sequence[ScriptedCall]
    effects: Callable[[], Any]
    _: KW_ONLY
    host: str | Pregel[Any, Any, Any, Any] | Callable[[Guard], Any] | None = None
    reset: Callable[[], Any] | None = None
    changes: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    context: Identity | None = None
    approver: Identity | None = None
    reply: str | None = None
    skip: Collection[str] = ()
    timeout: Duration = 300

    def __post_init__(self) -> None:
        if not isinstance(self.request, str | Mapping) and not self.calls or not self.request:
            raise DeclarationError(
                'request= takes text, an input such as {"messages": [...]}, or for a guard a list '
                "of call(...)."
            )
        is_own = isinstance(self.host, Pregel) or callable(self.host)
        if not (is_own or self.host in (None, *HOSTS)):
            raise DeclarationError(
                f"host= takes one of {', '.join(HOSTS)}, or your agent with a GuardMiddleware."
            )
        if isinstance(self.agent, Agent | Guard):
            self.host_for(self.agent)
        else:
            _require_function("agent= takes what build_agent() returned, a Guard, or", self.agent)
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
        """`timeout`, in seconds."""
        return to_seconds("timeout", self.timeout)

    @property
    def calls(self) -> Sequence[ScriptedCall]:
        """The request, if it is a list of calls."""
        listed = self.request if isinstance(self.request, list | tuple) else ()
        return listed if all(isinstance(each, ScriptedCall) for each in listed) else ()

    def build(self) -> Agent | Guard:
        """Return the agent or guard, building it if a function was given."""
        built = self.agent if isinstance(self.agent, Agent | Guard) else self.call(self.agent)
        if not isinstance(built, Agent | Guard):
            raise DeclarationError(
                f"agent= gave a {type(built).__name__}, not an agent or a guard."
            )
        return built

    def host_for(self, subject: Agent | Guard) -> str:
        """The host's name, which is "middleware" for the user's own. Raises if it does not fit."""
        is_guard = isinstance(subject, Guard)
        kind, names = ("A guard", GUARD_HOSTS) if is_guard else ("An agent", AGENT_HOSTS)
        host = self.host or names[0]
        if is_guard and not isinstance(host, str):
            return "middleware"
        if host not in names:
            raise DeclarationError(f"{kind} is drilled in one of these hosts: {', '.join(names)}.")
        if is_guard and not self.calls:
            raise DeclarationError(
                "A guard has no model to read a request. Give request=[call(...)], or give your "
                "agent with its GuardMiddleware as host=."
            )
        if self.calls and not is_guard:
            raise DeclarationError("An agent's model chooses the calls. Give request= as text.")
        return str(host)

    def count(self) -> int:
        """Ask the service how many effects it has now."""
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
    if can_take(value, 0) is False:
        raise DeclarationError(f"{lead} a function without arguments.")
