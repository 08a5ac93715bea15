"""How much a guard asks of its database for one call, early in a thread and late."""

import asyncio
import threading
from collections import Counter

import pytest
from langchain.agents.middleware import before_model
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from middleware_hosts import Bank, reply
from support import answer, results, say, thread

from surefoot import Allow, Deny, Guard, Inspector, read_tool, write_tool
from surefoot.context import Transcript

pytestmark = pytest.mark.both_databases


@pytest.fixture
def bank(database, clock):
    return Bank(database, clock)


@read_tool
def look(invoice: str) -> str:
    """Look at an invoice."""
    return "Unpaid."


@pytest.fixture
def work_of(monkeypatch):
    """Count a guard's commits, flushes, queries and the rows that those give."""

    def watch(guard):
        work, database = Counter(), guard.setup.journal.database
        with database.reading() as session:
            ask, writing = type(session).ask, database.writing

        def counted_execute(session, sql, parameters=()):
            rows = ask(session, sql, parameters)()
            work.update(queries="SELECT" in sql, rows=len(rows))
            return rows

        def counted_writing(*, durable=False):
            work.update(commits=1, flushes=durable)
            return writing(durable=durable)

        monkeypatch.setattr(type(session), "execute", counted_execute)
        monkeypatch.setattr(type(session), "ask", lambda *given: counted_execute(*given).copy)
        monkeypatch.setattr(database, "writing", counted_writing)
        return work

    return watch


@pytest.mark.parametrize(("tool", "commits", "flushes"), [("pay", 4, 2), ("look", 3, 0)])
def test_a_call_takes_few_commits_however_many_came_before(bank, work_of, tool, commits, flushes):
    guard = bank.guard(look)
    work, calls = work_of(guard), []
    for n in range(12):
        result = guard.call(tool, {"invoice": f"A{n}"}, thread_id="t", call_id=f"c{n}")
        assert result.status == "done"
        calls.append(work.copy())
        work.clear()
    assert calls[-1] == calls[2]
    assert (calls[-1]["commits"], calls[-1]["flushes"]) == (commits, flushes)


def test_a_read_in_the_middleware_reads_no_more_rows_late_in_a_request(bank, work_of):
    guard = bank.guard(look)
    work, so_far = work_of(guard), []
    earlier = bank.agent([reply("A"), reply("B"), reply("C")], guard)
    earlier.invoke(say(), thread())
    agent = bank.agent([reply(f"A{n}", name="look") for n in range(10)], guard)
    for update in agent.stream(say("Look."), thread()):
        if "tools" in update:
            so_far.append(work.copy())
    assert so_far[9] - so_far[8] == so_far[2] - so_far[1]


def test_statistics_that_go_on_from_call_to_call_count_each_step_once(bank):
    guard = bank.guard(options={"policy": lambda op: Deny("No.")})
    bank.agent([reply("A"), reply("B"), reply("C")], guard).invoke(say(), thread())
    inspector = Inspector(bank.database)
    assert inspector.stats().denials == 3
    assert inspector.stats().steps.total == len(inspector.timeline("t").steps) == 3


@pytest.fixture
def long_request(bank):
    """Twelve payments, in an agent that goes on with the replies that it is given."""

    def run(*later, **declared):
        guard = bank.guard(**declared)
        agent = bank.agent([*(reply(f"A{n}") for n in range(12)), "Paid.", *later], guard)
        agent.invoke(say("Pay " + " ".join(f"A{n}" for n in range(12)) + " and B7."), thread())
        return agent, guard

    return run


def test_a_long_threads_earlier_messages_and_writes_are_not_read_again(
    long_request, work_of, monkeypatch
):
    agent, guard = long_request(*(reply(f"C{n}") for n in range(5)))
    work, add, so_far = work_of(guard), Transcript.add, []
    monkeypatch.setattr(Transcript, "add", lambda *given: (work.update(read=1), add(*given)))
    for update in agent.stream(say("Pay more."), thread()):
        if "tools" in update:
            so_far.append(work.copy())
    assert so_far[0]["read"] == 4  # the last result, the answer, the request and the reply
    early, late = so_far[2] - so_far[1], so_far[4] - so_far[3]
    assert (late["read"], late["queries"]) == (2, early["queries"])


@pytest.mark.parametrize("edited", [False, True])
def test_words_that_were_edited_out_of_a_long_thread_vouch_for_nothing(bank, long_request, edited):
    agent, _ = long_request(reply("B7"), sensitive=["invoice"])
    if edited:
        first = agent.get_state(thread()).values["messages"][0]
        agent.update_state(thread(), {"messages": [HumanMessage("Pay.", id=first.id)]})
    out = agent.invoke(say("And the last one."), thread())
    assert ("__interrupt__" in out, "B7" in bank.paid) == (edited, not edited)


