"""Options and output that the operator's commands share."""

import argparse
import getpass
import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from surefoot.core import Identity, InputError, Status, ThreadBusy, finite, printable, shorten
from surefoot.journal import Inspector, Thread, creating_only

if TYPE_CHECKING:
    from surefoot.graph import Agent
    from surefoot.writes import Guard

    Owner = Agent | Guard

EXIT_REFUSED = 1
EXIT_WAITING = 3

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def add_database(parser: argparse.ArgumentParser, *, tenant: bool = True) -> None:
    parser.add_argument(
        "--database",
        metavar="PATH|URL",
        help="a file or a postgresql:// URL (default: $SUREFOOT_DATABASE, or surefoot.db)",
    )
    if tenant:
        parser.add_argument("--tenant", help="see only this tenant's threads (default: all)")
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_agent(parser: argparse.ArgumentParser, purpose: str, *, required: bool = False) -> None:
    parser.add_argument(
        "--agent",
        metavar="MODULE:NAME",
        required=required,
        help=f"{purpose}; its own database is used unless --database is given",
    )


def add_person(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--as", dest="user", help="who you are, for the record and the agent's rules"
    )
    parser.add_argument(
        "--scope", action="append", default=[], help="a permission that you hold (repeatable)"
    )


def person(args: argparse.Namespace, thread: Thread) -> Identity | None:
    if args.scope and not args.user:
        raise InputError("--scope says what a person may do. Name that person with --as.")
    return Identity(thread.tenant, args.user, args.scope) if args.user else None


def login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return "command line"


def open_target(args: argparse.Namespace) -> tuple["Owner | None", Inspector]:
    """The agent or guard if one was named, and its database or the one that was named."""
    if not args.agent:
        return None, inspect_database(args.database, args.tenant)
    agent = existing_owner(args.agent, args.database)
    return agent, Inspector(agent.setup.journal, tenant=args.tenant)


def inspect_database(database: str | None, tenant: str | None) -> Inspector:
    inspector = Inspector(database, tenant=tenant)
    _note_if_empty(inspector)
    return inspector


def existing_agent(target: str, database: str | None) -> "Agent":
    from surefoot.graph import require_agent

    return require_agent(target, existing_owner(target, database))


def existing_owner(target: str, database: str | None) -> "Owner":
    """A wrong folder or a misspelt path is an error, and not a new, empty database."""
    from surefoot.graph import load_agent_or_guard

    with creating_only():
        agent = load_agent_or_guard(target, database)
    _note_if_empty(Inspector(agent.setup.journal), agent.setup.name)
    return agent


def _note_if_empty(inspector: Inspector, agent: str | None = None) -> None:
    """Otherwise the wrong database, agent or tenant would look like one with nothing to do."""
    if not inspector.has_threads(agent=agent):
        owners = {"agent": agent, "tenant": inspector.tenant}
        whose = "".join(f" of the {k} {name!r}" for k, name in owners.items() if name is not None)
        note = f"Note: {inspector.journal.database.name} has no thread{whose}."
        print(one_line(note), file=sys.stderr)


def own_thread(inspector: Inspector, thread_id: str, agent: "Owner | None") -> Thread:
    thread = inspector.thread(thread_id)
    if thread.parent_id:
        raise InputError(f"This is a sub-agent's thread. Use {thread.parent_id!r} instead.")
    if agent and agent.setup.name != thread.agent:
        raise InputError(
            f"Thread {thread.id!r} belongs to the agent {thread.agent!r}, not to "
            f"{agent.setup.name!r}. Name that one with --agent."
        )
    if agent:
        from surefoot.sessions import check_owner

        check_owner(agent.setup, thread)
    return thread


def go_on(agent: "Owner", thread_id: str, context: Identity | None = None) -> bool:
    """Act on what has just been recorded. False if a run has the thread, and meets it itself."""
    from surefoot.writes import Guard

    try:
        if isinstance(agent, Guard):
            agent.settle(thread_id)
        else:
            agent.invoke(None, {"configurable": {"thread_id": thread_id}}, context=context)
    except ThreadBusy:
        return False
    return True


def duration(text: str) -> float:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhdw])", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 30s, 12h or 90d")
    return float(found[1]) * _UNITS[found[2]]


def json_text(value: Any, indent: int | None = None) -> str:
    """ASCII only, so that no character in it can steer a terminal or break a line."""
    try:
        return json.dumps(value, default=vars, indent=indent, allow_nan=False, check_circular=False)
    except ValueError:  # it has NaN or an infinity
        return json.dumps(finite(value, default=vars), indent=indent)


def print_json(value: Any) -> None:
    print(json_text(value, 2 if sys.stdout.isatty() else None), flush=True)


def one_line(text: object, width: int = 2000) -> str:
    return shorten(printable(" ".join(str(text).split())), width)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def report_thread(
    args: argparse.Namespace, inspector: Inspector, thread_id: str, note: str = ""
) -> Status:
    """Print where a thread stands after a command has changed it."""
    now = inspector.timeline(thread_id, last=0)
    if args.json:
        shown = ("thread_id", "status", "reason", "cancelling", "waiting", "operations")
        print_json({name: getattr(now, name) for name in shown})
        return now.status
    print(one_line(f"{thread_id}: {status_text(vars(now))}. {note}"))
    if now.waiting:
        print(one_line(f"It waits for {now.waiting.id}: {now.waiting.reason}"))
    return now.status


def status_text(fields: Mapping[str, Any]) -> str:
    status, reason = fields["status"], fields["reason"]
    return f"{status} ({reason})" if reason and reason != status else str(status)
