"""Declaring tools and calling them."""

from .arguments import Arguments
from .calls import (
    Call,
    Completion,
    blocking,
    drive,
    inside_a_call,
    offload,
    offload_to,
    pause,
    side_by_side,
    tools_loop,
)
from .declare import check_hook, read_tool, write_tool
from .equality import agree, comparable, same_arguments, same_call
from .freezing import converted, freeze, freeze_edit, frozen_args, misfit
from .frozen import BadArguments, Frozen
from .http import AsyncHttp, Http
from .http_failures import http_errors
from .keys import RepeatSearch, declaration_of, under_other_declarations
from .limits import charge_for, count_earlier_writes, given_amount, sharing_a_total
from .mcp import McpServer, mcp_tools
from .parsed import check_reading
from .passed import PassedArguments
from .preconditions import reading_version
from .registry import register
from .retry import Service, backoff, is_transient, retry_after, status_code
from .returns import as_found, as_version, taking
from .rewording import has_prose, reworded_write
from .signatures import Scene, can_take
from .skills import skill_tool
from .threads import in_background
from .tool import Adapter, Config, Hook, Output, Tool
from .trusted import Site, all_read, checked_trusted, is_trusted, site_of
