"""Finding writes by the values that they hold. A row says that a write has a mark, which is a hash.

The gate and the audit share the table, and each has marks of its own. The gate's stand for whole
arguments under one declaration, since a business key finds a write only while the tool's name and
`key=` stay as they are. The audit's stand for the terms of any argument or receipt. Both may find
too many writes, and the caller sifts them.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from hashlib import blake2b
from heapq import nsmallest
from math import inf
from typing import Any, NamedTuple

from surefoot.core import StorageError, digest, folded, leaves, spelled

from .counters import release
from .database import Database, Session
from .records import DECLARATIONS, OPERATIONS, Declaration, Entry
from .table import placeholders, to_json
from .terms import terms_of, texts_in

# Of one argument's values, the longest are indexed and fewer are looked for. The rest leave room
# for the defaults in it, which are never looked for.
_INDEXED, _SOUGHT = 16, 4
_MOST_SOUGHT = 8  # of all the arguments together
_MOST_TERMS, _MOST_CHARACTERS = 2000, 100_000  # of a write's arguments, and of its receipt
_PAGE = 100
# Not EXISTS, which Postgres may turn into a join that reads every row of a common value.
_HOLDS_TOO = """
    AND 1 = (
        SELECT 1 FROM surefoot_values b
        WHERE b.mark = ? AND b.created_at = a.created_at AND b.operation_id = a.operation_id
    )
"""
_NUMERIC = re.compile(r"[-+.\d]")

# Marks that are no hash. The terms of a write that is too large are left out, to keep it quick.
_ANY_WRITE, TOO_LARGE = 0, 1
# Each term changes a page of its own, and receipts share most of theirs. So long receipts wait
# under this mark, where every search reads them, until there are enough to index together.
_UNINDEXED, _LONG_RECEIPT, _TOGETHER = 2, 500, 16


class Place(NamedTuple):
    """Where a write stands in the order of time."""

    created_at: float
    operation_id: str


def loose_values(value: Any) -> set[str]:
    """The scalars in a JSON value, spelled alike if they are equal under any type."""
    return {_loose(leaf) for _, leaf in leaves(value) if leaf is not None}


def _loose(leaf: Any) -> str:
    text = folded(str(leaf))
    if _NUMERIC.match(text):
        with suppress(ArithmeticError):
            return spelled(Decimal(text))
    return text


def _longest(count: int, values: Iterable[str]) -> list[str]:
    return nsmallest(count, values, key=lambda value: (-len(value), value))


def _marks(
    declared: Declaration, tenant: str, values: Iterable[str], root: str | None
) -> list[int]:
    """A number for each thing that is known of a write. With nothing known, one for them all."""
    facts = [*values, ("thread", root)] if root else [*values]
    shape = digest(tenant, declared.shape)
    return [int(digest(shape, fact)[:15], 16) for fact in dict.fromkeys(facts or [None])]


def _hash(kind: str, text: str) -> int:
    return int.from_bytes(blake2b(f"{kind} {text}".encode(), digest_size=8).digest(), signed=True)


def _term_marks(value: Any) -> list[int]:
    terms: set[str] = set()
    room = _MOST_CHARACTERS
    for text in texts_in(value):
        if (room := room - len(text) - 1) < 0:
            return [TOO_LARGE]
        terms |= terms_of(text)
        if len(terms) > _MOST_TERMS:
            return [TOO_LARGE]
    return [_hash("term", term) for term in terms]


def _marks_of(session: Session, entry: Entry, declared: Declaration, root: str) -> list[int]:
    tenant, original = entry.identity["tenant"], undone_by(session, entry)
    values = [each for arg in entry.args.values() for each in _longest(_INDEXED, loose_values(arg))]
    return [
        *_marks(declared, tenant, values, root),
        *_marks(declared, tenant, (), None),
        _ANY_WRITE,
        _hash("tenant", tenant),
        *_term_marks([entry.args, original and original.args]),
        *_term_marks(entry.receipt),
    ]


def undone_by(session: Session, entry: Entry) -> Entry | None:
    """The write that this one takes back, if it is an undo."""
    if not entry.tool.startswith("undo_") or list(entry.args) != ["operation"]:
        return None
    named = str(entry.args["operation"])
    where = "id = ? AND thread_id = ?"
    return OPERATIONS.first(session, where, named, entry.thread_id) if named.isprintable() else None


def _insert(session: Session, entry: Entry, marks: list[int]) -> None:
    """In the index's order, so that each of its pages is visited once."""
    if marks:
        insert = session.insert_for_each.format(table="surefoot_values", more="?, ?")
        session.run(insert, [entry.created_at, entry.id, str(sorted(marks))])


