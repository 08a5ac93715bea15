"""A recording, regrouped: what the user sent, each reply to it, and what became of each call."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from surefoot.core import Failed

from .recording import Message, Question, Recording, Request, ToolCall

_VERDICTS = {"ok": "allow", "error": "allow", "waiting": "allow", "denied": "deny"}


@dataclass
class RecordedCall:
    id: str | None
    tool: str
    args: dict[str, Any]
    approvals: list[Question]  # a message withdraws one, and it is then asked again
    result: Message | None = None
    was_in_doubt: bool = False  # it was sent, and the task paused until its result was known
    is_open: bool = False  # and still is, where the recording ends

    @property
    def approval(self) -> Question | None:
        return self.approvals[-1] if self.approvals else None

    @property
    def outcome(self) -> str | None:
        return self.result.surefoot.outcome if self.result else None

    @property
    def verdict(self) -> str:
        if self.approval:
            return "ask"
        if self.result and self.result.surefoot.op and self.outcome != "repeat":
            return "allow"  # whatever the service then made of it
        return _VERDICTS.get(self.outcome or "ok", str(self.outcome))

    @property
    def final_args(self) -> dict[str, Any]:
        """As a person edited them."""
        return dict(self.approval.answer.get("args", self.args) if self.approval else self.args)

    @property
    def went_out(self) -> bool:
        """With no result it is a write that is still open, unless it waits for its approval."""
        unanswered = self.approval is not None and not self.approval.answer
        return self.is_open or self.outcome == "ok" or (self.outcome is None and not unanswered)

    @property
    def wrote(self) -> bool:
        return self.result is not None and self.outcome == "ok" and bool(self.result.surefoot.op)


@dataclass
class RecordedReply:
    text: str
    calls: list[RecordedCall]
    malformed: bool
    gap: Failed | None = None  # what the checks found wrong with this answer


@dataclass
class Turn:
    sent: list[Message]
    replies: list[RecordedReply] = field(default_factory=list)
    late: set[str | None] = field(default_factory=set)  # earlier turns' calls that ended in it

    @property
    def request(self) -> Request:
        return next((m.surefoot.request for m in self.sent if m.surefoot.request), Request())

    @property
    def calls(self) -> list[RecordedCall]:
        return [call for reply in self.replies for call in reply.calls]


def turns_of(recording: Recording) -> list[Turn]:
    """An undo is a person's act, so it is left out, as is a last message that got no reply."""
    approvals: dict[str, list[Question]] = defaultdict(list)
    for question in recording.questions:
        if question.kind == "approval":
            approvals[question.subject].append(question)
    start = _first_request(recording)
    turns = [Turn(recording.messages[:start])]
    for message in recording.messages[start:]:
        turn = turns[-1]
        if message.surefoot.note:
            _take_note(turn, message)
        elif message.role == "assistant":
            _take_reply(turn, message, approvals, merge=recording.is_plain)
        elif message.role == "tool":
            _take_result(turns, message)
        elif turn.replies:
            turns.append(Turn([message]))
        else:
            turn.sent.append(message)
    _mark_doubts(recording, [call for turn in turns for call in turn.calls])
    return _spoken_by_the_user([t for t in turns if t.replies and not t.request.undoes])


def _mark_doubts(recording: Recording, calls: list[RecordedCall]) -> None:
    doubted = {q.subject for q in recording.questions if q.kind in ("unknown_result", "service")}
    still_open = [write.tool for write in recording.operations if write.state.open]
    for call in calls:
        # Only a result names its operation. Calls are sent in order, so it is the first with none.
        if call.outcome in (None, "waiting") and call.tool in still_open:
            still_open.remove(call.tool)
            call.is_open = call.was_in_doubt = True
        elif call.result:
            call.was_in_doubt = call.result.surefoot.op in doubted


def _first_request(recording: Recording) -> int:
    """Messages before it, such as a greeting or imported history, were input and not steps."""
    plain = recording.is_plain
    sent = (m.role == "user" if plain else m.surefoot.request for m in recording.messages)
    return next((number for number, is_request in enumerate(sent) if is_request), 0)


def _spoken_by_the_user(turns: list[Turn]) -> list[Turn]:
    """Only a user's message starts a run, so replies to anything else join the turn before."""
    joined: list[Turn] = []
    for turn in turns:
        if any(message.role == "user" for message in turn.sent):
            joined.append(turn)
        elif joined:
            joined[-1].replies += turn.replies
    return joined


def _take_reply(
    turn: Turn, message: Message, approvals: dict[str, list[Question]], *, merge: bool
) -> None:
    def recorded(call: ToolCall) -> RecordedCall:
        asked = approvals.get(f"{message.surefoot.id}:{call.id}", [])
        return RecordedCall(call.id, call.function.name, call.function.args or {}, asked)

    text = message.text
    if merge and turn.replies and not turn.replies[-1].calls:  # else it would end the turn
        text = f"{turn.replies.pop().text}\n{text}"
    broken = any(call.function.args is None for call in message.tool_calls)
    empty = not (text.strip() or message.tool_calls)
    turn.replies.append(RecordedReply(text, [*map(recorded, message.tool_calls)], broken or empty))


def _take_result(turns: list[Turn], message: Message) -> None:
    """Ids repeat in some recordings, so only the latest reply with calls is searched."""
    replies = (reply for turn in reversed(turns) for reply in reversed(turn.replies))
    if reply := next((reply for reply in replies if reply.calls), None):
        reply.malformed |= message.surefoot.outcome == "malformed"
        for call in reply.calls:
            if call.id == message.tool_call_id and call.result is None:
                call.result = message
                return


def _take_note(turn: Turn, message: Message) -> None:
    note, text = message.surefoot.note, message.text
    if note == "outcome":
        turn.late.add(message.surefoot.call)
    elif turn.replies and note == "malformed":
        turn.replies[-1].malformed = True
    elif turn.replies and (note == "gap" or (note == "report" and "(checks_failed)" in text)):
        first_gap = text.partition("\n- ")[2].partition("\n")[0]
        fix = message.surefoot.fix if message.surefoot.only else None
        turn.replies[-1].gap = Failed(first_gap.partition(": ")[2] or text, fix)
