"""A thread's writes, questions and frozen calls, as its owner sees them.

A row is read when it is first wanted, so a session costs the same however long its thread is. Any
lookup may therefore block. Code on an event loop has its rows read first, with `Lease.load`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, Generic, TypeVar

from .database import Database, Session
from .records import FROZEN_CALLS, OPERATIONS, QUESTIONS, Entry, FrozenCall, Question
from .table import Table, placeholders, to_json

Row = TypeVar("Row")
Numbered = TypeVar("Numbered", Entry, Question)

# Each is word for word the condition of an index, or the database would not use that.
OPEN_WRITE = "state IN ('sending', 'unknown', 'accepted')"
MAY_BE_LIVE = """state IN ('open', 'answered') AND SUBSTR(answer, 1, 16) <> '{"type":"reject"'"""
_MAY_OBJECT = """(
    REPLACE(REPLACE(answer, '"type":"reject"', ''), '"type":"edit"', '') <> answer
    OR state = 'withdrawn' AND REPLACE(binding, '"later":', '') <> binding
)"""

_MOST_PARAMETERS = 500
_position = attrgetter("position")


class _Rows(Generic[Row]):
    """Only the owner adds rows, so what has been looked up once is never looked up again."""

    table: Table[Row]

    def __init__(self, database: Database, thread_id: str, *, is_empty: bool) -> None:
        self._database, self._thread_id = database, thread_id
        self._has_all = is_empty
        self._looked_up: set[tuple[str, str]] = set()

    def _take(self, row: Row) -> None:
        """Keep a stored row, unless it is here already: this session may have changed it since."""
        raise NotImplementedError

    def _ask(self, session: Session, where: str, *parameters: Any) -> Callable[[], list[Row]]:
        return self.table.ask(session, f"thread_id = ? AND {where}", self._thread_id, *parameters)

    def _read(self, where: str, *parameters: Any) -> None:
        if not self._has_all:
            with self._database.reading() as session:
                for row in self._ask(session, where, *parameters)():
                    self._take(row)

    def lacks(self, column: str, value: str) -> bool:
        return not (self._has_all or (column, value) in self._looked_up)

    def load(self, column: str, values: Iterable[str]) -> None:
        load_together(column, {self: values})

    def load_all(self) -> None:
        self._read("TRUE")
        self._has_all = True


def load_together(column: str, wanted: Mapping[_Rows[Any], Iterable[str]]) -> None:
    """Read the rows that have these values in `column`, from several tables in one round trip."""
    lookups = []
    for rows, values in wanted.items():
        lacking = [value for value in values if rows.lacks(column, value)]
        for start in range(0, len(lacking), _MOST_PARAMETERS):
            lookups.append((rows, lacking[start : start + _MOST_PARAMETERS]))
    if not lookups:
        return
    with rows._database.reading() as session:
        answers = [
            rows._ask(session, f"{column} IN ({placeholders(some)})", *some)
            for rows, some in lookups
        ]
        for (rows, some), answer in zip(lookups, answers, strict=True):
            for row in answer():
                rows._take(row)
            rows._looked_up.update((column, value) for value in some)


class _NumberedRows(_Rows[Numbered]):
    """Every list is in the order of `position`, oldest first."""

    prefix: str  # of each id

    def __init__(
        self, database: Database, thread_id: str, first: list[Numbered], *, end: int
    ) -> None:
        """It begins with the rows in `first`. Every stored row has a position below `end`."""
        super().__init__(database, thread_id, is_empty=not end)
        self._has_all_from = self.end = end
        self.open: dict[str, Numbered] = {}
        self._rows: dict[str, Numbered] = {}
        self._by: defaultdict[tuple[str, str], dict[str, Numbered]] = defaultdict(dict)
        for row in sorted(first, key=_position):
            self.keep(row)

    def _take(self, row: Numbered) -> None:
        if row.id not in self._rows:
            self.keep(row)

    def keep(self, row: Numbered) -> Numbered:
        if (before := self._rows.get(row.id)) and before.task_id != row.task_id:
            del self._by["task_id", before.task_id][row.id]
        self._by["subject", row.subject][row.id] = self._by["task_id", row.task_id][row.id] = row
        self._rows[row.id], self.end = row, max(self.end, row.position + 1)
        if row.state.open:
            self.open[row.id] = row
        else:
            self.open.pop(row.id, None)
        return row

    def lacks(self, column: str, value: str) -> bool:
        if column == "id" and (value in self._rows or not value.startswith(self.prefix)):
            return False
        return super().lacks(column, value)

    def get(self, row_id: str) -> Numbered | None:
        self.load("id", [row_id])
        return self._rows.get(row_id)

    def __getitem__(self, row_id: str) -> Numbered:
        return self.get(row_id) or self._rows[row_id]

    def __contains__(self, row_id: str) -> bool:
        return self.get(row_id) is not None

    def about(self, subject: str) -> list[Numbered]:
        return self._having("subject", subject)

    def of_task(self, task_id: str) -> list[Numbered]:
        return self._having("task_id", task_id)

    def _having(self, column: str, value: str) -> list[Numbered]:
        self.load(column, [value])
        rows = self._by.get((column, value))
        return sorted(rows.values(), key=_position) if rows else []

    def since(self, position: int) -> list[Numbered]:
        if position < self._has_all_from:
            self._read("position >= ?", position)
            self._has_all_from = position
        return [row for row in self.loaded() if row.position >= position]

    def loaded(self) -> list[Numbered]:
        """Those that this session has read or made."""
        return sorted(self._rows.values(), key=_position)

    def values(self) -> list[Numbered]:
        """All of the thread's, which takes as long as the thread is."""
        self.load_all()
        return self.loaded()


