import asyncio

from support import say, thread

from surefoot import read_tool, write_tool
from surefoot.evals import call


@read_tool
def get_order() -> dict:
    return {"id": "A1"}


@write_tool
def refund() -> dict:
    return {"id": "r1"}


def test_a_tracer_is_given_each_result_as_plain_data(make_agent):
    agent = make_agent([call("get_order"), call("refund"), "Done."], [get_order, refund])

    async def outputs():
        events = agent.astream_events(say(), thread())
        return [e["data"]["output"] async for e in events if e["event"] == "on_tool_end"]

    assert asyncio.run(outputs()) == [{"id": "A1"}, {"id": "r1"}]
