"""Running a read that the gate has passed. It changes nothing, so it is simply retried."""

from dataclasses import replace
from typing import Any, NamedTuple

from surefoot.core import MAX_TEXT, Encoded, OverBudget, Rejected, StorageError, ThreadBusy
from surefoot.sessions import Cancelled, Postponed, Session, retrying
from surefoot.tools import Output

from .operations import proposed_operation
from .proposal import Grounds, Proposal, Refusal


class Reading(NamedTuple):
    result: Encoded  # with no credential in it
    beside: Output  # for its artifact and its marks

    @property
    def text(self) -> str:
        return self.result.text


async def read(session: Session, passed: Proposal) -> Reading | Refusal:
    tool = passed.tool

    async def attempt() -> Any:
        op = proposed_operation(session, passed)
        try:
            call = session.start(tool, passed.args, op, passed.call.id)
            return await call.result(tool.timeout, session.watch)
        except BaseException:
            op.cancelled.set()
            raise

    try:
        if tool.built_in:
            value = await session.call_built_in(
                tool, passed.args, proposed_operation(session, passed)
            )
        else:
            value = await retrying(session, tool.service, attempt)
    except (Cancelled, OverBudget, Postponed, StorageError, ThreadBusy):
        raise
    except Rejected as no:
        return Refusal(Grounds.INVALID, session.describe(no))
    except (Exception, SystemExit) as error:
        return Refusal(Grounds.FAILED, f"The read failed: {session.describe(error)}")
    output = value if isinstance(value, Output) else Output(value)
    if isinstance(output.value, Encoded):
        result = output.value.without(session.identity.secrets)
    else:  # the harness's own
        result = Encoded.of_data(session.clean(output.value))
    if len(result.text) > MAX_TEXT:
        problem = f"The result has over {MAX_TEXT:,} characters. Ask for a smaller part."
        return Refusal(Grounds.FAILED, problem)
    return Reading(result, replace(output, value=None))
