"""Every way into the graph, and what bad input or a bad database does."""

import asyncio
import sqlite3
import threading

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from refunds import Shop, once, refund, stubborn
from support import answer, question, results, say, thread

from surefoot import InputError, StorageError, SurefootError, ThreadBusy, build_agent
from surefoot.graph.transitions import IllegalTransition, target_of
from surefoot.journal import Lease, schema


@pytest.fixture
def shop(desk_server, proxy, database):
    return Shop(desk_server, proxy, database, "neither")


def read_until(stream, node):
    next(chunk for chunk in stream if node in chunk)


def test_wrong_input_is_refused_with_its_cause_and_starts_no_thread(make_agent):
    agent = make_agent([])
    for given, cause in [
        ("Refund it", "Send a dict"),
        ({"message": "Refund it"}, "Did you mean 'messages'"),
        ({"messages": []}, "no message from the user"),
        ({"messages": [("robot", "Hi")]}, "cannot be read"),
        ({"messages": [RemoveMessage(id="1")]}, "never cut"),
        (say("  "), "is empty"),
        (say(status="succeeded"), "harness alone"),
        (say(inputs=[1]), "must be a dict"),
        (say(scope={"refund": {}}), "names no tool"),
        (None, "no thread 't'"),
        (Command(resume={"type": "approve"}), "no thread 't'"),
    ]:
        with pytest.raises(InputError, match=cause):
            agent.invoke(given, thread())
    assert agent.harness.journal.thread("t") is None


@pytest.mark.parametrize("config", [None, {}, thread(" "), thread("a\0b"), thread("x" * 600)])
def test_a_missing_or_unusable_thread_id_is_named(make_agent, config):
    with pytest.raises(InputError, match="thread_id"):
        make_agent([]).invoke(say(), config)


def test_a_missing_api_key_is_named(database):
    with pytest.raises(SurefootError, match="OPENAI_API_KEY"):
        build_agent("gpt-4o-mini", database=database)


@pytest.mark.parametrize("given", [None, say()])
def test_an_unknown_checkpoint_does_not_restart_the_thread(make_agent, given):
    agent = make_agent(["Hello."])
    before = agent.invoke(say(), thread())
    with pytest.raises(InputError, match="no checkpoint"):
        agent.invoke(given, {"configurable": {"thread_id": "t", "checkpoint_id": "1f0"}})
    assert agent.invoke(None, thread()) == before


def test_a_thread_that_never_got_a_message_asks_for_one(make_agent):
    agent = make_agent(["Hello."])
    with pytest.raises(InvalidUpdateError, match="no_such_node"):
        agent.update_state(thread(), say(), as_node="no_such_node")
    with pytest.raises(InputError, match="Send a message"):
        agent.invoke(None, thread())
    agent.update_state(thread(), {"messages": [("system", "Be brief.")]}, as_node="propose")
    with pytest.raises(InputError, match="no message from the user"):
        agent.invoke(None, thread())
    assert agent.invoke(say(), thread())["status"] == "answered"


@pytest.mark.both_databases
def test_a_replay_from_before_any_request_is_refused_and_leaves_the_task_waiting(shop):
    agent = shop.agent(stubborn(200))
    seeded = agent.update_state(thread(), {"messages": [("system", "Be brief.")]}, "propose")
    requested = agent.update_state(thread(), say(), "propose")
    out = agent.invoke(None, requested)
    with pytest.raises(InputError, match="no message from the user"):
        agent.invoke(None, seeded)
    assert agent.invoke(answer(out, "approve"), thread())["status"] == "succeeded"
    agent.update_state(thread("other"), say(), "propose")
    assert agent.invoke(None, thread("other"))["status"] == "waiting_approval"


def test_a_message_that_is_delivered_twice_counts_once(shop):
    agent, given = shop.agent(stubborn(200)), {"messages": [HumanMessage("Refund.", id="m1")]}
    first = agent.invoke(given, thread())
    assert question(agent.invoke(given, thread())) == question(first)
    done = agent.invoke(answer(first, "approve"), thread())
    assert agent.invoke(given, thread()) == done
    with pytest.raises(InputError, match="its own id"):
        agent.invoke({"messages": [HumanMessage("Something else.", id="m1")]}, thread())
    assert shop.amounts() == [200]


