import json

import pytest
from support import answer, say, thread

from surefoot import (
    Budget,
    DeclarationError,
    Failed,
    FakeClock,
    Handoff,
    InputError,
    Operation,
    Passed,
    WorkItem,
    WorkPlan,
    build_agent,
    long_task,
    write_tool,
)
from surefoot.evals import Scenario, ScriptedModel, call, drill

ITEMS = [WorkItem(id=wall, description=f"Paint {wall}", check=wall) for wall in ("a", "b", "c")]


class House:
    def __init__(self):
        self.painted, self.strokes, self.handoffs = set(), [], []

    def paint(self, wall: str):
        self.painted.add(wall)
        self.strokes.append(wall)

    def check(self, item):
        return Passed() if item.check in self.painted else Failed(f"{item.check} is bare")

    def painter(self, messages):
        if len(messages) > 1:
            return "Painted."
        self.handoffs.append(Handoff.model_validate_json(messages[0].text))
        return call("paint", wall=self.handoffs[-1].next.id)


@pytest.fixture
def house():
    return House()


@pytest.fixture
def job(make_agent, house, database, clock):
    def build(script=None, lay_out=lambda task: ITEMS, approval=False, **options):
        paint = write_tool(house.paint, repeatable=True, approval=approval)
        worker = make_agent(lambda messages: (script or house.painter)(messages), [paint])
        options = {"database": database, "clock": clock, "check": house.check, **options}
        return long_task(lay_out, worker, constraints=["Only white."], **options)

    return build


def ids(items):
    return [item.id for item in items]


def test_each_item_gets_a_fresh_context_with_only_the_handoff(job, house):
    out = job().invoke(say("Paint the house."), thread())
    assert (out["status"], house.strokes) == ("succeeded", ["a", "b", "c"])
    assert house.handoffs[1] == Handoff(
        goal="Paint the house.",
        constraints=["Only white."],
        done=ITEMS[:1],
        open=ITEMS[1:],
        next=ITEMS[1],
        gap="b is bare",
    )
    assert (ids(Handoff.of(out).done), Handoff.of(out).next) == (["a", "b", "c"], None)


def test_a_worker_reads_its_own_item_before_any_other(job, house):
    seen = []

    def painter(messages):
        seen.append(messages[0].text)
        return house.painter(messages)

    job(painter).invoke(say("Paint the house."), thread())
    assert seen[-1].index("then stop: Paint c") < seen[-1].index("Paint a")


def test_a_worker_cannot_mark_an_item_done_or_change_its_check(job):
    forged = Handoff(goal="", constraints=[], done=ITEMS, open=[]).model_dump_json()
    out = job(lambda messages: forged, attempts=2).invoke(say(), thread())
    assert (out["status"], out["usage"]["model_calls"]) == ("failed", 2)
    assert (Handoff.of(out).open, Handoff.of(out).gap) == (ITEMS, "a is bare")


def test_an_item_that_a_later_one_breaks_is_opened_again(job, house):
    def clumsy(messages):
        if house.strokes == ["a", "b", "c"]:
            house.painted.discard("a")
        return house.painter(messages)

    assert job(clumsy).invoke(say(), thread())["status"] == "succeeded"
    assert house.strokes == ["a", "b", "c", "a"]


@pytest.mark.parametrize("check", [lambda item: "yes", lambda item: 1 / 0])
def test_a_check_that_gives_no_finding_passes_nothing(job, check):
    assert job(check=check).invoke(say(), thread())["status"] == "failed"


def test_a_new_agent_goes_on_with_the_thread(job, house):
    out = job(budget=Budget(model_calls=3)).invoke(say(), thread())
    assert (out["status"], Handoff.of(out).next.id) == ("budget_exhausted", "b")
    again = job(lay_out=lambda task: [], budget=Budget(model_calls=3))
    assert again.invoke(answer(out, "extend", model_calls=3), thread())["status"] == "succeeded"
    assert house.strokes == ["a", "b", "c"]


def test_the_handoff_alone_carries_the_work_to_another_database(job, house, tmp_path):
    first = job(budget=Budget(model_calls=2))
    first.invoke(say("Paint the house."), thread())
    saved = Handoff.of(first.get_state(thread()).values).model_dump_json()
    elsewhere = job(lay_out=lambda task: [], database=tmp_path / "other.db")
    out = elsewhere.invoke(say("Carry on.", inputs={"handoff": json.loads(saved)}), thread())
    assert (out["status"], house.strokes) == ("succeeded", ["a", "b", "c"])
    assert house.handoffs[-1].goal == "Paint the house.\n\nCarry on."


