"""Putting a streamed reply together strictly. LangChain would turn `{"amount": 12` into 12."""

import json
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolCallChunk, UsageMetadata
from langchain_core.messages.tool import invalid_tool_call, tool_call

from surefoot.context import REASONING_BLOCKS

from .providers import Provider
from .replies import stop_reason

# The blocks of reasoning that a gateway streams in fragments, and where each has its text.
_TEXT_OF = {"reasoning.text": "text", "reasoning.summary": "summary", "thinking": "thinking"}


@dataclass
class _Draft:
    index: int | None
    id: str | None = None
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def args(self) -> dict[str, Any] | None:
        """None unless the pieces are one complete JSON object, or nothing at all."""
        try:
            args = json.loads("".join(self.pieces).strip() or "{}", strict=False)
        except (ValueError, RecursionError):
            return None
        return {} if args is None else args if isinstance(args, dict) else None

    def ends_before(self, piece: ToolCallChunk) -> bool:
        """Some providers give all calls one index or none, and some repeat the name."""
        if not (piece["name"] and self.name):
            return False
        if piece["id"] and self.id and piece["id"] != self.id:
            return True
        finished = self.pieces and self.pieces[-1].rstrip().endswith("}")
        return bool(finished and (piece["args"] or not piece["id"])) and self.args() is not None

    def extend(self, piece: ToolCallChunk) -> None:
        self.id = self.id or piece["id"]
        if piece["name"] != self.name:
            self.name += piece["name"] or ""
        if piece["args"]:
            self.pieces.append(piece["args"])


def _add_fragment(blocks: list[dict[str, Any]], fragment: dict[str, Any]) -> None:
    """LangChain would join every field, and blocks of different kinds that share an index."""
    last, key = blocks[-1] if blocks else {}, _TEXT_OF.get(fragment.get("type", ""))
    is_same = all(last.get(name) == fragment.get(name) for name in ("type", "index"))
    if not (key and is_same) or last.get("signature"):
        blocks.append(dict(fragment))
        return
    before, more = last.get(key) or "", fragment.get(key) or ""
    is_restated = fragment.get("signature") and more == before
    last.update({name: value for name, value in fragment.items() if value})
    last[key] = before if is_restated else before + more


class StreamWatcher(BaseCallbackHandler):
    """Sees the chunks of one model call on their way to the caller."""

    run_inline = True

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._usages: list[UsageMetadata] = []
        self._reasoning: dict[str, list[dict[str, Any]]] = {}

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        """A model with fallbacks starts afresh. (Without this, LangChain would copy the prompt.)"""
        self._drafts, self._by_index, self._usages, self._reasoning = [], {}, [], {}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        message = getattr(chunk, "message", None)
        for piece in getattr(message, "tool_call_chunks", ()):
            draft = self._by_index.get(piece["index"])
            if draft is None or draft.ends_before(piece):
                draft = self._by_index[piece["index"]] = _Draft(piece["index"])
                self._drafts.append(draft)
            draft.extend(piece)
        if (usage := getattr(message, "usage_metadata", None)) and usage["input_tokens"]:
            self._usages.append(usage)
        for name, fragments in getattr(message, "additional_kwargs", {}).items():
            if name in REASONING_BLOCKS and isinstance(fragments, list):
                for fragment in filter(lambda each: isinstance(each, dict), fragments):
                    _add_fragment(self._reasoning.setdefault(name, []), fragment)

    def correct(self, reply: AIMessage, provider: Provider) -> None:
        """Give `reply` its calls, reasoning and usage as they were really sent."""
        reply.additional_kwargs.update(self._reasoning)
        if self._drafts:
            reply.tool_calls, reply.invalid_tool_calls = [], []
        drafts = [d for d in self._drafts if d.index is None or not provider.restates_calls]
        for draft in drafts:
            is_torn = draft is drafts[-1] and not (draft.pieces or stop_reason(reply))
            if is_torn or (args := draft.args()) is None:
                broken = invalid_tool_call(name=draft.name, args="".join(draft.pieces), id=draft.id)
                reply.invalid_tool_calls.append(broken)
            else:
                reply.tool_calls.append(tool_call(name=draft.name, args=args, id=draft.id))
        if len(self._usages) > 1 and not provider.streams_usage_changes:
            reply.usage_metadata = self._usages[-1]  # LangChain has added up running totals
