"""`ChatOpenAI`, made to keep what OpenAI-compatible providers add and to accept what they bend."""

import json
import os
from typing import Any

from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI

from surefoot.core import DeclarationError

_REASONING = "reasoning_content"


class CompatibleChat(ChatOpenAI):
    echo_reasoning: bool = True

    def _create_chat_result(self, response: Any, generation_info: Any = None) -> ChatResult:
        if hasattr(response, "model_dump"):
            response = response.model_dump(warnings=False)
        choices = (response.get("choices") or []) if isinstance(response, dict) else []
        for choice in choices:
            choice["message"] = {**(choice.get("message") or {}), "role": "assistant"}
            _arguments_as_text(choice["message"])
        result = super()._create_chat_result(response, generation_info)
        for choice, generation in zip(choices, result.generations, strict=True):
            _keep_reasoning(choice["message"], generation.message)
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: dict[str, Any], default_chunk_class: type, base_generation_info: Any
    ) -> ChatGenerationChunk | None:
        delta = next(iter(chunk.get("choices") or [{}])).get("delta") or {}
        _arguments_as_text(delta)
        converted = super()._convert_chunk_to_generation_chunk(
            chunk, default_chunk_class, base_generation_info
        )
        if converted:
            _keep_reasoning(delta, converted.message)
        return converted

    def _get_request_payload(
        self, input_: Any, *, stop: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, stop=stop, **kwargs)
        if self.echo_reasoning and "messages" in payload:
            originals = self._convert_input(input_).to_messages()
            for original, sent in zip(originals, payload["messages"], strict=False):
                if _REASONING in original.additional_kwargs:
                    sent[_REASONING] = original.additional_kwargs[_REASONING]
        return payload


def _arguments_as_text(message: dict[str, Any]) -> None:
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        if not isinstance(function.setdefault("arguments", None), str | None):
            function["arguments"] = json.dumps(function["arguments"])


def _keep_reasoning(raw: dict[str, Any], message: Any) -> None:
    if isinstance(raw.get(_REASONING), str):
        message.additional_kwargs[_REASONING] = raw[_REASONING]
    if raw.get("refusal"):
        message.additional_kwargs["refusal"] = raw["refusal"]


def by_name(name: str, timeout: float) -> ChatOpenAI:
    if not os.environ.get("OPENAI_API_KEY"):
        raise DeclarationError(
            f"The model {name!r} needs an API key. Set OPENAI_API_KEY (to any value, for a local "
            "server at OPENAI_BASE_URL), or pass a LangChain chat model instead of a name."
        )
    base_url = os.environ.get("OPENAI_BASE_URL") or None
    return ChatOpenAI(model=name, base_url=base_url, timeout=timeout, stream_usage=True)


def compatible(model: ChatOpenAI, *, echo_reasoning: bool) -> CompatibleChat:
    return CompatibleChat.model_construct(
        model.model_fields_set, **vars(model), echo_reasoning=echo_reasoning
    )
