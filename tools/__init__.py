"""Declaring tools and calling them."""

from .arguments import BadArguments, Scene
from .calls import Call, blocking, drive, in_background, offload, pause, side_by_side
from .declare import ReadOptions, WriteOptions, check_hook, read_tool, write_tool
from .http import http_errors
from .registry import register
from .results import plain_data
from .retry import Service, backoff, is_transient, status_code
from .tool import Hook, Output, Tool, ToolError

__all__ = [
    "BadArguments",
    "Call",
    "Hook",
    "Output",
    "ReadOptions",
    "Scene",
    "Service",
    "Tool",
    "ToolError",
    "WriteOptions",
    "backoff",
    "blocking",
    "check_hook",
    "drive",
    "http_errors",
    "in_background",
    "is_transient",
    "offload",
    "pause",
    "plain_data",
    "read_tool",
    "register",
    "side_by_side",
    "status_code",
    "write_tool",
]
