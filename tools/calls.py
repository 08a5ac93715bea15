"""Calling sync and async code from coroutines that may be running without an event loop.

Each node is written once, as a coroutine. `ainvoke` awaits it. `invoke` hands it to `drive`, under
which everything here blocks instead of suspending.
"""

import asyncio
import inspect
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

from surefoot.core import interruptible, signals_deferred

from .threads import in_background

T = TypeVar("T")

_WATCH_SECONDS = 0.3

_driven: ContextVar[bool] = ContextVar("surefoot_driven", default=False)
_in_a_call: ContextVar[bool] = ContextVar("surefoot_in_a_call", default=False)
# Where async tools run under `drive`, in a process that also runs them on a loop of its own.
tools_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("surefoot_loop", default=None)


def blocking() -> bool:
    return _driven.get()


def inside_a_call() -> bool:
    """Whether this is code that Surefoot has called, such as a tool or a hook."""
    return _in_a_call.get()


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    with signals_deferred():
        token = _driven.set(True)
        try:
            coroutine.send(None)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        finally:
            _driven.reset(token)
    coroutine.close()
    raise RuntimeError("A driven coroutine awaited something that needs an event loop.")


@cache
def _shared_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One loop in each process for async tools under `invoke`, as clients are tied to a loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="surefoot-loop", daemon=True).start()
    return loop


_starting_loop = threading.Lock()


class Completion:
    """A future that a coroutine can wait for, with or without an event loop."""

    def __init__(self) -> None:
        self.future: Future[Any] = Future()
        # A wait on the future itself could be left by a signal with the future's lock held.
        self._ended = ended = threading.Lock()
        ended.acquire()
        self.future.add_done_callback(lambda _: ended.release())

    async def finishes(self, within: float | None) -> bool:
        if self.future.done():
            return True
        if blocking():
            interruptible(self._ended.acquire, True, -1 if within is None else within)
        else:
            loop = asyncio.get_running_loop()
            woken = asyncio.Event()

            def wake(_: object) -> None:
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(woken.set)

            self.future.add_done_callback(wake)
            timer = None if within is None else loop.call_later(within, woken.set)
            try:
                await woken.wait()
            finally:
                if timer:
                    timer.cancel()
        return self.future.done()


class Call(Completion):
    """A function under way: on a worker thread, or on an event loop if it is async."""

    _lane: Hashable = None

    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self._loop = tools_loop.get() if blocking() else asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        self._stopped = False
        context = copy_context()
        context.run(_driven.set, False)
        context.run(_in_a_call.set, True)
        bound = partial(function, *args, **kwargs)
        if inspect.iscoroutinefunction(function):
            self._schedule(bound, context)
        else:
            in_background(partial(self._run, bound, context), self._lane)

    def _run(self, bound: Callable[[], Any], context: Context) -> None:
        try:
            result = context.run(bound)
            if inspect.isawaitable(result):  # a lambda around an async client
                self._schedule(lambda: result, context)
            else:
                self.future.set_result(result)
        except BaseException as error:
            self.future.set_exception(error)

    def _schedule(self, bound: Callable[[], Awaitable[Any]], context: Context) -> None:
        if self._loop is None:
            with _starting_loop:
                self._loop = _shared_loop(os.getpid())
        loop = self._loop

        async def run() -> None:
            self._task = asyncio.current_task()
            tools_loop.set(None)  # an `invoke` from here blocks this loop
            try:
                if self._stopped:
                    raise asyncio.CancelledError
                self.future.set_result(await bound())
            except asyncio.CancelledError:
                self.future.set_exception(TimeoutError("the call was cancelled"))
            except BaseException as error:
                self.future.set_exception(error)

        loop.call_soon_threadsafe(lambda: loop.create_task(run(), context=context))

    def stop(self) -> None:
        """Cancel an async function. A sync one cannot be stopped."""
        self._stopped = True
        if self._loop and self._task:
            with suppress(RuntimeError):  # its loop has closed
                self._loop.call_soon_threadsafe(self._task.cancel)

    async def result(
        self, timeout: float, watch: Callable[[], Awaitable[None]] | None = None
    ) -> Any:
        """Wait for the result. `watch` runs a few times a second, and raises to end the wait."""
        deadline = time.monotonic() + timeout
        try:
            while True:
                left = max(deadline - time.monotonic(), 0)
                if await self.finishes(min(left, _WATCH_SECONDS) if watch else left):
                    return self.future.result()
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"no answer within {timeout:g} s")
                if watch:
                    await watch()
        finally:
            if not self.future.done():
                self.stop()


class _CallInLane(Call):
    def __init__(self, lane: Hashable, function: Callable[[], Any]) -> None:
        self._lane = lane
        super().__init__(function)


async def offload(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Run short blocking work, such as a transaction, without stalling an event loop."""
    return await offload_to(None, partial(function, *args, **kwargs))


async def offload_to(lane: Hashable, function: Callable[[], T]) -> T:
    """`offload`, after the earlier work in `lane`. So it must not wait for later work there."""
    if blocking():
        return function()
    call = _CallInLane(lane, function)
    try:
        await call.finishes(None)
    except asyncio.CancelledError:
        # Let it end first: the caller's clean-up must not overtake a transaction.
        await call.finishes(None)
        raise
    return call.future.result()  # type: ignore[no-any-return]


async def pause(seconds: float) -> None:
    if blocking():
        interruptible(time.sleep, seconds)
    else:
        await asyncio.sleep(seconds)


async def side_by_side(jobs: Sequence[Callable[[], Coroutine[Any, Any, T]]]) -> list[T]:
    """Run all to their end, then return their results in order or raise the first error."""
    if len(jobs) == 1:
        return [await jobs[0]()]
    calls = [Call(lambda job=job: drive(job())) if blocking() else Call(job) for job in jobs]
    try:
        for call in calls:
            await call.finishes(None)
    finally:
        for call in calls:
            call.stop()
    return [call.future.result() for call in calls]
