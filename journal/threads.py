"""Lists of threads and of tasks."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from surefoot.core import Status, leaves, timestamp

from .database import Session
from .journal import Journal
from .sweeps import ENDED, UNDER_WAY, is_held, listed
from .table import placeholders
from .terms import as_whole_words
from .views import Counted, Summary

BATCH = 500

_SUMMARIES = """
    SELECT t.id, t.tenant, t.agent, t.parent_id, t.status, t.reason, t.steps, t.updated_at,
           k.goal, k.usage, k.cancel, s.error, t.task_id, t.rules
    FROM surefoot_threads t
    LEFT JOIN surefoot_tasks k ON k.thread_id = t.id AND k.id = t.task_id
    LEFT JOIN surefoot_sweeps s ON s.thread_id = t.id AND s.epoch >= t.epoch
"""
_WITH_TASKS = "FROM surefoot_threads t JOIN surefoot_tasks k ON k.thread_id = t.id"
# The totals hear of a task only when a run ends, so they are behind on these.
_RUNNING = f"""(
    t.status IN ({listed(UNDER_WAY)}) AND k.id = t.task_id AND t.parent_id IS NULL AND NOT t.dry
    AND k.status NOT IN ({listed(ENDED)})
)"""
# The columns of JSON in which a thread can mention something, by table.
_SEARCHED = [
    ("surefoot_tasks", "goal"),
    ("surefoot_events", "detail"),
    ("surefoot_questions", "payload"),
    ("surefoot_operations", "args"),
    ("surefoot_operations", "receipt"),
]


def summaries(session: Session, ids: list[str]) -> list[Summary]:
    rows = {}
    for start in range(0, len(ids), BATCH):
        batch = ids[start : start + BATCH]
        sql = f"{_SUMMARIES} WHERE t.id IN ({placeholders(batch)})"
        rows.update({row[0]: row for row in session.execute(sql, batch)})
    return [Summary.of(*rows[thread_id]) for thread_id in ids if thread_id in rows]


def moved_last(
    session: Session, statuses: Iterable[Status], where: str, values: list[Any], limit: int
) -> list[tuple[Any, ...]]:
    """The time and the id of each. One short walk of the index for each status finds them."""
    newest = "ORDER BY updated_at DESC, id DESC LIMIT ?"
    sql = f"SELECT updated_at, id FROM surefoot_threads WHERE status = ? AND {where} {newest}"
    rows = [row for s in statuses for row in session.execute(sql, [s.value, *values, limit])]
    return sorted(rows, reverse=True)[:limit]


def mentioning(session: Session, ids: list[str], text: str) -> list[str]:
    """Those with the text in their id, or as whole words in a goal, step, question or write."""
    found = {each for each in ids if text.casefold() in each.casefold()}
    words = as_whole_words(text)
    # It only saves reading the rest. JSON spells other characters in several ways.
    rough = "%".join(["", *re.findall(r"[a-z0-9]+", text.lower())[:5], ""])
    for table, column in _SEARCHED if ids else ():
        where = f"thread_id IN ({placeholders(ids)}) AND LOWER({column}) LIKE ?"
        sql = f"SELECT thread_id, {column} FROM {table} WHERE {where}"
        for thread_id, stored in session.execute(sql, [*ids, rough]):
            if any(words.search(str(value)) for _, value in leaves(json.loads(stored))):
                found.add(thread_id)
    return [each for each in ids if each in found]


def counted_in(
    session: Session, totals: Sequence[str], where: str, values: list[Any], limit: int
) -> list[Counted]:
    """The tasks that have added to any of these totals, newest first."""
    by_status = totals[0].startswith("status ")
    has = " OR ".join(["k.tally LIKE ?"] * len(totals))
    if by_status:
        has = f"CASE WHEN {_RUNNING} THEN {'status running' in totals} ELSE {has} END"
    rows = session.execute(
        f"SELECT k.started_at, t.id, k.id, k.goal, k.tally, "
        f"CASE WHEN {_RUNNING} THEN 'running' ELSE k.status END {_WITH_TASKS} "
        f"WHERE ({has}) AND {where} ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT ?",
        [*(f'%"{name}":%' for name in totals), *values, limit],
    )
    return [
        Counted(
            thread_id=thread_id,
            task_id=task_id,
            goal=json.loads(goal),
            status=Status(status),
            started_at=timestamp(at),
            count=1 if by_status else sum(json.loads(tally).get(name, 0) for name in totals),
            cursor=json.dumps([at, thread_id, task_id]),
        )
        for at, thread_id, task_id, goal, tally, status in rows
    ]


def count_running(session: Session, totals: Counter[str], where: str, values: list[Any]) -> None:
    """Move the tasks that are running out of the status that the totals last heard of."""
    sql = f"SELECT k.tally {_WITH_TASKS} WHERE {_RUNNING} AND {where}"
    for (tally,) in session.execute(sql, values):
        totals.subtract(name for name in json.loads(tally) if name.startswith("status "))
        totals["status running"] += 1


def probed(journal: Journal, thread: Summary) -> Summary:
    """With `stalled` filled in. Only a thread's lock can tell whether its process is alive."""
    if thread.status not in UNDER_WAY or thread.task_id is None:
        return thread
    if is_held(journal, journal.root_of(thread.thread_id)):
        return thread
    with journal.database.reading() as session:  # its run may have ended a moment ago
        now = next(iter(summaries(session, [thread.thread_id])), thread)
    return replace(now, stalled=now.status in UNDER_WAY)
