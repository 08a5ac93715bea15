"""Finding the journal that a path or a URL names, and setting it up."""

import os
import threading
from pathlib import Path
from typing import cast
from weakref import WeakValueDictionary

from surefoot.core import DeclarationError, needs_extra

from .database import Database
from .journal import Journal
from .missing import MissingDatabase, NoDatabase, creatable
from .schema import migrate
from .sqlite import SqliteDatabase

DEFAULT_DATABASE = "surefoot.db"
POSTGRES_SCHEMES = ("postgresql://", "postgres://")
_WHERE_IT_IS = (
    "Use the folder and the environment in which the agent runs, or name its database with "
    "--database."
)

_opened: WeakValueDictionary[object, Journal] = WeakValueDictionary()
_opening = threading.Lock()


def open_journal(
    database: str | os.PathLike[str] | Journal | None = None, *, create: bool = True
) -> Journal:
    """The journal at a path or URL, by default `$SUREFOOT_DATABASE` or `surefoot.db`.

    A process shares one object for each database.
    """
    if isinstance(database, Journal):
        return database
    if database is None:
        database = os.environ.get("SUREFOOT_DATABASE") or DEFAULT_DATABASE
    target = os.fspath(database) if isinstance(database, str | os.PathLike) else ""
    on_postgres = target.startswith(POSTGRES_SCHEMES)
    no_path = not target.strip() or "://" in target or target.startswith((":memory:", "file:"))
    if no_path and not on_postgres:
        raise DeclarationError(
            "database= takes a file path or a postgresql:// URL. Other engines are not "
            "supported, nor is memory: the record of each write has to outlive the process."
        )
    engine = "postgres" if on_postgres else "sqlite"
    try:
        return _open(target, create and engine in creatable.get())
    except NoDatabase as error:
        if not create:
            raise
        return Journal(cast(Database, MissingDatabase(error)))


def _open(target: str, create: bool) -> Journal:
    if target.startswith(POSTGRES_SCHEMES):
        journal = _open_postgres(target)
    else:
        journal = _open_file(Path(target).expanduser().resolve(), create)
    engine = journal.database
    with engine.reading() as session:
        if not (create or engine.has_table(session, "surefoot_schema")):
            raise NoDatabase(f"There is no journal in {engine.name}. {_WHERE_IT_IS}")
    migrate(engine)
    return journal


def _open_postgres(url: str) -> Journal:
    with needs_extra("postgres"):
        from .postgres import PostgresDatabase

    journal = _opened.get(url) or Journal(PostgresDatabase(url))
    with _opening:
        return _opened.setdefault(url, journal)


def _open_file(path: Path, create: bool) -> Journal:
    if not create and not path.exists():
        raise NoDatabase(f"There is no database at {path}. {_WHERE_IT_IS}")
    with _opening:
        journal = _opened.get(_file_id(path)) or Journal(SqliteDatabase(path))
        _opened[_file_id(path)] = journal
    return journal


def _file_id(path: Path) -> tuple[Path, int | None]:
    # A file that was deleted and made again is another database.
    return path, path.stat().st_ino if os.path.exists(path) else None
