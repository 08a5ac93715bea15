"""The desk's SQLite file. Table and column names come from our code, values are always bound."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Row = dict[str, Any]

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY, customer TEXT, sku TEXT, quantity INT, total INT, refundable INT,
    status TEXT, placed_on TEXT, due_on TEXT, note TEXT, version INT);
CREATE TABLE IF NOT EXISTS payments (
    id TEXT PRIMARY KEY, order_id TEXT, kind TEXT, amount INT, draft_id TEXT, reference TEXT);
CREATE TABLE IF NOT EXISTS drafts (
    id TEXT PRIMARY KEY, order_id TEXT, amount INT, reason TEXT, status TEXT,
    rule_version INT, order_version INT, reference TEXT);
CREATE TABLE IF NOT EXISTS reminders (
    id TEXT PRIMARY KEY, order_id TEXT, template_id TEXT, recipient TEXT, text TEXT,
    reference TEXT);
CREATE TABLE IF NOT EXISTS rules (version INT PRIMARY KEY, approval_threshold INT, max_refund INT);
CREATE TABLE IF NOT EXISTS stock (sku TEXT PRIMARY KEY, name TEXT, available INT);
CREATE TABLE IF NOT EXISTS templates (id TEXT PRIMARY KEY, purpose TEXT, text TEXT);
CREATE TABLE IF NOT EXISTS writes (kind TEXT, reference TEXT, receipt TEXT);
CREATE TABLE IF NOT EXISTS idempotency_keys (
    key TEXT PRIMARY KEY, fingerprint TEXT, first_seen REAL, reply TEXT);
CREATE INDEX IF NOT EXISTS payments_by_order ON payments (order_id);
CREATE INDEX IF NOT EXISTS drafts_by_order ON drafts (order_id);
CREATE INDEX IF NOT EXISTS reminders_by_order ON reminders (order_id);
CREATE INDEX IF NOT EXISTS writes_by_reference ON writes (reference);
CREATE INDEX IF NOT EXISTS keys_by_age ON idempotency_keys (first_seen);
"""


class Refusal(Exception):
    """A request that the desk turns down. Its transaction is rolled back."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Store:
    """One connection for all threads. Call the other methods inside `transaction`."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        # Commits survive a killed process, though not a power cut, without waiting for the disk.
        self._db.executescript(
            f"PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL; BEGIN IMMEDIATE; {SCHEMA} COMMIT;"
        )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def query(self, sql: str, *values: object) -> list[Row]:
        return [dict(row) for row in self._db.execute(sql, values)]

    def select(self, table: str, **equal: object) -> list[Row]:
        """Matching rows, oldest first."""
        where = " AND ".join(f"{column} = ?" for column in equal) or "TRUE"
        return self.query(f"SELECT * FROM {table} WHERE {where} ORDER BY rowid", *equal.values())

    def get(self, table: str, value: object, column: str = "id") -> Row:
        if rows := self.select(table, **{column: value}):
            return rows[0]
        raise Refusal(404, f"Nothing in {table} has the {column} {value!r}.")

    def insert(self, table: str, row: Mapping[str, object]) -> bool:
        """False if a unique constraint kept the row out."""
        columns, marks = ", ".join(row), ", ".join("?" * len(row))
        sql = f"INSERT INTO {table} ({columns}) VALUES ({marks}) ON CONFLICT DO NOTHING"
        return self._db.execute(sql, list(row.values())).rowcount == 1

    def create(self, table: str, prefix: str, **fields: object) -> Row:
        """Insert a row under the next id, such as `draft-7`."""
        [last] = self.query(f"SELECT coalesce(max(rowid), 0) AS number FROM {table}")
        row = {"id": f"{prefix}-{last['number'] + 1}", **fields}
        self.insert(table, row)
        return self.get(table, row["id"])

    def update(self, table: str, row_id: str, **changes: object) -> Row:
        assignments = ", ".join(f"{column} = ?" for column in changes)
        self.query(f"UPDATE {table} SET {assignments} WHERE id = ?", *changes.values(), row_id)
        return self.get(table, row_id)
