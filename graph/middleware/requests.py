"""Which request a call belongs to. Each request is one task, which runs for one user."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from hmac import compare_digest
from itertools import takewhile
from operator import is_not
from typing import Any, NamedTuple, TypedDict

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.config import get_config

from surefoot.core import Identity, digest, redact
from surefoot.journal import Journal, seal
from surefoot.sessions import Setup
from surefoot.writes import MAX_GOAL

from ..hosts import host_identity, is_made_up
from .threads import thread_of

REQUEST, UNDER_WAY = "surefoot_request", "surefoot_under_way"
_MADE_BY = "lc_source"  # which LangChain's middleware puts on a summary
_NOT_SAID = {AIMessage, ToolMessage}


class Request(NamedTuple):
    thread_id: str  # the host's, or one that is made up if the host has none
    task_id: str
    message_id: str | None
    sender: Identity | None  # of its credentials, only the names are sure to be real
    text: str | None  # of its message as that stands, or None if a summary has taken its place
    as_sent: str | None = None  # a digest of the text, if the request was noted as it came
    is_added_to: bool = False  # by a message from other middleware, or from `update_state`

    @property
    def goal(self) -> str:
        """The text as the journal keeps it."""
        return redact(self.text or "", (host_identity() or Identity()).certain_secrets)[:MAX_GOAL]


class Note(TypedDict):
    """A request, in the agent's state. The run can be resumed by another before any call is made.

    The seal covers all the rest, since a client may be able to write to the state.
    """

    thread_id: str
    task_id: str
    message_id: str | None
    sender: dict[str, Any] | None
    as_sent: str
    seal: str


_of_the_parent: ContextVar[Callable[[], Request | None]] = ContextVar(
    "surefoot_request", default=lambda: None
)


def nodes_above() -> list[str]:
    """Each as "name:task id". There are none unless the agent runs inside another graph."""
    return str(get_config()["configurable"]["checkpoint_ns"]).split("|")[:-1]


def is_sub_agent() -> bool:
    """Whether another agent's tool runs this one, so that its user is a model."""
    return any(node.startswith("tools:") for node in nodes_above())


def is_the_users(message: BaseMessage) -> bool:
    """A summary, and the task of a sub-agent, look like the user's words but are a model's."""
    return _is_from_a_person(message) and not is_sub_agent()


def _is_from_a_person(message: BaseMessage) -> bool:
    return isinstance(message, HumanMessage) and _MADE_BY not in message.additional_kwargs


def _last_from_a_person(state: Mapping[str, Any]) -> BaseMessage | None:
    # By its class first, since `isinstance` is slow to say no for a pydantic model.
    said = (each for each in reversed(state["messages"]) if type(each) not in _NOT_SAID)
    return next(filter(_is_from_a_person, said), None)


def note_of(setup: Setup, request: Request) -> Note:
    sender = None
    if caller := request.sender:
        sender = caller.record() | {"credentials": dict.fromkeys(caller.credential_names, "-")}
    note = Note(
        thread_id=request.thread_id,
        task_id=request.task_id,
        message_id=request.message_id,
        sender=sender,
        as_sent=digest(request.text),
        seal="",
    )
    return {**note, "seal": seal(setup.journal.database, note)}


def _noted(setup: Setup, state: Mapping[str, Any], thread_id: str | None) -> Request | None:
    """None if the note is not this thread's own, or someone has spoken since its run ended."""
    note, last, messages = _note_in(state), _last_from_a_person(state), state["messages"]
    if note is None or thread_id not in (None, note["thread_id"]):
        return None
    if is_added_to := bool(last and _is_later(last, note, messages)):
        if not state.get(UNDER_WAY):
            return None
        last = next((each for each in messages if each.id == note["message_id"]), None)
    if not compare_digest(seal(setup.journal.database, {**note, "seal": ""}), note["seal"]):
        return None
    sender = Identity(**note["sender"]) if note["sender"] else None
    text = str(last.text) if last else None
    ids = note["thread_id"], note["task_id"], note["message_id"]
    return Request(*ids, sender, text, note["as_sent"], is_added_to)


