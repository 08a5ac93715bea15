"""Noticing that a task has stopped getting anywhere."""

from itertools import takewhile

from surefoot.core import digest

from ..transcript import Outcome, Step, Transcript, mark

CORRECTIONS = 2
NUDGE_AFTER = 2  # replies in a row that brought nothing new
FAIL_AFTER = 6
_LONGEST_CYCLE = 6


def _replies(transcript: Transcript, count: int) -> list[Step]:
    """The model's last replies since the user spoke, newest first."""
    return [step for step in transcript.this_turn(3 * count) if step.kind == "model"][:count]


def _learned(step: Step) -> frozenset[tuple[str, int]]:
    if "learned" not in step.derived:
        step.derived["learned"] = frozenset(
            (digest(call["name"], call["args"]), hash(str(message.content)))
            for call, message in step.answered()
        )
    return step.derived["learned"]  # type: ignore[no-any-return]


def stale_replies(transcript: Transcript) -> int:
    """How many replies in a row made only calls, with results, that a recent one already had.

    Any new call or changed result is progress, so a read repeated after a write is fine.
    """
    replies = _replies(transcript, FAIL_AFTER + _LONGEST_CYCLE)
    for count, step in enumerate(replies):
        recent = replies[count + 1 : count + 1 + _LONGEST_CYCLE]
        if not step.calls or _learned(step).difference(*map(_learned, recent)):
            return count
    return len(replies)


def mistakes(transcript: Transcript) -> int:
    """How many replies in a row had only calls that were invalid or rejected."""

    def all_wrong(step: Step) -> bool:
        outcomes = {mark(message).get("outcome") for message in step.results.values()}
        return outcomes == {Outcome.INVALID}

    return len(list(takewhile(all_wrong, _replies(transcript, CORRECTIONS + 1))))
