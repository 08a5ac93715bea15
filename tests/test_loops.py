"""Stopping a task that goes round in circles, and only such a task."""

from itertools import count, cycle

import pytest
from support import say, thread

from surefoot import Deny, Rejected, read_tool, write_tool
from surefoot.evals import call


@pytest.fixture
def play(make_agent):
    ticks = count()

    def refuse(n: int):
        raise Rejected("no such order")

    tools = [
        read_tool(lambda n: "the same", name="get"),
        read_tool(lambda: next(ticks), name="poll"),
        read_tool(lambda: "secret", name="denied", policy=lambda op: Deny("no")),
        read_tool(refuse),
        write_tool(lambda n: "saved", name="put", repeatable=True),
    ]
    return lambda script: make_agent(script, tools).invoke(say(), thread())


def nudges(out):
    return [n for n, message in enumerate(out["messages"]) if "repeating calls" in message.text]


def get(n=0):
    return call("get", n=n)


@pytest.mark.parametrize(
    "calls",
    [
        [get()],
        [get(1), get(2)],
        [get(n) for n in range(5)],
        [[get(1), get(2)], [get(2), get(1)]],
        [call("denied")],
        [call("put", n=1)],
        [call("put", n=1), get(), call("put", n=2), get()],
    ],
    ids=["one", "two", "five", "side by side", "denied", "a write", "writes that undo each other"],
)
def test_a_cycle_with_nothing_new_is_nudged_and_then_fails(play, calls):
    replies = cycle(calls)
    out = play(lambda messages: next(replies))
    assert (out["status"], out["reason"]) == ("failed", "loop")
    assert nudges(out) and out["usage"]["model_calls"] <= len(calls) + 6


@pytest.mark.parametrize(
    "script",
    [
        [get(n) for n in range(20)],
        [call("poll")] * 12,
        [reply for n in range(4) for reply in (call("put", n=n), get(1), get(2), get(3))],
    ],
    ids=["different calls", "a changing result", "the same reads after each write"],
)
def test_progress_is_never_nudged(play, script):
    out = play([*script, "Done."])
    assert (out["status"], nudges(out)) == ("answered", [])


def test_progress_after_a_nudge_starts_the_count_again(play):
    out = play([*[get(1)] * 5, *[get(2)] * 5, "Done."])
    assert out["status"] == "answered" and len(nudges(out)) == 2


def test_a_new_request_may_repeat_the_calls_of_the_last(play):
    for _ in range(4):
        out = play([get(), get(), "Done."])
    assert (out["status"], nudges(out)) == ("answered", [])


MISTAKES = [call("refuse", n=1), call("get", wrong=1), call("no_such_tool")]


def test_the_model_gets_two_corrections(play):
    assert play([*MISTAKES[:2], get(), *MISTAKES[1:], "Done."])["status"] == "answered"
    out = play(MISTAKES)
    assert (out["status"], out["reason"]) == ("failed", "corrections_exhausted")
