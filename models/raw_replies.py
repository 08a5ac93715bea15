"""Seeing an SDK's replies before its LangChain client does, where that client would spoil them."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from functools import partial
from inspect import isawaitable
from typing import Any

Edit = Callable[[Any], None]


class Edited:
    """An SDK's client, some of whose methods pass each reply or chunk through `edit`."""

    def __init__(self, client: Any, methods: Collection[str], edit: Edit) -> None:
        self._client, self._methods, self._edit = client, methods, edit

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_client":  # as when it is copied
            raise AttributeError(name)
        found = getattr(self._client, name)
        return partial(self._call, found) if name in self._methods else found

    def _call(self, method: Callable[..., Any], **options: Any) -> Any:
        reply, streams = method(**options), options.get("stream")
        if isawaitable(reply):
            return self._awaited(reply, bool(streams))
        return map(self._edited, reply) if streams else self._edited(reply)

    async def _awaited(self, reply: Awaitable[Any], streams: bool) -> Any:
        return self._each(await reply) if streams else self._edited(await reply)

    async def _each(self, chunks: AsyncIterator[Any]) -> AsyncIterator[Any]:
        async for chunk in chunks:
            yield self._edited(chunk)

    def _edited(self, reply: Any) -> Any:
        self._edit(reply)
        return reply


def keep_text_arguments(reply: Any) -> None:
    """`ChatOllama` parses every argument that looks like JSON, unless all come as one text."""
    for call in reply.get("message", {}).get("tool_calls") or ():
        function = call["function"]
        echo = "functionName", function["name"]  # which some models add, and the client drops
        args = dict(item for item in function["arguments"].items() if item != echo)
        function["arguments"] = json.dumps(args)


def restore_stop_reason(reply: Any) -> None:
    """LiteLLM calls an error, and any reason that it does not know, a normal stop."""
    for choice in reply.choices:
        own = getattr(choice, "provider_specific_fields", None) or {}
        if choice.finish_reason in ("stop", "tool_calls"):
            choice.finish_reason = own.get("native_finish_reason") or choice.finish_reason