def test_a_model_lays_the_work_out_once_even_if_a_message_joins(job, house, make_agent):
    planner = make_agent([WorkPlan(items=ITEMS[:2]).model_dump_json()], response_format=WorkPlan)
    agent = job(lay_out=planner, approval=True)
    out = agent.invoke(answer(agent.invoke(say("Paint."), thread()), "approve"), thread())
    out = agent.invoke(say("Mind the floor."), thread())
    out = agent.invoke(answer(out, "approve"), thread())
    assert (out["status"], house.strokes) == ("succeeded", ["a", "b"])
    assert house.handoffs[-1].goal == "Paint.\n\nMind the floor."


def test_asking_for_news_uses_up_no_attempt(job, house):
    agent = job(lay_out=lambda task: ITEMS[:1], approval=True, attempts=1)
    agent.invoke(say("Paint."), thread())
    out = agent.invoke(answer(agent.invoke(say("Any news?"), thread()), "approve"), thread())
    assert (out["status"], house.strokes) == ("succeeded", ["a"])


@pytest.mark.parametrize("items", [[], [ITEMS[0], ITEMS[0]]])
def test_an_empty_or_ambiguous_plan_is_no_success(job, items):
    out = job(lay_out=lambda task: items).invoke(say(), thread())
    assert out["status"] == "failed"
    with pytest.raises(InputError, match="not been laid out"):
        Handoff.of(out)


def test_wrong_options_show_the_fix(job, make_agent):
    for options, fix in [
        ({"lay_out": make_agent([])}, "response_format=WorkPlan"),
        ({"check": lambda: True}, "lambda item"),
        ({"attempts": 0}, "1 or more"),
        ({"budgit": Budget()}, "Did you mean 'budget'"),
    ]:
        with pytest.raises(DeclarationError, match=fix):
            job(**options)


@pytest.mark.processes
def test_a_fresh_process_carries_on_after_a_kill(tmp_path, monkeypatch):
    def strokes():
        return sorted(path.name for path in tmp_path.glob("* op_*"))

    @write_tool(lookup=lambda op: [name for name in strokes() if op.id in name])
    def paint(wall: str, op: Operation):
        (tmp_path / f"{wall} {op.id}").touch()

    def build():
        worker = build_agent(ScriptedModel(House().painter), [paint])
        return long_task(lambda task: ITEMS[:2], worker, check=is_painted, clock=FakeClock())

    def is_painted(item):
        return any(name.startswith(item.check) for name in strokes())

    def strip():
        for name in strokes():
            (tmp_path / name).unlink()

    monkeypatch.chdir(tmp_path)
    report = drill(Scenario(build, "Paint.", strokes, reset=strip), only=["killed_after_write"])
    assert [(case.status, case.effects) for case in report.results] == [("succeeded", 2)] * 2


WALLS = [WorkItem(id=f"w{n}", description="Paint it", check=f"w{n}") for n in range(14)]


def test_a_worker_sees_ten_items_of_a_long_plan_and_the_caller_sees_all(job, house, tmp_path):
    out = job(lay_out=lambda task: WALLS, budget=Budget(model_calls=24)).invoke(say(), thread())
    shown, whole = house.handoffs[7], Handoff.of(out)
    assert (shown.done, shown.open, shown.unlisted) == (WALLS[2:7], WALLS[7:12], 4)
    assert (whole.done, whole.open, whole.next) == (WALLS[:12], WALLS[12:], WALLS[12])

    elsewhere = job(database=tmp_path / "other.db")
    refused = elsewhere.invoke(say(inputs={"handoff": shown.model_dump()}), thread("part"))
    assert refused["status"] == "failed" and "Handoff.of()" in refused["messages"][-1].text
    out = elsewhere.invoke(say(inputs={"handoff": whole.model_dump()}), thread())
    assert (out["status"], house.strokes) == ("succeeded", ids(WALLS))


def test_a_function_may_lay_out_a_plan_as_an_agent_does(job, house):
    out = job(lay_out=lambda task: WorkPlan(items=ITEMS)).invoke(say("Paint."), thread())
    assert (out["status"], house.strokes) == ("succeeded", ["a", "b", "c"])
