"""One seed's story: who does what to which thread, and what goes wrong when."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from random import Random
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from surefoot.core import Clock, InputError, StorageError, ThreadBusy
from surefoot.graph import Agent
from surefoot.journal import Journal

from .machines import Killed, Process
from .people import People
from .referee import APPROVAL_EXPIRES, Referee, Visit, require
from .service import FAULTS, KEEPS_KEYS_FOR, PROTECTIONS, SAMENESS, Service, Setup

ACTIONS = 10
# Each schedule draws its own rates, since a bug can need one trouble often and the others never.
_RATES = {
    "network": (0.3, 0.7, 0.9),
    "hook": (0, 0, 0.15),
    "crash": (0, 0.01, 0.04),
    "disk": (0, 0, 0.015),
    "overlap": (0, 0.02, 0.06),
    "half read": (0, 0.03, 0.1),
}
_VISITS_TO_FINISH = 40


class Schedule:
    def __init__(
        self,
        seed: int,
        clock: Clock,
        observer: Journal,
        processes: list[Process],
        agent_for: Callable[[Setup, Process], Agent],
    ) -> None:
        random = self.random = Random(seed)
        self.setup = Setup(
            random.choice(PROTECTIONS), random.choice(SAMENESS), random.random() < 0.3
        )
        self.service = Service(clock, dedupes="dedupes" in self.setup.protection)
        self.referee = Referee(observer, self.service, self.setup)
        self.wanted = {
            thread: {"order": "A", "amount": random.choice([40, 150]), "reason": "damaged"}
            for thread in ["t1", "t2"][: random.choice([1, 1, 2])]
        }
        self.usual_fault = random.choice(FAULTS)  # so that one can come many times in a row
        self.rambles = random.random() < 0.03
        self.deaths: Counter[Process] = Counter()
        self.story = [str(self.setup)]
        self.counts: Counter[str] = Counter()
        self._rates = {trouble: random.choice(rates) for trouble, rates in _RATES.items()}
        # Dice of their own, so that one commit more in the harness changes few stories.
        self._dice = {trouble: Random(f"{seed} {trouble}") for trouble in _RATES}
        self._people = People(self.referee, random)
        self._journal, self._processes = observer, processes
        self._agents = {process: agent_for(self.setup, process) for process in processes}
        self._running: list[Visit] = []  # the call stack, innermost last
        self._half_read: list[Visit] = []

    @property
    def visit(self) -> Visit:
        return self._running[-1]

    def happens(self, trouble: str, weight: int = 1) -> bool:
        rate = self._rates.get(trouble, 0) * weight
        return rate > 0 and self._dice[trouble].random() < rate

    def note(self, what: str, *details: object) -> None:
        self.counts[what] += 1
        self.story.append("  " * len(self._running) + " ".join(map(str, (what, *details))))

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        rates, self._rates = self._rates, {}
        try:
            yield
        finally:
            self._rates = rates

    def play(self) -> None:
        try:
            for _ in range(ACTIONS):
                self._act(self.random.choice(self._processes))
                self._restart_the_dead()
            with self.undisturbed():
                for meanwhile in self.random.sample([self._wait, self._change_order] * 2, 2):
                    meanwhile(self._processes[0], "")
                while self._half_read:
                    self._read(self._half_read.pop())
                for thread in self.wanted:
                    self._finish(thread)
        finally:
            for process in self._processes:
                self._kill(process)
            self._restart_the_dead()

    def at_commit(self, process: Process, saved: bool) -> None:
        if process.dead:
            raise Killed
        if self._running and self.visit.process is process:
            self.moment("after a commit" if saved else "before a commit", at_disk=True)
            if not saved and self.happens("disk"):
                self.note("disk error")
                raise StorageError("the disk is full")

    def moment(self, where: str, *, at_disk: bool = False) -> None:
        """A point inside a step at which the process may die, or be overtaken by the other."""
        process = self.visit.process
        # Sends are rare beside commits, and matter most.
        tries = 8 if "send" in where else 1
        if self.happens("crash", tries):
            self._crash(process, where)
        elif len(self._running) == 1 and self.happens("overlap", tries):
            if self.random.random() < 0.5:
                self._freeze(process)
            other = next(other for other in self._processes if other is not process)
            Context().run(self._act, other)
        if process.dead:
            raise Killed
        if not at_disk:
            self.service.catch_up()

    def _crash(self, process: Process, where: str) -> None:
        if self.random.random() < 0.7:
            self.note("kill", where)
            return self._kill(process)
        self.note("power cut", where)
        process.disk.lose_unflushed()
        for each in self._processes:
            self._kill(each)
        for thread in self.wanted:
            self.referee.power_cut(thread)

    def _kill(self, process: Process) -> None:
        process.kill()
        self.deaths[process] += 1

    def _freeze(self, process: Process) -> None:
        self.note("freeze")
        process.lose_locks()
        for visit in (*self._running, *self._half_read):
            visit.frozen |= visit.process is process

    def _restart_the_dead(self) -> None:
        for visit in [visit for visit in self._half_read if visit.process.dead]:
            self._drop(visit)
        for process in self._processes:
            if process.dead:
                process.restart()

    def _act(self, process: Process) -> None:
        if process.dead:
            return
        thread = self.random.choice(list(self.wanted))
        record = self._journal.thread(thread)
        asked, cut_short = thread in self._people.waiting, record and not record.status.ended
        actions: dict[Callable[[Process, str], None], float] = {
            self._say: 1 if record and record.task_id else 10,
            self._answer: 5 * asked,
            self._misanswer: 1.5 if asked else 0.3,
            self._continue: 3 if cut_short else 0.3,
            self._fork: 1.5,
            self._edit: 0.3,
            self._cancel: 0.2,
            self._change_order: 1.5 if cut_short else 0.2,
            self._wait: 0 if self._running else 2.5 if cut_short else 0.2,
            self._read_on: 5 * any(self._can_read_on(visit) for visit in self._half_read),
        }
        [action] = self.random.choices(list(actions), list(actions.values()))
        (action if record else self._say)(process, thread)
        self.service.catch_up()
        self.referee.check_world()

    def _say(self, process: Process, thread: str) -> None:
        self.note("message", thread)
        self.referee.request_made(thread)
        self._start(process, thread, {"messages": [("user", "Please refund my order.")]})

    def _answer(self, process: Process, thread: str, *, to_finish: bool = False) -> None:
        answer = self._people.answer(thread, to_finish=to_finish)
        self.note("answer", thread, answer)
        self._start(process, thread, Command(resume=answer))

    def _misanswer(self, process: Process, thread: str) -> None:
        self.note("bad answer", thread, answer := self._people.mistake(thread))
        self._start(process, thread, Command(resume=answer))

    def _continue(self, process: Process, thread: str) -> None:
        self.note("continue", thread)
        self._start(process, thread, None)

    def _fork(self, process: Process, thread: str) -> None:
        if history := list(self._journal.checkpointer().list(_config(thread))):
            past = self.random.choice(history)
            self.note("fork", thread, "from step", past.metadata["step"])
            self._start(process, thread, None, past.config)

    def _edit(self, process: Process, thread: str) -> None:
        node = self.random.choice(["assemble_context", "propose", "policy_gate", "ask_human"])
        self.note("update_state", thread, "as", node)
        with self.undisturbed(), suppress(ThreadBusy, InputError):
            aside = {"messages": [("system", "Be brief.")]}
            self._agents[process].update_state(_config(thread), aside, as_node=node)

    def _cancel(self, process: Process, thread: str) -> None:
        self.note("cancel", thread)
        with self.undisturbed():
            process.journal.request_cancel(thread)

    def _change_order(self, process: Process, thread: str) -> None:
        order = self.service.orders["A"]
        if self.random.random() < 0.6:
            order.version += 1
        else:
            order.rule = self.random.choice(["allow", "deny", "ask above 100"])
        self.note("order changes", order)

    def _wait(self, process: Process, thread: str) -> None:
        seconds = self.random.choice([3, 60, KEEPS_KEYS_FOR, APPROVAL_EXPIRES])
        self.note("wait", seconds)
        self.service.clock.skip(seconds)

    def _can_read_on(self, visit: Visit) -> bool:
        return not (self._running and visit.process is self.visit.process)

    def _read_on(self, process: Process, thread: str) -> None:
        visit = self.random.choice([v for v in self._half_read if self._can_read_on(v)])
        if self.random.random() < 0.3:
            self.note("close a stream", visit.thread)
            return self._drop(visit)
        self.note("read on", visit.thread)
        self._half_read.remove(visit)
        self._read(visit)

    def _drop(self, visit: Visit) -> None:
        self._half_read.remove(visit)
        with suppress(Killed, ThreadBusy):
            visit.chunks.close()

    def _start(
        self, process: Process, thread: str, given: Any, config: RunnableConfig | None = None
    ) -> None:
        record = self._journal.thread(thread)
        chunks: Any = self._agents[process].stream(given, config or _config(thread))
        self._read(Visit(process, thread, chunks, record.steps if record else 0))

    def _read(self, visit: Visit) -> None:
        self._running.append(visit)
        try:
            while self._step(visit):
                # Once the thread is free, the chunks that remain are only news of the past.
                held = visit.thread in visit.process.journal.leases
                if held and self.happens(
                    "half read", 4 if "policy_gate" in visit.nodes[-1:] else 1
                ):
                    self.note("stop reading")
                    return self._half_read.append(visit)
            if not visit.frozen:
                self.referee.returned(visit)
        except (Killed, ThreadBusy, StorageError, InputError) as error:
            self.note(type(error).__name__)
        finally:
            self._running.pop()
            if visit not in self._half_read:
                with suppress(Killed, ThreadBusy), self.undisturbed():
                    visit.chunks.close()

    def _step(self, visit: Visit) -> bool:
        visit.step_began = self.service.clock.now()
        chunk: dict[str, Any] = next(visit.chunks, {})
        for node, update in chunk.items():
            if node == "__interrupt__":
                visit.asked, self._people.waiting[visit.thread] = True, update[0]
                self.note("question", update[0].value["kind"], update[0].value["reason"])
            elif "__metadata__" not in chunk:  # which marks a step that an earlier run took
                self.note("step", node, (update or {}).get("status", ""))
                self.referee.stepped(visit, node, update or {})
        self.referee.check_world()
        return bool(chunk)

    def _finish(self, thread: str) -> None:
        """With nothing going wrong any more, and people answering, every task must end."""
        for _ in range(_VISITS_TO_FINISH):
            record = self._journal.thread(thread)
            if record is None or record.task_id is None:
                return
            if record.status.ended and not self.referee.open_writes(thread):
                return
            self.service.clock.skip(20)
            self.service.catch_up()
            if thread in self._people.waiting:
                self._answer(self._processes[0], thread, to_finish=True)
            else:
                self._continue(self._processes[0], thread)
        require(False, 5, "a task cannot be brought to an end")


def _config(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread}}