class Writes(_NumberedRows[Entry]):
    table, prefix = OPERATIONS, "op_"

    def is_newest(self, entry: Entry) -> bool:
        """Whether no later write can have had an effect."""
        return all(e.state.void for e in self.since(entry.position) if e.id != entry.id)

    def ids_since(self, position: int) -> set[str]:
        ids = {entry.id for entry in self._rows.values() if entry.position >= position}
        if not self._has_all:
            sql = f"SELECT id FROM {self.table.name} WHERE thread_id = ? AND position >= ?"
            with self._database.reading() as session:
                ids.update([row[0] for row in session.execute(sql, [self._thread_id, position])])
        return ids


class Questions(_NumberedRows[Question]):
    table, prefix = QUESTIONS, "q_"
    _has_objections = False

    def live(self) -> list[Question]:
        """These are read as the thread is locked."""
        return [question for question in self.loaded() if question.is_live]

    def named(self, start: str) -> list[Question]:
        """Those with a name that starts so."""
        self._read("REPLACE(names, ?, '') <> names", to_json(start)[:-1])
        return [q for q in self.loaded() if any(name.startswith(start) for name in q.names)]

    def with_objections(self) -> list[Question]:
        """Some questions, and among them each rejection, edit and withdrawn batch of any task."""
        if not self._has_objections:
            self._read(_MAY_OBJECT)
            self._has_objections = True
        return self.loaded()


class FrozenCalls(_Rows[FrozenCall]):
    table = FROZEN_CALLS

    def __init__(self, database: Database, thread_id: str, *, is_empty: bool) -> None:
        super().__init__(database, thread_id, is_empty=is_empty)
        self._by_subject: defaultdict[str, list[FrozenCall]] = defaultdict(list)

    def _take(self, row: FrozenCall) -> None:
        calls = self._by_subject[row.subject]
        if self.lacks("subject", row.subject) and row not in calls:
            calls.append(row)

    def about(self, subject: str) -> list[FrozenCall]:
        self.load("subject", [subject])
        return self._by_subject[subject]
