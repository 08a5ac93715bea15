"""What a failed call to a model means. Every client reports the same few things in its own way."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from itertools import chain, islice
from json import JSONDecodeError
from typing import Any

from langchain_core.exceptions import (
    ContextOverflowError,
    ModelRefusalError,
    OutputParserException,
)
from pydantic import ValidationError

from surefoot.tools import is_transient, retry_after, status_code


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_FILTERED = _any_of(
    "due to a content filter being triggered",  # AzureChatOpenAI, in place of the reply
    "your input was flagged for",  # OpenRouter, as a 403
)
_UNPARSED_CALL = _any_of(
    r"(failed to|error|could not|unable to) pars\w+ (the )?tool[ _]call",  # Ollama and others
    "failed to parse input at pos|produced output that does not match the expected",  # llama.cpp
    "tool_use_failed|output_parse_failed|failed to call a function",  # Groq
    "invalid sequence as part of tooluse",  # Bedrock
)
# Only a person can put these right, though they look like a throttle, an overflow or a bad form.
_NEEDS_A_PERSON = _any_of(
    "insufficient_quota",  # OpenAI
    "exceeded_current_quota_error",  # Kimi
    "credit balance is too low",  # Anthropic
    "api key not valid",  # Gemini
    "is less than the `context_window`",  # Groq, of a max_tokens that is too high
)
_THROTTLED = _any_of("throttl|rate[_ ]?limit|too many requests|resource_exhausted")
# Refusals of a request's form that do not come as a 400.
_REFUSED = _any_of(
    "roles must alternate",  # a chat template, as a 500
    "image input is not supported|required for image input",  # llama.cpp and Ollama, as a 500
    "no endpoints found that support image",  # OpenRouter, as a 404
    r"item with id \S+ not found",  # OpenAI's Responses, as a 404
    "did not allow prompt caching",  # Bedrock, as a 403
)
_OVERFLOW = _any_of(
    "context[_ ](length|window|size)|maximum context",  # OpenAI, Mistral, llama.cpp and others
    "too many (input )?tokens|exceed(s|ed)? .{0,40}token|超过.{0,20}(长度|上限)",
    "prompt is too long",  # Anthropic
    "input is too long",  # Bedrock
    "(input|prompt) token count",  # Gemini and GitHub Copilot
    "reduce the length",  # Groq
    "input length",  # Qwen
    "maximum prompt length",  # xAI
    "prompt (exceeds max length|超长)",  # Z.ai
    r"`inputs` tokens \+ `max_new_tokens`",  # Text Generation Inference
)
# An error in the middle of a stream has no status of its own.
_PASSING = _any_of(
    "server[_ ]?error|internal ?(server|error)|unavailable|try again",
    "overloaded|api_error|timeout_error",  # Anthropic
    "modelstreamerror|modeltimeout",  # Bedrock
    "no data received|error was encountered while running the model",  # Ollama
    "no generations found",  # LangChain, of an empty stream
)
_ASKED_WAIT = re.compile(r"(?i)(?:retryDelay\W+|(?:retry|try again) in )(\d+(?:\.\d+)?)s")
# OpenRouter's status in the middle of a stream, as OpenAI's SDK and as its own client give it.
_STATUS_AS_TEXT = re.compile(r"^(\d{3}) |\(code: (\d{3})\)$")
_REPLY_TYPES = ("AIMessage", "AIMessageChunk", "ChatResponse")
_NEVER_CONNECTED = (
    *("ConnectError", "ConnectTimeout", "ConnectTimeoutError"),
    *("ConnectionRefusedError", "EndpointConnectionError"),
)
_MOST_CAUSES = 8


class Cause(Enum):
    PASSING = auto()  # the same request could well succeed in a moment
    OVERFLOW = auto()  # the request is too long
    BAD_REQUEST = auto()  # the provider or its client will not take the request in this form
    BROKEN_CALL = auto()  # the model's mistake, whatever the server's status
    REFUSAL = auto()  # the model or a filter declined
    LASTING = auto()


class CallFailed(Exception):
    """A client's error, in the one form that the retry policy reads."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"{type(error).__name__}: {error}")
        self.error, self.cause, self.status = error, cause_of(error), _status(error)
        self.is_retryable = self.cause is Cause.PASSING
        self.headers = {"retry-after": _asked_wait(error) if self.is_retryable else 0}
        self.others: list[Exception] = []  # of the fallbacks, or of the model before this one

    @property
    def is_free(self) -> bool:
        """A provider bills for a reply that was cut short or not waited for, but not an error."""
        if self.cause is Cause.BROKEN_CALL:
            return False
        unsent = any(type(each).__name__ in _NEVER_CONNECTED for each in _chain(self.error))
        refused = self.cause in (Cause.OVERFLOW, Cause.BAD_REQUEST)
        return unsent or refused or bool(self.status)


