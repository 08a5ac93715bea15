"""How a guarded call can end, and how plain code is told."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from surefoot.core import Failed, Finding, OperationState
from surefoot.journal import Question
from surefoot.sessions import Session

from .operations import why_not_done
from .proposal import Known, Proposal, Refusal
from .reading import Reading


class Read(NamedTuple):
    passed: Proposal
    got: Reading | Refusal
    finding: Finding | None = None  # of its `verify=`


CallOutcome = Known | Refusal | Question | Read
CallStatus = Literal["done", "refused", "doubtful", "waiting"]


@dataclass(frozen=True)
class CallResult:
    """What became of a guarded call, which its `status` says.

    "done" has the `value`. "refused" had no effect, and "doubtful" may have had a wrong one; both
    have a `reason`. "waiting" has a `question` for a person. `args` are those that were sent, which
    an edit may have changed, and `operation_id` is a write's `op.id`. Unused fields are None.
    """

    status: CallStatus
    value: Any = None
    reason: str | None = None
    question: dict[str, Any] | None = None
    args: dict[str, Any] | None = None
    operation_id: str | None = None
    artifact: Any = None  # what a LangChain or MCP tool returned beside its value


def status_of(outcome: CallOutcome) -> CallStatus:
    match outcome:
        case Question():
            return "waiting"
        case Known(write) if write.state != OperationState.DONE:
            return "refused" if write.state.void else "doubtful"
        case Refusal() | Read(got=Refusal()):
            return "refused"
        case Read(finding=Failed()):
            return "doubtful"
    return "done"


def as_result(session: Session, outcome: CallOutcome) -> CallResult:
    status = status_of(outcome)
    match outcome:
        case Question(payload=payload):
            return CallResult(status, reason=payload["reason"], question=payload)
        case Refusal(text=text) | Read(got=Refusal(text=text)):
            return CallResult(status, reason=text)
        case Read(passed, Reading(result, output), finding):
            gap, args = finding.gap if isinstance(finding, Failed) else None, dict(passed.args)
            return CallResult(status, result.data, gap, args=args, artifact=output.artifact)
    assert isinstance(outcome, Known)
    write = outcome.entry
    reason = None if status == "done" else why_not_done(write)
    artifact = session.unpack(write.artifact) if write.artifact else None
    return CallResult(status, write.receipt, reason, None, write.args, write.id, artifact)
