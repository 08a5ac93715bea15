"""One seed's story: the runs that its processes make, and what goes wrong in them when."""

from asyncio import CancelledError
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from random import Random
from typing import Any

from langchain_core.runnables import RunnableConfig

from surefoot.core import Identity, InputError, StorageError, ThreadBusy
from surefoot.graph import Agent
from surefoot.journal import Journal

from .ledger import Invocation
from .machines import Killed, Process, WallClock
from .referee import Referee
from .releases import FIRST, LATER, Release
from .service import FAULTS, PROTECTIONS, SAMENESS, Service, Setup
from .streams import AsyncStream, Stream
from .users import Users, config_of

ACTIONS = 10
# Each schedule draws its own rates, since a bug can need one trouble often and the others never.
_RATES = {
    "network": (0.3, 0.7, 0.9),
    "hook": (0, 0, 0.15),
    "crash": (0, 0.01, 0.04),
    "disk": (0, 0, 0.015),
    "overlap": (0, 0.02, 0.06),
    "half read": (0, 0.03, 0.1),
    "time out": (0, 0.01, 0.04),
    "race": (0, 0.5),
    "clock": (0, 0, 0.02),
    "outage": (0, 0, 0.1),
}
_MAY_WRITE = {"execute", "reconcile", "verify"}


