"""What the LangChain wrappers around a chat model add to each call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs


@dataclass(frozen=True)
class Wrapping:
    options: dict[str, Any] = field(default_factory=dict)
    configs: tuple[RunnableConfig, ...] = ()
    listeners: tuple[Callable[[RunnableConfig], RunnableConfig], ...] = ()
    fallbacks: tuple[RunnableWithFallbacks[Any, Any], ...] = ()  # outermost first

    def around(self, binding: RunnableBindingBase[Any, Any]) -> "Wrapping":
        """With a binding that lies inside the wrappers so far, and so yields to them."""
        return replace(
            self,
            options={**binding.kwargs, **self.options},
            configs=(binding.config, *self.configs) if binding.config else self.configs,
            listeners=(*binding.config_factories, *self.listeners),
        )

    def takes_over(self, failed: "Wrapping", error: Exception) -> bool:
        """It is up to the innermost `with_fallbacks` that holds both models."""
        pairs = zip(self.fallbacks, failed.fallbacks, strict=False)
        shared = [ours for ours, theirs in pairs if ours is theirs]
        return bool(shared) and isinstance(error, shared[-1].exceptions_to_handle)

    def applied_to(self, config: RunnableConfig) -> RunnableConfig:
        if not (self.configs or self.listeners):
            return config
        merged = merge_configs(*self.configs, config)
        return merge_configs(merged, *(listener(merged) for listener in self.listeners))
