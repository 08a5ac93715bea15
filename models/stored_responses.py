"""OpenAI's `previous_response_id`, with which the server supplies the earlier messages itself.

It supplies all that it was ever sent, so the id holds only until a compaction or another change.
"""

from langchain_core.messages import AIMessage, BaseMessage

from surefoot.core import digest

_FOLLOWS = "follows_messages"


def note_request(reply: AIMessage, messages: list[BaseMessage]) -> None:
    reply.response_metadata[_FOLLOWS] = _digest(messages)


def without_stale_ids(messages: list[BaseMessage]) -> list[BaseMessage]:
    """With no response's id in them, the client sends the messages in full."""
    stored = [at for at, message in enumerate(messages) if _is_stored(message)]
    if not stored:
        return messages
    if messages[stored[-1]].response_metadata.get(_FOLLOWS) == _digest(messages[: stored[-1]]):
        return messages
    return [_without_id(message) if _is_stored(message) else message for message in messages]


def _is_stored(message: BaseMessage) -> bool:
    return str(message.response_metadata.get("id")).startswith("resp_")


def _without_id(reply: BaseMessage) -> BaseMessage:
    return reply.model_copy(update={"response_metadata": reply.response_metadata | {"id": None}})


def _digest(messages: list[BaseMessage]) -> str:
    return digest([(m.type, m.content, getattr(m, "tool_calls", None)) for m in messages])
