"""Loading the agent or the guard that `--agent module:name` names."""

import os

from surefoot.core import DeclarationError, load_object
from surefoot.tools import can_take
from surefoot.writes import Guard

from .agent import Agent


def load_agent_or_guard(target: str, database: str | None = None) -> Agent | Guard:
    """Either, or a function without arguments that builds one. `database` replaces its own."""
    if database:
        os.environ["SUREFOOT_DATABASE"] = database  # so that it opens no default one on import
    found = load_object(target)
    owner = found() if can_take(found, 0) else found
    if not isinstance(owner, Agent | Guard):
        raise DeclarationError(
            f"{target} is of type {type(owner).__name__}. Name what build_agent() returned, a "
            "Guard, or a function without arguments that returns one."
        )
    return owner.with_database(database) if database else owner


def load_agent(target: str, database: str | None = None) -> Agent:
    return require_agent(target, load_agent_or_guard(target, database))


def require_agent(target: str, owner: Agent | Guard) -> Agent:
    if isinstance(owner, Guard):
        raise DeclarationError(
            f"{target} is a Guard, which has no task to run or undo: your own code makes its "
            "calls. This command needs what build_agent() returned. A guard works with pending, "
            "show, answer, cancel, sweep and console."
        )
    return owner
