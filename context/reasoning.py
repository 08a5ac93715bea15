"""Reasoning that a provider has signed, and takes back only behind the request that it answered.

Claude refuses a thinking block if the system prompt, the tools or any message before it has
changed. Reasoning that is not bound in this way stays, since some providers refuse a call without.
"""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

# Where gateways keep blocks of reasoning beside a reply's text: OpenRouter, and LiteLLM.
REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")

_KINDS = ("thinking", "reasoning", "reasoning_content")
_SEALS = ("signature", "redacted_content")


def is_signed(block: Any) -> bool:
    """In Anthropic's form, Bedrock's or OpenRouter's, or in LangChain's standard form."""
    if not isinstance(block, dict):
        return False
    kind = block.get("type")
    if kind == "non_standard":
        return is_signed(block.get("value"))
    if str(block.get("format")).startswith("anthropic"):
        return True
    if kind not in _KINDS:
        return kind == "redacted_thinking"
    parts = (block, block.get("extras"), block.get("reasoning_content"))
    return any(part.get(seal) for part in parts if isinstance(part, dict) for seal in _SEALS)


def signed_reasoning(message: BaseMessage) -> list[Any]:
    if not isinstance(message, AIMessage):
        return []
    places = message.content, *map(message.additional_kwargs.get, REASONING_BLOCKS)
    return [block for place in places for block in _signed_in(place)]


def without_signed_reasoning(reply: BaseMessage) -> BaseMessage:
    content, extras = reply.content, reply.additional_kwargs
    if not isinstance(content, str):
        content = [block for block in content if not is_signed(block)]
    signed = [name for name in REASONING_BLOCKS if _signed_in(extras.get(name))]
    rest = {name: value for name, value in extras.items() if name not in signed}
    return reply.model_copy(update={"content": content, "additional_kwargs": rest})


def _signed_in(blocks: Any) -> list[Any]:
    return list(filter(is_signed, blocks)) if isinstance(blocks, list) else []
