"""One chat model at one provider, and one call to it."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackManager, CallbackManager
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import fake_chat_models
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig

from surefoot.core import DeclarationError, Prices
from surefoot.tools import Call, Tool, blocking

from .caching import with_cache_marks
from .clients import ready
from .errors import CallFailed
from .in_flight import InFlight, starting_a_call
from .pricing import Seller, Tariff
from .providers import Provider, identify, provider_of
from .repairs import Repairs
from .replies import flaw, refusal, stop_reason
from .reply_cache import WholeReplies, cache_of
from .requests import in_form
from .schemas import simplified
from .stored_responses import note_request, without_stale_ids
from .streams import StreamWatcher
from .usage import complete_usage
from .wrapping import Wrapping

_URL_FIELDS = ("azure_endpoint", "openai_api_base", "anthropic_api_url")


class _Bound(NamedTuple):
    runnable: Runnable[Any, Any]
    options: dict[str, Any]
    provider: Provider


class Endpoint:
    def __init__(
        self, chat: Any, wrapping: Wrapping, *, prices: Prices, timeout: float, echo_reasoning: bool
    ) -> None:
        self.wrapping, self._timeout = wrapping, timeout
        self.vendor, self.name = identify(chat, wrapping.options)
        self.provider = provider = provider_of(chat, self.name)
        self.chat = ready(chat, provider, self.name, timeout=timeout, echo_reasoning=echo_reasoning)
        self.url = next(filter(None, (getattr(chat, name, None) for name in _URL_FIELDS)), None)
        seller = Seller(
            self.url, provider.prices or self.vendor, bool(provider.prices), provider.routes
        )
        self.tariff = Tariff(self.name, seller, prices)
        asked = (getattr(chat, name, None) for name in ("streaming", "callbacks"))
        self._may_stream = bool(any(asked) or wrapping.options.get("stream"))
        self._bound = lru_cache(maxsize=32)(self._bind)

    @property
    def input_limit(self) -> int | None:
        if window := getattr(self.chat, "num_ctx", None):
            return int(self.wrapping.options.get("options", {}).get("num_ctx", window))
        return (getattr(self.chat, "profile", None) or {}).get("max_input_tokens")

    def require_price(self) -> None:
        if not self.tariff.known():
            raise DeclarationError(
                f"Budget(cost=...) cannot be kept, since no price is known for the model "
                f"{self.name or type(self.chat).__name__!r}. Pass prices=Prices(input=..., "
                "output=...) in US dollars for a million tokens, or limit tokens instead."
            )

    async def call(
        self,
        messages: list[BaseMessage],
        tools: Sequence[Tool],
        repairs: Repairs,
        config: RunnableConfig,
        watch: Callable[[], Awaitable[None]],
    ) -> AIMessage | CallFailed:
        """Make one request. Whatever `watch` raises ends the wait, and is passed on."""
        config, watcher = self._watched(self.wrapping.applied_to(config))
        is_cached = bool(self.provider.labels) and cache_of(self.chat) is not None
        try:
            runnable, options, provider = self._bound(tuple(tools), is_cached)
        except DeclarationError:
            raise
        except Exception as error:  # the client cannot put a tool's schema in its provider's form
            return CallFailed(error)
        provider = repairs.provider(provider)
        messages = in_form(repairs.messages(messages), provider)
        if provider.cache_marks:
            messages, options = with_cache_marks(messages, options, self.chat, provider)
        is_stateful = getattr(self.chat, "use_previous_response_id", False)
        sent = without_stale_ids(messages) if is_stateful else messages
        invoke = runnable.invoke if blocking() else runnable.ainvoke
        with starting_a_call(InFlight(partial(self._is_whole, watcher))) as seen:
            call = Call(invoke, sent, config, **options)
        try:
            reply: AIMessage = await call.result(self._timeout, watch)
        except DeclarationError:
            raise
        except Exception as error:
            if isinstance(error, TimeoutError) or _is_from(call, error):
                return CallFailed(error)
            raise
        if watcher:
            watcher.correct(reply, provider)
        if is_stateful:
            note_request(reply, messages)
        complete_usage(reply, seen, provider)
        return self._unless_cut_short(reply)

    def _is_whole(self, watcher: StreamWatcher | None, reply: AIMessage) -> bool:
        if watcher:
            watcher.correct(reply, self.provider)
        return not (flaw(reply, ()) or refusal(reply)) and self._unless_cut_short(reply) is reply

    def _bind(self, tools: tuple[Tool, ...], is_cached: bool) -> _Bound:
        """What to call, and with which options. Going through a binding costs 0.1 ms a call."""
        chat, provider = self.chat, self.provider
        if is_cached:
            chat = chat.model_copy(update={"cache": WholeReplies(chat)})
        runnable, options = self._with_tools(chat, tools), provider.options | self.wrapping.options
        is_plain = isinstance(runnable, RunnableBinding) and not runnable.config_factories
        if is_plain and not runnable.config:
            runnable, options = runnable.bound, {**runnable.kwargs, **options}
        if "ollama" in provider.labels and "options" in options:  # they replace the model's own
            options = options | {"options": {"num_ctx": self.input_limit, **options["options"]}}
        if "openai" in provider.labels:
            from .openai_chat import uses_responses_api

            if uses_responses_api(self.chat, options):
                provider = replace(provider, takes_in_results=("image", "file"))
        return _Bound(runnable, options, provider)

    def _with_tools(self, chat: Any, tools: tuple[Tool, ...]) -> Any:
        if not tools:
            return chat
        schemas = [tool.schema for tool in tools]
        if self.provider.simple_schemas:
            schemas = list(map(simplified, schemas))
        if self.provider.binds_tools_as_given:
            return chat.bind(tools=schemas)
        advice = "Use a model with bind_tools()."
        with suppress(NotImplementedError):
            bound = chat.bind_tools(schemas)
            if bound is not chat or "bedrock" not in self.provider.labels:
                return bound
            advice = "Use ChatBedrockConverse for this model."  # ChatBedrock drops them unsaid
        # LangChain's fake models play a script, so they need no description of the tools.
        scripted = any(kind.__module__ == fake_chat_models.__name__ for kind in type(chat).mro())
        if scripted or all(tool.built_in for tool in tools):
            return chat
        raise DeclarationError(f"{type(chat).__name__} cannot call tools. {advice}")

    def _watched(self, config: RunnableConfig) -> tuple[RunnableConfig, StreamWatcher | None]:
        """Only a call that may be streamed is watched, since a callback costs time."""
        given = config.get("callbacks")
        manager = given if isinstance(given, BaseCallbackManager) else CallbackManager(given or [])
        if not (manager.handlers or self._may_stream):
            return config, None
        manager, watcher = manager.copy(), StreamWatcher()
        manager.add_handler(watcher)
        return {**config, "callbacks": manager}, watcher

    def _unless_cut_short(self, reply: AIMessage) -> AIMessage | CallFailed:
        """The providers that we know say why every whole reply ended."""
        must_say = self.provider.labels and self.chat.require_finish_signal is not False
        if must_say and not stop_reason(reply):
            advice = "If this server never gives one, set require_finish_signal=False on the model."
            return CallFailed(IncompleteStreamError(f"The reply has no stop reason. {advice}"))
        return reply


def _is_from(call: Call, error: Exception) -> bool:
    return call.future.done() and call.future.exception() is error
