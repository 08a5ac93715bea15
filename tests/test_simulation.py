"""A quick slice of `python -m tests.simulation`, and the proof that it can fail."""

import json
import re
from collections import Counter

import pytest
from simulation import MECHANISMS, Simulator
from simulation.__main__ import main

pytestmark = pytest.mark.slow

# Where to start looking. When stories shift, the search only takes longer:
# `python -m tests.simulation --without each --schedules 2000` prints new values.
FIRST_SEEDS = {
    "thread_lock": 151,
    "fence": 13,
    "key_race": 121,
    "unknown_state": 14,
    "resend_refusals": 8,
    "dedupe_window": 495,
    "settle_wait": 68,
    "calls_in_flight": 159,
    "policy_after_wait": 43,
    "answer_matching": 60,
    "approval_expiry": 16,
    "second_approver": 40,
    "different_approvers": 40,
    "decision_for_each_call": 81,
    "limit_at_the_intent": 212,
    "unknown_writes_count": 181,
    "quiet_wait": 4,
    "wait_deadline": 281,
    "read_back": 4,
    "release_on_cancel": 6,
    "shared_writes": 13,
    "frozen_arguments": 171,
    "keys_across_deploys": 2929,
    "steady_clock": 330,
    "rejected_resend": 391,
    "undo_order": 22,
    "undo_in_sub_agents": 16,
    "undo_again": 72,
    "new_id_after_a_message": 194,
    "withdrawal": 798,
    "no_write_in_a_reply": 344,
    "message_ends_undo": 3,
}


@pytest.fixture(scope="class")  # not wider, since it patches how tools are called
def simulator():
    with Simulator() as simulator:
        yield simulator


class TestSchedules:
    def test_the_promises_hold_through_every_kind_of_trouble(self, simulator):
        outcomes = [simulator.run(seed) for seed in range(40)]
        assert {outcome.seed: outcome.violation for outcome in outcomes if outcome.violation} == {}
        seen = sum((outcome.counts for outcome in outcomes), Counter())
        troubles = {"kill", "power cut", "freeze", "disk error", "hang", "late commit", "fork"}
        troubles |= {"deploy", "clock is set", "caller times out", "undo is sent", "model outage"}
        troubles |= {"chat at approval", "model withdraws", "answer to the old id"}
        assert troubles | {"bad answer", "ThreadBusy", "effect"} <= seen.keys()

    @pytest.mark.parametrize(
        "seed",
        [
            pytest.param(3470, id="a stream of a run that seems to pause and goes on"),
            pytest.param(100843, id="a late reply to a write that a sub-agent abandoned"),
            pytest.param(6355, id="a limit that a thawed process checks with an old time"),
            pytest.param(401510, id="a clock that jumps as a sub-agent's question is passed up"),
            pytest.param(600680, id="a process that freezes in the gate after the policy"),
            pytest.param(803888, id="a power cut just after a withdrawal, and then a message"),
            pytest.param(804389, id="an abandoned write that is accepted late and never lands"),
            pytest.param(811674, id="a fork from a success that resends another branch's write"),
            pytest.param(812065, id="an answer that comes between a lookup and a read-back"),
            pytest.param(814461, id="an owner that saves steps as its thread is taken over"),
        ],
    )
    def test_the_promises_hold_in_rare_schedules(self, simulator, seed):
        assert simulator.run(seed).violation is None

    def test_a_seed_always_tells_the_same_story(self, simulator):
        def story(seed):
            return re.sub(r"[0-9a-f]{12,}", "ID", "\n".join(simulator.run(seed).story))

        assert [story(seed) for seed in (1, 2, 3)] == [story(seed) for seed in (3, 2, 1)][::-1]

    @pytest.mark.parametrize("mechanism", MECHANISMS)
    def test_a_mechanism_that_is_switched_off_is_noticed(self, simulator, mechanism):
        assert simulator.catch(mechanism, range(FIRST_SEEDS.get(mechanism, 0), 5000))


def test_the_command_exits_with_1_and_the_story_when_a_promise_breaks(capsys):
    assert main(["--schedules", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["violations"] == []
    assert main(["--schedules", "3", "--without", "step_records"]) == 1
    printed = capsys.readouterr().out
    assert "promise 6" in printed and "step execute" in printed
    assert main(["--schedules", "0"]) == 2
