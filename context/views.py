"""How one step is shown to the model: whole if it fits, else as a preview. Calls stay paired."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from surefoot.core import count_tokens, first_tokens, last_tokens, to_text

from .attachments import attachment_kind, attachments_in
from .transcript import NOTE_LABEL, Step
from .values import is_fact, text_of, values_of

PER_MESSAGE = 5
_PER_CALL = 15
_PER_ATTACHMENT = 800
_CALLS = ("tool_use", "tool_call", "function_call")  # blocks that repeat a reply's `tool_calls`
_SMALLEST_PREVIEW = 40
SMALLEST_VIEW = _SMALLEST_PREVIEW + PER_MESSAGE
REASONING_FIELDS = ("reasoning_content", "reasoning")  # text that goes back to the provider


class View(NamedTuple):
    messages: list[BaseMessage]
    tokens: int


def _content_tokens(message: BaseMessage) -> int:
    if isinstance(message.content, str):
        return count_tokens(message.content)
    return sum(map(_block_tokens, message.content))


def _block_tokens(block: str | dict[str, Any]) -> int:
    kind = block.get("type") if isinstance(block, dict) else None
    if kind in _CALLS:
        return 0
    return _PER_ATTACHMENT if attachment_kind(block) else count_tokens(to_text(block))


def _reasoning(message: AIMessage) -> dict[str, str]:
    extras = message.additional_kwargs
    return {name: extras[name] for name in REASONING_FIELDS if isinstance(extras.get(name), str)}


def _parts(message: BaseMessage) -> list[int]:
    """The size of each part of a message that can be clipped by itself."""
    sizes = [_content_tokens(message)]
    if isinstance(message, AIMessage):
        sizes += [count_tokens(to_text(call["args"])) for call in message.tool_calls]
        sizes += map(count_tokens, _reasoning(message).values())
    return sizes


def _overhead(message: BaseMessage) -> int:
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    return PER_MESSAGE + sum(_PER_CALL + count_tokens(call["name"]) for call in calls)


def message_tokens(message: BaseMessage) -> int:
    """What a message counts for against the cap."""
    return _overhead(message) + sum(_parts(message))


def _result_for(step: Step, call: ToolCall) -> ToolMessage:
    # Only history that was brought in from elsewhere can lack a result.
    shown = step.placeholders.get(call["id"]) or step.results.get(call["id"])
    return shown or ToolMessage(
        "No result was recorded for this call.", tool_call_id=call["id"], status="error"
    )


def _without_note_label(message: BaseMessage) -> BaseMessage:
    """So that the model cannot take the user's words for a note."""
    text = message.text.replace(NOTE_LABEL, "(harness)")
    attached = attachments_in(message)
    content = [{"type": "text", "text": text}, *attached] if attached else text
    return message.model_copy(update={"content": content})


def whole(step: Step) -> View:
    if (known := step.derived.get("whole")) is None:
        head = step.head
        if isinstance(head, AIMessage) and not head.tool_calls and not head.text.strip():
            # Some providers refuse an empty turn.
            head = AIMessage("(empty reply)", id=head.id, additional_kwargs=_reasoning(head))
        elif isinstance(head, AIMessage) and head.invalid_tool_calls:
            head = head.model_copy(update={"invalid_tool_calls": []})
        elif step.note and head.type == "system":  # few providers take one after the first turn
            head = HumanMessage(head.content, id=head.id, response_metadata=head.response_metadata)
        elif step.kind == "user" and NOTE_LABEL in head.text:
            head = _without_note_label(head)
        messages = [head, *(_result_for(step, call) for call in step.calls)]
        sizes = step.derived["sizes"] = [_parts(message) for message in messages]
        tokens = sum(map(_overhead, messages)) + sum(map(sum, sizes))
        known = step.derived["whole"] = View(messages, tokens)
    return known


def view(step: Step, limit: int, *, whole_head: bool = False) -> View:
    """The step within `limit` tokens, unless it has too many calls for that.

    With `whole_head`, only the results are cut, and the limit is theirs alone.
    """
    full = whole(step)
    if full.tokens <= limit:
        return full
    if (known := step.derived.get("view")) is None or known[0] != (limit, whole_head):
        known = step.derived["view"] = (limit, whole_head), _cut(step, full, limit, whole_head)
    return cast(View, known[1])


def _cut(step: Step, full: View, limit: int, whole_head: bool) -> View:
    first = int(whole_head)
    cut = list(zip(full.messages[first:], step.derived["sizes"][first:], strict=True))
    sizes = [size for _, parts in cut for size in parts]
    room = limit - sum(_overhead(message) for message, _ in cut)
    share = max(fair_share(sizes, room), _SMALLEST_PREVIEW)
    messages = full.messages[:first] + [
        _clipped(message, share, step) if max(parts) > share else message for message, parts in cut
    ]
    return View(messages, sum(map(message_tokens, messages)))


def fair_share(sizes: Sequence[int], room: int) -> int:
    """The largest size to which the big parts can be cut, leaving the small ones whole."""
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > room:
            return room // (len(sizes) - done)
        room -= size
    return max(sizes, default=0)


def _preview(text: str, limit: int, step: int, ids: Sequence[str] = ()) -> str:
    """The start and the end of `text`, and as many as fit of the `ids` that lie between."""
    if len(text) <= limit * 4 and count_tokens(text) <= limit:
        return text
    marker = f"\n[… cut from {len(text):,} characters; recall(step={step}) has it all …]\n"
    room = max(limit - count_tokens(marker) - 4, 0)
    listed = f"[ids in it: {' '.join(ids)} ]" if ids else ""
    if count_tokens(listed) > room * 2 // 3:
        listed = first_tokens(listed, room * 2 // 3 - 3).rpartition(" ")[0] + " …]"
    listed = listed + "\n" if listed.startswith("[ids in it:") else ""
    room -= count_tokens(listed)
    return first_tokens(text, room * 3 // 4) + marker + listed + last_tokens(text, room // 4)


def _clipped(message: BaseMessage, limit: int, step: Step) -> BaseMessage:
    """As plain text, since a reply's blocks would repeat its calls in full."""
    attached = [] if isinstance(message, AIMessage) else attachments_in(message)
    kept = attached[: max(limit - 2 * _SMALLEST_PREVIEW, 0) // _PER_ATTACHMENT]
    text, number = text_of(message), step.number
    values = values_of(step, text if is_fact(message) else "")
    ids = values.ids if values.structured else ()
    if len(kept) < len(attached):
        text += "\n[An attachment that is too large to show.]"
    text = _preview(text, limit - len(kept) * _PER_ATTACHMENT, number, ids)
    blocks = [{"type": "text", "text": text}, *kept] if text else kept
    changes: dict[str, Any] = {"content": blocks if kept else text}
    if isinstance(message, AIMessage):
        changes["tool_calls"] = [_clipped_call(call, limit, number) for call in message.tool_calls]
        short = {name: _preview(text, limit, number) for name, text in _reasoning(message).items()}
        changes["additional_kwargs"] = message.additional_kwargs | short
    return message.model_copy(update=changes)


def _clipped_call(call: ToolCall, limit: int, step: int) -> ToolCall:
    text = to_text(call["args"])
    if count_tokens(text) <= limit:
        return call
    # Half, since quoting it as JSON makes it longer.
    return {**call, "args": {"shortened": _preview(text, limit // 2 - 5, step)}}
