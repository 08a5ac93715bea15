"""A Postgres schema for each test.

Making the journal's tables costs more than most tests do, so they are emptied and used again.
"""

from contextlib import contextmanager
from uuid import uuid4

import psycopg

from surefoot.journal import open_journal
from surefoot.journal.opening import _opened

_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = %s"
_VERSION_TABLES = ("surefoot_schema", "checkpoint_migrations")
# Adding, dropping or altering a table or an index writes its row of pg_class anew.
_SHAPE = """SELECT c.oid, c.xmin FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = %s ORDER BY c.oid"""


class Schemas:
    def __init__(self, cluster):
        self._cluster, self._spare = cluster, None
        self._connection = psycopg.connect(cluster.url(), autocommit=True)

    def close(self):
        self._connection.close()

    @property
    def _admin(self):
        """One connection serves all the tests, until one of them restarts the server."""
        try:
            self._connection.execute("")
        except psycopg.OperationalError:
            self._connection.close()
            self._connection = psycopg.connect(self._cluster.url(), autocommit=True)
        return self._connection

    @contextmanager
    def empty(self):
        """The URL of a schema with no tables."""
        with self._used(self._create()) as url:
            yield url

    @contextmanager
    def with_journal(self):
        """The URL of a schema whose journal has no rows."""
        (name, shape), self._spare = self._spare or self._create_journal(), None
        with self._used(name) as url:
            yield url
        if _shape(self._admin, name) == shape and (renamed := _emptied(self._admin, name)):
            self._spare = renamed, shape

    def _create(self):
        self._admin.execute(f"CREATE SCHEMA {(name := _new_name())}")
        return name

    def _create_journal(self):
        with self._used(name := self._create()) as url:
            open_journal(url).checkpointer()
        return name, _shape(self._admin, name)

    @contextmanager
    def _used(self, name):
        yield (url := f"{self._cluster.url()}?options=-csearch_path%3D{name}")
        if journal := _opened.get(url):
            journal.database.close()


def _new_name():
    return f"test_{uuid4().hex}"


def _shape(admin, name):
    return admin.execute(_SHAPE, [name]).fetchall()


def _emptied(admin, name):
    """Its new name, by which nothing that a test left running can find it. None if it is in use."""
    renamed, tables = _new_name(), [table for (table,) in admin.execute(_TABLES, [name])]
    statements = [
        f"LOCK TABLE {', '.join(f'{name}.{table}' for table in tables)} NOWAIT",
        *(f"DELETE FROM {name}.{table}" for table in tables if table not in _VERSION_TABLES),
        f"ALTER SCHEMA {name} RENAME TO {renamed}",
    ]
    try:
        admin.execute(";".join(statements))  # as one transaction
    except psycopg.errors.LockNotAvailable:
        return None
    return renamed
