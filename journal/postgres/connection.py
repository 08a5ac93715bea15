"""Reaching a Postgres server without ever showing its password."""

import os
import re
import select
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from surefoot.core import DeclarationError

from .pipeline import Pipeline

if TYPE_CHECKING:
    from .saver import SessionSaver

# Without these, a machine that lost power or its network would go unnoticed for hours.
_DEFAULTS = {
    "application_name": "surefoot",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# The same for the server, which then frees what that machine had locked.
KEEPALIVES = {"tcp_keepalives_idle": 60, "tcp_keepalives_interval": 30, "tcp_keepalives_count": 8}


class SessionNotKept(psycopg.InterfaceError):
    def __init__(self) -> None:
        super().__init__(
            "it is behind a pooler in transaction or statement mode, where a thread's lock would "
            "not hold. Connect to Postgres directly, or through a pool in session mode"
        )


def read_url(url: str) -> tuple[str, str]:
    """The connection string for a URL, and a name for it that is safe to show."""
    given: dict[str, Any] | None = None
    with suppress(psycopg.Error, ValueError):  # its message would quote the password
        given = conninfo_to_dict(url)
    user, host, port, dbname = (
        str((given or {}).get(part, "")) for part in ("user", "host", "port", "dbname")
    )
    # A bare "@" or "/" in a password spills the rest of it into these parts.
    if given is None or "@" in host + dbname or not re.fullmatch(r"[\d,]*", port):
        raise DeclarationError(
            "The database URL cannot be read. Write postgresql://user:password@host:5432/name, "
            "and percent-encode any of @ / ? % in the password."
        )
    name = f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{dbname}"
    return make_conninfo(**{**_DEFAULTS, **given, "client_encoding": "utf8"}), name


class Connection(psycopg.Connection[Any]):
    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        # If psycopg had prepared statements, it would at times drop the pipeline's with its own.
        options |= {"autocommit": True, "prepare_threshold": None}
        connection = super().connect(conninfo, **options)
        _open_connections().add(connection)
        return connection

    @cached_property
    def statements(self) -> Pipeline:
        return Pipeline(self)

    @cached_property
    def saver(self) -> "SessionSaver":
        from .saver import SessionSaver

        return SessionSaver(self, self.statements)

    def undo(self) -> None:
        """Drop the statements that are held back, and any transaction that is under way."""
        self.statements.discard()
        with suppress(psycopg.Error):  # a broken connection has lost its transaction anyway
            self.rollback()

    def configure(self, **settings: object) -> None:
        calls = ", ".join("set_config(%s, %s, false)" for _ in settings)
        self.execute(f"SELECT {calls}", [str(part) for pair in settings.items() for part in pair])

    def server_process(self) -> int:
        [(pid,)] = self.execute("SELECT pg_backend_pid()")
        return int(pid)

    @property
    def hung_up(self) -> bool:
        """Without a round trip: an idle session hears from its server only when it is ended."""
        if self.closed:
            return True
        poll = select.poll()
        poll.register(self.fileno(), select.POLLIN)
        return bool(poll.poll(0))


def require_own_session(connection: Connection, conninfo: str) -> None:
    """Refuse a pooler that moves a client between sessions, or gives two clients the same one."""
    ours = connection.server_process()
    if ours == connection.info.backend_pid:  # a pooler makes this number up
        return
    with Connection.connect(conninfo) as other:
        theirs = other.server_process()
        # Each twice in a row, or a pooler that takes its sessions in turn could pass.
        turns = [(other, theirs), (connection, ours), (connection, ours), (other, theirs)] * 3
        if ours == theirs or any(client.server_process() != pid for client, pid in turns):
            raise SessionNotKept


@cache
def _open_connections() -> WeakSet[Connection]:
    connections: WeakSet[Connection] = WeakSet()
    os.register_at_fork(after_in_child=lambda: _disown(connections))
    return connections


def _disown(connections: Iterable[Connection]) -> None:
    """A child that kept its parent's sockets would keep the parent's locks after its death."""
    null = os.open(os.devnull, os.O_RDWR)
    for connection in connections:
        with suppress(psycopg.Error):
            os.dup2(null, connection.fileno(), inheritable=False)
    os.close(null)
