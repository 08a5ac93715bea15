"""A guard keeps the promises for calls from plain code, with no model and no graph."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from langchain_core.tools import tool
from refunds import DAY, ORDER, SERVICES, Shop
from support import say, thread

from surefoot import (
    AccessDenied,
    Allow,
    Ask,
    DeclarationError,
    Deny,
    Failed,
    Guard,
    Identity,
    InputError,
    Inspector,
    Operation,
    Refused,
    Rejected,
    ThreadBusy,
    memory_tools,
    read_tool,
    record_answer,
    sweep,
    write_tool,
)
from surefoot.evals import Fault
from surefoot.journal import Lease

pytestmark = pytest.mark.both_databases

APPROVE = {"type": "approve"}
REFUND = {"order_id": ORDER, "amount": 40, "reason": "damaged"}


@pytest.fixture(params=SERVICES)
def shop(request, desk_server, proxy, database):
    return Shop(desk_server, proxy, database, request.param)


def refund(shop, call_id="c1", thread_id="t", **changes):
    guard = Guard([shop.tool()], database=shop.database, clock=shop.clock)
    return guard.call("create_draft", REFUND | changes, thread_id=thread_id, call_id=call_id)


def tell_the_truth(shop, result):
    if shop.service != "neither":
        return result
    assert result.status == "waiting" and result.question["kind"] == "unknown_result"
    shop.proxy.release()
    landed = shop.back_office.find_draft(result.question["evidence"]["operation"]["id"])
    given = {"type": "applied", "receipt": landed} if landed else {"type": "not_applied"}
    record_answer(shop.database, result.question["id"], given)
    return refund(shop)


@pytest.mark.parametrize("fault", [Fault.REQUEST_LOST, Fault.REPLY_LOST, Fault.ERROR_AFTER_COMMIT])
def test_a_failed_call_lands_once(shop, fault):
    shop.proxy.inject(fault, times=1)
    result = tell_the_truth(shop, refund(shop))
    assert (result.status, result.value["amount"], shop.amounts()) == ("done", 40, [40])
    assert refund(shop) == result and shop.amounts() == [40]


@pytest.mark.processes
def test_a_call_whose_process_was_killed_after_the_commit_lands_once(shop):
    shop.kill_run(shop.proxy.after_commit, lambda: refund(shop))
    assert (tell_the_truth(shop, refund(shop)).status, shop.amounts()) == ("done", [40])


class Bank:
    def __init__(self, database, clock):
        self.paid, self.database, self.clock = [], database, clock

    def guard(self, *more, declared=(), **options):
        def pay(to: str, amount: Decimal):
            self.paid.append((to, amount))
            if to == "lost":
                raise TimeoutError
            return {"number": len(self.paid)}

        def rules(op):
            amount = op.args["amount"]
            return Deny("too much") if amount > 1000 else Ask("large") if amount > 100 else Allow()

        tools = [write_tool(pay, **{"policy": rules, **dict(declared)}), *more]
        return Guard(tools, database=self.database, clock=self.clock, **options)


@pytest.fixture
def bank(database, clock):
    return Bank(database, clock)


def pay(guard, call_id, amount=5, to="ann", thread_id="t", **options):
    args = {"to": to, "amount": amount}
    return guard.call("pay", args, thread_id=thread_id, call_id=call_id, **options)


def test_a_call_id_is_one_operation_however_its_values_are_spelled(bank):
    guard = bank.guard()
    assert pay(guard, "c1", Decimal("5.0")) == pay(guard, "c1", 5) and len(bank.paid) == 1
    with pytest.raises(InputError, match="own call_id"):
        pay(guard, "c1", 6)


def test_a_call_id_outlasts_pruning(bank, database):
    guard = bank.guard(declared={"repeatable": True})
    first = pay(guard, "c1")
    assert Inspector(database).prune(0).threads == 1
    with pytest.raises(InputError, match="own call_id"):
        pay(guard, "c1", 6)
    assert pay(guard, "c1") == first and len(bank.paid) == 1


def test_a_new_call_id_sends_a_repeatable_write_and_asks_about_any_other(bank):
    guard = bank.guard(declared={"repeatable": True})
    assert [pay(guard, name).value for name in ("c1", "c2")] == [{"number": 1}, {"number": 2}]
    guard = bank.guard(declared={"key": ["to"]})
    pay(guard, "c1", to="bo", thread_id="u")
    repeat = pay(guard, "c1", 7, to="bo", thread_id="v")
    assert "may repeat" in repeat.question["reason"] and len(bank.paid) == 3


def test_two_calls_of_a_thread_wait_side_by_side_and_each_gets_its_own_answer(bank, database):
    guard = bank.guard()
    first, second = pay(guard, "c1", 200), pay(guard, "c2", 300)
    assert pay(guard, "c3").status == "done" and pay(guard, "c1", 200) == first
    assert len(Inspector(database).pending()) == 2
    assert Inspector(database).thread("t").status == "waiting_approval"
    record_answer(guard, first.question["id"], {"type": "reject", "message": "Not this one."})
    record_answer(guard, second.question["id"], APPROVE)
    assert "Not this one." in pay(guard, "c1", 200).reason
    assert pay(guard, "c2", 300).status == "done" and bank.paid == [("ann", 5), ("ann", 300)]
    assert pay(guard, "c1", 200).status == "refused" and not Inspector(database).pending()


def test_an_edit_is_sent_and_one_that_the_policy_denies_leaves_the_question_open(bank):
    guard = bank.guard()
    asked = pay(guard, "c1", 200).question["id"]
    with pytest.raises(Refused, match="too much"):
        record_answer(guard, asked, {"type": "edit", "args": {"to": "ann", "amount": 4000}})
    record_answer(guard, asked, {"type": "edit", "args": {"to": "ann", "amount": 150}})
    assert pay(guard, "c1", 200).args["amount"] == "150" and bank.paid == [("ann", 150)]


def test_no_write_starts_while_another_is_unknown_but_reads_do(bank):
    guard = bank.guard(read_tool(lambda: "fine", name="look"))
    lost = pay(guard, "c1", to="lost")
    assert pay(guard, "c2").question["id"] == lost.question["id"] and len(bank.paid) == 1
    assert guard.call("look", {}, thread_id="t", call_id="r1").value == "fine"
    record_answer(guard, lost.question["id"], {"type": "abandon"})
    assert (pay(guard, "c2").status, pay(guard, "c1", to="lost").status) == ("done", "doubtful")
    assert len(bank.paid) == 2


def test_a_sweep_settles_unknown_writes_and_expires_approvals_but_sends_nothing(bank, clock):
    found = []
    guard = bank.guard(declared={"lookup": lambda op: found and found[0]})
    pay(guard, "c1", to="lost", thread_id="unknown")
    pay(guard, "c1", 200, thread_id="forgotten")
    record_answer(guard, pay(guard, "c1", 300, thread_id="approved").question["id"], APPROVE)
    found.append({"number": 1})
    clock.skip(15 * DAY)
    assert len(sweep(guard)) == 3 and sweep(guard) == [] and len(bank.paid) == 1
    assert Inspector(bank.database).timeline("unknown").operations[0]["state"] == "done"
    assert "expired" in pay(guard, "c1", 200, thread_id="forgotten").reason


def test_what_the_service_refuses_or_gets_wrong_is_not_done(bank):
    def refuse():
        raise Rejected("no funds")

    guard = bank.guard(write_tool(refuse), declared={"verify": lambda op: Failed("half of it")})
    refused, wrong = guard.call("refuse", {}, thread_id="t", call_id="c0"), pay(guard, "c1")
    assert refused.status == "refused" and "no funds" in refused.reason
    assert wrong.status == "doubtful" and "half of it" in wrong.reason
    assert (
        "Invalid" in pay(guard, "c2", "lots").reason and "too much" in pay(guard, "c3", 5000).reason
    )


def test_each_call_runs_for_its_own_user_and_approvers_are_checked(bank):
    guard = bank.guard(declared={"scopes": ["pay"]}, separate_approver=True)
    ann, eve = Identity("shop", "ann", ["pay"]), Identity("shop", "eve")
    asked = pay(guard, "c1", 200, context=ann).question["id"]
    assert pay(guard, "c2", context=eve).status == "refused"
    with pytest.raises(Refused, match="other than the requester"):
        record_answer(guard, asked, APPROVE, context=ann)
    for stranger in (None, Identity("other", "ann", ["pay"])):
        with pytest.raises(AccessDenied):
            pay(guard, "c3", context=stranger)
    record_answer(guard, asked, APPROVE, context=eve)
    assert pay(guard, "c1", 200, context=eve).status == "done" and len(bank.paid) == 1


def test_another_users_call_id_lends_none_of_their_rights(bank):
    guard = bank.guard(read_tool(lambda: "secret", name="look", scopes=["look"]))
    guard.call("look", {}, thread_id="t", call_id="c", context=Identity("", "ann", ["look"]))
    with pytest.raises(AccessDenied):
        guard.call("look", {}, thread_id="t", call_id="c", context=Identity("", "eve"))


def test_a_user_whom_the_policy_denies_is_not_shown_anothers_open_write(bank):
    def only_ann(op):
        return Allow() if op.identity.user == "ann" else Deny("not yours")

    guard = bank.guard(declared={"key": ["to"], "policy": only_ann})
    pay(guard, "c1", to="lost", context=Identity("shop", "ann"))
    probe = pay(guard, "c1", to="lost", thread_id="u", context=Identity("shop", "eve"))
    assert (probe.reason, probe.question) == ("Denied: not yours", None)


def test_an_approved_call_waits_for_the_credentials_that_it_began_with(bank):
    seen = []

    @write_tool(approval=True)
    def post(text: str, op: Operation):
        seen.append(op.identity.credentials["token"])

    guard, ann = bank.guard(post), Identity(user="ann", credentials={"token": "s3cret-value"})

    def call(text="hi", call_id="c1", **options):
        return guard.call(post, {"text": text}, thread_id="t", call_id=call_id, **options)

    record_answer(guard, call(context=ann).question["id"], APPROVE)
    assert call().question["kind"] == "credentials"
    assert call(context=ann).status == "done" and seen == ["s3cret-value"]
    assert not Inspector(bank.database).pending()
    with pytest.raises(InputError, match="holds a credential"):
        call("s3cret-value", "c2", context=ann)


def test_calls_from_many_threads_and_tasks_at_once_land_once(bank):
    guard = bank.guard()

    async def many():
        args = {"to": "ann", "amount": 5}
        calls = (guard.acall("pay", args, thread_id="t", call_id="c1") for _ in range(4))
        return await asyncio.gather(*calls)

    with ThreadPoolExecutor() as pool:
        plain = [pool.submit(pay, guard, "c1") for _ in range(4)]
        results = [*asyncio.run(many()), *(each.result() for each in plain)]
    assert {result.status for result in results} == {"done"} and len(bank.paid) == 1


def test_reads_of_one_thread_run_side_by_side_and_are_recorded(bank):
    both = threading.Barrier(2, timeout=30)
    guard = bank.guard(read_tool(lambda: both.wait() >= 0, name="look"))
    with ThreadPoolExecutor() as pool:
        reads = pool.map(lambda name: guard.call("look", {}, thread_id="t", call_id=name), "ab")
        assert [read.value for read in reads] == [True, True]
    steps = Inspector(bank.database).timeline("t").steps
    assert sorted(step["node"] for step in steps) == ["execute"] * 2 + ["policy_gate"] * 2


@pytest.mark.parametrize("moment", ["never", "during the read", "as it is saved"])
def test_a_read_is_recorded_once_whoever_takes_its_thread(bank, clock, monkeypatch, caplog, moment):
    def look():
        clock.skip(7)
        if moment == "during the read":
            pay(guard, "c1")
        elif moment == "as it is saved":
            monkeypatch.setattr(Lease, "commit", overtaken)

    def overtaken(*args, **options):
        monkeypatch.undo()
        pay(guard, "c1")
        return Lease.commit(*args, **options)

    events = []
    guard = bank.guard(read_tool(look), on_event=events.append)
    assert guard.call("look", {}, thread_id="t", call_id="r").status == "done"
    inspector = Inspector(bank.database)
    steps = inspector.timeline("t").steps
    calls = ["r", "r"] if moment == "never" else ["r", "c1", "c1", "r"]
    assert [(s["step"], s["task_id"]) for s in steps] == list(enumerate(calls, 1))
    assert [(e["step"], e["task_id"]) for e in events] == list(enumerate(calls, 1))
    assert steps[-1]["latency"] >= 7 and not any(step["error"] for step in steps)
    assert inspector.stats().steps.total == len(calls)
    assert caplog.text == ""  # as it would not be if Postgres had raised an error


def test_a_read_beside_a_waiting_call_is_recorded_as_its_own(bank):
    guard = bank.guard(read_tool(lambda: "Unpaid.", name="look"))
    assert pay(guard, "c1", amount=400).status == "waiting"
    guard.call("look", {}, thread_id="t", call_id="r")
    inspector = Inspector(bank.database)
    assert [step["task_id"] for step in inspector.timeline("t").steps] == ["c1", "r", "r"]
    assert inspector.stats().steps.total == 2  # of the one call that has ended
    left = inspector.thread("t")
    assert (left.status, left.task_id) == ("waiting_approval", "c1")


def test_a_verify_hook_cannot_change_what_a_read_returns(bank):
    look = read_tool(lambda: ["A"], name="look", verify=lambda op: op.receipt.pop() == "A")
    result = bank.guard(look).call("look", {}, thread_id="t", call_id="r")
    assert (result.status, result.value) == ("done", ["A"])


@pytest.mark.parametrize("moment", ["during the read", "as it is saved"])
def test_a_read_is_not_recorded_in_a_thread_that_another_tenant_has_begun_anew(
    bank, monkeypatch, moment
):
    def begin_anew():
        assert Inspector(bank.database).prune(0).threads == 1
        guard.call("look", {"prunes": "?"}, thread_id="t", call_id="b", context={"tenant": "b"})

    def overtaken(*args, **options):
        monkeypatch.undo()
        begin_anew()
        return Lease.commit(*args, **options)

    def look(prunes: bool) -> str:
        """Look."""
        if moment == "during the read":
            begin_anew()
        else:
            monkeypatch.setattr(Lease, "commit", overtaken)
        return "Private."

    guard = bank.guard(read_tool(look))
    with pytest.raises(AccessDenied):
        guard.call("look", {"prunes": True}, thread_id="t", call_id="a", context={"tenant": "a"})
    assert len(Inspector(bank.database).timeline("t").steps) == 1


def test_a_guard_and_an_agent_never_share_a_thread(bank, make_agent):
    agent, guard = make_agent(["Hello."], name="shop"), bank.guard(name="shop")
    agent.invoke(say(), thread("chat"))
    pay(guard, "c1")
    with pytest.raises(InputError, match="belongs to the agent"):
        pay(guard, "c1", thread_id="chat")
    with pytest.raises(InputError, match="belongs to the guard"):
        agent.invoke(say(), thread("t"))


@pytest.mark.sqlite_only
def test_mistakes_name_their_cause(bank):
    guard = bank.guard()
    for arguments, cause in [
        (("pya", {}), "Did you mean"),
        (("pay", [5]), "Pass a dict"),
        (("pay", {"to": object()}), "type object"),
    ]:
        with pytest.raises(InputError, match=cause):
            guard.call(*arguments, thread_id="t", call_id="c1")
    with pytest.raises(InputError, match="call_id"):
        pay(guard, " ")
    with pytest.raises(DeclarationError, match="only in an agent"):
        bank.guard(*memory_tools())
    with pytest.raises(DeclarationError, match="polcy"):
        bank.guard(polcy=None)


@pytest.mark.processes
def test_a_program_that_uses_only_a_guard_loads_no_framework(tmp_path):
    program = """