class Schedule:
    def __init__(
        self,
        seed: int,
        clock: WallClock,
        observer: Journal,
        processes: list[Process],
        agent_for: Callable[[Setup, Release, Process], Agent],
    ) -> None:
        random = self.random = Random(seed)
        controls = Random(f"{seed} controls")
        self.setup = Setup(
            random.choice(PROTECTIONS),
            random.choice(SAMENESS),
            reads_back := random.random() < 0.3,
            random.choice([0, 0, 0, 1, 1, 2]),
            controls.choice([*[None] * 8, "soft", "hard"]),
            reads_back and controls.random() < 0.5,
        )
        self.service = Service(clock.true, dedupes="dedupes" in self.setup.protection)
        self.referee = Referee(observer, self.service, self.setup)
        threads = ["t1", "t2"][: random.choice([1, 1, 2])]
        self.amounts = {thread: random.choice([40, 150]) for thread in threads}  # all for order A
        if self.setup.limit:  # two threads, which mostly fit alone and never together
            self.amounts = {"t1": 40, "t2": controls.choice([40, 40, 40, 150])}
        self.releases = dict.fromkeys(processes, FIRST)
        self.next_release = random.choice(LATER) if random.random() < 0.4 else None
        self.usual_fault = random.choice(FAULTS)  # so that one can come many times in a row
        self.rambles = random.random() < 0.03
        self.doomed = random.random() < 0.25  # it begins with a failed task, to be undone
        reviews = Random(f"{seed} reviews")
        self.approvers = reviews.choice([1, 1, 1, 2])  # of a large refund
        self.batches = reviews.random() < 0.25  # most of the model's replies have two writes
        self.chats = Random(f"{seed} chat").random() < 0.3  # users write at every pause
        self.acts = 0
        self.deaths: Counter[Process] = Counter()
        self.story = [str(self.setup)]
        self.counts: Counter[str] = Counter()
        self.rates = {trouble: random.choice(rates) for trouble, rates in _RATES.items()}
        # Dice of their own, so that one commit more in the harness changes few stories.
        self._dice = {trouble: Random(f"{seed} {trouble}") for trouble in _RATES}
        self._share_of_async = random.choice([0, 0, 0.3, 0.8])
        self._users = Users(self)
        self._clock, self._processes, self._agent_for = clock, processes, agent_for
        self.running: list[Invocation] = []  # the call stack, innermost last
        self._half_read: list[Invocation] = []

    @property
    def invocation(self) -> Invocation:
        return self.running[-1]

    def happens(self, trouble: str, weight: int = 1) -> bool:
        rate = self.rates.get(trouble, 0) * weight
        return rate > 0 and self._dice[trouble].random() < rate

    def note(self, what: str, *details: object) -> None:
        self.counts[what] += 1
        self.story.append("  " * len(self.running) + " ".join(map(str, (what, *details))))

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        rates, self.rates = self.rates, {}
        try:
            yield
        finally:
            self.rates = rates

    def play(self) -> None:
        try:
            if self.doomed:
                with self.undisturbed():
                    self._users.fail_a_task(self._processes[0])
            for _ in range(ACTIONS):
                thread = self.random.choice(list(self.amounts))
                self._act(self._users.act, self.random.choice(self._processes), thread)
                self._restart_the_dead()
            with self.undisturbed():
                self._users.let_time_pass(self._processes[0])
                while self._half_read:
                    self._read(self._half_read.pop())
                for thread in self.amounts:
                    self._users.finish(self._processes[0], thread)
        finally:
            for process in self._processes:
                self._kill(process)
            self._restart_the_dead()

    def at_commit(self, process: Process, saved: bool) -> None:
        if process.dead:
            raise Killed
        if self.running and self.invocation.process is process:
            self.moment("after a commit" if saved else "before a commit", at_disk=True)
            if not saved and self.happens("disk"):
                self.note("disk error")
                raise StorageError("the disk is full")

    def moment(self, where: str, *, at_disk: bool = False) -> None:
        """A point inside a step at which the process may die, or be overtaken by the other."""
        process = self.invocation.process
        # Sends are rare beside commits, and matter most.
        tries = 8 if "send" in where else 1
        if self.happens("clock", tries):
            step = self.random.choice([-1, 1]) * self.random.choice([10, 900, 86400])
            self.note("clock is set", step)
            self._clock.ahead += step
            self.referee.controls.clock_was_set = True
        if self.happens("crash", tries):
            self._crash(process, where)
        elif len(self.running) == 1 and self.happens("overlap", tries):
            if self.random.random() < 0.5:
                self._freeze(process)
            self._meanwhile(self._users.act, self.random.choice(list(self.amounts)))
            if not (self.invocation.nodes or self.invocation.thread in process.journal.leases):
                # An owner that lost its lock can save steps until this run has taken over.
                self.invocation.first_step = self._steps_of(self.invocation.thread)
        else:
            self._may_time_out(self.invocation.stream, where, weight=tries, turns=8)
        if process.dead:
            raise Killed
        if not at_disk:
            self.service.catch_up()

    def race(self) -> None:
        """The gate has read the journal, and now the other thread may go for the same write."""
        others = self.amounts.keys() - {self.invocation.thread}
        if others and len(self.running) == 1 and self.happens("race"):
            self.note("race")
            self._meanwhile(self._users.press_on, *others)

    def _meanwhile(self, act: Callable[[Process, str], None], thread: str) -> None:
        other = next(other for other in self._processes if other is not self.invocation.process)
        with ThreadPoolExecutor(1) as elsewhere:  # away from this run's context and event loop
            elsewhere.submit(self._act, act, other, thread).result()

    def _may_time_out(
        self, stream: Stream | AsyncStream, where: str, *, weight: int, turns: int
    ) -> None:
        if isinstance(stream, AsyncStream) and self.happens("time out", weight):
            self.note("caller times out", where)
            stream.time_out(self.random.randrange(turns))

    def _crash(self, process: Process, where: str) -> None:
        if self.random.random() < 0.7:
            self.note("kill", where)
            return self._kill(process)
        self.note("power cut", where)
        process.disk.lose_unflushed()
        for each in self._processes:
            self._kill(each)
        for thread in self.amounts:
            self.referee.power_cut(thread)

    def _kill(self, process: Process) -> None:
        process.kill()
        self.deaths[process] += 1

    def deploy(self, process: Process, release: Release) -> None:
        self._kill(process)
        self.releases[process] = release

    def _freeze(self, process: Process) -> None:
        self.note("freeze")
        process.lose_locks()
        for invocation in (*self.running, *self._half_read):
            invocation.frozen |= invocation.process is process

    def _restart_the_dead(self) -> None:
        for invocation in [invocation for invocation in self._half_read if invocation.process.dead]:
            self.drop(invocation)
        for process in self._processes:
            if process.dead:
                process.restart()

    def _act(self, act: Callable[[Process, str], None], process: Process, thread: str) -> None:
        if not process.dead:
            self.acts += 1
            act(process, thread)
            self.service.catch_up()
            self.referee.check_world()

    def agent_of(self, process: Process) -> Agent:
        with self.undisturbed():
            return self._agent_for(self.setup, self.releases[process], process)

    def start(
        self,
        process: Process,
        thread: str,
        given: Any,
        config: RunnableConfig | None = None,
        person: Identity | None = None,
    ) -> BaseException | None:
        """Begin a run, and return the error that ended it, if one did."""
        steps, agent = self._steps_of(thread), self.agent_of(process)
        in_a_loop = self.random.random() < self._share_of_async
        run: Any = agent.astream if in_a_loop else agent.stream
        if in_a_loop:
            self.note("async run")
        chunks = run(given, config or config_of(thread), context=person)
        stream = (AsyncStream if in_a_loop else Stream)(chunks)
        self._may_time_out(stream, "at the start", weight=10, turns=30)
        return self._read(Invocation(process, thread, stream, steps))

    def _steps_of(self, thread: str) -> int:
        record = self.referee.journal.thread(thread)
        return record.steps if record else 0

    def readable(self) -> list[Invocation]:
        """The half-read streams, but for those of a process that is in the middle of a step."""
        busy = self.invocation.process if self.running else None
        return [invocation for invocation in self._half_read if invocation.process is not busy]

    def read_on(self, invocation: Invocation) -> None:
        self._half_read.remove(invocation)
        self._read(invocation)

    def drop(self, invocation: Invocation) -> None:
        self._half_read.remove(invocation)
        with suppress(Killed, ThreadBusy):
            invocation.stream.close()

    def _read(self, invocation: Invocation) -> BaseException | None:
        self.running.append(invocation)
        try:
            while self._step(invocation):
                # Once the thread is free, the chunks that remain are only news of the past.
                held = invocation.thread in invocation.process.journal.leases
                if held and self.happens(
                    "half read", 4 if "policy_gate" in invocation.nodes[-1:] else 1
                ):
                    self.note("stop reading")
                    self._half_read.append(invocation)
                    return None
            if not invocation.frozen:
                self.referee.returned(invocation)
        except (Killed, ThreadBusy, StorageError, InputError, CancelledError) as error:
            self.note(type(error).__name__)
            return error
        finally:
            self.running.pop()
            if invocation not in self._half_read:
                with suppress(Killed, ThreadBusy), self.undisturbed():
                    invocation.stream.close()
        return None

    def _step(self, invocation: Invocation) -> bool:
        invocation.step_began = self.service.clock.now()
        chunk = invocation.stream.read()
        for node, update in chunk.items():
            if node == "__interrupt__":
                invocation.asked = True
                self._users.people.show(invocation.thread, update[0])
                self.note("question", update[0].value["kind"], update[0].value["reason"])
                self.referee.controls.shown(update[0].value, invocation.pending)
            elif "__metadata__" not in chunk:  # which marks a step that an earlier run took
                self.note("step", node, (update or {}).get("status", ""))
                self.referee.stepped(invocation, node, update or {})
                if (update or {}).get("reason") in (
                    "undone",
                    "undo_incomplete",
                ) and not invocation.frozen:
                    state = self.agent_of(invocation.process).get_state(
                        config_of(invocation.thread)
                    )
                    self.referee.undos.ended(state.values["messages"])
        if chunk.keys() & _MAY_WRITE or not chunk:
            self.referee.check_world()
        return bool(chunk)
