"""Where an argument came from. It reads the stored transcript, so folding changes nothing."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage

from surefoot.core import Ask, Verdict, from_text, leaves, shorten, to_text

from ..run import Run
from ..transcript import Step, Trust, mark
from .destinations import destinations, fold, mentions, standard
from .proposal import Proposal

_LONGEST_FIELD = 2048
_MOST_SHOWN = 10


async def check_provenance(run: Run, proposal: Proposal) -> list[Verdict]:
    doubts = list(_needing_a_source(run, proposal))
    verdicts: list[Verdict] = []
    for name, value in doubts[:_MOST_SHOWN]:
        seen = _sightings(run, value)
        where = f"It appears only in {seen[0]['source']}" if seen else "It appears nowhere before"
        reason = f"{name} has {shorten(str(value), 200)!r}, which the user did not give. {where}."
        verdicts.append(Ask(reason, {"argument": name, "value": value, "provenance": seen}))
    if len(doubts) > _MOST_SHOWN:
        verdicts.append(Ask(f"{len(doubts) - _MOST_SHOWN} more values have no trusted source."))
    return verdicts


def _needing_a_source(run: Run, proposal: Proposal) -> Iterator[tuple[str, Any]]:
    tool = proposal.tool
    if tool.sensitive is None:
        return
    # What a person typed in an edit is theirs. What they left standing is still the model's.
    proposed = (
        {fold(value) for _, value in leaves(proposal.call["args"])} if proposal.edited else None
    )
    seen = set()
    for path, value in leaves(proposal.args):
        if value in (None, "") or isinstance(value, bool):
            continue
        if proposed is not None and fold(value) not in proposed:
            continue
        if path[0] in tool.sensitive:
            wanted = [value]
        else:
            wanted = destinations(value, name=path[-1], links_only=not tool.writes)
        if not wanted or _is_default(proposal, path[0]) or is_grounded(run, value):
            continue
        for item in wanted:
            if (path[0], item) not in seen and not is_grounded(run, item):
                seen.add((path[0], item))
                yield path[0], item


def _is_default(proposal: Proposal, name: str) -> bool:
    declared = proposal.tool.arguments.schema["properties"].get(name, {})
    return "default" in declared and declared["default"] == proposal.args[name]


def is_grounded(run: Run, value: Any) -> bool:
    """Whether the user gave `value`, or it is the whole value of a trusted result field."""
    sources: Sources = run.memo.setdefault("sources", Sources())
    sources.catch_up(run)
    return sources.has(value) or (run.parent is not None and is_grounded(run.parent, value))


class Sources:
    """An index of trusted values. It reads each message once, and only when a call needs it."""

    def __init__(self) -> None:
        self._said: list[str] = []
        self._given: set[str] = set()
        self._fields: set[str] = set()
        self._user_steps = self._results = self._system_steps = 0
        self._task: str | None = None

    def has(self, value: Any) -> bool:
        spelled = standard(value)
        if spelled in self._given or spelled in self._fields:
            return True
        return any(mentions(text, value) for text in self._said)

    def catch_up(self, run: Run) -> None:
        transcript = run.transcript
        if self._task != run.task.id:
            self._task = run.task.id
            self._hear(run.harness.instructions)
            for _, value in leaves([run.task.inputs, run.task.scope]):
                self._hear(str(value))
        for step in transcript.user[self._user_steps :]:
            if run.parent is None:  # a sub-agent's task is its parent model's words
                self._hear(str(step.head.text))
        for step in transcript.system[self._system_steps :]:
            self._hear(str(step.head.text))
        for step, message in transcript.results[self._results :]:
            self._read(run, step, step.results[message.tool_call_id])
        self._user_steps, self._system_steps = len(transcript.user), len(transcript.system)
        self._results = len(transcript.results)

    def _hear(self, text: str) -> None:
        self._said.append(fold(text))
        self._given.update(map(standard, destinations(text)))

    def _read(self, run: Run, step: Step, message: ToolMessage) -> None:
        trust = mark(message).get("trust")
        if trust == Trust.USER:
            self._hear(str(message.text))
        tool = run.harness.tools.get(message.name or "")
        if trust not in (Trust.TOOL, Trust.VERIFIED) or tool is None or tool.untrusted is True:
            return
        call = next(call for call in step.calls if call["id"] == message.tool_call_id)
        asked_text, asked_values = _echoes(call)
        for path, value in leaves(from_text(str(message.text))):
            if tool.untrusted and _is_untrusted(path, tool.untrusted):
                continue
            if value is not None and len(str(value)) <= _LONGEST_FIELD:
                spelled = standard(value)
                if spelled not in asked_values and not mentions(asked_text, value):
                    self._fields.add(spelled)


def _echoes(call: ToolCall) -> tuple[str, set[str]]:
    values = [value for _, value in leaves(call["args"])]
    found = (item for value in values for item in (value, *destinations(value)))
    return "\n".join(map(fold, values)), set(map(standard, found))


def _is_untrusted(path: tuple[str, ...], fields: tuple[str, ...]) -> bool:
    """A field is named by its key or by a dotted path. A result with no fields is all suspect."""
    dotted = f".{'.'.join(path)}."
    return not path or any(f".{field}." in dotted for field in fields)


def _sightings(run: Run, value: Any) -> list[dict[str, Any]]:
    """Where the model could have picked `value` up, for the person who has to decide."""
    wanted, found = standard(value), []
    for step, first in run.transcript.results:
        message = step.results[first.tool_call_id]  # as `verify` left it
        if wanted not in fold(message.text) and fold(value) not in fold(message.text):
            continue
        for path, text in leaves(from_text(str(message.text))):
            folded = fold(text)
            if (at := max(folded.find(wanted), folded.find(fold(value)))) >= 0:
                field = f"the field {'.'.join(path)} of " if path else ""
                found.append(
                    {
                        "source": f"{shorten(field, 100)}the result of {message.name}",
                        "step": step.number,
                        "trust": mark(message).get("trust"),
                        "text": to_text(text)[max(at - 120, 0) : at + len(wanted) + 120],
                    }
                )
                break
        if len(found) == 3:
            break
    return found or (_sightings(run.parent, value) if run.parent else [])
