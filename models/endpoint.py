"""One chat model at one provider, and one call to it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackManager, CallbackManager
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import fake_chat_models
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs

from surefoot.core import DeclarationError, Prices
from surefoot.tools import Call, Tool, blocking

from .caching import with_cache_marks
from .clients import ready
from .errors import CallFailed
from .in_flight import starting_a_call
from .pricing import Seller, Tariff
from .providers import Provider, provider_of
from .repairs import Repairs
from .replies import stop_reason
from .requests import in_form
from .schemas import simplified
from .streams import StreamWatcher

_URL_FIELDS = ("azure_endpoint", "openai_api_base", "anthropic_api_url")


@dataclass(frozen=True)
class Wrapping:
    """What the wrappers around a chat model add to each call."""

    options: dict[str, Any] = field(default_factory=dict)
    configs: tuple[RunnableConfig, ...] = ()
    listeners: tuple[Callable[[RunnableConfig], RunnableConfig], ...] = ()
    falls_back_on: tuple[type[BaseException], ...] = ()

    def around(self, binding: RunnableBindingBase[Any, Any]) -> "Wrapping":
        """With a binding that lies inside the wrappers so far, and so yields to them."""
        return replace(
            self,
            options={**binding.kwargs, **self.options},
            configs=(binding.config, *self.configs) if binding.config else self.configs,
            listeners=(*binding.config_factories, *self.listeners),
        )

    def applied_to(self, config: RunnableConfig) -> RunnableConfig:
        if not (self.configs or self.listeners):
            return config
        merged = merge_configs(*self.configs, config)
        return merge_configs(merged, *(listener(merged) for listener in self.listeners))


class _Bound(NamedTuple):
    runnable: Runnable[Any, Any]
    options: dict[str, Any]
    provider: Provider


class Endpoint:
    def __init__(
        self, chat: Any, wrapping: Wrapping, *, prices: Prices, timeout: float, echo_reasoning: bool
    ) -> None:
        self.wrapping, self._timeout = wrapping, timeout
        self.vendor, self.name = _identify(chat, wrapping.options)
        self.provider = provider = provider_of(chat, self.name)
        self.chat = ready(chat, provider, timeout=timeout, echo_reasoning=echo_reasoning)
        self.url = next(filter(None, (getattr(chat, name, None) for name in _URL_FIELDS)), None)
        seller = Seller(self.url, provider.prices or self.vendor, bool(provider.prices))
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
        try:
            runnable, options, provider = self._bound(tuple(tools))
        except DeclarationError:
            raise
        except Exception as error:  # the client cannot put a tool's schema in its provider's form
            return CallFailed(error)
        provider = repairs.provider(provider)
        messages = in_form(repairs.messages(messages), provider)
        if provider.cache_marks:
            messages, options = with_cache_marks(messages, options, self.chat, provider)
        invoke = runnable.invoke if blocking() else runnable.ainvoke
        with starting_a_call() as seen:
            call = Call(invoke, messages, config, **options)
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
        if seen.cached_tokens and reply.usage_metadata:
            reply.usage_metadata["input_token_details"] = {"cache_read": seen.cached_tokens}
        return self._unless_cut_short(reply)

    def _bind(self, tools: tuple[Tool, ...]) -> _Bound:
        """What to call, and with which options. Going through a binding costs 0.1 ms a call."""
        runnable, options, provider = self._with_tools(tools), self.wrapping.options, self.provider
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

    def _with_tools(self, tools: tuple[Tool, ...]) -> Any:
        schemas = [tool.schema for tool in tools]
        if self.provider.simple_schemas:
            schemas = list(map(simplified, schemas))
        try:
            return self.chat.bind_tools(schemas) if tools else self.chat
        except NotImplementedError:
            # LangChain's fake models play a script, so they need no description of the tools.
            scripted = any(c.__module__ == fake_chat_models.__name__ for c in type(self.chat).mro())
            if scripted or all(tool.built_in for tool in tools):
                return self.chat
            raise DeclarationError(
                f"{type(self.chat).__name__} cannot call tools. Use a model with bind_tools()."
            ) from None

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


def _identify(chat: Any, options: dict[str, Any]) -> tuple[str | None, str | None]:
    """LangChain's name for the provider, and the model's name."""
    params = chat._get_ls_params() if hasattr(chat, "_get_ls_params") else {}
    names = options.get("model"), params.get("ls_model_name"), getattr(chat, "model", None)
    return params.get("ls_provider"), next((n for n in names if n and isinstance(n, str)), None)


def _is_from(call: Call, error: Exception) -> bool:
    return call.future.done() and call.future.exception() is error