def test_nor_do_words_that_the_keeper_of_the_history_has_changed_in_place(bank):
    replies = [*(reply(f"A{n}") for n in range(12)), "Paid.", reply("A12"), "Paid.", reply("B7")]
    agent = bank.agent(replies, bank.guard(sensitive=["invoice"]), checkpointer=None)
    out = agent.invoke(say("Pay " + " ".join(f"A{n}" for n in range(13)) + " and B7."), thread())
    out = agent.invoke({"messages": [*out["messages"], HumanMessage("Next.")]}, thread())
    out["messages"][0].content = "Pay."
    out = agent.invoke({"messages": [*out["messages"], HumanMessage("The last.")]}, thread())
    assert "__interrupt__" in out and bank.paid[-1] == "A12"


@pytest.mark.parametrize("in_place", [False, True])
def test_nor_does_a_result_that_other_middleware_has_cleared(bank, in_place):
    @read_tool
    def oldest(invoice: str) -> dict:
        """Find the invoice before this one."""
        return {"invoice": "B7", "next": "B8"}

    @before_model
    def clear(state, runtime):
        if len(messages := state["messages"]) > 4:
            cleared = messages[2] if in_place else messages[2].model_copy()
            cleared.content = "Cleared."
            return {"messages": [cleared]}

    replies = [reply("A", name="oldest"), reply("B7"), reply("B8")]
    agent = bank.agent(replies, bank.guard(oldest, sensitive=["invoice"]), before=[clear])
    assert "__interrupt__" in agent.invoke(say(), thread()) and bank.paid == ["B7"]


def test_nor_does_another_branch_of_the_thread(bank):
    replies = [reply("A"), "Paid.", reply("B7"), "Paid.", reply("B8")]
    agent = bank.agent(replies, bank.guard(sensitive=["invoice"]))
    agent.invoke(say("Pay A."), thread())
    fork = agent.get_state(thread()).config
    agent.invoke(say("Pay B7, and later B8."), thread())
    assert "__interrupt__" in agent.invoke(say("Go on."), fork) and bank.paid == ["A", "B7"]


def test_a_write_from_another_process_is_noticed_between_two_calls(bank):
    saver = InMemorySaver()
    here = bank.agent(
        [reply("A"), "Paid.", reply("B")], bank.guard(repeatable=True), checkpointer=saver
    )
    there = bank.agent([reply("B")], bank.guard(repeatable=True), checkpointer=saver)
    here.invoke(say("Pay A."), thread())
    there.invoke(say("Pay B."), thread(), interrupt_before=["model"])
    before = there.get_state(thread()).config
    there.invoke(None, thread())
    assert results(here.invoke(None, before))[-1] == '{"number": 2}' and bank.paid == ["A", "B"]


def test_calls_side_by_side_do_not_each_read_the_thread_again(bank, monkeypatch):
    together = threading.Barrier(2, timeout=10)
    meet = read_tool(lambda invoice: together.wait(), name="meet")
    agent = bank.agent([reply(f"A{n}", f"B{n}", name="meet") for n in range(6)], bank.guard(meet))
    read, add = [], Transcript.add
    monkeypatch.setattr(Transcript, "add", lambda *given: (read.append(given), add(*given)))
    agent.invoke(say(), thread())
    assert len(read) == 2 * (1 + 6 + 2 * 5)  # the request, the replies and all but the last results


@pytest.mark.parametrize("has_hook", [False, True])
def test_the_middleware_never_reads_the_database_on_the_event_loop(bank, monkeypatch, has_hook):
    async def policy(op):
        return Allow() if len(op.task.operations) <= len(op.task.decisions) else Deny("Unasked.")

    async def converse():
        for words, given in (
            ("Pay A and B.", "approve"),
            ("Pay C.", "reject"),
            ("Pay D.", "approve"),
        ):
            out = await agent.ainvoke(say(words), thread())
            while "__interrupt__" in out:
                out = await agent.ainvoke(answer(out, given), thread())

    def watched():
        threads.add(threading.current_thread())
        return reading()

    pay = write_tool(
        lambda invoice: None, name="pay", approval=True, policy=policy if has_hook else None
    )
    guard, threads = Guard([pay, look], database=bank.database), set()
    looks = reply("A", name="look")
    agent = bank.agent(
        [reply("A"), reply("B"), looks, "Paid.", reply("C"), "No.", reply("D")], guard
    )
    reading = guard.setup.journal.database.reading
    monkeypatch.setattr(guard.setup.journal.database, "reading", watched)
    asyncio.run(converse())
    assert threads and threading.current_thread() not in threads
    assert len(Inspector(bank.database).timeline("t").operations) == 3


def test_a_hook_in_the_middleware_is_given_the_requests_earlier_writes(long_request):
    seen = []
    long_request(policy=lambda op: seen.append(len(op.task.operations)) or Allow())
    assert seen == list(range(12))
