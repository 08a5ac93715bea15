"""The graph: `build_agent`, the transition table, sub-agents and the sweeper."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .admission import Undo
from .agent import Agent
from .build import build_agent
from .conversing import converse
from .handoffs import Handoff, WorkItem, WorkPlan
from .loading import load_agent, load_agent_or_guard, require_agent
from .long_tasks import long_task
from .queue import Job, Queue
from .studio import studio_checkpointer as studio_checkpointer
from .sub_agents import agent_tool
from .sweeper import Swept as Swept
from .sweeper import look_now, sweep
from .tracing import traced, watched
from .transitions import TRANSITIONS, IllegalTransition
from .transitions import diagram as diagram

if TYPE_CHECKING:
    from .ag_ui.response import chat_response
    from .middleware import GuardMiddleware

_NEED_AN_EXTRA = {"GuardMiddleware": ".middleware", "chat_response": ".ag_ui.response"}


def __getattr__(name: str) -> Any:
    if name in _NEED_AN_EXTRA:  # so they load on first use
        return getattr(import_module(_NEED_AN_EXTRA[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
