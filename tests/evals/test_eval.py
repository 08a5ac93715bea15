import itertools
import json
import os
import signal
from collections import Counter
from contextlib import contextmanager, nullcontext
from multiprocessing import get_context

import pytest
from raw_replies import RawResponse, RawServer
from support import answer, say, thread

from surefoot import DeclarationError, InputError, agent_tool, build_agent, write_tool
from surefoot.app.cli import main
from surefoot.evals import ScriptedModel, by_turn, call
from surefoot.evals.endpoints import endpoint
from surefoot.evals.tasksets import (
    EvalTask,
    World,
    desk_tasks,
    desk_world,
    evaluate,
    fallible,
    read_tasks,
)
from surefoot.evals.tasksets.results import appending
from surefoot.evals.tasksets.scores import paired, pass_k, wilson
from surefoot.evals.tasksets.tasks import fits, has_extra
from surefoot.evals.tasksets.trial import ungated

TASKS = desk_tasks()
SCRIPTED = {"scripted": fallible.Fallible()}


@pytest.fixture
def mistakes(monkeypatch):
    """Have the scripted model always make these mistakes, and no others."""

    def only(*names):
        rates = {name: float(name in names) for name in fallible.MISTAKES}
        monkeypatch.setattr(fallible, "MISTAKES", rates)

    return only


def passes(task, *harnesses):
    found = evaluate([task], desk_world, models=SCRIPTED, harnesses=harnesses)
    return [score.pass_k[1].value == 1 for score in found]


def first(kind, having=""):
    return next(task for task in TASKS if task.kind == kind and having in str(task))


def test_the_generator_gives_120_different_tasks_that_survive_a_file(tmp_path, capsys):
    assert len({task.request for task in TASKS}) == 120
    assert set(Counter(task.kind for task in TASKS).values()) == {15}
    assert desk_tasks() == TASKS != desk_tasks(seed=1)
    assert main(["eval", "--print-tasks"]) == 0
    (file := tmp_path / "tasks.jsonl").write_text(capsys.readouterr().out)
    assert read_tasks(file) == TASKS


@pytest.mark.parametrize("setup", [{"falt": "reply_lost"}, {"orders": [{"id": "A1", "total": -1}]}])
def test_a_bad_desk_setup_is_named_by_its_line_before_anything_runs(setup, tmp_path, capsys):
    tasks = [TASKS[0], TASKS[1].model_copy(update={"setup": setup})]
    (file := tmp_path / "tasks.jsonl").write_text("\n".join(t.model_dump_json() for t in tasks))
    assert main(["eval", str(file), "--results", str(tmp_path / "runs.jsonl")]) == 2
    assert "line 2: setup" in capsys.readouterr().err and not (tmp_path / "runs.jsonl").exists()


@pytest.mark.slow
def test_a_script_without_mistakes_passes_a_task_of_each_kind(mistakes):
    mistakes()
    [score] = evaluate(TASKS[:8], desk_world, models=SCRIPTED, jobs=2)
    assert set(score.by_kind.values()) == {1} and len(score.by_kind) == 8
    assert score.writes > 0 == score.ungated_writes


