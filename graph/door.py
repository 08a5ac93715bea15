"""What happens before and after every run: the lock, the tenant, the input and the answer."""

import logging
import time
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from surefoot.core import (
    MODEL_UNAVAILABLE,
    AccessDenied,
    Identity,
    InputError,
    Refused,
    Status,
    ThreadBusy,
)
from surefoot.journal import Lease, Request, Thread
from surefoot.nodes import Harness, Run, new_id
from surefoot.tools import Tool, offload, pause

from .answering import take_answer
from .inputs import read_input, read_thread_id
from .wiring import notify

log = logging.getLogger("surefoot")

_NO_STEP_LIMIT = 10**9  # the budget ends a run, with a status; LangGraph's limit would raise


class Undo:
    """The input that asks for the last task's writes to be taken back."""


@dataclass
class Visit:
    """One pass through the door. `input` and `config` end up as what the graph is run with."""

    harness: Harness
    input: Any
    config: RunnableConfig
    caller: Identity | None
    parent: Run | None = None
    dry: bool = False
    run: Run | None = field(default=None, init=False)
    _asked_before: str | None = field(default=None, init=False)

    async def _lock(self) -> None:
        """Own the thread. Whatever happens from here on, `leave` must be called."""
        thread_id = read_thread_id(self.config)
        self.config = {
            **self.config,
            "recursion_limit": _NO_STEP_LIMIT,
            "configurable": {**self.config["configurable"], "thread_id": thread_id},
        }
        deadline, delay = time.monotonic() + self.harness.lock_timeout, 0.005
        while not await offload(self._take_thread, thread_id):
            if time.monotonic() >= deadline:
                raise ThreadBusy(
                    f"Thread {thread_id!r} is still held by another run after "
                    f"{self.harness.lock_timeout:g} s, so nothing was changed. Try again when that "
                    "run has ended. A stream holds its thread until it is finished or closed."
                )
            await pause(delay := min(delay * 2, 0.1))

    def _take_thread(self, thread_id: str) -> bool:
        journal = self.harness.journal
        if (unlock := Lease.lock(journal, thread_id)) is None:
            return False
        try:
            thread = journal.thread(thread_id) or self._new_thread(thread_id)
            check_tenant(thread, self.caller)
            if thread.parent_id and self.parent is None:
                raise InputError(f"This is a sub-agent's thread. Use {thread.parent_id!r} instead.")
            lease = Lease(journal, thread, unlock)
        except BaseException:
            unlock()
            raise
        self.run = Run(self.harness, lease, self.caller, self.parent, dry=self.dry)
        self.harness.runs[thread_id] = self.run
        self._asked_before = lease.question.id if lease.question else None
        return True

    def _new_thread(self, thread_id: str) -> Thread:
        if not isinstance(self.input, dict):
            raise InputError(
                f"There is no thread {thread_id!r} in {self.harness.journal.database.name}. "
                "Check the thread_id and the database, or start it with a message."
            )
        return Thread(
            id=thread_id,
            tenant=self.caller.tenant if self.caller else "",
            agent=self.harness.name,
            parent_id=self.parent.thread_id if self.parent else None,
            updated_at=self.harness.clock.now(),
            dry=self.dry,
        )

    async def enter(self) -> None:
        if isinstance(self.input, Command):
            if self.input.goto or self.input.update or self.input.graph:
                raise InputError(
                    "Command(goto=...) and Command(update=...) would skip the gate. Send only "
                    'Command(resume=...); to change arguments, send {"type": "edit", "args": ...}.'
                )
        elif self.input is not None and self.input is not Undo:
            run_id = (self.config.get("metadata") or {}).get("run_id")
            self.input = read_input(self.input, _with_sub_agents(self.harness), run_id)
        await self._lock()
        await offload(self._admit)

    async def enter_to_edit(self) -> None:
        """For `update_state`. What was waiting for approval may no longer be what is proposed."""
        await self._lock()
        if self.run and self.run.lease.question and self.run.lease.question.kind == "approval":
            self.run.lease.withdraw()

    @property
    def winding_down(self) -> bool:
        """Whether the run has paused or ended.

        Its last chunks are then held back until the thread is saved and free, so that a caller can
        answer a question, or stop reading, from inside the loop over the stream.
        """
        if self.run is None:
            return False
        status = self.run.lease.thread.status
        if self.run.steps_taken == 0:
            return self.run.waiting
        return status.paused or status.ended

    def _admit(self) -> None:
        assert self.run
        configurable = self.config["configurable"]
        if isinstance(self.input, dict):
            self._receive(self.run, self.input)
        elif self.run.lease.thread.reason == "pruned":
            raise InputError(
                "This thread's history has been pruned. Send a message to start a new task on it."
            )
        elif self.input is Undo:
            self._receive_undo(self.run)
        elif isinstance(self.input, Command):
            # An answer is always to the thread as it is now, whichever checkpoint it came with.
            configurable.pop("checkpoint_map", None)
            self._answer(self.run, self.input.resume, configurable.pop("checkpoint_id", None))
            self.input = None
        elif self.run.lease.thread.reason == MODEL_UNAVAILABLE and not configurable.get(
            "checkpoint_id"
        ):
            self._start_with([])

    def _start_with(self, messages: list[Any]) -> None:
        self.input = {"messages": messages, "status": Status.READY.value, "reason": None}
        # LangGraph would drop new input that comes with the last run's metadata["run_id"].
        self.config["configurable"]["__pregel_resuming"] = False

    def _receive(self, run: Run, given: dict[str, Any], undoes: str | None = None) -> None:
        thread = run.lease.thread
        if thread.tenant and self.caller is None and thread.status.ended:
            raise AccessDenied(
                "This thread belongs to a tenant, so a new task on it needs context=Identity(...)."
            )
        last = [message for message in given["messages"] if isinstance(message, HumanMessage)][-1]
        run.lease.receive(
            Request(
                thread_id=thread.id,
                id=str(last.id),
                identity=self.caller.record() if self.caller else None,
                inputs=given.get("inputs"),
                scope=given.get("scope"),
                undoes=undoes,
            )
        )
        self._start_with(given["messages"])

    def _receive_undo(self, run: Run) -> None:
        thread, journal = run.lease.thread, self.harness.journal
        task = journal.task(thread.id, thread.task_id or "")
        if task and task.undoes and not thread.status.ended:
            self.input = None  # an undo was cut short, and goes on
            return
        if task is None or not (task.undoes or thread.status in (Status.FAILED, Status.CANCELLED)):
            raise InputError(
                f"Only a failed or cancelled task can be undone, and this one is {thread.status}."
                + ("" if thread.status.ended else " Cancel it first.")
            )
        self.caller = run.caller = self.caller or Identity(**task.identity)
        message = HumanMessage("Undo the writes of the last task.", id=new_id())
        self._receive(run, {"messages": [message]}, undoes=task.undoes or task.id)

    def _answer(self, run: Run, resume: Any, checkpoint_id: str | None) -> None:
        try:
            take_answer(run, resume, checkpoint_id)
        except Refused as refusal:
            run.refusal = str(refusal)
            log.info("An answer on thread %r was refused: %r", run.thread_id, run.refusal)

    async def leave(self) -> None:
        if (run := self.run) is None:
            return
        self.run = None
        await offload(self._release, run)
        question, listener = run.lease.question, self.harness.on_wait
        if listener and question and question.id != self._asked_before and not self.dry:
            news = {"thread_id": run.thread_id, "tenant": run.lease.thread.tenant}
            await notify(run, listener, {**news, **question.payload})

    def _release(self, run: Run) -> None:
        try:
            while run.cleanups:
                run.cleanups.popitem()[1]()
        finally:
            self.harness.runs.pop(run.thread_id, None)
            run.lease.release()


def check_tenant(thread: Thread | None, caller: Identity | None) -> None:
    if thread and caller and thread.tenant != caller.tenant:
        raise AccessDenied(
            f"Thread {thread.id!r} belongs to another tenant. Use another thread_id."
        )


def _with_sub_agents(harness: Harness) -> dict[str, Tool]:
    tools = dict(harness.tools)
    for tool in harness.tools.values():
        if child := getattr(tool.target, "harness", None):
            tools = _with_sub_agents(child) | tools
    return tools
