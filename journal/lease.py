"""A thread's records, for the session that owns it, and each change that it makes to them."""

from collections.abc import Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

from surefoot.core import OperationState, Readings, Status

from .batches import parts
from .catching_up import note_uncounted
from .counters import Charge, has_room, reserve
from .database import Session
from .ownership import BY_ID, Ownership
from .records import (
    FROZEN_CALLS,
    OPERATIONS,
    QUESTIONS,
    REQUESTS,
    Declaration,
    Entry,
    FrozenCall,
    Question,
    QuestionState,
    Request,
    TaskRecord,
)
from .table import to_json
from .thread_rows import MAY_BE_LIVE, OPEN_WRITE, FrozenCalls, Questions, Writes, load_together
from .value_index import change_write, index_long_receipts, index_write

_ASKED_OF_A_TASK = ("budget", "checks", "credentials")  # each starts a subject
_WHAT_THERE_IS = """SELECT
    EXISTS (SELECT 1 FROM surefoot_frozen_calls WHERE thread_id = ?),
    (SELECT COALESCE(MAX(position) + 1, 0) FROM surefoot_operations WHERE thread_id = ?),
    (SELECT COALESCE(MAX(position) + 1, 0) FROM surefoot_questions WHERE thread_id = ?)
"""
# The task's cancel, and whether the gate had not seen the latest write with this key.
_IN_THE_WAY = """SELECT
    (SELECT cancel FROM surefoot_tasks WHERE thread_id = ? AND id = ?),
    EXISTS (
        SELECT 1 FROM surefoot_operations WHERE business_key = ? AND occurrence >= ? AND id <> ?
    )
"""


