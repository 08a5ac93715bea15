"""The running total of each limit, and the room that each write has reserved in it.

A counter is the sum of its reservations, which are deleted as they leave its window. So a check
costs the same however many writes there are. Every change locks the counter's row first: on
Postgres, two transactions could otherwise both see room for one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from surefoot.core import Limit, Readings, exact_sum, likely_elapsed, wall_time

from .database import Database, Session
from .records import Entry
from .table import Table

_LISTED = 5
_LATEST = f"""
    SELECT r.operation_id, r.tool, r.amount, o.state FROM (
        SELECT * FROM surefoot_reservations WHERE counter = ? ORDER BY at DESC LIMIT {_LISTED}
    ) r LEFT JOIN surefoot_operations o ON o.id = r.operation_id ORDER BY r.at DESC
"""


@dataclass(frozen=True, kw_only=True)
class Charge:
    """What one write adds to one limit."""

    limit: Limit
    counter: str  # stands for the tenant, the limit and the values of its `per`
    measure: str  # stands for the way in which the tool's writes are counted
    amount: Decimal
    approved: bool = False  # a person has let this write pass the limit

    def fits(self, used: Decimal) -> bool:
        return exact_sum([used, self.amount]) <= self.limit.ceiling


@dataclass(frozen=True)
class Reserved:
    id: str | None  # of the write, unless it has been pruned
    tool: str
    amount: str
    state: str | None


@dataclass(frozen=True)
class Usage:
    used: Decimal
    writes: int
    latest: list[Reserved]
    includes_it: bool  # the write that was asked about has its room already


@dataclass(frozen=True, kw_only=True)
class Counter:
    id: str
    used: str = "0"  # as text, since SQLite has no exact decimals
    writes: int = 0
    time: float  # its own, which only goes forward, and not when a machine's clock is set
    clocks: Readings  # as they stood at that time
    expires_at: float | None = None  # after which it is empty, on the wall clock


COUNTERS = Table("surefoot_counters", Counter)


def usage_of(database: Database, charge: Charge, operation_id: str, now: Readings) -> Usage:
    """How much of a limit is used, and by what. It reserves nothing."""
    with database.writing() as session:
        counter = _brought_to(session, charge, now)
        latest = [Reserved(*row) for row in session.execute(_LATEST, [counter.id])]
        counted = _is_counted(session, counter, operation_id)
    return Usage(Decimal(counter.used), counter.writes, latest, counted)


def has_room(session: Session, entry: Entry, charges: Sequence[Charge], now: Readings) -> bool:
    """The answer holds until the transaction ends."""
    # In order, so that two transactions cannot deadlock.
    for charge in sorted(charges, key=lambda charge: charge.counter):
        counter = _brought_to(session, charge, now)
        fits = charge.approved or charge.fits(Decimal(counter.used))
        if not (fits or _is_counted(session, counter, entry.id)):
            return False
    return True


def reserve(session: Session, entry: Entry, charges: Sequence[Charge]) -> None:
    """Call it after `has_room`. A write that is sent again counts once, from its latest send."""
    for charge in charges:
        counter = _locked(session, charge.counter)
        moved = "UPDATE surefoot_reservations SET at = ? WHERE operation_id = ? AND counter = ?"
        if not session.execute(f"{moved} RETURNING 1", [counter.time, entry.id, counter.id]):
            _add(session, counter, entry, charge, counter.time)


def count_earlier(session: Session, writes: Iterable[tuple[Entry, Charge]], now: Readings) -> None:
    """Count writes that were made without the limit, each from when it was made."""
    for entry, charge in sorted(writes, key=lambda pair: pair[1].counter):
        counter = _brought_to(session, charge, now)
        age = max(wall_time(now) - entry.created_at, 0)
        _add(session, counter, entry, charge, counter.time - age)


def release(session: Session, operation_id: str) -> None:
    """Give back the room of a write that is known not to have landed."""
    held = "SELECT counter FROM surefoot_reservations WHERE operation_id = ?"
    for (counter_id,) in sorted(session.execute(held, [operation_id])):
        _drop(session, _locked(session, counter_id), "operation_id = ?", operation_id)


def prune_counters(session: Session, before: float, *, writes: bool) -> None:
    """Delete those that were empty by then. What still counts outlasts the record of its write."""
    emptied = "DELETE FROM surefoot_counters WHERE expires_at <= ? RETURNING id"
    for gone in session.execute(emptied, [before]):
        session.run("DELETE FROM surefoot_reservations WHERE counter = ?", gone)
    if writes:  # the same call can be made again, and would then seem to have its room already
        session.run(
            "UPDATE surefoot_reservations SET operation_id = NULL WHERE operation_id IS NOT NULL "
            "AND NOT EXISTS (SELECT 1 FROM surefoot_operations o WHERE o.id = operation_id)"
        )


def _is_counted(session: Session, counter: Counter, operation_id: str) -> bool:
    own = "SELECT 1 FROM surefoot_reservations WHERE operation_id = ? AND counter = ?"
    return bool(session.execute(own, [operation_id, counter.id]))


def _locked(session: Session, counter_id: str) -> Counter:
    session.run("UPDATE surefoot_counters SET writes = writes WHERE id = ?", [counter_id])
    # One that has just been pruned has no reservation left to change.
    return COUNTERS.first(session, "id = ?", counter_id) or Counter(id="", time=0, clocks={})


def _brought_to(session: Session, charge: Charge, now: Readings) -> Counter:
    """Lock the counter, and slide its window."""
    within = charge.limit.within
    while not (counter := _locked(session, charge.counter)).id:
        COUNTERS.insert(session, Counter(id=charge.counter, time=wall_time(now), clocks=now))
    if within is None:
        return counter
    # While a clock is set back, the counter's time stands still.
    if (passed := likely_elapsed(counter.clocks, now)) > 0:
        counter = replace(counter, time=counter.time + passed, clocks=now)
    moved = {"time": counter.time, "clocks": counter.clocks}
    expires_at = max(counter.expires_at or 0, wall_time(now) + within)
    COUNTERS.update(session, {**moved, "expires_at": expires_at}, "id = ?", counter.id)
    return _drop(session, counter, "at <= ?", counter.time - within)


def _add(session: Session, counter: Counter, entry: Entry, charge: Charge, at: float) -> None:
    if session.execute(
        "INSERT INTO surefoot_reservations (counter, at, operation_id, tool, measure, amount) "
        "VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1",
        [counter.id, at, entry.id, entry.tool, charge.measure, f"{charge.amount:f}"],
    ):
        _changed(session, counter, [charge.amount], 1)


def _drop(session: Session, counter: Counter, where: str, value: object) -> Counter:
    delete = f"DELETE FROM surefoot_reservations WHERE counter = ? AND {where} RETURNING amount"
    freed = [
        Decimal(text).copy_negate() for (text,) in session.execute(delete, [counter.id, value])
    ]
    return _changed(session, counter, freed, -len(freed)) if freed else counter


def _changed(session: Session, counter: Counter, amounts: list[Decimal], writes: int) -> Counter:
    used, writes = exact_sum([Decimal(counter.used), *amounts]), counter.writes + writes
    counter = replace(counter, used=f"{used:f}" if writes else "0", writes=writes)
    COUNTERS.update(session, {"used": counter.used, "writes": writes}, "id = ?", counter.id)
    return counter
