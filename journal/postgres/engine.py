"""Postgres as the engine: a pool of connections for each process, and advisory locks."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import psycopg
from psycopg.adapt import Buffer
from psycopg.types.numeric import NumericBinaryLoader
from psycopg_pool import ConnectionPool, PoolTimeout

from surefoot.core import DeclarationError, StorageError, signals_deferred

from ..database import Database, Rows, Unlock
from .connection import KEEPALIVES, Connection, read_url, require_own_session
from .locks import Locks, lock_key

if TYPE_CHECKING:
    from .saver import SessionSaver

T = TypeVar("T")

POOL_SIZE = 8  # a connection is held for one transaction, never across a call
PATIENCE_SECONDS = 20  # for a server that is restarting, or a row that is locked
TAKEOVER_SECONDS = 10.0
_OLDEST_SERVER = 14  # the first with idle_session_timeout
_NO_CONNECTION = ("08", "28", "57P")  # how the codes of such errors start


class _PlainNumber(NumericBinaryLoader):
    """Sums and averages as SQLite gives them, not as Decimal."""

    def load(self, data: Buffer) -> Any:
        number = super().load(data)
        return int(number) if number.as_tuple().exponent == 0 else float(number)


class PostgresSession:
    insert_for_each = (
        "INSERT INTO {table} SELECT value::bigint, {more} "
        "FROM json_array_elements_text(?::text::json) ON CONFLICT DO NOTHING"
    )

    def __init__(self, connection: Connection) -> None:
        self._connection, self._pipeline = connection, connection.statements

    @property
    def raw(self) -> Connection:
        """For psycopg's own interface, once every earlier statement has run."""
        self._pipeline.send()
        return self._connection

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        return self._pipeline.execute(sql, parameters)

    def ask(self, sql: str, parameters: Sequence[Any]) -> Callable[[], Rows]:
        return partial(self._pipeline.rows_of, self._pipeline.add(sql, parameters))

    def change(self, sql: str, parameters: Sequence[Any]) -> bool:
        statement = self._pipeline.add(sql, parameters)
        self._pipeline.send()
        return statement.changed

    def require(self, sql: str, parameters: Sequence[Any], unmet: Callable[[], Exception]) -> None:
        self._pipeline.require(sql, parameters, unmet)

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self._pipeline.add(sql, parameters)

    @property
    def saver(self) -> "SessionSaver":
        return self._connection.saver


def _configure(silence: float, connection: Connection) -> None:
    connection.adapters.register_loader("numeric", _PlainNumber)
    connection.configure(
        # A process that freezes inside a transaction must not keep its rows locked.
        idle_in_transaction_session_timeout=round(silence * 1000),
        lock_timeout=round((silence + PATIENCE_SECONDS) * 1000),
        default_transaction_isolation="read committed",
        **KEEPALIVES,
    )
    # Every commit is durable: were an epoch lost in a crash, two owners could be given the same.
    connection.execute(
        "SELECT set_config('synchronous_commit', 'on', false) "
        "WHERE current_setting('synchronous_commit') = 'off'"
    )


def _takeover_seconds() -> float:
    given = os.environ.get("SUREFOOT_TAKEOVER_SECONDS") or TAKEOVER_SECONDS
    with suppress(ValueError):
        if 0.5 <= float(given) <= 3600:
            return float(given)
    raise DeclarationError(f"SUREFOOT_TAKEOVER_SECONDS is {given!r}. Give 0.5 to 3600 seconds.")


class _Link:
    """One process's connections. Neither they nor their threads survive fork()."""

    def __init__(self, conninfo: str, schema: str, silence: float) -> None:
        self.pid = os.getpid()
        self.locks = Locks(conninfo, schema, silence)
        self.pool = ConnectionPool(
            conninfo,
            connection_class=Connection,
            configure=partial(_configure, silence),
            min_size=0,
            max_size=POOL_SIZE,
            max_idle=60,
            num_workers=1,
            reconnect_timeout=0.5,  # `borrow` asks again, without the pool's growing backoff
            open=True,
        )

    def borrow(self) -> Connection:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                connection = self.pool.getconn(timeout=1)
            except PoolTimeout:
                if time.monotonic() < deadline:
                    continue
                raise PoolTimeout(f"no connection within {PATIENCE_SECONDS} s") from None
            if not connection.hung_up:
                return connection
            connection.close()
            self.pool.putconn(connection)

    def close(self) -> None:
        if self.pid == os.getpid():
            self.locks.close()
            with suppress(RuntimeError):  # the collector may call this on the pool's own thread
                self.pool.close(timeout=1)


