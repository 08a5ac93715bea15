"""Telling an answer from the reasoning and commentary that come as text beside it.

Those are stored as reasoning blocks, so a message's `text` is the answer alone. They go back to the
provider as it sent them.
"""

import re
from typing import Any

from langchain_core.messages import AIMessage
from pydantic import BaseModel, ValidationError

from surefoot.core import from_text, shorten
from surefoot.tools import BadArguments, check_reading

Content = str | list[Any]

_SENT_AS = "sent_as"  # the rest of the text block that it was, or None if it was part of a text
_TAGS = ("think", "thinking", "thought", "reasoning", "seed:think")
_MARKERS = {
    **{f"<{tag}>": f"</{tag}>" for tag in _TAGS},
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
}
_SPANS = (rf"{re.escape(opens)}.*?(?:{re.escape(closes)}|\Z)" for opens, closes in _MARKERS.items())
_TAGGED = re.compile(rf"(?:\s*+(?:{'|'.join(_SPANS)}))+\s*", re.DOTALL)
# A chat template may open the tag itself. An answer that only speaks of the tag sets it off.
_BARE_CLOSE = re.compile(r"""(?<![`'"])(?<!\w )</think>(?![`'"])\s*""")
_FENCED = re.compile(r"```[a-z]*+(.*)```", re.DOTALL)


def with_answer_apart(content: Content) -> Content:
    if isinstance(content, str):
        return _split({"type": "text", "text": content}) if _reasoning_ends(content) else content
    return [part for block in content for part in (_split(block) if _is_text(block) else [block])]


def answer_in(reply: AIMessage) -> str:
    content = with_answer_apart(reply.content)
    if not isinstance(content, str):
        content = reply.model_copy(update={"content": content}).text
    return content.strip()


def as_sent(reply: AIMessage) -> AIMessage:
    """Undoes `with_answer_apart`."""
    if not any(isinstance(block, dict) and _SENT_AS in block for block in reply.content):
        return reply
    blocks: list[Any] = []
    reasoning = ""
    for block in reply.content:
        if isinstance(block, str) or not (reasoning or _SENT_AS in block):
            blocks.append(block)
        elif _SENT_AS not in block:
            blocks.append({**block, "text": reasoning + block.get("text", "")})
            reasoning = ""
        elif block[_SENT_AS] is None:
            reasoning = block["reasoning"]
        else:
            blocks.append({**block[_SENT_AS], "text": block["reasoning"]})
    was_text = len(blocks) == 1 and _is_text(blocks[0]) and len(blocks[0]) == 2
    return reply.model_copy(update={"content": blocks[0]["text"] if was_text else blocks})


def _is_text(block: Any) -> bool:
    is_block = isinstance(block, dict) and block.get("type") == "text"
    return is_block and isinstance(block.get("text"), str)


def _reasoning_ends(text: str) -> int:
    if tagged := _TAGGED.match(text):
        return tagged.end()
    close = _BARE_CLOSE.search(text) if "</think>" in text else None
    return close.end() if close and "<think>" not in text[: close.start()] else 0


def _split(block: dict[str, Any]) -> list[dict[str, Any]]:
    text, rest = block["text"], {key: value for key, value in block.items() if key != "text"}
    if "commentary" in (block.get("phase"), (block.get("extras") or {}).get("phase")):
        return [{"type": "reasoning", "reasoning": text, _SENT_AS: rest}]
    if end := _reasoning_ends(text):
        reasoning = {"type": "reasoning", "reasoning": text[:end], _SENT_AS: None}
        return [reasoning, {**rest, "text": text[end:]}]
    return [block]


def unfence(answer: AIMessage) -> None:
    """Take the code fence off a JSON answer, so that its text can be parsed as it is."""
    if not (fenced := _FENCED.fullmatch(answer.text.strip())):
        return
    texts = [] if isinstance(answer.content, str) else list(filter(_is_text, answer.content))
    if len(texts) == 1 and isinstance(texts[0], dict):
        texts[0]["text"] = fenced[1].strip()
    else:
        answer.content = fenced[1].strip()


def misfit(text: str, schema: type[BaseModel]) -> str | None:
    """Why an answer does not fit `schema`, in words for the model."""
    try:
        check_reading(schema.model_validate_json(text), from_text(text))
    except BadArguments as problem:
        return f"your answer must be JSON that fits the schema: {problem}"
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))} {e['msg']}".strip() for e in error.errors())
        return f"your answer must be JSON that fits the schema: {shorten('; '.join(problems), 500)}"
    return None
