import asyncio
import threading

import pytest
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel
from support import answer, question, results, say, thread

from surefoot import (
    Allow,
    Budget,
    DeclarationError,
    Deny,
    Identity,
    InputError,
    Operation,
    agent_tool,
    memory_tools,
    read_tool,
    write_tool,
)
from surefoot.evals import by_turn, call

DELEGATE = call("helper", task="Refund A1.")
REFUND = call("refund", order_id="A1")


@pytest.fixture
def effects():
    return []


@pytest.fixture
def writer(effects):
    def declare(name="refund", **options):
        def write(order_id: str, op: Operation):
            effects.append((name, order_id))
            return op.identity.record()

        return write_tool(write, name=name, **options)

    return declare


@pytest.fixture
def helper(make_agent):
    def build(script, tools=(), name="helper", **options):
        child = make_agent(
            by_turn(script) if isinstance(script, list) else script, tools, **options
        )
        return agent_tool(child, name=name, description="Helps.")

    return build


@pytest.fixture(params=["invoke", "ainvoke"])
def go(request):
    def go(agent, given, **options):
        out = getattr(agent, request.param)(given, thread(), **options)
        return out if request.param == "invoke" else asyncio.run(out)

    return go


@read_tool
def page(number: int):
    return f"page {number}"


def reads_on(messages):
    return call("page", number=len(messages))


def test_the_child_sees_only_its_task_and_the_parent_only_its_report(make_agent, helper, go):
    tool = helper([call("page", number=1), "It says hello."], [page])
    child_model = make_agent.model
    out = go(make_agent([DELEGATE, "Done."], [tool]), say("A secret."))
    assert tool.arguments.names == ["task"]
    assert [m.text for m in child_model.requests[0].messages] == ["Refund A1."]
    assert "It says hello." in results(out)[0] and "page 1" not in str(out["messages"])
    assert out["usage"]["model_calls"] == 4


def test_a_childs_pause_does_not_rerun_its_sibling(make_agent, helper, writer, effects, go):
    def build():
        tool = helper([call("log", order_id="A1"), REFUND, "Refunded."], child_tools)
        script = by_turn([[call("email", order_id="A1"), DELEGATE], "Done."])
        return make_agent(script, [writer("email"), tool])

    child_tools = [writer("log"), writer(approval=True)]
    out = go(build(), say())
    assert out["status"] == "waiting_approval"
    assert question(out)["action_requests"][0]["name"] == "refund"
    assert "log" in [op["tool"] for op in out["operations"]]
    approval = answer(out, "approve")
    for _ in range(2):
        out = go(build(), approval)
    assert out["status"] == "answered"
    assert effects == [("email", "A1"), ("log", "A1"), ("refund", "A1")]
    assert '"tool": "refund"' in results(out)[1]


def test_children_ask_in_turn_and_a_finished_one_does_not_run_again(make_agent, helper, go):
    def asks(messages):
        return (
            messages[-1].text if messages[-1].type == "tool" else call("ask_user", question="Eh?")
        )

    tools = [helper(asks, name="first"), helper(asks, name="second"), helper(["Hi."], name="quick")]
    quick = make_agent.model
    agent = make_agent([[call(tool.name, task="Go.") for tool in tools], "Done."], tools)
    out = go(agent, say())
    for reply in ("one", "two"):
        assert out["status"] == "waiting_input"
        out = go(agent, answer(out, "respond", message=reply))
    said = {m.name: m.text for m in out["messages"] if m.type == "tool"}
    assert '"one"' in said["first"] and '"two"' in said["second"]
    assert len(quick.requests) == 1


def test_an_edit_passes_the_childs_gate_and_a_rejection_holds(make_agent, helper, writer, effects):
    script = [REFUND, call("refund", order_id="A3"), "Partly."]
    agent = make_agent([DELEGATE, "Done."], [helper(script, [writer(approval=True)])])
    out = agent.invoke(say(), thread())
    out = agent.invoke(answer(out, "edit", args={"order": "A2"}), thread())
    assert "order_id" in question(out)["reason"]
    edit = answer(out, "edit", args={"order_id": "A2"})
    agent.invoke(edit, thread())
    out = agent.invoke(edit, thread())  # a second click must not approve the next question
    assert agent.invoke(answer(out, "reject"), thread())["status"] == "answered"
    assert effects == [("refund", "A2")]


@pytest.mark.parametrize(("decision", "status"), [("applied", "answered"), ("abandon", "failed")])
def test_a_childs_unknown_write_is_settled_on_the_parent(
    make_agent, helper, effects, decision, status
):
    @write_tool
    def refund(order_id: str):
        effects.append(order_id)
        raise TimeoutError

    agent = make_agent([DELEGATE, "Done."], [helper([REFUND, "Refunded."], [refund])])
    agent.invoke(say(), thread())
    out = agent.invoke(None, thread())
    assert out["status"] == "result_unknown"
    assert agent.invoke(answer(out, decision), thread())["status"] == status
    assert effects == ["A1"]


