"""Putting a request's messages in the form that its provider accepts.

What becomes of a message depends only on it and on those before it. So a request that extends the
one before still does so afterwards.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from surefoot.context import attachment_kind, attachments_in

from .answers import as_sent
from .providers import LABELS, Provider

_NO_REPLY = "(no reply yet)"
_NO_MESSAGE = "[harness] Go on."


def in_form(messages: list[BaseMessage], provider: Provider) -> list[BaseMessage]:
    if not all(isinstance(message.content, str) for message in messages):
        messages = [_readable(message, provider) for message in messages]
        messages = list(_with_attachments_after_results(messages, provider.takes_in_results))
    if provider.alternates or provider.starts_with_user:
        messages = list(_in_turns(messages, provider.alternates))
    return messages


def keeping(kinds: Collection[str], message: BaseMessage, why: str) -> BaseMessage:
    """`message` with words in place of its other attachments."""
    if all(attachment_kind(block) in kinds for block in attachments_in(message)):
        return message

    def shown(block: Any) -> Any:
        kind = attachment_kind(block)
        return block if not kind or kind in kinds else _text(f"[An attached {kind} {why}.]")

    return message.model_copy(update={"content": list(map(shown, message.content))})


def as_plain_reply(reply: AIMessage) -> AIMessage:
    """Its text and calls, which any provider takes."""
    return AIMessage(str(reply.text), id=reply.id, tool_calls=reply.tool_calls)


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def _readable(message: BaseMessage, provider: Provider) -> BaseMessage:
    if isinstance(message.content, str):
        return message
    if not isinstance(message, AIMessage):
        if attachments_in(message):
            blocks = [_converted(block, provider) for block in message.content]
            message = message.model_copy(update={"content": blocks})
        return keeping(provider.takes, message, "is left out, since you cannot read it")
    sender = message.response_metadata.get("model_provider")
    is_foreign = provider.labels and sender in LABELS and sender not in provider.labels
    return as_plain_reply(message) if is_foreign else as_sent(message)


def _converted(block: Any, provider: Provider) -> Any:
    """Each client passes on its own provider's blocks, and converts only LangChain's standard."""
    if not (provider.labels and attachment_kind(block)):
        return block
    if _owner(block) not in (None, *provider.labels):
        with suppress(KeyError, TypeError):  # it is malformed, and will be refused
            block = HumanMessage([block]).content_blocks[0]
    if block.get("type") in provider.as_urls and block.keys() & {"url", "base64"}:
        url = block.get("url") or f"data:{block.get('mime_type')};base64,{block.get('base64')}"
        if block["type"] == "image":
            return {"type": "image_url", "image_url": {"url": url}}
        return {"type": "document_url", "document_url": url}
    return block


def _owner(block: dict[str, Any]) -> str | None:
    """The label of the provider in whose own form an attachment is."""
    if "type" not in block:
        return "bedrock"
    if "source" in block:
        return "anthropic"
    return "google_genai" if block["type"] == "media" else None


def _with_attachments_after_results(
    messages: list[BaseMessage], in_results: Collection[str]
) -> Iterator[BaseMessage]:
    """Nothing may come between the results of one reply, so their attachments follow them all."""
    for are_results, run in groupby(messages, lambda each: isinstance(each, ToolMessage)):
        if not are_results:
            yield from run
            continue
        moved: list[Any] = []
        for number, result in enumerate(run, 1):
            if blocks := [
                b for b in attachments_in(result) if attachment_kind(b) not in in_results
            ]:
                origin = f"result {number} above ({result.name})"
                moved += [_text(f"[harness] From {origin}, and not from the user:"), *blocks]
            yield keeping(in_results, result, "follows the results")
        if moved:
            yield HumanMessage(moved)


def _in_turns(messages: list[BaseMessage], alternates: bool) -> Iterator[BaseMessage]:
    """Turns are added, since to merge two would change a message that has been sent."""
    before = "system"
    for message in messages:
        if message.type == "ai" and (before == "system" or (alternates and before == "ai")):
            yield HumanMessage(_NO_MESSAGE)
        elif alternates and message.type == "human" and before in ("human", "tool"):
            yield AIMessage(_NO_REPLY)
        yield message
        before = message.type
