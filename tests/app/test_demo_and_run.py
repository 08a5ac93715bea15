import io
import json
import shlex
import sys

import pytest

from surefoot.app import main

SHOP = """
from surefoot import build_agent, write_tool
from surefoot.evals import ScriptedModel, by_turn, call

sent = []

@write_tool(approval=True)
def refund(amount: int, note: str):
    sent.append(amount)

script = by_turn([call("refund", amount=5, note="\\x1b[2J[bold]"), "Done.\\x1b]0;x\\x07"])
agent = build_agent(ScriptedModel(script), [refund], checks=[lambda task: len(sent) == 1])
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "prompt_shop.py").write_text(SHOP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(*words, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        status = main(["run", *words, "--agent", "prompt_shop:agent"])
        return status, capsys.readouterr().out, sys.modules["prompt_shop"].sent

    yield run
    sys.modules.pop("prompt_shop", None)


def test_a_closed_prompt_sends_nothing_and_the_thread_goes_on_later(run):
    status, shown, sent = run("Refund.", "--thread", "t")
    assert (status, sent) == (3, [])
    assert "--thread t" in shown
    status, shown, sent = run("--thread", "t", typed="y\n")
    assert (status, sent) == (0, [5])
    assert "status: succeeded" in shown
    assert "\x1b" not in shown


def test_the_printed_command_goes_on_with_the_same_thread_and_database(run, monkeypatch):
    monkeypatch.setenv("SUREFOOT_DATABASE", "other.db")
    _, shown, _ = run("--scope", "pay", "Go.", "--thread", "a b; c", "--database", "my own.db")
    command = shown.partition("To go on: surefoot ")[2].splitlines()[0]
    monkeypatch.setenv("SUREFOOT_DATABASE", "other.db")  # as in a new process
    del sys.modules["prompt_shop"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    assert (main(shlex.split(command)), sys.modules["prompt_shop"].sent) == (0, [5])


def test_an_agent_that_raises_on_import_exits_with_2_and_shows_where(run, tmp_path, capsys):
    (tmp_path / "broken_shop.py").write_text("raise KeyError('SHOP_URL')")
    assert main(["sweep", "--agent", "broken_shop:agent"]) == 2
    assert 'broken_shop.py", line 1' in capsys.readouterr().err


def test_an_unclear_answer_is_asked_again_and_an_edit_is_sent(run):
    status, shown, sent = run("Refund.", "--json", typed='\nyes but less\nedit {"amount": 3}\n')
    assert (status, sent, json.loads(shown)["status"]) == (0, [3], "succeeded")


@pytest.mark.parametrize(
    ("target", "problem"),
    [
        ("nowhere:agent", "No module named"),
        ("json:load_", "'load'"),
        ("json", "module:name"),
        ("./shop:agent", "shop.py:agent"),
        ("json:load", "function without arguments"),
    ],
)
def test_a_wrong_agent_is_named(target, problem, capsys):
    assert main(["run", "Go.", "--agent", target]) == 2
    assert problem in capsys.readouterr().err
