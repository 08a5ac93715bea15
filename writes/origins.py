"""Checks on how a call came about: who wrote it, who may have steered it, and what it copies."""

from surefoot.core import NOT_STORED, REDACTED, Allow, Ask, Deny, Identity, Verdict, leaves, to_text
from surefoot.sessions import Session
from surefoot.tools import misfit

from .authority import is_given_identity, needs_rights, policy_verdicts
from .proposal import Proposal
from .questions import editors

_STARS = "*" * 10  # what pydantic gives for a SecretStr


async def check_conversation(session: Session, proposal: Proposal) -> list[Verdict]:
    return await proposal.call.conversation.verdicts(proposal)


async def check_placeholders(session: Session, proposal: Proposal) -> Verdict:
    """A write must not save what Surefoot put in place of a part of a result."""
    if proposal.tool.writes:
        text = to_text(proposal.args)
        if session.identity.secrets and REDACTED in text:
            return Ask(f"The arguments hold {REDACTED}, which may stand for a credential's text.")
        if _STARS in text and any(leaf == _STARS for _, leaf in leaves(proposal.args)):
            return Ask(f"An argument is {_STARS}, which may stand for a secret in a result.")
        if NOT_STORED in text:
            return Ask("The arguments hold a note in place of a value that could not be stored.")
    return Allow()


async def check_undo(session: Session, proposal: Proposal) -> Verdict:
    """An undo is given the arguments of its write, and today's may look for others."""
    entry = proposal.tool.compensates and session.lease.operations.get(proposal.args["operation"])
    tool = session.setup.tools.get(entry.tool) if entry else None
    if entry and tool and (problem := misfit(session.lease, tool, entry)):
        reason = f"{problem.rstrip('.')}. Its undo would be given the old ones."
        return Ask(reason, {"undoes": entry.summary()})
    return Allow()


async def check_editors(session: Session, proposal: Proposal) -> Verdict:
    """Under `separate_approver` an editor is the call's requester, so an edit approves nothing."""
    separate = proposal.edited and any(each.setup.separate_approver for each in session.lineage)
    if separate and (names := editors(session.lease, proposal.subject)):
        return Ask(f"This call was edited by {_listed(names)}, so someone else approves it.")
    return Allow()


async def check_guests(session: Session, proposal: Proposal) -> Verdict:
    """Ask about a call that a guest could not have made alone. Named approvers are trusted."""
    approver_scopes = {each.setup.approver_scope for each in session.lineage} - {None}
    guests = [Identity(**record) for record in session.root.task.guests]
    if needs_rights(session, proposal.tool):
        guests += await proposal.call.conversation.earlier_speakers(proposal)
    for guest in dict.fromkeys(guests):
        is_approver = bool(approver_scopes) and approver_scopes <= guest.scopes
        if not is_approver and not await _could_call(session, proposal, guest):
            proposal.guests.append(guest.user)
    if not proposal.guests:
        return Allow()
    return Ask(
        f"This call would run with the rights of {_listed([session.identity.user])}. It follows "
        f"the words of {_listed(proposal.guests)}, who could not make it alone."
    )


async def _could_call(session: Session, proposal: Proposal, guest: Identity) -> bool:
    tool = proposal.tool
    if not tool.scopes <= guest.scopes:
        return False
    if tool.writes and session.identity.credentials and is_given_identity(tool):
        return False
    asked_anyway = {(each.reason, each.approvers, each.scope) for each in proposal.concerns}
    return not any(
        isinstance(verdict, Deny)
        or (
            isinstance(verdict, Ask)
            and (verdict.reason, verdict.approvers, verdict.scope) not in asked_anyway
        )
        for verdict in await policy_verdicts(session, proposal, guest)
    )


def _listed(users: list[str]) -> str:
    return " and ".join(user or "an unnamed user" for user in dict.fromkeys(users))
