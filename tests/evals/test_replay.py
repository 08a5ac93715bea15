import json

import pytest
from pydantic import BaseModel
from raw_replies import RawResponse, RawServer
from support import answer, say, thread

from surefoot import (
    Allow,
    Ask,
    Budget,
    Deny,
    Failed,
    FakeClock,
    Guard,
    Identity,
    Limit,
    NotSent,
    Pending,
    Prices,
    Rejected,
    agent_tool,
    read_tool,
    write_tool,
)
from surefoot.app.cli import main
from surefoot.evals import ScriptedModel, call
from surefoot.evals.replays import Recording, read_threads, replay, stored_threads
from surefoot.examples import refund_agent, refund_script

GET, REFUND = call("get", order="A1"), call("refund", order="A1", amount=50)


class Shop:
    """Every function of the user's counts its calls."""

    def __init__(self, limit=100):
        self.calls = []

        def get(order: str, full: bool = False) -> dict:
            """Read an order."""
            self.calls.append("get")
            if order == "gone":
                raise KeyError(order)
            return {"id": order, "history": "shipped and delivered " * 100}

        def refund(order: str, amount: int, reason: str = "") -> dict:
            """Refund an order."""
            self.calls.append("refund")
            if amount == 13:
                raise Rejected("unlucky")
            if amount == 14:
                raise NotSent("offline")
            return {"id": "r1"}

        def rules(op):
            self.calls.append("policy")
            if op.args["amount"] > 1000:
                return Deny("too much")
            return Ask("large") if op.args["amount"] > limit else Allow()

        hooks = {name: self.hook(name) for name in ("lookup", "version", "verify", "undo")}
        self.tools = [
            read_tool(get, verify=self.hook("verify")),
            write_tool(refund, key=["order"], policy=rules, **hooks),
        ]

    def hook(self, name, returns=True):
        return lambda _: self.calls.append(name) or returns


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def record(make_agent, shop, database):
    def run(script, *answers, **options):
        agent = make_agent(script, options.pop("tools", shop.tools), **options)
        out = agent.invoke(say("Refund A1"), thread())
        for given in answers:
            out = agent.invoke(
                say(given) if isinstance(given, str) else answer(out, **given), thread()
            )
        shop.calls.clear()
        return next(stored_threads(database)), agent

    return run


def large(amount=500):
    return call("refund", order="A1", amount=amount)


RUNS = {
    "reads side by side": ([[GET, call("get", order="A2")], GET, REFUND, "Done."], []),
    "approved": ([large(), "Done."], [{"type": "approve"}]),
    "edited": ([large(), "Done."], [{"type": "edit", "args": {"order": "A1", "amount": 200}}]),
    "rejected, then insisted on": ([large()] * 3, [{"type": "reject", "message": "No."}]),
    "still waiting": ([GET, large()], []),
    "withdrawn by a message": ([large(), REFUND, "Done."], ["Make it 50."]),
    "any news": ([large(), GET, "It waits.", "Done."], ["Any news?", {"type": "approve"}]),
    "any news, and still waiting": ([large(), "It waits."], ["Any news?"]),
    "never mind": ([large(), call("withdraw"), "OK."], ["Never mind."]),
    "denied": ([large(5000), "I cannot."], []),
    "refused by the service": ([large(13), REFUND, "Done."], []),
    "never sent": ([large(14), "It is down."], []),
    "said twice": ([REFUND, REFUND, "Done."], []),
    "mistakes": ([call("nope"), call("get", order="gone"), "", call("get", id=1), "Hm."], []),
    "a write, corrected": ([large("all"), call("refund", order="A1"), REFUND, "Done."], []),
    "a question": ([call("ask_user", question="?"), "Ok."], [{"type": "respond", "message": "A"}]),
    "two tasks": ([GET, "One.", GET, "Two."], ["And again."]),
}


@pytest.mark.parametrize("name", RUNS)
def test_with_nothing_changed_a_replay_goes_as_recorded(name, record, shop):
    script, answers = RUNS[name]
    recording, agent = record(script, *answers)
    for result in (replay(recording, agent), replay(recording)):
        assert (result.was, result.now, result.error, result.unrecorded) == (None, None, None, 0)
        assert result.before.steps == result.after.steps == len(script)
        assert result.writes_added == result.writes_dropped == []
    assert shop.calls == []


