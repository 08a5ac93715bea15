"""LangGraph's Postgres saver, made to work inside the journal's transactions."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from typing import Any

from langgraph.checkpoint.postgres import PostgresSaver
from psycopg import Connection
from psycopg.rows import dict_row

from ..serde import Serde
from .pipeline import Pipeline


class _WritingCursor:
    """Adds the saver's statements to the journal's pipeline."""

    def __init__(self, statements: Pipeline) -> None:
        self._statements = statements

    def execute(self, sql: str, parameters: Sequence[Any]) -> None:
        self._statements.add(sql.replace("%s", "?"), parameters)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.execute(sql, row)


class SessionSaver(PostgresSaver):
    # So that set-up is one transaction, which a killed process cannot leave half done.
    MIGRATIONS = [step.replace(" CONCURRENTLY", "") for step in PostgresSaver.MIGRATIONS]

    def __init__(self, connection: Connection[Any], statements: Pipeline) -> None:
        super().__init__(connection, serde=Serde())
        self._connection, self._statements = connection, statements

    @contextmanager
    def _cursor(self, *, pipeline: bool = False) -> Generator[Any, None, None]:
        """The saver asks for a pipeline where it reads no result."""
        if pipeline:
            yield _WritingCursor(self._statements)
            return
        self._statements.send()
        with self._connection.cursor(binary=True, row_factory=dict_row) as cursor:
            yield cursor
