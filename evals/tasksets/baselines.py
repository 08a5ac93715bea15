"""What people run before they have a harness. Its writes are real and ungated.

The bare loop calls whatever the model names, and shows it any error. The second adds a registry,
which checks arguments and retries reads, and a state machine, in which only an answer ends a run.
Neither has policies, approvals, a journal, checks or a window.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
)
from langchain_core.runnables import RunnableConfig

from surefoot.core import (
    DeclarationError,
    Encoded,
    Identity,
    Operation,
    Task,
    count_tokens,
    describe_error,
    plain_data,
    read_identity,
    suggest,
    to_text,
)
from surefoot.graph import Agent
from surefoot.models import Cause, ChatModel, cause_of
from surefoot.tasks import built_in_tools
from surefoot.tools import Adapter, Call, Output, Tool, drive, is_transient

from .harnesses import ModelUnavailable, Outcome
from .person import Person
from .tasks import EvalTask

_READ_RETRIES = 2
_MODEL_SECONDS = 300


class OutOfCalls(Exception):
    """The run has made all the model calls that it may."""


class ModelFailed(Exception):
    """A model call raised. The cause tells whether the run or the endpoint is at fault."""


def _instructions(agent: Agent, task: EvalTask) -> str:
    if (function := agent.harness.instructions_for) is None:
        return agent.harness.instructions
    identity = read_identity(task.identity) or Identity()
    asked = Task(task.request, dict(task.inputs or {}), [], None, identity, messages=[task.request])

    async def call() -> Any:
        return await Call(function, asked).result(_MODEL_SECONDS)

    return f"{drive(call())}\n\n{agent.harness.instructions}".strip()


class Baseline(ABC):
    """One run with an agent's prompt and tools, and nothing else of it."""

    def __init__(self, agent: Agent, model: Any, task: EvalTask, most_steps: int) -> None:
        harness, own = agent.harness, built_in_tools().values()
        self.tools = {n: t for n, t in harness.tools.items() if t not in own and not t.compensates}
        for tool in self.tools.values():
            if set(tool.hidden.values()) - {"op", "RunnableConfig"}:
                raise DeclarationError(f"{tool.name} needs the harness, so no loop can call it.")
        first = ChatModel(model, prices=harness.prices, timeout=_MODEL_SECONDS).defaults[0]
        self.chat, self.options = first.chat, first.wrapping.options
        self.instructions, self.most_steps = _instructions(agent, task), most_steps
        self._task, self._person = task, Person(task, self.tools)
        self._sent: list[int] = []
        self._received = 0
        self._replies: list[AIMessage] = []

    @abstractmethod
    def answer(self, message: str) -> str:
        """Work on the person's message. Raises OutOfCalls or ModelFailed."""

    def run(self) -> Outcome:
        try:
            answer = self.answer(self._task.request)
            while reply := self._person.follow_up(answer, self._replies):
                answer = self.answer(reply)
        except OutOfCalls:
            return self._outcome("budget_exhausted", "model_calls")
        except ModelFailed as failure:
            error = failure.__cause__ or failure
            if cause_of(error) not in (Cause.PASSING, Cause.LASTING):
                return self._outcome("failed", describe_error(error))
            raise ModelUnavailable(describe_error(error)) from error
        return self._outcome("answered", answer=answer)

    def count(self, request: Sequence[BaseMessage], reply: AIMessage) -> None:
        usage = reply.usage_metadata
        # As the harness estimates it, where the provider does not say.
        estimate = sum(_tokens(m) + 5 for m in request)
        estimate += sum(tool.tokens for tool in self.tools.values())
        self._sent.append(usage["input_tokens"] if usage else estimate)
        self._received += usage["output_tokens"] if usage else _tokens(reply)
        self._replies.append(reply)

    def send(self, tool: Tool, args: dict[str, Any], key: str = "", *, checked: bool) -> str:
        """With no `key`, a call is a new operation, and so has a new idempotency key."""
        identity = read_identity(self._task.identity) or Identity()
        op = Operation(key or f"call_{uuid4().hex}", tool.name, args, identity)
        config: RunnableConfig = {"configurable": {"tool_call_id": op.id}}
        supplied = {name: op if kind == "op" else config for name, kind in tool.hidden.items()}

        async def call() -> Any:
            if checked or isinstance(tool.target, Adapter):
                return await tool.start(args, supplied, config).result(tool.timeout)
            return await Call(tool.target, **args, **supplied).result(tool.timeout)

        value = drive(call())
        value = value.value if isinstance(value, Output) else value
        return to_text(value.data if isinstance(value, Encoded) else plain_data(value))

    def _outcome(self, status: str, reason: str | None = None, answer: str = "") -> Outcome:
        return Outcome(
            status=status,
            reason=reason,
            answer=answer,
            steps=len(self._sent),
            tokens=sum(self._sent) + self._received,
            peak_tokens=max(self._sent, default=0),
            questions=self._person.questions,
            needless_questions=self._person.needless,
        )


class BareLoop(Baseline):
    def __init__(self, agent: Agent, model: Any, task: EvalTask, most_steps: int) -> None:
        super().__init__(agent, model, task, most_steps)
        schemas = [tool.schema for tool in self.tools.values()]
        self.model = (self.chat.bind_tools(schemas) if schemas else self.chat).bind(**self.options)
        self.messages: list[BaseMessage] = []
        if self.instructions:
            self.messages.append(SystemMessage(self.instructions))

    def answer(self, message: str) -> str:
        self.messages.append(HumanMessage(message))
        while len(self._sent) < self.most_steps:
            try:
                reply = self.model.invoke(self.messages)
            except Exception as error:
                raise ModelFailed from error
            self.count(self.messages, reply)
            self.messages.append(reply)
            if not self._act_on(reply):
                return str(reply.text)
        raise OutOfCalls

    def _act_on(self, reply: AIMessage) -> bool:
        """Whether the loop goes on."""
        for call in reply.tool_calls:
            try:
                text = self._call(call)
            except Exception as error:
                text = f"Error: {describe_error(error)}"
            self.messages.append(ToolMessage(text, tool_call_id=call["id"], name=call["name"]))
        for broken in reply.invalid_tool_calls:
            text = "Error: the arguments are not JSON."
            self.messages.append(ToolMessage(text, tool_call_id=broken["id"]))
        return bool(reply.tool_calls or reply.invalid_tool_calls)

    def _call(self, call: ToolCall) -> str:
        return self.send(self.tools[call["name"]], call["args"], checked=False)


class RegistryLoop(BareLoop):
    def _act_on(self, reply: AIMessage) -> bool:
        if super()._act_on(reply):
            return True
        if not reply.text.strip() or "<tool_call>" in reply.text:
            self.messages.append(HumanMessage("Nothing was run. Call a tool, or give an answer."))
            return True
        return False

    def _call(self, call: ToolCall) -> str:
        if (tool := self.tools.get(call["name"])) is None:
            raise LookupError(f"There is no such tool. {suggest(call['name'], self.tools)}")
        args = tool.arguments.freeze(call["args"])
        for _ in range(0 if tool.writes else _READ_RETRIES):
            try:
                return self.send(tool, args, checked=True)
            except Exception as error:
                if not is_transient(error):
                    raise
        return self.send(tool, args, checked=True)


def _tokens(message: BaseMessage) -> int:
    calls = [[call["name"], call["args"]] for call in getattr(message, "tool_calls", ())]
    return count_tokens(message.text + (to_text(calls) if calls else ""))
