"""LangChain's `create_agent` as a baseline, with the retries and call limits of its documentation.

Each tool call's id is its idempotency key, so the middleware's own retries duplicate nothing at a
service that dedupes.
"""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent, middleware
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool, create_schema_from_function
from langgraph.checkpoint.memory import InMemorySaver

from surefoot.core import FakeClock
from surefoot.graph import Agent
from surefoot.tools import Tool

from .baselines import Baseline, ModelFailed, OutOfCalls
from .tasks import EvalTask

_TOOL_CALLS_A_STEP = 10  # as in the default Budget
# Not by ToolRuntime, which LangChain leaves out when a tool's schema has no field.
_call_id: ContextVar[str] = ContextVar("tool_call_id")


@middleware.wrap_tool_call
def _with_call_id(request: Any, handler: Callable[[Any], Any]) -> Any:
    _call_id.set(request.tool_call["id"])
    return handler(request)


class LangChainAgent(Baseline):
    def __init__(self, agent: Agent, model: Any, task: EvalTask, most_steps: int) -> None:
        super().__init__(agent, model, task, most_steps)
        self._thread_id = uuid4().hex
        delay = 0 if isinstance(agent.harness.clock, FakeClock) else 1

        @middleware.wrap_model_call
        def counted(request: Any, handler: Callable[[Any], Any]) -> Any:
            try:
                response = handler(request.override(model_settings=self.options))
            except Exception as error:
                raise ModelFailed from error
            prompt = [request.system_message] if request.system_message else []
            self.count([*prompt, *request.messages], response.result[0])
            return response

        layers: list[Any] = [
            middleware.ModelCallLimitMiddleware(thread_limit=most_steps, exit_behavior="error"),
            middleware.ToolCallLimitMiddleware(thread_limit=most_steps * _TOOL_CALLS_A_STEP),
            counted,
            _with_call_id,
            middleware.ModelRetryMiddleware(initial_delay=delay, on_failure="error"),
            middleware.ToolRetryMiddleware(initial_delay=delay),
        ]
        self._graph = create_agent(
            self.chat,
            [self._as_langchain_tool(tool) for tool in self.tools.values()],
            system_prompt=self.instructions or None,
            middleware=layers,
            checkpointer=InMemorySaver(),
        )

    def answer(self, message: str) -> str:
        request: Any = {"messages": [("user", message)]}
        try:
            out = self._graph.invoke(request, {"configurable": {"thread_id": self._thread_id}})
        except ModelCallLimitExceededError:
            raise OutOfCalls from None
        last: AIMessage = out["messages"][-1]
        return last.text

    def _as_langchain_tool(self, tool: Tool) -> StructuredTool:
        # LangChain reads a plain function's arguments by its own rules, as it would for a user.
        # An MCP tool is a function too, but only its schema names its arguments.
        is_plain = inspect.isfunction(tool.target) and tool.arguments.typed
        schema: Any = tool.arguments.schema
        if is_plain:
            hidden = list(tool.hidden)
            schema = create_schema_from_function(tool.name, tool.target, filter_args=hidden)

        def call(**args: Any) -> str:
            key = f"{self._thread_id}-{_call_id.get()}"
            return self.send(tool, args, key, checked=not is_plain)

        return StructuredTool(
            name=tool.name, description=tool.description, args_schema=schema, func=call
        )
