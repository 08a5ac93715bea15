"""Deleting old history, and keeping whatever is open, stops a duplicate or serves an audit."""

from contextlib import ExitStack
from dataclasses import dataclass

from surefoot.core import signals_deferred

from .counters import prune_counters
from .database import Session
from .families import delete_thread, family_of
from .journal import Journal
from .lease import Lease
from .records import OPERATIONS
from .sweeps import ENDED, listed
from .thread_rows import OPEN_WRITE

PRUNED = "pruned"  # the reason of a thread whose history is gone
_BATCH = 100  # threads in one transaction, so that live agents never wait long

# A dry run that was killed never ends. One of release 0.1 left its sub-agents with no parent.
_LEFT_BY_A_DRY_RUN = """(
    t.parent_id IS NULL AND t.dry OR t.parent_id IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM surefoot_threads above WHERE above.id = t.parent_id)
)"""
# Sub-agents' threads go with their root and never before it, as a replay of the root reads them.
# The second parameter says whether to take threads that have only writes and decisions left.
_OLD = f"""
    SELECT id, {_LEFT_BY_A_DRY_RUN} FROM surefoot_threads t WHERE updated_at <= ? AND (
        status IN ({listed(ENDED)}) AND parent_id IS NULL
        AND (? OR COALESCE(reason, '') <> '{PRUNED}')
        OR {_LEFT_BY_A_DRY_RUN}
    )
"""
_OPEN_WRITE = f"SELECT 1 FROM surefoot_operations WHERE thread_id = ? AND {OPEN_WRITE}"
_OPEN_QUESTION = "SELECT 1 FROM surefoot_questions WHERE thread_id = ? AND state = 'open'"
_HISTORY = (
    "surefoot_frozen_calls",
    "surefoot_events",
    "surefoot_requests",
    "surefoot_tasks",
    "surefoot_sweeps",
)
_RECORD = ("surefoot_operations", "surefoot_questions")
_STRAY_MARKS = """
    DELETE FROM surefoot_values
    WHERE NOT EXISTS (SELECT 1 FROM surefoot_operations o WHERE o.id = operation_id)
"""


@dataclass(kw_only=True)
class Pruned:
    """What was deleted, or in a dry run would be."""

    dry_run: bool
    threads: int = 0
    steps: int = 0
    writes: int = 0
    skipped: int = 0  # old enough, but in use or with something open
    bytes_freed: int = 0  # always 0 in a dry run


def prune(
    journal: Journal, before: float, tenant: str | None, *, writes: bool, dry_run: bool
) -> Pruned:
    database, pruned = journal.database, Pruned(dry_run=dry_run)
    size = database.size()
    with database.reading() as session:
        mine = ("", []) if tenant is None else (" AND tenant = ?", [tenant])
        roots = [row[0] for row in session.execute(_OLD + mine[0], [before, writes, *mine[1]])]
        tables = [name for name in database.checkpoint_tables if database.has_table(session, name)]
    tables += [*_HISTORY, *(_RECORD if writes else ())]
    for start in range(0, len(roots), _BATCH):
        _prune_batch(journal, roots[start : start + _BATCH], before, tables, pruned, writes=writes)
    if not dry_run:
        if writes:  # in one pass, since the index is not ordered by write
            with database.writing() as session:
                session.run(_STRAY_MARKS)
        with database.writing() as session:
            prune_counters(session, before, writes=writes)
        database.reclaim()
        pruned.bytes_freed = max(size - database.size(), 0)
    return pruned


def _prune_batch(
    journal: Journal,
    roots: list[str],
    before: float,
    tables: list[str],
    pruned: Pruned,
    *,
    writes: bool,
) -> None:
    database = journal.database
    with signals_deferred(), ExitStack() as held:
        unlocks = {root: held.callback(u) for root in roots if (u := Lease.lock(journal, root))}
        session = held.enter_context(database.reading() if pruned.dry_run else database.writing())
        for root in roots:
            # Asked again under the lock, since the thread may have been given a new task meanwhile.
            old = root in unlocks and session.execute(f"{_OLD} AND id = ?", [before, writes, root])
            dry = bool(old and old[0][1])
            family = family_of(session, root) if old else []
            if not dry and _has_something_open(session, root, family):
                family = []
            pruned.threads += bool(family)
            pruned.skipped += not family
            for thread_id in family:
                pruned.steps += _count(session, "surefoot_events", thread_id)
                pruned.writes += _count(session, "surefoot_operations", thread_id) if writes else 0
                if pruned.dry_run:
                    continue
                if dry:
                    delete_thread(session, thread_id)
                else:
                    _delete_history(session, thread_id, tables, keep_record=not writes)


def _count(session: Session, table: str, thread_id: str) -> int:
    sql = f"SELECT COUNT(*) FROM {table} WHERE thread_id = ?"
    return int(session.execute(sql, [thread_id])[0][0])


def _has_something_open(session: Session, root: str, family: list[str]) -> bool:
    """A sub-agent's question waits only for as long as its root's does."""
    asks = session.execute(_OPEN_QUESTION, [root])
    return bool(asks) or any(session.execute(_OPEN_WRITE, [each]) for each in family)


def _delete_history(
    session: Session, thread_id: str, tables: list[str], *, keep_record: bool
) -> None:
    for table in tables:
        session.run(f"DELETE FROM {table} WHERE thread_id = ?", [thread_id])
    OPERATIONS.update(
        session, {"artifact": None}, "thread_id = ? AND artifact IS NOT NULL", thread_id
    )
    # A thread with writes or decisions stays its tenant's, and the new epoch fences off old owners.
    # A sub-agent's stays with its hand-off, which would otherwise pass for a write.
    kept = keep_record and session.execute(
        f"UPDATE surefoot_threads SET task_id = NULL, reason = '{PRUNED}', pruned = steps, "
        "epoch = epoch + 1 WHERE id = ? AND ("
        "EXISTS (SELECT 1 FROM surefoot_operations WHERE thread_id = ?) OR "
        "EXISTS (SELECT 1 FROM surefoot_questions WHERE thread_id = ?) OR "
        "EXISTS (SELECT 1 FROM surefoot_operations o WHERE o.id = SUBSTR(?, 5)) OR "
        "EXISTS (SELECT 1 FROM surefoot_threads below WHERE below.parent_id = ?)) RETURNING 1",
        [thread_id] * 5,
    )
    if not kept:
        session.run("DELETE FROM surefoot_threads WHERE id = ?", [thread_id])
