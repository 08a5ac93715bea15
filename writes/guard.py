"""`Guard`: the gate, the journal and reconciliation for calls that come from any code."""

import os
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

from surefoot.core import (
    AccessDenied,
    Clock,
    DeclarationError,
    Duration,
    Identity,
    InputError,
    NotData,
    read_identity,
    refuse_options,
    shorten,
    suggest,
    to_text,
)
from surefoot.journal import Journal, Lease, TaskRecord, Thread, open_journal
from surefoot.sessions import (
    APPROVAL_EXPIRES,
    LOCK_TIMEOUT,
    OF_A_GUARD,
    Listener,
    Session,
    SessionOpener,
    Setup,
    check_owner,
    check_tenant,
    checked_id,
    checked_options,
)
from surefoot.tools import (
    Hook,
    PassedArguments,
    Tool,
    blocking,
    drive,
    offload,
    register,
    same_call,
)

from .guarded import Guarded, show_what_waits
from .outcomes import CallOutcome, CallResult, as_result
from .proposal import Conversation, Proposal, ProposedCall

Context = Identity | dict[str, Any] | None
S = TypeVar("S", bound=Session)

MAX_GOAL = 2000  # characters that a task's record keeps
_OUTSIDE_A_GRAPH = {"op", "RunnableConfig", "InjectedToolCallId"}


class Guard:
    """Protects calls to `tools` from any code, with no model and no graph.

    Each call passes the gate, and each write is recorded before it is sent. The options mean what
    they do for `build_agent`. A guard's threads are marked with its `name`.
    """

    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        name: str = "guard",
        database: str | os.PathLike[str] | Journal | None = None,
        policy: Hook | None = None,
        trusted: Collection[str] = (),
        identify: Callable[[Identity], Any] | None = None,
        approver_scope: str | None = None,
        separate_approver: bool = False,
        approval_expires: Duration = APPROVAL_EXPIRES,
        bare_answers: bool = False,
        lock_timeout: Duration = LOCK_TIMEOUT,
        on_event: Listener | None = None,
        on_wait: Listener | None = None,
        clock: Clock | None = None,
        **unknown: Any,
    ) -> None:
        refuse_options("Guard", unknown, Guard.__init__.__kwdefaults__ or ())
        declared = {name: tool for name, tool in register(tools).items() if not tool.compensates}
        for tool in declared.values():
            if tool.built_in or tool.needs_store:
                raise DeclarationError(f"{tool.name} works only in an agent. Use build_agent().")
        self.setup = Setup(
            name=checked_id("name", name),
            rules=OF_A_GUARD,
            tools=declared,
            **checked_options(
                policy=policy,
                trusted=trusted,
                identify=identify,
                approver_scope=approver_scope,
                separate_approver=separate_approver,
                approval_expires=approval_expires,
                bare_answers=bare_answers,
                lock_timeout=lock_timeout,
                on_event=on_event,
                on_wait=on_wait,
                clock=clock,
            ),
            journal=open_journal(database),  # last, so that a wrong option leaves no file behind
        )

    def with_database(self, database: str | os.PathLike[str]) -> Self:
        """The same guard on another database."""
        moved = copy(self)
        moved.setup = replace(self.setup, journal=open_journal(database))
        return moved

    def call(
        self,
        tool: Tool | str,
        args: Mapping[str, Any],
        *,
        thread_id: str,
        call_id: str,
        context: Context = None,
    ) -> CallResult:
        """Make one call, for the user in `context`.

        Within its thread, `call_id` names one operation for ever. After a crash, a timeout or a
        person's answer, make the same call again: a write that has landed is never sent twice.
        """
        return drive(self.acall(tool, args, thread_id=thread_id, call_id=call_id, context=context))

    async def acall(
        self,
        tool: Tool | str,
        args: Mapping[str, Any],
        *,
        thread_id: str,
        call_id: str,
        context: Context = None,
    ) -> CallResult:
        """`call`, for async code."""
        caller, call_id = read_identity(context), checked_id("call_id", call_id)
        call = self._proposed(tool.name if isinstance(tool, Tool) else tool, args, call_id, caller)

        def take_up(session: Session) -> ProposedCall:
            task = session.lease.find_task(call_id)
            first = self._as_first_made(session, call, task)
            asked = {"tool": first.name, "args": first.args}
            goal = f"{first.name} {to_text(first.args)}"
            begin_task(session, task, call_id, session.caller, goal, asked)
            if not blocking():  # what an async hook asks of `op.task` cannot be read when it asks
                session.lease.load_task(call_id)
            return first

        begin = partial(offload, take_up)
        make = partial(Session, self.setup, caller=caller)
        session, outcome = await guard_call(self.setup, thread_id, caller, begin, make)
        return as_result(session, outcome)

    def _proposed(
        self, name: str, args: Any, call_id: str, caller: Identity | None
    ) -> ProposedCall:
        tools = self.setup.tools
        if not isinstance(name, str) or name not in tools:
            raise InputError(f"The guard has no tool {name!r}. {suggest(str(name), tools)}")
        if not isinstance(args, Mapping):
            raise InputError(f"The arguments are a {type(args).__name__}. Pass a dict of them.")
        if needed := set(tools[name].hidden.values()) - _OUTSIDE_A_GRAPH:
            raise InputError(
                f"{name} takes {min(needed)}, which only a graph has. Use GuardMiddleware."
            )
        try:
            given = PassedArguments(args).for_tool(tools[name], caller.secrets if caller else ())
        except NotData as problem:
            raise InputError(f"{name}: {problem}.") from None
        return ProposedCall(f"call:{call_id}", name, given, Conversation(), call_id)

    def _as_first_made(
        self, session: Session, call: ProposedCall, task: TaskRecord | None
    ) -> ProposedCall:
        """The call as it was first spelled. Raises if its id is that of another."""
        lease, caller, call_id = session.lease, session.caller, call.id
        lease.load(call.subject)
        write, asked = lease.write_for(call.subject), lease.questions_about(call.subject)
        # Anyone in the tenant may go on with a call that has been asked about or sent.
        if task and caller and caller.user != task.identity["user"] and not (asked or write):
            raise AccessDenied(f"The call_id {call_id!r} is another user's. Use one of your own.")
        if task:
            name, args = task.inputs["tool"], task.inputs["args"]
        elif asked:  # pruning keeps only the decisions and the writes
            name, args = asked[-1].action["name"], asked[-1].action["args"]
        elif write:
            name, args = write.tool, write.args
        else:
            return call
        # A tool that is no longer declared may be this one under an earlier name.
        tool = self.setup.tools[call.name]
        same_tool = self.setup.tools.get(name, tool) is tool
        if not (same_tool and same_call(tool.arguments, args, call.args)):
            raise InputError(
                f"The call_id {call_id!r} of this thread stands for {name} with "
                f"{shorten(to_text(args), 200)}. Give another call its own call_id."
            )
        sent_as = write.tool if write and write.state != "not_sent" else call.name
        return replace(call, name=sent_as, args=args)

    def settle(self, thread_id: str) -> Thread:
        """Do a sweep's work on one thread: reconcile writes, expire approvals, finish cancels."""
        return drive(self._settle(thread_id))

    async def _settle(self, thread_id: str) -> Thread:
        make = partial(Session, self.setup, caller=None)
        async with SessionOpener(self.setup, thread_id, None, make) as session:
            check_owner(self.setup, session.lease.thread)
            guarded = Guarded(session, Conversation())
            await guarded.settle_others()
            await guarded.end_cancelled()
            show_what_waits(session)
        return session.lease.thread


