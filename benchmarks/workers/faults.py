"""Refund tasks under kills, freezes, lost replies and a crash of Postgres, audited at the desk."""

import random
import signal
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from langgraph.types import Command

from surefoot.core import Status, SurefootError
from surefoot.evals import Fault
from surefoot.graph import Job

from .cluster import Cluster
from .rig import Rig, config_of

WORKERS = 4
_RATES = {Fault.REPLY_LOST: 0.08, Fault.ERROR_AFTER_COMMIT: 0.02, Fault.REQUEST_LOST: 0.02}
_TASKS_FOR_A_FAULT = 25
_WATCHED = 100  # unfinished tasks, oldest first


@dataclass
class Audit:
    tasks: int
    statuses: Counter[str]
    unaccounted: int  # tasks that did not end, or whose job gave no result
    duplicates: int  # drafts past the first for an order
    false_successes: int
    faults: Counter[str] = field(default_factory=Counter)
    settled_by: Counter[str] = field(default_factory=Counter)
    taken_over: int = 0  # jobs
    fenced_off: int = 0  # runs that went on after they had lost their thread
    seconds: float = 0

    @property
    def passed(self) -> bool:
        return not (self.unaccounted or self.duplicates or self.false_successes)


class _Saboteur:
    """Kills or freezes a random worker as tasks finish, so a slow machine gets as many faults."""

    def __init__(self, rig: Rig, seed: int, takeover: float) -> None:
        self.done: Counter[str] = Counter()
        self._fleet, self._rng = rig.fleet, random.Random(seed)
        self._takeover = takeover
        self._workers = [self._fleet.start() for _ in range(WORKERS)]
        self._thaws: dict[int, float] = {}
        self._next = _TASKS_FOR_A_FAULT

    def act(self, finished: int) -> None:
        now = time.monotonic()
        for place in [place for place, at in self._thaws.items() if at <= now]:
            self._fleet.send(self._workers[place], signal.SIGCONT)
            del self._thaws[place]
        if finished < self._next:
            return
        self._next = finished + self._rng.randint(1, 2 * _TASKS_FOR_A_FAULT)
        place = self._rng.choice([n for n in range(WORKERS) if n not in self._thaws])
        if len(self._thaws) < WORKERS // 2 and self._rng.random() < 0.5:
            self._fleet.send(self._workers[place], signal.SIGSTOP)
            # Some wake in time, and some long after their threads have been taken.
            self._thaws[place] = now + self._rng.uniform(0.5, 4) * self._takeover
            self.done["SIGSTOP"] += 1
        else:
            self._fleet.send(self._workers[place], signal.SIGKILL)
            self._workers[place] = self._fleet.start()
            self.done["kill -9"] += 1


def _queue_faults(rig: Rig, seed: int) -> None:
    """Draw a fault, or none, for each write to come. Few orders take more than one write."""
    weights, clean = [*_RATES.values(), 1 - sum(_RATES.values())], 0
    for fault in random.Random(seed).choices([*_RATES, None], weights, k=4 * len(rig.orders)):
        if fault:
            rig.proxy.inject(fault, skip=clean)
        else:
            clean += 1


def soak(rig: Rig, cluster: Cluster, *, seed: int, takeover: float, limit: float) -> Audit:
    """Everything is submitted twice. Unknown results are left to the workers' sweeper."""
    started = time.monotonic()
    _queue_faults(rig, seed)
    jobs = {order: rig.submit(order) for order in rig.orders * 2}
    saboteur = _Saboteur(rig, seed, takeover)
    unfinished, approved = list(rig.orders), set[str]()
    while unfinished and time.monotonic() - started < limit:
        saboteur.act(len(rig.orders) - len(unfinished))
        if len(unfinished) <= len(rig.orders) / 2 and not saboteur.done["Postgres crash"]:
            cluster.stop()
            cluster.start()
            saboteur.done["Postgres crash"] += 1
        before, watched = len(unfinished), unfinished[:_WATCHED]
        unfinished[:_WATCHED] = [o for o in watched if not _attend(rig, jobs, o, approved)]
        if len(unfinished) // _WATCHED != before // _WATCHED:
            print(f"{len(unfinished)} tasks to go", file=sys.stderr)
        time.sleep(0.5)
    found = audit(rig, jobs)
    found.faults = saboteur.done + Counter(s.fault.value for s in rig.proxy.writes if s.fault)
    log = rig.fleet.log.read_text()
    found.taken_over, found.fenced_off = log.count("queued again"), log.count("has taken over")
    found.seconds = time.monotonic() - started
    return found


def _attend(rig: Rig, jobs: dict[str, Job], order: str, approved: set[str]) -> bool:
    """Approve what waits for it. True once this task needs nothing more from here."""
    if (thread := rig.thread(order)) is None:
        return False
    if thread.status == Status.WAITING_APPROVAL:
        for question in rig.queue.agent.get_state(config_of(order)).interrupts:
            if question.value["id"] not in approved:
                approved.add(question.value["id"])
                approval: Command[str] = Command(resume={question.id: {"type": "approve"}})
                for _ in range(2):
                    jobs[order] = rig.queue.submit(approval, config_of(order))
    return thread.status.ended and _has_result(jobs[order])


def _has_result(job: Job) -> bool:
    try:
        return job.poll() is not None
    except SurefootError:
        return False


def audit(rig: Rig, jobs: dict[str, Job]) -> Audit:
    """Compare what each thread claims with what the desk has."""
    drafts = defaultdict(list)
    for draft in rig.desk.drafts():
        drafts[draft["order_id"]].append(draft["amount"])
    found = Audit(len(rig.orders), Counter(), 0, 0, 0)
    for order in rig.orders:
        thread = rig.thread(order)
        found.statuses[thread.status.value if thread else "never started"] += 1
        found.unaccounted += not (thread and thread.status.ended and _has_result(jobs[order]))
        writes = rig.queue.agent.get_state(config_of(order)).values.get("operations", ())
        found.settled_by.update(write["settled_by"] or "nobody" for write in writes)
        found.duplicates += max(len(drafts[order]) - 1, 0)
        if thread and thread.status == Status.SUCCEEDED:
            found.false_successes += drafts[order] != [rig.desk.order(order)["refundable"]]
    return found