def _note_in(state: Mapping[str, Any]) -> Note | None:
    note = state.get(REQUEST)
    is_whole = isinstance(note, dict) and note.keys() == Note.__required_keys__
    return note if is_whole else None


def _is_later(said: BaseMessage, note: Note, messages: list[BaseMessage]) -> bool:
    """Whether it follows the request or a summary. Trimming may leave only an earlier message."""
    if said.id == note["message_id"]:
        return False
    return note["message_id"] is None or any(
        each.id == note["message_id"] or _MADE_BY in each.additional_kwargs
        for each in takewhile(partial(is_not, said), messages)
    )


def _finder(setup: Setup, state: Mapping[str, Any]) -> Callable[[], Request | None]:
    if is_sub_agent():
        return _of_the_parent.get()
    return partial(_noted, setup, state, _given_thread())


@contextmanager
def shared_with_sub_agents(setup: Setup, state: Mapping[str, Any]) -> Iterator[None]:
    token = _of_the_parent.set(_finder(setup, state))
    try:
        yield
    finally:
        _of_the_parent.reset(token)


def request_of_a_call(setup: Setup, state: Mapping[str, Any]) -> Request:
    return _finder(setup, state)() or read_request(setup, state, is_new=False)


def read_request(setup: Setup, state: Mapping[str, Any], *, is_new: bool) -> Request:
    """Unless it `is_new`, the caller may be an approver, and says nothing about whose it is."""
    said, caller = list(filter(is_the_users, state["messages"])), host_identity()
    thread_id = _host_thread((said or state["messages"])[:1], caller or Identity())
    if is_sub_agent():
        return Request(thread_id, digest(nodes_above()), None, caller, None)
    message_id, text = (said[-1].id, str(said[-1].text)) if said else (None, None)
    # With no message to go by, a note that cannot be trusted at least stays the same.
    landmark = (not is_new and state.get(REQUEST)) or [each.id for each in state["messages"][-1:]]
    request = Request(thread_id, message_id or digest(landmark), message_id, caller, text)
    task_id, own_thread = request.task_id, thread_of(setup, thread_id)
    if task := setup.journal.task(own_thread, task_id):
        user = caller.user if caller else task.identity["user"]
        if is_new and (user, request.goal) != (task.identity["user"], task.goal):
            task_id = digest(task_id, user, request.goal)  # the id has served another request
    elif is_made_up(message_id) and not nodes_above():
        task_id = _forgotten_task(setup.journal, own_thread, state, request) or task_id
    return request._replace(task_id=task_id)


def _given_thread() -> str | None:
    given = get_config()["configurable"].get("thread_id")
    return None if given is None else str(given)


def _host_thread(first: list[BaseMessage], caller: Identity) -> str:
    made_up = [(message.id, message.content) for message in first], caller.tenant, caller.user
    return digest(*made_up) if (given := _given_thread()) is None else given


def _forgotten_task(
    journal: Journal, thread_id: str, state: Mapping[str, Any], request: Request
) -> str | None:
    """The thread's last task, if the host has lost it and its request has been sent again."""
    thread = journal.thread(thread_id)
    last = journal.task(thread_id, thread.task_id) if thread and thread.task_id else None
    if last is None or last.cancel or _has_moved_on(state, last.id):
        return None
    same_user = request.sender is None or request.sender.user == last.identity["user"]
    return last.id if same_user and last.goal == request.goal else None


def _has_moved_on(state: Mapping[str, Any], task_id: str) -> bool:
    """A checkpoint that lags may have the task's request, but no answer to it or other request."""
    messages, noted = state["messages"], _note_in(state)
    ids = [message.id for message in messages]
    if noted and noted["task_id"] == task_id and noted["message_id"] not in ids:
        return True  # it has been summarised
    request_id = noted["message_id"] if noted and noted["task_id"] == task_id else task_id
    since = messages[ids.index(request_id) :] if request_id in ids else []
    requests = {message.text for message in since if isinstance(message, HumanMessage)}
    answered = any(isinstance(message, AIMessage) and not message.tool_calls for message in since)
    return answered or len(requests) > 1
