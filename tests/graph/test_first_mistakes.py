"""A likely mistake is met with the next step, and not with an error from deep inside."""

import asyncio

import pytest
from support import say

from surefoot import DeclarationError, InputError, build_agent, sweep, use


@pytest.mark.parametrize("config", ["ticket-42", 42, {"configurable": "ticket-42"}])
def test_a_bare_thread_id_is_shown_the_form_of_a_config(make_agent, config):
    agent = make_agent(["Hello."])
    for attempt in (
        lambda: agent.invoke(say(), config),
        lambda: asyncio.run(agent.ainvoke(say(), config)),
        lambda: list(agent.stream(say(), config)),
        lambda: agent.cancel(config),
        lambda: asyncio.run(agent.acancel(config)),
        lambda: agent.undo(config),
        lambda: agent.get_state(config),
        lambda: agent.get_state_history(config),
        lambda: agent.update_state(config, {"messages": ["Hi"]}),
    ):
        with pytest.raises(InputError, match='Pass config={"configurable"'):
            attempt()


def test_an_agent_among_the_tools_is_pointed_to_agent_tool(make_agent):
    with pytest.raises(DeclarationError, match=r"agent_tool\(agent"):
        make_agent(["Hello."], [make_agent(["Hello."])])


def test_an_async_workflow_is_told_to_be_sync(database):
    async def workflow(task):
        yield use("ask_user", question="Which?")

    with pytest.raises(DeclarationError, match="not async def"):
        build_agent(workflow, database=database)


def test_a_sweep_of_a_database_asks_for_the_agent():
    with pytest.raises(InputError, match="what build_agent"):
        sweep("agent.db")
