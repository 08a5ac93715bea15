"""The refund agent, ready to run: on a desk of its own, with a configured or a scripted model."""

import asyncio
import os
from functools import cache
from typing import Any

from surefoot.evals import ModelServer
from surefoot.examples import DeskServer, refund_agent, refund_script
from surefoot.graph import Agent

DEFAULT_MODEL = "gpt-4o-mini"


def configured_model() -> str | None:
    """The model to use if there is a key for one: `$SUREFOOT_MODEL`, or else a small default."""
    if not os.environ.get("OPENAI_API_KEY"):
        return None
    return os.environ.get("SUREFOOT_MODEL") or DEFAULT_MODEL


@cache
def example_model() -> Any:
    """Without a key, the scripted model answers over OpenAI's wire format, on loopback."""
    if name := configured_model():
        return name
    server = ModelServer(refund_script, record=False)
    server.start()
    return server.chat_model()


@cache
def agent() -> Agent:
    """For `surefoot run`. The desk keeps its orders in desk.db, in the current folder."""
    desk = DeskServer("desk.db")
    desk.start()
    return refund_agent(example_model(), desk.client())


async def studio() -> Agent:
    """For langgraph.json. The server refuses blocking calls on its event loop."""
    return await asyncio.to_thread(agent)
