"""Checking what a caller sends, before anything is stored."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NotRequired
from uuid import NAMESPACE_OID, uuid5

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.runnables import RunnableConfig
from typing_extensions import TypedDict

from surefoot.context import HIDDEN_ID, is_note, new_id
from surefoot.core import (
    MAX_TEXT,
    Identity,
    InputError,
    NotData,
    shorten,
    storable,
    suggest,
    to_data,
    to_text,
)
from surefoot.journal import Scope
from surefoot.sessions import checked_id
from surefoot.tools import Tool

from .configs import configurable_of, is_of_a_node

_EXAMPLE = '{"messages": [("user", "Draft a refund for A123")]}'


class Input(TypedDict):
    """A request. `inputs` is data for the checks, and `scope` the writes that it authorises."""

    messages: list[AnyMessage]
    inputs: NotRequired[dict[str, Any]]
    scope: NotRequired[dict[str, dict[str, Any]]]


def read_thread_id(config: RunnableConfig) -> str:
    if is_of_a_node(config):
        raise InputError(
            "This is the config of another graph's node. Pass one that names only the agent's "
            'thread, such as {"configurable": {"thread_id": "ticket-42/refunds"}}.'
        )
    thread_id = configurable_of(config).get("thread_id")
    if thread_id is None or not str(thread_id).strip():
        raise InputError(
            "Every run needs a thread_id, which is how it is found again after a pause or a crash. "
            'Pass config={"configurable": {"thread_id": "ticket-42"}}.'
        )
    return checked_id("thread_id", thread_id)


def read_input(
    given: Any, tools: Mapping[str, Tool], run_id: Any, caller: Identity | None
) -> Input:
    if not isinstance(given, Mapping):
        raise InputError(f"The input is a {type(given).__name__}. Send a dict, such as {_EXAMPLE}.")
    for key in given.keys() - Input.__annotations__.keys():
        if key in ("status", "reason", "usage", "operations", "evidence", "progress"):
            raise InputError(f"{key!r} is set by the harness alone. Send only the new messages.")
        raise InputError(
            f"The input has no field {key!r}. {suggest(key, Input.__annotations__)} "
            'Data for the checks goes under "inputs".'
        )
    caller = caller or Identity()
    request = Input(messages=read_messages(given.get("messages"), run_id, caller.certain_secrets))
    if not any(isinstance(message, HumanMessage) for message in request["messages"]):
        raise InputError(f"The input has no message from the user. Send one, such as {_EXAMPLE}.")
    if (inputs := given.get("inputs")) is not None:
        if not isinstance(inputs, dict):
            raise InputError('"inputs" must be a dict of JSON data, of up to 16 MiB.')
        request["inputs"] = read_data('"inputs"', inputs, caller.secrets)
    if given.get("scope") is not None:
        request["scope"] = _read_scope(given["scope"], tools)
    return request


def without_made_up_results(messages: list[BaseMessage]) -> Iterator[BaseMessage]:
    """Only the harness gives results for its thread's calls. History from elsewhere brings its own.

    Agent Chat UI makes one up whenever the user types while a call has none.
    """
    brought: set[str | None] = set()
    for message in messages:
        if isinstance(message, AIMessage):
            brought.update(call["id"] for call in message.tool_calls)
        is_made_up = isinstance(message, ToolMessage) and (
            message.tool_call_id not in brought or str(message.id).startswith(HIDDEN_ID)
        )
        if not is_made_up:
            yield message


def read_data(label: str, value: Any, secrets: Collection[str] = ()) -> Any:
    try:
        return to_data(value, secrets)
    except NotData as problem:
        raise InputError(f"{label} cannot be stored as JSON data: {problem}.") from None


def as_messages(given: Any) -> list[BaseMessage]:
    listed = given if isinstance(given, list) else [] if given is None else [given]
    try:
        if all(issubclass(kind, BaseMessage) for kind in set(map(type, listed))):
            return list(listed)  # a host's whole history, which is slow to convert one by one
        return convert_to_messages(listed)
    except Exception as error:
        problem = shorten(str(error).splitlines()[0], 300)
        raise InputError(f"A message cannot be read: {problem} Send {_EXAMPLE}.") from None


def is_blank(message: BaseMessage) -> bool:
    return not (message.content and to_text(message.content).strip())


def read_messages(given: Any, run_id: Any = None, secrets: Collection[str] = ()) -> list[Any]:
    """Standard messages with ids. A server's retry of one run gives them the same ids again.

    Notes are left out, since only the harness writes them. A history may bring them back.
    """
    messages = [message for message in as_messages(given) if not is_note(message)]
    stamped = [
        _stamped(message, f"{run_id} {n}" if run_id else None, secrets)
        for n, message in enumerate(messages)
    ]
    if len({message.id for message in stamped}) < len(stamped):
        raise InputError("Two messages have the same id. Give each its own, or none.")
    return stamped


def _stamped(message: BaseMessage, seed: str | None, secrets: Collection[str]) -> BaseMessage:
    if isinstance(message, RemoveMessage):
        raise InputError("The stored transcript is never cut. Start a new thread instead.")
    if len(text := to_text(message.content)) > MAX_TEXT:
        raise InputError(f"A message has over {MAX_TEXT:,} characters. Serve it through a tool.")
    if message.id and ("\0" in message.id or storable(message.id) != message.id):
        raise InputError("A message's id must be valid text, with no NUL.")
    if isinstance(message, HumanMessage) and is_blank(message):
        raise InputError("A message from the user is empty. To go on without one, pass None.")
    made = uuid5(NAMESPACE_OID, storable(f"{seed} {text}")).hex if seed else new_id()
    fields = {name: read_data(f"A message's {name}", value, secrets) for name, value in message}
    return message.model_copy(update={**fields, "id": message.id or made})


def _read_scope(given: Any, tools: Mapping[str, Tool]) -> Scope:
    if isinstance(given, list | tuple | set) and all(isinstance(name, str) for name in given):
        given = {name: {} for name in given}
    if not isinstance(given, Mapping) or not all(isinstance(v, Mapping) for v in given.values()):
        raise InputError(
            '"scope" maps each write that the request authorises to its allowed arguments, '
            'such as {"create_refund_draft": {"order_id": "A123"}}.'
        )
    scope: Scope = {}
    for name, limits in given.items():
        if name not in tools:
            raise InputError(f"The scope names no tool: {name!r}. {suggest(name, tools)}")
        known = tools[name].arguments.names
        for argument in limits.keys() - known:
            raise InputError(f"{name} has no argument {argument!r}. {suggest(argument, known)}")
        values = read_data('"scope"', limits)
        scope[name] = {k: v if isinstance(v, list) else [v] for k, v in values.items()}
    return scope
