"""Run recorded threads again under another model, prompt, policy or window, and compare.

Calls get their recorded results and people give their recorded answers. No tool, lookup, check or
listener of yours is called, and no policy unless you ask for it, so nothing is written.

  surefoot replay --database agent.db --agent shop:agent --model gpt-4.1-mini
  surefoot replay threads.jsonl --policy shop:stricter
  surefoot replay conversations.jsonl --context-tokens 8000

Exit status: 0 if every thread went as recorded, 1 if one diverged, 2 if one could not be replayed.
"""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from surefoot.core import InputError, Prices, load_object, printable, suggest
from surefoot.graph import Agent, load_agent
from surefoot.journal import Inspector, creating_only

from ..endpoints import MODEL_HELP, endpoint
from .comparison import Figures, Replay
from .recording import Recording
from .runner import replay
from .sources import read_threads, stored_threads


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "file", nargs="?", help="JSON Lines: exported threads, or OpenAI-format conversations"
    )
    source.add_argument(
        "--database", help="default: the agent's, $SUREFOOT_DATABASE or surefoot.db"
    )
    add = parser.add_argument
    add("--thread", action="append", default=[], metavar="ID", help="only this one; repeatable")
    add("--agent", metavar="MODULE:NAME", help="take tools, prompt, budget and window from it")
    add("--model", help=f"default: the recorded replies. {MODEL_HELP}")
    add("--instructions", metavar="FILE", help="a UTF-8 file with another prompt")
    add("--policy", metavar="MODULE:NAME", help="a policy on top of the recorded verdicts")
    add("--own-policies", action="store_true", help="call the agent's policies in their place")
    add("--context-tokens", type=int, metavar="N", help="another window")
    add("--prices", type=float, nargs=2, metavar=("IN", "OUT"), help="US$ for a million tokens")
    add("--json", action="store_true", help="one JSON object for each thread")


def run(args: argparse.Namespace) -> int:
    with creating_only():  # a replay reads its threads, and runs them on a database of its own
        agent = load_agent(args.agent) if args.agent else None
    recordings = _recordings(args, agent)
    options = {
        "model": endpoint(args.model)[1] if args.model else None,
        "instructions": _read_prompt(args.instructions) if args.instructions else None,
        "policy": load_object(args.policy) if args.policy else None,
        "own_policies": args.own_policies,
        "context_tokens": args.context_tokens,
        "prices": args.prices and Prices(input=args.prices[0], output=args.prices[1]),
    }
    replays = []
    for recording in recordings:
        replays.append(result := replay(recording, agent, **options))
        if args.json:
            print(json.dumps({**asdict(result), "diverged": result.diverged}), flush=True)
        else:
            print(*map(printable, _describe(result)), sep="\n", flush=True)
    if not replays:
        raise InputError("There is no thread to replay. Check the file or the database.")
    if not args.json:
        print("", *_totals(replays), "", *_caveats(args, replays), sep="\n")
    return 2 if any(r.error for r in replays) else int(any(r.diverged for r in replays))


def _recordings(args: argparse.Namespace, agent: Agent | None) -> Iterable[Recording]:
    # A default name changes with the tools, so only a given one says whose a thread is.
    name = agent.harness.name if agent and not agent.harness.rules and not args.thread else None
    recordings: Iterable[Recording]
    if args.file is None:
        inspector = Inspector(args.database or (agent.harness.journal if agent else None))
        recordings = stored_threads(inspector.journal, *args.thread)
        has_its_own = inspector.has_threads(agent=name)
    else:
        recordings = _in_file(args.file, args.thread)
        has_its_own = any(recording.agent == name for recording in recordings)
    return _of_agent(name, recordings) if name and has_its_own else recordings


def _in_file(path: str, thread_ids: list[str]) -> list[Recording]:
    recordings = read_threads(path)
    known = [recording.thread_id for recording in recordings]
    for missing in set(thread_ids) - set(known):
        raise InputError(f"{path} has no thread {missing!r}. {suggest(missing, known[:20])}")
    return [r for r in recordings if r.thread_id in thread_ids or not thread_ids]


def _of_agent(name: str, recordings: Iterable[Recording]) -> Iterator[Recording]:
    others = 0
    for recording in recordings:
        if recording.agent in (name, None):
            yield recording
        else:
            others += 1
    if others:
        print(f"Threads of other agents, left out: {others}. --thread names any.", file=sys.stderr)


def _read_prompt(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the instructions in {path}: {error}.") from None


def _describe(result: Replay) -> Iterator[str]:
    changes = _changes([result.before], [result.after])
    verdict = "not replayed" if result.error else "diverged" if result.diverged else "same"
    yield _one_line(f"{result.thread_id}: {verdict}; {changes}")
    details = [f"error: {result.error}"] if result.error else []
    if (move := result.was or result.now) and not result.error:
        details += [
            f"first at turn {move.turn}, step {move.step}",
            f"was: {result.was or '(the turn had ended)'}",
            f"now: {result.now or result.stopped or '(the turn had ended)'}",
            *(f"no longer writes: {move}" for move in result.writes_dropped),
            *(f"now writes: {move}" for move in result.writes_added),
        ]
    if result.unrecorded:
        details.append(f"calls with no recorded result: {result.unrecorded}")
    yield from (f"  {_one_line(detail)}" for detail in details)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _changes(before: Sequence[Figures], after: Sequence[Figures]) -> str:
    pairs = zip(_shown(before).items(), _shown(after).values(), strict=True)
    return ", ".join(f"{name} {was} -> {now}" for (name, was), now in pairs)


def _shown(figures: Sequence[Figures]) -> dict[str, str]:
    about = "~" if any(each.estimated for each in figures) else ""
    costs = [each.cost for each in figures if each.cost is not None]
    return {
        "steps": f"{sum(each.steps for each in figures):,}",
        "tokens": f"{about}{sum(each.tokens for each in figures):,}",
        "peak": f"{about}{max(each.peak_tokens for each in figures):,}",
        "cost": f"{about}${sum(costs):.4f}" if len(costs) == len(figures) else "?",
    }


def _totals(replays: list[Replay]) -> Iterator[str]:
    done = [result for result in replays if not result.error]
    diverged = sum(result.diverged for result in done)
    yield f"{len(done)} of {len(replays)} threads replayed, and {diverged} diverged."
    if done:
        yield f"In all: {_changes([r.before for r in done], [r.after for r in done])}"


def _caveats(args: argparse.Namespace, replays: list[Replay]) -> Iterator[str]:
    figures = [each for result in replays for each in (result.before, result.after)]
    if not args.model:
        yield "The recorded replies were played. To see how a model reacts, pass --model."
    if args.agent and not args.own_policies:
        yield "The recorded verdicts were used. To call the agent's policies, pass --own-policies."
    if args.own_policies:
        yield "Limits count other threads too, so what they said is taken from the recording."
    if any(each.estimated for each in figures):
        yield "~ is Surefoot's estimate, which errs high and assumes no prompt cache."
    if any(each.cost is None for each in figures):
        yield "? means that the model has no known price. Pass --prices."
