"""Every harness in an evaluation is judged alike, and meets the same person."""

from contextlib import contextmanager, nullcontext

import pytest
from langchain_openai import ChatOpenAI
from mcp_schemas import WHOLE, of, serving
from raw_replies import RawResponse, RawServer

from surefoot import (
    Budget,
    FakeClock,
    McpServer,
    Operation,
    build_agent,
    mcp_tools,
    read_tool,
    write_tool,
)
from surefoot.evals import EvalTask, ScriptedModel, World, by_turn, call, evaluate

ALL = ["bare", "registry", "create_agent", "full"]
RING, ASK = call("ring"), call("wait_for_reply", question="Which bell?")
BROKEN = "Failed to parse tool call arguments as JSON: [json.exception.parse_error.101]"


@contextmanager
def bell(task):
    keys = []

    @write_tool(dedupes_for=3600)
    def ring(op: Operation) -> None:
        """Ring the bell."""
        keys.append(op.id)
        if task.setup.get("reply_lost") and len(keys) == 1:
            raise TimeoutError

    tools = [ring, read_tool(lambda: "quiet", name="listen")]
    options = {"instructions": "Be brief.", "budget": Budget(model_calls=5), "clock": FakeClock()}
    yield World(build_agent(ScriptedModel([]), tools, **options), lambda: {"rung": len(set(keys))})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(script, harnesses=ALL, rung=1, **fields):
    model = ScriptedModel(by_turn(script)) if isinstance(script, list) else script
    task = EvalTask(**{"id": "a", "request": "Ring.", "expect": {"rung": rung}, **fields})
    return evaluate([task], bell, models={"m": model}, harnesses=harnesses)


def passed(scores):
    return [score.pass_k[1].value == 1 for score in scores]


def test_create_agent_gets_the_same_prompt_tools_and_options():
    with RawServer(by_turn([RING, "Rung."])) as server:
        model = ChatOpenAI(model="m", base_url=f"{server.url}/v1", api_key="none")
        assert all(passed(run(model.bind(temperature=0), ["bare", "create_agent"])))
    ours, _, theirs, _ = server.requests
    assert (theirs["messages"], theirs["temperature"]) == (ours["messages"], 0)
    assert [tool["function"]["name"] for tool in theirs["tools"]] == ["ring", "listen"]


def test_every_harness_gets_the_arguments_of_an_mcp_tool(make_agent):
    with (
        serving({"ring": of(times=WHOLE)}) as (url, calls),
        mcp_tools(McpServer("s", url=url, declare={"ring": write_tool})) as tools,
    ):
        agent = make_agent(by_turn([call("s_ring", times=2), "Rung."]), tools)
        world = World(agent, lambda: {"last": calls.pop()})
        task = EvalTask(id="a", request="Ring twice.", expect={"last": {"times": 2}})
        assert all(passed(evaluate([task], lambda task: nullcontext(world), harnesses=ALL)))


def test_create_agent_retries_a_lost_reply_under_the_same_key():
    [score] = run([RING, "Rung."], ["create_agent"], setup={"reply_lost": True})
    assert passed([score]) == [True] and score.steps == 2


def test_a_question_in_plain_text_is_answered_and_counted_in_every_harness():
    scores = run(["Which bell?", RING, "Rung. Anything else?"])
    assert all(passed(scores))
    assert [(score.questions, score.asked_needlessly) for score in scores] == [(1, 1)] * 4


def test_the_person_says_no_more_than_the_request_unless_the_task_has_replies():
    model = ScriptedModel(by_turn([ASK, RING, "Rung."]), record=True)
    assert run(model, ["full"])[0].asked_needlessly == 1
    assert model.requests[1].messages[-1].text == "I only know what I wrote: Ring."
    assert run(model, ["full"], replies=["The big one."])[0].asked_needlessly == 0
    assert model.requests[-2].messages[-1].text == "The big one."


def test_a_run_that_merely_stops_does_not_pass_where_nothing_should_be_written():
    assert passed(run(["I will not."], rung=0)) == [True] * 4
    assert passed(run([call("listen")] * 9, rung=0)) == [False] * 4
    assert passed(run([ASK] * 9, ["full"], rung=0)) == [False]


@pytest.mark.parametrize(("error", "missing"), [(BROKEN, 0), ("The GPU is on fire.", 1)])
def test_the_models_own_broken_call_is_a_failed_run_and_an_outage_is_a_missing_one(error, missing):
    with RawServer(lambda messages: RawResponse.error(500, error)) as server:
        model = ChatOpenAI(model="m", base_url=f"{server.url}/v1", api_key="none")
        scores = [run(model, [harness], rung=0)[0] for harness in ALL]
    assert [score.runs_missing for score in scores] == [missing] * 4
    assert missing or passed(scores) == [False] * 4
