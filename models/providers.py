"""What is particular to each provider, as data. No provider's package is imported."""

import re
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Provider:
    labels: tuple[str, ...] = ()  # what LangChain calls it in a reply. Empty if we do not know it
    prices: str | None = None  # its id in `genai-prices`, if it has its own for others' models
    most_tools: int | None = None
    takes: tuple[str, ...] = ("image", "file", "audio", "video")  # kinds of attachment
    takes_in_results: tuple[str, ...] = ("image", "file", "audio", "video")
    files_as_urls: bool = False
    starts_with_user: bool = False
    alternates: bool = False  # the user speaks only after the model, and never after a result
    simple_schemas: bool = False
    cache_marks: bool = False  # it caches only what a request marks
    streams_usage_changes: bool = False  # where others give a total, or running totals
    no_retries: int = 0  # the `max_retries` that means a single try


_CHAT_COMPLETIONS = Provider(labels=("openai", "deepseek"), most_tools=128, takes_in_results=())
_CLAUDE = Provider(labels=("anthropic",), takes=("image", "file"), cache_marks=True)
_BEDROCK = Provider(labels=("bedrock_converse", "bedrock"), prices="aws", starts_with_user=True)

# By the name of the client's class, or else of its nearest base.
_BY_CLIENT = {
    "BaseChatOpenAI": _CHAT_COMPLETIONS,
    "ChatAnthropic": _CLAUDE,
    "ChatAnthropicBedrock": replace(_CLAUDE, prices="aws"),
    "ChatBedrock": _BEDROCK,
    "ChatBedrockConverse": _BEDROCK,
    "ChatDeepSeek": replace(_CHAT_COMPLETIONS, takes=("image",)),
    "ChatGoogleGenerativeAI": Provider(
        labels=("google_genai",),
        most_tools=512,
        starts_with_user=True,
        simple_schemas=True,
        streams_usage_changes=True,
        no_retries=1,
    ),
    "ChatGroq": replace(_CHAT_COMPLETIONS, labels=("groq",), prices="groq", takes=("image",)),
    "ChatMistralAI": replace(
        _CHAT_COMPLETIONS, labels=("mistralai",), alternates=True, files_as_urls=True
    ),
    "ChatOllama": Provider(labels=("ollama",), prices="ollama", takes=("image",)),
}

# What goes with a model wherever it is served: a label, a pattern for its name, and the change.
_BY_MODEL: list[tuple[str, str, dict[str, Any]]] = [
    ("openai", r"gemma|(mi[sx]|dev|code|magi|mini|pix)s?tral", {"alternates": True}),
    ("openai", r"^anthropic/claude", {"cache_marks": True}),
    ("bedrock", r"mistral|llama", {"alternates": True}),
    (
        "bedrock",
        r"amazon\.nova|claude-(?!v2|instant|3-(haiku|sonnet|opus|5-sonnet))",
        {"cache_marks": True},
    ),
]

LABELS = {label for provider in _BY_CLIENT.values() for label in provider.labels}


def provider_of(chat: Any, model_name: str | None) -> Provider:
    known = (_BY_CLIENT.get(kind.__name__) for kind in type(chat).__mro__)
    provider = next(filter(None, known), Provider())
    for label, pattern, changes in _BY_MODEL:
        if label in provider.labels and re.search(pattern, (model_name or "").lower()):
            provider = replace(provider, **changes)
    profile = getattr(chat, "profile", None) or {}
    readable = (kind for kind in provider.takes if profile.get(f"{kind}_inputs") is not False)
    return replace(provider, takes=tuple(readable))
