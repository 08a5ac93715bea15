"""How an unknown result is settled, and when it must not be."""

import asyncio
import multiprocessing
import threading

import httpx
import pytest
from refunds import DAY, Shop, checkpoint_before, once, refund, wait_until
from support import answer, question, results, say, thread

from surefoot import Budget, Failed, NotSent, Operation, Pending, Rejected, ThreadBusy
from surefoot.evals import Fault


@pytest.fixture
def shop_with(desk_server, proxy, database):
    return lambda service: Shop(desk_server, proxy, database, service)


def held_back(shop, gate, then=None):
    """A sync tool whose first call gets to the service only once `gate` is set."""
    calls = []

    def send(order_id: str, amount: int, reason: str, op: Operation):
        calls.append(op.id)
        if len(calls) == 1:
            gate.wait(30)
            if then:
                raise then
        return shop.send(order_id, amount, reason, op)

    return send


def state_in_journal(agent, out):
    return agent.harness.journal.operation(out["operations"][0]["id"]).state


def test_an_empty_lookup_proves_nothing_without_settles_within(shop_with):
    shop = shop_with("lookup")
    shop.proxy.inject(Fault.LATE_COMMIT)
    agent = shop.agent(None, shop.tool(settles_within=None))
    first = agent.invoke(say(), thread())
    shop.clock.skip(DAY)
    again = agent.invoke(None, thread())
    assert question(again)["id"] == question(first)["id"]
    shop.proxy.release()
    out = agent.invoke(None, thread())
    assert (out["status"], out["operations"][0]["settled_by"]) == ("succeeded", "lookup")
    assert len(shop.proxy.writes) == 1


def test_a_long_settling_time_pauses_and_a_later_recheck_resends(shop_with):
    shop = shop_with("lookup")
    shop.proxy.inject(Fault.REQUEST_LOST)
    agent = shop.agent(None, shop.tool(settles_within=600))
    assert agent.invoke(say(), thread())["status"] == "result_unknown"
    shop.clock.skip(600)
    assert agent.invoke(None, thread())["status"] == "succeeded"
    assert shop.amounts() == [40]


def test_a_lookup_that_fails_is_not_an_empty_one(shop_with):
    shop = shop_with("lookup")
    shop.proxy.inject(Fault.REPLY_LOST)
    shop.proxy.inject(Fault.UNAVAILABLE, times=None, method="GET", path="reference=")
    assert shop.agent().invoke(say(), thread())["status"] == "result_unknown"
    assert len(shop.proxy.writes) == 1


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    "found", [Pending(), Failed("no"), KeyError("no"), object(), httpx.Response(404), len]
)
def test_nonsense_from_a_lookup_is_neither_a_receipt_nor_a_proof(shop_with, found):
    shop = shop_with("lookup")
    shop.proxy.inject(Fault.REQUEST_LOST)
    out = shop.agent(None, shop.tool(lookup=lambda op: found)).invoke(say(), thread())
    assert (out["status"], len(shop.proxy.writes)) == ("result_unknown", 1)


def test_an_empty_result_set_of_any_class_means_not_found(shop_with):
    class NoRows:
        def __len__(self):
            return 0

    shop = shop_with("lookup")
    shop.proxy.inject(Fault.REQUEST_LOST)
    out = shop.agent(None, shop.tool(lookup=lambda op: NoRows())).invoke(say(), thread())
    assert (out["status"], shop.amounts()) == ("succeeded", [40])


@pytest.mark.parametrize("no", [Rejected("a draft exists"), NotSent("no connection")])
def test_a_no_to_a_resend_says_nothing_about_the_first_send(shop_with, no):
    shop = shop_with("dedupes")
    shop.proxy.inject(Fault.REPLY_LOST)

    def send(order_id: str, amount: int, reason: str, op: Operation):
        if shop.proxy.writes:
            raise no
        return shop.send(order_id, amount, reason, op)

    out = shop.agent(None, shop.tool(send)).invoke(say(), thread())
    assert (out["status"], results(out)) == ("result_unknown", [])


def test_a_resend_waits_as_long_as_the_service_asks(shop_with):
    shop, times = shop_with("dedupes"), []
    failures = [TimeoutError(), NotSent("rate limited", retry_after=8)]

    def send(order_id: str, amount: int, reason: str, op: Operation):
        times.append(shop.clock.now())
        if failures:
            raise failures.pop(0)
        return shop.send(order_id, amount, reason, op)

    assert shop.agent(None, shop.tool(send)).invoke(say(), thread())["status"] == "succeeded"
    assert times[2] - times[1] >= 8


@pytest.mark.processes
def test_a_resend_after_a_restart_passes_the_policy_again(shop_with):
    shop = shop_with("dedupes")
    shop.proxy.inject(Fault.REQUEST_LOST)
    shop.kill_run(shop.proxy.before_forward)
    shop.back_office.change_rules({"approval_threshold": 10})
    out = shop.agent().invoke(None, thread())
    assert "now needs approval" in question(out)["reason"]
    assert len(shop.proxy.writes) == 1


