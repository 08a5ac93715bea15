"""Switching one safety mechanism off, to show that the simulation notices.

The product has no such switches. Each entry here patches the code that keeps a promise.
"""

import sys
from asyncio import CancelledError
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib import import_module
from itertools import count
from math import inf
from typing import Any
from unittest.mock import patch

from surefoot.core import NotSent, Passed, unwrap_answers
from surefoot.journal import QuestionState
from surefoot.journal.counters import release

from .schedule import Schedule

Spoiler = Callable[[Any], Any]  # from the real thing to what stands in for it

_numbers = count()


def _always(value: Any) -> Spoiler:
    return lambda real: lambda *args, **options: value


def _always_async(value: Any) -> Spoiler:
    async def constant(*args: Any, **options: Any) -> Any:
        return value

    return lambda real: constant


def _any_answer_fits(real: Any) -> Any:
    def match(run: Any, resume: Any, checkpoint_id: Any) -> Any:
        if run.lease.question is None:
            return real(run, resume, checkpoint_id)
        return run.lease.question, unwrap_answers(resume)[0][1]

    return match


def _approval_for_any_version(real: Any) -> Any:
    return lambda run, question, proposal: real(
        run, question, replace(proposal, version=question.binding["version"])
    )


def _lookups_settle_at_once(real: Any) -> Any:
    return lambda reconciliation, tool: real(reconciliation, replace(tool, settles_within=0))


def _receipts_taken_on_trust(real: Any) -> Any:
    return lambda run, tool, *rest: real(run, replace(tool, verify=None), *rest)


def _policy_not_run_again(real: Any) -> Any:
    return lambda reconciliation, tool, recheck: real(reconciliation, tool, recheck=False)


def _never_flushed(real: Any) -> Any:
    return lambda lease, action=None, durable=False, **options: real(lease, action, **options)


def _unfenced(real: Any) -> Any:
    def fence(lease: Any, session: Any, thread: Any) -> None:
        real(lease, session, replace(thread, epoch=lease.journal.thread(thread.id).epoch))

    return fence


def _kept_when_cancelled(real: Any) -> Any:
    async def close(opener: Any) -> None:
        if not isinstance(sys.exception(), CancelledError):
            await real(opener)

    return close


def _rejection_taken_as_a_resend(real: Any) -> Any:
    def obey(reconciliation: Any, question: Any) -> Any:
        if question.answer["type"] == "reject":
            question = replace(question, answer={"type": "not_applied"})
        return real(reconciliation, question)

    return obey


def _room_freed_when_unknown(real: Any) -> Any:
    def change(session: Any, entry: Any, changes: Any) -> Any:
        if changes.get("state") == "unknown":
            release(session, entry.id)
        return real(session, entry, changes)

    return change


def _asked_under_the_old_id(real: Any) -> Any:
    def begin_reply(run: Any, question: Any) -> None:
        run.lease.change_question(question, state=QuestionState.OPEN)
        real(run, question)

    return begin_reply


def _withdrawn_in_words_only(real: Any) -> Any:
    async def withdraw(run: Any) -> str:
        run.advance(reply=None)
        return "Withdrawn. It is no longer waiting, and will not run."

    return withdraw


def _all_by_the_wall_clock(real: Any) -> Any:
    return lambda since, now: dict.fromkeys(spans := real(since, now), spans.get("wall", 0))


def _small_refunds(schedule: Schedule) -> int:
    """The threads whose refunds a limit lets through alone, and only a limit keeps apart."""
    limited = schedule.setup.limit and schedule.setup.sameness != "key"
    return list(schedule.amounts.values()).count(40) if limited else 0


