"""Finding the threads that should move and that nobody is moving."""

from collections.abc import Iterable
from dataclasses import dataclass

from surefoot.core import Status, signals_deferred

from .journal import Journal
from .lease import Lease
from .records import SWEEPS, Attempt

UNDER_WAY = [status for status in Status if not (status.paused or status.ended)]
PAUSED = [status for status in Status if status.paused]
ENDED = [status for status in Status if status.ended]


def listed(statuses: Iterable[Status]) -> str:
    return ", ".join(f"'{status.value}'" for status in statuses)


# A thread with no task died before it had saved anything, so there is nothing to go on from.
UNFINISHED = f"""
    FROM surefoot_threads t
    JOIN surefoot_tasks k ON k.thread_id = t.id AND k.id = t.task_id
    LEFT JOIN surefoot_questions q ON q.thread_id = t.id AND q.state = 'open'
    LEFT JOIN surefoot_sweeps s ON s.thread_id = t.id AND s.epoch >= t.epoch
    WHERE t.status IN ({listed(UNDER_WAY + PAUSED)}) AND t.parent_id IS NULL AND NOT t.dry
"""
# If the thread's last step is still to come, the clock has been set back.
_TIME_TO_LOOK = "t.look_at <= ? OR t.updated_at - 60 > ? OR t.looks_asked > t.looks_taken"
_WHY = f"""
    CASE WHEN t.reason = 'answered' THEN 'answered'
         WHEN t.status IN ({listed(UNDER_WAY)}) THEN 'orphaned'
         WHEN q.id IS NULL THEN 'answered'
         WHEN q.kind = 'service' THEN CASE WHEN {_TIME_TO_LOOK} THEN 'service' END
         WHEN q.kind = 'unknown_result' THEN 'unknown'
         WHEN k.cancel IS NOT NULL THEN 'cancelled'
         WHEN q.kind = 'credentials' THEN 'credentials'
         WHEN q.expires_at <= ? THEN 'expired' END
"""


@dataclass(frozen=True)
class Due:
    thread_id: str
    why: str  # orphaned, answered, service, unknown, cancelled, credentials or expired
    tries: int  # by the sweeper, since anyone else ran the thread
    retry_at: float


def due_threads(journal: Journal, agent: str, now: float, *, only: str | None = None) -> list[Due]:
    """Those tried least come first, so one that kills its process cannot starve the others."""
    one, named = ("AND t.id = ?", [only]) if only else ("", [])
    with journal.database.reading() as session:
        rows = session.execute(
            f"SELECT t.id, {_WHY}, COALESCE(s.tries, 0) AS tries, COALESCE(s.retry_at, 0) "
            f"{UNFINISHED} AND t.agent = ? {one} ORDER BY tries, t.updated_at",
            [now, now, now, agent, *named],
        )
    # A thread comes once for each of its open questions.
    return list({row[0]: Due(*row) for row in rows if row[1]}.values())


def is_held(journal: Journal, thread_id: str) -> bool:
    """Whether a live process owns the thread."""
    with signals_deferred():
        if unlock := Lease.lock(journal, thread_id):
            unlock()
    return unlock is None


def save_attempt(journal: Journal, thread_id: str, attempt: Attempt | None) -> None:
    with journal.database.writing() as session:
        session.run(f"DELETE FROM {SWEEPS.name} WHERE thread_id = ?", [thread_id])
        if attempt:
            SWEEPS.insert(session, attempt)
