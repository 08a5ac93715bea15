"""Moving on the threads that nobody else will."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from surefoot.core import InputError, Status, SurefootError, ThreadBusy, describe_error
from surefoot.journal import Attempt, Due, Journal, due_threads, is_held, open_journal, save_attempt
from surefoot.sessions import check_owner
from surefoot.tools import tools_loop
from surefoot.writes import Guard

from .agent import Agent

log = logging.getLogger("surefoot")

FIRST_WAIT = 5
LONGEST_WAIT = 3600
_SIDE_BY_SIDE = 4


@dataclass(frozen=True)
class Swept:
    """One thread that a sweep took up, and the `status` it reached or the `error` that it met."""

    thread_id: str
    why: str  # orphaned, answered, service, unknown, cancelled, credentials or expired
    status: Status | None = None
    reason: str | None = None
    error: str | None = None


def sweep(agent: Agent | Guard, *, backoff: bool = True) -> list[Swept]:
    """Make one pass over the threads that were started by an agent or a guard of this name.

    It continues those whose process died or that were answered or cancelled from outside, tries
    again to settle unknown results, looks at services that are due, and expires approvals. A thread
    that stays unknown, or keeps failing, waits twice as long each time, unless `backoff` is false.
    Any number of sweepers can run beside live agents. For a guard it sends no new write: that is
    left to the caller.
    """
    if not isinstance(agent, Agent | Guard):
        raise InputError(
            "sweep() runs your tools and rules, so it takes what build_agent() returned, or a "
            "Guard. If your agent has a GuardMiddleware, pass its guard."
        )
    setup = agent.setup
    now = setup.clock.now()
    due = due_threads(setup.journal, setup.name, now)
    ready = [each for each in due if not (backoff and _backing_off(each, now))]
    if setup.identify is None:  # nothing else could give a sweep the credentials
        ready = [each for each in ready if each.why != "credentials"]
    with_the_same_loop = partial(tools_loop.set, tools_loop.get())
    with ThreadPoolExecutor(_SIDE_BY_SIDE, "surefoot-sweep", with_the_same_loop) as pool:
        return [swept for swept in pool.map(partial(_take_up, agent), ready) if swept]


def look_now(
    agent: Agent | Guard | str | os.PathLike[str] | Journal, operation_id: str
) -> Swept | None:
    """Look at a write again without waiting until it is due, as when its service has sent news.

    The task goes on here, and the result says how far. It is None if nothing waits, or if the look
    is left to the next sweep: when the thread is busy, or a database stands in for the agent. Only
    the hooks are believed, so a call that is early, repeated, late or false is harmless.
    """
    owner, database = (
        (agent, agent.setup.journal) if isinstance(agent, Agent | Guard) else (None, agent)
    )
    journal = open_journal(database, create=False)
    if not isinstance(operation_id, str):
        raise InputError(f"look_now() takes a write's op.id, not a {type(operation_id).__name__}.")
    entry = journal.operation(operation_id) if operation_id.isprintable() else None
    if entry is None or (thread := journal.thread(journal.root_of(entry.thread_id))) is None:
        return None
    if owner:
        check_owner(owner.setup, thread)
    journal.request_look(thread.id)
    if owner:
        for due in due_threads(journal, thread.agent, owner.setup.clock.now(), only=thread.id):
            if due.why in ("service", "unknown"):
                return _take_up(owner, due)
    return None


def _backing_off(due: Due, now: float) -> bool:
    # With more left than any backoff takes, the clock has been set back since.
    return 0 < due.retry_at - now <= LONGEST_WAIT + FIRST_WAIT


def _take_up(agent: Agent | Guard, due: Due) -> Swept | None:
    journal, attempt = agent.setup.journal, None
    try:
        thread = journal.thread(due.thread_id)
        if thread is None or thread.status.ended or is_held(journal, thread.id):
            return None
        check_owner(agent.setup, thread)  # before any attempt is counted against its owner
        attempt = _next_attempt(agent, due, thread.epoch + 1)
        save_attempt(journal, thread.id, attempt)  # first, in case this run kills the process
        if isinstance(agent, Guard):
            out = vars(agent.settle(thread.id))
        else:
            out = agent.invoke(None, {"configurable": {"thread_id": thread.id}})
        swept = Swept(due.thread_id, due.why, out["status"], out["reason"])
    except ThreadBusy:
        return None
    except Exception as error:
        swept = Swept(due.thread_id, due.why, error=describe_error(error))
        log.warning("Thread %r could not be continued: %r", due.thread_id, swept.error)
    if attempt:
        _remember(agent, attempt, swept)
    return swept


def _next_attempt(agent: Agent | Guard, due: Due, epoch: int) -> Attempt:
    # A first failure is often the database's, so it is tried again at once.
    doublings = due.tries if due.why in ("unknown", "credentials") else due.tries - 1
    wait = min(FIRST_WAIT * 2 ** min(doublings, 20), LONGEST_WAIT) if doublings >= 0 else 0
    retry_at = agent.setup.clock.now() + wait
    return Attempt(thread_id=due.thread_id, epoch=epoch, tries=due.tries + 1, retry_at=retry_at)


def _remember(agent: Agent | Guard, attempt: Attempt, swept: Swept) -> None:
    journal, thread_id = agent.setup.journal, swept.thread_id
    try:
        thread = journal.thread(thread_id)
        still_lacks = swept.why == "credentials" and swept.reason == "credentials_needed"
        if thread and (swept.error or swept.status == Status.RESULT_UNKNOWN or still_lacks):
            due = Due(thread_id, swept.why if swept.error else "unknown", attempt.tries - 1, 0)
            again = _next_attempt(agent, due, thread.epoch)  # the wait starts when the try ends
            save_attempt(journal, thread_id, replace(again, error=swept.error))
        else:
            save_attempt(journal, thread_id, None)
    except SurefootError as error:  # the record from before the try stands
        log.warning("The sweep of thread %r was not recorded: %s", thread_id, error)
