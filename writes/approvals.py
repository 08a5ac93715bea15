"""Holding a call to what a person has decided about it."""

from dataclasses import replace
from typing import Any

from surefoot.core import Ask, Quorum
from surefoot.journal import Entry, Question, QuestionState, parts
from surefoot.sessions import Session
from surefoot.tools import Frozen, same_arguments

from .proposal import Grounds, Proposal, Refusal
from .questions import NeedsAnswer, answers_along

EXPIRED = Refusal(Grounds.EXPIRED, "Not run: its approval expired.")


def rejection(question: Question) -> Refusal | None:
    if question.answer.get("type") != "reject":
        return None
    said = question.answer.get("message", "")
    return Refusal(Grounds.DENIED, f"Not run: a person rejected this call. {said}".strip())


def standing_refusal(session: Session, proposal: Proposal) -> Refusal | None:
    """A "no" that has been given already, in words or by letting the approval expire."""
    lease = session.lease
    for question in lease.questions_about(proposal.subject)[:1]:
        if rejected := rejection(question):
            return rejected
        if question.state in ("open", "answered") and question.overdue(session.clocks):
            lease.change_question(question, state=QuestionState.EXPIRED)
        if lease.questions[question.id].state == QuestionState.EXPIRED:
            return EXPIRED
    # An edit overrules earlier refusals, but not one that was given about its own write.
    answers = answers_along([session] if proposal.edited else session.lineage)
    binding = (each for each in answers if not proposal.edited or each[1].subject == proposal.id)
    # Equal calls that were decided in one answer each keep their own decision.
    together = {q.batch_id for q in lease.questions_about(proposal.subject) if q.answer}
    if any(
        turned_down(asker, q, proposal)
        for asker, q in binding
        if q.subject == proposal.subject or q.batch_id not in together
    ):
        text = "Not run: a person has already turned this call down. Do not propose it again."
        return Refusal(Grounds.DENIED, text, proposal.digest)
    return None


def turned_down(session: Session, question: Question, proposal: Proposal) -> bool:
    """Whether the answer rejected or changed a call that is equal to this one."""
    shown, answer = question.action, question.answer
    changed = answer.get("type") == "edit" and answer["args"] != shown["args"]
    if not (changed or answer.get("type") == "reject"):
        return False
    write = session.lease.operations.get(question.subject)  # if it asked about an unknown result
    asked_about = write.digest if write and write.state.void else question.binding.get("digest")
    by_sub_agent = "child" in question.binding
    if not (asked_about or by_sub_agent) or shown["name"] != proposal.tool.name:
        return False
    respelled = Frozen(shown["args"], made=proposal.args.made)
    return asked_about == proposal.digest or same_arguments(
        proposal.tool.arguments, proposal.args, respelled
    )


def settle_concerns(session: Session, proposal: Proposal) -> Proposal | NeedsAnswer:
    """Pass the call if nothing concerns anyone, or if exactly this was approved. Else ask."""
    question = next(iter(session.lease.questions_about(proposal.subject)), None)
    if question and _covers(session, question, proposal):
        proposal.approval = question
        return proposal
    concerns = list(proposal.concerns)
    if question and question.state == QuestionState.ANSWERED:
        if question.binding["version"] != proposal.version:
            was, now = question.binding["version"], proposal.version
            concerns.append(Ask(f"The record changed from version {was} to {now} during the wait."))
    elif question and not concerns and _is_undecided(question, proposal):
        concerns = [Ask(reason) for reason in question.binding["concerns"]]
    elif not (question or concerns):
        concerns = _of_withdrawn_batch(session, proposal)
    if not concerns:
        return proposal
    need = _approval(session, proposal, concerns, proposal.version)
    live = question and question.state in (QuestionState.OPEN, QuestionState.ANSWERED)
    if live and question and question.approved and _holds(session, question, proposal):
        return replace(need, approved=question.approved, expires_at=question.expires_at)
    return need