@pytest.mark.parametrize("declared_on", ["tool", "agent"])
def test_a_trusted_destination_is_trusted_in_the_replay_too(declared_on, record):
    trusted = {declared_on: {"trusted": ["*@shop.example"]}}

    @write_tool(**trusted.get("tool", {}))
    def mail(to: str) -> dict:
        """Send a mail."""
        return {"id": "m1"}

    script = [call("mail", to="ops@shop.example"), "Sent."]
    recording, agent = record(script, tools=[mail], **trusted.get("agent", {}))
    result = replay(recording, agent)
    assert (result.was, result.now, result.error, result.after.steps) == (None, None, None, 2)


def test_no_hook_of_the_agent_is_called_and_its_database_is_untouched(record, shop):
    hooks = {name: shop.hook(name) for name in ("on_event", "on_wait")}
    hooks |= {"identify": shop.hook("identify", Identity()), "policy": shop.hook("policy", Allow())}
    recording, agent = record(
        [GET, large(), "Done."], {"type": "approve"}, checks=[shop.hook("check")], **hooks
    )
    before = agent.harness.journal.thread("t")
    other = ScriptedModel([call("refund", order="B2", amount=7), large(), "Done."])
    assert replay(recording, agent, model=other).diverged
    assert shop.calls == [] and agent.harness.journal.thread("t") == before


def test_the_desk_sees_no_request_during_a_replay(desk_server, proxy, database):
    desk = desk_server.client(proxy.url)
    agent = refund_agent(ScriptedModel(refund_script), desk, database=database)
    assert agent.invoke(say("Draft a refund for A123"), thread())["status"] == "succeeded"
    proxy.requests.clear()
    result = replay(next(stored_threads(database)), agent, model=ScriptedModel(refund_script))
    assert not result.diverged and result.after.tokens == result.before.tokens
    assert proxy.requests == []


def test_a_sub_agent_is_not_run(record, make_agent, shop):
    child = agent_tool(make_agent([REFUND, "Did it."], shop.tools), name="kid", description="Ask.")
    recording, agent = record([call("kid", task="refund"), "Done."], tools=[child])
    assert recording.thread_id == "t"
    assert not replay(recording, agent).diverged and shop.calls == []


def test_failed_checks_and_an_extended_budget_happen_again(record):
    found = iter([Failed("no refund yet"), True])
    recording, agent = record(
        ["Done.", REFUND, "Now done."],
        {"type": "extend", "model_calls": 5},
        checks=[lambda task: next(found)],
        budget=Budget(model_calls=2),
    )
    result = replay(recording, agent)
    assert not result.diverged and result.after.steps == 3


def test_a_replay_that_the_harness_stops_says_why(record, make_agent, shop):
    recording, _ = record([GET, REFUND, "Done."])
    result = replay(recording, make_agent([], shop.tools, budget=Budget(model_calls=1)))
    assert (result.was.tool, result.now) == ("refund", None)
    assert result.stopped == "budget_exhausted, model_calls"


def test_a_structured_answer_is_asked_for_once(record):
    class Total(BaseModel):
        total: int

    recording, agent = record(['{"total": 1}'], response_format=Total, instructions="Count.")
    model = ScriptedModel(['{"total": 2}'], record=True)
    replay(recording, agent, model=model)
    assert model.requests[0].messages[0].text == agent.harness.instructions


def test_another_policy_shows_the_first_call_that_it_stops(record):
    recording, agent = record([GET, REFUND, "Done."])
    result = replay(
        recording, agent, policy=lambda op: Deny("no") if "amount" in op.args else Allow()
    )
    assert (result.was.step, result.was.verdict, result.now.verdict) == (2, "allow", "deny")
    assert [move.tool for move in result.writes_dropped] == ["refund"]


def test_own_policies_take_the_place_of_the_recorded_verdicts(record, make_agent):
    recording, _ = record([large(), "Done."], {"type": "reject"})
    looser = Shop(limit=900)
    result = replay(recording, make_agent([], looser.tools), own_policies=True)
    assert (result.was.verdict, result.now.verdict) == ("ask", "allow")
    assert (len(result.writes_added), result.unrecorded) == (1, 1)
    assert set(looser.calls) == {"policy"}


