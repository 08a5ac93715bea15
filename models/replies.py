"""Making sense of a model's reply as providers really send it. Nothing doubtful is repaired."""

import os
import re
import string
from collections.abc import Collection
from itertools import count
from typing import Any

from langchain_core.messages import AIMessage, ToolCall

from surefoot.context import MARK, Transcript, new_id
from surefoot.core import MAX_TEXT, plain_data, shorten, to_text, too_deep

from .answers import answer_in, with_answer_apart

MAX_CALLS = 128
BROKEN_CALL = "the arguments of a call were not one complete JSON object"

_ALPHABET = string.ascii_letters + string.digits
_RAW_CALLS = ("tool_calls", "function_call")  # would be sent back with no result
_STOP_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
# Repeated, since LangChain joins the reasons of a stream that gives one in several chunks.
_COMPLETE = re.compile(
    r"(stop|stop_sequence|end_turn|eos|eos_token|completed?|tool_calls?|tool_use|function_call"
    r"|normal|finished|success)+"
)
_CUT_OFF = re.compile(r"length|max_tokens|max_output_tokens|incomplete|context_window")
_WINDOW_FULL = ("model_context_window_exceeded", "model_length")
_REFUSED = {"content_filter", "refusal", "safety", "sensitive"}
_USABLE_ID = re.compile(r"[!-~]{1,4096}")  # gateways put a thought signature in one
_NUMBERED_ID = re.compile(r"(functions\.[\w-]+:)\d+")
_CALL_MARKUP = re.compile(
    r"<tool_call>|<function( name)?=|<function_calls>|<invoke name=|\[TOOL_CALLS\]"
    r"|<\|python_tag\|>|<[|｜]tool[_▁]call|<[|｜]DSML|<\|channel\|>commentary to="
)
_NAMED = re.compile(r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["']([\w-]+)["']""")
_WITH_ARGUMENTS = re.compile(r"""["'](?:arguments|parameters|args|action_input|input)["']\s*:""")
_AS_CODE = re.compile(r"(?:```\w*\s*)?(?:functions\.)?([\w-]+)\(.*\)\s*(?:```)?", re.DOTALL)


def stop_reason(message: AIMessage) -> str | None:
    """Why the reply ended, in the provider's own word."""
    metadata = message.response_metadata
    if (metadata.get("prompt_feedback") or {}).get("block_reason"):  # Gemini then sends no reply
        return "content_filter"
    if (metadata.get("incomplete_details") or {}).get("reason") == "content_filter":
        return "content_filter"
    return next((str(metadata[key]).lower() for key in _STOP_KEYS if metadata.get(key)), None)


def filled_the_window(message: AIMessage) -> bool:
    """Whether the request left too little room for the reply."""
    return stop_reason(message) in _WINDOW_FULL


def refusal(message: AIMessage) -> str | None:
    blocks = (block for block in message.content if isinstance(block, dict))
    in_blocks = "" if isinstance(message.content, str) else [b.get("refusal") for b in blocks]
    if said := message.additional_kwargs.get("refusal") or next(filter(None, in_blocks), None):
        return shorten(str(said), 500)
    reasons = {stop_reason(message), message.response_metadata.get("normalized_finish_reason")}
    return "The provider's filter stopped it." if reasons & _REFUSED else None


def flaw(message: AIMessage, tool_names: Collection[str]) -> str | None:
    """Why nothing in this reply can be used, in words for the model."""
    reason, text = stop_reason(message) or "stop", answer_in(message)
    if _CUT_OFF.search(reason):
        fewer = (len(message.tool_calls) + len(message.invalid_tool_calls)) // 2
        advice = f"make the same calls {fewer} at a time" if fewer else "keep it shorter"
        return f"your reply was cut off at the output limit, so {advice}"
    if reason == "error":
        return "your reply ended in an error at the provider"
    if message.invalid_tool_calls or reason in ("malformed_function_call", "malformed_tool_use"):
        return BROKEN_CALL
    if not _COMPLETE.fullmatch(reason):
        return f"your reply was stopped before its end ({shorten(reason, 60)})"
    if len(message.tool_calls) > MAX_CALLS:
        return f"a reply can make at most {MAX_CALLS} calls"
    if any(not _within_limits(call["args"]) for call in message.tool_calls):
        return "the arguments of a call were too large or too deeply nested"
    if message.tool_calls:
        return None
    if not text:
        return "your reply was empty"
    if _is_call_in_text(text, tool_names):
        return "you wrote a tool call as text; use the tool-calling interface"
    if reason in ("tool_calls", "tool_use"):
        return "your reply ended in a call that did not arrive"
    return None


def _within_limits(args: Any) -> bool:
    return isinstance(args, dict) and not too_deep(args) and len(to_text(args)) <= MAX_TEXT


def _is_call_in_text(text: str, tool_names: Collection[str]) -> bool:
    if _CALL_MARKUP.search(text):
        return True
    if _WITH_ARGUMENTS.search(text) and any(name in tool_names for name in _NAMED.findall(text)):
        return True
    as_code = _AS_CODE.fullmatch(text)
    return as_code is not None and as_code[1] in tool_names


def new_call_id() -> str:
    # Nine letters and digits is the one form that every provider accepts.
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in os.urandom(9))


def _call_ids(given: list[str | None], transcript: Transcript) -> list[str]:
    """The provider's own, unless one is missing, repeated or not fit to store."""
    ids: list[str] = []

    def is_free(call_id: str) -> bool:
        return call_id not in ids and not transcript.has_call(call_id)

    for call_id in given:
        if call_id and _USABLE_ID.fullmatch(call_id) and is_free(call_id):
            ids.append(call_id)
        elif numbered := _NUMBERED_ID.fullmatch(call_id or ""):  # Kimi reads the tool's name in it
            ids.append(next(filter(is_free, (f"{numbered[1]}{n}" for n in count()))))
        else:
            ids.append(new_call_id())
    return ids


def standardise(message: AIMessage, transcript: Transcript, secrets: Collection[str]) -> AIMessage:
    """The reply as it is stored: every call well formed, and under an id of its own."""
    given = [*message.tool_calls, *message.invalid_tool_calls][:MAX_CALLS]
    ids = _call_ids([plain_data(call["id"], secrets) for call in given], transcript)
    calls = [
        ToolCall(
            name=re.sub(r"[^\w-]", "_", call["name"] or "unnamed", flags=re.ASCII)[:64],
            args=plain_data(call["args"], secrets) if _within_limits(call["args"]) else {},
            id=call_id,
            type="tool_call",
        )
        for call, call_id in zip(given, ids, strict=True)
    ]
    pairs = reversed(list(zip(given, ids, strict=True)))  # a repeated id names its first call
    renamed = {old["id"]: new for old, new in pairs if old["id"]}
    content = _renamed(plain_data(message.content, secrets), renamed)
    extras = {k: v for k, v in message.additional_kwargs.items() if k not in _RAW_CALLS}
    metadata = {
        k: v for k, v in message.response_metadata.items() if k not in (MARK, "token_usage")
    }
    return AIMessage.model_construct(
        content=content if calls else with_answer_apart(content),
        # The id that was streamed is kept, or a client would show the reply twice.
        id=message.id if message.id and message.id not in transcript else new_id(),
        name=message.name,
        tool_calls=calls,
        invalid_tool_calls=[],
        usage_metadata=message.usage_metadata,
        additional_kwargs=_renamed(plain_data(extras, secrets), renamed),
        response_metadata=metadata,
    )


def _renamed(value: Any, ids: dict[str, Any]) -> Any:
    """Providers repeat a call's id in content blocks and beside reasoning signatures."""
    if isinstance(value, dict):
        inner = "call_id" if "call_id" in value else "id"
        return {
            ids.get(k, k): ids.get(v, v) if k == inner and isinstance(v, str) else _renamed(v, ids)
            for k, v in value.items()
        }
    return [_renamed(item, ids) for item in value] if isinstance(value, list) else value


def raw_output(message: AIMessage) -> dict[str, Any]:
    """What the model sent, shortened for the step's event."""
    calls = [
        {"name": call["name"], "args": shorten(to_text(call["args"]), 2000)}
        for call in (*message.tool_calls, *message.invalid_tool_calls)[:MAX_CALLS]
    ]
    output = {"text": shorten(str(message.text), 2000), "calls": calls}
    return {name: value for name, value in output.items() if value}
