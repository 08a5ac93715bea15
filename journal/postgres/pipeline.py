"""Sending several statements in one round trip, through the pipeline mode of libpq.

Postgres never times out a client that freezes in the middle of a pipeline, and the rows that it
has locked would stay locked. psycopg's own pipeline sends each statement as it is given. This one
holds them back, and then hands them to the socket in one piece, together with the pipeline's end.
"""

import re
import select
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import Buffer, PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from surefoot.core import digest

_MOST_BYTES = 8000  # libpq starts to send once it holds 8 KiB
_BYTES_AROUND_A_STATEMENT, _BYTES_AROUND_A_VALUE = 64, 10
_MOST_PREPARED = 200  # on one connection, which the pool replaces every hour


class _Statement(NamedTuple):
    sql: bytes
    types: tuple[int, ...]
    values: Sequence[Buffer | None]
    formats: Sequence[Format] | None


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
        self._held: list[_Statement] = []
        self._bytes_held = 0

    def add(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        adapter, text = self._adapter, _numbered(sql)
        values = adapter.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        statement = _Statement(text, adapter.types or (), values, adapter.formats)
        size = _BYTES_AROUND_A_STATEMENT + _BYTES_AROUND_A_VALUE * len(values)
        size += sum(map(len, filter(None, values)))
        size += 0 if (text, statement.types) in self._prepared else len(text)
        if self._bytes_held + size > _MOST_BYTES:
            self.send()
        self._held.append(statement)
        self._bytes_held += size

    def result(self, sql: str, parameters: Sequence[Any] = ()) -> PGresult:
        self.add(sql, parameters)
        return self.send()[-1]

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[tuple[Any, ...]]:
        if not (result := self.result(sql, parameters)).ntuples:
            return []
        self._adapter.set_pgresult(result)
        rows = self._adapter.load_rows(0, result.ntuples, tuple)
        self._adapter.set_pgresult(None)  # which frees it
        return rows

    def discard(self) -> list[_Statement]:
        held, self._held, self._bytes_held = self._held, [], 0
        return held

    def send(self) -> list[PGresult]:
        """Run what is held, and wait for it."""
        if not (statements := self.discard()):
            return []
        try:
            self._libpq.enter_pipeline_mode()
            for statement in statements:
                self._write(statement)
            self._libpq.pipeline_sync()
            results = self._read()
            self._libpq.exit_pipeline_mode()
        except BaseException:
            self._connection.close()  # nothing is known of its state, or of what it has prepared
            raise
        return results

    def _write(self, statement: _Statement) -> None:
        sql, types, values, formats = statement
        name = self._prepared.get((sql, types))
        if name is None and values and len(self._prepared) < _MOST_PREPARED:
            # Not a number, which a pooler's other clients could give to another statement.
            name = self._prepared[sql, types] = digest(sql.decode(), types).encode()
            self._libpq.send_prepare(name, sql, types)
        if name is None:
            self._libpq.send_query_params(sql, values, types, formats)
        else:
            self._libpq.send_query_prepared(name, values, formats)

    def _read(self) -> list[PGresult]:
        libpq, results = self._libpq, list[PGresult]()
        while libpq.flush():
            self._wait(select.POLLIN | select.POLLOUT)
        while True:
            while libpq.is_busy():
                self._wait(select.POLLIN)
            if (result := libpq.get_result()) is None:  # it comes between two statements
                continue
            if result.status == ExecStatus.PIPELINE_SYNC:
                return results
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
            results.append(result)

    def _wait(self, events: int) -> None:
        poll = select.poll()
        poll.register(self._libpq.socket, events)
        poll.poll()
        self._libpq.consume_input()
