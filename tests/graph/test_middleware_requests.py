"""Whose request a guarded call belongs to, and what is left of it when the host forgets."""

import asyncio
from dataclasses import dataclass

import pytest
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    PIIMiddleware,
    SummarizationMiddleware,
    after_agent,
    after_model,
    before_model,
)
from langchain_core.messages import HumanMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt
from middleware_hosts import Bank, Replies, reply
from support import answer, question, results, say, thread

from surefoot import (
    AccessDenied,
    Guard,
    GuardMiddleware,
    Identity,
    Inspector,
    record_answer,
    write_tool,
)

pytestmark = pytest.mark.both_databases

ANN, BOB = Identity("acme", "ann", {"pay"}), Identity("acme", "bob")


@pytest.fixture
def bank(database, clock):
    return Bank(database, clock)


@tool
def look(invoice: str) -> str:
    """Look at an invoice."""
    return "Unpaid."


def test_a_request_that_was_summarised_has_none_of_an_earlier_users_rights(bank):
    summaries = Replies(messages=iter(["Invoices."] * 9))
    summarise = SummarizationMiddleware(summaries, trigger=("messages", 3), keep=("messages", 2))
    replies = [reply("A"), "Paid.", reply("B", name="look"), reply("B")]
    agent = bank.agent(replies, bank.guard(scopes=["pay"]), [look], before=[summarise])
    agent.invoke(say(), thread(), context=ANN)
    out = agent.invoke(say("Pay B"), thread(), context=BOB)
    assert "lacks the permission" in results(out)[-1] and bank.paid == ["A"]


@before_model
def keep_the_first_message(state, runtime):
    if (messages := state["messages"])[-1].name == "look":
        return {"messages": [RemoveMessage(id=each.id) for each in messages[1:-2]]}


def test_nor_has_one_that_was_trimmed_away(bank):
    replies = [reply("A"), "Paid.", reply("B", name="look"), reply("B")]
    agent = bank.agent(replies, bank.guard(scopes=["pay"]), [look], before=[keep_the_first_message])
    agent.invoke(say(), thread(), context=ANN)
    out = agent.invoke(say("Pay B"), thread(), context=BOB)
    assert "lacks the permission" in results(out)[-1] and bank.paid == ["A"]


def test_nor_its_approvers(bank):
    replies = ["Hello.", reply("A"), reply("B", name="look"), reply("B")]
    agent = bank.agent(replies, bank.guard(approval=True), [look], before=[keep_the_first_message])
    agent.invoke(say("Hello."), thread(), context=BOB)
    out = agent.invoke(say("Pay A and B"), thread(), context=BOB)
    while "__interrupt__" in out:
        out = agent.invoke(answer(out, "approve"), thread(), context=ANN)
    assert bank.payers == ["bob", "bob"]


def reminding(**marks):
    @before_model
    def remind(state, runtime):
        return {"messages": [HumanMessage("Careful.", additional_kwargs=marks)]}

    return remind


@after_model(can_jump_to=["model"])
def insist(state, runtime):
    if state["messages"][-1].text == "Tired.":
        return {"messages": [HumanMessage("Go on.")], "jump_to": "model"}


@pytest.mark.parametrize(
    ("middleware", "between"),
    [(reminding(), []), (reminding(lc_source="reminder"), []), (insist, ["Tired."])],
    ids=["a reminder", "a marked reminder", "after an answer"],
)
def test_a_message_that_middleware_adds_begins_no_request(bank, middleware, between):
    replies = [reply("A"), *between, reply("B")]
    agent = bank.agent(replies, bank.guard(approval=True), before=[middleware])
    out = agent.invoke(say(), thread(), context=BOB)
    while "__interrupt__" in out:
        out = agent.invoke(answer(out, "approve"), thread(), context=ANN)
    assert bank.payers == ["bob", "bob"]


