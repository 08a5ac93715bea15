"""LangChain's cache of replies, kept free of those that cannot be used."""

from collections.abc import Sequence
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache

from .in_flight import in_flight


def cache_of(chat: Any) -> BaseCache | None:
    own = getattr(chat, "cache", False)
    return own if isinstance(own, BaseCache) else None if own is False else get_llm_cache()


class WholeReplies(BaseCache):
    """A torn reply in the cache would answer every retry, and a mended call would be run."""

    def __init__(self, chat: Any) -> None:
        self._chat = chat

    @property
    def _cache(self) -> Any:
        return cache_of(self._chat)

    def lookup(self, prompt: str, llm_string: str) -> Any:
        return self._cache.lookup(prompt, llm_string)

    async def alookup(self, prompt: str, llm_string: str) -> Any:
        return await self._cache.alookup(prompt, llm_string)

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Any]) -> None:
        if _is_whole(return_val):
            self._cache.update(prompt, llm_string, return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Any]) -> None:
        if _is_whole(return_val):
            await self._cache.aupdate(prompt, llm_string, return_val)

    def clear(self, **kwargs: Any) -> None:
        self._cache.clear(**kwargs)


def _is_whole(generations: Sequence[Any]) -> bool:
    call = in_flight.get()
    return call is not None and call.is_whole(generations[0].message)
