"""Reading a database as an operator, without the agent and without LangGraph."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from surefoot.core import (
    ANSWERS,
    Duration,
    InputError,
    OperationState,
    Status,
    suggest,
    to_seconds,
)

from .audit import Write
from .filters import ALL, at_most, check_names, is_name, member, read_place
from .history import TaskHistory, history_of
from .inbox import OPEN, WAITING, asked, background, mentions
from .journal import Journal
from .opening import open_journal
from .progress import Progress, progress_of
from .pruning import Pruned, prune
from .records import THREADS, Question, Thread
from .results import Result
from .search import Moment, Search, find_writes, read_cursor, read_moment
from .stats import FIGURES, Stats, stats_from
from .steps import Step
from .sweeps import UNDER_WAY, is_held, listed
from .threads import (
    BATCH,
    count_running,
    counted_in,
    mentioning,
    moved_last,
    probed,
    summaries,
)
from .timelines import timeline_of, whole_step
from .totals import read_totals
from .value_index import Place
from .views import Counted, Summary, Timeline, Waiting

_LATE_LOOK_SECONDS = 600  # with no sweeper, a wait for a service would stay silent for ever
_QUIET_SECONDS = 5
_MOST_PROBED = 100

_ROOT = "parent_id IS NULL AND NOT dry"


class Inspector:
    """Reads the questions, threads, writes and statistics of a database. Only `prune` writes.

    With a `tenant` it sees only that tenant, and with None it sees all. `database=None` is the
    default database. In its methods, None for a filter or a `limit` means no restriction.
    """

    def __init__(
        self, database: str | os.PathLike[str] | Journal | None = None, *, tenant: str | None = None
    ) -> None:
        if tenant is not None and not is_name(tenant):
            raise InputError(f"A tenant is valid text, which {tenant!r} is not.")
        self.journal = open_journal(database, create=False)
        self.tenant = tenant

    def _where(
        self, always: str, optional: dict[str, Any], *, tenant: str = "tenant"
    ) -> tuple[str, list[Any]]:
        """`always`, the tenant, and each optional condition whose value is not None."""
        given = {f"{tenant} = ?": self.tenant, **optional}
        given = {condition: value for condition, value in given.items() if value is not None}
        return " AND ".join([always, *given]), list(given.values())

    def pending(
        self,
        text: str = "",
        *,
        kind: str | None = None,
        agent: str | None = None,
        thread_id: str | None = None,
        expired: bool | None = None,
        newest_first: bool = False,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Waiting]:
        """What waits for a person, oldest first. For the next page, pass the last id as `after`.

        `text` is sought in each question, in its calls and in their `background`. What waits for
        a service is listed only with `kind="service"`.
        """
        if kind is not None and kind not in ANSWERS:
            raise InputError(f"There is no kind of question {kind!r}. {suggest(kind, ANSWERS)}")
        check_names(agent, thread_id)
        conditions = {"q.kind = ?": kind, "t.agent = ?": agent, "t.id = ?": thread_id}
        tenant = "t.tenant" if thread_id else "q.tenant"  # each leads to the narrower index
        rows, values = self._where(
            OPEN if kind else WAITING, conditions | _expiry(expired), tenant=tenant
        )
        beyond, order = ("<", "DESC") if newest_first else (">", "ASC")
        if after:
            values += [self.question(after).created_at, after]
            rows += f" AND (q.created_at, q.id) {beyond} (?, ?)"
        rows += f" ORDER BY q.created_at {order}, q.id {order} LIMIT ?"
        database = self.journal.database
        with database.reading() as session:
            waiting = asked(session, rows, *values, at_most(None if text else limit))
        found = (each for each in waiting if not text or mentions(database, each, text))
        return list(islice(found, at_most(limit)))

    def background(self, question: Waiting) -> list[Result]:
        """The latest results of tools that mention what the question's calls do."""
        self.question(question.id)
        return background(self.journal.database, question)

    def progress(self, question_id: str) -> Progress:
        """A question, its answer, and what has become of the calls that it was about."""
        thread = self.summary(self.question(question_id).thread_id)
        with self.journal.database.reading() as session:
            return progress_of(session, question_id, thread)

    def count_pending(self, *, up_to: int | None = None, expired: bool | None = None) -> int:
        """Count the questions that wait for a person, stopping at `up_to` unless it is None."""
        rows, values = self._where(WAITING, _expiry(expired), tenant="q.tenant")
        sql = f"SELECT COUNT(*) FROM (SELECT 1 {rows} LIMIT ?) AS found"
        with self.journal.database.reading() as session:
            return int(session.execute(sql, [*values, at_most(up_to)])[0][0])

    def stalled(self, *, limit: int = _MOST_PROBED) -> list[Summary]:
        """Tasks that should be under way and that no process holds: work for the sweeper.

        It looks at the hundred that have been quiet for longest.
        """
        missed = f"status <> 'waiting_service' OR look_at < {time.time() - _LATE_LOOK_SECONDS}"
        due = f"status IN ({listed([*UNDER_WAY, Status.WAITING_SERVICE])}) AND ({missed})"
        under_way = f"{due} AND task_id IS NOT NULL AND {_ROOT}"
        where, values = self._where(under_way, {"updated_at < ?": time.time() - _QUIET_SECONDS})
        sql = f"SELECT id FROM surefoot_threads WHERE {where} ORDER BY updated_at LIMIT ?"
        with self.journal.database.reading() as session:
            ids = [row[0] for row in session.execute(sql, [*values, _MOST_PROBED])]
        free = list(islice((each for each in ids if not is_held(self.journal, each)), limit))
        with self.journal.database.reading() as session:
            return summaries(session, free)

    def threads(
        self,
        statuses: Iterable[str] = Status,
        *,
        text: str = "",
        after: str | None = None,
        limit: int = 50,
    ) -> list[Summary]:
        """The threads that moved last. For the next page, pass the last one's `cursor` as `after`.

        `text` is sought in ids, goals, steps, questions and writes, from the newest thread back.
        """
        wanted = [member(Status, "status", name) for name in statuses]
        where, values = self._where(f"{_ROOT} AND (updated_at, id) < (?, ?)", {})
        place = self._place_of(after) if after else [ALL, ""]
        size, found = BATCH if text else at_most(limit), list[Summary]()
        while len(found) < at_most(limit):
            with self.journal.database.reading() as session:
                rows = moved_last(session, wanted, where, [*place, *values], size)
                ids = [thread_id for _, thread_id in rows]
                found += summaries(session, mentioning(session, ids, text) if text else ids)
            if len(rows) < size:
                break
            place = list(rows[-1])
        return [probed(self.journal, thread) for thread in found[:limit]]

    def _place_of(self, after: str) -> list[Any]:
        with suppress(InputError):
            return read_place(after, ids=1)
        return [self.thread(after).updated_at, after]

    def thread_ids(self) -> Iterator[str]:
        """Every thread, with those of sub-agents, read a batch at a time."""
        batch = [""]
        while batch:
            where, values = self._where("NOT dry", {"id > ?": batch[-1]})
            sql = f"SELECT id FROM surefoot_threads WHERE {where} ORDER BY id LIMIT {BATCH}"
            with self.journal.database.reading() as session:
                batch = [row[0] for row in session.execute(sql, values)]
            yield from batch

    def has_threads(self, *, agent: str | None = None) -> bool:
        """Whether there is any thread, or any of the agent with this name."""
        where, values = self._where("NOT dry", {"agent = ?": agent})
        with self.journal.database.reading() as session:
            return THREADS.first(session, where, *values) is not None

    def thread(self, thread_id: str) -> Thread:
        """A thread's stored record. Raises InputError if it is missing or another tenant's."""
        thread = self.journal.thread(thread_id) if is_name(thread_id) else None
        if thread is None or self.tenant not in (None, thread.tenant):
            raise InputError(f"There is no thread {thread_id!r}. Check the id and the database.")
        return thread

    def summary(self, thread_id: str) -> Summary:
        """Where a thread stands."""
        self.thread(thread_id)
        with self.journal.database.reading() as session:
            found = summaries(session, [thread_id])
        return probed(self.journal, found[0])

    def question(self, question_id: str) -> Question:
        """A question's stored record. Raises InputError if it is missing or another tenant's."""
        question = self.journal.question(question_id) if is_name(question_id) else None
        if question is None or self.tenant not in (None, question.tenant):
            raise InputError(
                f"There is no question {question_id!r}. `surefoot pending` lists their ids, and an "
                'interrupt has its question\'s in `value["id"]`.'
            )
        return question

    def timeline(
        self, thread_id: str, *, last: int | None = None, until: int | None = None
    ) -> Timeline:
        """One thread, step by step: all steps, or the `last` few up to the step `until`."""
        summary = self.summary(thread_id)
        end = min(at_most(until), summary.last_step)
        with self.journal.database.reading() as session:
            return timeline_of(session, summary, end - at_most(last), end)

    def step(self, thread_id: str, number: int) -> Step:
        """One step's record, with each result whole."""
        last, database = self.thread(thread_id).steps, self.journal.database
        with database.reading() as session:
            found = whole_step(database, session, thread_id, number) if 0 < number <= last else None
        if found is None:
            raise InputError(f"The thread has no step {number}. Its last is {last}.")
        return found

    def history(self, thread_id: str) -> list[TaskHistory]:
        """A thread's tasks, oldest first, each with its conversation, writes and decisions."""
        thread, database = self.summary(thread_id), self.journal.database
        with database.reading() as session:
            return history_of(database, session, thread)

    def writes(
        self,
        text: str | None = None,
        *,
        tool: str | None = None,
        state: str | Iterable[str] | None = None,
        person: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        thread_id: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> list[Write]:
        """Writes, newest first. For the next page, pass the last one's `cursor` as `after`.

        `text` is an operation id, or words, ids and amounts that must all be in the arguments or
        the receipt, in any letter case. `person` asked for the write or answered a question about
        it. A date as `until` includes that day, and `thread_id` includes its sub-agents.
        """
        if not isinstance(text, str | None):
            raise InputError(f"The search is text. Pass {str(text)!r}, in quotes.")
        check_names(tool, person, thread_id)
        states = [state] if isinstance(state, str) else state or ()
        search = Search(
            text=text or "",
            tenant=self.tenant,
            tool=tool,
            states=[member(OperationState, "state", name) for name in states],
            person=person,
            thread_id=thread_id,
            since=read_moment(since, end=False),
            before=min(read_cursor(after), Place(read_moment(until, end=True), "")),
        )
        return find_writes(self.journal.database, search, at_most(limit))

    def stats(self) -> Stats:
        """Statistics over all tasks, even pruned ones. A run's writes count once it ends."""
        where, values = self._where("TRUE", {}, tenant="t.tenant")
        with self.journal.database.reading() as session:
            count_running(session, totals := read_totals(session, self.tenant), where, values)
        return stats_from(totals)

    def counted(
        self, figure: str, *, after: str | None = None, limit: int | None = None
    ) -> list[Counted]:
        """The tasks behind a number in `stats`, such as "failed" or "denials", newest first."""
        if figure not in FIGURES:
            raise InputError(f"There is no figure {figure!r}. {suggest(figure, FIGURES)}")
        where, values = self._where("(k.started_at, t.id, k.id) < (?, ?, ?)", {}, tenant="t.tenant")
        place = read_place(after, ids=2) if after else [ALL, "", ""]
        with self.journal.database.reading() as session:
            return counted_in(session, FIGURES[figure], where, [*place, *values], at_most(limit))

    def prune(self, older_than: Duration, *, writes: bool = False, dry_run: bool = False) -> Pruned:
        """Delete the history of threads that ended at least this long ago, and free its space.

        Writes and people's decisions stay, so what would have been a duplicate still is. With
        `writes=True` they go too, and nothing is left of those threads.
        """
        before = time.time() - to_seconds("older_than", older_than)
        return prune(self.journal, before, self.tenant, writes=writes, dry_run=dry_run)


def _expiry(expired: bool | None) -> dict[str, Any]:
    overdue = "q.expires_at <= ?" if expired else "COALESCE(q.expires_at > ?, TRUE)"
    return {} if expired is None else {overdue: time.time()}
