"""The two loops that people write before they have a harness. Their writes are real and ungated.

The bare loop calls whatever the model names, and shows it any error. The second adds a registry,
which checks arguments and retries reads, and a state machine, in which only an answer ends a run.
Neither has policies, a person to ask, a journal, checks or a window.
"""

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
from langchain_core.tools import BaseTool

from surefoot.core import (
    DeclarationError,
    Identity,
    Operation,
    count_tokens,
    describe_error,
    read_identity,
    suggest,
    to_text,
)
from surefoot.graph import Agent
from surefoot.nodes import built_in_tools, prepare
from surefoot.tools import Call, Output, Tool, drive, is_transient, plain_data, status_code

from .harnesses import ModelUnavailable, Outcome
from .tasks import EvalTask

_READ_RETRIES = 2
_MODEL_SECONDS = 300


class BareLoop:
    def __init__(self, agent: Agent, model: Any, task: EvalTask) -> None:
        harness, own = agent.harness, built_in_tools().values()
        self.tools = {n: t for n, t in harness.tools.items() if t not in own and not t.compensates}
        for tool in self.tools.values():
            if set(tool.hidden.values()) - {"op", "RunnableConfig"}:
                raise DeclarationError(f"{tool.name} needs the harness, so no loop can call it.")
        chat, options = prepare(model, timeout=_MODEL_SECONDS, echo_reasoning=True)
        schemas = [tool.schema for tool in self.tools.values()]
        self.model = chat.bind_tools(schemas).bind(**options) if schemas else chat
        self.identity = read_identity(task.identity) or Identity()
        self.messages: list[BaseMessage] = [HumanMessage(task.request)]
        if harness.instructions:
            self.messages.insert(0, SystemMessage(harness.instructions))
        self.sent: list[int] = []
        self.received = 0

    def run(self, most_steps: int) -> Outcome:
        while len(self.sent) < most_steps:
            try:
                reply = self._ask()
            except Exception as error:
                if status_code(error) in (400, 413):  # such as a history that no longer fits
                    return self._outcome("failed", describe_error(error))
                raise ModelUnavailable(describe_error(error)) from error
            if not self._act_on(reply):
                return self._outcome("answered", answer=reply.text)
        return self._outcome("budget_exhausted", "model_calls")

    def _ask(self) -> AIMessage:
        reply: AIMessage = self.model.invoke(self.messages)
        usage = reply.usage_metadata
        # As the harness estimates it, where the provider does not say.
        estimate = sum(_tokens(m) + 5 for m in self.messages)
        estimate += sum(tool.tokens for tool in self.tools.values())
        self.sent.append(usage["input_tokens"] if usage else estimate)
        self.received += usage["output_tokens"] if usage else _tokens(reply)
        self.messages.append(reply)
        return reply

    def _act_on(self, reply: AIMessage) -> bool:
        """Whether the loop goes on."""
        for call in reply.tool_calls:
            try:
                text = to_text(plain_data(self._call(call)))
            except Exception as error:
                text = f"Error: {describe_error(error)}"
            self.messages.append(ToolMessage(text, tool_call_id=call["id"], name=call["name"]))
        for broken in reply.invalid_tool_calls:
            text = "Error: the arguments are not JSON."
            self.messages.append(ToolMessage(text, tool_call_id=broken["id"]))
        return bool(reply.tool_calls or reply.invalid_tool_calls)

    def _call(self, call: ToolCall) -> Any:
        return drive(self._send(self.tools[call["name"]], call["args"], checked=False))

    async def _send(self, tool: Tool, args: dict[str, Any], *, checked: bool) -> Any:
        """With no journal, each call is a new operation, and so has a new idempotency key."""
        op = Operation(f"call_{uuid4().hex}", tool.name, args, self.identity)
        config: RunnableConfig = {"configurable": {"tool_call_id": op.id}}
        supplied = {name: op if kind == "op" else config for name, kind in tool.hidden.items()}
        if checked or isinstance(tool.target, BaseTool):
            started = tool.start(args, supplied, config)
        else:
            started = Call(tool.target, **args, **supplied)
        value = await started.result(tool.timeout)
        return value.value if isinstance(value, Output) else value

    def _outcome(self, status: str, reason: str | None = None, answer: str = "") -> Outcome:
        return Outcome(
            status=status,
            reason=reason,
            answer=answer,
            steps=len(self.sent),
            tokens=sum(self.sent) + self.received,
            peak_tokens=max(self.sent, default=0),
        )


class RegistryLoop(BareLoop):
    def _act_on(self, reply: AIMessage) -> bool:
        if super()._act_on(reply):
            return True
        if not reply.text.strip() or "<tool_call>" in reply.text:
            self.messages.append(HumanMessage("Nothing was run. Call a tool, or give an answer."))
            return True
        return False

    def _call(self, call: ToolCall) -> Any:
        if (tool := self.tools.get(call["name"])) is None:
            raise LookupError(f"There is no such tool. {suggest(call['name'], self.tools)}")
        args = tool.arguments.freeze(call["args"])
        for _ in range(0 if tool.writes else _READ_RETRIES):
            try:
                return drive(self._send(tool, args, checked=True))
            except Exception as error:
                if not is_transient(error):
                    raise
        return drive(self._send(tool, args, checked=True))


def _tokens(message: BaseMessage) -> int:
    calls = [[call["name"], call["args"]] for call in getattr(message, "tool_calls", ())]
    return count_tokens(message.text + (to_text(calls) if calls else ""))


BASELINES = {"bare": BareLoop, "registry": RegistryLoop}