@pytest.mark.processes
def test_no_resend_once_a_slow_policy_has_used_up_the_dedupe_window(shop_with):
    shop = shop_with("dedupes")
    shop.kill_run(shop.proxy.after_commit)
    shop.proxy.before_forward(lambda: shop.clock.skip(DAY), method="GET", path="/rules")
    assert shop.agent().invoke(None, thread())["status"] == "result_unknown"
    assert len(shop.proxy.writes) == 1


def test_a_write_is_reconciled_even_when_the_budget_is_spent(shop_with):
    shop = shop_with("lookup")
    shop.proxy.inject(Fault.REPLY_LOST)
    out = shop.agent(budget=Budget(model_calls=1, tool_calls=1)).invoke(say(), thread())
    assert (out["status"], out["operations"][0]["state"]) == ("budget_exhausted", "done")


def test_no_other_write_starts_and_no_message_skips_an_open_operation(shop_with):
    shop = shop_with("neither")
    shop.proxy.inject(Fault.REPLY_LOST)
    agent = shop.agent(once(refund(), refund(order_id="A123")))
    first = agent.invoke(say(), thread())
    out = agent.invoke(say("It failed, so just try again."), thread())
    assert question(out)["id"] == question(first)["id"]
    assert (len(shop.proxy.writes), out["messages"][-2].text[:7]) == (1, "Not run")


def test_abandon_fails_the_task_and_a_repeat_needs_approval(shop_with):
    shop = shop_with("neither")
    shop.proxy.inject(Fault.REPLY_LOST)
    agent = shop.agent(once(refund()))
    out = agent.invoke(answer(agent.invoke(say(), thread()), "abandon"), thread())
    assert (out["status"], out["reason"]) == ("failed", "operation_abandoned")
    assert "which is abandoned" in question(agent.invoke(say(), thread()))["reason"]


def test_a_lookup_overrules_a_mistaken_not_applied(shop_with):
    shop = shop_with("lookup")
    shop.proxy.inject(Fault.LATE_COMMIT)
    agent = shop.agent(None, shop.tool(settles_within=None))
    out = agent.invoke(say(), thread())
    shop.proxy.release()
    assert agent.invoke(answer(out, "not_applied"), thread())["status"] == "succeeded"
    assert shop.amounts() == [40]


def test_a_mistaken_applied_does_not_make_a_success(shop_with):
    shop = shop_with("neither")
    shop.proxy.inject(Fault.REQUEST_LOST)
    agent = shop.agent()
    out = agent.invoke(answer(agent.invoke(say(), thread()), "applied"), thread())
    assert (out["status"], out["reason"]) == ("failed", "checks_failed")


@pytest.mark.parametrize("declared", [{}, {"key": None, "repeatable": True}])
def test_a_write_that_never_left_is_tried_again(shop_with, declared):
    shop, gate = shop_with("neither"), threading.Event()
    gate.set()
    tool = shop.tool(held_back(shop, gate, then=NotSent("no connection")), **declared)
    out = shop.agent(None, tool, budget=Budget(seconds=20)).invoke(say(), thread())
    assert (out["status"], shop.amounts()) == ("succeeded", [40])


def test_a_sync_call_counts_as_being_sent_until_it_returns(shop_with):
    shop, gate = shop_with("lookup"), threading.Event()
    hooks = {"policy": None, "version": None, "lookup": lambda op: None}
    agent = shop.agent(None, shop.tool(held_back(shop, gate), timeout=0.2, **hooks))
    out = agent.invoke(say(), thread())
    shop.clock.skip(DAY)
    out = agent.invoke(answer(agent.invoke(None, thread()), "not_applied"), thread())
    assert "still running" in question(out)["refused"]
    gate.set()
    wait_until(lambda: state_in_journal(agent, out) == "done")
    out = agent.invoke(None, thread())
    assert (out["status"], out["operations"][0]["settled_by"]) == ("succeeded", "late_reply")
    assert shop.amounts() == [40]


@pytest.mark.parametrize(("verify", "state"), [(None, "done"), (lambda op: True, "abandoned")])
def test_a_late_reply_does_not_reopen_an_abandoned_write(shop_with, verify, state):
    shop, gate = shop_with("lookup"), threading.Event()
    hooks = {"policy": None, "version": None, "lookup": lambda op: None, "verify": verify}
    agent = shop.agent(None, shop.tool(held_back(shop, gate), timeout=0.2, **hooks))
    out = agent.invoke(say(), thread())
    assert agent.invoke(answer(out, "abandon"), thread())["reason"] == "operation_abandoned"
    gate.set()
    wait_until(lambda: agent.harness.journal.operation(out["operations"][0]["id"]).receipt)
    assert (state_in_journal(agent, out), shop.amounts()) == (state, [40])


