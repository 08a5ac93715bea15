"""SQLite as the engine: one connection for a process, and file locks."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.core import StorageError, digest, signals_deferred

from .database import Database, Rows, Session, Unlock
from .sqlite_files import DatabaseFile, WriteAheadLog, create_file, locks_folder, moved_notice

if TYPE_CHECKING:
    from .sqlite_saver import SessionSaver

BUSY_SECONDS = 20
_SETTINGS = "PRAGMA synchronous=NORMAL; PRAGMA fullfsync=ON; PRAGMA cache_size=-16000"  # in KiB
_FIRST_READ = "PRAGMA schema_version"  # which opens the log, if there is one

_REMEDIES = {
    "SQLITE_FULL": "Free some disk space",
    "SQLITE_IOERR": "Check the disk and its free space",
    "SQLITE_BUSY": f"Another process has held it for {BUSY_SECONDS} s. Stop that process",
    "SQLITE_NOTADB": "Give the path of a Surefoot database, or of a new file",
    "SQLITE_CORRUPT": "Restore it from a backup",
}

# Closing a connection that came through fork() would drop the file locks of the child's own.
_inherited: list["Connection"] = []


class Connection:
    # With ON CONFLICT, SQLite would first copy each page aside, in case the statement failed.
    insert_for_each = "INSERT OR IGNORE INTO {table} SELECT value, {more} FROM json_each(?)"

    def __init__(self, file: DatabaseFile) -> None:
        self.pid = os.getpid()
        self.mutex = threading.RLock()
        self.durable = False
        self.raw = _connect(file.path)
        self.log = WriteAheadLog(file)
        self.close = weakref.finalize(self, _close, self.pid, self.mutex, self.raw, self.log)
        self.log.require_same_as_others()
        self.hold_log()
        self.raw.executescript(_SETTINGS)
        _open_connections().add(self)

    def hold_log(self) -> None:
        """A new database has no log until it is set up."""
        if self.log.held:
            return
        with self.log.opening_or_closing(BUSY_SECONDS):
            self.execute(_FIRST_READ)
            if self.execute("PRAGMA journal_mode") == [("wal",)]:
                self.log.hold()
        if self.log.held:
            _checkpoint(self.raw, self.log)  # after a crash, one would seem to be under way

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        return self.raw.execute(sql, parameters).fetchall()

    def change(self, sql: str, parameters: Sequence[Any]) -> bool:
        return self.raw.execute(sql, parameters).rowcount > 0

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        self.raw.execute(sql, parameters)

    def ask(self, sql: str, parameters: Sequence[Any]) -> Callable[[], Rows]:
        return self.raw.execute(sql, parameters).fetchall().copy

    def require(self, sql: str, parameters: Sequence[Any], unmet: Callable[[], Exception]) -> None:
        if not self.change(sql, parameters):
            raise unmet()

    @cached_property
    def saver(self) -> "SessionSaver":
        from .sqlite_saver import SessionSaver

        return SessionSaver(self.raw)


def _connect(path: Path) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode=rw"  # so that a file which is gone is not made anew
    return sqlite3.connect(
        uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def _checkpoint(raw: sqlite3.Connection, log: WriteAheadLog) -> None:
    """Copy the log into the file, unless that means waiting."""
    with suppress(TimeoutError, sqlite3.Error), log.writing(timeout=0):
        raw.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _close(pid: int, mutex: "threading.RLock", raw: sqlite3.Connection, log: WriteAheadLog) -> None:
    if pid != os.getpid() or not mutex.acquire(timeout=1):
        return
    try:
        if in_place := log.held and not log.problem():
            _checkpoint(raw, log)
        raw.close()
        log.let_go()
        if in_place:  # the last connection removes the log as it closes, but our hold stopped it
            with log.opening_or_closing(0.1), closing(_connect(log.file.path)) as last:
                last.execute(_FIRST_READ)
    except (sqlite3.Error, OSError):
        pass  # the log stays, and the next connection reads it
    finally:
        mutex.release()


@cache
def _open_connections() -> weakref.WeakSet[Connection]:
    """A fork waits for their transactions. SQLite in the child would think that they never end."""
    connections: weakref.WeakSet[Connection] = weakref.WeakSet()
    paused = threading.local()

    def pause() -> None:
        paused.connections = sorted((c for c in connections if c.pid == os.getpid()), key=id)
        for connection in paused.connections:
            connection.mutex.acquire()

    def resume() -> None:
        for connection in vars(paused).pop("connections", ()):
            if connection.pid != os.getpid():
                connection.log.close_writer()
                _inherited.append(connection)
            connection.mutex.release()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=pause, after_in_parent=resume, after_in_child=resume)
    return connections


class SqliteDatabase(Database):
    has_one_connection = True
    checkpoint_tables = ("checkpoints", "writes")
    only_a_key = "WITHOUT ROWID"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path)
        self._locks = locks_folder(path)
        self._connecting = threading.Lock()
        self._commits = 0  # the number of this process's last durable commit
        self._set_back: str | None = None
        with signals_deferred(), self._explained():
            if not path.exists():
                self._create()
            self._file = DatabaseFile(path)
            self._connection = Connection(self._file)

    def _create(self) -> None:
        self._locks.mkdir(exist_ok=True)  # fails, as it should, if the folder is misspelt
        with self._one_at_a_time():
            if not self.path.exists():
                WriteAheadLog(DatabaseFile(self.path)).require_same_as_others()
                create_file(self.path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = "_".join((getattr(error, "sqlite_errorname", None) or "").split("_")[:2])
            code = "SQLITE_BUSY" if isinstance(error, TimeoutError) else code
            remedy = _REMEDIES.get(code, "Check that it is a writable file in an existing folder")
            raise StorageError(
                f"Cannot use the database {self.name}: {error}. {remedy}, then try again."
            ) from error

    def _connected(self) -> Connection:
        def usable() -> bool:  # it is closed at exit, and an exit handler may still want it
            return self._connection.pid == os.getpid() and self._connection.close.alive

        if not usable():
            with self._connecting:
                if not usable():
                    self._require_in_place(self._file.problem())
                    self._connection = Connection(self._file)
        return self._connection

    def _require_in_place(self, problem: str | None) -> None:
        if problem:
            raise StorageError(
                f"Cannot use the database {self.name}: {problem} while this process had it open, "
                "so nothing more is sent or recorded. Put it back as it was. Or stop every process "
                "that uses it, and move the -wal and -shm files to where the old database now is: "
                "they hold its newest records, and would damage any other."
            )

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with signals_deferred(), self._explained():
            connection = self._connected()
            with connection.mutex:
                self._require_in_place(connection.log.problem() or self._set_back)
                connection.hold_log()
                yield connection

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Connection]:
        with self.reading() as connection:
            raw, log = connection.raw, connection.log
            if durable != connection.durable:
                raw.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.durable = durable
            with log.writing(BUSY_SECONDS):
                try:
                    raw.execute("BEGIN IMMEDIATE")
                    number = self._number_commit(connection) if durable else self._commits
                    yield connection
                    raw.commit()
                    self._commits = number
                finally:
                    raw.rollback()
            self._require_in_place(log.problem())  # a write may be sent on the strength of it

    def _number_commit(self, connection: Connection) -> int:
        """A backup that is restored in place leaves the files in order, but the count behind."""
        connection.execute("CREATE TABLE IF NOT EXISTS surefoot_commits (id PRIMARY KEY, count)")
        [(number,)] = connection.execute(
            "INSERT INTO surefoot_commits VALUES (1, 1) "
            "ON CONFLICT (id) DO UPDATE SET count = count + 1 RETURNING count"
        )
        if number <= self._commits:
            self._set_back = f"{self.path.name} was set back to an older copy"
        self._require_in_place(self._set_back)
        return int(number)

    def migrating(self) -> AbstractContextManager[Session]:
        self._use_log()
        return self.writing(durable=True)

    def _use_log(self) -> None:
        # The switch to WAL ignores the busy timeout, so processes take turns.
        with self._one_at_a_time(), self.reading() as connection:
            connection.execute("PRAGMA journal_mode=WAL")

    def has_table(self, session: Session, table: str) -> bool:
        return bool(session.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]))

    def prepare_checkpoints(self) -> None:
        self._use_log()  # a restored copy may have none
        with self._one_at_a_time(), self.reading() as connection:
            connection.saver.setup()

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        from filelock import FileLock

        with self._explained(), FileLock(self._locks / "setup", timeout=BUSY_SECONDS):
            yield

    def require_current(self) -> None:
        if (notice := moved_notice(self.path)).exists():
            raise StorageError(
                f"{self.name} was moved to {notice.read_text().strip()}, and does not know of the "
                "writes made since. Set database= to that URL. If no agent has run there, you can "
                f"delete {notice} to go back."
            )

    def try_lock(self, name: str) -> Unlock | None:
        from filelock import FileLock, Timeout

        path = self._locks / digest(name)
        # The fallback would outlive a killed process, and looking into it costs a file each time.
        lock = FileLock(path, thread_local=False, fallback_to_soft=False)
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
        with self.reading() as connection, connection.log.writing(BUSY_SECONDS):
            connection.execute("VACUUM")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def next_version(self, current: Any) -> int:
        # This saver keeps values inside their checkpoint, so forks need no unique versions.
        # LangGraph's server makes versions like "0003.1234".
        return int(str(current or 0).partition(".")[0]) + 1
