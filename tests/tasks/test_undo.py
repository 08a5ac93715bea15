import asyncio
import multiprocessing
import os
import signal
import threading

import httpx
import pytest
from refunds import wait_until
from support import answer, question, say, thread

from surefoot import Allow, Deny, Identity, InputError, Operation, Rejected, build_agent, write_tool
from surefoot.evals import ScriptedModel, call
from surefoot.loopback import HttpResponse, LoopbackServer

BOOKINGS = [call("book", item=item) for item in ("flight", "hotel", "car")]
NEVER = [lambda task: False]


@pytest.fixture
def released():
    return []


@pytest.fixture
def failed_trip(make_agent, released):
    def release(op):
        released.append((op.args["item"], op.receipt))

    def make(undo=release, *, declare=None, script=BOOKINGS, context=None, scopes=(), **options):
        def book(item: str):
            return f"{item}-1"

        undo = write_tool(undo, **declare) if declare else undo
        tools = [write_tool(book, undo=undo, scopes=scopes), write_tool(lambda: 1, name="notify")]
        agent = make_agent([*script, *["Done."] * 3], tools, checks=NEVER, **options)
        assert agent.invoke(say(), thread(), context=context)["status"] == "failed"
        return agent

    return make


def states(out, tool="book"):
    return [record["state"] for record in out["operations"] if record["tool"] == tool]


def test_writes_are_undone_newest_first_once_and_only_when_asked(failed_trip, released):
    agent = failed_trip()
    assert released == []
    out = agent.undo(thread())
    assert (out["status"], out["reason"]) == ("answered", "undone")
    assert (states(out), states(out, "undo_book")) == (["undone"] * 3, ["done"] * 3)
    agent.undo(thread())
    assert released == [("car", "car-1"), ("hotel", "hotel-1"), ("flight", "flight-1")]


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_an_undo_may_be_async(failed_trip, released, in_a_loop):
    async def release(op):
        released.append(op.args["item"])

    agent = failed_trip(release)
    asyncio.run(agent.aundo(thread())) if in_a_loop else agent.undo(thread())
    assert released == ["car", "hotel", "flight"]


def test_what_could_not_be_undone_is_reported_and_can_be_tried_again(failed_trip, released):
    closed = {"hotel"}

    def release(op):
        if op.args["item"] in closed:
            raise Rejected("the desk is closed")
        released.append(op.args["item"])

    agent = failed_trip(release, script=[*BOOKINGS, call("notify")])
    out = agent.undo(thread())
    assert (out["status"], out["reason"]) == ("failed", "undo_incomplete")
    assert states(out) == ["undone", "done", "undone"]
    no_undo, refused = (found["gap"] for found in out["evidence"])
    assert "declares no undo=" in no_undo and "the desk is closed" in refused
    closed.clear()
    assert len(agent.undo(thread())["evidence"]) == 1
    assert released == ["car", "flight", "hotel"]


def test_an_undo_passes_the_policy_and_needs_the_tools_permission(failed_trip, released):
    ann = Identity("acme", "ann", ["book"])

    def policy(op):
        return Deny("too late") if op.undoes and op.args["item"] == "car" else Allow()

    agent = failed_trip(policy=policy, scopes=["book"], context=ann)
    out = agent.undo(thread(), context=Identity("acme", "bo"))
    assert released == [] and "lacks the permission" in out["evidence"][0]["gap"]
    assert states(agent.undo(thread(), context=ann)) == ["undone", "undone", "done"]


def test_an_undo_that_needs_approval_shows_its_write_and_cannot_be_redirected(
    failed_trip, released
):
    agent = failed_trip(declare={"approval": True})
    out = agent.undo(thread())
    assert question(out)["evidence"]["concerns"][0]["evidence"]["undoes"]["receipt"] == "car-1"
    out = agent.invoke(answer(out, "edit", args={"operation": "op_other"}), thread())
    assert "does not belong" in question(out)["refused"]
    out = agent.invoke(answer(out, "reject"), thread())
    out = agent.invoke(answer(out, "reject"), thread())
    out = agent.invoke(answer(out, "approve"), thread())
    assert (released, out["reason"]) == ([("flight", "flight-1")], "undo_incomplete")


