"""A recorded thread: one line of `surefoot export --threads`, or a plain OpenAI conversation."""

from typing import Annotated, Any, Literal, Self

from jsonschema import SchemaError
from jsonschema.validators import validator_for
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    model_validator,
)

from surefoot.core import OperationState, from_text, shorten

from .foreign import call_marker, usable_names

Content = str | list[str | dict[str, Any]]


def _or(default: Any) -> BeforeValidator:
    """Providers and their SDKs write null for a field that is not in use."""
    return BeforeValidator(lambda value: default if value is None else value)


def _a_schema(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        draft: Any = validator_for(schema)
        draft.check_schema(schema, format_checker=None)  # which would read patterns as Python's
    except SchemaError as error:
        raise ValueError(f"this is not a JSON Schema: {shorten(error.message, 200)}") from None
    return schema


def _refuse_calls_in(value: Any) -> None:
    """Read as text, or not at all, they would replay as a conversation with nothing called."""
    if marker := call_marker(value):
        raise ValueError(
            f"calls given as {shorten(marker, 40)!r} cannot be read. Convert them to OpenAI's chat "
            'format: "tool_calls" on an assistant message, and a "tool" message for each result'
        )


ToolName = Annotated[str, Field(min_length=1)]


class Function(BaseModel):
    name: ToolName
    arguments: Annotated[str | dict[str, Any], _or("")] = ""

    @model_validator(mode="before")
    @classmethod
    def _no_arguments_elsewhere(cls, given: Any) -> Any:
        if isinstance(given, dict) and not given.get("arguments"):
            for name in filter(given.get, ("args", "input", "parameters")):
                raise ValueError(f'give the arguments as "arguments", not as "{name}"')
        return given

    @property
    def args(self) -> dict[str, Any] | None:
        """None if the model did not write one JSON object."""
        given = self.arguments
        parsed = from_text(given.strip() or "{}") if isinstance(given, str) else given
        return parsed if isinstance(parsed, dict) else None


class ToolCall(BaseModel, coerce_numbers_to_str=True):
    id: str | None = None
    function: Function


class Request(BaseModel):
    identity: dict[str, Any] | None = None
    inputs: dict[str, Any] | None = None
    scope: dict[str, dict[str, Any]] | None = None
    undoes: str | None = None


class Noted(BaseModel):
    """What the harness noted on a message."""

    id: str | None = None
    model: str | None = None
    note: str | None = None  # set on the harness's own words
    fix: list[str] = []  # on a gap: the writes that the checks named
    only: bool = False  # and whether every one of them named its own
    call: str | None = None  # on the news of a call that had waited: its id
    outcome: str = "ok"
    trust: str = "harness"
    op: str | None = None
    value: list[Any] = []  # the tool's own result, if the content has words added
    request: Request | None = None


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[Content, _or("")] = ""
    tool_calls: Annotated[list[ToolCall], _or([])] = []
    tool_call_id: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    surefoot: Noted = Noted()

    @model_validator(mode="before")
    @classmethod
    def _nothing_in_other_forms(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "surefoot" in given or given.get("role") == "tool":
            return given
        if not given.get("tool_calls") or given.get("role") in ("system", "developer", "user"):
            _refuse_calls_in(given)
        if not given.get("content"):
            for name in filter(given.get, ("parts", "text")):
                raise ValueError(f'give the text as "content", not as "{name}"')
        return given

    @property
    def text(self) -> str:
        blocks = [self.content] if isinstance(self.content, str) else self.content
        return "".join(b if isinstance(b, str) else str(b.get("text", "")) for b in blocks)


class Question(BaseModel):
    kind: str
    subject: str
    reason: str = ""
    answer: dict[str, Any] = {}


class Write(BaseModel):
    tool: str
    state: OperationState = OperationState.DONE


class Definition(BaseModel):
    name: ToolName
    description: Annotated[str, _or("")] = ""
    parameters: Annotated[dict[str, Any], AfterValidator(_a_schema)] | None = None


class OfferedTool(BaseModel):
    function: Definition


class Usage(BaseModel, allow_inf_nan=False):
    input_tokens: int = 0
    output_tokens: int = 0
    peak_tokens: int = 0
    model_cost: float = 0
    estimated_calls: int = 0
    unpriced_calls: int = 0


class Recording(BaseModel, coerce_numbers_to_str=True):
    """A past conversation to replay. Only `messages` is needed, and unknown fields are ignored."""

    thread_id: str = Field(default="", validation_alias=AliasChoices("thread_id", "id"))
    messages: list[Message] = Field(validation_alias=AliasChoices("messages", "traj"))
    tools: Annotated[list[OfferedTool], _or([])] = []
    model: str | None = None
    agent: Any = None  # its name, in an export
    parent_id: str | None = None
    usage: Annotated[Usage, _or({})] = Usage()
    operations: list[Write] = []
    questions: list[Question] = []

    @model_validator(mode="before")
    @classmethod
    def _no_calls_beside_the_messages(cls, given: Any) -> Any:
        """A log of requests keeps the last reply apart from them."""
        if isinstance(given, dict):
            _refuse_calls_in([given.get(name) for name in ("choices", "response", "output")])
        return given

    @model_validator(mode="after")
    def _with_usable_names(self) -> Self:
        named: list[Function | Definition] = [tool.function for tool in self.tools]
        named += [call.function for message in self.messages for call in message.tool_calls]
        usable = usable_names(each.name for each in named)
        for each in named:
            each.name = usable[each.name]
        return self

    @model_validator(mode="after")
    def _results_follow_their_calls(self) -> Self:
        waiting: list[str | None] = []
        for number, message in enumerate(self.messages, start=1):
            if message.tool_calls:
                waiting = [call.id for call in message.tool_calls]
            elif message.role == "tool" and message.tool_call_id not in waiting:
                raise ValueError(f"message {number} is the result of a call that was not made")
        return self

    @property
    def is_plain(self) -> bool:
        """Whether it comes from outside Surefoot, and so has no verdicts, identity or usage."""
        return not any(message.surefoot.id for message in self.messages)

    @property
    def model_name(self) -> str | None:
        """The model that gave the replies, or None if that was not recorded."""
        return self.model or next(filter(None, (m.surefoot.model for m in self.messages)), None)