@after_agent(can_jump_to=["model"])
def send_back(state, runtime):
    if state["messages"][-1].text == "Tired.":
        return {"messages": [HumanMessage("Go on.")], "jump_to": "model"}


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("is_async", [False, True], ids=["invoke", "ainvoke"])
def test_nor_does_one_that_it_adds_as_the_run_ends(bank, place, is_async):
    replies = [reply("A"), "Tired.", reply("B"), "Tired.", reply("C")]
    agent = bank.agent(replies, bank.guard(approval=True), **{place: [send_back]})

    def run(given, user):
        if is_async:
            return asyncio.run(agent.ainvoke(given, thread(), context=user))
        return agent.invoke(given, thread(), context=user)

    out = run(say(), BOB)
    while "__interrupt__" in out:
        out = run(answer(out, "approve"), ANN)
    assert bank.payers == ["bob"] * 3


def test_a_later_middleware_can_pause_for_a_review_before_it_sends_the_run_back(bank):
    @after_agent(can_jump_to=["model"])
    def review(state, runtime):
        if state["messages"][-1].text == "Tired.":
            return {"messages": [HumanMessage(interrupt("Good?"))], "jump_to": "model"}

    agent = bank.agent(["Tired.", reply("A")], bank.guard(), after=[review])
    agent.invoke(say(), thread(), context=BOB)
    agent.invoke(Command(resume="Go on."), thread(), context=ANN)
    assert bank.payers == ["bob"]


def test_a_run_with_two_guards_can_be_sent_back(bank):
    class Second(GuardMiddleware):
        """LangChain takes only one middleware of a name."""

    mail = write_tool(lambda to: None, name="mail")
    second = Second(Guard([mail], database=bank.database, name="mail"))
    agent = bank.agent(["Tired.", reply("A")], bank.guard(), before=[send_back], after=[second])
    agent.invoke(say(), thread(), context=BOB)
    assert bank.payers == ["bob"]


def test_a_run_that_was_sent_back_still_ends(bank):
    replies = ["Tired.", reply("A"), "Paid.", reply("B")]
    agent = bank.agent(replies, bank.guard(scopes=["pay"]), before=[send_back])
    agent.invoke(say(), thread(), context=ANN)
    out = go_on_from(agent, say("Pay B"), BOB)
    assert "lacks the permission" in results(out)[-1] and bank.paid == ["A"]


def test_an_added_message_does_not_keep_an_approver_with_fewer_rights_from_approving(bank):
    guard = bank.guard(approval=True, scopes=["pay"])
    agent = bank.agent([reply("A")], guard, before=[reminding()])
    out = agent.invoke(say(), thread(), context=ANN)
    agent.invoke(answer(out, "approve"), thread(), context=BOB)
    assert bank.payers == ["ann"]


def test_whoever_adds_a_message_to_anothers_unfinished_run_is_a_guest(bank):
    agent = bank.agent([reply("B")], bank.guard(scopes=["pay"]))
    agent.invoke(say(), thread(), context=ANN, interrupt_before=["model"])
    out = go_on_from(agent, say("Pay B"), BOB)
    assert "the words of bob" in question(out)["reason"] and bank.paid == []


@pytest.mark.parametrize("config", [thread(), None], ids=["thread", "no thread"])
def test_a_message_id_that_comes_again_lends_no_rights(bank, config):
    guard = bank.guard(scopes=["pay"], key=["invoice"])
    for user, invoice in ((ANN, "A"), (BOB, "B")):
        agent = bank.agent([reply(invoice)], guard, checkpointer=None)
        agent.invoke({"messages": [HumanMessage("Pay it", id="1")]}, config, context=user)
    assert bank.paid == ["A"]


def reviewed_first(bank, guard):
    return bank.agent([reply("A")], guard, before=[HumanInTheLoopMiddleware({"pay": True})])


