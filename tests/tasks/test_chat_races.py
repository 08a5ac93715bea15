"""An answer and a message that cross: each is taken, or its sender is told why not."""

import asyncio
from contextlib import closing

import pytest
from support import answer, question, results, say, thread

from surefoot import Allow, Ask, Pending, record_answer, sweep, write_tool
from surefoot.evals import call

pytestmark = pytest.mark.both_databases

LARGE, SMALL = call("pay", amount=900), call("pay", amount=50)


@pytest.fixture
def pay(paid):
    def policy(op):
        return Ask("Large.") if op.args["amount"] > 100 else Allow()

    def pay(amount: int):
        """Pay an invoice."""
        paid.append(amount)

    return lambda **declared: write_tool(pay, policy=policy, **declared)


RESULT_OF = {
    "invoke": lambda agent, given: agent.invoke(given, thread()),
    "ainvoke": lambda agent, given: asyncio.run(agent.ainvoke(given, thread())),
    "v2": lambda agent, given: agent.invoke(given, thread(), version="v2").value,
    "stream": lambda agent, given: [*agent.stream(given, thread(), stream_mode="values")][-1],
}


@pytest.mark.parametrize("how", RESULT_OF)
def test_a_late_approver_is_told_that_the_success_is_not_theirs(make_agent, pay, paid, how):
    agent = make_agent([LARGE, SMALL, "Paid."], [pay()], checks=[lambda task: True])
    first = agent.invoke(say("Pay 900"), thread())
    agent.invoke(say("Make it 50"), thread())
    late = RESULT_OF[how](agent, answer(first, "approve"))
    assert (late["status"], paid) == ("succeeded", [50])
    assert "is withdrawn" in late["refused"]
    assert "refused" not in agent.invoke(None, thread())


def test_a_late_approval_is_refused_for_being_late_whatever_waits_now(make_agent, pay):
    agent = make_agent([LARGE, SMALL], [pay(verify=lambda op: Pending(retry_after=60))])
    first = agent.invoke(say("Pay 900"), thread())
    agent.invoke(say("Make it 50"), thread())
    late = agent.invoke(answer(first, "approve"), thread())
    assert "is withdrawn" in late["refused"] and late["refused"] == question(late)["refused"]


def test_an_approver_who_comes_second_learns_what_was_decided(make_agent, pay, paid):
    agent = make_agent([LARGE, "Not paid."], [pay()])
    first = agent.invoke(say(), thread())
    assert "refused" not in agent.invoke(answer(first, "reject", by="ann"), thread())
    late = agent.invoke(answer(first, "approve"), thread())
    assert (late["refused"], paid) == ("Already decided: ann answered 'reject'.", [])


NO, YES = {"type": "reject", "message": "Over budget."}, {"type": "approve"}
REJECTED = "Not run: a person rejected this call. Over budget."


@pytest.mark.parametrize(
    "proposed, given, told",
    [
        (LARGE, NO, REJECTED),
        (call("ask_user", question="How much?"), {"type": "respond", "message": "40"}, "40"),
        (LARGE, None, "Not run: its approval expired."),
    ],
    ids=["rejected", "replied to", "expired"],
)
def test_the_model_hears_what_was_decided_just_before_a_message(
    make_agent, pay, clock, proposed, given, told
):
    agent = make_agent([proposed, "Noted."], [pay()], approval_expires=60)
    asked = question(agent.invoke(say(), thread()))
    record_answer(agent, asked["id"], given) if given else clock.skip(61)
    assert agent.invoke(say("Any news?"), thread())["status"] == "answered"
    assert [each.text for each in make_agent.model.requests[-1].messages[-2:]] == [
        told,
        "Any news?",
    ]


@pytest.mark.parametrize("earlier", [0, 1])
@pytest.mark.parametrize("decisions, amount", [([NO, YES], 800), ([YES, NO], 900)])
def test_a_message_keeps_a_batchs_rejection_and_asks_again_about_the_rest(
    make_agent, pay, paid, decisions, amount, earlier
):
    script = [[LARGE, call("pay", amount=800)], *["It waits."] * (earlier + 1), "Paid."]
    agent = make_agent(script, [pay()])
    for text in ["Pay both", *["Well?"] * earlier]:
        out = agent.invoke(say(text), thread())
    record_answer(agent, question(out)["id"], {"decisions": decisions})
    out = agent.invoke(say("Any news?"), thread())
    assert any(REJECTED in each.text for each in make_agent.model.requests[-1].messages)
    assert [each["args"] for each in question(out)["action_requests"]] == [{"amount": amount}]
    assert (out["messages"][-1].text, paid) == ("It waits.", [])
    assert (agent.invoke(answer(out, "approve"), thread())["status"], paid) == (
        "answered",
        [amount],
    )


@pytest.mark.parametrize(
    "instead, told",
    [
        (call("withdraw"), ["Not run: it was withdrawn.", "Withdrawn."]),
        (SMALL, ["Not run: the later call to pay", "Not run: the user sent a new message"]),
    ],
    ids=["withdrawn", "replaced"],
)
def test_a_message_after_a_crash_brings_back_no_dropped_call(make_agent, pay, paid, instead, told):
    agent = make_agent([LARGE, instead, "Nothing was paid."], [pay()])
    agent.invoke(say("Pay 900"), thread())
    # A power cut leaves the thread like this even after the user has read the model's reply.
    with closing(agent.stream(say("Not 900"), thread())) as steps:
        next(step for step in steps if "propose" in step)
    out = agent.invoke(say("Thanks"), thread())
    assert (out["status"], paid) == ("answered", [])
    assert all(text.startswith(start) for text, start in zip(results(out), told, strict=True))


class TestAWriteThatNeverLanded:
    @pytest.fixture
    def lossy(self, sent, paid):
        def pay(amount: int):
            """Pay an invoice."""
            sent.append(amount)
            if len(sent) == 1:
                raise ConnectionError("lost on the way")
            paid.append(amount)

        return lambda **declared: write_tool(pay, **declared)

    def test_it_is_not_resent_on_a_word_from_before_the_message(self, make_agent, lossy, paid):
        agent = make_agent([SMALL, "I don't know yet.", "Paid."], [lossy()])
        first = agent.invoke(say(), thread())
        record_answer(agent, question(first)["id"], {"type": "not_applied"})
        out = agent.invoke(say("Never mind"), thread())
        assert (question(out)["later_messages"][0]["text"], paid) == ("Never mind", [])
        agent.invoke(answer(out, "not_applied"), thread())
        assert paid == [50]

    @pytest.mark.parametrize("then, payments", [(["OK."], []), ([SMALL, "Paid."], [50])])
    @pytest.mark.parametrize("settled_by", ["message", "sweeper"])
    def test_after_a_message_the_model_decides_whether_it_is_sent_again(
        self, make_agent, lossy, clock, paid, settled_by, then, payments
    ):
        tool = lossy(lookup=lambda op: None, settles_within=600)
        agent = make_agent([SMALL, "I don't know yet.", *then], [tool])
        agent.invoke(say(), thread())
        assert agent.invoke(say("Wait"), thread())["status"] == "result_unknown"
        clock.skip(3600)
        agent.invoke(say("Well?"), thread()) if settled_by == "message" else sweep(agent)
        out = agent.get_state(thread()).values
        assert (out["status"], paid) == ("answered", payments)
        assert results(out)[0].startswith("Not sent")
