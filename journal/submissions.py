"""What was handed to the workers, and what came of it. Procrastinate does the queueing.

A job carries only the key of its submission, so no text of a user's reaches the queue or its logs.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

from surefoot.core import DeclarationError, digest

from .database import Database
from .table import Table

if TYPE_CHECKING:
    from .postgres import PostgresDatabase

RUN_TASK = "surefoot.run"
KEPT_SECONDS = 7 * 24 * 3600

_ONE = "thread_id = ? AND id = ?"
_SCHEMA = """
    CREATE TABLE surefoot_submissions (
        thread_id TEXT NOT NULL, id TEXT NOT NULL, digest TEXT, identity TEXT NOT NULL,
        input TEXT NOT NULL, outcome TEXT NOT NULL, finished_at DOUBLE PRECISION,
        priority BIGINT NOT NULL, position BIGINT GENERATED ALWAYS AS IDENTITY,
        PRIMARY KEY (thread_id, id)
    );
    CREATE INDEX surefoot_submissions_finished ON surefoot_submissions (finished_at)
"""


@dataclass(frozen=True, kw_only=True)
class Submission:
    thread_id: str
    id: str
    digest: str | None  # of a message and its sender; None for an answer
    identity: dict[str, Any] | None
    input: dict[str, Any] | None  # dropped when it finishes, since the thread has it by then
    outcome: dict[str, Any] | None = None
    finished_at: float | None = None
    priority: int = 0


SUBMISSIONS = Table("surefoot_submissions", Submission)


class Submissions:
    """Those for the agents of one name. Creating this sets up the queue's tables."""

    def __init__(self, database: Database, name: str, *earlier_names: str) -> None:
        self.database = _postgres(database)
        # A channel's name has at most 63 bytes.
        self.queues = [f"surefoot-{digest(each)[:16]}" for each in (name, *earlier_names)]
        self.queue = self.queues[0]  # for new jobs
        from procrastinate import App, SyncPsycopgConnector

        self._app = App(connector=SyncPsycopgConnector())
        self._set_up()

    def _set_up(self) -> None:
        with self.database.reading() as session:
            if self.database.has_table(session, SUBMISSIONS.name):
                return
        with self.database.migrating() as session:
            if not self.database.has_table(session, "procrastinate_jobs"):
                session.raw.execute(self._app.schema_manager.get_schema())
            if not self.database.has_table(session, SUBMISSIONS.name):
                session.raw.execute(_SCHEMA)

    def add(self, submission: Submission) -> Submission:
        """Save it together with its job. If its id is taken, return the one that has it."""
        from procrastinate.exceptions import ConnectorException

        key = submission.thread_id, submission.id
        with self.database.writing(durable=True) as session:
            # An answer could expire behind a backlog, so it passes every job but its own thread's.
            earlier = "thread_id = ? AND finished_at IS NULL AND priority = 0"
            if submission.digest is None and not SUBMISSIONS.first(session, earlier, key[0]):
                submission = replace(submission, priority=1)
            if not SUBMISSIONS.inserted(session, submission):
                return SUBMISSIONS.first(session, _ONE, *key) or submission
            # The lock has a thread's jobs run one at a time, in the order of their arrival.
            job = self._app.configure_task(
                RUN_TASK,
                queue=self.queue,
                lock=f"surefoot {key[0]}",
                priority=submission.priority,
                connection=session.raw,
            )
            try:
                job.defer(thread_id=key[0], id=key[1])
            except ConnectorException as error:
                raise error.__cause__ or error from None  # for the session to explain
        return submission

    def get(self, thread_id: str, id: str) -> Submission | None:
        with self.database.reading() as session:
            return SUBMISSIONS.first(session, _ONE, thread_id, id)

    def last_message(self, thread_id: str) -> Submission | None:
        newest = "thread_id = ? AND digest IS NOT NULL ORDER BY position DESC"
        with self.database.reading() as session:
            return SUBMISSIONS.first(session, newest, thread_id)

    def finish(self, submission: Submission, outcome: dict[str, Any], now: float) -> None:
        """The first outcome stands, should two workers have had the job."""
        changes = {"input": None, "outcome": outcome, "finished_at": now}
        unfinished = f"{_ONE} AND finished_at IS NULL"
        with self.database.writing() as session:
            SUBMISSIONS.update(session, changes, unfinished, submission.thread_id, submission.id)

    def forget_old(self, now: float) -> None:
        with self.database.writing() as session:
            session.execute(
                "DELETE FROM surefoot_submissions WHERE finished_at < ?", [now - KEPT_SECONDS]
            )


def _postgres(database: Database) -> "PostgresDatabase":
    if not database.many_machines:
        raise DeclarationError(
            f"Workers share a queue in Postgres, but this agent's database is {database.name}. "
            'Give it database="postgresql://...". `surefoot move` brings its threads along.'
        )
    return cast("PostgresDatabase", database)