GO_ON = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.mark.parametrize(
    ("sender", "resumer", "payers"),
    [(ANN, BOB, ["ann"]), (ANN, None, ["ann"]), (BOB, ANN, [])],
    ids=["another user", "nobody", "a user with more rights"],
)
def test_a_call_runs_as_the_sender_after_another_middlewares_pause(bank, sender, resumer, payers):
    agent = reviewed_first(bank, bank.guard(scopes=["pay"]))
    agent.invoke(say(), thread(), context=sender)
    agent.invoke(GO_ON, thread(), context=resumer)
    assert bank.payers == payers and Inspector(bank.database).thread("t").tenant == "acme"


def test_the_sender_cannot_approve_after_another_middlewares_pause(bank):
    agent = reviewed_first(bank, bank.guard(approval=True, options={"separate_approver": True}))
    agent.invoke(say(), thread(), context=ANN)
    out = agent.invoke(GO_ON, thread(), context=BOB)
    out = agent.invoke(answer(out, "approve"), thread(), context=ANN)
    assert "other than the requester" in question(out)["refused"]
    agent.invoke(answer(out, "approve"), thread(), context=BOB)
    assert bank.payers == ["ann"]


@pytest.mark.parametrize("sender", [Identity("globex", "eve"), None], ids=["tenant", "nobody"])
@pytest.mark.parametrize("is_used", [False, True], ids=["new thread", "used thread"])
def test_whoever_resumes_lends_the_sender_no_tenant(bank, sender, is_used):
    guard = bank.guard()
    if is_used:
        bank.agent([reply("Z")], guard).invoke(say("Pay Z"), thread(), context=ANN)
    agent = reviewed_first(bank, guard)
    agent.invoke(say(), thread(), context=sender)
    with pytest.raises(AccessDenied):
        agent.invoke(GO_ON, thread(), context=ANN)
    assert "A" not in bank.paid


def test_a_client_that_writes_to_the_state_cannot_name_another_sender(bank):
    agent = reviewed_first(bank, bank.guard(scopes=["pay"]))
    agent.invoke(say(), thread(), context=BOB)
    noted = agent.get_state(thread()).values["surefoot_request"]
    changed = {"surefoot_request": noted | {"sender": ANN.record()}}
    out = agent.invoke(Command(resume=GO_ON.resume, update=changed), thread(), context=BOB)
    assert "lacks the permission" in results(out)[-1] and bank.paid == []


def anns_turn(bank, *, has_paid):
    """Ann has had her answer. Her front end has been sent the state, and so has Bob's."""
    replies = [*[reply("A")] * has_paid, "Done.", reply("B")]
    agent = bank.agent(replies, bank.guard(scopes=["pay"]))
    agent.invoke(say(), thread(), context=ANN)
    return agent, agent.get_state(thread()).values


def go_on_from(agent, state, user):
    """As a server does whose front end sends the state."""
    agent.update_state(thread(), state, as_node="GuardMiddleware.before_agent")
    return agent.invoke(None, thread(), context=user)


@pytest.mark.parametrize("has_paid", [False, True])
def test_a_client_cannot_send_a_message_under_anothers_seal(bank, has_paid):
    agent, state = anns_turn(bank, has_paid=has_paid)
    noted = state["surefoot_request"] | {"message_id": "bobs"}
    sent = {"messages": [HumanMessage("Pay B", id="bobs")], "surefoot_request": noted}
    out = go_on_from(agent, sent, BOB)
    assert "lacks the permission" in results(out)[-1] and "B" not in bank.paid


@pytest.mark.parametrize(
    ("has_paid", "change"), [(False, {}), (True, {}), (True, {"seal": ""})], ids=str
)
def test_a_client_that_rewords_anothers_message_is_a_guest(bank, has_paid, change):
    agent, state = anns_turn(bank, has_paid=has_paid)
    reworded = HumanMessage("Pay B", id=state["messages"][0].id)
    sent = {"messages": [reworded], "surefoot_request": state["surefoot_request"] | change}
    out = go_on_from(agent, sent, BOB)
    assert "the words of bob" in question(out)["reason"]
    out = agent.invoke(answer(out, "approve"), thread(), context=BOB)
    assert "refused" in question(out) and "B" not in bank.paid


