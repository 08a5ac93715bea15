"""A service that takes days is waited for, and nobody hears of it until its deadline."""

import asyncio
from contextlib import closing
from datetime import timedelta

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from support import answer, question, say, thread

from surefoot import (
    DeclarationError,
    Failed,
    Guard,
    GuardMiddleware,
    InputError,
    Inspector,
    Operation,
    Pending,
    agent_tool,
    look_now,
    record_answer,
    sweep,
    write_tool,
)
from surefoot.evals import ScriptedModel, call

pytestmark = pytest.mark.both_databases

DAY = 86400
WAIT = Pending(retry_after=600, deadline=timedelta(days=2))


class Bank:
    def __init__(self):
        self.sent, self.looks, self.told, self.says = [], 0, [], WAIT
        self.while_looking = lambda: None

    def look(self, _):
        self.looks += 1
        said = self.says
        self.while_looking()
        if isinstance(said, Exception):
            raise said
        return said

    def tool(self, **options):
        def pay(invoice: str, op: Operation) -> str:
            """Pay an invoice."""
            self.sent.append(op.id)
            return "accepted"

        return write_tool(pay, key=["invoice"], sensitive=False, **options)


def script(tool, **args):
    return lambda messages: "Paid." if messages[-1].type == "tool" else call(tool, **args)


class Host:
    """An agent, an agent with a sub-agent, or a guard, asked to pay one invoice."""

    def __init__(self, kind, bank, make_agent, database, clock):
        pay, self.database = bank.tool(verify=bank.look), database
        if kind == "guard":
            self.owner = Guard([pay], database=database, clock=clock, on_wait=bank.told.append)
            return
        self.owner = make_agent(script("pay", invoice="7"), [pay], on_wait=bank.told.append)
        if kind == "sub-agent":
            clerk = agent_tool(self.owner, name="clerk", description="Pays.")
            self.owner = make_agent(script("clerk", task="Pay."), [clerk], on_wait=bank.told.append)

    def start(self, name="t"):
        if isinstance(self.owner, Guard):
            result = self.owner.call("pay", {"invoice": "7"}, thread_id=name, call_id="c")
            assert result.status == "waiting"
            return result.question
        return question(self.owner.invoke(say(), thread(name)))

    def status(self, name="t"):
        return self.owner.setup.journal.thread(name).status

    def asked(self):
        return [each.kind for each in Inspector(self.database).pending()]


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture(params=["agent", "sub-agent", "guard"])
def host(request, bank, make_agent, database, clock):
    return Host(request.param, bank, make_agent, database, clock)


def test_the_sweeper_looks_when_it_is_due_and_nobody_is_told(host, bank, clock):
    waiting = host.start()
    assert (waiting["kind"], host.status(), bank.looks) == ("service", "waiting_service", 1)
    assert waiting["evidence"]["operation"]["id"] == bank.sent[0]
    for looks in (2, 3):
        clock.skip(599)
        assert sweep(host.owner, backoff=False) == []
        clock.skip(1)
        assert [(each.why, each.status) for each in sweep(host.owner)] == [
            ("service", "waiting_service")
        ]
        assert (bank.looks, host.asked()) == (looks, [])
    bank.says = True
    clock.skip(600)
    sweep(host.owner)
    assert host.status().ended and (len(bank.sent), bank.told) == (1, [])
    assert host.owner.setup.journal.operation(bank.sent[0]).state == "done"


def test_a_person_is_asked_once_the_deadline_has_passed_since_the_first_send(host, bank, clock):
    host.start()
    clock.skip(2 * DAY - 5)
    sweep(host.owner)
    assert (host.asked(), bank.told) == ([], [])
    clock.skip(5)
    sweep(host.owner)
    assert (host.status(), host.asked()) == ("result_unknown", ["unknown_result"])
    assert "deadline has passed" in bank.told[-1]["reason"]
    assert len(Inspector(host.database).pending()) == 1 and sweep(host.owner) == []
    bank.says = True
    assert look_now(host.owner, bank.sent[0]).status.ended and host.asked() == []