def test_an_added_policy_does_not_displace_the_agents_own(record):
    recording, agent = record([REFUND, "Done."], policy=lambda op: Deny("closed"))
    assert not replay(recording, agent, own_policies=True, policy=lambda op: Allow()).diverged


@pytest.mark.parametrize("hard", [False, True], ids=["asks", "denies"])
@pytest.mark.parametrize("policy", [None, lambda op: Allow()], ids=["no policy", "policy"])
def test_own_policies_keep_what_a_limit_said(record, make_agent, hard, policy):
    def refund(**declared):
        return write_tool(lambda order, amount: "ok", name="refund", **declared)

    limits = [Limit(100, total="amount", name="all", hard=hard)]
    answers = [] if hard else [{"type": "reject"}]
    tools = [refund(limits=limits, policy=policy)]
    recording, agent = record([large(), "Done."], *answers, tools=tools)
    assert not replay(recording, agent, own_policies=True).diverged
    unlimited = make_agent([], [refund(policy=policy)])
    assert replay(recording, unlimited, own_policies=True).now.verdict == "allow"


def test_another_model_gets_the_recorded_results_and_the_new_prompt(record):
    recording, agent = record([GET, GET, REFUND, "Done."], prices=Prices(input=1, output=2))
    reworded = call("refund", order="A1", amount=50, reason="broken")
    model = ScriptedModel([call("get", order="A1", full=False), reworded, "Ok."], record=True)
    result = replay(recording, agent, model=model, instructions="Be brief.")
    system, *_, receipt = model.requests[-1].messages
    assert (system.text, receipt.text, result.unrecorded) == ("Be brief.", '{"id": "r1"}', 0)
    assert (result.before.steps, result.after.steps) == (4, 3)
    assert 0 < result.after.cost < result.before.cost


def test_a_smaller_window_lowers_the_peak(record):
    recording, agent = record([*(call("get", order=f"A{n}") for n in range(12)), "Done."])
    result = replay(recording, agent, context_tokens=2500)
    assert not result.diverged
    assert result.after.peak_tokens <= 2500 < result.before.peak_tokens


def asks(name, arguments, id="1"):
    function = {"name": name, "arguments": arguments}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "function": function}]}


CONVERSATION = [
    {"role": "system", "content": "Be kind."},
    {"role": "assistant", "content": "How can I help?"},
    {"role": "user", "content": [{"type": "text", "text": "Where is 订单 A1?"}]},
    {"role": "assistant", "content": "One moment.", "tool_calls": None},
    asks("orders.get", '{"config": "A1"'),
    {"role": "tool", "tool_call_id": "1", "content": "Error: bad JSON"},
    asks("orders.get", '{"config": "A1"}'),
    {"role": "tool", "tool_call_id": "1", "content": "shipped"},
    {"role": "assistant", "content": "Shipped."},
    {"role": "user", "content": "And now?"},
    asks("orders.get", {"config": "A1"}),
    {"role": "tool", "tool_call_id": "1", "content": "delivered"},
    {"role": "user", "content": "Thanks."},
]


def test_a_plain_conversation_replays_with_each_result_in_its_place():
    recording = Recording(messages=CONVERSATION)
    result = replay(recording)
    assert (result.diverged, result.error) == (False, None) and result.before == result.after
    get = call("orders_get", config="A1")
    model = ScriptedModel([get, "Shipped.", get, "Delivered."], record=True)
    replay(recording, model=model)
    seen = model.requests[-1].messages
    assert [m.text for m in seen if m.type in ("system", "tool")] == [
        "Be kind.",
        "shipped",
        "delivered",
    ]


def strict(op):
    return Ask("\x1b[2Jcheck it")


def test_the_command_replays_an_export_and_says_where_it_diverges(
    record, database, tmp_path, capsys
):
    record([GET, REFUND, "Done."])
    main(["export", "--threads", "--database", database])
    (file := tmp_path / "threads.jsonl").write_text(capsys.readouterr().out)
    assert read_threads(file) == list(stored_threads(database))
    assert main(["replay", str(file)]) == 0
    assert "t: same; steps 3 -> 3" in capsys.readouterr().out
    assert main(["replay", "--database", database, "--policy", f"{__name__}:strict"]) == 1
    out = capsys.readouterr().out
    assert 'now: get {"order": "A1"}: ask' in out and "\x1b" not in out
    assert main(["replay", str(file), "--thread", "typo"]) == 2


