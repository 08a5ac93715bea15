"""A checkpointer other than the journal's own either works in full, or is refused."""

import asyncio

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.types import StateUpdate
from support import say, thread

from surefoot import DeclarationError, InputError, write_tool
from surefoot.evals import call


class AsyncOnly(BaseCheckpointSaver):
    """As a server's is."""

    def __init__(self):
        super().__init__()
        inner = InMemorySaver()
        self.aget_tuple, self.aput, self.aput_writes = (
            inner.aget_tuple,
            inner.aput,
            inner.aput_writes,
        )
        self.get_next_version = inner.get_next_version


@pytest.fixture
def agent(make_agent, sent):
    @write_tool(repeatable=True)
    def ring() -> None:
        """Ring the bell."""
        sent.append("ring")

    return make_agent([call("ring"), "Done."] * 3, [ring])


def message(id, text="Ring."):
    return {"messages": [HumanMessage(text, id=id)]}


@pytest.mark.parametrize("other", [InMemorySaver(), None, False, True])
def test_assigning_a_checkpointer_is_refused_and_changes_nothing(agent, sent, other):
    with pytest.raises(DeclarationError, match=r"build_agent\(database="):
        agent.checkpointer = other
    for _ in range(2):
        agent.invoke(message("m1"), thread())
    assert sent == ["ring"]


@pytest.mark.parametrize("none", [None, False, True])
def test_a_copy_with_no_checkpointer_refuses_to_run(agent, sent, none):
    with pytest.raises(DeclarationError, match="no checkpointer"):
        agent.copy({"checkpointer": none}).invoke(say(), thread())
    assert sent == []


@pytest.mark.parametrize("way", ["copy", "config", "async only"])
def test_a_message_counts_once_with_a_servers_checkpointer(agent, sent, way):
    saver = AsyncOnly() if way == "async only" else InMemorySaver()
    lent = {"configurable": {"thread_id": "t", CONFIG_KEY_CHECKPOINTER: saver}}
    served = agent.copy({"checkpointer": saver})
    run = {
        "copy": lambda request: served.invoke(request, thread()),
        "config": lambda request: agent.invoke(request, lent),
        "async only": lambda request: asyncio.run(served.ainvoke(request, thread())),
    }[way]
    first = run(message("m1"))
    assert run(message("m1"))["messages"] == first["messages"]
    with pytest.raises(InputError, match="another message with the id"):
        run(message("m1", "Ring twice."))
    assert sent == ["ring"]
    run(message("m2"))
    assert sent == ["ring", "ring"]


@pytest.mark.parametrize("cancels", [0, 2])
def test_a_slow_checkpointer_holds_up_no_other_thread(agent, cancels):
    async def main():
        saver, reading, may_answer = AsyncOnly(), asyncio.Event(), asyncio.Event()
        served, read = agent.copy({"checkpointer": saver}), saver.aget_tuple

        async def slowly(config):
            reading.set()
            await may_answer.wait()
            return await read(config)

        await served.ainvoke(message("m1"), thread())
        saver.aget_tuple = slowly
        slow = asyncio.create_task(served.ainvoke(message("m1"), thread()))
        await reading.wait()
        for _ in range(cancels):  # the second has it let go of its thread while it still reads
            slow.cancel()
            await asyncio.sleep(0)
        other = asyncio.create_task(agent.ainvoke(say(), thread("other")))
        await asyncio.wait([other], timeout=10)
        held_up = not other.done()
        may_answer.set()
        await asyncio.wait([slow, other])
        assert not held_up and other.result()["status"] == "answered"

    asyncio.run(main())


@pytest.mark.parametrize("place", ["metadata", "configurable", "bound"])
def test_a_new_message_is_heard_under_the_last_runs_id(agent, sent, place):
    config = thread()
    if place == "bound":
        agent = agent.with_config(metadata={"run_id": "r1"})
    else:
        config.setdefault(place, {})["run_id"] = "r1"
    for id in ("m1", "m2", "m3"):
        agent.invoke(message(id), config)
    assert sent == ["ring"] * 3


def test_an_edit_that_comes_with_a_fork_is_checked_like_any_other(agent, sent):
    agent.invoke(say(), thread())

    def fork(values):
        return agent.bulk_update_state(thread(), [[StateUpdate([(values, "verify")], "__copy__")]])

    with pytest.raises(InputError, match="only messages"):
        fork({"status": "succeeded"})
    forked = fork({"messages": [("system", "Be brief.")]})
    assert agent.get_state(forked).next == ("assemble_context",)
