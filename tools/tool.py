"""A declared tool, and how its function is called."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from surefoot.core import Encoded, Limit, Operation, count_tokens, to_text

from .arguments import Arguments
from .calls import Call
from .retry import Service
from .returns import as_receipt, taking

Hook = Callable[[Operation], Any]
Config = Mapping[str, Any]  # LangChain's RunnableConfig. It is empty where nothing has made one.

# The HTTP writes that the running call of a tool may have made so far.
requests_sent: ContextVar[list[object] | None] = ContextVar("surefoot_requests", default=None)


@dataclass(frozen=True)
class Output:
    """A result, with what goes beside it."""

    value: Any
    artifact: Any = None  # for the caller; the model never sees it
    blocks: bool = False  # `value` is a list of LangChain content blocks, such as images
    noted: Mapping[str, Any] = field(default_factory=dict)  # the harness's own marks, such as trust


@dataclass(frozen=True)
class Described:
    """A function whose parameters are given as JSON Schema, with defaults for its declaration."""

    function: Callable[..., Any]
    schema: dict[str, Any]
    defaults: Mapping[str, Any]


class ToolError(Exception):
    """A wrapped tool returned an error as its result."""


class Adapter(ABC):
    """Another framework's tool, which has its own description and its own way to be called."""

    name: str
    description: str
    arguments: Arguments
    hidden: dict[str, str]

    @abstractmethod
    def __call__(self, **args: Any) -> Any:
        """Call it as its framework would."""

    @abstractmethod
    def start(
        self, args: dict[str, Any], values: dict[str, Any], config: Config, take: Callable[..., Any]
    ) -> Call:
        """Begin a call. `values` are `args` as parsed, and `take` makes data of an `Output`."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Tool:
    """What `read_tool` and `write_tool` return. Calling it calls the bare function, ungated."""

    name: str
    description: str
    target: Callable[..., Any]  # a function, or an Adapter
    arguments: Arguments
    hidden: Mapping[str, str]
    writes: bool
    service: Service
    timeout: float = 60
    cost: float = 0
    scopes: frozenset[str] = frozenset()
    approval: bool = False
    summary: Hook | None = None
    policy: Hook | None = None
    version: Hook | None = None
    verify: Hook | None = None
    sensitive: tuple[str, ...] | None = ()  # None turns provenance off
    untrusted: tuple[str, ...] | bool = ()
    trusted: frozenset[str] = frozenset()
    key: tuple[str, ...] | None = None
    repeatable: bool = False
    dedupes_for: float | None = None
    lookup: Hook | None = None
    settles_within: float | None = None
    limits: tuple[Limit, ...] = ()
    undo: "Tool | None" = None
    compensates: bool = False  # it is another tool's undo
    delegates: bool = False  # it runs a sub-agent, whose own calls are gated and journaled
    needs_store: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.target(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<{'write' if self.writes else 'read'} tool {self.name}>"

    @cached_property
    def built_in(self) -> bool:
        """Whether it is a coroutine of the harness, which the node awaits itself."""
        return "scene" in self.hidden.values()

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The tool's definition in OpenAI's format, as a model is offered it."""
        function = {"name": self.name, "description": self.description}
        return {"type": "function", "function": {**function, "parameters": self.arguments.offered}}

    @cached_property
    def tokens(self) -> int:
        """An estimate of the tokens that the definition takes up in a request."""
        return count_tokens(to_text(self.schema))

    def start(self, args: Mapping[str, Any], supplied: Mapping[str, Any], config: Config) -> Call:
        """Begin a call with frozen `args` and the values of its hidden parameters.

        By the time that it ends, a receipt is data and a read's result is `Encoded`. A read whose
        result has no JSON form raises NotData.
        """
        values = self.arguments.values(args)
        token = requests_sent.set([] if self.writes else None)  # the call copies this context
        try:
            if isinstance(self.target, Adapter):
                given = {**deepcopy(dict(args)), **supplied}
                return self.target.start(given, values, config, self._take)
            traced = _trace(self.name, args, config)
            call = Call(taking(self.target, self._take), **{**values, **supplied})
        finally:
            requests_sent.reset(token)
        if traced:
            call.future.add_done_callback(traced)
        return call

    def _take(self, result: Any) -> Any:
        if isinstance(result, Output):
            return replace(result, value=self._take(result.value))
        return as_receipt(result) if self.writes else Encoded.of(result)


def _trace(name: str, args: Mapping[str, Any], config: Config) -> Callable[..., None] | None:
    callbacks = config.get("callbacks")
    if not getattr(callbacks, "handlers", None):
        return None
    from .tracing import start_span  # it loads LangChain, as whoever set a tracer has done

    call_id = config["configurable"].get("tool_call_id")
    return start_span(name, dict(args), callbacks, call_id, _data_of)


def _data_of(result: Any) -> Any:
    value = result.value if isinstance(result, Output) else result
    return value.data if isinstance(value, Encoded) else value