class Lease(Ownership):
    """It begins with the open writes and the live questions, and reads the rest as it needs it."""

    def _read_at_first(self, session: Session, thread_id: str) -> None:
        open_writes = OPERATIONS.ask(session, f"thread_id = ? AND {OPEN_WRITE}", thread_id)
        live_questions = QUESTIONS.ask(session, f"thread_id = ? AND {MAY_BE_LIVE}", thread_id)
        [(frozen, written, asked)] = session.execute(_WHAT_THERE_IS, [thread_id] * 3)
        of_thread = self.journal.database, thread_id
        self.operations = Writes(*of_thread, open_writes(), end=written)
        self.frozen_calls = FrozenCalls(*of_thread, is_empty=not frozen)
        self.questions = Questions(*of_thread, live_questions(), end=asked)
        self._received: dict[str, Request] = {}
        self.begun: list[str] = []  # the writes whose intents this session has saved
        self.open_operations = self.operations.open
        # An agent waits for one answer at a time. A guard's calls can each wait for their own.
        self.open_questions = self.questions.open

    def load_open(self) -> None:
        """Read what concerns the open writes and the live questions."""
        asked_about = [call.subject for each in self.questions.live() for call in parts(each)]
        self.operations.load("id", [subject.removeprefix("child:") for subject in asked_about])
        self.load(*asked_about, *(entry.subject for entry in self.operations.loaded()))

    def lacks(self, subject: str) -> bool:
        """Whether `load` has anything to read for this call."""
        tables = self.operations, self.frozen_calls, self.questions
        return any(rows.lacks("subject", subject) for rows in tables)

    def load(self, *subjects: str) -> None:
        """Read what is recorded about these calls and their writes."""
        asked_about = [*subjects, *(f"blocked:{subject}" for subject in subjects)]
        load_together(
            "subject",
            {self.operations: subjects, self.frozen_calls: subjects, self.questions: asked_about},
        )
        writes = [entry for subject in subjects for entry in self.operations.about(subject)]
        self.questions.load("subject", [each for entry in writes for each in _about_write(entry)])

    def load_all(self) -> None:
        for rows in (self.operations, self.frozen_calls, self.questions):
            rows.load_all()

    def enter_task(self, task: TaskRecord) -> TaskRecord:
        task = super().enter_task(task)
        self.load_task(task.id)
        return task

    def load_task(self, task_id: str) -> None:
        self.frozen_calls.load("subject", [e.subject for e in self.operations.of_task(task_id)])
        asked_about = [question.subject for question in self.questions.of_task(task_id)]
        self.operations.load("id", [subject.removeprefix("child:") for subject in asked_about])
        self.questions.load("subject", [f"{kind}:{task_id}" for kind in _ASKED_OF_A_TASK])

    @property
    def question(self) -> Question | None:
        """The latest that is open."""
        return next(reversed(self.open_questions.values()), None)

    def questions_about(self, subject: str) -> list[Question]:
        """Newest first."""
        return self.questions.about(subject)[::-1]

    def write_for(self, subject: str, operation_id: str | None = None) -> Entry | None:
        """The latest write that answers a proposed call, or the one of them with this id."""
        writes = reversed(self.operations.about(subject))
        return next((entry for entry in writes if operation_id in (None, entry.id)), None)

    def receive(self, request: Request) -> None:
        """Take in a user's message. No approval from before it can be given or used after it."""
        self._received.setdefault(request.id, REQUESTS.as_stored(request))
        self._queue.append(lambda session: REQUESTS.insert(session, request))
        self.thread = replace(self.thread, status=Status.READY, reason=None)
        self.message_unsaved = True
        self.withdraw_approvals()
        for question in self.questions.live():  # that answer would send a write again
            if question.answer.get("type") == "not_applied":
                self.change_question(question, state=QuestionState.WITHDRAWN)

    def _stored_request(self, message_id: str) -> Request | None:
        with self.journal.database.reading() as session:
            return REQUESTS.first(session, BY_ID, self.thread.id, message_id)

    def has_request(self, message_id: str) -> bool:
        return self._stored_request(message_id) is not None

    def request(self, message_id: str) -> Request:
        """What came with the message when it was first delivered."""
        found = self._stored_request(message_id) or self._received.get(message_id)
        return found or Request(thread_id=self.thread.id, id=message_id)

    def keep_frozen(self, **fields: Any) -> None:
        """Record how a call was read, in place of any earlier reading of the same arguments."""
        call = FrozenCall(thread_id=self.thread.id, **fields)
        calls = self.frozen_calls.about(call.subject)
        delete = (
            f"DELETE FROM {FROZEN_CALLS.name} WHERE thread_id = ? AND subject = ? AND given = ?"
        )
        for old in [
            c for c in calls if c.given == call.given or to_json(c.args) == to_json(call.args)
        ]:
            calls.remove(old)
            key = [old.thread_id, old.subject, old.given]
            self._queue.append(methodcaller("run", delete, key))
        calls.append(call)
        self._queue.append(lambda session: FROZEN_CALLS.insert(session, call))

    def ask(self, question: Question) -> None:
        self._asked = True
        self.questions.keep(question)
        self._queue.append(lambda session: QUESTIONS.insert(session, question))

    def change_question(self, question: Question, **changes: Any) -> None:
        self.questions.keep(replace(self.questions[question.id], **changes))
        self._queue.append(lambda s: QUESTIONS.update(s, changes, "id = ?", question.id))

    def withdraw(self, *, keep: str | None = None) -> None:
        for question in [q for q in self.open_questions.values() if q.id != keep]:
            self.change_question(question, state=QuestionState.WITHDRAWN)

    def withdraw_approvals(self, subject: str | None = None) -> None:
        """Void those that wait, or were given and not used: about one call, or about all."""
        for question in self.questions.live():
            if question.kind == "approval" and subject in (None, question.subject):
                self.change_question(question, state=QuestionState.WITHDRAWN)

    def begin(
        self,
        entry: Entry,
        approval: Question | None,
        declared: Declaration,
        root: str,
        charges: Sequence[Charge] = (),
    ) -> bool:
        """Save the intent to disk, spend its approval and reserve its room, atomically.

        False if the task has been cancelled, or another thread has just taken the key or the room.
        """
        used = {"state": QuestionState.USED}
        entry = replace(entry, requesters=sorted(self._requesters()))
        tried_before = self.write_for(entry.subject, entry.id)
        self.questions.load("subject", _about_write(entry))

        def insert(session: Session) -> bool:
            key = [entry.business_key, entry.occurrence, entry.id]
            [(cancel, overtaken)] = session.execute(
                _IN_THE_WAY, [entry.thread_id, entry.task_id, *key]
            )
            self.cancel = self.cancel or cancel
            if self.cancel or overtaken:
                return False
            if not has_room(session, entry, charges, entry.created_clocks):
                return False
            if tried_before:  # and provably never left
                session.run(
                    "DELETE FROM surefoot_operations WHERE id = ? AND state = 'not_sent'",
                    [entry.id],
                )
            if not OPERATIONS.inserted(session, entry):
                return False
            index_write(session, entry, declared, root)
            reserve(session, entry, charges)
            note_uncounted(session, entry, charges)
            if approval:
                QUESTIONS.update(session, used, "id = ?", approval.id)
            return True

        if saved := bool(self.commit(insert, durable=True)):
            self.begun.append(self.operations.keep(entry).id)
            if approval:
                self.questions.keep(replace(approval, state=QuestionState.USED))
        return saved

    def change(self, entry: Entry, **changes: Any) -> Entry | None:
        """Compare and set, on disk. None if the entry has changed since it was read."""
        if self.commit(lambda session: change_write(session, entry, changes), durable=True):
            index_long_receipts(self.journal.database, changes.get("receipt"))
            return self.operations.keep(replace(entry, **changes, revision=entry.revision + 1))
        return None

    def begin_again(self, entry: Entry, charges: Sequence[Charge], now: Readings) -> Entry | None:
        """Save the intent of a resend. None if the entry has changed, or a limit has no room."""
        changes: dict[str, Any] = {"state": OperationState.SENDING, "sends": entry.sends + 1}
        changes |= {"receipt": None, "ended_at": None, "ended_clocks": {}}

        def claim(session: Session) -> bool:
            # The write's row is locked before any counter's, as it is by a late reply.
            OPERATIONS.update(session, {"tool": entry.tool}, "id = ?", entry.id)
            claimed = has_room(session, entry, charges, now) and change_write(
                session, entry, changes
            )
            reserve(session, entry, charges if claimed else ())
            return claimed

        if self.commit(claim, durable=True):
            return self.operations.keep(replace(entry, **changes, revision=entry.revision + 1))
        return None

    def reread(self, entry: Entry) -> Entry:
        """The entry as it is now, since a late receipt can arrive at any time."""
        return self.operations.keep(self.journal.operation(entry.id) or entry)


def _about_write(entry: Entry) -> list[str]:
    """The subjects of the questions about a write, or from the sub-agent that it runs."""
    return [entry.id, f"child:{entry.id}"]
