import asyncio
import itertools

import pytest
from pydantic import BaseModel
from support import answer, say, thread

from surefoot import (
    Allow,
    Budget,
    DeclarationError,
    Deny,
    Rejected,
    StepFailed,
    build_agent,
    read_tool,
    use,
    write_tool,
)


@pytest.fixture
def effects():
    return []


@pytest.fixture
def flow(database, clock, effects):
    @read_tool
    def total(order_id: str):
        if order_id == "missing":
            raise Rejected("no such order")
        return {"A1": 0, "A2": 20}[order_id]

    @write_tool(repeatable=True)
    def ring(times: int = 1):
        effects.append("ring")
        return {"rung": [times]}

    @write_tool(approval=True)
    def refund(order_id: str):
        effects.append(order_id)

    @write_tool(lookup=lambda op: "found" if "lost" in effects else None)
    def lose_reply():
        effects.append("lost")
        raise TimeoutError

    tools = [total, ring, refund, lose_reply]
    return lambda plan, **options: build_agent(
        plan, tools, database=database, clock=clock, **options
    )


def last(out):
    return out["messages"][-1].text


def test_plain_code_gets_real_values_and_no_model_is_called(flow):
    def plan(task):
        assert (yield []) == []
        totals = yield [use("total", order_id=each) for each in task.inputs["orders"]]
        return [totals, (yield use("lose_reply"))]

    agent = flow(plan, checks=[lambda task: len(task.operations) == 1])
    out = asyncio.run(agent.ainvoke(say(inputs={"orders": ["A1", "A2"]}), thread()))
    assert (out["status"], last(out)) == ("succeeded", '[[0, 20], "found"]')
    assert out["usage"]["model_calls"] == 0


@pytest.mark.parametrize(("value", "text"), [(0, "0"), ([], "[]"), (None, "Finished.")])
def test_what_it_returns_is_the_answer(flow, value, text):
    def plan(task):
        yield use("ring")
        return value

    assert last(flow(plan).invoke(say(), thread())) == text


def ring_then_refund(task):
    receipt = yield use("ring")
    receipt["rung"].clear()  # must not reach the record
    yield [use("ring", times=2), use("refund", order_id=task.goal.split()[-1].strip("."))]


def test_after_a_restart_it_goes_on_where_it_was(flow, effects):
    out = flow(ring_then_refund).invoke(say("Refund A1"), thread())
    out = flow(ring_then_refund).invoke(answer(out, "approve"), thread())
    assert effects == ["ring", "ring", "A1"]
    assert out["operations"][0]["receipt"] == {"rung": [1]}


@pytest.mark.parametrize("order_id", ["A1", "A2"])
def test_a_joining_message_repeats_no_finished_step(flow, effects, order_id):
    agent = flow(ring_then_refund)
    agent.invoke(say("Refund A1"), thread())
    out = agent.invoke(say(f"Please go on with {order_id}"), thread())
    assert agent.invoke(answer(out, "approve"), thread())["status"] == "answered"
    assert effects == ["ring", "ring", order_id]


def test_the_next_task_starts_from_the_top(flow, effects):
    def plan(task):
        yield use("ring")

    agent = flow(plan)
    for _ in range(2):
        agent.invoke(say(), thread())
    assert effects == ["ring", "ring"]


@pytest.mark.parametrize(
    ("step", "why"),
    [
        (use("total", order_id="missing"), "no such order"),
        (use("total", order="A1"), "Did you mean 'order_id'"),
        (use("totl"), "Did you mean 'total'"),
        (use("ring", times=13), "Denied: unlucky"),
    ],
)
def test_a_failed_step_is_raised_at_its_yield(flow, step, why):
    def catches(task):
        try:
            yield step
        except StepFailed as failure:
            return str(failure)

    def does_not(task):
        yield step

    def policy(op):
        return Deny("unlucky") if op.args.get("times") == 13 else Allow()

    assert why in last(flow(catches, policy=policy).invoke(say(), thread("caught")))
    out = flow(does_not, policy=policy).invoke(say(), thread("uncaught"))
    assert (out["status"], out["reason"]) == ("failed", "workflow_failed") and why in last(out)


def test_a_workflow_that_wanders_fails_before_it_writes_again(flow, effects):
    numbers = itertools.count()

    def plan(task):
        yield use("ring", times=next(numbers))
        yield use("refund", order_id="A1")

    out = flow(plan).invoke(answer(flow(plan).invoke(say(), thread()), "approve"), thread())
    assert out["status"] == "failed" and "only through tools" in last(out)
    assert effects.count("ring") == 1


def test_an_endless_workflow_stops_at_its_budget(flow, effects):
    def plan(task):
        while True:
            yield use("ring")

    out = flow(plan, budget=Budget(tool_calls=3)).invoke(say(), thread())
    assert (out["status"], len(effects)) == ("budget_exhausted", 3)


def test_a_failed_check_fails_the_task_without_more_writes(flow, effects):
    def plan(task):
        yield use("ring")

    out = flow(plan, checks=[lambda task: False]).invoke(say(), thread())
    assert (out["status"], out["reason"], effects) == ("failed", "checks_failed", ["ring"])


def test_its_answer_is_held_to_the_response_format(flow):
    class Total(BaseModel):
        total: int

    def plan(task):
        return {task.goal: (yield use("total", order_id="A2"))}

    agent = flow(plan, response_format=Total)
    assert agent.invoke(say("total"), thread())["structured_response"] == Total(total=20)
    assert agent.invoke(say("sum"), thread())["reason"] == "workflow_failed"


@pytest.mark.parametrize("reply", [lambda out: answer(out, "respond", message="A2"), None])
def test_it_can_ask_the_user(flow, reply):
    def plan(task):
        return (yield use("total", order_id=(yield use("ask_user", question="Which?"))))

    out = flow(plan).invoke(say(), thread())
    assert last(flow(plan).invoke(reply(out) if reply else say("A2"), thread())) == "20"


def test_a_dry_run_goes_past_the_writes_that_it_does_not_send(flow, effects):
    def plan(task):
        yield use("ring")
        yield use("refund", order_id="A1")

    assert [verdict["verdict"] for verdict in flow(plan).dry_run(say())] == ["allow", "ask"]
    assert effects == []


def test_mistakes_in_a_workflow_show_the_fix(flow):
    def yields_a_value(task):
        yield "ring"

    def takes_no_task():
        yield

    async def is_async(task):
        yield

    assert "yields use(tool, ...)" in last(flow(yields_a_value).invoke(say(), thread()))
    with pytest.raises(DeclarationError, match="one argument"):
        flow(takes_no_task)
    with pytest.raises(DeclarationError, match="not async def"):
        flow(is_async)
    with pytest.raises(DeclarationError, match="generator"):
        flow(lambda task: [use("ring")])
    with pytest.raises(DeclarationError, match="read_tool or write_tool"):
        use(print)
