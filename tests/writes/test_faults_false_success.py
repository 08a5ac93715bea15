"""`succeeded` is never the status of another task, or of one with a write that was found wrong."""

import asyncio

import pytest
from support import answer, say, thread

from surefoot import InputError, StorageError, ThreadBusy, agent_tool, write_tool
from surefoot.evals import call


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def agent(make_agent, refunds):
    """It has refunded the order A, and refunds whichever a message names."""

    @write_tool(key=["order"])
    def refund(order: str):
        refunds.append(order)

    def model(messages):
        return call("refund", order=messages[-1].text) if messages[-1].type == "human" else "Done."

    agent = make_agent(
        model, [refund], checks=[lambda task: task.goal in refunds], lock_timeout=0.01
    )
    agent.invoke(say("A"), thread())
    return agent


def fill_the_disk(agent, monkeypatch, *, after):
    """Let this many transactions through, and fail all later ones."""
    database = agent.harness.journal.database
    room = [database.writing] * after

    def writing(**options):
        if not room:
            raise StorageError("The disk is full.")
        return room.pop()(**options)

    monkeypatch.setattr(database, "writing", writing)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("transactions", [0, 1])
def test_a_message_that_was_not_saved_has_to_be_sent_again(
    agent, refunds, monkeypatch, transactions, is_async
):
    fill_the_disk(agent, monkeypatch, after=transactions)
    with pytest.raises(StorageError, match="disk is full.*send the message again"):
        if is_async:
            asyncio.run(agent.ainvoke(say("B"), thread()))
        else:
            agent.invoke(say("B"), thread())
    monkeypatch.undo()
    with pytest.raises(InputError, match="Send the message again"):
        agent.invoke(None, thread())
    assert (agent.invoke(say("B"), thread())["status"], refunds) == ("succeeded", ["A", "B"])


@pytest.mark.parametrize("transactions", [2, 3, 4])
def test_a_message_that_was_saved_goes_on_after_the_error(
    agent, refunds, monkeypatch, transactions
):
    fill_the_disk(agent, monkeypatch, after=transactions)
    with pytest.raises(StorageError, match=r"full\.$"):
        agent.invoke(say("B"), thread())
    monkeypatch.undo()
    assert (agent.invoke(None, thread())["status"], refunds) == ("succeeded", ["A", "B"])


def test_a_message_that_met_a_busy_thread_is_not_given_the_other_runs_success(agent, refunds):
    other = agent.stream(say("B"), thread())
    next(other)
    with pytest.raises(ThreadBusy, match="send the message again"):
        agent.invoke(say("C"), thread())
    list(other)
    with pytest.raises(InputError, match="Send the message again"):
        agent.invoke(None, thread())
    assert refunds == ["A", "B"]


@pytest.mark.parametrize(
    ("given", "ending"),
    [
        ("applied", ("failed", "checks_failed")),
        ("abandon", ("failed", "operation_abandoned")),
        ("reject", ("succeeded", "checks_passed")),
    ],
)
def test_a_fork_from_a_success_is_checked_again_once_it_has_settled_a_write(
    make_agent, refunds, given, ending
):
    def refund(order: str):
        if order == "A" or given != "reject":
            refunds.append(order)
        if order == "B":
            raise TimeoutError

    script = [call("refund", order="A"), "Done.", call("refund", order="B"), *["Done."] * 3]
    agent = make_agent(script, [write_tool(refund)], checks=[lambda task: refunds == ["A"]])
    agent.invoke(say("A"), thread())
    success = agent.update_state(thread(), {}, as_node="ask_human")
    agent.invoke(say("B"), thread())
    out = agent.invoke(answer(agent.invoke(None, success), given), thread())
    assert (out["status"], out["reason"]) == ending


class Bank:
    """It accepts the first payment, and drops it."""

    def __init__(self):
        self.sends, self.paid = 0, {}

    def tool(self, **options):
        def pay(invoice: str, amount: int):
            self.sends += 1
            if self.sends > 1:
                self.paid[invoice] = amount

        def verify(op):
            return self.paid.get(op.args["invoice"]) == op.args["amount"]

        return write_tool(pay, **{"verify": verify, **options})


def pay(invoice, amount=5):
    return call("pay", invoice=invoice, amount=amount)


def finish(agent, out):
    """Approve whatever is asked."""
    while out["status"].paused:
        out = agent.invoke(answer(out, "approve"), thread())
    return out["status"]


PASSES = {"checks": [lambda task: True]}
CLAIMS = ["Paid."] * 3


@pytest.mark.parametrize(
    ("options", "second", "status"),
    [
        ({}, pay("B"), "failed"),
        ({"repeatable": True}, pay("B"), "failed"),
        ({"key": ["invoice"]}, pay("B"), "failed"),
        ({}, pay("A"), "succeeded"),
        ({"repeatable": True}, pay("A"), "succeeded"),
        ({"key": ["invoice"]}, pay("A", 6), "succeeded"),
    ],
)
def test_only_the_same_action_redoes_a_doubtful_write(make_agent, options, second, status):
    bank = Bank()
    agent = make_agent([pay("A"), second, *CLAIMS], [bank.tool(**options)], **PASSES)
    assert (finish(agent, agent.invoke(say(), thread())), bank.sends) == (status, 2)


@pytest.mark.parametrize("change", [{"name": "settle"}, {"verify": None}])
def test_a_deploy_does_not_clear_a_doubtful_write(make_agent, change):
    bank, asks = Bank(), call("ask_user", question="Anything else?")
    out = make_agent([pay("A"), asks], [bank.tool()], name="shop").invoke(say(), thread())
    agent = make_agent(CLAIMS, [bank.tool(**change)], name="shop", **PASSES)
    out = agent.invoke(answer(out, "respond", message="No."), thread())
    assert (out["status"], out["reason"], bank.paid) == ("failed", "checks_failed", {})


def test_a_doubtful_write_is_redone_under_the_key_of_today(make_agent):
    bank, asks = Bank(), call("ask_user", question="Try again?")
    out = make_agent([pay("A"), asks], [bank.tool()], name="shop").invoke(say(), thread())
    agent = make_agent([pay("A", 6), *CLAIMS], [bank.tool(key=["invoice"])], name="shop", **PASSES)
    out = agent.invoke(answer(out, "respond", message="Yes."), thread())
    assert (finish(agent, out), bank.paid) == ("succeeded", {"A": 6})


@pytest.mark.parametrize(
    ("tasks", "status"), [(["Pay A"], "failed"), (["Pay A", "Retry"], "succeeded")]
)
def test_a_sub_agents_doubtful_write_stands_against_its_parent(make_agent, tasks, status):
    bank = Bank()
    child = make_agent([pay("A"), "Paid."] * 2, [bank.tool()])
    script = [*(call("clerk", task=task) for task in tasks), *CLAIMS]
    agent = make_agent(script, [agent_tool(child, name="clerk", description="Pays")], **PASSES)
    assert (finish(agent, agent.invoke(say(), thread())), bank.sends) == (status, len(tasks))
