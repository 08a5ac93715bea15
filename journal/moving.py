"""Copying a SQLite journal into Postgres, all or nothing."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

from surefoot.core import InputError, Status, StorageError, digest, interruptible

from .big_ints import mapped
from .opening import POSTGRES_SCHEMES, open_journal
from .schema import migrate
from .sqlite import Connection, SqliteDatabase
from .sqlite_files import moved_notice

if TYPE_CHECKING:
    from langgraph.checkpoint.base import ChannelVersions, CheckpointTuple

    from .postgres import PostgresDatabase, PostgresSession

_NOT_MOVED = ("surefoot_commits", "surefoot_schema", "surefoot_services")
_WRITES = "thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type"


@dataclass(frozen=True)
class Moved:
    target: str
    threads: int
    paused: int
    operations: int
    checkpoints: int


def move(source: Path, url: str) -> Moved:
    if not source.is_file():
        raise InputError("The source is no file. Give the SQLite database first, then the URL.")
    if not url.startswith(POSTGRES_SCHEMES):
        raise InputError("The target must be a postgresql:// URL.")
    with _snapshot(source.resolve()) as (old, check_unused):
        target = cast("PostgresDatabase", open_journal(url).database)
        target.prepare_checkpoints()
        with target.writing(durable=True) as new:
            new.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            new.execute("LOCK TABLE surefoot_threads IN EXCLUSIVE MODE")
            if new.execute(
                "SELECT 1 FROM surefoot_threads UNION ALL SELECT 1 FROM checkpoints LIMIT 1"
            ):
                raise InputError(f"{target.name} has threads already. Give an empty database.")
            rows = _copy_tables(old, new)
            checkpoints = _copy_checkpoints(old, new)
            check_unused()
        statuses = old.execute("SELECT status, count(*) FROM surefoot_threads GROUP BY status")
    with suppress(OSError):  # no agent can run in a folder that cannot be written to
        moved_notice(source.resolve()).write_text(f"{target.name}\n")
    paused = sum(count for status, count in statuses if Status(status).paused)
    return Moved(
        target.name, rows["surefoot_threads"], paused, rows["surefoot_operations"], checkpoints
    )


@contextmanager
def _snapshot(source: Path) -> Iterator[tuple[Connection, Callable[[], None]]]:
    """A copy that may be migrated, and a check that the original has not been used since."""
    try:
        with (
            closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as original,
            TemporaryDirectory() as folder,
        ):
            version = original.execute("PRAGMA data_version").fetchone()

            def check_unused() -> None:
                changed = original.execute("PRAGMA data_version").fetchone() != version
                if changed or any(map(_is_locked, Path(f"{source}-locks").glob("*"))):
                    raise InputError(
                        f"{source} is in use, so nothing was moved. Stop its agents first."
                    )

            check_unused()
            with closing(sqlite3.connect(path := Path(folder, source.name))) as copy:
                original.backup(copy)
                copy.execute("SELECT version FROM surefoot_schema")
            migrate(database := SqliteDatabase(path))
            database.prepare_checkpoints()
            with database.reading() as session:
                yield session, check_unused
    except sqlite3.Error as error:
        raise StorageError(f"Cannot read {source} as a Surefoot database: {error}.") from error


def _is_locked(path: Path) -> bool:
    import fcntl  # not filelock, which would write to the folder

    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _copy_tables(old: Connection, new: "PostgresSession") -> dict[str, int]:
    listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'surefoot_*'"
    counts = {}
    if old.execute("SELECT 1 FROM surefoot_seal"):  # any request makes one, even with no thread
        new.execute("DELETE FROM surefoot_seal")
    for (table,) in old.execute(listed):
        if table in _NOT_MOVED or not table.isidentifier():
            continue
        described = new.raw.execute(f"SELECT * FROM {table} LIMIT 0").description or ()
        columns = ", ".join(column.name for column in described)
        counts[table] = _copy_rows(old, f"SELECT {columns} FROM {table}", new, table, columns)
    # The savers' interface would lose each write's place in its step.
    writes = f"SELECT {_WRITES}, value FROM writes"
    _copy_rows(old, writes, new, "checkpoint_writes", f"{_WRITES}, blob")
    return counts


def _copy_rows(
    old: Connection, select: str, new: "PostgresSession", table: str, columns: str
) -> int:
    with new.raw.cursor() as cursor, cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
        for row in old.raw.execute(select):
            copy.write_row(row)
    with new.raw.cursor(name="read_back") as stored:
        found = _fingerprint(stored.execute(f"SELECT {columns} FROM {table}"))
    if found != _fingerprint(old.raw.execute(select)):
        raise _differs(f"the table {table}")
    return found[0]


def _fingerprint(rows: Iterable[tuple[Any, ...]]) -> tuple[int, int]:
    """The same for the same rows in any order."""
    count = total = 0
    for row in rows:
        count, total = count + 1, total + hash(row)
    return count, total


def _copy_checkpoints(old: Connection, new: "PostgresSession") -> int:
    count = 0
    for thread_id, namespace, checkpoint_id in old.raw.execute(
        "SELECT thread_id, checkpoint_ns, checkpoint_id FROM checkpoints"
    ):
        address = {"thread_id": thread_id, "checkpoint_ns": namespace}
        saved = old.saver.get_tuple({"configurable": {**address, "checkpoint_id": checkpoint_id}})
        assert saved
        interruptible(time.sleep, 0)  # so that Ctrl-C need not wait for the whole copy
        checkpoint = saved.checkpoint
        checkpoint["channel_versions"] = _own(checkpoint["channel_versions"], checkpoint_id)
        checkpoint["versions_seen"] = {
            node: _own(seen, checkpoint_id) for node, seen in checkpoint["versions_seen"].items()
        }
        parent = saved.parent_config or {"configurable": address}
        stored = new.saver.put(parent, checkpoint, saved.metadata, checkpoint["channel_versions"])
        if _content(new.saver.get_tuple(stored)) != _content(saved):
            raise _differs(f"checkpoint {checkpoint_id} of thread {thread_id!r}")
        count += 1
    return count


def _own(versions: "ChannelVersions", checkpoint_id: str) -> "ChannelVersions":
    """The versions in Postgres's form, and in the same order among themselves.

    In SQLite two forks can share a version. Postgres keeps one value for each, so here every
    checkpoint gets its own.
    """
    mark = digest(checkpoint_id)[:12]
    split = {channel: str(version).partition(".") for channel, version in versions.items()}
    return {channel: f"{int(n):032}.{rest}{mark}" for channel, (n, _, rest) in split.items()}


def _content(saved: "CheckpointTuple | None") -> object:
    parts = saved and (saved.checkpoint, saved.metadata, saved.parent_config, saved.pending_writes)
    return mapped(parts, _comparable)


def _comparable(leaf: Any) -> Any:
    """NaN is not equal to itself, and an artifact's array is neither equal nor unequal."""
    if hasattr(leaf, "tolist"):
        return repr(leaf.tolist())
    return repr(leaf) if isinstance(leaf, float | Decimal) else leaf


def _differs(what: str) -> StorageError:
    return StorageError(f"Postgres gave back {what} changed, so nothing was moved.")
