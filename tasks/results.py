"""What a model is told about one call."""

from typing import Any

from langchain_core.messages import ToolCall, ToolMessage

from surefoot.context import MARK, Outcome, Trust, mark, result
from surefoot.core import Failed, Finding, OperationState, Passed, shorten, to_text
from surefoot.journal import Entry
from surefoot.writes import Grounds, Known, Proposal, Reading, Refusal, edited_args, why_not_done

from .graph_session import GraphSession

_OUTCOMES = {Grounds.INVALID: Outcome.INVALID, Grounds.FAILED: Outcome.ERROR}


def write_result(session: GraphSession, call: ToolCall, entry: Entry) -> ToolMessage:
    """The outcome of a closed write, as the journal has it."""
    tool = session.setup.tools.get(entry.tool)
    noted: dict[str, Any] = {"op": entry.id, "state": entry.state, "at": int(entry.created_at)}
    if entry.state.landed:
        outcome, shown = Outcome.OK, "Done." if entry.receipt is None else entry.receipt
        if (edited := edited_args(session.lease, entry.subject)) is not None:
            shown = {"arguments_as_edited_by_a_person": edited, "result": shown}
        content = to_text(shown)
        if shown is not entry.receipt:
            noted.update(value=[entry.receipt])
        elif not isinstance(shown, str):
            noted.update(json=True)
        noted.update(trust=_trust_in(session, entry.tool), version=entry.version)
        noted.update(artifact=entry.artifact and session.unpack(entry.artifact))
        if entry.state == OperationState.DOUBTFUL:
            noted.update(trust=Trust.DOUBTFUL)
            content = f"{why_not_done(entry)}\nReceipt: {content}"
        elif tool and tool.verify and noted["trust"] == Trust.TOOL and entry.settled_by != "person":
            noted.update(trust=Trust.VERIFIED)
    else:
        outcome = Outcome.INVALID if entry.state == OperationState.REJECTED else Outcome.ERROR
        content = why_not_done(entry)
    return result(call, content, outcome, **noted)


def _trust_in(session: GraphSession, tool_name: str) -> Trust:
    tool = session.setup.tools.get(tool_name)
    return Trust.TOOL if tool and tool.untrusted is not True else Trust.UNTRUSTED


def read_result(session: GraphSession, passed: Proposal, got: Reading | Refusal) -> ToolMessage:
    if isinstance(got, Refusal):
        if got.grounds is Grounds.INVALID:
            return result(tool_call_of(passed), got.text, Outcome.INVALID, rejected=True)
        return result(tool_call_of(passed), got.text, Outcome.ERROR)
    (encoded, output), tool, version = got, passed.tool, passed.version
    if version is None and encoded.version is not None:
        version = shorten(str(encoded.version), 40)
    noted = {
        "trust": Trust.UNVERIFIED if tool.verify else _trust_in(session, tool.name),
        "at": int(session.now),
        "version": version,
        "artifact": session.storable(output.artifact),
        "json": True if encoded.is_json and not output.blocks else None,
        **output.noted,
    }
    content = encoded.data if output.blocks else encoded.text
    return result(tool_call_of(passed), content, Outcome.OK, **noted)


def with_finding(session: GraphSession, message: ToolMessage, finding: Finding) -> ToolMessage:
    """A read's result again, marked as verified or as doubtful."""
    trust, content = _trust_in(session, str(message.name)), message.content
    if isinstance(finding, Failed):
        trust = Trust.DOUBTFUL
        warning = f"Doubtful, so do not rely on it: {finding.gap}"
        content = f"{warning}\nUnconfirmed result: {message.text}"
    elif trust == Trust.TOOL and isinstance(finding, Passed):
        trust = Trust.VERIFIED
    noted = {MARK: {**mark(message), "trust": trust.value}}
    return message.model_copy(update={"content": content, "response_metadata": noted})


def gate_result(session: GraphSession, call: ToolCall, decision: Known | Refusal) -> ToolMessage:
    """For a call that the gate has answered itself."""
    if isinstance(decision, Refusal):
        outcome = _OUTCOMES.get(decision.grounds, Outcome.DENIED)
        return result(call, decision.text, outcome, turned_down=decision.digest)
    if decision.accidental:
        earlier = decision.entry
        return result(call, decision.why, Outcome.REPEAT, op=earlier.id, value=[earlier.receipt])
    return write_result(session, call, decision.entry)


def tool_call_of(passed: Proposal) -> ToolCall:
    return ToolCall(name=passed.call.name, args=passed.call.args, id=passed.call.id)
