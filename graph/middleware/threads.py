"""Which of the journal's threads a guard uses for one thread of the host."""

from functools import partial

from surefoot.core import Identity, InputError
from surefoot.journal import Thread
from surefoot.sessions import OF_A_GUARD, Session, SessionOpener, Setup
from surefoot.tools import offload


def thread_of(setup: Setup, host_thread: str) -> str:
    """The first guard to be called takes the host's id. Any other gets "<that id>/<its name>"."""
    return claimed_thread(setup, host_thread) or host_thread


def claimed_thread(setup: Setup, host_thread: str) -> str | None:
    """`thread_of`, or None while the host's id is still free for any guard to take."""
    journal, beside = setup.journal, f"{host_thread}/{setup.name}"
    if (own := journal.thread(beside)) and own.rules == OF_A_GUARD:  # a node's is named alike
        return beside
    if (first := journal.thread(host_thread)) is None:
        return None
    if first.rules != OF_A_GUARD or first.agent == setup.name:
        return host_thread
    _refuse_if_renamed(setup, first)
    return beside


async def claim(setup: Setup, host_thread: str, owner: Identity | None) -> str:
    """Two guards can be called at once, so the id is taken before either relies on it."""
    make = partial(Session, setup, caller=owner)
    async with SessionOpener(setup, host_thread, owner, make, creates=True, queues=True):
        return await offload(thread_of, setup, host_thread)


def _refuse_if_renamed(setup: Setup, thread: Thread) -> None:
    """On a thread of its own, a guard under a new name would not see the writes that it made."""
    for write in setup.journal.operations_in(thread.id):
        if write.tool in setup.tools:
            raise InputError(
                f"In thread {thread.id!r}, {write.tool} has been called through the guard "
                f"{thread.agent!r}, so {setup.name!r} could repeat it. Build this guard with "
                f"name={thread.agent!r}, or leave that tool out of it."
            )
