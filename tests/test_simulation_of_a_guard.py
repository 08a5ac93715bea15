"""A quick slice of `python -m tests.simulation --host guard`, and the proof that it can fail."""

import re
from collections import Counter

import pytest
from simulation.__main__ import main
from simulation.guard_schedule import GuardSimulator

pytestmark = pytest.mark.slow

# A guard's own mechanisms, and some that it shares. `--without each` tries them all, and prints
# where to start looking.
FIRST_SEEDS = {
    "call_ids": 1,
    "writes_take_turns": 3,
    "left_to_the_sweeper": 20,
    "cancel_of_every_call": 229,
    "fence": 85,
    "flushed_intent": 4,
    "unknown_state": 9,
    "policy_before_resend": 3,
    "approval_expiry": 16,
    "release_on_cancel": 11,
}


@pytest.fixture(scope="class")  # not wider, since it patches how tools are called
def simulator():
    with GuardSimulator() as simulator:
        yield simulator


class TestSchedules:
    def test_a_guards_promises_hold_through_every_kind_of_trouble(self, simulator):
        outcomes = [simulator.run(seed) for seed in range(40)]
        assert {outcome.seed: outcome.violation for outcome in outcomes if outcome.violation} == {}
        seen = sum((outcome.counts for outcome in outcomes), Counter())
        calls = {"new call id", "same call id", "several calls wait", "answer", "sweep", "cancel"}
        assert calls | {"kill", "power cut", "freeze", "deploy", "effect"} <= seen.keys()

    def test_a_seed_always_tells_the_same_story(self, simulator):
        def story(seed):
            return re.sub(r"[0-9a-f]{12,}", "ID", "\n".join(simulator.run(seed).story))

        assert [story(seed) for seed in (1, 2, 3)] == [story(seed) for seed in (3, 2, 1)][::-1]

    @pytest.mark.parametrize("mechanism", FIRST_SEEDS)
    def test_a_mechanism_that_is_switched_off_is_noticed(self, simulator, mechanism):
        assert simulator.catch(mechanism, range(FIRST_SEEDS[mechanism], 2000))


def test_the_command_tells_the_story_of_a_guards_broken_promise(capsys):
    assert main(["--host", "guard", "--schedules", "10", "--without", "step_records"]) == 1
    assert "new call id" in capsys.readouterr().out
