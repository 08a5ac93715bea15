"""Tools that look like the agent's to the model and the gate, and that can reach nothing."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from surefoot.core import Allow, Deny, Operation, to_text
from surefoot.graph import Agent
from surefoot.tasks import built_in_tools
from surefoot.tools import Arguments, BadArguments, Call, Config, Frozen, Hook, Service, Tool

from .playback import Playback
from .recording import Definition, Recording
from .turns import RecordedCall

# What is carried over is listed, so that no hook, present or future, comes along by accident.
_DATA = ("cost", "scopes", "approval", "sensitive", "untrusted", "trusted", "key", "repeatable")
_INVALID = "Invalid arguments: "


class StandIn(Tool):
    def start(self, args: Mapping[str, Any], supplied: Mapping[str, Any], config: Config) -> Call:
        return Call(self.target, supplied["op"])


class _AsRecorded(Arguments):
    """The types may not be known, so it also refuses the very arguments that the gate did."""

    def __init__(self, schema: dict[str, Any], calls: Iterable[RecordedCall]) -> None:
        super().__init__(schema)
        self._problems = {
            to_text(call.args): call.result.text.removeprefix(_INVALID).partition("\n")[0]
            for call in calls
            if call.verdict == "invalid" and call.result and call.result.text.startswith(_INVALID)
        }

    def freeze(self, raw: Any) -> Frozen:
        if self._problems and (problem := self._problems.get(to_text(raw))):
            raise BadArguments(problem)
        return super().freeze(raw)


def _stand_in(playback: Playback, name: str, **declared: Any) -> Tool:
    hidden, service = {"op": "op"}, Service(name)
    return StandIn(name=name, target=playback.result, hidden=hidden, service=service, **declared)


def for_agent(agent: Agent, playback: Playback, *, own_policies: bool) -> Iterator[Tool]:
    for name, tool in agent.harness.tools.items():
        if built_in_tools().get(name) is not tool and not tool.compensates:
            limits = playback.verdict_of_limits if tool.limits else None
            own = both(tool.policy, limits, tool.timeout)
            yield _stand_in(
                playback,
                name,
                description=tool.description,
                arguments=tool.arguments,
                writes=tool.writes,
                policy=own if own_policies else playback.verdict,
                **{option: getattr(tool, option) for option in _DATA},
            )


def both(first: Hook | None, second: Hook | None, timeout: float = 60) -> Hook | None:
    """One policy that gives the stricter verdict of two."""
    if not (first and second):
        return first or second

    async def policy(op: Operation) -> Any:
        one, other = [await Call(each, op).result(timeout) for each in (first, second)]
        return other if isinstance(one, Allow) or isinstance(other, Deny) else one

    return policy


def from_recording(recording: Recording, playback: Playback) -> Iterator[Tool]:
    """With no agent to ask: the recording's own "tools", and any others as they were called."""
    defined = {tool.function.name: tool.function for tool in recording.tools}
    called: dict[str, dict[str, Any]] = {}
    calls = [call for turn in playback.turns for call in turn.calls]
    writes = {operation.tool for operation in recording.operations}
    built_in = built_in_tools().keys() - writes - {c.tool for c in calls if _is_the_users(c)}
    for call in calls:
        if recording.is_plain or call.tool not in built_in:
            called.setdefault(call.tool, {}).update({name: {} for name in call.final_args})
    repeats = {call.tool for call in calls if call.outcome == "repeat"}
    for name in {**defined, **called}:
        definition = defined.get(name) or Definition(name=name)
        seen = {"type": "object", "properties": called.get(name, {}), "additionalProperties": True}
        yield _stand_in(
            playback,
            name,
            description=definition.description,
            arguments=_AsRecorded(
                definition.parameters or seen, (c for c in calls if c.tool == name)
            ),
            writes=name in writes,
            repeatable=name not in repeats,
            policy=playback.verdict,
            sensitive=None,  # what is trusted is not known, and the recorded verdicts stand in
        )


def _is_the_users(call: RecordedCall) -> bool:
    """A user's tool may have a built-in's name, such as `withdraw`, but not its kind of result."""
    trust = call.result.surefoot.trust if call.result else "harness"
    return call.approval is not None or trust not in ("harness", "user")
