"""The graph: `build_agent`, the transition table, and the door that every run goes through."""

from .agent import Agent
from .build import build_agent
from .studio import studio_checkpointer
from .sub_agents import agent_tool
from .transitions import TRANSITIONS, IllegalTransition, diagram

__all__ = [
    "Agent",
    "IllegalTransition",
    "TRANSITIONS",
    "agent_tool",
    "build_agent",
    "diagram",
    "studio_checkpointer",
]
