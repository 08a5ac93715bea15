"""One call of a guarded tool, inside the tool node of the user's agent."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt

from surefoot.context import Sources
from surefoot.core import Operation, Refused, answer_schema, digest
from surefoot.journal import Lease, Question
from surefoot.sessions import Session, SessionOpener, Setup, checked_id
from surefoot.tasks import GraphSession, gate_result, read_result, with_finding
from surefoot.tools import blocking, offload
from surefoot.writes import ProposedCall, Read, guard_call, show_what_waits, take_answer

from ..hosts import Questions, context_for, host_identity
from .conversation import HostConversation, Subject, place_of
from .requests import (
    Note,
    Request,
    is_sub_agent,
    nodes_above,
    note_of,
    read_request,
    request_of_a_call,
)
from .threads import claim, claimed_thread, thread_of
from .transcripts import Transcripts


class HostSession(GraphSession):
    def read_from(self, sources: Sources) -> None:
        self.transcript, self._sources = sources.transcript, sources

    def supply(self, kind: str, op: Operation, config: Any) -> Any:
        """A tool that was written for the host goes on finding the host's context."""
        value = super().supply(kind, op, config)
        return replace(value, context=context_for(op.identity)) if kind == "ToolRuntime" else value


async def run_call(
    setup: Setup,
    transcripts: Transcripts,
    call: ToolCall,
    state: Mapping[str, Any],
    config: RunnableConfig,
) -> ToolMessage:
    """The call's result. If a person is needed, it interrupts the host, which runs it again."""
    task, caller = config["configurable"]["checkpoint_ns"], host_identity()
    request, thread_id = await offload(_locate, setup, state)
    thread_id = thread_id or await claim(setup, request.thread_id, request.sender)
    questions = Questions(setup, thread_id, task)

    def make(lease: Lease) -> GraphSession:
        session = HostSession(setup, lease, caller)
        session.state, session.config = state, config
        session.read_from(read.sources)
        return session

    async def begin(session: GraphSession) -> ProposedCall:
        if session.lease.questions.end:  # or there is none to answer
            try:
                if (resume := await offload(questions.answer_in, session.lease)) is not None:
                    await _take_own(session, resume, task)
            except Refused as refusal:
                questions.refusal = str(refusal)
        conversation = HostConversation(session, request, call)
        return await offload(conversation.begin, read, for_a_loop=not blocking())

    with transcripts.borrowed(state["messages"], request, place_of(request)) as read:
        session, outcome = await guard_call(setup, thread_id, caller, begin, make)
    if isinstance(outcome, Question):
        schema = answer_schema(outcome.id, outcome.kind, outcome.allowed)
        pause = Interrupt(outcome.payload, _interrupt_id(outcome, task), response_schema=schema)
        await questions.ask(pause)
    if not isinstance(outcome, Read):
        return gate_result(session, call, outcome)
    message = read_result(session, outcome.passed, outcome.got)
    return with_finding(session, message, outcome.finding) if outcome.finding else message


def _locate(setup: Setup, state: Mapping[str, Any]) -> tuple[Request, str | None]:
    """The call's request, and the guard's thread if it has one yet."""
    request = request_of_a_call(setup, state)
    return request, claimed_thread(setup, checked_id("thread_id", request.thread_id))


async def _take_own(session: Session, resume: Any, task: str) -> None:
    """Calls that run side by side are all handed every answer that is keyed by an interrupt."""
    others: set[str] = set()
    for question in await offload(session.lease.questions.values):
        own, ids = _interrupt_id(question, task), {n for n in question.names if " " not in n}
        # Of several calls that wait for one question, the first to run takes its answer.
        is_mine = own in ids and (len(ids) == 1 or question.state == "open")
        others |= set() if is_mine else ids
    if isinstance(resume, dict) and others.intersection(resume):
        resume = {name: answer for name, answer in resume.items() if name not in others}
        if not resume:
            return
    await take_answer(session, resume)


def _interrupt_id(question: Question, task: str) -> str:
    """Of the form that LangGraph knows as an id. Several calls can wait for one question."""
    return digest(question.id, task)


async def begin_request(setup: Setup, state: Mapping[str, Any]) -> Note | None:
    """Take in new input. A sub-agent's is part of its parent's request."""
    if is_sub_agent():
        return None
    request = await offload(read_request, setup, state, is_new=True)
    if not nodes_above():  # or the thread's other agents may still be waiting
        await _withdraw_dropped_approvals(setup, request)
    return await offload(note_of, setup, request)


async def _withdraw_dropped_approvals(setup: Setup, request: Request) -> None:
    """New input drops the waiting calls. Only the same request, sent again, keeps its answers."""
    thread_id = await offload(thread_of, setup, request.thread_id)
    thread = await offload(setup.journal.thread, thread_id)
    if thread is None or thread.status.ended or thread.agent != setup.name:
        return
    caller = host_identity()
    make = partial(Session, setup, caller=caller)
    async with SessionOpener(setup, thread.id, caller, make, queues=True) as session:
        lease = session.lease
        for question in lease.questions.live():
            kept = question.answer and question.task_id == request.task_id
            if Subject.read(question.subject) and not kept:
                lease.withdraw_approvals(question.subject)
        show_what_waits(session)