def test_an_undo_with_an_unknown_result_is_not_sent_again(failed_trip, released):
    def release(op):
        released.append(op.args["item"])
        raise TimeoutError

    agent = failed_trip(release, script=BOOKINGS[:1])
    agent.undo(thread())
    out = agent.undo(thread())
    assert out["status"] == "result_unknown"
    assert states(agent.invoke(answer(out, "applied"), thread())) == ["undone"]
    assert released == ["flight"]


def test_an_abandoned_write_is_not_undone_on_a_reply_that_nothing_has_confirmed(
    make_agent, released
):
    gate = threading.Event()

    def book(item: str):
        gate.wait(10)
        return "queued"

    tool = write_tool(book, timeout=0.1, verify=lambda op: False, undo=released.append)
    agent = make_agent([BOOKINGS[0]], [tool])
    out = agent.invoke(answer(agent.invoke(say(), thread()), "abandon"), thread())
    gate.set()
    wait_until(lambda: agent.harness.journal.operation(out["operations"][0]["id"]).receipt)
    out = agent.undo(thread())
    assert (out["reason"], released) == ("undo_incomplete", [])
    assert "nobody knows" in out["evidence"][0]["gap"]


def test_the_model_is_not_offered_an_undo_and_cannot_call_one(failed_trip, make_agent, released):
    agent = failed_trip(script=[BOOKINGS[0], call("undo_book", operation="op_1")])
    assert "undo_book" not in make_agent.model.requests[-1].tool_names
    assert "only a person can ask" in str(agent.get_state(thread()).values["messages"])
    assert released == []


def test_a_waiting_task_has_to_be_cancelled_first(make_agent, released):
    book = write_tool(lambda item: item, name="book", undo=lambda op: released.append(op.receipt))
    agent = make_agent([BOOKINGS[0], call("ask_user", question="More?")], [book])
    agent.invoke(say(), thread())
    with pytest.raises(InputError, match="Cancel it first"):
        agent.undo(thread())
    agent.cancel(thread())
    agent.undo(thread())
    assert released == ["flight"]


class Releases(LoopbackServer):
    """Counts every release, and dedupes none."""

    def __init__(self):
        super().__init__()
        self.done = []

    def respond(self, request):
        if request.method == "POST":
            self.done.append((request.path, request.body.decode()))
        return HttpResponse.json(200, any(path == request.path for path, _ in self.done))


@pytest.mark.processes
@pytest.mark.parametrize("moment", ["at the gate", "before sending", "after sending"])
@pytest.mark.parametrize("resume", ["undo", "invoke"])
def test_an_undo_killed_halfway_goes_on_and_releases_each_once(database, clock, moment, resume):

    def build(url, dies=None):
        def reach(now, op):
            if (now, op.args["item"]) == (dies, "hotel"):
                os.kill(os.getpid(), signal.SIGKILL)

        def send(method, op):
            where = f"{url}/{op.id}"
            return httpx.request(
                method, where, content=op.args["item"], trust_env=False, verify=False
            )

        @write_tool(
            lookup=lambda op: send("GET", op).json(),
            settles_within=1,
            policy=lambda op: reach("at the gate", op) or Allow(),
        )
        def release(op: Operation):
            reach("before sending", op)
            send("POST", op)
            reach("after sending", op)

        book = write_tool(lambda item: item, name="book", undo=release)
        model = ScriptedModel([*BOOKINGS, *["Done."] * 3])
        return build_agent(model, [book], checks=NEVER, database=database, clock=clock)

    def doomed(url):
        agent = build(url, dies=moment)
        agent.invoke(say(), thread())
        agent.undo(thread())

    with Releases() as service:
        child = multiprocessing.get_context("fork").Process(target=doomed, args=[service.url])
        child.start()
        child.join()
        assert child.exitcode == -signal.SIGKILL
        agent = build(service.url)
        out = agent.undo(thread()) if resume == "undo" else agent.invoke(None, thread())
    assert [item for _, item in service.done] == ["car", "hotel", "flight"]
    assert (out["reason"], states(out)) == ("undone", ["undone"] * 3)