def index_write(session: Session, entry: Entry, declared: Declaration, root: str) -> None:
    """`root` is the thread, or for a sub-agent's write the thread at the top of its family."""
    DECLARATIONS.insert(session, declared)
    _insert(session, entry, _marks_of(session, entry, declared, root))


def change_write(session: Session, entry: Entry, changes: Mapping[str, Any]) -> bool:
    """Compare and set, with all that follows from it. False if the entry has changed since."""
    changes = {**changes, "revision": entry.revision + 1}
    if not OPERATIONS.updated(
        session, changes, "id = ? AND revision = ?", entry.id, entry.revision
    ):
        return False
    receipt, is_first = changes.get("receipt"), entry.receipt is None and entry.sends == 1
    waits = is_first and _is_long(receipt)
    _insert(session, entry, [_UNINDEXED] if waits else _term_marks(receipt))
    if changes.get("state", entry.state).void:
        release(session, entry.id)
    return True


def _is_long(receipt: Any) -> bool:
    return _LONG_RECEIPT < len(to_json(receipt)) <= _MOST_CHARACTERS


def index_long_receipts(database: Database, latest: Any) -> None:
    """Call this once a receipt is saved. If it fails, they are still found, and wait for longer."""
    if not _is_long(latest):
        return
    with suppress(StorageError):
        if len(waiting := unindexed(database)) < _TOGETHER:
            return
        done = "DELETE FROM surefoot_values WHERE mark = ? AND created_at = ? AND operation_id = ?"
        with database.writing() as session:
            taken = [each for each in waiting if session.change(done, [_UNINDEXED, *each])]
            for place in taken:
                if entry := OPERATIONS.first(session, "id = ?", place.operation_id):
                    _insert(session, entry, _term_marks(entry.receipt))


def unindexed(database: Database) -> list[Place]:
    return list(newest_with(database, [_UNINDEXED], -inf, Place(inf, "")))


def declarations_near(database: Database, today: Declaration) -> list[Declaration]:
    """Those of this tool, and of tools that have something in common with it and are gone."""
    present = placeholders(today.beside)
    where = f"tool = ? OR ((agent = ? OR description = ?) AND tool NOT IN ({present}))"
    with database.reading() as session:
        return DECLARATIONS.select(
            session, where, today.tool, today.agent, today.description, *today.beside
        )


def writes_holding(
    database: Database,
    declared: Declaration,
    tenant: str,
    arguments: Iterable[Collection[str]],
    root: str | None,
    *,
    latest: int | None = None,
) -> list[Entry]:
    """The writes under a declaration that may hold these arguments' loose values.

    With `latest`, only that many, newest first.
    """
    values = _longest(_MOST_SOUGHT, {v for arg in arguments for v in _longest(_SOUGHT, arg)})
    with database.reading() as session:
        marks = _rarest_first(session, _marks(declared, tenant, values, root))
        also = _HOLDS_TOO * (len(marks) - 1)
        holders = f"SELECT operation_id FROM surefoot_values a WHERE mark = ?{also}"
        newest = f" ORDER BY created_at DESC, position DESC LIMIT {latest}" if latest else ""
        return OPERATIONS.select(session, f"id IN ({holders}){newest}", *marks)


