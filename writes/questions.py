"""Putting a question to a person, and finding what was answered."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from surefoot.core import ANSWERS, Readings, shorten, timestamp
from surefoot.journal import (
    Approval,
    Approvers,
    Entry,
    Lease,
    Question,
    QuestionState,
    joined,
    part_id,
    parts,
)
from surefoot.sessions import MissingCredentials, Session


@dataclass(frozen=True, kw_only=True)
class NeedsAnswer:
    """A person has to answer this before the work can go on."""

    kind: str
    code: str  # the task's `reason` while it waits
    reason: str
    subject: str
    binding: dict[str, Any] = field(default_factory=dict)
    evidence: Any = None
    tool: str | None = None
    args: dict[str, Any] = field(default_factory=dict)
    allowed: list[str] | None = None
    expires_at: float | None = None
    guests: list[str] = field(default_factory=list)  # whose words the call may follow
    summary: str | None = None  # the tool's own line about the call
    relays: dict[str, Any] | None = None  # the payload of a sub-agent, which knows the tool
    asked_at: tuple[float, Readings] | None = None  # by a sub-agent, so that both expire together
    approved: list[Approval] = field(default_factory=list)  # by too few people, so far
    later: Sequence["NeedsAnswer"] = ()  # about other calls, to be asked in the same question


def ask(session: Session, need: NeedsAnswer, *, then: str) -> Question:
    """Record the question, to go on at the step `then`. The same question keeps its id."""
    lease, needs = session.lease, [_as_approved(session.lease, need), *need.later]
    deadlines = [each.expires_at for each in needs if each.expires_at]
    usual = session.now + session.setup.approval_expires if need.kind == "approval" else None
    expires_at = min(deadlines, default=usual)
    asked = _question(session, needs, then, f"q_{uuid4().hex[-12:]}", expires_at)
    same = (asked.kind, asked.subject, asked.binding)
    waiting = (q for q in lease.open_questions.values() if (q.kind, q.subject, q.binding) == same)
    if before := next(waiting, None):
        kept = [replace(n, approved=p.approved) for n, p in zip(needs, parts(before), strict=True)]
        asked = _question(session, kept, then, before.id, before.expires_at)
        lease.change_question(before, payload=asked.payload, node=then)
    else:
        if need.kind == "approval":
            lease.withdraw_approvals(need.subject)
        lease.ask(asked)
    session.detail["question"] = {"id": asked.id, "kind": need.kind, "reason": need.reason}
    return lease.questions[asked.id]


def _as_approved(lease: Lease, need: NeedsAnswer) -> NeedsAnswer:
    """To say that a write did not land is to send it again, so that takes the same approvers."""
    write = lease.operations.get(need.subject) if need.kind == "unknown_result" else None
    approval = lease.questions.get(write.approval_id or "") if write else None
    if approval is None or approval.quorum.is_anyone:
        return need
    reason = f"{need.reason} To send it again takes the approvers that it needed the first time."
    return replace(need, reason=reason, binding=need.binding | approval.quorum.as_binding)


def _question(
    session: Session, needs: list[NeedsAnswer], then: str, batch_id: str, expires_at: float | None
) -> Question:
    now, clocks = needs[0].asked_at or (session.now, session.clocks)
    calls = [
        Question(
            id=part_id(batch_id, number),
            thread_id=session.thread_id,
            task_id=session.task.id,
            position=session.lease.questions.end,
            kind=need.kind,
            subject=need.subject,
            node=then,
            binding=need.binding,
            payload=_payload(session, need, batch_id, expires_at),
            created_at=now,
            created_clocks=clocks,
            expires_at=expires_at,
            tenant=session.lease.thread.tenant,
            approvers=_approvers(session, need),
        ).with_approvals(need.approved)
        for number, need in enumerate(needs, start=1)
    ]
    return joined(calls)


def _approvers(session: Session, need: NeedsAnswer) -> Approvers:
    setup, write = session.setup, session.lease.operations.get(need.subject)
    return Approvers(
        approver_scope=setup.approver_scope,
        separate_approver=setup.separate_approver,
        editors=editors(session.lease, write.subject if write else need.subject),
        guests=need.guests,
        call_scopes=sorted(setup.tools[need.tool].scopes) if need.guests and need.tool else [],
    )


def _payload(
    session: Session, need: NeedsAnswer, question_id: str, expires_at: float | None
) -> dict[str, Any]:
    allowed = need.allowed or list(ANSWERS[need.kind])
    request, review = _action(session, need, allowed)
    samples: dict[str, dict[str, Any]] = {
        "edit": {"args": need.args},
        "respond": {"message": ""},
        "extend": need.binding.get("more", {}),
    }
    payload = {
        "id": question_id,
        "kind": need.kind,
        "reason": need.reason,
        "evidence": need.evidence,
        "action_requests": [{**request, "description": need.reason}],
        "review_configs": [review],
        "answers": [{"type": t, "id": question_id, **samples.get(t, {})} for t in allowed],
        "expires_at": expires_at and timestamp(expires_at),
    }
    return dict(session.clean(payload))


def _action(
    session: Session, need: NeedsAnswer, allowed: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The call, and how it may be answered, in the form of LangChain's human-in-the-loop."""
    if need.relays:
        return need.relays["action_requests"][0], need.relays["review_configs"][0]
    name = need.tool or need.kind
    request: dict[str, Any] = {"name": name, "args": need.args}
    review: dict[str, Any] = {"action_name": name, "allowed_decisions": allowed}
    if (tool := session.setup.tools.get(name)) and not tool.built_in:
        words = {
            "summary": need.summary,
            "about": shorten(tool.description.partition("\n\n")[0], 300),
            "service": tool.service.name != name and tool.service.name,
        }
        request |= {key: text for key, text in words.items() if text}
        if "edit" in allowed:
            review["args_schema"] = tool.arguments.schema
    return request, review


