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


@dataclass(frozen=True)
class CallResult:
    """What became of a guarded call, which its `status` says.

    "done" has the `value`. "refused" had no effect, and "doubtful" may have had a wrong one; both
    have a `reason`. "waiting" has a `question` for a person. `args` are those that were sent, which
    an edit may have changed, and `operation_id` is a write's `op.id`. Unused fields are None.
    """

    status: Literal["done", "refused", "doubtful", "waiting"]
    value: Any = None
    reason: str | None = None
    question: dict[str, Any] | None = None
    args: dict[str, Any] | None = None
    operation_id: str | None = None
    artifact: Any = None  # what a LangChain or MCP tool returned beside its value


def as_result(outcome: CallOutcome) -> CallResult:
    match outcome:
        case Question(payload=payload):
            return CallResult("waiting", reason=payload["reason"], question=payload)
        case Refusal(text=text) | Read(got=Refusal(text=text)):
            return CallResult("refused", reason=text)
        case Read(passed, Reading(result), Failed(gap)):
            return CallResult("doubtful", result.data, gap, args=dict(passed.args))
        case Read(passed, Reading(result)):
            return CallResult("done", result.data, args=dict(passed.args))
    assert isinstance(outcome, Known)
    write = outcome.entry
    if write.state == OperationState.DONE:
        return CallResult("done", write.receipt, args=write.args, operation_id=write.id)
    status: Any = "refused" if write.state.void else "doubtful"
    return CallResult(status, write.receipt, why_not_done(write), None, write.args, write.id)


def artifact_of(session: Session, outcome: CallOutcome) -> Any:
    match outcome:
        case Read(got=Reading(beside=output)):
            return output.artifact
        case Known(write) if write.artifact:
            return session.unpack(write.artifact)
    return None
