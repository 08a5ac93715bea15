"""Handing a task or an answer to the workers, and getting the result."""

import time
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import HumanMessage, messages_to_dict
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Interrupt

from surefoot.context import is_note, new_id
from surefoot.core import (
    AccessDenied,
    InputError,
    Status,
    SurefootError,
    digest,
    plain_data,
    read_identity,
    storable,
    unwrap_answers,
)
from surefoot.journal import Submission, Submissions
from surefoot.sessions import check_tenant
from surefoot.tools import drive, offload, pause

from .agent import Agent, Context
from .inputs import as_messages, read_data, read_input, read_thread_id
from .invocation import with_sub_agents
from .ownership import queue_names

MAX_ID = 128
_ERRORS = {error.__name__: error for error in SurefootError.__subclasses__()}


class Queue:
    """Submits tasks for any `surefoot worker` that serves this agent. It needs Postgres."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.submissions = Submissions(agent.harness.journal.database, *queue_names(agent.harness))

    def submit(self, input: Any, config: RunnableConfig, *, context: Context = None) -> "Job":
        """Queue a message, a `Command(resume=...)` or `None`. It is on disk when this returns.

        A message with an id that the thread has had gives the same job. So does one without an id
        that repeats the thread's last message, until that job has finished.
        """
        thread_id, caller = _read_address(config), read_identity(context)
        if caller and caller.credentials:
            raise InputError(
                "Credentials never enter the queue. Leave them out of the context, and have the "
                "worker fetch them: build_agent(..., identify=function_that_returns_an_Identity)."
            )
        thread = self.agent.harness.journal.thread(thread_id)
        check_tenant(thread, caller)
        identity = caller.record() if caller else None
        if input is None or isinstance(input, Command):
            if thread is None:
                raise InputError(f"There is no thread {thread_id!r}. Start it with a message.")
            answer = None if input is None else {"resume": _read_answer(input)}
            wanted = Submission(
                thread_id=thread_id, id=new_id(), digest=None, identity=identity, input=answer
            )
        else:
            wanted = self._message(input, thread_id, identity)
        if self.submissions.add(wanted).digest != wanted.digest:
            raise InputError(
                f"The id {wanted.id!r} was used on this thread for another message, or by another "
                "sender. Give this message an id of its own."
            )
        return Job(thread_id, wanted.id, self)

    async def asubmit(
        self, input: Any, config: RunnableConfig, *, context: Context = None
    ) -> "Job":
        """`submit`, for async code."""
        return await offload(self.submit, input, config, context=context)

    def job(self, config: RunnableConfig, id: str, *, context: Context = None) -> "Job":
        """A job that was submitted earlier, by any process."""
        job, caller = Job(read_thread_id(config), _read_id(id), self), read_identity(context)
        sender = job._submission().identity or {}
        if caller and caller.tenant != sender.get("tenant", ""):
            raise AccessDenied(f"Job {id!r} belongs to another tenant.")
        return job

    def _message(self, input: Any, thread_id: str, identity: dict[str, Any] | None) -> Submission:
        # With a fixed seed, equal messages that have no id are given equal ones.
        request = read_input(input, with_sub_agents(self.agent.harness), "queued", None)
        messages = request["messages"]
        content = plain_data({**request, "messages": messages_to_dict(messages)})
        fingerprint = digest(content, identity)
        given = [message for message in as_messages(input["messages"]) if not is_note(message)]
        id = [message.id for message in given if isinstance(message, HumanMessage)][-1]
        id = id or self._made_id(thread_id, fingerprint)
        for number, (message, stored) in enumerate(zip(given, content["messages"], strict=True)):
            stored["data"]["id"] = message.id or digest(thread_id, id, number)
        return Submission(
            thread_id=thread_id,
            id=_read_id(id),
            digest=fingerprint,
            identity=identity,
            input=content,
        )

    def _made_id(self, thread_id: str, fingerprint: str) -> str:
        """Equal for the two halves of a double click, and for no two messages in turn."""
        if (last := self.submissions.last_message(thread_id)) is None:
            # Old jobs are forgotten, but the thread still knows the ids of their messages.
            thread = self.agent.harness.journal.thread(thread_id)
            return digest(thread.steps if thread else 0, fingerprint)
        repeated = last.digest == fingerprint and last.outcome is None
        return last.id if repeated else digest(last.id, fingerprint)


@dataclass(frozen=True)
class Job:
    """A submission to a `Queue`. It is finished when its task has ended or paused."""

    thread_id: str
    id: str
    queue: Queue = field(repr=False, compare=False)

    def poll(self) -> dict[str, Any] | None:
        """Return what `invoke` returned on the worker, or None so far. Its errors are raised."""
        if (outcome := self._submission().outcome) is None:
            return None
        if "error" in outcome:
            raise _ERRORS.get(outcome["error"], SurefootError)(outcome["message"])
        agent = self.queue.agent
        address = {"thread_id": self.thread_id, "checkpoint_id": outcome["checkpoint_id"]}
        values = agent.get_state({"configurable": address}).values
        result = {key: values[key] for key in agent.output_channels if key in values}
        if refused := outcome.get("refused"):  # it is no part of the stored state
            result["refused"] = refused
        if outcome["interrupts"]:
            result["__interrupt__"] = [Interrupt(**each) for each in outcome["interrupts"]]
        return {**result, "status": Status(outcome["status"]), "reason": outcome["reason"]}

    def result(self, timeout: float = 600) -> dict[str, Any]:
        """Wait up to `timeout` seconds for the result. After a TimeoutError the job goes on."""
        return drive(self.aresult(timeout))

    async def aresult(self, timeout: float = 600) -> dict[str, Any]:
        """`result`, for async code."""
        deadline, delay = time.monotonic() + timeout, 0.01
        while (result := await offload(self.poll)) is None:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(
                    f"Job {self.id!r} has not finished after {timeout:g} s, and stays queued. "
                    f"Check that a `surefoot worker` serves {self.queue.agent.harness.name!r}."
                )
            await pause(min(delay := min(delay * 1.5, 0.5), left))
        return result

    def _submission(self) -> Submission:
        if found := self.queue.submissions.get(self.thread_id, self.id):
            return found
        raise InputError(
            f"Thread {self.thread_id!r} has no job {self.id!r}. A finished job is kept for a week; "
            "agent.get_state(config) has the thread as it is now."
        )


def _read_address(config: RunnableConfig) -> str:
    thread_id = read_thread_id(config or {})
    for key in config["configurable"].keys() - {"thread_id"}:
        raise InputError(
            f"Only thread_id reaches a worker, so {key!r} would be lost. Put data for the checks "
            'under "inputs", and settings where the worker builds its agent.'
        )
    return thread_id


def _read_id(id: str) -> str:
    if not isinstance(id, str) or len(id) > MAX_ID or "\0" in id or storable(id) != id:
        raise InputError(f"The id of a queued message is valid text of up to {MAX_ID} characters.")
    return id


def _read_answer(command: Command[Any]) -> Any:
    if command.goto or command.update or command.graph:
        raise InputError("Only Command(resume=...) can be queued: the rest would skip the gate.")
    resume = read_data("The answer", command.resume)
    if not all(names for names, _ in unwrap_answers(command.resume)):
        raise InputError(
            "A queued answer can arrive late or twice, so it has to name its question. "
            'Send Command(resume={question.id: {"type": "approve"}}).'
        )
    return resume
