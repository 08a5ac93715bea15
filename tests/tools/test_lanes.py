"""Lanes, in which blocking work takes turns on one thread."""

import asyncio
import multiprocessing
import threading
from functools import partial
from queue import SimpleQueue

import pytest

from surefoot import Guard
from surefoot.tools import in_background, offload_to


@pytest.fixture
def hold():
    """Keep a lane busy until the result is set, or the test ends."""
    done = threading.Event()
    yield lambda lane: in_background(done.wait, lane) or done
    done.set()


def test_the_jobs_of_a_lane_run_in_order_on_one_thread(hold):
    ran, done = SimpleQueue(), hold("lane")
    for number in range(50):
        in_background(lambda number=number: ran.put((number, threading.get_ident())), "lane")
    done.set()
    numbers, threads = zip(*(ran.get(timeout=10) for _ in range(50)), strict=True)
    assert list(numbers) == list(range(50)) and len(set(threads)) == 1


def test_a_lane_goes_on_after_work_that_raises():
    async def main():
        work = [partial(int, "x"), partial(int, "1")]
        return await asyncio.gather(*(offload_to("lane", w) for w in work), return_exceptions=True)

    error, number = asyncio.run(main())
    assert isinstance(error, ValueError) and number == 1


def test_one_database_does_not_hold_up_another(hold, tmp_path):
    busy, free = (Guard([], database=tmp_path / name).setup for name in ("a.db", "b.db"))
    done = hold(busy.journal.database)

    async def main():
        waiting = asyncio.create_task(busy.offload(done.is_set))
        await asyncio.wait([other := asyncio.create_task(free.offload(done.is_set))], timeout=10)
        done.set()
        return await waiting, await other

    assert asyncio.run(main()) == (True, False)


@pytest.mark.processes
def test_a_lane_that_is_busy_at_a_fork_works_in_the_child(hold):
    hold("lane")
    child = multiprocessing.get_context("fork").Process(
        target=lambda: asyncio.run(offload_to("lane", int))
    )
    child.start()
    child.join(10)
    child.kill()
    assert child.exitcode == 0
