"""Running a job in a process of its own, which it may kill."""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from surefoot.core import DeclarationError


def die() -> NoReturn:
    os.kill(os.getpid(), signal.SIGKILL)
    raise AssertionError("SIGKILL cannot be survived")


def run_apart(job: Callable[[], object], timeout: float) -> int | None:
    """The exit code of a fork that does `job`, or None if it ran out of time and was killed.

    A fork has the imports and the closures of its parent, and none of the last fork's memory.
    """
    if not hasattr(os, "fork"):
        raise DeclarationError("This forks and kills processes. Run it on Linux, macOS or WSL.")
    process = multiprocessing.get_context("fork").Process(target=_work, args=[job])
    process.start()
    try:
        process.join(timeout)
        return process.exitcode
    finally:
        process.kill()
        process.join()


def _work(job: Callable[[], object]) -> None:
    gc.freeze()  # a collection would copy every page of the parent
    job()
    sys.stdout.flush()
    os._exit(0)  # a client's threads must not keep the process alive
