"""Deleting old history, and keeping whatever is open or stops a duplicate."""

from contextlib import ExitStack
from dataclasses import dataclass

from surefoot.core import OperationState, Status

from .database import Session
from .journal import Journal
from .lease import Lease
from .sweeps import listed

PRUNED = "pruned"  # the reason of a thread whose history is gone
_BATCH = 100  # threads in one transaction, so that live agents never wait long

_OPEN = ", ".join(f"'{state.value}'" for state in OperationState if state.open)
_ENDED = listed(status for status in Status if status.ended)
# A killed dry run never ends, and holds nothing worth keeping.
_OLD = f"""
    SELECT id FROM surefoot_threads WHERE (status IN ({_ENDED}) OR dry) AND updated_at <= ?
    AND parent_id IS NULL AND COALESCE(reason, '') <> '{PRUNED}'
"""
# Sub-agents' threads go with their root and never before it, as a replay of the root reads them.
_FAMILY = """
    WITH RECURSIVE family (id) AS (
        SELECT id FROM surefoot_threads WHERE id = ?
        UNION SELECT t.id FROM surefoot_threads t JOIN family ON t.parent_id = family.id
    ) SELECT id FROM family
"""
_IS_OPEN = f"""
    SELECT 1 FROM surefoot_operations WHERE thread_id = ? AND state IN ({_OPEN})
    UNION ALL SELECT 1 FROM surefoot_questions WHERE thread_id = ? AND state = 'open'
"""
_HISTORY = ("surefoot_events", "surefoot_requests", "surefoot_tasks", "surefoot_sweeps")


@dataclass(kw_only=True)
class Pruned:
    """What was deleted, or in a dry run would be."""

    dry_run: bool
    threads: int = 0
    steps: int = 0
    skipped: int = 0  # old enough, but in use or with something open
    bytes_freed: int = 0  # always 0 in a dry run


def prune(journal: Journal, before: float, tenant: str | None, *, dry_run: bool) -> Pruned:
    database, pruned = journal.database, Pruned(dry_run=dry_run)
    size = database.size()
    with database.reading() as session:
        mine = ("", []) if tenant is None else (" AND tenant = ?", [tenant])
        roots = [row[0] for row in session.execute(_OLD + mine[0], [before, *mine[1]])]
        tables = [name for name in database.checkpoint_tables if database.has_table(session, name)]
    for start in range(0, len(roots), _BATCH):
        _prune_batch(journal, roots[start : start + _BATCH], before, [*tables, *_HISTORY], pruned)
    if not dry_run:
        database.reclaim()
        pruned.bytes_freed = max(size - database.size(), 0)
    return pruned


def _prune_batch(
    journal: Journal, roots: list[str], before: float, tables: list[str], pruned: Pruned
) -> None:
    database = journal.database
    with ExitStack() as held:
        unlocks = {root: held.callback(u) for root in roots if (u := Lease.lock(journal, root))}
        session = held.enter_context(database.reading() if pruned.dry_run else database.writing())
        for root in roots:
            family = _finished_family(session, root, before) if root in unlocks else []
            pruned.threads += bool(family)
            pruned.skipped += not family
            for thread_id in family:
                count = "SELECT COUNT(*) FROM surefoot_events WHERE thread_id = ?"
                pruned.steps += session.execute(count, [thread_id])[0][0]
                if not pruned.dry_run:
                    _delete_history(session, thread_id, tables)


def _finished_family(session: Session, root: str, before: float) -> list[str]:
    # Asked again under the lock, since the thread may have been given a new task meanwhile.
    if not session.execute(f"{_OLD} AND id = ?", [before, root]):
        return []
    family = [row[0] for row in session.execute(_FAMILY, [root])]
    return [] if any(session.execute(_IS_OPEN, [each, each]) for each in family) else family


def _delete_history(session: Session, thread_id: str, tables: list[str]) -> None:
    for table in tables:
        session.execute(f"DELETE FROM {table} WHERE thread_id = ?", [thread_id])
    # A thread with writes or decisions stays its tenant's, and the new epoch fences off old owners.
    kept = session.execute(
        f"UPDATE surefoot_threads SET task_id = NULL, reason = '{PRUNED}', pruned = steps, "
        "epoch = epoch + 1 WHERE id = ? AND ("
        "EXISTS (SELECT 1 FROM surefoot_operations WHERE thread_id = ?) OR "
        "EXISTS (SELECT 1 FROM surefoot_questions WHERE thread_id = ?) OR "
        "EXISTS (SELECT 1 FROM surefoot_threads below WHERE below.parent_id = ?)) RETURNING 1",
        [thread_id] * 4,
    )
    if not kept:
        session.execute("DELETE FROM surefoot_threads WHERE id = ?", [thread_id])