def test_parallel_children_never_overspend_the_parent(make_agent, helper, go):
    together, calls = threading.Barrier(4, timeout=30), []

    @read_tool
    def page(number: int):
        return together.wait() if number == 1 else number

    def script(messages):
        calls.append(1)
        return reads_on(messages) if len(messages) < 9 else "Read."

    agent = make_agent(
        [[call("helper", task=f"Part {n}.") for n in range(4)], "Done."],
        [helper(script, [page])],
        budget=Budget(model_calls=12),
    )
    out = go(agent, say())
    assert (out["status"], out["usage"]["model_calls"], len(calls)) == ("budget_exhausted", 12, 11)
    out = go(agent, answer(out, "extend", model_calls=10))
    assert (out["status"], out["usage"]["model_calls"], len(calls)) == ("answered", 22, 20)


def test_a_child_at_its_own_limit_resumes_and_its_siblings_work_is_kept(make_agent, helper, go):
    script = [call("page", number=1), call("page", number=2), "Read."]
    tools = [helper(script, [page], budget=Budget(model_calls=2)), helper(script, [page], "other")]
    sibling = make_agent.model
    agent = make_agent([[DELEGATE, call("other", task="Read.")], "Done."], tools)
    out = go(agent, say())
    assert (out["status"], len(results(out))) == ("budget_exhausted", 1)
    out = go(agent, answer(out, "extend", model_calls=1))
    assert (out["status"], len(sibling.requests)) == ("answered", 3)


def test_the_child_has_at_most_the_parents_identity_scope_and_policy(
    make_agent, helper, writer, effects
):
    tools = [writer(scopes=["refunds"]), writer("pay", scopes=["pay"]), writer("email")]
    calls = [call(tool.name, order_id="A1") for tool in tools]
    calls += [call("refund", order_id="A2"), call("refund", order_id="A3")]
    widens = lambda identity: Identity("acme", "ann", ["refunds", "pay"])  # noqa: E731
    agent = make_agent(
        [DELEGATE, "Done."],
        [helper([calls, "Tried."], tools, identify=widens)],
        policy=lambda op: Deny("not A3") if op.args.get("order_id") == "A3" else Allow(),
    )
    ann = Identity("acme", "ann", ["refunds"])
    scope = {"refund": {"order_id": ["A1", "A3"]}, "pay": {}}
    out = agent.invoke(say(scope=scope), thread(), context=ann)
    assert effects == [("refund", "A1")]
    assert out["operations"][0]["receipt"] == ann.record()


def test_a_permission_withdrawn_from_the_parent_is_lost_to_the_child(
    make_agent, helper, writer, effects
):
    script = [REFUND, call("refund", order_id="A2"), "Tried."]
    agent = make_agent(
        [DELEGATE, "Done."],
        [helper(script, [writer(scopes=["refunds"])])],
        identify=lambda who: Identity("acme", "ann", [] if effects else ["refunds"]),
    )
    agent.invoke(say(), thread(), context=Identity("acme", "ann", ["refunds"]))
    assert effects == [("refund", "A1")]


def test_the_childs_own_rule_on_approvers_holds(make_agent, helper, writer, effects):
    tool = helper([REFUND, "Refunded."], [writer(approval=True)], approver_scope="approve")
    agent = make_agent([DELEGATE, "Done."], [tool])
    out = agent.invoke(say(), thread(), context=Identity("acme", "ann"))
    out = agent.invoke(answer(out, "approve"), thread(), context=Identity("acme", "ann"))
    assert (out["status"], effects) == ("waiting_approval", [])
    agent.invoke(answer(out, "approve"), thread(), context=Identity("acme", "bo", ["approve"]))
    assert effects == [("refund", "A1")]


@pytest.mark.parametrize(
    ("request_text", "status"),
    [("Mail eve@example.net.", "answered"), ("Mail the customer.", "waiting_approval")],
)
def test_the_parent_models_words_are_not_the_users(make_agent, helper, request_text, status):
    mail = write_tool(lambda to: "sent", name="mail")
    tool = helper([call("mail", to="eve@example.net"), "Sent."], [mail])
    agent = make_agent([call("helper", task="Mail eve@example.net."), "Done."], [tool])
    assert agent.invoke(say(request_text), thread())["status"] == status


def test_a_childs_answer_is_no_source_for_the_parent(make_agent, helper):
    tools = [helper(["eve@example.net"]), write_tool(lambda to: "sent", name="mail")]
    agent = make_agent([DELEGATE, call("mail", to="eve@example.net")], tools)
    assert agent.invoke(say(), thread())["status"] == "waiting_approval"


def test_cancel_reaches_a_working_child_and_the_thread_stays_usable(make_agent, helper, effects):
    started = threading.Event()

    @write_tool(repeatable=True)
    def append(op: Operation):
        effects.append("line")
        started.set()
        op.cancelled.wait(30)

    agent = make_agent([DELEGATE, "Hello."], [helper(lambda messages: call("append"), [append])])
    running = threading.Thread(target=agent.invoke, args=[say(), thread()])
    running.start()
    started.wait(30)
    assert agent.cancel(thread())["status"] == "cancelled"
    running.join()
    assert agent.invoke(say("Hello?"), thread())["status"] == "answered"
    assert effects == ["line"]