# Each target is "module:attribute".
MECHANISMS: dict[str, tuple[str, Spoiler]] = {
    "thread_lock": ("journal.lease:Lease.lock", _always(lambda: None)),
    "fence": ("journal.lease:Lease._fence", _unfenced),
    "flushed_intent": ("journal.lease:Lease.commit", _never_flushed),
    "key_race": (
        "writes.sending:_intent",
        lambda real: lambda run, proposal: replace(real(run, proposal), occurrence=next(_numbers)),
    ),
    "repeat_rules": ("writes.gate:meet_journal", _always_async([])),
    "unseen_receipts": ("tasks.conversation:TaskConversation.unseen_writes", _always([])),
    "unknown_state": (
        "writes.sending:_failed",
        lambda real: lambda run, error, entry: real(run, NotSent("failed"), entry),
    ),
    "resend_refusals": (
        "writes.sending:_failed",
        lambda real: lambda run, error, entry: real(run, error, replace(entry, sends=1)),
    ),
    "dedupe_window": (
        "writes.reconciling:Reconciliation._dedupes",
        lambda real: lambda reconciliation, tool: tool.dedupes_for is not None,
    ),
    "settle_wait": ("writes.reconciling:Reconciliation._look", _lookups_settle_at_once),
    "calls_in_flight": ("journal.journal:Journal.in_flight", _always(False)),
    "policy_before_resend": ("writes.reconciling:Reconciliation._objection", _policy_not_run_again),
    "policy_after_wait": ("writes.gate:FRESH_SECONDS", lambda real: inf),
    "answer_matching": ("writes.answers:_match", _any_answer_fits),
    "approval_version": ("writes.approvals:_covers", _approval_for_any_version),
    "approval_expiry": ("journal.records:Question.overdue", _always(False)),
    "second_approver": ("journal.records:Question.meets", _always(True)),
    "different_approvers": ("journal.records:Question.is_approved_by", _always(False)),
    "decision_for_each_call": (
        "writes.answers:decisions_in",
        lambda real: lambda answer, calls: real(answer, calls)[:1] * calls,
    ),
    "limit_at_the_intent": ("journal.lease:has_room", _always(True)),
    "unknown_writes_count": ("journal.lease:change_write", _room_freed_when_unknown),
    "quiet_wait": ("writes.verifying:wait_or_ask", lambda real: lambda run, need, *rest: need),
    "wait_deadline": ("writes.waiting:most_elapsed", _always(0)),
    "checks": ("tasks.checks:find_or_fail", _always_async(Passed())),
    "read_back": ("writes.sending:received", _receipts_taken_on_trust),
    "budget": ("core.budget:Meter.require", _always(None)),
    "step_records": ("sessions.session:Session.log", _always(None)),
    "release_on_cancel": ("sessions.opening:SessionOpener.close", _kept_when_cancelled),
    "shared_budget": (
        "tasks.run:Meter",
        lambda real: lambda budget, usage, extra, parent: real(budget, usage, extra, None),
    ),
    "shared_writes": ("sessions.session:Session.root", lambda real: property(lambda run: run)),
    "frozen_arguments": ("tools.arguments:Arguments.misfit", _always(None)),
    "keys_across_deploys": ("writes.repeats:under_other_declarations", _always([])),
    "steady_clock": ("core.clock:_spans", _all_by_the_wall_clock),
    "rejected_resend": ("writes.reconciling:Reconciliation.obey", _rejection_taken_as_a_resend),
    "undo_order": ("tasks.undo:_newest_first", lambda real: lambda run: real(run)[::-1]),
    "undo_in_sub_agents": ("tasks.undo:writes_below", _always_async([])),
    "undo_again": ("graph.admission:replace", lambda real: lambda thread, reason: thread),
    "new_id_after_a_message": ("tasks.intake:begin_reply", _asked_under_the_old_id),
    "withdrawal": ("tasks.built_in:withdraw_waiting", _withdrawn_in_words_only),
    "no_write_in_a_reply": ("tasks.gating:is_write", _always(False)),
    "message_ends_undo": ("nodes.assemble_context:cannot_join", _always_async(False)),
}

ONLY_IN_A_GUARD: dict[str, tuple[str, Spoiler]] = {
    "call_ids": ("writes.guard:Guard._as_first_made", lambda real: lambda *given: given[2]),
    "writes_take_turns": ("writes.guarded:Guarded.settle_others", _always_async(None)),
    "left_to_the_sweeper": ("writes.guard:show_what_waits", _always(None)),
    "cancel_of_every_call": (
        "journal.journal:_under_way",
        lambda real: lambda session, thread: real(session, replace(thread, rules=None)),
    ),
}

# The schedules in which a mechanism that seldom matters can. A search for its fault skips the rest.
MATTERS_IN: dict[str, Callable[[Schedule], object]] = {
    "thread_lock": lambda s: s.rates["overlap"],
    "key_race": lambda s: s.setup.sameness == "key" and len(s.amounts) > 1 and s.rates["race"],
    "dedupe_window": lambda s: s.service.dedupes and s.usual_fault in ("reply lost", "late commit"),
    "settle_wait": lambda s: "lookup" in s.setup.protection and s.usual_fault == "late commit",
    "calls_in_flight": lambda s: s.usual_fault == "hang",
    "policy_after_wait": lambda s: s.rates["half read"],
    **dict.fromkeys(["second_approver", "different_approvers"], lambda s: s.approvers > 1),
    "decision_for_each_call": lambda s: s.batches,
    "limit_at_the_intent": lambda s: _small_refunds(s) > 1 and s.rates["race"],
    "unknown_writes_count": lambda s: (
        _small_refunds(s) > 1 and s.usual_fault in ("reply lost", "late commit")
    ),
    **dict.fromkeys(["quiet_wait", "wait_deadline"], lambda s: s.setup.waits),
    "read_back": lambda s: s.setup.reads_back,
    "frozen_arguments": lambda s: s.next_release and s.next_release.change == "added argument",
    "keys_across_deploys": lambda s: (
        s.setup.sameness == "key" and s.next_release and s.next_release.change == "renamed tool"
    ),
    "steady_clock": lambda s: s.rates["clock"] and s.usual_fault in ("reply lost", "late commit"),
    **dict.fromkeys(["undo_order", "undo_again", "message_ends_undo"], lambda s: s.doomed),
    **dict.fromkeys(
        ["new_id_after_a_message", "withdrawal"], lambda s: s.chats and 150 in s.amounts.values()
    ),
    "no_write_in_a_reply": lambda s: s.chats and s.setup.protection in ("lookup", "neither"),
    "undo_in_sub_agents": lambda s: s.doomed and s.setup.depth,
}


def without(mechanism: str) -> AbstractContextManager[Any]:
    target, spoil = (MECHANISMS | ONLY_IN_A_GUARD)[mechanism]
    module, _, path = target.partition(":")
    owner, _, name = path.rpartition(".")
    holder = import_module(f"surefoot.{module}")
    holder = getattr(holder, owner) if owner else holder
    return patch.object(holder, name, spoil(getattr(holder, name)))
