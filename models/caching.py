"""Asking for a prompt to be cached, where a provider caches only what is marked."""

from copy import deepcopy
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage

from .providers import Provider

_MARK = {"cache_control": {"type": "ephemeral"}}
# LiteLLM puts marks at these places, in the form of whichever provider it calls.
_POINTS = {
    "cache_control_injection_points": [
        {"location": "message", "role": "system"},
        {"location": "message", "index": -1},
    ]
}


def with_cache_marks(
    messages: list[BaseMessage], options: dict[str, Any], chat: Any, provider: Provider
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """The option marks the end of the request. A setting of the user's own is left as it is."""
    body = options.get("extra_body") or getattr(chat, "extra_body", None) or {}
    given = {*options, *body, *(getattr(chat, "model_kwargs", None) or {})}
    if not given.isdisjoint(_MARK | _POINTS):
        return messages, options
    if "litellm" in provider.labels:
        return messages, options | deepcopy(_POINTS)
    if "openai" in provider.labels:
        return messages, options | {"extra_body": body | _MARK}
    # The tools and instructions outlast a compaction, and other threads share them. Bedrock's
    # client marks them by itself.
    if "anthropic" in provider.labels and isinstance(messages[0], SystemMessage):
        marked = SystemMessage([{"type": "text", "text": messages[0].text, **_MARK}])
        messages = [marked, *messages[1:]]
    return messages, options | _MARK
