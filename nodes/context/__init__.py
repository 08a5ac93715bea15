"""What the model is shown, and the node that decides whether it is asked at all."""

from .built_in import built_in_tools, is_own
from .node import assemble_context
from .window import Window, window

__all__ = [
    "Window",
    "assemble_context",
    "built_in_tools",
    "is_own",
    "window",
]