@pytest.mark.parametrize(
    ("left", "told"),
    [([], "the words of bob"), (["summary"], "lacks the permission")],
    ids=["nothing", "a summary"],
)
def test_a_client_that_removes_anothers_message_gains_no_rights(bank, left, told):
    agent, state = anns_turn(bank, has_paid=True)
    removed = [RemoveMessage(id=each.id) for each in state["messages"]]
    summary = [HumanMessage("Paid.", additional_kwargs={"lc_source": each}) for each in left]
    out = go_on_from(agent, {"messages": [*removed, *summary, HumanMessage("Pay B")]}, BOB)
    assert told in (results(out)[-1] if left else question(out)["reason"]) and bank.paid == ["A"]


@pytest.mark.parametrize("note", ["text", {"thread_id": "t"}], ids=str)
def test_a_note_that_a_client_has_spoilt_does_not_stop_the_next_request(bank, note):
    agent, _ = anns_turn(bank, has_paid=True)
    agent.update_state(thread(), {"surefoot_request": note})
    agent.invoke(say("Pay B"), thread(), context=ANN)
    assert bank.paid == ["A", "B"]


@pytest.mark.parametrize(
    ("sender", "resumer", "declared", "payers"),
    [
        (ANN, BOB, {"scopes": ["pay"], "approval": True}, ["ann"]),
        (BOB, ANN, {}, ["bob"]),
        (BOB, ANN, {"scopes": ["pay"]}, []),
    ],
    ids=["the guard's pause", "another's pause", "a user with more rights"],
)
def test_a_message_that_middleware_redacts_is_still_its_senders(
    bank, sender, resumer, declared, payers
):
    asks = "approval" in declared
    before = [PIIMiddleware("email"), HumanInTheLoopMiddleware({"pay": not asks})]
    agent = bank.agent([reply("A")], bank.guard(**declared), before=before)
    out = agent.invoke(say("Pay A for eve@example.com"), thread(), context=sender)
    out = agent.invoke(answer(out, "approve") if asks else GO_ON, thread(), context=resumer)
    assert "__interrupt__" not in out and bank.payers == payers


def test_the_senders_credentials_are_waited_for_and_never_stored(bank):
    agent = reviewed_first(bank, bank.guard())
    agent.invoke(say(), thread(), context=Identity("acme", "ann", credentials={"token": "s3cr3t"}))
    out = agent.invoke(GO_ON, thread(), context=BOB)
    assert (question(out)["kind"], bank.paid) == ("credentials", [])
    assert "s3cr3t" not in repr(list(agent.checkpointer.list(thread())))


def test_a_credential_in_a_message_stays_out_of_the_journal(bank):
    ann = Identity("acme", "ann", {"pay"}, {"token": "s3cr3t"})
    guard = bank.guard(scopes=["pay"])
    for _ in range(2):  # the second has lost its checkpoints
        out = bank.agent([reply("A")], guard).invoke(say("Pay A: s3cr3t"), thread(), context=ann)
    assert (results(out), bank.paid) == (['{"number": 1}'], ["A"])
    stored = repr(Inspector(bank.database).timeline("t"))
    assert "Pay A: [redacted]" in stored and "s3cr3t" not in stored


def test_a_message_from_update_state_is_a_new_request(bank):
    agent = bank.agent([reply("A"), "Paid.", reply("B")], bank.guard(scopes=["pay"]))
    agent.invoke(say(), thread(), context=ANN)
    agent.update_state(thread(), say("Pay B"), as_node="GuardMiddleware.before_agent")
    out = agent.invoke(None, thread(), context=BOB)
    assert "lacks the permission" in results(out)[-1] and bank.paid == ["A"]


@pytest.mark.parametrize(
    ("declared", "invoices"), [({}, "AB"), ({}, "BA"), ({"repeatable": True}, "AA")], ids=str
)
def test_a_reply_that_was_half_sent_is_finished_after_lost_checkpoints(bank, declared, invoices):
    guard = bank.guard(**declared)
    bank.agent([reply("A")], guard).invoke(say(), thread())
    for _ in range(2):
        out = bank.agent([reply(*invoices)], guard).invoke(say(), thread())
        assert sorted(results(out)) == ['{"number": 1}', '{"number": 2}']
    assert bank.paid == sorted(invoices)


