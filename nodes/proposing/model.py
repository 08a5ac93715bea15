"""A chat model as the proposer: one metered call, and what to do with its reply."""

import re
from functools import lru_cache
from typing import Any

from langchain_core.callbacks import BaseCallbackManager, CallbackManager
from langchain_core.exceptions import ModelRefusalError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import ValidationError

from surefoot.core import (
    MODEL_UNAVAILABLE,
    DeclarationError,
    OverBudget,
    Prices,
    Status,
    StorageError,
    ThreadBusy,
    count_tokens,
    digest,
    shorten,
    to_text,
)
from surefoot.tools import Call, Service, Tool, blocking, in_background, offload

from ..context import Window, window
from ..dispatch import retrying
from ..outcomes import finish
from ..run import Cancelled, Run
from ..transcript import Outcome, mark, note, result
from .chat import is_overflow
from .pricing import Tariff
from .replies import RawArguments, flaw, raw_output, refusal, standardise

ASKED_AGAIN = 2
_EXPECTED_OUTPUT = 100  # tokens, until the model has shown how much it writes
_SHRINK_TO = 0.7
_SMALLEST_WINDOW = 300
_FENCED = re.compile(r"```\w*\s*(.*?)\s*```", re.DOTALL)


class Model:
    is_model = True

    def __init__(
        self,
        chat: BaseChatModel,
        options: dict[str, Any],
        *,
        prices: Prices,
        timeout: float,
        service: Service | None,
    ) -> None:
        self.chat, self._options, self._timeout = chat, options, timeout
        name = getattr(chat, "model_name", None) or getattr(chat, "model", None)
        self.name = name if isinstance(name, str) else None
        self.tariff = Tariff(self.name, prices)
        endpoint = getattr(chat, "openai_api_base", None)
        self._service = service or Service(f"model {self.name} {digest(endpoint)[:8]}")
        self._bound = lru_cache(maxsize=32)(self._bind)

    def _bind(self, tools: tuple[Tool, ...]) -> Runnable[Any, Any]:
        bound: Runnable[Any, Any] = self.chat
        try:
            if tools:
                bound = self.chat.bind_tools([tool.schema for tool in tools])
        except NotImplementedError:
            if not all(tool.built_in for tool in tools):
                raise DeclarationError(
                    f"{type(self.chat).__name__} cannot call tools. Use a model with bind_tools()."
                ) from None
        return bound.bind(**self._options) if self._options else bound

    async def propose(self, run: Run) -> str:
        request = window(run)
        try:
            reply, raw = await retrying(run, self._service, lambda: self._call(run, request))
        except (Cancelled, OverBudget, DeclarationError, StorageError, ThreadBusy):
            raise
        except Exception as error:
            return self._after_error(run, request, error)
        run.detail["output"] = run.clean(raw_output(reply))
        if refused := refusal(reply):
            return finish(run, Status.FAILED, "model_refused", refused)
        problem = flaw(reply, run.harness.tools, raw)
        message = standardise(reply, run.transcript)
        if not problem and not message.tool_calls:
            problem = _misfit(run, message)
        run.say(message)
        if problem:
            return _ask_again(run, problem)
        return "calls" if message.tool_calls else "answer"

    async def _call(self, run: Run, request: Window) -> tuple[AIMessage, RawArguments | None]:
        runnable = self._bound(tuple(request.tools))
        config, raw = self._config(run)
        sent, received = _expected(run, request)
        priced = "cost" in run.meter.limits or run.parent is not None
        if not self.tariff.loaded and priced:
            await offload(self.tariff.known)
        elif not self.tariff.loaded:  # the table loads while the first reply is awaited
            in_background(self.tariff.known)
        held = {
            "tokens": sent + received,
            "cost": self.tariff.cost(sent, received) if priced else 0,
        }
        run.meter.reserve(model_calls=1, **held)
        try:
            await run.commit()
            if run.lease.cancel:
                run.meter.add(model_calls=-1)
                raise Cancelled
            call = Call(
                runnable.invoke if blocking() else runnable.ainvoke, request.messages, config
            )
            reply = await call.result(self._timeout, run.watch)
        except Exception as error:
            # A provider bills for a reply that was never waited for, but not for an error.
            if not isinstance(error, TimeoutError | Cancelled | OverBudget | ValidationError):
                run.meter.add(**{name: -amount for name, amount in held.items()})
            raise
        if not self.tariff.loaded:
            await offload(self.tariff.known)
        self._charge(run, request, reply, held)
        return reply, raw

    def _config(self, run: Run) -> tuple[RunnableConfig, RawArguments | None]:
        callbacks = run.config.get("callbacks")
        manager = callbacks if isinstance(callbacks, BaseCallbackManager) else CallbackManager([])
        if not manager.handlers and not getattr(self.chat, "streaming", False):
            return run.config, None
        manager, raw = manager.copy(), RawArguments()
        manager.add_handler(raw)
        return {**run.config, "callbacks": manager}, raw

    def _charge(self, run: Run, request: Window, reply: AIMessage, held: dict[str, float]) -> None:
        usage: Any = reply.usage_metadata
        if estimated := not usage or not usage["input_tokens"]:
            written = count_tokens(reply.text + to_text([c["args"] for c in reply.tool_calls]))
            usage = {"input_tokens": request.tokens, "output_tokens": written}
        sent, received = usage["input_tokens"], usage["output_tokens"]
        details = usage.get("input_token_details", {})
        reported = reply.response_metadata.get("token_usage") or {}
        cached = details.get("cache_read") or reported.get("prompt_cache_hit_tokens") or 0
        cost = self.tariff.cost(sent, received, cached, details.get("cache_creation") or 0)
        spent = {"input_tokens": sent, "output_tokens": received, "cached_tokens": cached}
        run.meter.add(
            tokens=sent + received - held["tokens"],
            cost=cost - held["cost"],
            model_cost=cost,
            estimated_calls=int(estimated),
            unpriced_calls=int(not self.tariff.known()),
            **spent,
        )
        run.detail.update({name: n for name, n in (spent | {"cost": cost}).items() if n})
        run.update["usage"] = run.meter.usage(brief=True)

    def _after_error(self, run: Run, request: Window, error: Exception) -> str:
        described = run.detail["error"] = run.describe(error)
        if isinstance(error, ModelRefusalError):
            return finish(run, Status.FAILED, "model_refused", described)
        if isinstance(error, ValidationError):
            return _ask_again(run, "the arguments of a call were not a JSON object")
        if not is_overflow(error):
            why = f"{described}\nOnce that is fixed, invoke(None, config) takes the task up again."
            return finish(run, Status.FAILED, MODEL_UNAVAILABLE, why)
        cap = min(request.tokens, run.harness.context_tokens * run.progress.get("shrink", 1))
        if cap * _SHRINK_TO < _SMALLEST_WINDOW:
            run.advance(shrink=None)
            why = f"Even a small request is too large. Shorten the instructions. {described}"
            return finish(run, Status.FAILED, "context_overflow", why)
        run.advance(shrink=cap * _SHRINK_TO / run.harness.context_tokens)
        return "ask_again"