def unused_answer(lease: Lease, subject: str) -> Question | None:
    return next((q for q in lease.questions_about(subject)[:1] if q.state == "answered"), None)


def use_answer(lease: Lease, question: Question | None) -> None:
    """A decision is spent in the same transaction as whatever it allows."""
    if question:
        lease.change_question(question, state=QuestionState.USED)


def answers_along(line: Sequence[Session]) -> list[tuple[Session, Question]]:
    """What was answered in a task and its sub-agents', less the copies that those passed up."""
    copies = {f"child:{session.task.id}" for session in line[1:]}
    return [
        (session, question)
        for session in line
        for question in session.lease.questions.of_task(session.task.id)
        if question.answer and question.subject not in copies
    ]


def edited_args(lease: Lease, subject: str) -> dict[str, Any] | None:
    edits = (q for q in lease.questions_about(subject) if q.answer.get("type") == "edit")
    return next((edit.answer["args"] for edit in edits), None)


def editors(lease: Lease, subject: str) -> list[str]:
    """Who has changed the arguments of a call, in order."""
    edits = (q for q in reversed(lease.questions_about(subject)) if q.is_changed_by(q.answer))
    return [edit.answered_by or "" for edit in edits]


def blocked_subject(subject: str) -> str:
    """Of the question about a call whose action is open in another thread."""
    return f"blocked:{subject}"


def in_doubt(entry: Entry) -> dict[str, Any]:
    """What an answer about a write holds for. One that never left is tried again under its id."""
    return {"operation": entry.id, "intent": entry.position, "accepted": entry.state == "accepted"}


def unknown_result(entry: Entry, code: str, reason: str, **options: Any) -> NeedsAnswer:
    evidence = {"operation": entry.summary(), "first_sent": timestamp(entry.created_at)}
    return NeedsAnswer(
        **{"subject": entry.id, "binding": in_doubt(entry), "evidence": evidence, **options},
        kind="unknown_result",
        code=code,
        reason=reason,
        tool=entry.tool,
        args=entry.args,
    )


def credentials_needed(session: Session, missing: MissingCredentials) -> NeedsAnswer:
    return NeedsAnswer(
        kind="credentials",
        code="credentials_needed",
        reason=str(missing),
        subject=f"credentials:{session.task.id}",
        evidence={"user": session.identity.user, "missing": missing.names},
    )
