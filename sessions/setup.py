"""What an agent and a guard are both built with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, TypeVar

from surefoot.core import Clock, DeclarationError, Duration, Identity, InputError, to_seconds
from surefoot.journal import OF_A_GUARD, Declaration, Journal, Thread
from surefoot.tools import Hook, Tool, check_hook, checked_trusted, declaration_of, offload_to

T = TypeVar("T")
Listener = Callable[[dict[str, Any]], Any]

APPROVAL_EXPIRES = 14 * 24 * 3600
LOCK_TIMEOUT = 15


@dataclass(frozen=True, kw_only=True)
class Setup:
    name: str
    rules: str | None = None  # tells it from others with the same name
    tools: Mapping[str, Tool]
    journal: Journal
    clock: Clock = field(default_factory=Clock)
    policy: Hook | None = None
    trusted: frozenset[str] = frozenset()
    identify: Callable[[Identity], Any] | None = None
    approver_scope: str | None = None
    separate_approver: bool = False
    approval_expires: float = APPROVAL_EXPIRES
    bare_answers: bool = False
    lock_timeout: float = LOCK_TIMEOUT
    on_event: Listener | None = None
    on_wait: Listener | None = None

    @cached_property
    def declaration_of(self) -> Callable[[Tool], Declaration]:
        return cache(partial(declaration_of, self.name, self.tools))

    async def offload(self, work: Callable[..., T], /, *args: Any) -> T:
        """`offload` for the database work of every step, which calls none of the user's code.

        With one connection, a thread for each task would only queue for it, and fight for the GIL.
        """
        database = self.journal.database
        lane = database if database.has_one_connection else None
        return await offload_to(lane, partial(work, *args))


def checked_options(
    *, approval_expires: Duration, lock_timeout: Duration, clock: Clock | None, **options: Any
) -> dict[str, Any]:
    """A user's options, as fields of a `Setup`. Raises DeclarationError."""
    if not isinstance(scope := options["approver_scope"], str | None):
        raise DeclarationError(f"approver_scope= takes str(...), not a {type(scope).__name__}.")
    for option in ("policy", "identify", "on_event", "on_wait"):
        if options[option] is not None:
            check_hook(f"{option}=", options[option], "op" if option == "policy" else "value")
    return options | {
        "trusted": checked_trusted("trusted", options["trusted"]),
        "approval_expires": to_seconds("approval_expires", approval_expires),
        "lock_timeout": to_seconds("lock_timeout", lock_timeout),
        "clock": clock or Clock(),
    }


def check_kind(setup: Setup, thread: Thread) -> None:
    """An agent's thread has checkpoints and a guard's has none, so neither can use the other's."""
    if (thread.rules == OF_A_GUARD) != (setup.rules == OF_A_GUARD):
        raise InputError(
            f"Thread {thread.id!r} belongs to the {_kind_of(thread)} {thread.agent!r}. Use that "
            "one, or another thread_id."
        )


def check_owner(setup: Setup, thread: Thread) -> None:
    """For whatever takes a thread up on the strength of its owner's name."""
    check_kind(setup, thread)
    if thread.agent != setup.name:
        raise InputError(
            f"Thread {thread.id!r} is from the {_kind_of(thread)} {thread.agent!r}, not from "
            f"{setup.name!r}. Use that one."
        )
    if thread.rules and setup.rules and not setup.rules.startswith(thread.rules):
        raise InputError(
            f"Thread {thread.id!r} is from an agent with the same tools but other rules, and "
            "neither has a name. If they are two agents, give each its own name=. If this is a "
            f"later version of that one, build it with name={thread.agent!r}."
        )


def _kind_of(thread: Thread) -> str:
    return "guard" if thread.rules == OF_A_GUARD else "agent"
