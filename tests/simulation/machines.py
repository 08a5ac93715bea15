"""Processes that share a disk, and can be killed, frozen or cut off from power at any commit."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

from surefoot.core import Clock, Readings
from surefoot.journal import Journal, open_journal
from surefoot.tools import Call, blocking


class Killed(BaseException):
    """Unwinds a dead process, which can save nothing more."""


class Hanging(BaseException):
    """Raised by a tool whose call outlives its timeout, and ends through `future`."""

    def __init__(self) -> None:
        self.future: Future[Any] = Future()


class WallClock(Clock):
    """The processes' clock, which can be set. The service and the referee go by `true` time."""

    def __init__(self, true: Clock) -> None:
        self.true, self.ahead = true, 0.0

    def now(self) -> float:
        return self.true.now() + self.ahead

    def skip(self, seconds: float) -> float:
        return self.true.skip(seconds)

    def steady(self) -> float:
        return self.true.now()

    def read(self, database: float | None = None) -> Readings:
        return {**self.true.read(), "wall": self.now()}


class Disk:
    """A real SQLite database. Savepoints mark what has been committed, and what flushed."""

    def __init__(self, path: Path) -> None:
        journal = open_journal(path)
        journal.checkpointer()
        self.engine = journal.database
        self.locks: dict[str, Process] = {}
        self.lingering: set[tuple[str, Process]] = set()  # taken away from a frozen process
        self._sql("PRAGMA temp_store=MEMORY", "BEGIN")

    def _sql(self, *statements: str) -> None:
        with self.engine.reading() as session:
            for statement in statements:
                session.execute(statement)

    def wipe(self) -> None:
        self._sql("ROLLBACK", "BEGIN", "SAVEPOINT flushed")

    def lose_unflushed(self) -> None:
        self._sql("ROLLBACK TO flushed")

    @contextmanager
    def transaction(self, durable: bool) -> Iterator[Any]:
        with self.engine.reading() as session:
            session.execute("SAVEPOINT one")
            try:
                yield session
            except BaseException:
                session.execute("ROLLBACK TO one")
                raise
            finally:
                session.execute("RELEASE one")
        if durable:
            self._sql("RELEASE flushed", "SAVEPOINT flushed")


class Process:
    """One process's view of the disk, standing where the journal expects its database."""

    def __init__(self, disk: Disk, at_commit: Callable[["Process", bool], None]) -> None:
        self.disk, self.dead, self._at_commit = disk, False, at_commit
        self.journal = Journal(cast(Any, self))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.disk.engine, name)

    @contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[Any]:
        self._at_commit(self, False)
        with self.disk.transaction(durable) as session:
            yield session
        self._at_commit(self, True)

    def try_lock(self, name: str) -> Callable[[], None] | None:
        if self.dead:
            raise Killed
        if name in self.disk.locks or (name, self) in self.disk.lingering:
            return None
        self.disk.locks[name] = self
        return lambda: self._let_go(name)

    def _let_go(self, name: str) -> None:
        self.disk.lingering.discard((name, self))
        if self.disk.locks.get(name) is self:
            del self.disk.locks[name]

    def lingers(self, name: str) -> bool:
        return any(held == name and owner is not self for held, owner in self.disk.lingering)

    def lose_locks(self) -> None:
        """As Postgres does to a process that has been silent for too long."""
        for name in [name for name, owner in self.disk.locks.items() if owner is self]:
            del self.disk.locks[name]
            self.disk.lingering.add((name, self))

    def kill(self) -> None:
        self.dead = True
        self.lose_locks()
        self.disk.lingering -= {held for held in self.disk.lingering if held[1] is self}

    def restart(self) -> None:
        self.dead = False
        self.journal.leases.clear()
        vars(self.journal)["_health"].clear()


@contextmanager
def calls_in_line(clock: Clock) -> Iterator[None]:
    """Run tools and hooks on their caller's thread, so that a seed fixes the order of events."""

    async def result(call: Call, timeout: float, watch: object = None) -> Any:
        if call.future.done() and isinstance(hanging := call.future.exception(), Hanging):
            call.future = hanging.future
            for _ in range(0 if blocking() else 4):  # its caller may be cancelled meanwhile
                await asyncio.sleep(0)
            clock.skip(timeout)
            raise TimeoutError(f"no answer within {timeout:g} s")
        await call.finishes(None)
        return call.future.result()

    async def finishes(call: Call, within: float | None) -> bool:
        if not blocking():
            await asyncio.sleep(0)  # where a real call would let its caller be cancelled
        return await really_finishes(call, within)

    really_finishes = Call.finishes
    with ExitStack() as patches:
        patches.enter_context(patch.object(Call, "result", result))
        patches.enter_context(patch.object(Call, "finishes", finishes))
        patches.enter_context(patch("surefoot.journal.ownership.uptime", clock.now))
        for module in ("tools.calls", "writes.sending"):
            in_line = patch(f"surefoot.{module}.in_background", lambda job, lane=None: job())
            patches.enter_context(in_line)
        yield
