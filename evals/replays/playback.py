"""What the model, the tools, the policies, the checks and the people said, played back."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from surefoot.core import Allow, Ask, Deny, Failed, Operation, Passed, Rejected, Task, digest
from surefoot.tools import BadArguments, Tool

from ..script import Call, as_message
from .recording import Recording
from .turns import RecordedCall, RecordedReply, Turn

NOT_RECORDED = "The recording has no result for this call."
_A_LIMIT = re.compile(r'(would exceed|, and) the limit( ".*")? of \d')


class EndOfRecording(Exception):
    """The harness wants a reply that the recorded model never gave."""


class _Occurrence(NamedTuple):
    turn: int
    call: RecordedCall
    asks: bool  # an edited call occurs twice: as it was asked about, and as it ran


class Playback:
    """One replay's place in a recording. `tools` is filled in once the stand-ins exist."""

    def __init__(self, recording: Recording, turns: list[Turn]) -> None:
        self.turns = turns
        self.unrecorded = 0  # calls that had to be answered without a recorded result
        self._tools: Mapping[str, Tool] = {}
        self._occurrences: dict[str, list[_Occurrence]] = defaultdict(list)
        self._claimed: dict[str, _Occurrence | None] = {}
        self._used: set[int] = set()
        self._answers = [q for q in recording.questions if q.kind in ("question", "budget")]
        self._turn = 0
        self._replies: list[RecordedReply] = []
        self._gaps: list[tuple[int, Failed]] = []
        self._writes = 0
        self._in_doubt: Operation | None = None
        self._times_asked: Counter[str] = Counter()  # for approval, by operation id

    def load(self, tools: Mapping[str, Tool]) -> None:
        """Index the recorded calls by their arguments, as these tools read them."""
        self._tools = tools
        for number, turn in enumerate(self.turns):
            for call in turn.calls:
                if call.outcome in ("repeat", "malformed", "skipped") and not call.approval:
                    continue  # the harness answered it, and will do so again
                self._index(call.args, _Occurrence(number, call, asks=call.approval is not None))
                if call.final_args != call.args:
                    self._index(call.final_args, _Occurrence(number, call, asks=False))

    def _index(self, args: dict[str, Any], occurrence: _Occurrence) -> None:
        if tool := self._tools.get(occurrence.call.tool):
            with suppress(BadArguments):
                for key in _keys(tool, tool.arguments.plain(tool.arguments.freeze(args))):
                    self._occurrences[key].append(occurrence)

    def begin(self, number: int) -> None:
        self._turn, self._replies = number, list(self.turns[number].replies)
        self._gaps, self._writes, late = [], 0, self.turns[number].late
        earlier = (call for turn in self.turns[:number] for call in turn.calls) if late else ()
        writes = sum(call.wrote for call in earlier if call.id in late)
        for reply in self._replies:
            writes += sum(call.wrote for call in reply.calls)
            if reply.gap:
                self._gaps.append((writes, reply.gap))

    def _claim(self, op: Operation) -> _Occurrence | None:
        """The gate may look at one call several times, and has to find the same one each time."""
        if op.id not in self._claimed:
            found = (self._occurrences.get(key) for key in _keys(self._tools[op.tool], op.args))
            occurrence = self._nearest(next(filter(None, found), []))
            self._claimed[op.id] = occurrence
            self._used.add(id(occurrence))
        return self._claimed[op.id]

    def _nearest(self, occurrences: list[_Occurrence]) -> _Occurrence | None:
        """This turn's next unused one; or else the latest so far; or else the first to come."""
        past = [occurrence for occurrence in occurrences if occurrence.turn <= self._turn]
        unused = [t for t in past if t.turn == self._turn and id(t) not in self._used]
        return next(iter(unused or past[-1:] or occurrences), None)

    def reply(self, _request: list[BaseMessage]) -> AIMessage:
        if not self._replies:
            raise EndOfRecording("the recording ends here")
        recorded = self._replies.pop(0)
        message = as_message([Call(call.tool, call.args) for call in recorded.calls])
        message.content = recorded.text
        if recorded.malformed:  # its flaw was not kept, and any flaw has the same effect
            message.response_metadata["finish_reason"] = "length"
        return message

    def verdict(self, op: Operation) -> Allow | Ask | Deny:
        if (occurrence := self._claim(op)) is None:
            return Allow()
        if occurrence.asks and occurrence.call.approval:
            return Ask(occurrence.call.approval.reason)
        if occurrence.call.result and occurrence.call.outcome == "denied":
            return Deny(occurrence.call.result.text.removeprefix("Denied: "))
        return Allow()

    def verdict_of_limits(self, op: Operation) -> Allow | Ask | Deny:
        """A limit counts other threads' writes at that moment, so it cannot be asked again."""
        said = self.verdict(op)
        return said if isinstance(said, Allow) or _A_LIMIT.search(said.reason) else Allow()

    def result(self, op: Operation) -> Any:
        occurrence, writes = self._claim(op), self._tools[op.tool].writes
        result = occurrence.call.result if occurrence else None
        if occurrence and occurrence.call.was_in_doubt and self._ends_later(occurrence.call):
            self._in_doubt = op
            raise TimeoutError("no reply came")
        if result and result.surefoot.outcome == "invalid":
            raise Rejected(result.text.removeprefix("Rejected").partition(": ")[2] or result.text)
        if result is None or result.surefoot.outcome not in ("ok", "error"):
            self.unrecorded += 1
            return f"{NOT_RECORDED} Go on as if it had worked." if writes else NOT_RECORDED
        if result.surefoot.outcome == "error":
            raise (Rejected if writes else LookupError)(
                result.text.removeprefix("The read failed: ")
            )
        self._writes += writes
        return result.surefoot.value[0] if result.surefoot.value else result.text

    def finding(self, _task: Task) -> Passed | Failed:
        """What the checks found holds only for a world that has had the same writes."""
        if self._gaps and self._gaps[0][0] == self._writes and not self.unrecorded:
            return self._gaps.pop(0)[1]
        return Passed()

    def answer(self, question: dict[str, Any]) -> dict[str, Any] | None:
        """What the person said, or None if they never did. A new approval is taken as given."""
        if question["kind"] == "approval":
            action = question["action_requests"][0]
            if tool := self._tools.get(action["name"]):
                operation_id = question["evidence"]["operation_id"]
                op = Operation(operation_id, tool.name, tool.arguments.plain(action["args"]))
                if (occurrence := self._claim(op)) and occurrence.asks and occurrence.call.approval:
                    if self._user_wrote_first(op, occurrence.call):
                        return None
                    return occurrence.call.approval.answer or None
            return {"type": "approve"}
        if question["kind"] == "unknown_result" and self._in_doubt:
            return self._settled(self._in_doubt)
        for asked in self._answers:
            if asked.kind == question["kind"]:
                self._answers.remove(asked)
                return asked.answer or None
        return None

    def _user_wrote_first(self, op: Operation, call: RecordedCall) -> bool:
        """Of the messages that a write in doubt outlasted, only some came before its approval."""
        self._times_asked[op.id] += 1
        withdrawn = sum(not approval.answer for approval in call.approvals)
        is_due = call.was_in_doubt and self._times_asked[op.id] > withdrawn
        return self._ends_later(call) and not is_due

    def _ends_later(self, call: RecordedCall) -> bool:
        return call.is_open or any(call.id in turn.late for turn in self.turns[self._turn + 1 :])

    def _settled(self, op: Operation) -> dict[str, Any] | None:
        try:
            return {"type": "applied", "receipt": self.result(op)}
        except TimeoutError:
            return None
        except Rejected as refusal:
            return {"type": "reject", "message": str(refusal)}


def _keys(tool: Tool, args: Mapping[str, Any]) -> list[str]:
    """By all arguments first. A write's business key then finds the same action in other words."""
    action = [digest("key", tool.name, [args.get(name) for name in tool.key])] if tool.key else []
    return [digest(tool.name, args), *action]
