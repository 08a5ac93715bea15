"""A thread together with the threads of its sub-agents."""

from .database import Session
from .records import EVENTS, FROZEN_CALLS, QUESTIONS, REQUESTS, TASKS, THREADS

# Handing work to a sub-agent changes nothing by itself. It is listed if a person allowed it.
NO_HAND_OFF = """(approval_id IS NOT NULL OR tool <> 'undo_sub_agent_writes' AND
    (SELECT 1 FROM surefoot_threads t WHERE t.id = 'sub-' || surefoot_operations.id) IS NULL
)"""
_FAMILY = """
    WITH RECURSIVE family (id, depth) AS (
        SELECT id, 0 FROM surefoot_threads WHERE id = ?
        UNION SELECT t.id, depth + 1 FROM surefoot_threads t JOIN family ON t.parent_id = family.id
    ) SELECT id FROM family ORDER BY depth DESC
"""


def family_of(session: Session, thread_id: str) -> list[str]:
    """The ids of a thread and of all below it, each before its parent's."""
    return [row[0] for row in session.execute(_FAMILY, [thread_id])]


def delete_thread(session: Session, thread_id: str) -> None:
    """Leave nothing of a thread that never wrote anything."""
    session.saver.delete_thread(thread_id)
    for table in (EVENTS, FROZEN_CALLS, QUESTIONS, REQUESTS, TASKS):
        session.run(f"DELETE FROM {table.name} WHERE thread_id = ?", [thread_id])
    session.run(f"DELETE FROM {THREADS.name} WHERE id = ?", [thread_id])
