"""SQLite as the engine: one connection for a process, and file locks."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.core import StorageError, digest

from .database import Database, Session, Unlock

if TYPE_CHECKING:
    from .sqlite_saver import SessionSaver

BUSY_SECONDS = 20

_REMEDIES = {
    "SQLITE_FULL": "Free some disk space",
    "SQLITE_IOERR": "Check the disk and its free space",
    "SQLITE_BUSY": f"Another process has held it for {BUSY_SECONDS} s. Stop that process",
    "SQLITE_NOTADB": "Give the path of a Surefoot database, or of a new file",
    "SQLITE_CORRUPT": "Restore it from a backup",
}


class Connection:
    def __init__(self, path: Path) -> None:
        self.pid = os.getpid()
        self.mutex = threading.RLock()
        self.durable = False
        self.raw = sqlite3.connect(
            path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        self.raw.executescript("PRAGMA synchronous=NORMAL; PRAGMA fullfsync=ON")

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        return self.raw.execute(sql, parameters).fetchall()

    def execute_many(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        self.raw.executemany(sql, rows)

    @cached_property
    def saver(self) -> "SessionSaver":
        from .sqlite_saver import SessionSaver

        return SessionSaver(self.raw)


class SqliteDatabase(Database):
    checkpoint_tables = ("checkpoints", "writes")

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        self._locks = path.with_name(path.name + "-locks")
        # Closing a connection that came through fork() would drop the file locks of the new one.
        self._inherited: list[Connection] = []
        with self._explained():
            if not path.exists():
                path.touch(mode=0o600)
            self._connection = Connection(path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = "_".join((getattr(error, "sqlite_errorname", None) or "").split("_")[:2])
            remedy = _REMEDIES.get(code, "Check that it is a writable file in an existing folder")
            raise StorageError(
                f"Cannot use the database {self.name}: {error}. {remedy}, then try again."
            ) from error

    def _connected(self) -> Connection:
        if self._connection.pid != os.getpid():
            self._inherited.append(self._connection)
            self._connection = Connection(self.path)
        return self._connection

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        connection = self._connected()
        with connection.mutex, self._explained():
            yield connection

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Connection]:
        with self.reading() as connection:
            raw = connection.raw
            if durable != connection.durable:
                raw.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.durable = durable
            raw.execute("BEGIN IMMEDIATE")
            try:
                yield connection
                raw.commit()
            finally:
                raw.rollback()

    def migrating(self) -> AbstractContextManager[Session]:
        # The switch to WAL ignores the busy timeout, so processes take turns.
        with self._one_at_a_time(), self.reading() as connection:
            connection.execute("PRAGMA journal_mode=WAL")
        return self.writing(durable=True)

    def has_table(self, session: Session, table: str) -> bool:
        return bool(session.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]))

    def prepare_checkpoints(self) -> None:
        with self._one_at_a_time(), self.reading() as connection:
            connection.saver.setup()

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        from filelock import FileLock

        with self._explained(), FileLock(self._locks / "setup", timeout=BUSY_SECONDS):
            yield

    def try_lock(self, name: str) -> Unlock | None:
        from filelock import FileLock, Timeout

        path = self._locks / digest(name)
        lock = FileLock(path, thread_local=False)
        with self._explained():
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return None

        def unlock() -> None:
            # filelock starts over when the file that it locked is gone, so none need pile up.
            with suppress(OSError):
                path.unlink()
            lock.release()

        return unlock

    def size(self) -> int:
        files = (self.path, self.path.with_name(self.path.name + "-wal"))
        return sum(file.stat().st_size for file in files if file.exists())

    def reclaim(self) -> None:
        with self.reading() as connection:
            connection.execute("VACUUM")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def next_version(self, current: Any) -> int:
        # This saver keeps values inside their checkpoint, so forks need no unique versions.
        # LangGraph's server makes versions like "0003.1234".
        return int(str(current or 0).partition(".")[0]) + 1
