"""Readying a provider's client, so that one call is one request. The caller's own is unchanged."""

from functools import cached_property, partial
from typing import Any

from .in_flight import in_flight
from .providers import Provider
from .raw_replies import Edited, keep_text_arguments, restore_stop_reason

# Ollama cuts a longer prompt without an error, and its own default can be as little as 4,096.
OLLAMA_WINDOW = 32_768


def ready(
    chat: Any, provider: Provider, model: str | None, *, timeout: float, echo_reasoning: bool
) -> Any:
    """A copy of `chat` with its own retries off."""
    fields = getattr(type(chat), "model_fields", ())
    if "openai" in provider.labels:
        from .openai_chat import compatible

        return compatible(chat, timeout=timeout, echo_reasoning=echo_reasoning)
    if "bedrock" in provider.labels:
        events = chat.client.meta.events
        events.register_first("needs-retry.bedrock-runtime", _boto_retry, unique_id="surefoot")
        return chat
    if "ollama" in provider.labels:
        copy = chat.model_copy(update={"num_ctx": chat.num_ctx or OLLAMA_WINDOW})
        for name in filter(partial(hasattr, chat), ("_client", "_async_client")):
            setattr(copy, name, Edited(getattr(chat, name), ["chat"], keep_text_arguments))
        return copy
    if "litellm" in provider.labels:
        sdk = "router" if "router" in fields else "client"
        edited = Edited(getattr(chat, sdk), ["completion", "acompletion"], restore_stop_reason)
        changes = {sdk: edited, "max_retries": provider.no_retries}
        if str(model).startswith("ollama"):
            changes["num_ctx"] = getattr(chat, "num_ctx", None) or OLLAMA_WINDOW
        return chat.model_copy(update=changes)
    # A model with no client of its own is left alone, since a copy would not share its state.
    if "max_retries" not in fields:
        return chat
    adapt: Any = _tried_once
    if "mistralai" in provider.labels:
        from .mistral import counting_cached_tokens

        adapt = counting_cached_tokens
    clients = {n: adapt(getattr(chat, n)) for n in ("client", "async_client") if n in fields}
    copy = chat.model_copy(update={"max_retries": provider.no_retries, **clients})
    for name in list(vars(copy)):
        if isinstance(getattr(type(copy), name, None), cached_property):
            del vars(copy)[name]  # a client that was made with the old setting
    return copy


def _tried_once(client: Any) -> Any:
    """Anthropic's model may hold the SDK's client, and Groq's holds its `chat.completions`."""
    if hasattr(client, "with_options"):
        return client.with_options(max_retries=0)
    root: Any = getattr(client, "_client", None)
    if type(client).__name__.endswith("Completions") and hasattr(root, "with_options"):
        return root.with_options(max_retries=0).chat.completions
    return client


def _boto_retry(**event: Any) -> bool | None:
    """A boto3 client cannot be copied, so this forbids a retry only in the harness's own calls."""
    return False if in_flight.get() else None
