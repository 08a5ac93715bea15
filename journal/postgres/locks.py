"""Advisory locks that tell a dead holder from a frozen one.

A process holds each lock twice, on two sessions that all its locks share:

- the *claim* is exclusive, and Postgres ends its session when the heartbeat stops. So a frozen
  process loses its threads to others, as a killed one does.
- the *presence* is shared, and lasts until the process lets go or dies. So the next holder can
  tell that an earlier one may yet wake in the middle of a send.

Losing either session is safe for stored state, which the thread's epoch fences.
"""

import threading
import time
from contextlib import suppress
from functools import partial
from hashlib import blake2b

import psycopg
from psycopg.errors import DuplicatePreparedStatement, InvalidSqlStatementName

from surefoot.core import uptime

from ..database import Unlock
from .connection import KEEPALIVES, Connection, SessionNotKept

_BEATS_IN_A_SILENCE = 5
_LONGEST_BEAT = 1.0  # after a restart of the server, locks are taken back this soon
_IDLE_SECONDS = 60  # for which the sessions are kept with no lock, since connecting is slow
_SERVER_TIME = "date_part('epoch', clock_timestamp())"


def lock_key(*parts: str) -> int:
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest(), signed=True)


class _Holder:
    """A session and its locks. A new session takes back those that are still free."""

    def __init__(self, conninfo: str, take: str, give: str, *, idle_seconds: float) -> None:
        self.keys: set[int] = set()
        self.server_lead: float | None = None  # of its clock over our uptime, at the last question
        self._conninfo, self._idle_seconds = conninfo, idle_seconds
        self._take, self._give = take, give
        self._connection: Connection | None = None
        self._server_process = 0

    def connected(self) -> Connection:
        if self._connection is None or self._connection.hung_up:
            self.close()
            connection = Connection.connect(self._conninfo)
            connection.configure(
                idle_session_timeout=round(self._idle_seconds * 1000),
                client_min_messages="error",
                **KEEPALIVES,
            )
            connection.execute(
                f"SELECT {self._take}(key) FROM unnest(%s::bigint[]) AS key", [list(self.keys)]
            )
            self._server_process = connection.server_process()
            self._connection = connection
        return self._connection

    def ask(self, function: str, key: int) -> bool:
        # A pooler's mode can be changed after the database was opened.
        sql = f"SELECT {function}(?::bigint), {_SERVER_TIME} WHERE pg_backend_pid() = ?"
        try:
            rows = self.connected().statements.execute(sql, [key, self._server_process])
        except (InvalidSqlStatementName, DuplicatePreparedStatement):
            rows = []  # it was prepared in another session, or by another client
        if not rows:
            raise SessionNotKept
        [(answer, server_time)] = rows
        self.server_lead = server_time - uptime()
        return answer is not False  # a function that waits returns nothing

    def take(self, key: int) -> bool:
        try:
            taken = self.ask(self._take, key)
        except BaseException:
            self.close()  # the server may have granted it
            raise
        if taken:
            self.keys.add(key)
        return taken

    def give(self, key: int) -> None:
        self.keys.discard(key)
        try:
            if self._connection:
                self._connection.statements.execute(f"SELECT {self._give}(?::bigint)", [key])
        except BaseException as error:
            self.close()  # which lets go of it too
            if not isinstance(error, psycopg.Error):
                raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


class Locks:
    def __init__(self, conninfo: str, schema: str, silence: float) -> None:
        self._schema = schema  # advisory locks span a whole database
        self._silence = silence
        self._claims = _Holder(
            conninfo, "pg_try_advisory_lock", "pg_advisory_unlock", idle_seconds=silence
        )
        # This can wait only for `lingers`, which holds the lock for one statement.
        self._presence = _Holder(
            conninfo, "pg_advisory_lock_shared", "pg_advisory_unlock_shared", idle_seconds=0
        )
        self._mutex = threading.RLock()
        self._closed = threading.Event()
        self._beating = False
        self._used_at = uptime()

    def _keys(self, name: str) -> tuple[int, int]:
        return lock_key(self._schema, "claim", name), lock_key(self._schema, "presence", name)

    def try_lock(self, name: str) -> Unlock | None:
        claim, presence = self._keys(name)
        with self._mutex:
            self._start_beating()
            # Postgres would grant a session the same lock twice.
            if claim in self._claims.keys or not self._claims.take(claim):
                return None
            try:
                self._presence.take(presence)
            except BaseException:
                self._claims.give(claim)
                raise
        return partial(self._unlock, claim, presence)

    def _unlock(self, claim: int, presence: int) -> None:
        with self._mutex:
            self._presence.give(presence)
            self._claims.give(claim)

    def lingers(self, name: str) -> bool:
        # The two sessions of a killed process do not end in the same instant.
        for delay in (0, 0.02, 0.2):
            time.sleep(delay)
            with self._mutex:
                self._start_beating()
                # A session's own shared lock does not stand in its way.
                if self._presence.ask("pg_try_advisory_xact_lock", self._keys(name)[1]):
                    return False
        return True

    def server_time(self) -> float | None:
        return None if (lead := self._claims.server_lead) is None else uptime() + lead

    def _start_beating(self) -> None:
        self._used_at = uptime()
        if not self._beating:
            threading.Thread(target=self._beat, name="surefoot-heartbeat", daemon=True).start()
            self._beating = True

    def _beat(self) -> None:
        while not self._closed.wait(min(self._silence / _BEATS_IN_A_SILENCE, _LONGEST_BEAT)):
            with self._mutex, suppress(psycopg.Error):
                if not self._claims.keys and uptime() - self._used_at > _IDLE_SECONDS:
                    self._hang_up()
                    self._beating = False
                    return
                self._presence.connected()
                self._claims.connected().execute("SELECT 1")

    def _hang_up(self) -> None:
        self._claims.close()
        self._presence.close()

    def close(self) -> None:
        self._closed.set()
        with self._mutex:
            self._hang_up()
