"""Throughput, and the time until another worker has a silent one's thread."""

import signal
import time

from .rig import Rig, wait_until


def without_approvals(rig: Rig) -> None:
    rig.desk.change_rules({"approval_threshold": 5000})


def throughput(rig: Rig, workers: int) -> float:
    """Tasks a second, from the first submission to the last result, on workers that are up."""
    without_approvals(rig)
    for _ in range(workers):
        rig.fleet.start()
    log = rig.fleet.log
    wait_until(lambda: log.exists() and log.read_text().count("Serving") == workers, "the workers")
    started = time.monotonic()
    jobs = [rig.submit(order) for order in rig.orders]
    for job in jobs:
        job.result()
    seconds = time.monotonic() - started
    threads = map(rig.thread, rig.orders)
    return sum(bool(thread and thread.status == "succeeded") for thread in threads) / seconds


def takeover(rig: Rig, number: signal.Signals) -> list[float]:
    """For each order, seconds from the signal until a second worker owns its thread."""
    without_approvals(rig)

    def owners(order: str) -> int:
        return thread.epoch if (thread := rig.thread(order)) else 0

    times, worker = [], rig.fleet.start()
    for order in rig.orders:
        job = rig.submit(order)
        wait_until(lambda: owners(order), "the first worker")  # noqa: B023
        rig.fleet.send(worker, number)
        started = time.monotonic()
        victim, worker = worker, rig.fleet.start()
        wait_until(lambda: owners(order) > 1, "a takeover")  # noqa: B023
        times.append(time.monotonic() - started)
        job.result()
        rig.fleet.send(victim, signal.SIGKILL)
    return times
