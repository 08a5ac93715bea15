"""Running totals, so that statistics cost the same however many threads there are.

Each task stores what it has added to them. When a run ends, its tasks are counted afresh and only
the difference is added, so a crash or a replay never counts anything twice.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from zlib import crc32

from .batches import parts
from .database import Session
from .families import NO_HAND_OFF
from .records import (
    EVENTS,
    OF_A_GUARD,
    OPERATIONS,
    QUESTIONS,
    TASKS,
    THREADS,
    Question,
    TaskRecord,
    Thread,
)

# The upper ends of each histogram's buckets. Cost is in millionths of a dollar.
BOUNDS = {
    "steps": (5, 10, 15, 20, 30, 50, 100, 200, 500, 1000),
    "cost": (0, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 10_000_000),
}
_SHARDS = 8  # so that workers on Postgres seldom wait for the same row
_OF_TASK = "thread_id = ? AND task_id = ?"
_WRITES = f"""
    SELECT state, settled_by, COUNT(*) FROM {OPERATIONS.name}
    WHERE {_OF_TASK} AND {NO_HAND_OFF} GROUP BY 1, 2
"""
_SCREENINGS = f"""
    SELECT CASE node WHEN 'policy_gate' THEN detail END FROM {EVENTS.name}
    WHERE {_OF_TASK} AND step > ? AND step <= ?
"""
_OF_VERDICTS = ("repeats answered", "denials")


def count_tasks(session: Session, thread: Thread) -> None:
    """Bring the totals up to date with a thread. Only its owner may call this."""
    if thread.dry or thread.counted == thread.steps:
        return
    # An agent's new task may have ended that of the last counted step.
    since = thread.counted + (thread.rules == OF_A_GUARD)
    touched = f"SELECT DISTINCT task_id FROM {EVENTS.name} WHERE thread_id = ? AND step >= ?"
    change: Counter[str] = Counter()
    # One by one, since Postgres would join the two by reading all of the thread's tasks.
    for (task_id,) in session.execute(touched, [thread.id, since]):
        if task := TASKS.first(session, "thread_id = ? AND id = ?", thread.id, task_id):
            change.update(_count_afresh(session, thread, task))
    session.run("UPDATE surefoot_threads SET counted = steps WHERE id = ?", [thread.id])
    add_to_totals(session, thread, change)


def uncount_hand_offs(session: Session) -> None:
    """Version 1 counted each hand-off to a sub-agent as a write."""
    by_task = defaultdict(list)
    for entry in OPERATIONS.select(session, f"NOT {NO_HAND_OFF}"):
        by_task[entry.thread_id, entry.task_id].append((entry.state, entry.settled_by, 1))
    for (thread_id, task_id), hand_offs in by_task.items():
        [thread] = THREADS.select(session, "id = ?", thread_id)
        task = TASKS.first(session, "thread_id = ? AND id = ?", thread_id, task_id)
        if task is None:  # pruned, so what it added can only be told from its writes
            change = Counter[str]()
            change.subtract(_of_writes(hand_offs))
        else:
            as_counted = replace(thread, steps=thread.counted)
            change = _count_afresh(session, as_counted, task) if task.tally else Counter()
        add_to_totals(session, thread, change)


def _count_afresh(session: Session, thread: Thread, task: TaskRecord) -> Counter[str]:
    """Store the task's tally. Returns what that adds to the totals."""
    tally = _tally(session, thread, task)
    TASKS.update(session, {"tally": tally}, "thread_id = ? AND id = ?", thread.id, task.id)
    change = Counter(tally)
    change.subtract(task.tally)
    return change


def add_to_totals(session: Session, thread: Thread, change: Counter[str]) -> None:
    shard = crc32(thread.id.encode()) % _SHARDS
    # Sorted, so that two transactions take their rows in the same order and cannot deadlock.
    rows = sorted(
        (_scope(tenant), name, shard, amount)
        for tenant in (None, thread.tenant)
        for name, amount in change.items()
        if amount
    )
    if rows:
        session.run(
            f"INSERT INTO surefoot_totals VALUES {', '.join(['(?, ?, ?, ?)'] * len(rows))} "
            "ON CONFLICT (scope, name, shard) "
            "DO UPDATE SET amount = surefoot_totals.amount + excluded.amount",
            [*chain(*rows)],
        )


def read_totals(session: Session, tenant: str | None) -> Counter[str]:
    sql = "SELECT name, SUM(amount) FROM surefoot_totals WHERE scope = ? GROUP BY name"
    return Counter({name: int(amount) for name, amount in session.execute(sql, [_scope(tenant)])})


def _scope(tenant: str | None) -> str:
    return "all" if tenant is None else f"tenant {tenant}"


def _tally(session: Session, thread: Thread, task: TaskRecord) -> dict[str, int]:
    key = (thread.id, task.id)
    # A task that has its steps counted goes on from there, as a guard's does with every call.
    steps = task.tally.get("steps", 0)
    after = thread.counted if steps else task.first_step - 1
    writes, questions = session.ask(_WRITES, key), QUESTIONS.ask(session, _OF_TASK, *key)
    new_steps = session.execute(_SCREENINGS, [*key, after, thread.steps])
    tally = _of_writes(writes())
    if steps:
        tally.update({name: task.tally[name] for name in _OF_VERDICTS if name in task.tally})
    for (screenings,) in new_steps:
        steps += 1
        if screenings:
            tally.update(_of_verdicts(json.loads(screenings).get("verdicts", ())))
    if thread.parent_id:  # its parent's task has its questions and its spending
        return tally
    tally.update(_of_approvals(questions()))
    tally[f"status {task.status}"] = 1
    if task.status.ended:
        for name, amount in {
            "steps": steps,
            "cost": round(task.usage.get("cost", 0) * 1e6),
        }.items():
            bucket = next((bound for bound in BOUNDS[name] if amount <= bound), None)
            tally.update({name: amount, f"{name} {bucket}": 1})
    return tally


def _of_verdicts(verdicts: Iterable[dict[str, str]]) -> Iterable[str]:
    for verdict in verdicts:
        if verdict["verdict"] in ("repeat", "replay"):
            yield "repeats answered"
        # The gate also says "deny" when it passes on a person's rejection.
        elif verdict["verdict"] == "deny" and verdict["reason"].startswith("Denied"):
            yield "denials"


def _of_writes(kinds: Iterable[tuple[str, str | None, int]]) -> Counter[str]:
    tally = Counter[str]()
    for state, settled_by, writes in kinds:
        tally["writes"] += writes
        if state == "unknown":
            tally["unknown still"] += writes
        elif settled_by not in (None, "reply"):
            tally["unknown person" if settled_by == "person" else "unknown machine"] += writes
    return tally


def _of_approvals(questions: list[Question]) -> Iterable[str]:
    stored = {question.id for question in questions}
    for question in questions:
        if question.kind != "approval":
            continue
        yield from ("held" for call in parts(question) if call.id not in stored)  # not yet decided
        decision = question.answer.get("type")
        yield from ("held", f"held {decision}")
        concerns = (question.payload["evidence"] or {}).get("concerns", ())
        facts = (concern["evidence"] for concern in concerns)
        if decision == "reject" and any(isinstance(f, dict) and "repeat_of" in f for f in facts):
            yield "repeats rejected"
