"""The threads on which calls and blocking work run."""

import os
import threading
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, partial
from queue import Empty, SimpleQueue

Job = Callable[[], object]  # it must not raise

_IDLE_SECONDS = 30


class _Workers:
    """Reusable threads. Unlike ThreadPoolExecutor's, a hung one blocks no other call, nor exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        # An item for each idle thread. A signal could leave a Semaphore's own lock held.
        self._idle: list[None] = []
        self._lanes: dict[Hashable, deque[Job]] = {}  # those that a thread is serving
        self._mutex = threading.Lock()

    def _take_idle(self) -> bool:
        with suppress(IndexError):
            self._idle.pop()
            return True
        return False

    def submit(self, job: Job) -> None:
        if not self._take_idle():
            threading.Thread(target=self._work, name="surefoot", daemon=True).start()
        self._jobs.put(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except Empty:
                if self._take_idle():
                    return
            else:
                self._idle.append(None)

    def submit_to(self, lane: Hashable, job: Job) -> None:
        with self._mutex:
            if lane not in self._lanes:  # first, since no thread may be left to start
                self.submit(partial(self._serve, lane))
            self._lanes.setdefault(lane, deque()).append(job)

    def _serve(self, lane: Hashable) -> None:
        while job := self._next_in(lane):
            job()

    def _next_in(self, lane: Hashable) -> Job | None:
        with self._mutex:
            if waiting := self._lanes.get(lane):
                return waiting.popleft()
            self._lanes.pop(lane, None)
            return None


@cache
def _workers(pid: int) -> _Workers:
    """By process id, since threads do not survive fork()."""
    return _Workers()


def in_background(job: Job, lane: Hashable = None) -> None:
    """Begin `job` at once. With a `lane`, it waits for the earlier jobs in that lane."""
    if lane is None:
        _workers(os.getpid()).submit(job)
    else:
        _workers(os.getpid()).submit_to(lane, job)
