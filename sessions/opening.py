"""Locking a thread for a session, and letting go of it however the caller leaves."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Generic, TypeVar

from surefoot.core import AccessDenied, Identity, InputError, ThreadBusy, storable
from surefoot.journal import Lease, Thread
from surefoot.tools import offload, pause

from .capacity import Place, capacity
from .session import Session
from .setup import Setup, check_kind

S = TypeVar("S", bound=Session)
T = TypeVar("T")

MAX_ID = 512


class SessionOpener(Generic[S]):
    """Use it with `async with`. After a bare `open`, whatever happens, call `close`."""

    def __init__(
        self,
        setup: Setup,
        thread_id: str,
        caller: Identity | None,
        make: Callable[[Lease], S],
        *,
        creates: bool = False,
        queues: bool = False,
        parent_id: str | None = None,
        dry: bool = False,
    ) -> None:
        self.session: S | None = None
        self._setup, self._thread_id, self._caller, self._make = setup, thread_id, caller, make
        self._creates, self._parent_id, self._dry = creates, parent_id, dry
        self._queues = queues  # behind this process's own sessions, each of which has timeouts
        self._asked_before: set[str] = set()
        # A task that is cancelled twice leaves its worker thread behind, which `close` waits for.
        self._in_turn = threading.Lock()
        self._closed = False
        self._place: Place | None = None

    async def __aenter__(self) -> S:
        try:
            return await self.open()
        except BaseException:
            await self.close()
            raise

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def open(self) -> S:
        self._place = Place(has_parent=self._parent_id is not None)
        capacity().join(self._place)
        await self._place.finishes(None)
        timeout = self._setup.lock_timeout
        deadline, delay = time.monotonic() + timeout, 0.005
        while (session := await self._setup.offload(self._take_if_open)) is None:
            # A caller that blocks an event loop may be keeping that very session from ending.
            queues = self._queues and not self._place.holds_others_up
            if queues and self._thread_id in self._setup.journal.leases:
                deadline = time.monotonic() + timeout
            elif time.monotonic() >= deadline:
                raise ThreadBusy(
                    f"Thread {self._thread_id!r} is still held by another run after {timeout:g} s, "
                    "so nothing was changed. Try again when that run has ended. A stream holds "
                    "its thread until it is finished or closed."
                )
            await pause(delay := min(delay * 2, 0.1))
        return session

    async def while_open(self, work: Callable[[], T]) -> T | None:
        """Do blocking work that `close` has to wait for, unless it has been called already.

        It gets a thread of its own, so it may be slow, as a server's checkpointer can be.
        """
        return await offload(self._if_open, work)

    def _if_open(self, work: Callable[[], T]) -> T | None:
        with self._in_turn:
            return None if self._closed else work()

    def _take_if_open(self) -> S | None:
        return self._if_open(self._take_thread)

    def _take_thread(self) -> S | None:
        journal = self._setup.journal
        if (unlock := Lease.lock(journal, self._thread_id)) is None:
            return None
        try:
            thread = journal.thread(self._thread_id) or self._new_thread()
            check_tenant(thread, self._caller)
            check_kind(self._setup, thread)
            if thread.parent_id and self._parent_id is None:
                raise InputError(f"This is a sub-agent's thread. Use {thread.parent_id!r} instead.")
            lease = Lease(journal, thread, unlock)
        except BaseException:
            unlock()
            raise
        self.session, self._asked_before = self._make(lease), set(lease.open_questions)
        lease.load_open()
        return self.session

    def _new_thread(self) -> Thread:
        if not self._creates:
            raise InputError(
                f"There is no thread {self._thread_id!r} in {self._setup.journal.database.name}. "
                "Check the thread_id and the database, or start it with a message."
            )
        return Thread(
            id=self._thread_id,
            tenant=self._caller.tenant if self._caller else "",
            agent=self._setup.name,
            rules=self._setup.rules,
            parent_id=self._parent_id,
            updated_at=self._setup.clock.now(),
            dry=self._dry,
        )

    async def close(self) -> None:
        """Save and unlock. `on_wait` is told only then, so that it can answer at once."""
        self._closed = True
        # Other sessions must not queue behind a wait for slow work.
        run = offload if self._in_turn.locked() else self._setup.offload
        session, listener = await run(self._release), self._setup.on_wait
        if session and listener and not self._dry:
            news = {"thread_id": session.thread_id, "tenant": session.lease.thread.tenant}
            for question in session.lease.open_questions.values():
                if question.id not in self._asked_before and question.kind != "service":
                    await session.notify(listener, {**news, **question.payload})

    def _release(self) -> S | None:
        with self._in_turn:
            session, self.session = self.session, None
        with ExitStack() as undo:  # in reverse, and each whatever becomes of the others
            if self._place:
                undo.callback(capacity().leave, self._place)
            if session:
                undo.callback(session.lease.release)
                while session.cleanups:
                    session.cleanups.popitem()[1]()
        return session


def check_tenant(thread: Thread | None, caller: Identity | None) -> None:
    if thread and caller and thread.tenant != caller.tenant:
        raise AccessDenied(
            f"Thread {thread.id!r} belongs to another tenant. Use another thread_id."
        )


def checked_id(name: str, given: Any) -> str:
    """A caller's name for a thread or a call, as the text that is stored."""
    text = "" if given is None else str(given)
    if not text.strip() or len(text) > MAX_ID or "\0" in text or storable(text) != text:
        raise InputError(f"A {name} is valid text of up to {MAX_ID} characters, and not blank.")
    return text


def child_thread(operation_id: str) -> str:
    """Where the sub-agent of an operation runs."""
    return f"sub-{operation_id}"
