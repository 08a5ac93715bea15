"""Sending several statements in one round trip, through the pipeline mode of libpq.

Postgres never times out a client that freezes in the middle of a pipeline, and the rows that it
has locked would stay locked. psycopg's own pipeline sends each statement as it is given. This one
holds them back, and then hands them to the socket in one piece, together with the pipeline's end.
A statement that is too large for that goes alone, in no pipeline.
"""

import re
import select
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.adapt import Buffer, PyFormat, Transformer
from psycopg.errors import DivisionByZero, error_from_result
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from surefoot.core import digest

from ..database import Rows

_MOST_BYTES = 8000  # libpq starts to send once it holds 8 KiB
_BYTES_AROUND_A_STATEMENT, _BYTES_AROUND_A_VALUE = 64, 10
_MOST_PREPARED = 200  # on one connection, which the pool replaces every hour


@dataclass(slots=True)
class Statement:
    sql: bytes
    types: tuple[int, ...]
    values: Sequence["Buffer | None"]  # in psycopg 3.2, `Buffer` is only a string
    formats: Sequence[Format] | None
    rows: Rows | None = None  # once it has run
    changed: bool = False
    unmet: Callable[[], Exception] | None = None


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    """Turn each `?` outside quotes into `$1`, `$2` and so on."""
    numbers = count(1)
    marked = re.sub(r"'[^']*'|\?", lambda m: f"${next(numbers)}" if m[0] == "?" else m[0], sql)
    return marked.encode()


class Pipeline:
    """Statements run in the order given. One that fails stops the rest, and ends the connection."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection, self._libpq = connection, connection.pgconn
        self._adapter = Transformer(connection)
        self._prepared: dict[tuple[bytes, tuple[int, ...]], bytes] = {}
        self._held: list[Statement] = []
        self._bytes_held = 0

    def add(self, sql: str, parameters: Sequence[Any] = ()) -> Statement:
        adapter, text = self._adapter, _numbered(sql)
        values = adapter.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        statement = Statement(text, adapter.types or (), values, adapter.formats)
        size = _BYTES_AROUND_A_STATEMENT + _BYTES_AROUND_A_VALUE * len(values)
        size += sum(map(len, filter(None, values)))
        if (text, statement.types) not in self._prepared:
            size += _BYTES_AROUND_A_STATEMENT + len(text) + 4 * len(values)  # for their types
        if self._bytes_held + size > _MOST_BYTES:
            self.send()
        self._held.append(statement)
        self._bytes_held += size
        return statement

    def require(self, sql: str, parameters: Sequence[Any], unmet: Callable[[], Exception]) -> None:
        """Only an error on the server can stop the statements that are sent with this one."""
        dividing = f"WITH changed AS ({sql} RETURNING 1) SELECT 1 / count(*) FROM changed"
        self.add(dividing, parameters).unmet = unmet

    def rows_of(self, statement: Statement) -> Rows:
        if statement.rows is None:
            self.send()
        assert statement.rows is not None
        return statement.rows

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        return self.rows_of(self.add(sql, parameters))

    def discard(self) -> list[Statement]:
        held, self._held, self._bytes_held = self._held, [], 0
        return held

    def send(self) -> None:
        """Run what is held, and wait for it."""
        too_large = self._bytes_held > _MOST_BYTES
        if not (statements := self.discard()):
            return
        try:
            if too_large:
                self._send_alone(*statements)
            else:
                self._send_together(statements)
        except BaseException:
            self._connection.close()  # nothing is known of its state, or of what it has prepared
            raise

    def _send_alone(self, statement: Statement) -> None:
        for _ in self._write(statement):
            self._flush()
            self._read(statement)

    def _send_together(self, statements: list[Statement]) -> None:
        self._libpq.enter_pipeline_mode()
        expected = [each for statement in statements for each in self._write(statement)]
        self._libpq.pipeline_sync()
        self._flush()
        for statement in expected:
            self._read(statement)
        self._read_end()
        self._libpq.exit_pipeline_mode()  # which raises unless the end has been read

    def _write(self, statement: Statement) -> Iterator[Statement]:
        """Yields the statement once for each result that it will get. The last one counts."""
        sql, types, values = statement.sql, statement.types, statement.values
        name = self._prepared.get((sql, types))
        if name is None and values and len(self._prepared) < _MOST_PREPARED:
            # Not a number, which a pooler's other clients could give to another statement.
            name = self._prepared[sql, types] = digest(sql.decode(), types).encode()
            self._libpq.send_prepare(name, sql, types)
            yield statement
        if name is None:
            self._libpq.send_query_params(sql, values, types, statement.formats, Format.BINARY)
        else:
            self._libpq.send_query_prepared(name, values, statement.formats, Format.BINARY)
        yield statement

    def _read(self, statement: Statement) -> None:
        if (result := self._next_result()) is None:
            raise psycopg.OperationalError("the connection was lost")
        if result.status == ExecStatus.FATAL_ERROR:
            error = error_from_result(result)
            is_unmet = isinstance(error, DivisionByZero)
            raise statement.unmet() if statement.unmet and is_unmet else error
        statement.rows, statement.changed = [], bool(result.command_tuples)
        if result.ntuples:
            self._adapter.set_pgresult(result)
            statement.rows = self._adapter.load_rows(0, result.ntuples, tuple)
            self._adapter.set_pgresult(None)  # which frees it
        self._read_end()

    def _read_end(self) -> None:
        """Of a statement or a pipeline. Outside a transaction it is the commit, which can fail."""
        if (end := self._next_result()) is not None and end.status != ExecStatus.PIPELINE_SYNC:
            raise error_from_result(end)

    def _next_result(self) -> PGresult | None:
        while self._libpq.is_busy():
            self._wait(select.POLLIN)
        return self._libpq.get_result()

    def _flush(self) -> None:
        while self._libpq.flush():
            self._wait(select.POLLIN | select.POLLOUT)

    def _wait(self, events: int) -> None:
        poll = select.poll()
        poll.register(self._libpq.socket, events)
        poll.poll()
        self._libpq.consume_input()
