"""What a task takes of a worker and of Postgres. CPU times are read from Linux's /proc."""

import os
from contextlib import suppress
from pathlib import Path

import psycopg

from .rig import Rig
from .speed import without_approvals

_WARM_UP = 20
_SO_FAR = """SELECT
    pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
    pg_database_size(current_database()),
    pg_backend_pid()
"""


def _fields(pid: object) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _cpu_ms(pid: object) -> float:
    """Of a process and its children, living or not."""
    family = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    ticks = 0
    for member in family:
        with suppress(FileNotFoundError):
            ticks += sum(map(int, _fields(member)[11:15]))
    return ticks * 1000 / os.sysconf("SC_CLK_TCK")


def for_each_task(rig: Rig, url: str) -> dict[str, float]:
    """Postgres's part includes submitting each task, and asking for its result."""
    without_approvals(rig)
    worker = rig.fleet.start()

    def used_after(orders: list[str]) -> dict[str, float]:
        for job in [rig.submit(order) for order in orders]:
            job.result()
        with psycopg.connect(url) as connection:
            [(transactions, size, backend)] = connection.execute(_SO_FAR)
            return {
                "ms of the worker's CPU": _cpu_ms(worker.pid),
                "ms of Postgres's CPU": _cpu_ms(_fields(backend)[1]),
                "commits": transactions,
                "kB": size / 1000,
            }

    before, after = used_after(rig.orders[:_WARM_UP]), used_after(measured := rig.orders[_WARM_UP:])
    return {what: (after[what] - before[what]) / len(measured) for what in after}