def _rarest_first(session: Session, marks: list[int]) -> list[int]:
    """A value such as the currency is in every write, so counting stops at a limit."""
    limit = 100
    while len(marks) > 1:
        count = (
            f"(SELECT COUNT(*) FROM (SELECT 1 FROM surefoot_values WHERE mark = ? LIMIT {limit}) c)"
        )
        [counts] = session.execute(f"SELECT {', '.join([count] * len(marks))}", marks)
        if min(counts) < limit:
            return [mark for _, mark in sorted(zip(counts, marks, strict=True))]
        limit *= 10
    return marks


def marks_to_seek(terms: Collection[str], tenant: str | None) -> list[int]:
    """Marks that every write with these terms has, unless it is too large."""
    marks = [_hash("term", term) for term in _longest(_MOST_SOUGHT, terms)]
    return (marks if tenant is None else [*marks, _hash("tenant", tenant)]) or [_ANY_WRITE]


def newest_with(
    database: Database, marks: Sequence[int], since: float, before: Place
) -> Iterator[Place]:
    """The writes that have all these marks, newest first. It reads only as far as it is asked."""
    newest = """
        FROM surefoot_values a
        WHERE mark = ? AND created_at >= ? AND (created_at, operation_id) < (?, ?) {}
        ORDER BY created_at DESC, operation_id DESC
    """

    def reach(mark: int) -> float:
        """How far back one page of this mark goes. It is quickest to follow the sparsest."""
        sql = f"SELECT created_at {newest.format('')} LIMIT 1 OFFSET {_PAGE}"
        with database.reading() as session:
            rows = session.execute(sql, [mark, since, *before])
        return float(rows[0][0]) if rows else -inf

    first, *rest = sorted(marks, key=reach) if len(marks) > 1 else marks
    sql = f"SELECT created_at, operation_id {newest.format(_HOLDS_TOO * len(rest))} LIMIT {_PAGE}"
    while True:
        with database.reading() as session:
            page = list(map(Place._make, session.execute(sql, [first, since, *before, *rest])))
        yield from page
        if len(page) < _PAGE:
            return
        before = page[-1]


def writes_since(
    database: Database, declared: Declaration, tenant: str, since: float
) -> Iterator[str]:
    """The ids of a tenant's writes under a declaration."""
    places = newest_with(database, _marks(declared, tenant, (), None), since, Place(inf, ""))
    return (place.operation_id for place in places)


def index_version_1(session: Session) -> None:
    """Version 1 kept no declarations, so each is made up from what its writes show."""
    below = "SELECT id, parent_id FROM surefoot_threads WHERE parent_id IS NOT NULL"
    parents: dict[str, str] = dict(session.execute(below))
    joined = "surefoot_operations o JOIN surefoot_threads t ON t.id = o.thread_id"
    pairs = sorted(session.execute(f"SELECT DISTINCT agent, tool FROM {joined}"))
    tools: dict[str, list[str]] = {}
    for agent, tool in pairs:
        tools.setdefault(agent, []).append(tool)
    declarations: dict[str, Declaration] = {}
    last = ""
    # A few at a time, since Postgres ends a transaction that is silent for long.
    while batch := OPERATIONS.select(session, f"id > ? ORDER BY id LIMIT {_PAGE}", last):
        some = f"SELECT o.id, agent FROM {joined} WHERE o.id > ? AND o.id <= ?"
        agents: dict[str, str] = dict(session.execute(some, [last, last := batch[-1].id]))
        for entry in batch:
            root, agent = entry.thread_id, agents[entry.id]
            while root in parents:
                root = parents[root]
            unkeyed = (entry.id, digest(entry.thread_id, entry.digest), digest(root, entry.digest))
            declared = Declaration.of(
                agent=agent,
                tool=entry.tool,
                parameters=sorted(entry.args),
                key_names=None if entry.business_key in unkeyed else [],
                beside=tools[agent],
            )
            declarations[declared.id] = declared
            _insert(session, entry, _marks_of(session, entry, declared, root))
    DECLARATIONS.insert(session, *declarations.values())
