"""`ChatOpenAI`, made to keep what OpenAI-compatible providers add and to accept what they bend."""

import json
from functools import cache
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai.chat_models.base import BaseChatOpenAI

from surefoot.context import REASONING_BLOCKS, REASONING_FIELDS

from .in_flight import in_flight
from .pricing import gateway_bill

_ECHOED = (*REASONING_FIELDS, *REASONING_BLOCKS)
_CALL_EXTRAS = "tool_call_extras"  # by call id; Gemini puts its thought signatures there

Json = dict[str, Any]

if TYPE_CHECKING:
    _Base = BaseChatOpenAI
else:
    _Base = object


class ProviderError(Exception):
    """An error that came in the body of a 200, as gateways send them."""

    def __init__(self, error: Any) -> None:
        super().__init__(error)
        self.code = error.get("code") if isinstance(error, dict) else None


class _Compatible(_Base):
    """A mixin, so that the fields and defaults of the model's own class stand."""

    echo_reasoning: bool

    def _create_chat_result(self, response: Any, generation_info: Any = None) -> ChatResult:
        if hasattr(response, "model_dump"):
            response = response.model_dump(warnings=False)
        if not isinstance(response, dict):
            return super()._create_chat_result(response, generation_info)
        if response.get("error"):
            raise ProviderError(response["error"])
        choice = (response.get("choices") or [{}])[0]
        message = _standard({**(choice.get("message") or {}), "role": "assistant"})
        response = {**response, "choices": [{**choice, "message": message}]}
        result = super()._create_chat_result(_with_usage_read(response), generation_info)
        _keep_extras(message, result.generations[0].message)
        return result

    def _convert_chunk_to_generation_chunk(
        self, chunk: Json, default_chunk_class: type, base_generation_info: Any
    ) -> ChatGenerationChunk | None:
        choice = (chunk.get("choices") or [{}])[0]
        delta = choice["delta"] = _standard(choice.get("delta") or {})
        converted = super()._convert_chunk_to_generation_chunk(
            _with_usage_read(chunk), default_chunk_class, base_generation_info
        )
        if converted:
            _keep_extras(delta, converted.message)
        return converted

    def _get_request_payload(self, input_: Any, *, stop: Any = None, **kwargs: Any) -> Json:
        payload = super()._get_request_payload(input_, stop=stop, **kwargs)
        if self.echo_reasoning and "messages" in payload:
            originals = self._convert_input(input_).to_messages()
            for original, sent in zip(originals, payload["messages"], strict=False):
                if original.additional_kwargs:
                    _echo(original.additional_kwargs, sent)
                if "tool_calls" in sent and "deepseek" in str(payload.get("model")):
                    # While it thinks, it refuses a call that comes back without this field.
                    sent.setdefault("reasoning_content", "")
        return payload


def _standard(message: Json) -> Json:
    """Give each call the fields that LangChain counts on, with its arguments as text."""
    for call in message.get("tool_calls") or ():
        function = call["function"] = {"name": None, "arguments": None} | (
            call.get("function") or {}
        )
        call.setdefault("index", None)
        if not isinstance(function["arguments"], str | None):
            function["arguments"] = json.dumps(function["arguments"])
    return message


def _with_usage_read(response: Json) -> Json:
    """DeepSeek and Kimi report cache hits in fields of their own, and OpenRouter gives its bill."""
    usage = response.get("usage") or {}
    if "is_byok" in usage and (call := in_flight.get()):  # another's "cost" may not be in dollars
        call.bill = gateway_bill(usage)
    if hits := usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens"):
        usage["prompt_tokens_details"] = {"cached_tokens": hits}
    return response


def _keep_extras(raw: Json, message: BaseMessage) -> None:
    extras = message.additional_kwargs
    extras.update({name: raw[name] for name in _ECHOED if isinstance(raw.get(name), str | list)})
    if raw.get("refusal"):
        extras["refusal"] = raw["refusal"]
    for call in raw.get("tool_calls") or ():
        if call.get("extra_content") and call.get("id"):
            extras.setdefault(_CALL_EXTRAS, {})[call["id"]] = call["extra_content"]


def _echo(extras: Json, sent: Json) -> None:
    sent.update(
        {name: extras[name] for name in _ECHOED if isinstance(extras.get(name), str | list)}
    )
    for call in sent.get("tool_calls") or ():
        if content := extras.get(_CALL_EXTRAS, {}).get(call["id"]):
            call["extra_content"] = content


def uses_responses_api(model: Any, options: Json) -> bool:
    """It depends on the model's name and fields, and on whether there are tools."""
    return "messages" not in model._get_request_payload("", **options)


@cache
def _compatible_class(original: type[BaseChatOpenAI]) -> Any:
    """Azure's, DeepSeek's and a user's own subclasses keep their behaviour, and gain ours."""
    if issubclass(original, _Compatible):
        return original
    return type(original.__name__, (_Compatible, original), {"__module__": __name__})


def compatible(model: BaseChatOpenAI, *, timeout: float, echo_reasoning: bool) -> BaseChatOpenAI:
    """A copy with its own retries off, that reports usage and notices a stream that stops short."""
    fields: Json = vars(model) | {"echo_reasoning": echo_reasoning, "max_retries": 0}
    fields |= {
        name: True for name in ("stream_usage", "require_finish_signal") if fields[name] is None
    }
    # Without a timeout of its own, a sync call that was given up on would keep its thread.
    limits: Json = {} if model.request_timeout else {"timeout": timeout}
    for root, client in (("root_client", "client"), ("root_async_client", "async_client")):
        if hasattr(fields[root], "with_options"):
            fields[root] = fields[root].with_options(max_retries=0, **limits)
            fields[client] = fields[root].chat.completions
    kind = _compatible_class(type(model))
    copy: BaseChatOpenAI = kind.model_construct(model.model_fields_set, **fields)
    return copy
