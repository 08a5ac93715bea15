"""Taking one measurement of one harness."""

import asyncio
import gc
import os
import resource
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from .counting import counted
from .harnesses import opened
from .profiling import stopwatch_on_each_part
from .stores import Stores
from .workload import Workload

CONCURRENT_THREADS = 200
LAST_STEPS = 40  # they span a compaction


@dataclass
class Sample:
    """Milliseconds for each unit of work, and KiB on disk for each step."""

    wall: float = 0
    cpu: float = 0
    disk: float | None = None
    counts: dict[str, float] = field(default_factory=dict)


@contextmanager
def _timed(units: int, cpu_clock: Callable[[], float] = time.process_time) -> Iterator[Sample]:
    gc.collect()
    sample, wall, cpu = Sample(), time.perf_counter(), cpu_clock()
    yield sample
    sample.wall = (time.perf_counter() - wall) * 1000 / units
    sample.cpu = (cpu_clock() - cpu) * 1000 / units


async def steps(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    # pydantic-ai is async at heart, so it is always given its own interface.
    interface, database = "ainvoke" if name == "pydantic-ai" else interface, stores.new()
    is_async = interface.startswith("a")
    async with opened(name, workload, database, is_async=is_async) as runner:
        empty, job = stores.kib(database), getattr(runner, interface)
        with _timed(workload.steps) as sample:
            if waiting := job("job"):
                await waiting
        sample.disk = (stores.kib(database) - empty) / workload.steps
    return sample


async def last_steps(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    times: list[tuple[float, float]] = []

    def stamp() -> None:
        times.append((time.perf_counter(), time.process_time()))

    await steps(name, replace(workload, on_step=stamp), stores, interface)
    span = times[-LAST_STEPS - 1 :]
    wall, cpu = (
        (end - start) * 1000 / (len(span) - 1) for start, end in zip(span[0], span[-1], strict=True)
    )
    return Sample(wall, cpu)


async def last_calls(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    """The middleware's own part of a step. The rest of it grows, as the host saves it all."""
    from surefoot import GuardMiddleware

    spans, wrap = [], GuardMiddleware.wrap_tool_call

    def timed(*arguments: Any) -> Any:
        wall, cpu = time.perf_counter(), time.process_time()
        reply = wrap(*arguments)
        spans.append((time.perf_counter() - wall, time.process_time() - cpu))
        return reply

    with patch.object(GuardMiddleware, "wrap_tool_call", timed):
        await steps(name, workload, stores, interface)
    wall, cpu = (median(each) * 1000 for each in zip(*spans[-LAST_STEPS:], strict=True))
    return Sample(wall, cpu)


async def database_work(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    """What each step asks of the database, once it is connected. Counting slows the run."""
    async with opened(name, workload, database := stores.new()) as runner:
        runner.invoke("first")
        with counted(database) as counts, _timed(workload.steps) as sample:
            runner.invoke("job")
    sample.counts = {what: count / workload.steps for what, count in counts.items()}
    return sample


async def profile(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    """The share of the time that each part takes, in percent."""
    with stopwatch_on_each_part() as stopwatch:
        async with opened(name, workload, stores.new()) as runner:
            runner.invoke("first")
            with _timed(workload.steps) as sample:
                stopwatch.lap()
                runner.invoke("job")
                seconds = stopwatch.lap()
    sample.counts = {f"% {part}": 100 * s / sum(seconds.values()) for part, s in seconds.items()}
    return sample


async def memory(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    """Peak memory in place of disk. Tracing slows the run, so its times mean little."""
    async with opened(name, workload, stores.new()) as runner:
        tracemalloc.start()
        with _timed(workload.steps) as sample:
            runner.invoke("job")
        sample.disk = tracemalloc.get_traced_memory()[1] / 1024 / workload.steps
        tracemalloc.stop()
    return sample


async def concurrent(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    async with opened(name, workload, stores.new(), is_async=True) as runner:
        with _timed(CONCURRENT_THREADS) as sample:
            await asyncio.gather(*(runner.ainvoke(f"job-{n}") for n in range(CONCURRENT_THREADS)))
    return sample


_paused: dict[tuple[str, Workload, Stores], str] = {}


async def resume(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    """The paused thread is made once, and each sample resumes a copy that no process has open."""
    if (paused := _paused.get((name, workload, stores))) is None:
        paused = _paused[name, workload, stores] = stores.new()
        async with opened(name, workload, paused) as runner:
            runner.invoke("job")
    async with opened(name, workload, stores.new(copy_of=paused)) as runner:
        with _timed(1) as sample:
            runner.resume("job")
    return sample


_CHECKOUT = Path(__file__).parents[2]
_FIRST_STEP = """
import asyncio, sys
from benchmarks.steps.harnesses import opened
from benchmarks.steps.workload import Workload
async def main():
    async with opened(sys.argv[1], Workload(steps=1), sys.argv[2]) as runner:
        runner.invoke("job")
asyncio.run(main())
"""
_IMPORTS = {
    "langchain.agents": "import langchain.agents",
    "guard": """
import sys
from surefoot import Guard, write_tool
def refund(order_id: str, amount: int) -> dict:
    "Refund an order."
Guard([write_tool(refund)], database=sys.argv[1])
""",
}


def _children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _process(program: str, *arguments: str) -> Sample:
    """The warm-up leaves every module compiled, as it is after an install."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with _timed(1, _children_cpu) as sample:
        command = [sys.executable, "-c", program, *arguments]
        subprocess.run(command, check=True, cwd=_CHECKOUT, env=environment)
    return sample


async def startup(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    return _process(_FIRST_STEP, name, stores.new())


async def imports(name: str, workload: Workload, stores: Stores, interface: str) -> Sample:
    """A whole process, from its start to its exit. The guard also makes a new database."""
    return _process(_IMPORTS[name], stores.new())