def test_a_look_that_fails_does_not_end_the_wait(host, bank, clock):
    host.start()
    bank.says = KeyError("the bank is down")
    clock.skip(600)
    sweep(host.owner)
    assert (host.status(), bank.told) == ("waiting_service", [])
    clock.skip(2 * DAY)
    sweep(host.owner)
    assert host.asked() == ["unknown_result"]


def test_a_webhook_is_harmless_early_repeated_and_late(host, bank):
    assert look_now(host.owner, "op_not_yet\0") is None
    host.start()
    assert look_now(host.owner, bank.sent[0]).status == "waiting_service"
    assert (bank.looks, sweep(host.owner)) == (2, [])
    bank.says = True
    assert look_now(host.owner, bank.sent[0]).status.ended
    assert look_now(host.owner, bank.sent[0]) is None
    assert (bank.looks, len(bank.sent), sweep(host.owner)) == (3, 1, [])


def test_news_that_comes_during_a_look_is_not_lost(host, bank):
    def settle():
        bank.says, bank.while_looking = True, lambda: None
        assert look_now(host.owner, bank.sent[0]) is None

    bank.while_looking = settle
    host.start()
    assert [each.status.ended for each in sweep(host.owner)] == [True]


def test_with_only_the_database_the_look_is_left_to_the_sweeper(host, bank):
    host.start()
    bank.says = True
    assert look_now(host.database, bank.sent[0]) is None and bank.looks == 1
    assert [each.status.ended for each in sweep(host.owner)] == [True]


def test_a_transfer_that_fails_in_the_end_is_doubtful(host, bank):
    host.start()
    bank.says = Failed("it bounced")
    look_now(host.owner, bank.sent[0])
    assert host.owner.setup.journal.operation(bank.sent[0]).state == "doubtful"


def test_a_person_can_still_say_what_became_of_it(host, bank):
    record_answer(host.owner, host.start()["id"], {"type": "applied"})
    sweep(host.owner)
    assert host.owner.setup.journal.operation(bank.sent[0]).settled_by == "person"


def test_the_same_action_in_another_thread_waits_too(host, bank, clock):
    host.start()
    assert host.start("again")["kind"] == "service"
    clock.skip(600)
    sweep(host.owner)
    assert (len(bank.sent), host.asked(), bank.told, sweep(host.owner)) == (1, [], [], [])


def test_a_clock_that_is_set_back_puts_off_no_look(host, bank, clock):
    host.start()
    clock.skip(-DAY)
    assert (len(sweep(host.owner)), bank.looks, sweep(host.owner)) == (1, 2, [])


def test_a_cancelled_task_goes_on_waiting_for_its_write(host, bank, clock):
    host.start()
    host.owner.setup.journal.request_cancel("t")
    sweep(host.owner)
    assert (host.status(), sweep(host.owner), host.asked()) == ("waiting_service", [], [])
    bank.says = True
    assert look_now(host.owner, bank.sent[0]).status.ended


def test_a_wait_that_no_sweeper_looks_at_shows_as_stalled(host, clock):
    clock.skip(-DAY)
    host.start()
    assert [each.thread_id for each in Inspector(host.database).stalled()] == ["t"]
    clock.skip(DAY - 300)
    sweep(host.owner)
    assert Inspector(host.database).stalled() == []


def test_a_bare_pending_asks_a_person_as_before(host, bank):
    bank.says = Pending()
    assert host.start()["kind"] == "unknown_result" and host.asked() == ["unknown_result"]


@pytest.mark.parametrize(
    ("pending", "terms"),
    [(Pending(retry_after=5), (5, 7 * DAY)), (Pending(deadline=DAY), (60, DAY))],
    ids=["retry_after", "deadline"],
)
def test_either_option_is_enough_and_async_runs_wait_too(bank, make_agent, pending, terms):
    agent = make_agent(script("pay", invoice="7"), [bank.tool(verify=lambda op: pending)])
    evidence = question(asyncio.run(agent.ainvoke(say(), thread())))["evidence"]
    assert (evidence["retry_after"], evidence["deadline"]) == terms