def _is_undecided(question: Question, proposal: Proposal) -> bool:
    """A message withdraws an approval, and must not let the call run if its concern has gone."""
    if question.state == QuestionState.WITHDRAWN and question.kind == "approval":
        return proposal.edited or question.binding["digest"] == proposal.digest
    return question.state == QuestionState.OPEN


def _of_withdrawn_batch(session: Session, proposal: Proposal) -> list[Ask]:
    """The same goes for the later calls of a batch, which have no record of their own yet."""
    withdrawn = (q for q in reversed(session.lease.questions.loaded()) if q.state == "withdrawn")
    listed = (call for question in withdrawn for call in parts(question))
    own = (c for c in listed if c.subject == proposal.subject and _is_undecided(c, proposal))
    return next(([Ask(reason) for reason in call.binding["concerns"]] for call in own), [])


def not_approved(session: Session, entry: Entry, concerns: list[Ask]) -> list[str]:
    """Those of today's concerns that the approval of a write, if it had one, does not cover."""
    approval = session.lease.questions.get(entry.approval_id or "")
    return [
        concern.reason
        for concern in concerns
        if concern.reason not in entry.concerns
        or (approval and not approval.meets(Quorum.of([concern])))
    ]


def changed_tool(session: Session, proposal: Proposal) -> NeedsAnswer | None:
    """The question about a call that was frozen for an earlier version of its tool."""
    tool, asked = proposal.tool, session.lease.questions_about(proposal.subject)
    if (problem := tool.arguments.misfit(proposal.args)) is None:
        return None
    before = next((question.binding for question in asked if question.kind == "approval"), {})
    changed = f"{tool.name} has changed, and cannot take these arguments: {problem}"
    reasons = dict.fromkeys([f"{changed.rstrip('.')}.", *before.get("concerns", ())])
    concerns, version = list(map(Ask, reasons)), before.get("version")
    return _approval(session, proposal, concerns, version, "tool_changed", ["edit", "reject"])


def _approval(
    session: Session,
    proposal: Proposal,
    concerns: list[Ask],
    version: Any,
    code: str = "approval_needed",
    allowed: list[str] | None = None,
) -> NeedsAnswer:
    reasons, quorum = [concern.reason for concern in concerns], Quorum.of(concerns)
    binding = {"digest": proposal.digest, "version": version, "concerns": reasons}
    return NeedsAnswer(
        kind="approval",
        code=code,
        reason=" ".join(map(str, concerns)),
        subject=proposal.subject,
        binding=binding | quorum.as_binding,
        evidence={
            "operation_id": proposal.id,
            "version": version,
            "requested_by": session.identity.user,
            "concerns": [{"reason": each.reason, "evidence": each.evidence} for each in concerns],
        },
        tool=proposal.tool.name,
        args=proposal.args,
        allowed=allowed,
        guests=proposal.guests,
    )


def _covers(session: Session, question: Question, proposal: Proposal) -> bool:
    never_left = session.lease.write_for(proposal.subject, proposal.id)
    unspent = question.state == QuestionState.ANSWERED or (
        never_left is not None and never_left.approval_id == question.id
    )
    enough = question.meets(Quorum.of(proposal.concerns))
    return unspent and enough and _holds(session, question, proposal)


def _holds(session: Session, question: Question, proposal: Proposal) -> bool:
    """Whether its approvals count. An edit approves the concerns that were shown, and no other."""
    binding = question.binding
    return (
        not question.overdue(session.clocks)
        and set(Quorum.of(proposal.concerns).scopes) <= set(question.quorum.scopes)
        and (question.answer.get("type") == "edit" or _was_shown(session, question, proposal))
        and binding["version"] == proposal.version
        and {concern.reason for concern in proposal.concerns} <= set(binding["concerns"])
    )


def _was_shown(session: Session, question: Question, proposal: Proposal) -> bool:
    """The digest is blind to what was left out. Version 1 showed every fixed default."""
    args = proposal.args
    forms = (args, args.action, session.clean(args), proposal.call.args)
    as_shown = args == args.action or question.action["args"] in forms
    return question.binding["digest"] == proposal.digest and as_shown