def test_no_route_leads_round_the_gate(shop):
    agent = shop.agent(stubborn(200))
    click = answer(agent.invoke(say(), thread()), "approve").resume
    for command in (Command(goto="execute"), Command(resume=click, update=say())):
        with pytest.raises(InputError, match="skip the gate"):
            agent.invoke(command, thread())
    with pytest.raises(InputError, match="only messages"):
        agent.update_state(thread(), {"status": "succeeded"})
    for node in agent.builder.nodes:
        agent.update_state(thread(), None, as_node=node)
        assert agent.invoke(None, thread())["status"] == "waiting_approval"
    assert shop.proxy.writes == []


def test_update_state_cannot_write_under_a_task_that_has_succeeded(shop):
    agent = shop.agent([refund(), "Done.", refund(order_id="A123")])
    agent.invoke(say(), thread())
    arguments = {"order_id": "A123", "amount": 1, "reason": ""}
    forged = AIMessage("", tool_calls=[{"name": "create_draft", "args": arguments, "id": "c"}])
    for messages in ([("system", "Go on.")], [forged]):
        agent.update_state(thread(), {"messages": messages}, as_node="assemble_context")
        agent.invoke(None, thread())
    assert shop.amounts() == [40]


def test_a_run_can_be_stopped_before_every_node(shop):
    shop.proxy.inject("reply_lost")
    agent = shop.agent(None, shop.tool(lookup=shop.find, verify=shop.read_back))
    agent.invoke(say(), thread(), interrupt_before="*")
    stops = []
    while upcoming := agent.get_state(thread()).next:
        stops += upcoming
        out = agent.invoke(None, thread(), interrupt_before="*")
    assert set(stops) == set(agent.builder.nodes) - {"ask_human"}
    assert (out["status"], shop.amounts()) == ("succeeded", [40])


def test_a_pass_does_not_outlive_interrupt_before_execute(shop):
    agent = shop.agent(once(refund()))
    agent.invoke(say(), thread(), interrupt_before=["execute"])
    shop.change_order(refundable=10)
    assert results(agent.invoke(None, thread()))[0].startswith("Denied")
    assert shop.proxy.writes == []


@pytest.mark.parametrize("change", ["version", "rules"])
def test_a_pass_does_not_outlive_a_slow_reader(shop, change):
    stream = shop.agent().stream(say(), thread())
    read_until(stream, "policy_gate")
    if change == "version":
        shop.change_order()
    else:
        shop.back_office.change_rules({"approval_threshold": 10})
        shop.clock.skip(2)
    assert "__interrupt__" in list(stream)[-1]
    assert shop.proxy.writes == []


def test_a_node_can_call_it_on_a_thread_of_its_own(shop):
    agent = shop.agent()

    def outer(node):
        return StateGraph(MessagesState).add_node("inner", node).add_edge(START, "inner").compile()

    graph = outer(lambda state: {"messages": agent.invoke(state, thread())["messages"][-1:]})
    assert graph.invoke(say(), thread("outer"))["messages"][-1].text == "Done."
    assert shop.amounts() == [40]


def test_a_half_read_stream_holds_its_thread_until_it_is_closed(shop):
    agent = shop.agent(lock_timeout=0.05)
    stream = agent.stream(say(), thread())
    read_until(stream, "execute")
    with pytest.raises(ThreadBusy, match="finished or closed"):
        agent.invoke(None, thread())
    stream.close()
    assert (agent.invoke(None, thread())["status"], shop.amounts()) == ("succeeded", [40])


def test_a_question_can_be_answered_from_inside_the_loop_over_a_stream(shop):
    agent = shop.agent(stubborn(200), lock_timeout=0.05)

    async def main():
        async for chunk in agent.astream(say(), thread()):
            if "__interrupt__" in chunk:
                return agent.invoke(answer(chunk, "approve"), thread())  # sync, inside a loop

    assert asyncio.run(main())["status"] == "succeeded"


def test_a_task_that_is_cancelled_again_and_again_as_it_opens_leaks_no_lock(
    make_agent, monkeypatch
):
    agent, at_the_lock, go_on = make_agent(["Hello."]), threading.Event(), threading.Event()
    lock = Lease.lock

    def slow_lock(*args):
        unlock = lock(*args)
        at_the_lock.set()
        go_on.wait(30)
        return unlock

    async def main():
        task = asyncio.create_task(agent.ainvoke(say(), thread()))
        await asyncio.to_thread(at_the_lock.wait, 30)
        while task.cancel():  # as anyio's cancel scopes do
            await asyncio.sleep(0)

    monkeypatch.setattr(Lease, "lock", staticmethod(slow_lock))
    asyncio.run(main())
    go_on.set()
    assert agent.invoke(say(), thread())["status"] == "answered"


