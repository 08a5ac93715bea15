"""Counting the writes that were made without a limit: before it, or by a release that lacks it.

A row of `surefoot_measures` says that all of a tenant's writes with one tool have been counted in
one way. A write that is not counted in that way deletes the row, so the next check catches up.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from math import inf

from surefoot.core import Readings, wall_time

from .counters import Charge, count_earlier
from .database import Database, Session
from .records import OPERATIONS, Declaration, Entry
from .table import placeholders
from .value_index import writes_since

_PAGE = 100
_ONE = "tenant = ? AND tool = ? AND measure = ?"
_UNCOUNTED = """
    id IN ({}) AND state NOT IN ('rejected', 'not_sent') AND NOT EXISTS (
        SELECT 1 FROM surefoot_reservations r
        WHERE r.operation_id = surefoot_operations.id AND r.measure = ?
    )
"""


def note_uncounted(session: Session, entry: Entry, charges: Sequence[Charge]) -> None:
    others = " AND measure <> ?" * len(charges)
    session.run(
        f"DELETE FROM surefoot_measures WHERE tenant = ? AND tool = ?{others}",
        [entry.identity["tenant"], entry.tool, *(charge.measure for charge in charges)],
    )


def is_caught_up(database: Database, tenant: str, tool: str, measure: str) -> bool:
    with database.reading() as session:
        found = f"SELECT 1 FROM surefoot_measures WHERE {_ONE} AND complete"
        return bool(session.execute(found, [tenant, tool, measure]))


def catch_up(
    database: Database,
    key: tuple[str, str, str],
    declarations: Iterable[Declaration],
    within: float | None,
    charge: Callable[[Entry], Charge],
    now: Readings,
) -> None:
    """Count the writes made under these declarations. `key` is the tenant, tool and measure."""
    tenant, _, measure = key
    with database.writing() as session:  # first, so that a write made meanwhile can delete it
        insert = "INSERT INTO surefoot_measures VALUES (?, ?, ?, FALSE) ON CONFLICT DO NOTHING"
        session.run(insert, key)
    for declared in declarations:
        ids = writes_since(database, declared, tenant, wall_time(now) - (within or inf))
        while page := list(islice(ids, _PAGE)):
            with database.reading() as session:
                where = _UNCOUNTED.format(placeholders(page))
                entries = OPERATIONS.select(session, where, *page, measure)
            charged = [(entry, charge(entry)) for entry in entries]
            with database.writing() as session:
                count_earlier(session, charged, now)
    with database.writing() as session:
        session.run(f"UPDATE surefoot_measures SET complete = TRUE WHERE {_ONE}", key)
