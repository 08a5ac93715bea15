import asyncio
import json

import pytest

from benchmarks.__main__ import main
from benchmarks.steps.counting import counted
from benchmarks.steps.measure import profile
from benchmarks.steps.runners import GuardRunner
from benchmarks.steps.stores import SqliteStores, on_postgres
from benchmarks.steps.workload import Workload


@pytest.mark.slow
def test_the_steps_benchmark_runs_every_harness_and_judges_each_target(capsys):
    rows = ["read", "command", "guard", "middleware"]
    assert main(["steps", "--rows", *rows, "--steps", "2", "--repeats", "1", "--json"]) == 0
    read, command, *guarded = json.loads(capsys.readouterr().out)["rows"]
    assert set(read["surefoot_over"]) == {"create_agent", "deepagents", "pydantic-ai"}
    assert "surefoot run" in command["harnesses"]
    for row in guarded:
        [target] = row["targets"]
        assert target["ratio"] == row["surefoot_over"][target["peer"]]
        assert target["met"] == (target["ratio"] <= target["at_most"])


def test_the_profile_of_a_step_finds_each_of_its_parts(tmp_path):
    def parts(harness):
        sample = asyncio.run(profile(harness, Workload(2), SqliteStores(tmp_path), "invoke"))
        return {label.removeprefix("% ") for label, share in sample.counts.items() if share}

    shared = {"LangGraph or caller", "lock and unlock", "commits", "gate", "model and tool"}
    assert parts("middleware") == {*shared, "rest of Surefoot"}
    assert parts("surefoot") == {*shared, "rest of Surefoot", "checkpoints", "request"}


@pytest.mark.both_databases
def test_the_steps_benchmark_counts_what_a_guard_asks_of_its_database(database):
    runner = GuardRunner(Workload(3, result_bytes=100, writes=True), database, is_async=False)
    runner.invoke("first")
    with counted(database) as counts:
        runner.invoke("job")
    assert counts["transactions"] == 3 * 4 < counts["statements"]
    if on_postgres(database):  # with room for the lock's heartbeat
        assert counts["transactions"] < counts["round trips"] <= 3 * 22 + 5
    else:
        assert counts["flushes"] == 3 * 2


def test_the_seed_decides_the_text_and_the_size_of_each_result():
    first, again, other = (Workload(3, seed=seed).service()(2)["text"] for seed in (1, 1, 2))
    assert first == again and len(first) != len(other) and first[:20] != other[:20]
