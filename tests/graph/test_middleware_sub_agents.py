"""Several agents on one thread of a host, each with the middleware."""

import asyncio

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Send
from middleware_hosts import Bank, Replies, reply
from support import answer, question, say, thread

from surefoot import (
    Guard,
    GuardMiddleware,
    Identity,
    InputError,
    Inspector,
    record_answer,
    write_tool,
)
from surefoot.evals import ScriptedModel, call

pytestmark = pytest.mark.both_databases

ANN, BOB = Identity("acme", "ann", {"pay"}), Identity("acme", "bob")


@pytest.fixture
def bank(database, clock):
    return Bank(database, clock)


def doing_as_told(tool="pay"):
    return ScriptedModel(
        lambda said: "Done." if said[-1].type == "tool" else call(tool, invoice=said[-1].text)
    )


def sub_agent(guard):
    [tool] = guard.setup.tools
    parts = {"model": doing_as_told(tool), "middleware": [GuardMiddleware(guard)]}
    return {"name": tool, "description": "Does it.", "system_prompt": "Do it.", **parts}


def hand_over(*invoices, to=("pay", "pay")):
    tasks = [
        {"description": each, "subagent_type": name}
        for each, name in zip(invoices, to, strict=False)
    ]
    calls = [{"name": "task", "args": args, "id": f"call_{n}"} for n, args in enumerate(tasks)]
    return AIMessage("", tool_calls=calls)


def parent(replies, *guards, guarded=False):
    return create_deep_agent(
        Replies(messages=iter([*replies, "Done."])),
        subagents=[sub_agent(guard) for guard in guards],
        middleware=[GuardMiddleware(guards[0])] if guarded else [],
        checkpointer=InMemorySaver(),
    )


def test_sub_agents_and_their_parent_make_different_writes_with_no_question(bank):
    agent = parent([hand_over("A", "B"), reply("C")], bank.guard(), guarded=True)
    assert "__interrupt__" not in asyncio.run(agent.ainvoke(say(), thread()))
    assert sorted(bank.paid) == ["A", "B", "C"]


@pytest.mark.parametrize("guarded", [False, True], ids=["alone", "guarded parent"])
def test_a_write_that_another_sub_agent_made_is_neither_dropped_nor_sent_unasked(bank, guarded):
    guard = bank.guard(repeatable=True)
    agent = parent([hand_over("A"), hand_over("A")], guard, guarded=guarded)
    out = agent.invoke(say(), thread())
    assert "may repeat" in question(out)["reason"] and bank.paid == ["A"]
    agent.invoke(answer(out, "approve"), thread())
    assert bank.paid == ["A", "A"]


@pytest.mark.parametrize("guarded", [False, True], ids=["alone", "guarded parent"])
def test_a_sub_agent_has_none_of_an_earlier_users_rights(bank, guarded):
    guard = bank.guard(scopes=["pay"], key=["invoice"])
    agent = parent([hand_over("A"), "Paid.", hand_over("B")], guard, guarded=guarded)
    for user in (ANN, BOB):
        agent.invoke(say(), thread(), context=user)
    assert bank.paid == ["A"]


@pytest.mark.parametrize("guarded", [False, True], ids=["alone", "guarded parent"])
def test_the_next_sub_agent_does_not_run_as_the_approver(bank, guarded):
    guard = bank.guard(approval=True)
    agent = parent([hand_over("A"), hand_over("B")], guard, guarded=guarded)
    out = agent.invoke(say(), thread(), context=BOB)
    out = agent.invoke(answer(out, "approve"), thread(), context=ANN)
    record_answer(guard, question(out)["id"], {"type": "approve"}, context=ANN)
    agent.invoke(None, thread(), context=ANN)
    assert (bank.paid, bank.payers) == (["A", "B"], ["bob", "bob"])


def test_a_sub_agent_with_a_database_of_its_own_runs_as_its_parents_user(bank, tmp_path):
    own = bank.guard().with_database(tmp_path / "own.db")
    agent = create_deep_agent(
        Replies(messages=iter([hand_over("A"), "Done."])),
        subagents=[sub_agent(own)],
        middleware=[GuardMiddleware(bank.guard())],
        checkpointer=InMemorySaver(),
    )
    agent.invoke(say(), thread(), context=BOB, interrupt_before=["tools"])
    agent.invoke(None, thread(), context=ANN)
    assert bank.payers == ["bob"]


def test_two_guards_share_a_hosts_thread(bank, sent):
    @write_tool(approval=True)
    def remind(invoice: str):
        """Send a reminder."""
        sent.append(invoice)

    reminders = Guard([remind], name="reminders", database=bank.database, clock=bank.clock)
    agent = parent([hand_over("A", "B", to=("pay", "remind"))], bank.guard(), reminders)
    out = agent.invoke(say(), thread())
    record_answer(reminders, question(out)["id"], {"type": "approve"})
    agent.invoke(None, thread())
    assert (bank.paid, sent, Inspector(bank.database).pending()) == (["A"], ["B"], [])


def test_a_guard_under_a_new_name_is_refused_where_it_could_repeat_a_write(bank):
    bank.agent([reply("A")], bank.guard()).invoke(say(), thread())
    renamed = bank.agent([reply("A")], bank.guard(options={"name": "payments"}))
    with pytest.raises(InputError, match="name='guard'"):
        renamed.invoke(say(), thread())
    assert bank.paid == ["A"]


def test_each_branch_of_a_fan_out_makes_its_own_write(bank):
    builder = StateGraph(MessagesState)
    builder.add_node(
        "pay", create_agent(doing_as_told(), middleware=[GuardMiddleware(bank.guard())])
    )
    builder.add_conditional_edges(START, lambda _: [Send("pay", say(each)) for each in "ABC"])
    out = builder.compile(checkpointer=InMemorySaver()).invoke(say(), thread())
    assert "__interrupt__" not in out and sorted(bank.paid) == ["A", "B", "C"]


def test_a_guard_may_have_the_name_of_an_agent_that_is_a_node_of_its_host(bank, make_agent):
    builder = StateGraph(MessagesState).add_edge(START, "guard")
    guarded = bank.agent([reply("A")], bank.guard(), checkpointer=None)
    builder.add_sequence([("guard", make_agent(["Hello."])), ("pay", guarded)])
    builder.compile(checkpointer=InMemorySaver()).invoke(say(), thread())
    assert bank.paid == ["A"]
