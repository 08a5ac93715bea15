"""What can be done in the journal without owning a thread."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from surefoot.core import OperationState

from .database import Database, Session
from .families import delete_thread, family_of
from .inbox import with_relayed
from .records import (
    EVENTS,
    OF_A_GUARD,
    OPERATIONS,
    QUESTIONS,
    TASKS,
    THREADS,
    Entry,
    Event,
    Question,
    TaskRecord,
    Thread,
)
from .table import placeholders
from .thread_rows import MAY_BE_LIVE, OPEN_WRITE
from .value_index import change_write

if TYPE_CHECKING:
    from .checkpointer import Checkpointer

T = TypeVar("T")
Health = dict[str, float]

_ONE_MORE_LOOK = "UPDATE surefoot_threads SET looks_asked = looks_asked + 1 WHERE id = ?"


class Journal:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.leases: dict[str, Any] = {}  # the Lease of each thread that this process owns now
        self.lost_messages: set[str] = set()  # the threads whose last message it could not save
        self._checkpointer: Checkpointer | None = None
        self._health: dict[str, Health] = {}
        self._mutex = threading.Lock()

    def checkpointer(self) -> "Checkpointer":
        from .checkpointer import Checkpointer

        if self._checkpointer is None:
            self.database.prepare_checkpoints()
            self._checkpointer = Checkpointer(self.database, self.leases)
        return self._checkpointer

    def thread(self, thread_id: str) -> Thread | None:
        with self.database.reading() as session:
            return THREADS.first(session, "id = ?", thread_id)

    def root_of(self, thread_id: str) -> str:
        """The thread itself, or the one on which a sub-agent's questions are answered."""
        thread = self.thread(thread_id)
        return self.root_of(thread.parent_id) if thread and thread.parent_id else thread_id

    def task(self, thread_id: str, task_id: str) -> TaskRecord | None:
        with self.database.reading() as session:
            return TASKS.first(session, "thread_id = ? AND id = ?", thread_id, task_id)

    def tasks_in(self, thread_id: str) -> list[TaskRecord]:
        with self.database.reading() as session:
            return TASKS.select(session, "thread_id = ?", thread_id)

    def latest_tasks(self, thread_id: str) -> Iterator[TaskRecord]:
        """Back through the thread's steps, whose order unlike a clock's never changes."""
        before = "thread_id = ? AND step < ? AND task_id <> ? ORDER BY step DESC"
        step, task_id = sys.maxsize, ""
        while True:
            with self.database.reading() as session:
                event = EVENTS.first(session, before, thread_id, step, task_id)
            if event is None:
                return
            step, task_id = event.step, str(event.task_id)
            if task := self.task(thread_id, task_id):
                yield task

    def people_in(self, thread_id: str) -> list[dict[str, Any]]:
        """The identities of the requesters and guests of a thread's tasks."""
        sql = f"SELECT DISTINCT identity, guests FROM {TASKS.name} WHERE thread_id = ?"
        with self.database.reading() as session:
            rows = session.execute(sql, [thread_id])
        return [each for first, others in rows for each in (json.loads(first), *json.loads(others))]

    def events(self, thread_id: str, *, after: int = 0) -> list[Event]:
        with self.database.reading() as session:
            return EVENTS.select(
                session, "thread_id = ? AND step > ? ORDER BY step", thread_id, after
            )

    def last_steps(self, thread_id: str, after: int) -> dict[str, int]:
        """The last step of each task that has run since the step `after`."""
        latest = (
            "SELECT task_id, MAX(step) FROM surefoot_events "
            "WHERE thread_id = ? AND step > ? GROUP BY task_id"
        )
        with self.database.reading() as session:
            return dict(session.execute(latest, [thread_id, after]))

    def operation(self, operation_id: str) -> Entry | None:
        with self.database.reading() as session:
            return OPERATIONS.first(session, "id = ?", operation_id)

    def operations_in(self, thread_id: str) -> list[Entry]:
        """A thread's writes, oldest first."""
        with self.database.reading() as session:
            return OPERATIONS.select(session, "thread_id = ? ORDER BY position", thread_id)

    def has_written(self, thread_id: str, task_id: str, *, before: int) -> bool:
        where = "thread_id = ? AND task_id = ? AND position < ?"
        with self.database.reading() as session:
            return OPERATIONS.first(session, where, thread_id, task_id, before) is not None

    def question(self, question_id: str) -> Question | None:
        with self.database.reading() as session:
            return QUESTIONS.first(session, "id = ?", question_id)

    def with_relayed(self, question: Question) -> list[Question]:
        """The question about one call, and then each sub-agent's question that it passes on."""
        with self.database.reading() as session:
            return [question, *with_relayed(session, question.binding.get("child"))]

    def last_question(self, thread_id: str, subject: str) -> Question | None:
        newest = "thread_id = ? AND subject = ? ORDER BY position DESC"
        with self.database.reading() as session:
            return QUESTIONS.first(session, newest, thread_id, subject)

    def request_look(self, thread_id: str) -> None:
        """Make a thread due, if it waits for a service now or when its present run ends."""
        with self.database.writing(durable=True) as session:
            session.run(_ONE_MORE_LOOK, [thread_id])
            session.run("DELETE FROM surefoot_sweeps WHERE thread_id = ?", [thread_id])

    def operations_with_key(self, business_key: str) -> list[Entry]:
        """The latest write with this key, and the latest that may have had an effect."""
        newest = "business_key = ? {} ORDER BY occurrence DESC"
        effective = "AND state NOT IN ('rejected', 'not_sent')"
        with self.database.reading() as session:
            latest = OPERATIONS.first(session, newest.format(""), business_key)
            if latest is None or not latest.state.void:
                return [latest] if latest else []
            earlier = OPERATIONS.first(session, newest.format(effective), business_key)
            return [latest, earlier] if earlier else [latest]

    def request_cancel(self, thread_id: str, *, by: str | None = None) -> bool:
        """Tell the thread's task to end, or each unfinished call of a guard. False if none is."""
        with self.database.writing(durable=True) as session:
            thread = THREADS.first(session, "id = ?", thread_id)
            if thread is None or not (tasks := _under_way(session, thread)):
                return False
            session.run(_ONE_MORE_LOOK, [thread_id])
            where = f"thread_id = ? AND id IN ({placeholders(tasks)})"
            who = {"cancelled_by": by or None, "cancelled_at": time.time()}
            TASKS.update(session, who, f"{where} AND cancelled_at IS NULL", thread_id, *tasks)
            return TASKS.updated(session, {"cancel": "cancelled"}, where, thread_id, *tasks)

    def forget(self, thread_id: str) -> None:
        """Delete the threads of a dry run and of its sub-agents, with their checkpoints."""
        with self.database.writing() as session:
            for each in family_of(session, thread_id):
                delete_thread(session, each)

    def hold_send(self, entry: Entry) -> Callable[..., None]:
        """Mark a send that outlives its wait, for every process, until it ends or this one dies.

        Call the result with the fields that say when it ended, and those of its outcome.
        """
        unlock = self.database.try_lock(_send_lock(entry.id, entry.sends))

        def end(ended: dict[str, Any], **outcome: Any) -> None:
            try:
                while not self._end_send(entry.id, ended, outcome):
                    pass
            finally:
                if unlock:
                    unlock()

        return end

    def _end_send(self, operation_id: str, ended: dict[str, Any], outcome: dict[str, Any]) -> bool:
        # Not fenced: a receipt is a fact, whoever owns the thread by now.
        with self.database.writing(durable=True) as session:
            entry = OPERATIONS.first(session, "id = ?", operation_id)
            if entry is None:
                return True
            # A late "no" says nothing about the resends that came after it.
            conclusive = entry.sends == 1 or "receipt" in outcome
            abandoned = entry.state == OperationState.ABANDONED
            changes = outcome if (entry.state.unsettled or abandoned) and conclusive else {}
            if abandoned and changes.get("state") == OperationState.ACCEPTED:
                # Its task has ended, so nothing will read it back, and its result stays unknown.
                changes = {name: changes[name] for name in ("receipt", "artifact")}
            return change_write(session, entry, {**changes, **ended})

    def in_flight(self, entry: Entry) -> bool:
        """Whether a send may still be running, in any process. For the thread's owner to ask."""
        # An earlier owner that froze may be anywhere between its intent and the reply.
        if self.database.lingers(f"thread {entry.thread_id}"):
            return True
        for name in (_send_lock(entry.id, send) for send in range(1, entry.sends + 1)):
            if self.database.lingers(name) or (unlock := self.database.try_lock(name)) is None:
                return True
            unlock()
        return False

    def with_health(self, service: str, change: Callable[[Health], T]) -> T:
        """Change a service's breaker and rate limit atomically, for all who share them."""
        if not self.database.many_machines:
            with self._mutex:
                return change(self._health.setdefault(service, {}))
        with self.database.reading() as session:
            rows = session.execute("SELECT health FROM surefoot_services WHERE name = ?", [service])
        if rows:
            # Calls to a healthy service with no rate limit change nothing, so they need not queue.
            result = change(health := json.loads(rows[0][0]))
            if health == json.loads(rows[0][0]):
                return result
        with self.database.writing() as session:
            # The upsert takes the row's lock, whether or not it existed.
            [(stored,)] = session.execute(
                "INSERT INTO surefoot_services VALUES (?, '{}') "
                "ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING health",
                [service],
            )
            health = json.loads(stored)
            result = change(health)
            session.run(
                "UPDATE surefoot_services SET health = ? WHERE name = ?",
                [json.dumps(health), service],
            )
            return result


def _under_way(session: Session, thread: Thread) -> set[str | None]:
    tasks = set() if thread.status.ended else {thread.task_id}
    if thread.rules == OF_A_GUARD:
        asked = QUESTIONS.select(session, f"thread_id = ? AND {MAY_BE_LIVE}", thread.id)
        tasks |= {question.task_id for question in asked if question.is_live}
        writes = OPERATIONS.select(session, f"thread_id = ? AND {OPEN_WRITE}", thread.id)
        tasks |= {write.task_id for write in writes}
    return tasks


def _send_lock(operation_id: str, send: int) -> str:
    return f"send {send} of {operation_id}"