@pytest.fixture
def checked(bank, make_agent):
    checks = [bank.look, lambda task: bank.says is True or Pending(900, 9 * DAY)]
    return make_agent(script("pay", invoice="7"), [bank.tool()], checks=checks)


def test_a_check_waits_for_a_service(checked, bank, clock):
    out = checked.invoke(say(), thread())
    assert (out["status"], out["reason"]) == ("waiting_service", "check_pending")
    clock.skip(600)
    assert [each.status for each in sweep(checked)] == ["waiting_service"]
    bank.says = KeyError("the bank is down")
    assert look_now(checked, bank.sent[0]).status == "waiting_service"
    bank.says = True
    assert look_now(checked, bank.sent[0]).status == "succeeded"


def test_a_check_asks_a_person_after_its_deadline(checked, clock):
    checked.invoke(say(), thread())
    clock.skip(2 * DAY)
    out = checked.invoke(None, thread())
    assert (out["status"], out["reason"]) == ("result_unknown", "check_pending")
    assert checked.invoke(answer(out, "abandon"), thread())["reason"] == "checks_abandoned"


def test_a_cancel_ends_the_wait_for_a_check(checked):
    checked.invoke(say(), thread())
    checked.setup.journal.request_cancel("t")
    assert [each.status for each in sweep(checked)] == ["cancelled"]


def test_as_a_node_the_wait_is_an_interrupt_that_needs_no_answer(bank, make_agent):
    agent = make_agent(script("pay", invoice="7"), [bank.tool(verify=bank.look)], name="pays")
    builder = StateGraph(MessagesState).add_node("pays", agent).add_edge(START, "pays")
    graph = builder.compile(checkpointer=InMemorySaver())
    assert question(graph.invoke(say(), thread()))["kind"] == "service"
    assert question(graph.invoke(None, thread()))["kind"] == "service"
    bank.says = True
    assert look_now(agent, bank.sent[0]).status.ended
    assert graph.invoke(None, thread())["messages"][-1].text == "Paid." and len(bank.sent) == 1


def test_in_the_middleware_the_wait_is_an_interrupt_that_needs_no_answer(bank, database, clock):
    guard = Guard([bank.tool(verify=bank.look)], database=database, clock=clock)
    model = ScriptedModel(script("pay", invoice="7"))
    agent = create_agent(model, middleware=[GuardMiddleware(guard)], checkpointer=InMemorySaver())
    assert question(agent.invoke(say(), thread()))["kind"] == "service"
    bank.says = True
    look_now(guard, bank.sent[0])
    assert agent.invoke(None, thread())["messages"][-1].text == "Paid." and len(bank.sent) == 1


@pytest.mark.sqlite_only
@pytest.mark.parametrize(("given", "state"), [("applied", "done"), ("abandon", "abandoned")])
def test_an_answer_counts_though_the_last_look_was_cut_short(bank, make_agent, given, state):
    agent = make_agent(script("pay", invoice="A"), [bank.tool(verify=bank.look)])
    asked = question(agent.invoke(say(), thread()))
    with closing(agent.stream(None, thread())) as steps:
        next(step for step in steps if "reconcile" in step)
    record_answer(agent, asked["id"], {"type": given})
    assert [write["state"] for write in agent.invoke(None, thread())["operations"]] == [state]


def test_bad_input_is_refused(bank, database):
    for wrong in (-1, "600", True, float("inf"), 1e12):
        with pytest.raises(DeclarationError, match="retry_after"):
            Pending(retry_after=wrong)
    with pytest.raises(InputError, match="takes a write's"):
        look_now(Guard([bank.tool()], database=database), None)


def test_a_message_during_the_wait_gets_a_reply_and_the_wait_goes_on(bank, make_agent):
    replies = [call("pay", invoice="7"), "It is on its way.", "Paid."]
    agent = make_agent(replies, [bank.tool(verify=bank.look)], on_wait=bank.told.append)
    agent.invoke(say(), thread())
    out = agent.invoke(say("Any news?"), thread())
    assert (out["status"], out["messages"][-1].text) == ("waiting_service", "It is on its way.")
    bank.says = True
    assert look_now(agent, bank.sent[0]).status.ended and (len(bank.sent), bank.told) == (1, [])