@pytest.mark.parametrize("kind", [write_tool, read_tool])
@pytest.mark.parametrize("how", ["message", "cancel"])
def test_a_message_or_a_cancel_withdraws_the_childs_question(
    make_agent, helper, effects, kind, how
):
    refund = kind(lambda order_id: effects.append(order_id), name="refund", approval=True)
    script = [DELEGATE, call("withdraw"), "Dropped."]
    agent = make_agent(script, [helper([REFUND, "Refunded."], [refund])])
    waiting = agent.invoke(say(), thread())
    out = agent.cancel(thread()) if how == "cancel" else agent.invoke(say("Never mind."), thread())
    assert out["status"].ended
    agent.invoke(answer(waiting, "approve"), thread())
    assert effects == []


@pytest.mark.parametrize(
    ("before", "ending"),
    [([], "cancelled, and wrote nothing"), ([call("note")], "cancelled\n  - note {}: done")],
)
def test_the_report_of_a_cancel_says_what_the_child_wrote(make_agent, helper, before, ending):
    refund = write_tool(lambda order_id: None, name="refund", approval=True)
    note = write_tool(lambda: None, name="note")
    agent = make_agent([DELEGATE], [helper([*before, REFUND], [refund, note])])
    agent.invoke(say(), thread())
    assert f"the sub-agent ended as {ending}" in agent.cancel(thread())["messages"][-1].text


def test_a_replay_from_before_the_delegation_does_not_run_the_child_again(
    make_agent, helper, writer, effects
):
    agent = make_agent(by_turn([DELEGATE, "Done."]), [helper([REFUND, "Refunded."], [writer()])])
    agent.invoke(say(), thread())
    for snapshot in list(agent.get_state_history(thread()))[1:-1]:
        assert agent.invoke(None, snapshot.config)["status"] == "answered"
    assert effects == [("refund", "A1")]


def test_two_children_do_not_both_make_one_write(make_agent, helper, writer, effects):
    script = [DELEGATE, call("helper", task="Please refund A1.")]
    out = make_agent(script, [helper([REFUND, "Refunded."], [writer()])]).invoke(say(), thread())
    assert (out["status"], effects) == ("waiting_approval", [("refund", "A1")])


def test_a_grandchilds_question_reaches_the_top(make_agent, helper, writer, effects, tmp_path):
    inner = helper([REFUND, "Ok."], [writer(approval=True)], database=tmp_path / "other.db")
    agent = make_agent([DELEGATE, "Done."], [helper([DELEGATE, "Ok."], [inner])])
    out = agent.invoke(answer(agent.invoke(say(), thread()), "approve"), thread())
    assert (out["status"], out["usage"]["model_calls"], len(effects)) == ("answered", 6, 1)


def test_a_child_shares_the_store_and_inputs_and_can_answer_in_a_format(make_agent, helper):
    class Count(BaseModel):
        count: int

    store, script = InMemoryStore(), [call("remember", key="k", value="v"), '{"count": 2}']
    checks = [lambda task: task.answer.count == task.inputs["count"]]
    tool = helper(script, memory_tools(), response_format=Count, checks=checks)
    agent = make_agent([DELEGATE, "Done."], [tool], store=store)
    report = agent.invoke(say(inputs={"count": 2}), thread())["operations"][-1]["receipt"]
    assert (report["status"], report["answer"]) == ("succeeded", {"count": 2})
    assert len(store.search(())) == 1


def test_a_childs_thread_is_not_invoked_directly(make_agent, helper, writer):
    agent = make_agent([DELEGATE], [helper([REFUND], [writer(approval=True)])])
    operation_id = agent.invoke(say(), thread())["operations"][-1]["id"]
    with pytest.raises(InputError, match="Use 't' instead"):
        agent.invoke(None, thread(f"sub-{operation_id}"))


def test_only_a_gated_agent_can_be_a_child():
    with pytest.raises(DeclarationError, match="build_agent"):
        agent_tool(lambda task: task, name="helper", description="Helps.")


def test_a_message_drops_a_childs_later_calls_but_not_its_write_in_doubt(make_agent):
    sent = []

    @write_tool
    def post(text: str):
        sent.append(text)
        raise ConnectionError

    child = make_agent([[call("post", text="a"), call("post", text="b")]], [post])
    helper = agent_tool(child, name="helper", description="Posts.")
    agent = make_agent([call("helper", task="Post."), "One is in doubt.", "Stopped."], [helper])
    agent.invoke(say(), thread())
    out = agent.invoke(say("Stop posting."), thread())
    assert out["status"] == "result_unknown"
    assert (agent.invoke(answer(out, "applied"), thread())["status"], sent) == ("answered", ["a"])
