"""`GuardMiddleware`: LangChain's hooks, and the tools that it brings."""

from collections.abc import Awaitable, Callable
from operator import add
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain.agents.middleware.types import OmitFromSchema
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.channels import UntrackedValue
from langgraph.types import Command

from surefoot.context import mark
from surefoot.core import DeclarationError, InputError
from surefoot.tools import Tool, drive
from surefoot.writes import Guard

from .calls import begin_request, run_call
from .conversation import SEEN
from .requests import REQUEST, UNDER_WAY, Note, shared_with_sub_agents
from .transcripts import Transcripts

Reply = ToolMessage | Command[Any]
Response = ModelResponse[Any] | ExtendedModelResponse[Any]
_ENDED_HERE = "surefoot_ended_here"


def _latest(old: bool, new: bool) -> bool:
    """Without a reducer, LangGraph would refuse a value from each of two guards in one step."""
    return new


class GuardState(AgentState[Any]):
    # It outlasts a summary of the messages, and goes back with the checkpoint as they do.
    surefoot_seen: NotRequired[Annotated[list[str], OmitFromSchema(), add]]
    surefoot_request: NotRequired[Annotated[Note, OmitFromSchema()]]
    surefoot_under_way: NotRequired[Annotated[bool, OmitFromSchema(), _latest]]
    # It is never saved, so only the invocation that set it can see it.
    surefoot_ended_here: NotRequired[Annotated[bool, UntrackedValue, OmitFromSchema()]]


class GuardedTool(BaseTool):
    """The guarding happens here, so it holds whatever the order of the agent's middleware."""

    guard: Guard
    transcripts: Transcripts
    request: Any = None  # on the copy that is made for one call

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> ToolMessage:
        return drive(self.ainvoke(input, config))

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **_: Any
    ) -> ToolMessage:
        if self.request is None or config is None:
            self._run()
        # The agent adds what an unguarded tool of this name would be injected with.
        meant = {*self.request.tool_call["args"], *self.args}
        call = input | {"args": {k: value for k, value in input["args"].items() if k in meant}}
        setup, state = self.guard.setup, self.request.state
        return await run_call(setup, self.transcripts, call, state, config or {})

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        raise InputError(f"{self.name} runs only through its GuardMiddleware, or guard.call().")


class GuardMiddleware(AgentMiddleware[GuardState, Any, Any]):
    """Adds a guard's tools to a LangChain agent, beside its other tools and middleware.

    A question is an interrupt of that agent, so give the agent a checkpointer. The run's `context`
    supplies the identity, if it has the fields of an `Identity`.
    """

    state_schema = GuardState

    def __init__(self, guard: Guard) -> None:
        if not isinstance(guard, Guard):
            raise DeclarationError("GuardMiddleware takes a guard: GuardMiddleware(Guard(tools)).")
        self.guard, self._transcripts = guard, Transcripts(guard.setup.tools)
        self._own = {name: self._offered(tool) for name, tool in guard.setup.tools.items()}
        self.tools = list(self._own.values())

    def _offered(self, tool: Tool) -> GuardedTool:
        schema = tool.schema["function"]["parameters"]
        return GuardedTool(
            name=tool.name,
            description=tool.description,
            args_schema=schema,
            return_direct=getattr(tool.target, "return_direct", False),
            guard=self.guard,
            transcripts=self._transcripts,
        )

    def before_agent(self, state: GuardState, runtime: Any) -> dict[str, Any] | None:
        """Record the user's request. LangChain calls this as each run starts."""
        return drive(self.abefore_agent(state, runtime))

    async def abefore_agent(self, state: GuardState, runtime: Any) -> dict[str, Any] | None:
        """`before_agent`, for async code."""
        note = await begin_request(self.guard.setup, state)
        return {REQUEST: note, UNDER_WAY: True} if note else None

    def after_agent(self, state: GuardState, runtime: Any) -> dict[str, Any] | None:
        """End the user's request. LangChain calls this as each run ends."""
        return {UNDER_WAY: False, _ENDED_HERE: True} if state.get(UNDER_WAY) else None

    async def aafter_agent(self, state: GuardState, runtime: Any) -> dict[str, Any] | None:
        """`after_agent`, for async code."""
        return self.after_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        """Take the request up again, if other middleware has sent its run back from the end."""
        return _taken_up(request, handler(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Response:
        """`wrap_model_call`, for async code."""
        return _taken_up(request, await handler(request))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]
    ) -> Reply:
        """Send a call of a guarded tool through the guard, and pass any other call on."""
        with shared_with_sub_agents(self.guard.setup, request.state):
            return _noted(handler(self._with_state(request)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        """`wrap_tool_call`, for async code."""
        with shared_with_sub_agents(self.guard.setup, request.state):
            return _noted(await handler(self._with_state(request)))

    def _with_state(self, request: ToolCallRequest) -> ToolCallRequest:
        """This also replaces an unguarded tool of the same name, which the agent would prefer."""
        if (own := self._own.get(request.tool_call["name"])) is None:
            return request
        return request.override(tool=own.model_copy(update={"request": request}))


def _taken_up(request: ModelRequest[Any], response: ModelResponse[Any]) -> Response:
    if request.state.get(_ENDED_HERE) and not request.state.get(UNDER_WAY):
        return ExtendedModelResponse(response, Command(update={UNDER_WAY: True}))
    return response


def _noted(reply: Reply) -> Reply:
    if isinstance(reply, ToolMessage) and (write := mark(reply).get("op")):
        return Command(update={"messages": [reply], SEEN: [write]})
    return reply