@pytest.mark.parametrize("before", ["model", "tools"])
def test_a_request_that_is_sent_again_to_a_checkpoint_that_lags_gets_its_receipts(bank, before):
    guard = bank.guard(repeatable=True)
    agent = bank.agent([reply("A"), "Paid.", reply("A", "B")], guard)
    agent.invoke(say(), thread())
    history = {state.next: state.config for state in agent.get_state_history(thread())}
    out = agent.invoke(say(), history[before,])
    assert "__interrupt__" not in out and bank.paid == ["A", "B"]


def test_the_same_words_after_an_answer_are_a_new_request(bank):
    agent = bank.agent([reply("A"), "No.", reply("A")], bank.guard(approval=True))
    agent.invoke(answer(agent.invoke(say(), thread()), "reject"), thread())
    agent.invoke(answer(agent.invoke(say(), thread()), "approve"), thread())
    assert bank.paid == ["A"]


def test_the_same_words_after_other_words_are_a_new_request_though_none_was_answered(bank):
    guard = bank.guard(approval=True)
    agent = bank.agent([reply("A"), reply("B"), reply("C"), reply("A")], guard)
    agent.invoke(answer(agent.invoke(say(), thread()), "reject"), thread())
    agent.invoke(say("Wait."), thread(), interrupt_before=["tools"])
    assert question(agent.invoke(say(), thread()))["kind"] == "approval"


def test_a_replay_sends_nothing_even_after_pruning(bank):
    agent = bank.agent([reply("A"), "Paid.", reply("A")], bank.guard(repeatable=True))
    agent.invoke(say(), thread())
    assert Inspector(bank.database).prune(0).threads == 1
    history = {state.next: state.config for state in agent.get_state_history(thread())}
    assert results(agent.invoke(None, history["model",])) == ['{"number": 1}']


@pytest.mark.parametrize(
    ("given", "paid"),
    [({"type": "approve"}, ["A"]), ({"type": "edit", "args": {"invoice": "B"}}, ["B"])],
    ids=["approve", "edit"],
)
def test_a_decision_outlasts_lost_checkpoints_and_is_used_once(bank, given, paid):
    guard = bank.guard(approval=True, repeatable=True)
    out = bank.agent([reply("A")], guard).invoke(say(), thread())
    record_answer(guard, question(out)["id"], given)
    for _ in range(2):
        out = bank.agent([reply("A")], guard).invoke(say(), thread())
        assert '"number": 1' in results(out)[0] and bank.paid == paid


def test_an_unused_approval_does_not_outlast_a_new_message(bank):
    guard = bank.guard(approval=True)
    agent = bank.agent([reply("A")], guard)
    out = agent.invoke(say(), thread())
    paused = agent.get_state(thread()).config
    record_answer(guard, question(out)["id"], {"type": "approve"})
    agent.invoke(say("Do not pay after all."), thread())
    assert question(agent.invoke(None, paused))["kind"] == "approval" and bank.paid == []


def test_a_tool_of_the_host_keeps_its_context_and_returns_directly(bank, sent):
    @dataclass(frozen=True)
    class Context:
        user: str
        region: str

    @tool(return_direct=True)
    def pay(invoice: str, runtime: ToolRuntime[Context]) -> str:
        """Pay an invoice."""
        sent.append(runtime.context)
        return "Paid."

    guard = Guard([write_tool(pay, approval=True)], database=bank.database)
    agent = bank.agent([reply("A")], guard, context_schema=Context)
    out = agent.invoke(say(), thread(), context=Context("bob", "eu"))
    out = agent.invoke(answer(out, "approve"), thread(), context=Context("ann", "eu"))
    assert (sent, out["messages"][-1].text) == ([Context("bob", "eu")], "Paid.")
