"""Counting what Surefoot asks of its database. Unlike times, counts hold on any machine."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from surefoot.journal import open_journal

from .stores import on_postgres


@contextmanager
def counted(database: str) -> Iterator[Counter[str]]:
    """The statements include each BEGIN and COMMIT. A read on its own is no transaction."""
    counts = Counter[str]()
    with (_on_postgres if on_postgres(database) else _on_sqlite)(database, counts):
        yield counts


@contextmanager
def _on_sqlite(database: str, counts: Counter[str]) -> Iterator[None]:
    with open_journal(database).database.reading() as session:
        connection: Any = session

    def trace(sql: str) -> None:
        commits = sql == "COMMIT"
        counts.update(statements=1, transactions=commits, flushes=commits and connection.durable)

    connection.raw.set_trace_callback(trace)
    try:
        yield
    finally:
        connection.raw.set_trace_callback(None)


@contextmanager
def _on_postgres(database: str, counts: Counter[str]) -> Iterator[None]:
    from psycopg import Cursor

    from surefoot.journal.postgres.pipeline import Pipeline

    discard, execute = Pipeline.discard, Cursor.execute

    def take_to_send(pipeline: Pipeline) -> Any:
        held = discard(pipeline)
        commits = sum(statement.sql == b"COMMIT" for statement in held)
        counts.update(statements=len(held), transactions=commits, flushes=commits)
        counts["round trips"] += bool(held)
        return held

    def send_alone(*arguments: Any, **options: Any) -> Any:
        counts.update(["statements", "round trips"])
        return execute(*arguments, **options)

    with (
        patch.object(Pipeline, "discard", take_to_send),
        patch.object(Cursor, "execute", send_alone),
    ):
        yield