@pytest.mark.both_databases
def test_two_owners_never_get_the_same_epoch_and_a_past_one_saves_nothing(make_agent):
    agent = make_agent(["Hello."])
    agent.invoke(say(), thread())
    journal = agent.harness.journal
    as_read = journal.thread("t")
    first = Lease(journal, as_read, lambda: None)
    with pytest.raises(ThreadBusy):
        Lease(journal, as_read, lambda: None)
    second = Lease(journal, journal.thread("t"), lambda: None)
    with pytest.raises(ThreadBusy):
        first.release()
    second.release()
    with pytest.raises(ThreadBusy):
        second.commit(lambda session: None)


def test_a_question_is_flushed_before_anyone_can_see_it(shop):
    agent = shop.agent(stubborn(200))
    agent.invoke(say(), thread())
    with agent.harness.journal.database.reading() as session:
        assert session.execute("PRAGMA synchronous") == [(2,)]  # FULL, as the last commit left it


def test_a_move_that_is_not_in_the_table_raises():
    with pytest.raises(IllegalTransition, match="propose"):
        target_of("propose", "passed")


def test_a_database_that_cannot_be_written_is_named(make_agent, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, " * 100)
    for path in (tmp_path / "missing" / "agent.db", tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(StorageError, match=path.name):
            make_agent([], database=path)
    assert (tmp_path / "notes.txt").read_text() == "not a database, " * 100


@pytest.mark.parametrize(
    ("trouble", "remedy"),
    [("max_page_count = 1", "Free some disk space"), ("query_only = ON", "writable")],
)
def test_nothing_is_sent_when_the_intent_cannot_be_saved(shop, trouble, remedy):
    agent = shop.agent(once(refund(reason="long " * 90)), shop.tool(policy=None, version=None))
    stream = agent.stream(say("Refund it. " * 2000), thread())
    read_until(stream, "policy_gate")
    with agent.harness.journal.database.reading() as session:
        session.execute("CREATE TABLE ballast (x)")
        session.execute(
            "CREATE TRIGGER grow AFTER INSERT ON surefoot_operations "
            "BEGIN INSERT INTO ballast VALUES (zeroblob(1000000)); END"
        )
        session.execute(f"PRAGMA {trouble}")
    with pytest.raises(StorageError, match=remedy):
        list(stream)
    assert shop.proxy.writes == []
    with agent.harness.journal.database.reading() as session:
        session.execute("PRAGMA query_only = OFF")
        session.execute("PRAGMA max_page_count = 100000")
    assert (agent.invoke(None, thread())["status"], shop.amounts()) == ("succeeded", [40])


def test_a_receipt_survives_a_database_that_fails_once_after_the_write(shop, monkeypatch):
    agent = shop.agent()
    database = agent.harness.journal.database

    def fail_once(**options):
        monkeypatch.undo()
        raise StorageError("The disk is full.")

    shop.proxy.after_commit(lambda: monkeypatch.setattr(database, "writing", fail_once))
    with pytest.raises(StorageError):
        agent.invoke(say(), thread())
    assert (agent.invoke(None, thread())["status"], shop.amounts()) == ("succeeded", [40])


def test_a_locked_database_is_waited_for_and_is_not_held_during_a_write(shop, database):
    agent = shop.agent()
    other = sqlite3.connect(database, timeout=0, isolation_level=None, check_same_thread=False)

    def hold():
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.2, other.commit).start()

    shop.proxy.after_commit(hold)
    assert (agent.invoke(say(), thread())["status"], shop.amounts()) == ("succeeded", [40])
    other.close()


@pytest.mark.both_databases
def test_a_migration_keeps_a_waiting_thread_and_an_older_release_refuses_it(shop, monkeypatch):
    out = shop.agent(stubborn(200)).invoke(say(), thread())
    released = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, "CREATE TABLE added (x TEXT); OOPS"])
    with pytest.raises(StorageError):
        shop.agent()
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, "CREATE TABLE added (x TEXT)"])
    assert shop.agent().invoke(answer(out, "approve"), thread())["status"] == "succeeded"
    monkeypatch.undo()
    with pytest.raises(StorageError, match="Upgrade Surefoot"):
        shop.agent()
