"""Run any agent on one request, and answer its questions at the prompt.

Without a request it goes on with --thread, after a pause or a crash. If standard input ends while
a question waits, nothing runs and the thread stays paused.

Exit status: 0 succeeded or answered, 1 failed or cancelled, 2 bad input, 3 paused.
"""

import argparse
import shlex
import sys
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.runnables import RunnableConfig

from surefoot.core import Identity, InputError, from_text, printable
from surefoot.graph import converse, load_agent, watched
from surefoot.journal import Inspector

from ..terminal import Terminal
from .common import add_person, existing_agent, json_text

_SHORT = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("request", nargs="?", help="what to ask the agent")
    parser.add_argument("--agent", required=True, metavar="MODULE:NAME", help="the agent to run")
    parser.add_argument("--thread", help="the thread to start or go on with; default: a new one")
    parser.add_argument("--database", help="instead of the agent's own")
    parser.add_argument("--tenant", default="", help="of the identity to run as")
    add_person(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    if args.request is None and args.thread is None:
        raise InputError("Give a request, or --thread to go on with an earlier one.")
    terminal = Terminal(stderr=args.json)
    load = existing_agent if args.request is None else load_agent
    agent = watched(load(args.agent, args.database), terminal.step)
    if not (inspector := Inspector(agent.harness.journal)).has_threads():
        terminal.say(f"new database: {inspector.journal.database.name}", "dim")
    thread_id = args.thread or f"run-{uuid4().hex[:8]}"
    config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    identity = Identity(args.tenant, args.user or "", args.scope)
    terminal.say(f"thread: {thread_id}", "dim")
    given = None if args.request is None else {"messages": [("user", args.request)]}
    out = converse(agent, given, config, partial(_prompt, terminal), context=identity)
    if out["status"].paused:
        terminal.say(f"\nTo go on: {_command_to_go_on(args, thread_id)}")
    text = out["messages"][-1].text if out["status"].ended else ""
    if args.json:
        shown = {
            key: out.get(key) for key in ("status", "reason", "operations", "evidence", "usage")
        }
        print(json_text({"thread_id": thread_id, "answer": text, **shown}))
    else:
        print(printable(text))
        terminal.outcome(out)
    return 3 if out["status"].paused else int(out["status"] in ("failed", "cancelled"))


def _command_to_go_on(args: argparse.Namespace, thread_id: str) -> str:
    # A URL can hold a password.
    database = "URL" if "://" in (args.database or "") else args.database
    options = [("--agent", args.agent), ("--thread", thread_id), ("--database", database)]
    options += [("--tenant", args.tenant), ("--as", args.user)]
    options += [("--scope", scope) for scope in args.scope]
    return "surefoot run " + " ".join(f"{o} {shlex.quote(value)}" for o, value in options if value)


def _prompt(terminal: Terminal, payload: dict[str, Any]) -> Any:
    """The person's answer, or None if there is nobody to give one."""
    terminal.question(payload)
    ready = {answer["type"]: answer for answer in payload["answers"]}
    choices = "your answer" if "respond" in ready else " / ".join(ready)
    hint = ' (edit {"name": value})' if "edit" in ready else ""
    terminal.console.print(f"  {choices}{hint}> ", end="", soft_wrap=True)
    line = sys.stdin.readline() if sys.stdin else ""
    if not line:
        return None
    if "respond" in ready:
        return {"type": "respond", "message": line.strip()}
    if line.lstrip().startswith("{"):
        return line
    word, _, rest = line.strip().partition(" ")
    short = _SHORT if "approve" in ready else {}  # a bare "no" cannot settle an unknown result
    kind, more = short.get(word.lower(), word.lower()), from_text(rest.strip())
    if more == "all" and (calls := len(payload["action_requests"])) > 1:
        return {"decisions": [{"type": kind}] * calls}
    if kind == "edit":
        changed = (
            {**ready.get("edit", {}).get("args", {}), **more} if isinstance(more, dict) else None
        )
        return {"type": kind, "args": changed}
    if not more:
        return ready.get(kind, {"type": kind})
    if kind == "extend" and isinstance(more, dict):
        return {**more, "type": kind}
    # Any other answer refuses a message, so "yes but only half" approves nothing.
    return {"type": kind, "receipt" if kind == "applied" else "message": more}