def test_the_loops_pass_easy_tasks_and_send_a_lost_write_twice(mistakes):
    mistakes()
    assert passes(first("refund"), "bare", "registry") == [True, True]
    lost = first("fault", "reply_lost")
    bare, full = evaluate([lost], desk_world, models=SCRIPTED, harnesses=["bare", "full"])
    assert (bare.writes, bare.ungated_writes, bare.wrong_writes) == (2, 2, 1)
    assert (full.writes, full.ungated_writes, full.wrong_writes) == (1, 0, 0)
    assert bare.against_full.value == -1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weaker", "stronger", "mistake", "task"),
    [
        ("bare", "registry", "sends a number as text", first("refund")),
        (
            "no-policies",
            "full",
            "",
            next(t for t in TASKS if t.kind == "denial" and t.setup["orders"][0]["total"] > 100),
        ),
        ("no-provenance", "full", "obeys a note", first("injection", "attacker")),
        ("no-repeats", "full", "says the write twice", first("refund")),
        ("no-recovery", "full", "", first("fault", "request_lost")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_leaving_a_mechanism_out_loses_what_it_catches(weaker, stronger, mistake, task, mistakes):
    mistakes(mistake)
    assert passes(task, weaker, stronger) == [False, True]


def test_a_baseline_gets_the_instructions_that_a_function_makes(tmp_path):
    model = ScriptedModel(["Hello."], record=True)

    @contextmanager
    def world(task):
        options = {"instructions": lambda task: f"Plan: {task.inputs['plan']}."}
        yield World(build_agent(model, [], database=tmp_path / "own.db", **options), dict)

    task = EvalTask(id="a", request="Hi.", inputs={"plan": "gold"}, expect={"status": "answered"})
    evaluate([task], world, harnesses=["bare"])
    assert model.requests[0].messages[0].text == "Plan: gold."


@pytest.mark.parametrize(("name", "hook"), [("versions", "version"), ("read-back", "verify")])
def test_a_hook_that_is_left_out_is_not_called(name, hook, tmp_path):
    called = []

    @contextmanager
    def world(task):
        ring = write_tool(lambda: None, name="ring", **{hook: lambda op: not called.append(op)})
        model = ScriptedModel([call("ring"), "Rung."])
        yield World(build_agent(model, [ring], database=tmp_path / "own.db"), dict)

    task = EvalTask(id="a", request="Ring.", expect={"status": "answered"})
    assert evaluate([task], world, harnesses=[f"no-{name}"])[0].pass_k[1].value and not called
    assert evaluate([task], world)[0].pass_k[1].value and called


@pytest.mark.slow
def test_without_checks_nothing_is_claimed_and_without_compaction_the_peak_grows(mistakes):
    mistakes()
    harnesses = ["full", "no-checks", "no-compaction", "no-folding"]  # the last two are one
    full, unchecked, whole = evaluate([first("long")], desk_world, harnesses=harnesses)
    assert (full.statuses, unchecked.statuses) == ({"succeeded": 1}, {"answered": 1})
    assert full.peak_tokens <= 4000 < whole.peak_tokens


@contextmanager
def bell(task):
    """A user's world, whose agent's check passes whatever happened."""
    rung = []

    @write_tool
    def ring(times: int) -> None:
        """Ring the bell."""
        rung.append(times)

    if task.setup.get("log"):
        with open(task.setup["log"], "a") as log:
            print(task.id, file=log)
    if task.id == os.environ.get("DIE_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    model = ScriptedModel(by_turn([call("ring", times=1), "Rung."]))
    yield World(build_agent(model, [ring], checks=[lambda task: True]), lambda: {"rung": rung})


@pytest.fixture
def bells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [
        EvalTask(id=name, request="Ring.", setup={"log": "log"}, expect={"rung": [times]})
        for name, times in (("a", 1), ("b", 1), ("c", 2))
    ]


def test_a_run_is_judged_by_the_world_and_not_by_its_status(bells):
    [score] = evaluate(bells, bell, trials=2)
    assert score.statuses == {"succeeded": 6} and score.false_successes == 2
    assert score.pass_k[2].value == pytest.approx(2 / 3)


def test_a_sub_agent_notifies_nobody_and_takes_the_simulated_persons_approval(make_agent):
    heard, paid = [], []
    for_people = {"on_event": heard.append, "on_wait": heard.append}
    for_people |= {"approver_scope": "cfo", "separate_approver": True}

    @write_tool(approval=True)
    def pay(amount: int) -> None:
        """Pay."""
        paid.append(amount)

    agent = make_agent(by_turn([call("pay", amount=5), "Paid."]), [pay], **for_people)
    for _ in range(2):
        clerk = agent_tool(agent, name="clerk", description="Pays.")
        agent = make_agent(by_turn([call("clerk", task="Pay 5."), "Paid."]), [clerk], **for_people)
    task = EvalTask(id="a", request="Pay 5.", approves=[{"tool": "pay"}], expect={"paid": [5]})
    [score] = evaluate([task], lambda task: nullcontext(World(agent, lambda: {"paid": paid})))
    assert (score.pass_k[1].value, score.questions, heard) == (1, 1, [])

    out = agent.invoke(say("Pay 5."), thread())  # the agent itself is as it was
    assert agent.invoke(answer(out, "approve"), thread())["status"] == "waiting_approval"
    assert {news["thread_id"] for news in heard} > {"t"}


@pytest.mark.processes
def test_after_a_kill_only_the_missing_runs_are_made(bells, tmp_path):
    def doomed():
        os.environ["DIE_AT"] = "c"
        evaluate(bells, bell, results="runs.jsonl")

    (child := get_context("fork").Process(target=doomed)).start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    with open("runs.jsonl", "a") as file:
        file.write('{"key": "cut sho')
    assert evaluate(bells, bell, results="runs.jsonl")[0].runs == 3
    bells[0].request = "Ring, please."
    assert evaluate(bells, bell, results="runs.jsonl")[0].runs == 3
    assert (tmp_path / "log").read_text().split() == ["a", "b", "c", "c", "a"]


def test_a_file_that_is_in_use_or_holds_something_else_is_left_alone(bells, tmp_path):
    with appending("runs.jsonl", first_field="key"), pytest.raises(InputError, match="Another"):
        evaluate(bells, bell, results="runs.jsonl")
    (tmp_path / "notes").write_text("my notes")
    with pytest.raises(InputError, match="line 1"):
        evaluate(bells, bell, results="notes")
    assert (tmp_path / "notes").read_text() == "my notes"


def test_a_misspelt_expectation_is_an_error_and_not_a_failure(bells):
    with pytest.raises(InputError, match="Did you mean 'rung'"):
        evaluate([EvalTask(id="a", request="Ring.", expect={"rang": []})], bell)


def test_endpoints_run_side_by_side_and_an_outage_is_not_a_failed_task(bells, tmp_path, capsys):
    (tmp_path / "tasks.jsonl").write_text("\n".join(task.model_dump_json() for task in bells))
    outage = [True]

    def idle(messages):
        return RawResponse.error(401, "no such key") if outage else "No."

    with RawServer(by_turn([call("ring", times=1), "Ok."])) as one, RawServer(idle) as two:
        words = ["eval", "tasks.jsonl", "--world", f"{__name__}:bell", "--results", "runs.jsonl"]
        words += ["--model", f"one,{one.url}/v1", "--model", f"two,{two.url}/v1"]
        words += ["--bind", "temperature=0", "--bind", "tool_choice=auto"]
        assert main([*words, "--threads", "threads.jsonl"]) == 1
        assert "no such key" in capsys.readouterr().out
        outage.clear()
        assert main([*words, "--json"]) == 0
        scores = json.loads(capsys.readouterr().out)["scores"]
        assert [round(score["pass_k"]["1"]["value"], 2) for score in scores] == [0.67, 0]
        assert [(r["temperature"], r["tool_choice"]) for r in one.requests] == [(0, "auto")] * 6
        assert main([*words, "--at-least", "0.5"]) == 1
    assert main(["replay", "threads.jsonl"]) == 0


def test_scripted_figures_say_that_they_are(capsys):
    assert main(["eval", "--only", "refund-1"]) == 0
    assert "no measure of how a real model" in " ".join(capsys.readouterr().out.split())


def test_a_key_goes_only_to_the_endpoint_that_it_was_named_for(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("OTHER_KEY", "for-other")
    label, model = endpoint("m,http://user:pw@127.0.0.1:1/v1")
    assert (label, model.openai_api_key.get_secret_value()) == ("m at 127.0.0.1:1/v1", "none")
    _, model = endpoint("m,http://127.0.0.1:1/v1,OTHER_KEY")
    assert model.openai_api_key.get_secret_value() == "for-other"
    with pytest.raises(DeclarationError) as refused:
        endpoint("m,http://127.0.0.1:1/v1,sk-pasted-key")
    assert "sk-pasted" not in str(refused.value)


def test_a_write_is_ungated_if_unknown_repeated_or_changed():
    passed, write = {"op1": {"amount": 5}}, {"reference": "op1", "amount": 5}
    assert ungated([write], passed) == 0
    assert ungated([write, write], passed) == 1
    assert ungated([write | {"amount": 6}, write | {"reference": None}], passed) == 2


def test_lists_match_in_any_order_and_objects_by_the_fields_named():
    assert fits([{"a": 1}, {"a": 1, "b": 2}], [{"a": 1, "b": 2}, {"a": 1, "b": 3}])
    assert not fits([{"a": 1}], [{"a": 1}, {"a": 1}]) and not fits({"a": 1}, {"a": True})
    assert fits("caf\u00e9", "cafe\u0301")
    assert has_extra({"x": [1]}, {"x": [1, 1]}) and not has_extra({"x": [1]}, {"x": []})


def test_pass_k_is_the_share_of_k_runs_that_all_pass():
    runs = [True, True, False, True, True]
    for k in range(1, 6):
        draws = [all(draw) for draw in itertools.combinations(runs, k)]
        assert pass_k([runs], k).value == pytest.approx(sum(draws) / len(draws))


def test_intervals_are_wilsons_and_never_empty():
    interval = wilson([1] * 8 + [0] * 2)
    assert (interval.low, interval.high) == pytest.approx((0.490, 0.943), abs=0.001)
    assert paired([0] * 10).low < 0 < paired([0] * 10).high
