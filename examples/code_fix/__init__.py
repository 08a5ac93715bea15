"""A long coding task: fix a copy of a project until its tests pass in a sandbox."""

from .agent import code_fix_agent
from .sandbox import Sandbox
from .workspace import Workspace

__all__ = ["Sandbox", "Workspace", "code_fix_agent"]
