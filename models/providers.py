"""What is particular to each provider, as data. No provider's package is imported."""

import re
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Provider:
    labels: tuple[str, ...] = ()  # what LangChain calls it in a reply. Empty if we do not know it
    prices: str | None = None  # its id in `genai-prices`, if it has its own for others' models
    most_tools: int | None = None
    takes: tuple[str, ...] = ("image", "file", "audio", "video")  # kinds of attachment
    takes_in_results: tuple[str, ...] = ("image", "file", "audio", "video")
    as_urls: tuple[str, ...] = ()  # kinds that its client does not convert
    starts_with_user: bool = False
    alternates: bool = False  # the user speaks only after the model, and never after a result
    simple_schemas: bool = False
    cache_marks: bool = False  # it caches only what a request marks
    streams_usage_changes: bool = False  # where others give a total, or running totals
    restates_calls: bool = False  # its stream ends with all the calls again, whole and unindexed
    no_retries: int = 0  # the `max_retries` that means a single try
    options: dict[str, Any] = field(default_factory=dict)  # that turn its SDK's retries off
    binds_tools_as_given: bool = False  # its `bind_tools` would refuse them, or lose their parts
    routes: bool = False  # the name that is asked for does not say which model answers


_CHAT_COMPLETIONS = Provider(labels=("openai", "deepseek"), most_tools=128, takes_in_results=())
_CLAUDE = Provider(labels=("anthropic",), takes=("image", "file"), cache_marks=True)
_BEDROCK = Provider(labels=("bedrock_converse", "bedrock"), prices="aws", starts_with_user=True)

# By the name of the client's class, or else of its nearest base.
_BY_CLIENT = {
    "AzureChatOpenAI": replace(_CHAT_COMPLETIONS, routes=True),
    "BaseChatOpenAI": _CHAT_COMPLETIONS,
    "ChatAnthropic": _CLAUDE,
    "ChatAnthropicBedrock": replace(_CLAUDE, prices="aws"),
    "ChatBedrock": _BEDROCK,
    "ChatBedrockConverse": _BEDROCK,
    "ChatCohere": Provider(
        labels=("cohere",),
        takes=("image",),
        takes_in_results=(),
        as_urls=("image",),
        restates_calls=True,
        options={"request_options": {"max_retries": 0}},
        binds_tools_as_given=True,
    ),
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
    "ChatLiteLLM": replace(
        _CHAT_COMPLETIONS,
        labels=("litellm",),
        no_retries=1,
        options={"max_retries": 0, "num_retries": 0},
    ),
    "ChatMistralAI": replace(
        _CHAT_COMPLETIONS, labels=("mistralai",), alternates=True, as_urls=("file",)
    ),
    "ChatOllama": Provider(labels=("ollama",), prices="ollama", takes=("image",)),
    "ChatOpenRouter": replace(
        _CHAT_COMPLETIONS,
        labels=("openrouter",),
        prices="openrouter",
        options={"retries": None},
        routes=True,
    ),
}

# What goes with a model wherever it is served: labels, a pattern for its name, and the change.
_BY_MODEL: list[tuple[str, str, dict[str, Any]]] = [
    (
        "openai openrouter litellm",
        r"gemma|(mi[sx]|dev|code|magi|mini|pix)s?tral",
        {"alternates": True},
    ),
    ("openai openrouter", r"^~?anthropic/claude", {"cache_marks": True}),
    ("litellm", r"claude", {"cache_marks": True}),
    ("litellm", r"^openrouter/", {"labels": ("litellm", "openrouter")}),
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
    for labels, pattern, changes in _BY_MODEL:
        applies = any(label in provider.labels for label in labels.split())
        if applies and re.search(pattern, (model_name or "").lower()):
            provider = replace(provider, **changes)
    profile = getattr(chat, "profile", None) or {}
    readable = (kind for kind in provider.takes if profile.get(f"{kind}_inputs") is not False)
    return replace(provider, takes=tuple(readable))


def identify(chat: Any, options: dict[str, Any]) -> tuple[str | None, str | None]:
    """LangChain's name for the provider, and the model's name."""
    params = chat._get_ls_params() if hasattr(chat, "_get_ls_params") else {}
    names = options.get("model"), params.get("ls_model_name"), getattr(chat, "model", None)
    name = next((n for n in names if n and isinstance(n, str)), None)
    # To LiteLLM's router the name is an alias, which mostly stands for one model.
    is_litellm = params.get("ls_provider") == "litellm"
    registry = getattr(getattr(chat, "router", None), "registry", None) if is_litellm else None
    deployments = registry().deployments(name) if registry else None
    served = {each["litellm_params"]["model"] for each in deployments or ()}
    return params.get("ls_provider"), served.pop() if len(served) == 1 else name