def begin_task(
    session: Session,
    stored: TaskRecord | None,
    task_id: str,
    sender: Identity | None,
    goal: str,
    inputs: dict[str, Any],
) -> None:
    """Take up the task that a call belongs to. If it is new, `sender` is its requester."""
    lease, identity = session.lease, sender or Identity()
    check_tenant(lease.thread, sender)
    if not (stored or sender) and lease.thread.tenant:
        raise AccessDenied("This thread is a tenant's, so a new call needs context=Identity(...).")
    task = stored or TaskRecord(
        thread_id=session.thread_id,
        id=task_id,
        goal=goal[:MAX_GOAL],
        identity=identity.record(),
        requesters=[identity.user],
        inputs=inputs,
        scope=None,
        undoes=None,
        credentials=sorted(identity.credential_names),
        started_at=session.now,
        first_step=lease.thread.steps,
    )
    lease.set_task(task)


async def guard_call(
    setup: Setup,
    thread_id: str,
    caller: Identity | None,
    begin: Callable[[S], Awaitable[ProposedCall]],
    make: Callable[[Lease], S],
) -> tuple[S, CallOutcome]:
    """Lock the thread, and take the call that `begin` gives through. A read runs unlocked."""
    thread_id = checked_id("thread_id", thread_id)
    locked = partial(SessionOpener, setup, thread_id, caller, make, creates=True, queues=True)
    async with locked() as session:
        check_owner(setup, session.lease.thread)
        call = await begin(session)
        await session.act_for_requester()
        guarded = Guarded(session, call.conversation)
        outcome = await guarded.call(call)
        show_what_waits(session)
    if isinstance(outcome, Proposal):
        outcome = await guarded.read(outcome)
        await guarded.end_read(outcome, locked)
    return session, outcome