@pytest.mark.processes
@pytest.mark.parametrize("ending", ["lands", "is killed"])
def test_a_call_that_timed_out_in_another_process_is_waited_for(shop_with, ending):
    shop = shop_with("lookup")
    gate, paused = multiprocessing.Event(), multiprocessing.Event()

    def time_out():
        tool = shop.tool(held_back(shop, gate), timeout=0.2, policy=None, version=None)
        shop.agent(None, tool).invoke(say(), thread())
        paused.set()
        threading.Event().wait(30)

    process = shop.process(time_out)
    process.start()
    assert paused.wait(30)
    agent = shop.agent(None, shop.tool(policy=None, version=None))
    shop.clock.skip(DAY)
    out = agent.invoke(None, thread())
    assert (out["status"], shop.proxy.writes) == ("result_unknown", [])
    if ending == "lands":
        gate.set()
        wait_until(lambda: state_in_journal(agent, out) == "done")
    process.kill()
    process.join()
    wait_until(lambda: agent.invoke(None, thread())["status"] == "succeeded")
    assert shop.amounts() == [40]


def test_an_answer_about_one_send_does_not_settle_a_later_one(shop_with):
    shop, gate = shop_with("neither"), threading.Event()
    send = held_back(shop, gate, then=NotSent("no connection"))
    agent = shop.agent(None, shop.tool(send, timeout=0.2, policy=None, version=None))
    out = agent.invoke(say(), thread())
    gate.set()
    entry = agent.harness.journal.operation(out["operations"][0]["id"])
    wait_until(lambda: state_in_journal(agent, out) == "not_sent")
    wait_until(lambda: not agent.harness.journal.in_flight(entry))
    shop.proxy.inject(Fault.REPLY_LOST)
    agent = shop.agent(None, shop.tool(policy=None, version=None))
    out = agent.invoke(answer(out, "not_applied"), thread())
    assert (out["status"], shop.amounts()) == ("result_unknown", [40])


@pytest.mark.processes
def test_a_second_worker_is_refused_while_the_first_is_inside_a_write(shop_with):
    shop = shop_with("neither")
    shop.proxy.inject(Fault.REPLY_DELAYED)
    process = shop.process(lambda: shop.agent().invoke(say(), thread()))
    process.start()
    wait_until(shop.amounts)
    with pytest.raises(ThreadBusy, match="nothing was changed"):
        shop.agent(lock_timeout=0.05).invoke(None, thread())
    wait_until(shop.proxy.release)
    assert shop.agent().invoke(None, thread())["status"] == "succeeded"
    process.join()
    assert len(shop.proxy.writes) == 1


def test_a_cancelled_ainvoke_frees_the_thread_and_keeps_the_late_receipt(shop_with):
    shop = shop_with("neither")
    shop.proxy.inject(Fault.REPLY_DELAYED)
    agent = shop.agent(lock_timeout=5)

    async def give_up():
        task = asyncio.create_task(agent.ainvoke(say(), thread()))
        await asyncio.to_thread(wait_until, shop.amounts)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(give_up())
    assert agent.invoke(None, thread())["status"] == "result_unknown"
    wait_until(shop.proxy.release)
    wait_until(lambda: agent.invoke(None, thread())["status"] == "succeeded")
    assert len(shop.proxy.writes) == 1


def test_an_async_write_that_times_out_is_reconciled(shop_with):
    shop = shop_with("lookup")

    async def send(order_id: str, amount: int, reason: str, op: Operation):
        shop.send(order_id, amount, reason, op)
        await asyncio.sleep(30)

    agent = shop.agent(None, shop.tool(send, timeout=0.2, policy=None, version=None))
    agent.invoke(say(), thread())
    wait_until(lambda: shop.agent().invoke(None, thread())["status"] == "succeeded")
    assert len(shop.proxy.writes) == 1


def test_replaying_the_end_of_an_earlier_task_does_not_strand_an_open_write(shop_with):
    shop = shop_with("neither")
    agent = shop.agent([refund(), "Done.", refund(order_id="A123")])
    agent.invoke(say(), thread())
    the_end = agent.get_state(thread()).config
    shop.proxy.inject(Fault.REPLY_LOST)
    asked = question(agent.invoke(say(), thread()))
    out = agent.invoke(None, the_end)
    assert question(out)["id"] == asked["id"]
    assert shop.ask_a_person(agent, out)["status"] == "succeeded"
    assert shop.amounts() == [40, 40]


def test_a_fork_from_before_an_unknown_write_meets_it(shop_with):
    shop = shop_with("neither")
    shop.proxy.inject(Fault.REPLY_LOST)
    agent = shop.agent()
    agent.invoke(say(), thread())
    out = shop.ask_a_person(agent, agent.invoke(None, checkpoint_before(agent, "propose")))
    assert (out["status"], len(shop.proxy.writes)) == ("succeeded", 1)
