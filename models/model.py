"""The model that an agent was given, with whatever LangChain wrappers are around it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable

from surefoot.context import CachePrices
from surefoot.core import DeclarationError, Prices

from .endpoint import Endpoint
from .names import by_name
from .wrapping import Wrapping


class Limits(NamedTuple):
    """What one request may hold. None if that is not known."""

    input_tokens: int | None
    tools: int | None

    @classmethod
    def of(cls, endpoints: list[Endpoint]) -> "Limits":
        """The lowest, since any of them may get the request."""
        windows = filter(None, (endpoint.input_limit for endpoint in endpoints))
        counts = filter(None, (endpoint.provider.most_tools for endpoint in endpoints))
        return cls(min(windows, default=None), min(counts, default=None))


class ChatModel:
    """The wrappers are taken apart, since each fallback has its own form of request and price."""

    def __init__(
        self, given: Any, *, prices: Prices, timeout: float, echo_reasoning: bool = True
    ) -> None:
        self.given = by_name(given) if isinstance(given, str) and given.strip() else given
        self._prices, self._timeout, self._echo_reasoning = prices, timeout, echo_reasoning
        self._is_configurable = False
        self.defaults = self._resolve({})
        self.limits = Limits.of(self.defaults)

    def endpoints(self, config: RunnableConfig) -> list[Endpoint]:
        """The model that `config` selects, and then its fallbacks."""
        return self._resolve(config) if self._is_configurable else self.defaults

    def limits_under(self, config: RunnableConfig) -> Limits:
        return Limits.of(self._resolve(config)) if self._is_configurable else self.limits

    def cache_prices(self) -> CachePrices:
        """The first use may have to read the price table."""
        return self.defaults[0].tariff.cache_prices()

    def _resolve(self, config: RunnableConfig) -> list[Endpoint]:
        return [
            Endpoint(
                chat,
                wrapping,
                prices=self._prices,
                timeout=self._timeout,
                echo_reasoning=self._echo_reasoning,
            )
            for chat, wrapping in self._unwrap(self.given, Wrapping(), config)
        ]

    def _unwrap(
        self, model: Any, wrapping: Wrapping, config: RunnableConfig
    ) -> Iterator[tuple[Any, Wrapping]]:
        # `with_retry` is a binding too. The harness's retries take the place of its own.
        if isinstance(model, RunnableBindingBase):
            yield from self._unwrap(model.bound, wrapping.around(model), config)
        elif isinstance(model, RunnableWithFallbacks):
            wrapping = replace(wrapping, fallbacks=(*wrapping.fallbacks, model))
            for each in model.runnables:
                yield from self._unwrap(each, wrapping, config)
        elif isinstance(model, DynamicRunnable):
            self._is_configurable = True
            chosen, _ = model.prepare(wrapping.applied_to(config))
            own = replace(wrapping, configs=(model.config or {}, *wrapping.configs))
            yield from self._unwrap(chosen, own, config)
        elif type(model).__name__ == "_ConfigurableModel":  # from `init_chat_model`
            self._is_configurable = True
            try:
                chosen = model._model(wrapping.applied_to(config))
            except TypeError:
                if config:
                    raise
                yield None, wrapping  # it has no default, so nothing is known of it before a run
            else:
                yield from self._unwrap(chosen, wrapping, config)
        elif "tools" in wrapping.options:
            raise DeclarationError("Pass the model without bind_tools(), and the tools in tools=.")
        elif isinstance(model, Runnable) and hasattr(model, "bind_tools"):
            yield model, wrapping
        else:
            raise DeclarationError(
                f"model={model!r} is not a chat model. Pass a LangChain chat model, a model's "
                "name, or a generator function for a fixed workflow."
            )
