"""Owning a thread: its lock, its task, and the commits that only the owner may make."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from surefoot.core import Meter, Status, ThreadBusy, uptime

from .database import Session, Unlock
from .journal import Journal
from .records import EVENTS, TASKS, THREADS, Event, TaskRecord, Thread
from .table import to_json
from .totals import count_tasks

T = TypeVar("T")

BY_ID = "thread_id = ? AND id = ?"
_OWN = "id = ? AND epoch = ?"
_SURE_SECONDS = 0.4  # no engine takes a lock away from an owner that was heard from so recently
_FLUSH_SECONDS = 1  # the most work, and so the most spending, that a power cut can take back


class Ownership:
    """Methods that return nothing only queue their change.

    `commit` saves the queue, checkpoints included, in one transaction, and runs before anything
    outside the process is called. So a crash loses only steps that had no effect.
    """

    def __init__(self, journal: Journal, thread: Thread, unlock: Unlock) -> None:
        """Take over `thread`, whose lock the caller holds."""
        journal.database.require_current()
        self.journal = journal
        self.task: TaskRecord | None = None
        self.meter: Meter | None = None
        self.cancel: str | None = None
        self.message_unsaved = False
        self.checkpoints: deque[Any] = deque()
        self._queue: deque[Callable[[Session], object]] = deque()
        self._events: deque[Event] = deque()
        self._mutex = threading.RLock()
        self._unlock = unlock
        self._parent = journal.leases.get(thread.parent_id or "")
        self._released = self._asked = False
        self._fenced_at = uptime()
        self._flushed_at = thread.updated_at
        with journal.database.writing() as session:
            if not thread.epoch:
                THREADS.insert(session, thread)
            # The lock may have been lost since `thread` was read, and an earlier owner written on.
            _update_own(session, thread, {"epoch": thread.epoch + 1})
            as_taken = THREADS.ask(session, "id = ?", thread.id)
            self._read_at_first(session, thread.id)
        self.thread = self._saved = as_taken()[0]
        # An owner that lets go in good order brings the totals up to date.
        self._after_a_crash = self.thread.counted < self.thread.steps and not thread.dry
        journal.leases[thread.id] = self

    def _read_at_first(self, session: Session, thread_id: str) -> None:
        """Called in the transaction that takes the thread over."""

    @staticmethod
    def lock(journal: Journal, thread_id: str) -> Unlock | None:
        return journal.database.try_lock(f"thread {thread_id}")

    @property
    def surely_held(self) -> bool:
        """False after a stall, in which the thread may have been taken over. A commit tells."""
        return uptime() - self._fenced_at <= _SURE_SECONDS

    def release(self) -> None:
        try:
            with self._mutex:
                # A question that a power cut could take back would let its answer land on another.
                self.commit(lambda session: count_tasks(session, self.thread), durable=self._asked)
        finally:
            self._released = True
            if self.journal.leases.get(self.thread.id) is self:
                del self.journal.leases[self.thread.id]
            self._unlock()

    def append(self) -> bool:
        """Save what has been logged since `release`, unless anyone has touched the thread since.

        It needs no lock, since the next owner reads the thread in the transaction that takes it.
        """
        as_left = replace(self._saved, counted=self._saved.steps)

        def require_untouched(session: Session) -> None:
            # The fence would not tell a thread that was pruned and has begun anew. And it fails
            # with an error on Postgres, while reads that run side by side often come to this.
            THREADS.update(session, {"epoch": as_left.epoch}, _OWN, as_left.id, as_left.epoch)
            if THREADS.first(session, "id = ?", as_left.id) != as_left:
                raise _taken_over(as_left)

        self._saved, self.thread = as_left, replace(self.thread, counted=as_left.counted)
        try:
            self.commit(lambda s: count_tasks(s, self.thread), unlocked_if=require_untouched)
        except ThreadBusy:
            return False
        return True

    def commit(
        self,
        action: Callable[[Session], T] | None = None,
        *,
        durable: bool = False,
        unlocked_if: Callable[[Session], None] | None = None,
    ) -> T | None:
        """`unlocked_if` stands in for the lock after `release`. It runs first, and may raise."""
        with self._mutex:
            queues: list[deque[Any]] = [self._queue, self._events, self.checkpoints]
            batches = changes, events, checkpoints = [list(queue) for queue in queues]
            if self._released and not unlocked_if:
                if action or any(batches):
                    raise ThreadBusy(f"This run has let go of thread {self.thread.id!r}.")
                return None
            thread, began, result = self.thread, uptime(), None
            durable = durable or abs(thread.updated_at - self._flushed_at) >= _FLUSH_SECONDS
            with self.journal.database.writing(durable=durable) as session:
                if unlocked_if:
                    unlocked_if(session)
                self._fence(session, thread)
                for change in changes:
                    change(session)
                EVENTS.insert(session, *events)
                if checkpoints:
                    self.journal.checkpointer().store(session, checkpoints)
                learn_of_cancel = self._save_spending(session)
                if action:
                    learn_of_cancel()
                    result = action(session)
            # Only now, so that a commit which failed can be made again.
            for queue, batch in zip(queues, batches, strict=True):
                for _ in batch:
                    queue.popleft()
            self._saved, self._fenced_at = thread, began
            self._flushed_at = thread.updated_at if durable else self._flushed_at
            self.message_unsaved &= not (checkpoints or events)
            learn_of_cancel()
            return result

    def _fence(self, session: Session, thread: Thread) -> None:
        # Only what has changed is set, since an indexed column costs a page even when it has not.
        saved = vars(self._saved)
        changes = {name: value for name, value in vars(thread).items() if value != saved[name]}
        _update_own(session, thread, changes or {"epoch": thread.epoch})

    def _save_spending(self, session: Session) -> Callable[[], None]:
        """Save the meter. The result learns from the same statement whether to cancel."""
        cancel = of_parent = None
        if self.task and self.meter:
            cancel = session.ask(
                f"UPDATE surefoot_tasks SET usage = ? WHERE {BY_ID} RETURNING cancel",
                [to_json(self.meter.usage()), self.thread.id, self.task.id],
            )
        if parent := self._parent:
            # A sub-agent acts for its parent's run, so it stops when that loses its thread.
            _update_own(session, parent.thread, {"epoch": parent.thread.epoch})
            of_parent = parent._save_spending(session)

        def learn_of_cancel() -> None:
            if cancel:
                [(self.cancel,)] = cancel()
            if parent and of_parent:
                of_parent()
                self.cancel = self.cancel or parent.cancel

        return learn_of_cancel

    def poll_cancel(self) -> None:
        if self.task_unsaved:  # so that it can be cancelled
            self.commit()
        if self.task and (stored := self.journal.task(self.thread.id, self.task.id)):
            self.cancel = self.cancel or stored.cancel

    def log(self, event: Event, reason: str | None) -> None:
        status = Status(event.status)
        if self.task and (status.ended or status.paused or self.thread.status.paused):
            self.change_task(status=status, reason=reason)
        if self._after_a_crash:
            event.detail["crash"], self._after_a_crash = True, False
        self._events.append(event)
        fields = vars(self.thread).copy()  # `replace` is slow, and this runs at every step
        fields.update(steps=event.step, status=status, reason=reason, updated_at=event.at)
        self.thread = Thread(**fields)

    def find_task(self, task_id: str) -> TaskRecord | None:
        if self._queue:  # which may change it
            return self.commit(lambda s: TASKS.first(s, BY_ID, self.thread.id, task_id))
        return self.journal.task(self.thread.id, task_id)

    def set_task(self, task: TaskRecord) -> None:
        """Make `task` the thread's task. It is new, or as `find_task` gave it."""
        # Queued, so that no commit saves the thread's new task id without the task.
        self._queue.append(lambda session: TASKS.insert(session, task))
        self.thread = replace(self.thread, task_id=task.id)
        self.task, self.meter, self.cancel = task, None, task.cancel

    @property
    def task_unsaved(self) -> bool:
        return self.thread.task_id != self._saved.task_id

    def enter_task(self, task: TaskRecord) -> TaskRecord:
        """Set `task` and save it. If a replay began it before, that record stands."""
        stored = self.find_task(task.id) if task.id == self._saved.task_id else None
        self.set_task(stored or replace(task, first_step=self.thread.steps))
        self.task = stored or self.find_task(task.id) or task
        self.cancel = self.task.cancel
        return self.task

    def change_task(self, **changes: Any) -> None:
        assert self.task
        task = self.task = replace(self.task, **changes)
        self._queue.append(lambda s: TASKS.update(s, changes, BY_ID, task.thread_id, task.id))

    def end_task(self, reason: str) -> None:
        """Have the task end as soon as no write is open, on any branch."""
        self.cancel = reason
        self.change_task(cancel=reason)

    def look_again_at(self, at: float) -> None:
        """A look that was asked for since this lease began stays due, as its news may be newer."""
        self.thread = replace(self.thread, look_at=at, looks_taken=self.thread.looks_asked)

    def _requesters(self) -> set[str]:
        own = set(self.task.requesters if self.task else ())
        return own | self._parent._requesters() if self._parent else own


def _update_own(session: Session, thread: Thread, changes: dict[str, Any]) -> None:
    """The transaction goes no further if the thread has another owner."""
    update = THREADS.updating(changes, _OWN, thread.id, thread.epoch)
    session.require(*update, partial(_taken_over, thread))


def _taken_over(thread: Thread) -> ThreadBusy:
    return ThreadBusy(
        f"Another process has taken over thread {thread.id!r}, so this run has stopped. "
        "Read the thread's state for the outcome."
    )
