"""List everything that waits for a person, oldest first.

  surefoot pending --database agent.db
  surefoot pending --kind approval --json

With --json, each item has thread_id, kind, id, the call, the evidence and ready-made answers.
Exit status: 0, or 3 with --check when anything waits or has stalled.
"""

import argparse
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from surefoot.core import ANSWERS, InputError, shorten, to_text
from surefoot.journal import Waiting

from ..wording import approvals, totals
from .common import (
    EXIT_WAITING,
    add_agent,
    add_database,
    one_line,
    open_target,
    print_json,
    print_table,
)

_TABLE_ROWS = 50


def configure(parser: argparse.ArgumentParser) -> None:
    add_database(parser)
    add_agent(parser, "an agent or a guard, to find the database by")
    parser.add_argument("--kind", choices=ANSWERS, help="only questions of this kind")
    parser.add_argument(
        "--limit",
        type=int,
        help=f"list at most this many (default: {_TABLE_ROWS}; all with --json)",
    )
    parser.add_argument("--after", metavar="ID", help="start after this question")
    parser.add_argument("--check", action="store_true", help="exit with 3 if anything waits")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Thousands of questions hold no garbage, and to search them for it takes a sixth longer."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_collector_paused()
def run(args: argparse.Namespace) -> int:
    if args.limit is not None and args.limit < 1:  # or it would say that nothing waits
        raise InputError("--limit must be at least 1.")
    _, inspector = open_target(args)
    limit = _TABLE_ROWS if args.limit is None and not args.json else args.limit
    waiting = inspector.pending(kind=args.kind, after=args.after, limit=limit)
    if args.json:
        print_json(waiting)
    else:
        _print(waiting)
    if waiting and len(waiting) == limit:
        last = waiting[-1].id
        if inspector.pending(kind=args.kind, after=last, limit=1):
            print(f"More are waiting: add --after {last}", file=sys.stderr)
    if stalled := inspector.stalled():
        names = one_line(", ".join(thread.thread_id for thread in stalled), 200)
        print(f"No process is running {names}. `surefoot sweep` continues them.", file=sys.stderr)
    return EXIT_WAITING if args.check and (waiting or stalled) else 0


def _print(waiting: list[Waiting]) -> None:
    if not waiting:
        print("Nothing is waiting.")
        return
    rows = [(w.id, _kind(w), w.thread_id, w.asked_at, _call(w), _reason(w)) for w in waiting]
    print_table([("ID", "KIND", "THREAD", "ASKED", "CALL", "REASON"), *rows])
    print("\nRead one in full with `surefoot show THREAD`, then `surefoot answer ID TYPE`.")


def _kind(waiting: Waiting) -> str:
    return "expired" if waiting.expired else waiting.kind


def _call(waiting: Waiting) -> str:
    if waiting.kind in ("budget", "question", "credentials"):
        return "-"
    if len(waiting.calls) > 1:
        return shorten("; ".join([f"{len(waiting.calls)} calls", *totals(waiting)]), 70)
    return shorten(f"{waiting.tool} {to_text(waiting.args)}", 70)


def _reason(waiting: Waiting) -> str:
    reason, needed = shorten(waiting.reason, 100), approvals(waiting.calls[0])
    if waiting.later_messages:
        reason = f"The user has written since. {reason}"
    return f"{reason} ({needed})" if needed else reason
