"""Running one recording through the real graph, on a database that is thrown away."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from surefoot.core import MODEL_UNAVAILABLE, Budget, DeclarationError, Identity, InputError, Prices
from surefoot.graph import Agent, build_agent, converse
from surefoot.tools import Hook

from ..approvers import next_approver
from ..endpoints import ModelLike
from ..scripted import ScriptedModel
from . import stand_ins
from .comparison import Figures, Replay, figures, first_difference, only_in, writes
from .playback import EndOfRecording, Playback
from .recording import Message, Recording
from .sources import stored_threads
from .turns import Turn, turns_of

_NO_COMPACTION = 10**8
_THREAD = "replay"
_MOST_QUESTIONS = 1000  # in one turn


def replay(
    recording: Recording,
    agent: Agent | None = None,
    *,
    model: ModelLike | None = None,
    instructions: str | None = None,
    policy: Hook | None = None,
    own_policies: bool = False,
    context_tokens: int | None = None,
    prices: Prices | None = None,
) -> Replay:
    """Run a recorded thread again, and compare. No tool, hook or check of `agent` is called.

    `agent` gives the declarations, instructions, budget and window; without it they are read off
    the recording. Without `model` the recorded replies are played. `policy` is consulted on top
    of the recorded verdicts, and `own_policies` calls the agent's policies in their place.
    """
    if own_policies and agent is None:
        raise DeclarationError("There are no own policies without an agent. Name the agent.")
    before = turns_of(recording)
    run = _Run(recording, before, agent, own_policies=own_policies)
    result = run.play(
        model, policy, instructions=instructions, context_tokens=context_tokens, prices=prices
    )
    after = turns_of(result) if before else []
    was, now = first_difference(before, after)
    tools = {name for name, tool in run.tools.items() if tool.writes}
    tools |= {operation.tool for operation in recording.operations}
    written, rewritten = writes(before, tools), writes(after, tools)
    return Replay(
        thread_id=recording.thread_id,
        before=_recorded_figures(recording, before, agent, prices),
        after=figures(result, after),
        was=was,
        now=now,
        stopped=run.stopped.get(was.turn) if was and not now else None,
        writes_dropped=only_in(written, rewritten),
        writes_added=only_in(rewritten, written),
        unrecorded=run.playback.unrecorded,
        error=run.error,
    )


def _recorded_figures(
    recording: Recording, turns: list[Turn], agent: Agent | None, prices: Prices | None
) -> Figures:
    """A plain conversation has no usage, so it is metered as it ran: with its whole history."""
    if not recording.is_plain:
        return figures(recording, turns)
    own = _system_prompt(turns) or None
    run = _Run(recording, turns, agent, own_policies=False)
    return figures(run.play(instructions=own, context_tokens=_NO_COMPACTION, prices=prices), turns)


def _is_system(message: Message) -> bool:
    return message.role in ("system", "developer")


def _system_prompt(turns: list[Turn]) -> str:
    return "\n\n".join(m.text for turn in turns[:1] for m in turn.sent if _is_system(m))


class _Run:
    def __init__(
        self, recording: Recording, turns: list[Turn], agent: Agent | None, *, own_policies: bool
    ) -> None:
        self.recording, self.original, self.own_policies = recording, agent, own_policies
        self.playback = Playback(recording, turns)
        self.error: str | None = None
        self.stopped: dict[int, str] = {}  # by turn, counted from 1
        tools = (
            stand_ins.for_agent(agent, self.playback, own_policies=own_policies)
            if agent
            else stand_ins.from_recording(recording, self.playback)
        )
        self.tools = {tool.name: tool for tool in tools}
        self.playback.load(self.tools)

    def play(
        self, model: ModelLike | None = None, policy: Hook | None = None, **changes: Any
    ) -> Recording:
        """`changes` are options of `build_agent`. One that is None stays as it was."""
        if not self.playback.turns:
            self.error = "it has no reply to a user's message; its history may have been pruned"
            return Recording(messages=[])
        with TemporaryDirectory() as folder:
            agent = self._build(model, policy, {**changes, "database": Path(folder, "replay.db")})
            try:
                for number, turn in enumerate(self.playback.turns):
                    self.playback.begin(number)
                    if why := self._play_turn(agent, turn, first=number == 0):
                        self.stopped[number + 1] = why
            except InputError as error:
                self.error = str(error)
            if agent.harness.journal.thread(_THREAD) is None:
                return Recording(messages=[])
            return next(stored_threads(agent.harness.journal, _THREAD))

    def _build(
        self, model: ModelLike | None, policy: Hook | None, changes: dict[str, Any]
    ) -> Agent:
        options = self._options() | {k: value for k, value in changes.items() if value is not None}
        options["policy"] = stand_ins.both(options.get("policy"), policy)
        if model is None:
            model = ScriptedModel(self.playback.reply, model_name=self.recording.model_name or "")
            options["budget"] = replace(options["budget"], cost=None)  # it may have no price
        tools, checks = self.tools.values(), [self.playback.finding]
        return build_agent(model, tools, checks=checks, **options)

    def _options(self) -> dict[str, Any]:
        prompt = _system_prompt(self.playback.turns) if self.recording.is_plain else ""
        if self.original is None:
            longest = max(len(turn.replies) for turn in self.playback.turns)
            return {
                "instructions": prompt,
                "budget": Budget(model_calls=2 * longest + 10, tool_calls=10**6),
                "ask_user": not self.recording.is_plain,
                "context_tokens": _NO_COMPACTION if self.recording.is_plain else None,
            }
        harness = self.original.harness
        instructions = harness.instructions
        if harness.response_format:  # the paragraph that asks for it is added again
            instructions = instructions.rpartition("\n\n")[0]
        return {
            "instructions": harness.instructions_for or instructions or prompt,
            "response_format": harness.response_format,
            "policy": harness.policy if self.own_policies else None,
            "trusted": harness.trusted,
            "budget": harness.budget,
            "prices": harness.prices,
            "ask_user": "ask_user" in harness.tools,
            "context_tokens": harness.context_tokens,
        }

    def _play_turn(self, agent: Agent, turn: Turn, *, first: bool) -> str | None:
        """Returns why the turn came to no answer."""
        config: Any = {"configurable": {"thread_id": _THREAD}}
        identity = turn.request.identity
        if self.recording.is_plain:  # whoever it was, they were allowed to
            scopes = {scope for tool in self.tools.values() for scope in tool.scopes}
            identity = Identity(scopes=scopes).record()
        asked = count(1)

        def decide(question: dict[str, Any]) -> dict[str, Any] | None:
            stuck = "refused" in question or next(asked) > _MOST_QUESTIONS
            return None if stuck else self.playback.answer(question)

        given = self._input(turn, first=first)
        out = converse(agent, given, config, decide, context=identity, answer_as=next_approver)
        report = out["messages"][-1].text
        if out["reason"] != MODEL_UNAVAILABLE:
            return None if out["status"] == "succeeded" else f"{out['status']}, {out['reason']}"
        if EndOfRecording.__name__ not in report:
            raise InputError(report.splitlines()[0])
        return None

    def _input(self, turn: Turn, *, first: bool) -> dict[str, Any]:
        prompt_is_apart = first and self.recording.is_plain
        messages = [
            message.model_dump(exclude={"surefoot"}, exclude_none=True, exclude_defaults=True)
            | {"content": message.content or ("(empty)" if message.role == "user" else "")}
            for message in turn.sent
            if not (prompt_is_apart and _is_system(message))
        ]
        scope = turn.request.scope
        if scope is not None:  # it may also name a sub-agent's tools, or arguments never given
            known = {name: tool.arguments.names for name, tool in self.tools.items()}
            scope = {
                name: {argument: v for argument, v in limits.items() if argument in known[name]}
                for name, limits in scope.items()
                if name in known
            }
        return {"messages": messages, "inputs": turn.request.inputs, "scope": scope}