def wording_of(error: BaseException) -> str:
    """OpenAI's SDK leaves most of the body out of its text, and a gateway puts the reason there."""
    parts = getattr(error, "code", None), error, getattr(error, "body", None)
    return " ".join(str(part)[:2000] for part in parts if part is not None)


def cause_of(error: BaseException) -> Cause:
    status, text = _status(error), wording_of(error)
    is_filtered = getattr(error, "code", None) == "content_filter" or _FILTERED.search(text)
    if isinstance(error, ModelRefusalError) or is_filtered:
        return Cause.REFUSAL
    if _is_unreadable_reply(error) or _UNPARSED_CALL.search(text):
        return Cause.BROKEN_CALL
    if _NEEDS_A_PERSON.search(text):
        return Cause.LASTING
    # A request over the whole allowance for a minute would never pass, however long it waited.
    if status == 413 or (status == 429 and "Request too large" in text):
        return Cause.OVERFLOW
    if status in (429, 498) or (_THROTTLED.search(text) and (not status or status >= 500)):
        return Cause.PASSING
    if _REFUSED.search(text):
        return Cause.BAD_REQUEST
    if status in (401, 402, 403):
        return Cause.LASTING
    if isinstance(error, ContextOverflowError) or _OVERFLOW.search(text):
        return Cause.OVERFLOW
    if status in (400, 415, 422) or "(validationException)" in text:  # in a stream from Bedrock
        return Cause.BAD_REQUEST
    if status:  # 424 is Bedrock's for a failure inside the model
        return Cause.PASSING if status in (408, 409, 424) or status >= 500 else Cause.LASTING
    is_torn = any(isinstance(each, JSONDecodeError) for each in _chain(error))
    if is_transient(error) or is_torn or _PASSING.search(text):
        return Cause.PASSING
    return Cause.BAD_REQUEST if isinstance(error, ValueError) else Cause.LASTING


def _is_unreadable_reply(error: BaseException) -> bool:
    """A client validates its requests too, and those are not the model's doing."""
    if isinstance(error, ValidationError):
        return error.title in _REPLY_TYPES
    return isinstance(error, OutputParserException)


def _chain(error: BaseException) -> Iterator[BaseException]:
    """Some clients raise an error of their own from the one that has the status."""

    def causes(each: BaseException | None) -> Iterator[BaseException]:
        while each is not None:
            yield each
            each = each.__cause__

    return islice(causes(error), _MOST_CAUSES)


def _boto_response(error: BaseException) -> Mapping[str, Any]:
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}) if isinstance(response, Mapping) else {}


def _status(error: BaseException) -> int | None:
    codes = (status_code(e) or _boto_response(e).get("HTTPStatusCode") for e in _chain(error))
    texts = _STATUS_AS_TEXT.findall(f"{getattr(error, 'code', None)} {error}")
    found = chain(codes, (int("".join(groups)) for groups in texts))
    return next((code for code in found if code and 400 <= code < 600), None)


def _asked_wait(error: BaseException) -> float:
    """Gemini gives it in the body, and not in a header."""
    in_text = _ASKED_WAIT.findall(str(error)[:4000])
    return max([*map(retry_after, _chain(error)), *map(float, in_text)])
