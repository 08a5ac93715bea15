"""How one step is shown to the model: whole if it fits, else as a preview. Calls stay paired."""

from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from surefoot.core import count_tokens, first_tokens, last_tokens, to_text

from ..transcript import Step

_PER_MESSAGE = 5
_PER_CALL = 15
_PER_ATTACHMENT = 800
_SMALLEST_PREVIEW = 40


class View(NamedTuple):
    messages: list[BaseMessage]
    tokens: int
    clipped: bool = False


def _content_tokens(message: BaseMessage) -> int:
    if isinstance(message.content, str):
        return count_tokens(message.content)
    return sum(map(_block_tokens, message.content))


def _block_tokens(block: str | dict[str, Any]) -> int:
    attached = isinstance(block, dict) and block.get("type") in (
        "image",
        "image_url",
        "audio",
        "file",
    )
    return _PER_ATTACHMENT if attached else count_tokens(to_text(block))


def _parts(message: BaseMessage) -> list[int]:
    """The size of each part of a message that can be clipped by itself."""
    sizes = [_content_tokens(message)]
    if isinstance(message, AIMessage):
        sizes += [count_tokens(to_text(call["args"])) for call in message.tool_calls]
        if reasoning := message.additional_kwargs.get("reasoning_content"):
            sizes.append(count_tokens(str(reasoning)))
    return sizes


def _overhead(step: Step) -> int:
    names = sum(count_tokens(call["name"]) for call in step.calls)
    return _PER_MESSAGE + (_PER_MESSAGE + _PER_CALL) * len(step.calls) + names


def _size(step: Step, messages: list[BaseMessage]) -> int:
    return _overhead(step) + sum(sum(_parts(message)) for message in messages)


def _result_for(step: Step, call: ToolCall) -> ToolMessage:
    # Only history that was brought in from elsewhere can lack a result.
    return step.results.get(call["id"]) or ToolMessage(
        "No result was recorded for this call.", tool_call_id=call["id"], status="error"
    )


def whole(step: Step) -> View:
    if (known := step.derived.get("whole")) is None:
        head = step.head
        if isinstance(head, AIMessage) and not head.tool_calls and not head.text.strip():
            head = AIMessage("(empty reply)", id=head.id)  # some providers refuse an empty turn
        elif isinstance(head, AIMessage) and head.invalid_tool_calls:
            head = head.model_copy(update={"invalid_tool_calls": []})
        messages = [head, *(_result_for(step, call) for call in step.calls)]
        known = step.derived["whole"] = View(messages, _size(step, messages))
    return known


def view(step: Step, limit: int) -> View:
    """The step within `limit` tokens, unless it has too many calls for that."""
    full = whole(step)
    if full.tokens <= limit:
        return full
    if (known := step.derived.get(limit)) is None:
        sizes = [size for message in full.messages for size in _parts(message)]
        share = max(_fair_share(sizes, limit - _overhead(step)), _SMALLEST_PREVIEW)
        messages = [_clipped(message, share, step.number) for message in full.messages]
        known = step.derived[limit] = View(messages, _size(step, messages), clipped=True)
    return known


def _fair_share(sizes: list[int], room: int) -> int:
    """The largest size to which the big parts can be cut, leaving the small ones whole."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return room // (len(sizes) - done)
        room -= size
    return max(sizes)


def preview(text: str, limit: int, step: int) -> str:
    if len(text) <= limit * 4 and count_tokens(text) <= limit:
        return text
    marker = f"\n[… cut from {len(text):,} characters; recall(step={step}) has it all …]\n"
    room = max(limit - count_tokens(marker) - 2, 0)
    return first_tokens(text, room * 3 // 4) + marker + last_tokens(text, room // 4)


def _clipped(message: BaseMessage, limit: int, step: int) -> BaseMessage:
    changes: dict[str, Any] = {}
    if _content_tokens(message) > limit:
        changes["content"] = preview(str(message.text), limit, step)
    if isinstance(message, AIMessage):
        changes["tool_calls"] = [_clipped_call(call, limit, step) for call in message.tool_calls]
        if reasoning := message.additional_kwargs.get("reasoning_content"):
            short = preview(str(reasoning), limit, step)
            changes["additional_kwargs"] = {**message.additional_kwargs, "reasoning_content": short}
    return message.model_copy(update=changes)


def _clipped_call(call: ToolCall, limit: int, step: int) -> ToolCall:
    text = to_text(call["args"])
    if count_tokens(text) <= limit:
        return call
    # Two thirds, since quoting it as JSON makes it longer.
    return {**call, "args": {"shortened": preview(text, limit * 2 // 3, step)}}
