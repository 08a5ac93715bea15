"""Three refunds against a real HTTP service on loopback: a lost reply, an approval, and a kill -9.

It needs no key and no input. With OPENAI_API_KEY set it uses the model in SUREFOOT_MODEL (at
OPENAI_BASE_URL, if that is set). Otherwise it uses a scripted model.
"""

import argparse
import multiprocessing
import tempfile
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableConfig

from surefoot.core import Budget, InputError
from surefoot.evals import Fault, FaultProxy
from surefoot.examples import Desk, DeskServer, refund_agent
from surefoot.graph import Agent, converse, watched

from .example import configured_model, example_model
from .terminal import Terminal

# What the demo says in a person's place.
_ANSWERS: dict[str, dict[str, str]] = {
    "approval": {"type": "approve"},
    "question": {"type": "respond", "message": "Refund all of it. The goods were damaged."},
    "budget": {"type": "stop"},
    "unknown_result": {"type": "abandon"},
}


def configure(parser: argparse.ArgumentParser) -> None:
    served = parser.add_mutually_exclusive_group()
    served.add_argument("--console", action="store_true", help="open the web console on a desk")
    served.add_argument(
        "--chat", action="store_true", help="serve a customer's chat and the console"
    )
    parser.add_argument("--port", type=int, default=0, help="for those two; default: a free one")
    parser.add_argument("--model", help="for --chat, as in gpt-4o-mini; default: a scripted one")


def run(args: argparse.Namespace) -> int:
    if args.model and not args.chat:
        raise InputError("--model goes with --chat. Otherwise, set SUREFOOT_MODEL.")
    if args.chat:
        from .chat_demo import serve_chat

        return serve_chat(args.port, args.model)
    if args.console:
        from .console.demo import serve_demo

        return serve_demo(args.port)
    terminal, model = Terminal(), configured_model()
    scripted = "scripted, over the OpenAI wire format. It shows mechanisms, not a model's skill."
    terminal.say(f"Model: {model or scripted}", "dim")
    with (
        tempfile.TemporaryDirectory() as folder,
        DeskServer(Path(folder, "desk.db")) as server,
        FaultProxy(server.url) as proxy,
    ):
        demo = _Demo(terminal, proxy, (proxy.url, server.token, Path(folder, "agent.db")))
        scenes = {"A123": demo.lost_reply, "B456": demo.approval, "C789": demo.killed}
        statuses = {order: scene(order)["status"] for order, scene in scenes.items()}
        drafts = {order: len(server.client().drafts(order)) for order in scenes}
    terminal.say("\nAt the end, by the desk's own count", "bold")
    for order, status in statuses.items():
        terminal.say(f"{order}  status: {status}  drafts: {drafts[order]}", indent=2)
    # A real model may well fail a task. Only a duplicate or a false success is the harness's fault.
    as_promised = all(
        drafts[order] == 1 if status == "succeeded" else model and drafts[order] <= 1
        for order, status in statuses.items()
    )
    return 0 if as_promised else 1


class _Demo:
    def __init__(self, terminal: Terminal, proxy: FaultProxy, setup: tuple[str, str, Path]) -> None:
        self._terminal, self._proxy, self._setup = terminal, proxy, setup
        self._agent = _agent(*setup)

    def lost_reply(self, order: str) -> dict[str, Any]:
        self._begin("1. The desk saves the draft, and its reply is lost", order)
        self._proxy.inject(Fault.REPLY_LOST)
        return self._finish(_request(order), order)

    def approval(self, order: str) -> dict[str, Any]:
        self._begin("2. A large refund waits for a person", order)
        return self._finish(_request(order), order)

    def killed(self, order: str) -> dict[str, Any]:
        self._begin("3. The agent is killed just after the desk saves the draft", order)
        process = multiprocessing.get_context("spawn").Process(
            target=_run_until_killed, args=(*self._setup, order)
        )

        def kill(*_: object) -> None:
            process.kill()
            wait([process.sentinel])  # so that the reply cannot reach it

        self._proxy.after_commit(kill)
        process.start()
        process.join()
        self._proxy.clear()
        if process.exitcode:
            self._terminal.say(f"kill -9 {process.pid}. Another process goes on.", "bold red", 2)
        return self._finish(None, order)

    def _begin(self, title: str, order: str) -> None:
        self._proxy.clear()
        self._terminal.say(f"\n{title}", "bold")
        self._terminal.say(f"{'user':<17}{_request(order)['messages'][0][1]}", indent=2)

    def _finish(self, given: Any, order: str) -> dict[str, Any]:
        def decide(question: dict[str, Any]) -> dict[str, Any]:
            self._terminal.question(question)
            answer = _ANSWERS[question["kind"]]
            if "repeat_of" in str(question["evidence"]):
                answer = {"type": "reject", "message": "One draft is enough."}
            return {**answer, "by": "the demo"}

        out = converse(self._agent, given, _thread(order), decide)
        self._terminal.outcome(out, indent=2)
        return out


def _agent(url: str, token: str, database: Path) -> Agent:
    options = {"budget": Budget(model_calls=8), "database": database}
    return watched(refund_agent(example_model(), Desk(url, token), **options), Terminal().step)


def _request(order: str) -> dict[str, Any]:
    return {"messages": [("user", f"Draft a refund for {order}: it arrived damaged.")]}


def _thread(order: str) -> RunnableConfig:
    return {"configurable": {"thread_id": f"refund-{order}"}}


def _run_until_killed(url: str, token: str, database: Path, order: str) -> None:
    _agent(url, token, database).invoke(_request(order), _thread(order))
