"""Loading the agent that `--agent module:name` names."""

import os

from surefoot.core import DeclarationError, load_object
from surefoot.graph import Agent


def load_agent(target: str, database: str | None = None) -> Agent:
    """An agent, or a function without arguments that builds one. `database` replaces its own."""
    if database:
        os.environ["SUREFOOT_DATABASE"] = database  # so that it opens no default one on import
    found = load_object(target)
    agent = found() if callable(found) and not isinstance(found, Agent) else found
    if not isinstance(agent, Agent):
        raise DeclarationError(
            f"{target} is a {type(agent).__name__}. Name what build_agent() returned, or a "
            "function that returns it."
        )
    return agent.with_database(database) if database else agent