import sys
from surefoot import Guard, record_answer, write_tool
guard = Guard([write_tool(lambda: "paid", name="pay", approval=True)])
call = lambda: guard.call("pay", {}, thread_id="t", call_id="c")
record_answer(guard, call().question["id"], {"type": "approve"})
print(call().value, *sys.modules)
"""
    words = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, text=True
    ).split()
    assert words[0] == "paid" and not {"langgraph", "langchain_core"} & set(words)


@pytest.mark.parametrize("declare", [read_tool, write_tool])
def test_a_langchain_tools_artifact_comes_with_its_value(database, declare):
    @tool(response_format="content_and_artifact")
    def invoice(order: str):
        """Make an invoice."""
        return "Made.", {"pages": 2}

    guard = Guard([declare(invoice)], database=database)
    for _ in range(2):
        result = guard.call("invoice", {"order": "A"}, thread_id="t", call_id="c1")
        assert (result.value, result.artifact) == ("Made.", {"pages": 2})


def test_a_call_id_outlasts_a_new_name_for_its_tool(bank):
    first, waiting = pay(bank.guard(), "c1"), pay(bank.guard(), "c2", 500)
    record_answer(bank.database, waiting.question["id"], {"type": "reject"})
    renamed = bank.guard(declared={"name": "transfer"})

    def transfer(call_id, amount):
        args = {"to": "ann", "amount": amount}
        return renamed.call("transfer", args, thread_id="t", call_id=call_id)

    assert (transfer("c1", 5), transfer("c2", 500).status) == (first, "refused")
    with pytest.raises(InputError, match="own call_id"):
        transfer("c1", 6)
    assert len(bank.paid) == 1


def test_another_user_is_not_shown_the_arguments_of_a_call_id(bank):
    guard = bank.guard()
    pay(guard, "c1", 5000, context=Identity("acme", "ann"))
    with pytest.raises(AccessDenied):
        pay(guard, "c1", 5, context=Identity("acme", "bob"))


def test_a_sync_call_that_blocks_the_loop_of_its_threads_holder_gives_up(database):
    async def both():
        began, loop, go_on = asyncio.Event(), asyncio.get_running_loop(), threading.Event()

        @write_tool
        def slow() -> None:
            """Take a while."""
            loop.call_soon_threadsafe(began.set)
            go_on.wait(30)

        guard = Guard([slow], database=database, lock_timeout=0.1)
        first = asyncio.create_task(guard.acall(slow, {}, thread_id="t", call_id="c1"))
        await began.wait()
        with pytest.raises(ThreadBusy):
            guard.call(slow, {}, thread_id="t", call_id="c2")
        go_on.set()
        return await first

    assert asyncio.run(both()).status == "done"
