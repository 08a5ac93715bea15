"""The gate: nothing runs that it did not pass. A new check is one function, added to `CHECKS`."""

from collections.abc import Awaitable, Callable, Sequence

from surefoot.core import Ask, Deny, Verdict, digest, suggest
from surefoot.journal import Entry
from surefoot.sessions import HookFailed, Session
from surefoot.tools import BadArguments, Tool, converted, freeze, frozen_args, misfit

from .approvals import changed_tool, not_approved, settle_concerns, standing_refusal
from .authority import (
    barred,
    check_identity,
    check_policy,
    check_scope,
    check_version,
    read_version,
)
from .limits import check_limits
from .operations import proposed_operation
from .origins import check_conversation, check_editors, check_guests, check_placeholders, check_undo
from .proposal import Conversation, Grounds, Known, Proposal, ProposedCall, Refusal
from .questions import NeedsAnswer, edited_args
from .repeats import meet_journal
from .screenings import log_decision, log_screening
from .summaries import with_summary

Check = Callable[[Session, Proposal], Awaitable[Verdict | list[Verdict]]]

# Whether the call may be made at all. These come before the journal hands out any receipt.
AUTHORITY: Sequence[Check] = (check_identity, check_scope)
# Whether it should be made now. These come after, as a write that has landed often fails them.
CHECKS: Sequence[Check] = (
    check_conversation,
    check_placeholders,
    check_undo,
    check_version,
    check_policy,
    check_editors,
    check_guests,
    check_limits,
)
# These judge how a call came about, which cannot change once it is sent. A resend meets the rest.
_ORIGIN = {check_conversation, check_placeholders, check_undo, check_editors, check_guests}

# A pass older than this has been through a wait, such as a slow reader of the stream.
FRESH_SECONDS = 1


async def screen(session: Session, call: ProposedCall) -> Proposal | Refusal | Known | NeedsAnswer:
    """Decide on one call: it may run, the gate answers it, or a person must. Nothing is sent."""
    proposal = read_call(session, call)
    if not isinstance(proposal, Proposal):
        return proposal
    sent = session.lease.write_for(call.subject, proposal.id)
    if sent and sent.state != "not_sent":
        return Known(sent, "it is already in the journal")
    if stop := standing_refusal(session, proposal) or await _apply(session, proposal, AUTHORITY):
        return stop
    if question := changed_tool(session, proposal):
        return question
    repeats = await meet_journal(session, proposal) if proposal.tool.writes else []
    if isinstance(repeats, NeedsAnswer):  # it shows another thread's write, so the policy has a say
        return await denial_of(session, proposal) or repeats
    if not isinstance(repeats, list):
        return repeats
    if stop := await _apply(session, proposal, CHECKS):
        return stop
    proposal.concerns += repeats
    if isinstance(decision := settle_concerns(session, proposal), NeedsAnswer):
        return await with_summary(session, decision, proposed_operation(session, proposal))
    return decision


def read_call(session: Session, call: ProposedCall) -> Proposal | Refusal | Known:
    """Find the call's tool, freeze its arguments, and give it its operation id."""
    lease, tools, subject = session.lease, session.setup.tools, call.subject
    if (tool := tools.get(call.name)) is None:
        if entry := lease.write_for(subject):
            return Known(entry, "it is already in the journal")
        names = [name for name, tool in tools.items() if not barred(session, tool)]
        return Refusal(Grounds.INVALID, f"There is no such tool. {suggest(call.name, names[:200])}")
    asked, edit = lease.questions_about(subject), edited_args(lease, subject)
    try:
        args = freeze(lease, tool, subject, call.args if edit is None else edit)
        # Plain code may pass a wider record on purpose.
        if call.conversation.has_model and not (asked or lease.write_for(subject)):
            tool.arguments.check_all_read(call.args, args)
    except BadArguments as problem:
        if reason := barred(session, tool):  # the error would describe a tool that is hidden
            return Refusal(Grounds.DENIED, f"Denied: {reason}")
        return Refusal(Grounds.INVALID, f"Invalid arguments: {problem}")
    proposal = Proposal(call, tool, args, edited=edit is not None)
    if asked and edit is None and converted(args):
        as_given = digest(tool.name, call.args)
        if asked[0].binding.get("digest") == as_given:
            proposal.digest = as_given  # as version 1 asked about it
    # From the call's subject, so that a replay of this call meets its own operation.
    proposal.id = f"op_{digest(session.thread_id, subject, proposal.digest)[:24]}"
    return proposal


async def _apply(session: Session, proposal: Proposal, checks: Sequence[Check]) -> Refusal | None:
    for check in checks:
        found = await check(session, proposal)
        if check is check_policy:  # the checks after it can be slow too
            proposal.passed_at = session.steady
        for verdict in found if isinstance(found, list) else [found]:
            if isinstance(verdict, Deny):
                return Refusal(Grounds.DENIED, f"Denied: {verdict.reason}")
            if isinstance(verdict, Ask):
                proposal.concerns.append(verdict)
    return None


async def denial_of(session: Session, proposal: Proposal) -> Refusal | None:
    """What denies these arguments today, whoever chose them."""
    checks = [check for check in (*AUTHORITY, *CHECKS) if check not in _ORIGIN]
    return await _apply(session, proposal, checks)


async def still_passed(session: Session, passes: list[Proposal]) -> list[Proposal]:
    """The calls that may run now. Passes live only in memory, and after a wait each is renewed."""
    if session.steady - passes[-1].passed_at <= FRESH_SECONDS:
        return passes if all([await _unchanged(session, each) for each in passes]) else []
    renewed = []
    for before in passes:
        decision = await screen(session, before.call)
        log_decision(session, before.call, decision, again=True)
        if not isinstance(decision, Proposal):
            break
        if decision.version != before.version:
            session.conflicts.add(before.subject)
            return []
        renewed.append(decision)
    return renewed


async def _unchanged(session: Session, passed: Proposal) -> bool:
    try:
        if not passed.tool.writes or await read_version(session, passed) == passed.version:
            return True
    except HookFailed:
        pass
    session.conflicts.add(passed.subject)
    return False


async def objection_to_resend(
    session: Session, tool: Tool, entry: Entry, conversation: Conversation
) -> str | None:
    """Why a write may not be sent again, if the world has moved on since it was passed."""
    call = ProposedCall("", entry.tool, entry.args, conversation)
    proposal = Proposal(call, tool, frozen_args(session.lease, tool, entry), entry.id)
    verdict, why = "deny", misfit(session.lease, tool, entry)
    if not why and (denial := await denial_of(session, proposal)):
        why = denial.text
    if not why and proposal.version != entry.version:
        why = f"the record changed from version {entry.version} to {proposal.version}"
    if not why:
        new = not_approved(session, entry, proposal.concerns)
        verdict, why = (
            ("ask", f"it now needs approval: {' '.join(new)}") if new else ("allow", None)
        )
    log_screening(session, entry.tool, entry.args, verdict, why, again=True)
    return why