def test_a_failing_endpoint_is_an_error_and_not_a_divergence(record, database, capsys):
    record([GET, "Done."])
    with RawServer([RawResponse.error(401, "bad key")]) as server:
        model = f"m,{server.url}/v1"
        assert main(["replay", "--database", database, "--model", model, "--json"]) == 2
    result = json.loads(capsys.readouterr().out)
    assert "bad key" in result["error"] and not result["diverged"]


@pytest.mark.parametrize("declare", [read_tool, write_tool])
@pytest.mark.parametrize("name", ["withdraw", "recall", "ask_user"])
def test_with_no_agent_a_users_tool_is_told_from_the_built_in_of_its_name(record, declare, name):
    def own(amount: int) -> dict:
        """The user's own."""
        return {"left": 100 - amount}

    recording, _ = record([call(name, amount=5), "Done."], tools=[declare(own, name=name)])
    result = replay(recording)
    assert (result.diverged, result.unrecorded, result.error) == (False, 0, None)


def test_with_no_agent_so_is_one_that_still_waits_for_approval(record):
    withdraw = write_tool(lambda amount: None, name="withdraw", approval=True)
    recording, _ = record([call("withdraw", amount=5)], tools=[withdraw])
    assert not replay(recording).diverged


def test_a_guards_threads_have_no_conversation_and_are_left_out(record, shop, database):
    record([GET, "Done."])
    Guard(shop.tools[:1], database=database).call("get", GET.args, thread_id="g", call_id="1")
    assert [recording.thread_id for recording in stored_threads(database)] == ["t"]
    assert main(["replay", "--database", str(database)]) == 0


@write_tool(name="refund", approval=True)
def lost_refund(order: str, amount: int) -> None:
    raise TimeoutError


@write_tool(name="refund", verify=lambda op: Pending())
def slow_refund(order: str, amount: int) -> str:
    return "accepted"


APPROVE, APPLIED = {"type": "approve"}, {"type": "applied", "receipt": "r1"}


@pytest.mark.parametrize("settled", [APPLIED, {"type": "reject"}])
def test_a_write_stays_unknown_for_as_long_as_it_was(record, settled):
    script = [REFUND, large(7), "Nobody knows yet.", "Nor now.", "Done."]
    answers = APPROVE, "Any news?", "And now?", settled
    recording, agent = record(script, *answers, tools=[lost_refund])
    for result in (replay(recording, agent), replay(recording, agent, own_policies=True)):
        assert (result.was, result.now, result.error, result.writes_added) == (None, None, None, [])


@pytest.mark.parametrize(
    ("tool", "script", "answers"),
    [
        (lost_refund, [], [APPROVE]),
        (lost_refund, ["Nobody knows."], [APPROVE, "News?"]),
        (lost_refund, ["It waits."], ["News?", APPROVE]),
        (lost_refund, ["It waits.", large(7), "No.", "Done."], ["News?", APPROVE, "Now?", APPLIED]),
        (slow_refund, ["It is on its way."], ["News?"]),
    ],
)
def test_a_write_in_doubt_is_replayed_as_it_went(record, tool, script, answers):
    recording, agent = record([REFUND, *script], *answers, tools=[tool], clock=FakeClock())
    result = replay(recording, agent)
    assert (result.was, result.now, result.error) == (None, None, None)
    assert (result.writes_added, result.writes_dropped, result.unrecorded) == ([], [], 0)


def test_a_named_agent_replays_only_its_own_threads(
    record, make_agent, database, tmp_path, monkeypatch, capsys
):
    _, own = record([GET, "Done."], name="shop")
    make_agent(["Hello."], name="other").invoke(say(), thread("other"))
    main(["export", "--threads", "--database", database])
    (file := tmp_path / "threads.jsonl").write_text(capsys.readouterr().out)

    def replayed(agent, *words):
        monkeypatch.setitem(globals(), "candidate", agent)
        main(["replay", "--agent", f"{__name__}:candidate", "--json", *words])
        return [json.loads(line)["thread_id"] for line in capsys.readouterr().out.splitlines()]

    assert replayed(own) == replayed(own, str(file)) == ["t"]
    assert replayed(own, "--thread", "other") == ["other"]
    assert replayed(make_agent([], name="next version")) == ["other", "t"]
