"""Any valid inputSchema works: good arguments reach the server as they are, and bad ones never."""

import asyncio
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
from langchain_core.tools import StructuredTool
from mcp_schemas import CASES, TEXT, WHOLE, action, of, serving
from mcp_shop import served
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.routing import Route
from support import answer, question, results, say, thread

from surefoot import McpServer, mcp_tools, read_tool, write_tool
from surefoot.evals import call


@contextmanager
def loaded(schemas, **options):
    with serving(schemas) as (url, calls), mcp_tools(McpServer("s", url=url, **options)) as tools:
        yield tools, calls


@pytest.fixture(scope="module")
def every_kind():
    schemas = {name: case.schema for name, case in CASES.items()}
    with loaded(schemas, declare=dict.fromkeys(CASES, write_tool)) as (tools, calls):
        assert tools.failures == {}
        yield {tool.name: tool for tool in tools}, calls


@pytest.mark.parametrize("name", CASES)
def test_a_bad_call_is_refused_and_a_good_one_is_written_once(make_agent, every_kind, name):
    tools, calls = every_kind
    calls.clear()
    _, good, bad = CASES[name]
    script = [*(call(f"s_{name}", **args) for args in (bad, good, good)), "Done."]
    out = make_agent(script, [tools[f"s_{name}"]]).invoke(say(), thread())
    assert (out["status"], calls) == ("answered", [good])
    assert [op["args"] for op in out["operations"]] == [good]


def test_the_model_is_shown_one_object_and_the_sets_to_choose_from(every_kind):
    choices = 'action="get", id | action="find", text'
    assert every_kind[0]["s_root_one_of"].schema["function"]["parameters"] == {
        **of(action={"anyOf": [{"const": "get"}, {"const": "find"}]}, id=WHOLE, text=TEXT),
        "description": f"Give one of these sets of arguments: {choices}",
    }


def test_a_definition_at_the_root_is_shown_once(every_kind):
    assert every_kind[0]["s_root_ref"].schema["function"]["parameters"] == of(v=TEXT)


@pytest.mark.both_databases
def test_a_key_and_an_approval_use_the_servers_own_names(make_agent):
    schema = {"oneOf": [action("pay", **{"order-id": TEXT, "$note": TEXT}), action("stop")]}
    declare = {"act": write_tool(key=["order-id"], approval=True)}
    with loaded({"act": schema}, declare=declare) as (tools, calls):
        paused = make_agent([call("s_act", action="pay", order_id="A1", note="x")], tools).invoke(
            say(), thread()
        )
        own = {"action": "pay", "order-id": "A1", "$note": "x"}
        assert question(paused)["action_requests"][0]["args"] == own
        make_agent(["Paid."], tools).invoke(answer(paused, "approve"), thread())
        again = make_agent([call("s_act", **own), "Paid."], tools).invoke(say(), thread("other"))
    assert calls == [own]
    assert "may repeat operation" in question(again)["reason"]


def test_an_argument_cannot_be_given_under_both_its_names(make_agent):
    with loaded({"find": of(**{"$top": WHOLE})}, declare={"find": read_tool}) as (tools, calls):
        script = [call("s_find", **{"top": 1, "$top": 2}), "No."]
        out = make_agent(script, tools).invoke(say(), thread())
    assert "are one argument" in results(out)[0] and calls == []


def test_a_supplied_argument_is_hidden_wherever_the_schema_declares_it(make_agent):
    node = of(token=TEXT, next={"$ref": "#/$defs/Node"}) | {"required": ["token"]}
    schema = {"$ref": "#/$defs/Node", "$defs": {"Node": node}}
    options = {"declare": {"add": write_tool}, "supply": {"token": lambda op: "ours"}}
    with loaded({"add": schema}, **options) as (tools, calls):
        script = [call("s_add", token="theirs"), call("s_add", next={"token": "b"}), "Done."]
        make_agent(script, tools).invoke(say(), thread())
    assert tools[0].arguments.names == ["next"]
    assert calls == [{"next": {"token": "b"}, "token": "ours"}]


@pytest.mark.parametrize("run", ["invoke", "ainvoke"])
def test_a_supplying_hook_may_be_async_or_may_block(make_agent, run):
    async def token(op):
        return "ours"

    def region(op):
        return asyncio.run(token(op))  # which an event loop's own thread would refuse

    options = {"declare": {"add": write_tool}, "supply": {"token": token, "region": region}}
    with loaded({"add": of(token=TEXT, region=TEXT)}, **options) as (tools, calls):
        out = getattr(make_agent([call("s_add"), "Done."], tools), run)(say(), thread())
        out = asyncio.run(out) if run == "ainvoke" else out
    assert (out["status"], calls) == ("answered", [{"token": "ours", "region": "ours"}])


@pytest.mark.parametrize(
    ("error", "state", "sent"),
    [(KeyError("token"), "rejected", []), (ConnectionError("no vault"), "done", [{"token": "t"}])],
)
def test_a_failing_supplying_hook_leaves_no_write_unknown(make_agent, error, state, sent):
    hook = Mock(side_effect=[error, "t"])
    options = {"declare": {"add": write_tool}, "supply": {"token": hook}}
    with loaded({"add": of(token=TEXT)}, **options) as (tools, calls):
        out = make_agent([call("s_add"), "Done."], tools).invoke(say(), thread())
    assert ([op["state"] for op in out["operations"]], calls) == ([state], sent)


def test_another_document_is_never_fetched_and_what_it_describes_is_let_through(make_agent):
    fetched = []
    documents = Starlette(routes=[Route("/{path:path}", lambda request: fetched.append(request))])
    with served(documents) as web:
        remote = [{"$ref": f"{web}/{name}.json"} for name in ("a", "b")]
        schema = of(v={"oneOf": remote}, n=WHOLE) | remote[0] | {"$schema": f"{web}/meta"}
        with loaded({"act": schema}, declare={"act": write_tool}) as (tools, calls):
            script = [call("s_act", n="one"), call("s_act", v=1, theirs=2), "Done."]
            make_agent(script, tools).invoke(say(), thread())
    assert (calls, fetched) == ([{"v": 1, "theirs": 2}], [])
    assert web not in str(tools[0].schema)


def test_a_schema_that_is_defined_as_itself_is_left_out():
    with loaded({"loop": {"allOf": [{"$ref": "#"}]}, "fine": of()}) as (tools, _):
        assert [tool.name for tool in tools] == ["s_fine"]
    assert "as itself" in tools.failures["s.loop"]


@pytest.mark.slow
def test_a_pattern_cannot_hang_the_task(make_agent):
    schema = of(v={**TEXT, "pattern": "^(a|aa)+$"})
    with loaded({"find": schema}, declare={"find": read_tool}) as (tools, calls):
        out = make_agent([call("s_find", v="a" * 80 + "b"), "No."], tools).invoke(say(), thread())
    assert "takes too long" in results(out)[0] and calls == []


def test_a_langchain_tool_whose_model_holds_itself_has_its_arguments(make_agent):
    class Node(BaseModel):
        name: str
        children: list["Node"] = []

    count = StructuredTool(
        name="count", func=lambda name, children: len(children), args_schema=Node
    )
    script = [call("count", name="a", children=[{"name": "b"}]), "One."]
    assert results(make_agent(script, [read_tool(count)]).invoke(say(), thread())) == ["1"]