class PostgresDatabase(Database):
    many_machines = True
    checkpoint_tables = ("checkpoints", "checkpoint_blobs", "checkpoint_writes")

    def __init__(self, url: str) -> None:
        self.conninfo, self.name = read_url(url)
        self.takeover_seconds = _takeover_seconds()
        self._links: dict[int, _Link] = {}
        self._linking = threading.Lock()
        # Not through the pool, which would hide a wrong password behind a timeout.
        with self._explained(), Connection.connect(self.conninfo) as connection:
            require_own_session(connection, self.conninfo)
            [(self._schema,)] = connection.execute("SELECT current_schema()")
            version = connection.info.server_version // 10_000
            encoding = connection.info.parameter_status("server_encoding")
        if version < _OLDEST_SERVER or encoding != "UTF8" or self._schema is None:
            raise StorageError(
                f"{self.name} is Postgres {version}, in {encoding}, with the schema "
                f"{self._schema}. Give a UTF8 database on Postgres {_OLDEST_SERVER} or later, "
                "with an existing schema on its search_path."
            )

    @property
    def _link(self) -> _Link:
        if (pid := os.getpid()) not in self._links:
            with self._linking:
                if pid not in self._links:
                    link = self._links[pid] = _Link(
                        self.conninfo, self._schema, self.takeover_seconds
                    )
                    weakref.finalize(self, link.close)
        return self._links[pid]

    def close(self) -> None:
        """Give up this process's connections and locks. The next use connects again."""
        if link := self._links.pop(os.getpid(), None):
            link.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            problem = error.diag.message_primary or str(error).partition("\n")[0]
            # A deadlock or a full disk is an OperationalError too.
            lost = (error.sqlstate or "08").startswith(_NO_CONNECTION)
            is_down = isinstance(error, psycopg.OperationalError) and lost
            remedy = " Check the URL and that the server is up, then try again." if is_down else ""
            raise StorageError(
                f"Cannot use the database {self.name}: {problem}.{remedy}"
            ) from error

    @contextmanager
    def reading(self) -> Iterator[PostgresSession]:
        with signals_deferred(), self._explained():
            link = self._link
            connection = link.borrow()
            try:
                yield PostgresSession(connection)
                connection.statements.send()
            except Exception:
                connection.undo()
                raise
            except BaseException:  # which may have cut psycopg off at any point
                connection.close()
                raise
            finally:
                link.pool.putconn(connection)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[PostgresSession]:
        with self.reading() as session:
            session.run("BEGIN")
            yield session
            session.run("COMMIT")

    @contextmanager
    def migrating(self) -> Iterator[PostgresSession]:
        with self.writing() as session:
            session.execute("SET LOCAL lock_timeout = '10min'")
            session.execute("SELECT pg_advisory_xact_lock(?)", [lock_key(self._schema, "set-up")])
            yield session

    def has_table(self, session: Any, table: str) -> bool:
        found = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(session.execute(found, [table]))

    def prepare_checkpoints(self) -> None:
        from .saver import SessionSaver

        with self.reading() as session:
            if self.has_table(session, "checkpoint_migrations"):
                [(applied,)] = session.execute("SELECT count(*) FROM checkpoint_migrations")
                if applied >= len(SessionSaver.MIGRATIONS):
                    return
        with self.migrating() as session:
            session.saver.setup()

    def try_lock(self, name: str) -> Unlock | None:
        return self._patiently(self._link.locks.try_lock, name)

    def lingers(self, name: str) -> bool:
        return self._patiently(self._link.locks.lingers, name)

    def server_time(self) -> float | None:
        return self._link.locks.server_time()

    def _patiently(self, ask: Callable[[str], T], name: str) -> T:
        with self._explained(), suppress(psycopg.OperationalError):
            return ask(name)
        with self.reading():  # which waits for a server that is restarting
            return ask(name)

    def next_version(self, current: Any) -> str:
        # This saver keeps one value for each version, so forks must never share one.
        number = int(str(current or 0).partition(".")[0]) + 1
        return f"{number:032}.{os.urandom(6).hex()}"

    def _own_tables(self, session: PostgresSession) -> list[str]:
        rows = session.execute(
            "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = current_schema() "
            "AND (starts_with(tablename, 'surefoot_') OR tablename = ANY(?))",
            [list(self.checkpoint_tables)],
        )
        return [name for (name,) in rows]

    def size(self) -> int:
        with self.reading() as session:
            [(size,)] = session.execute(
                "SELECT sum(pg_total_relation_size(name)) FROM unnest(?::text[]) AS name",
                [self._own_tables(session)],
            )
        return int(size)

    def reclaim(self) -> None:
        # Not FULL, which would lock every worker out. Postgres keeps the space for new rows.
        with self.reading() as session:
            session.execute(f"VACUUM {', '.join(self._own_tables(session))}")