def _expected(run: Run, request: Window) -> tuple[int, int]:
    """Tokens to reserve. The provider's count for the last request corrects our own estimate."""
    latest = run.transcript.latest
    usage = latest.head.usage_metadata if latest and isinstance(latest.head, AIMessage) else None
    if not usage:
        return request.tokens, _EXPECTED_OUTPUT
    floor = 0 if "folded" in run.detail else usage["input_tokens"]
    return max(request.tokens, floor), usage["output_tokens"]


def _misfit(run: Run, message: AIMessage) -> str | None:
    """Why a final answer does not fit the agent's `response_format`."""
    if (schema := run.harness.response_format) is None:
        return None
    if fenced := _FENCED.fullmatch(message.text.strip()):
        message.content = fenced[1]
    try:
        schema.model_validate_json(message.text)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))} {e['msg']}".strip() for e in error.errors())
        return f"your answer must be JSON that fits the schema: {shorten('; '.join(problems), 500)}"
    return None


def _ask_again(run: Run, problem: str) -> str:
    run.detail["error"] = problem
    text = f"Nothing was run: {problem}. Try again."
    results = [result(call, text, Outcome.MALFORMED) for call in run.transcript.pending()]
    for message in results:
        run.say(message)
    if not results:
        run.say(note("malformed", text))
    in_a_row = 0
    for step in run.transcript.this_turn():
        outcomes = {mark(message).get("outcome") for message in step.results.values()}
        if step.note == "malformed" or Outcome.MALFORMED in outcomes:
            in_a_row += 1
        elif outcomes or step.note:
            break
    if in_a_row > ASKED_AGAIN:
        why = f"The model gave no usable reply in three tries. The last time, {problem}."
        return finish(run, Status.FAILED, "malformed_output", why)
    return "ask_again"
