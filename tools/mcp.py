"""The tools of MCP servers. What a server says of its own tools is a hint, not a declaration."""

import asyncio
import atexit
import logging
import os
import re
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

from surefoot.core import (
    DeclarationError,
    Duration,
    NotSent,
    Operation,
    Rejected,
    SurefootError,
    describe_error,
    digest,
    needs_extra,
    printable,
    refuse_options,
    shorten,
    suggest,
    to_seconds,
)

from .calls import Call
from .declare import check_hook, read_tool, write_tool
from .offered_schemas import flattened, without
from .retry import is_transient
from .schema_refs import self_contained
from .tool import Described, Hook, Output, Tool

if TYPE_CHECKING:
    from mcp import types

    from .mcp_connection import Connection

log = logging.getLogger("surefoot")

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 4000


@dataclass(eq=False)
class McpServer:
    """An MCP server to start with `command`, or to reach at `url`. Pass it to `mcp_tools`.

    Each tool is named `name_tool`, and is a write that needs approval, unless `declare` maps its
    name to `read_tool` or `write_tool(...)`, or `trusted=True` lets the server's annotations
    decide. `supply` hides arguments from the model and fills them in from the operation. `only`
    leaves other tools out. A process gets `env` and basics such as PATH. Timeouts are seconds.
    """

    name: str
    _: KW_ONLY
    command: Sequence[str | os.PathLike[str]] | None = field(default=None, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | os.PathLike[str] | None = None
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    declare: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    supply: Mapping[str, Hook] = field(default_factory=dict)
    only: Collection[str] | None = None
    trusted: bool = False
    required: bool = False
    timeout: Duration = 60
    startup_timeout: Duration = 30
    # By process id, since a connection's thread does not survive fork().
    _connections: "dict[int, Connection]" = field(default_factory=dict, init=False, repr=False)

    def __new__(cls, *_: Any, **options: Any) -> Self:
        known = [each.name for each in fields(cls) if each.init]
        refuse_options("McpServer", options.keys() - known, known)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        problems = {
            "name it with letters, digits, underscores or hyphens.": (
                not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", self.name)
            ),
            "give either command=[...] or url=.": bool(self.command) == bool(self.url),
            'command= takes a list, such as ["uvx", "mcp-server-git"].': (
                isinstance(self.command, str)
            ),
            "only= takes a list of names.": isinstance(self.only, str),
            "trusted= takes True or False.": not isinstance(self.trusted, bool),
            "declare= maps each tool's name to read_tool or write_tool(...).": not (
                isinstance(self.declare, Mapping) and all(map(callable, self.declare.values()))
            ),
        }
        for problem, present in problems.items():
            if present:
                raise DeclarationError(f"MCP server {self.name!r}: {problem}")
        for name, hook in self.supply.items():
            check_hook(f"supply[{name!r}]", hook, "op")
        self._opening = threading.Lock()
        self._timeout = to_seconds("timeout", self.timeout)
        self._startup_timeout = to_seconds("startup_timeout", self.startup_timeout)

    def call(self, tool: str, /, **args: Any) -> Any:
        """Call one of the server's tools, ungated. It is for hooks and checks, such as `lookup`."""
        # Words such as "No results" beside an empty list would read as a receipt.
        future = self._connection().call(tool, args, whole=False)
        try:
            return future.result(self._timeout).value
        finally:
            future.cancel()

    def close(self) -> None:
        """Disconnect, and stop the server's process. A later call starts it again."""
        if connection := self._connections.pop(os.getpid(), None):
            atexit.unregister(self.close)
            connection.close()

    def _connection(self) -> "Connection":
        with needs_extra("mcp"):
            from .mcp_connection import Connection, over_http, over_stdio

        with self._opening:
            if os.getpid() not in self._connections:
                if self.command:
                    command = [os.fspath(part) for part in self.command]
                    connect = over_stdio(command, self.env, str(self.cwd) if self.cwd else None)
                else:
                    connect = over_http(str(self.url), self.headers)
                self._connections[os.getpid()] = Connection(connect, self._startup_timeout)
                atexit.register(self.close)
            return self._connections[os.getpid()]


class McpTools(list[Tool]):
    """The tools that loaded. `failures` says why each other server or tool did not."""

    def __init__(self, servers: Sequence[McpServer]) -> None:
        self.failures: dict[str, str] = {}
        self._servers = servers

    def close(self) -> None:
        """Disconnect from every server, and stop those that were started."""
        for server in self._servers:
            server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def mcp_tools(*servers: McpServer) -> McpTools:
    """Connect to all `servers` at once and declare their tools. Close the result to stop them.

    A server that fails or hangs is logged and left out, unless it is `required`.
    """
    if not all(isinstance(server, McpServer) for server in servers):
        raise DeclarationError('Pass servers one by one: mcp_tools(McpServer("git", command=...)).')
    if len({server.name for server in servers}) < len(servers):
        raise DeclarationError("Two MCP servers have the same name. Give each its own.")
    tools = McpTools(servers)
    try:
        for server, listing in [(server, server._connection().list_tools()) for server in servers]:
            try:
                listed = listing.result()
            except Exception as error:
                _leave_out(tools, server, server.name, error)
                server.close()
            else:
                _add(tools, server, listed)
    except BaseException:
        tools.close()
        raise
    return tools


def _leave_out(tools: McpTools, server: McpServer, what: str, error: Exception) -> None:
    why = printable(describe_error(error).removeprefix("NotSent: "))
    if server.required:
        raise SurefootError(
            f"The required MCP server {what!r} did not load: {why}. Check its command or URL."
        ) from error
    tools.failures[what] = why
    log.warning("MCP: %r is left out: %s", what, why)


def _add(tools: McpTools, server: McpServer, listed: list["types.Tool"]) -> None:
    _check_names(server, listed)
    for remote in listed:
        if server.only is not None and remote.name not in server.only:
            continue
        try:
            tool = _declared(server, remote)
            if any(tool.name == other.name for other in tools):
                raise ValueError(f"another tool is named {tool.name}")
            tools.append(tool)
        except DeclarationError:
            raise
        except Exception as error:  # the server's fault, such as a broken schema
            _leave_out(tools, server, f"{server.name}.{remote.name}", error)


def _check_names(server: McpServer, listed: list["types.Tool"]) -> None:
    names = [remote.name for remote in listed]
    arguments = {name for remote in listed if server.supply for name in _arguments(remote)}
    for kind, given, known in (
        ("tool", [*server.declare, *(server.only or ())], names),
        ("argument", list(server.supply), sorted(arguments)),
    ):
        for name in set(given) - set(known):
            raise DeclarationError(
                f"The MCP server {server.name} has no {kind} {name!r}. {suggest(name, known)}"
            )


def _arguments(remote: "types.Tool") -> Collection[str]:
    with suppress(Exception):  # a broken schema is reported when its tool is declared
        return list(flattened(self_contained(remote.input_schema))["properties"])
    return ()


def _declared(server: McpServer, remote: "types.Tool") -> Tool:
    target = _target(server, remote)
    if declare := server.declare.get(remote.name):
        if not isinstance(tool := declare(target), Tool):
            raise DeclarationError(f"Declare {remote.name} with read_tool or write_tool(...).")
        return tool
    hints = remote.annotations if server.trusted else None
    # Where a hint is missing, the protocol's default is the more dangerous reading.
    untrusted = not hints or hints.open_world_hint is not False
    if hints and hints.read_only_hint:
        return read_tool(target, untrusted=untrusted)
    privileged = not hints or hints.destructive_hint is not False
    return write_tool(target, untrusted=untrusted, approval=privileged)


def _target(server: McpServer, remote: "types.Tool") -> Described:
    supplied = {name: hook for name, hook in server.supply.items() if name in _arguments(remote)}
    schema = without(self_contained(remote.input_schema), supplied)

    async def call(_surefoot_op: Operation, **args: Any) -> Output:
        for name, hook in supplied.items():
            args[name] = await _supplied(name, hook, _surefoot_op, server._timeout)
        return await asyncio.wrap_future(server._connection().call(remote.name, args))

    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server.name}_{remote.name}")
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 9]}_{digest(remote.name)[:8]}"
    description = shorten(remote.description or "", _LONGEST_DESCRIPTION)
    defaults = {"name": name, "description": description, "timeout": server.timeout}
    return Described(call, schema, defaults)


async def _supplied(name: str, hook: Hook, op: Operation, timeout: float) -> Any:
    """Nothing has been sent yet, so a hook that fails leaves no doubt about the write."""
    try:
        return await Call(hook, op).result(timeout)
    except Exception as error:
        why = f"{name} could not be supplied: {describe_error(error, op.identity.secrets)}"
        raise (NotSent if is_transient(error) else Rejected)(why) from error
