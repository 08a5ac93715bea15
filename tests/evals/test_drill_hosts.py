"""The same faults through every host, and a user's own guard."""

import json

import pytest
from langchain.agents import create_agent

from surefoot import (
    DeclarationError,
    FakeClock,
    Guard,
    GuardMiddleware,
    Identity,
    Inspector,
    Operation,
    Pending,
    build_agent,
    write_tool,
)
from surefoot.app import main
from surefoot.evals import Scenario, ScriptedModel, by_turn, call, drill
from surefoot.evals.drills.scenario import GUARD_HOSTS, HOSTS

pytestmark = pytest.mark.processes

TO_ANN, TO_BOB = call("send", to="ann", text="Hello"), call("send", to="bob", text="Hello")


class Outbox:
    """A service in a file, which takes any repeat."""

    def __init__(self, path, database):
        self.path, self.database = path, database
        self.clear()

    def clear(self):
        self.path.write_text("")

    def sent(self):
        return self.path.read_text().split()

    def tool(self, **declared):
        def send(to: str, text: str, op: Operation):
            """Send a message."""
            with self.path.open("a") as file:
                print(op.id, file=file)

        return write_tool(send, **declared)

    def guard(self, options=(), **declared):
        tools = [self.tool(**declared)]
        return Guard(tools, database=self.database, clock=FakeClock(), **dict(options))

    def drill(self, subject, only, request=(TO_ANN,), **options):
        return drill(Scenario(subject, request, self.sent, reset=self.clear, **options), only=only)


@pytest.fixture
def outbox(tmp_path, database):
    return Outbox(tmp_path / "outbox", database)


@pytest.mark.parametrize("host", [host for host in HOSTS if host != "agent"])
def test_the_default_drill_lands_one_write_through_each_host(host, capfd):
    faults = ["reply_lost", "double_approval", "replay", "fork", "reworded_fork"]
    faults += ["continue_after_crash", "killed_with_slow_store"]
    assert main(["drill", "--host", host, "--json", *(f"--only={each}" for each in faults)]) == 0
    report = json.loads(capfd.readouterr().out)
    assert {c["fault"]: (c["outcome"], c["effects"]) for c in report["results"]} == dict.fromkeys(
        faults, ("passed", 1)
    )
    assert (report["host"], report["task_judged"]) == (host, host == "node")


@pytest.mark.parametrize("host", GUARD_HOSTS)
def test_a_guards_false_declarations_are_named_in_each_host(outbox, host):
    guard = outbox.guard(dedupes_for=3600, verify=lambda op: True)
    report = outbox.drill(guard, ["killed_after_write", "never_completes"], host=host)
    assert (report.duplicates, report.false_successes) == (1, 1)
    assert "dedupes_for= is not honoured" in str(report) and "verify= must read" in str(report)


@pytest.mark.parametrize("host", ["agent", "node", "guard", "create_agent"])
def test_a_drill_sits_out_a_service_that_needs_time(outbox, database, host):
    looks = []  # each case has a process of its own

    def settled(op):
        looks.append(op.id)
        return (op.id in outbox.sent() and len(looks) > 2) or Pending(retry_after=600)

    subject, request = outbox.guard(verify=settled), [TO_ANN]
    if host not in GUARD_HOSTS:
        model, tools = ScriptedModel(by_turn([TO_ANN, "Sent."])), [outbox.tool(verify=settled)]
        subject, request = build_agent(model, tools, database=database, clock=FakeClock()), "To ann"
    report = outbox.drill(subject, ["never_completes", "replay"], request, host=host)
    found = [(case.outcome, case.effects, case.needed_person) for case in report.results]
    assert found == [("passed", 0, True), ("passed", 1, False)], report


@pytest.mark.parametrize("host", ["agent", "node", "create_agent"])
def test_the_requester_comes_back_with_credentials_that_the_approver_lacks(outbox, database, host):
    subject, request = outbox.guard(approval=True), [TO_ANN]
    if host not in GUARD_HOSTS:
        model, tools = ScriptedModel(by_turn([TO_ANN, "Sent."])), [outbox.tool(approval=True)]
        subject, request = build_agent(model, tools, database=database), "To ann"
    sam = Identity("acme", "sam", credentials={"token": "sams-own-token"})
    people = {"context": sam, "approver": Identity("acme", "dana")}
    report = outbox.drill(subject, ["double_approval"], request, host=host, **people)
    assert [(case.outcome, case.effects) for case in report.results] == [("passed", 1)], report


def test_what_has_no_meaning_for_a_guard_is_said_and_not_passed(outbox):
    faults = ["never_completes", "fork", "reworded_fork", "continue_after_crash"]
    report = outbox.drill(outbox.guard(repeatable=True), faults)
    assert (report.cases, len(report.not_applied), report.ok) == (0, 4, False)
    assert "Declare verify=" in str(report) and "Not judged: the task" in str(report)
    assert "Without key=" in str(outbox.drill(outbox.guard(), ["reworded_fork"]))


def test_each_of_a_guards_calls_gets_the_fault_and_the_approver_answers(outbox):
    guard = outbox.guard({"separate_approver": True}, approval=True, scopes=["mail"])
    people = {"context": Identity("acme", "sam", ["mail"]), "approver": Identity("acme", "dana")}
    report = outbox.drill(guard, ["double_approval", "fork"], [TO_ANN, TO_BOB], **people)
    assert [(case.outcome, case.effects) for case in report.results] == [("passed", 2)] * 4


@pytest.mark.parametrize("built", ["already", "in each process"])
def test_a_users_own_agent_with_the_middleware_is_drilled(outbox, built):
    def build(guard):
        model = ScriptedModel(by_turn([[TO_ANN, TO_BOB], "Sent."]))
        return create_agent(model, middleware=[GuardMiddleware(guard)])

    guard = outbox.guard(approval=True)
    host = build(guard) if built == "already" else build
    faults = ["double_approval", "killed_with_slow_store"] if built == "already" else ["replay"]
    report = outbox.drill(guard, faults, "Say Hello to ann and bob.", host=host)
    assert {(case.outcome, case.effects) for case in report.results} == {("passed", 2)}, report
    assert report.host == "middleware" and not Inspector(outbox.database).has_threads()


def test_a_host_that_does_not_fit_is_refused(outbox, database):
    agent = build_agent(ScriptedModel([]), [outbox.tool()], database=database)
    refused = {
        "hosts: agent, node": (agent, "Go.", "guard"),
        "hosts: guard, create_agent": (outbox.guard(), [TO_ANN], "node"),
        "no model to read": (outbox.guard(), "Go.", None),
        "model chooses": (agent, [TO_ANN], None),
        "host= takes": (agent, "Go.", "nod"),
        "request= takes": (outbox.guard(), ["send"], None),
    }
    for message, (subject, request, host) in refused.items():
        with pytest.raises(DeclarationError, match=message):
            Scenario(subject, request, outbox.sent, host=host)
