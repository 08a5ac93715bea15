"""`read_tool` and `write_tool`. A wrong declaration fails here, not in the middle of a refund."""

import inspect
import re
from collections.abc import Callable, Collection, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union, Unpack, overload

from surefoot.core import (
    DeclarationError,
    Duration,
    Limit,
    Operation,
    is_amount,
    refuse_options,
    to_seconds,
)

from .arguments import Arguments
from .limits import checked_limits
from .retry import Service
from .signatures import arguments_of, can_take, hidden_parameters, is_langchains, routine_of
from .tool import Adapter, Described, Hook, Tool
from .trusted import checked_trusted

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

Target = Union[Callable[..., Any], "BaseTool", Described]


class ReadOptions(TypedDict, total=False):
    name: str
    description: str
    use_when: str
    avoid_when: str
    summary: Hook | None
    policy: Hook | None
    approval: bool
    version: Hook | None
    verify: Hook | None
    timeout: Duration
    cost: float
    service: str | Service
    scopes: Collection[str]
    sensitive: Collection[str] | Literal[False]
    untrusted: Collection[str] | bool
    trusted: Collection[str]


class WriteOptions(ReadOptions, total=False):
    key: Collection[str] | None
    repeatable: bool
    dedupes_for: Duration | None
    lookup: Hook | None
    settles_within: Duration | None
    limits: Sequence[Limit]
    undo: Hook | Tool | None


_READ_OPTIONS = ReadOptions.__annotations__.keys()
_WRITE_OPTIONS = WriteOptions.__annotations__.keys()
_SUPPLIED = {"op", "scene", "ToolRuntime", "RunnableConfig"}
_SUPPLIED |= {"InjectedState", "InjectedStore", "InjectedToolCallId"}


@overload
def read_tool(target: Target, /, **options: Unpack[ReadOptions]) -> Tool: ...
@overload
def read_tool(**options: Unpack[ReadOptions]) -> Callable[[Target], Tool]: ...
def read_tool(target: Target | None = None, /, **options: Any) -> Tool | Callable[[Target], Tool]:
    """Declare a function or LangChain tool that changes nothing, and so is safe to retry."""
    for name in options.keys() & (_WRITE_OPTIONS - _READ_OPTIONS):
        raise DeclarationError(f"{name}= is for writes. Use @write_tool, or leave it out.")
    refuse_options("read_tool", options.keys() - _READ_OPTIONS, _READ_OPTIONS)
    return _decorate(target, options, writes=False)


@overload
def write_tool(target: Target, /, **options: Unpack[WriteOptions]) -> Tool: ...
@overload
def write_tool(**options: Unpack[WriteOptions]) -> Callable[[Target], Tool]: ...
def write_tool(target: Target | None = None, /, **options: Any) -> Tool | Callable[[Target], Tool]:
    """Declare a function or LangChain tool that changes the outside world.

    It raises Rejected for a definite "no", and NotSent when the request provably never left. Any
    other exception, or a timeout, means that the result is unknown. A person settles that, unless
    `lookup` finds the write by `op.id`, or the service honours that id for `dedupes_for` seconds.
    `key` names the arguments that make two calls the same action. See docs/reference.md.
    """
    refuse_options("write_tool", options.keys() - _WRITE_OPTIONS, _WRITE_OPTIONS)
    return _decorate(target, options, writes=True)


def _decorate(
    target: Target | None, options: dict[str, Any], *, writes: bool
) -> Tool | Callable[[Target], Tool]:
    if target is None:
        return partial(_declare, declared=options, writes=writes)
    return _declare(target, options, writes=writes)


def _declare(given: Target, declared: dict[str, Any], *, writes: bool) -> Tool:
    target = _adapted(given)
    if isinstance(target, Tool):
        raise DeclarationError(f"{target.name} is declared twice. Keep one decorator.")
    options = {name: value for name, value in declared.items() if value is not None}
    for option in options.keys() & {"name", "description", "use_when", "avoid_when", "service"}:
        if not isinstance(options[option], (str, Service) if option == "service" else str):
            raise DeclarationError(f"{option}= takes a string, not {options[option]!r}.")
    if isinstance(target, Described):
        options = {**target.defaults, **options}
    name, description, arguments, hidden = _describe(target, options.pop("name", None))
    sentences = [options.pop("description", description)]
    for option, label in (("use_when", "Use when"), ("avoid_when", "Do not use when")):
        if option in options:
            sentences.append(f"{label}: {options.pop(option)}")
    service = options.pop("service", name)
    undo = options.pop("undo", None)
    tool = Tool(
        name=name,
        description="\n".join(filter(None, sentences)),
        target=target.function if isinstance(target, Described) else target,
        arguments=arguments,
        hidden=hidden,
        writes=writes,
        service=service if isinstance(service, Service) else Service(service),
        **{
            key: _checked(f"{name}: {key}", key, value, arguments) for key, value in options.items()
        },
    )
    _check_together(tool)
    return replace(tool, undo=_compensation(tool, undo)) if undo is not None else tool


def _adapted(target: Any) -> Any:
    """`target`, behind its adapter if it is another framework's tool."""
    if not is_langchains(type(target), "BaseTool"):
        return target
    from .wrapped import LangChainTool

    return LangChainTool(target)


def _describe(target: Any, name: str | None) -> tuple[str, str, Arguments, dict[str, str]]:
    if isinstance(target, Adapter):
        name, description = name or target.name, target.description
        arguments, hidden = target.arguments, target.hidden
    elif isinstance(target, Described):
        name, description = str(name), ""
        arguments, hidden = Arguments(target.schema), hidden_parameters(target.function)
    elif inspect.isclass(target) or not callable(target):
        raise DeclarationError(
            f"{target!r} is not a function or a LangChain tool. Pass an instance of a tool's "
            "class, and options by keyword: name=..."
        )
    else:
        named: Any = target.func if isinstance(target, partial) else target
        name = name or getattr(named, "__name__", type(named).__name__)
        routine = routine_of(target)
        if inspect.isgeneratorfunction(routine) or inspect.isasyncgenfunction(routine):
            raise DeclarationError(f"{name} is a generator. A tool returns its result.")
        description, hidden = inspect.getdoc(named) or "", hidden_parameters(target)
        arguments = arguments_of(name, target)
    for parameter, kind in hidden.items():
        if kind.partition(".")[0] not in _SUPPLIED:
            raise DeclarationError(
                f"{name}: nothing supplies the injected parameter {parameter!r}. "
                "Take `op: Operation` and read op.identity, or close over the value."
            )
    if name != "<lambda>" and not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise DeclarationError(
            f"Providers refuse the tool name {name!r}. Pass name= with up to 64 letters, "
            "digits, underscores or hyphens."
        )
    return name, description, arguments, hidden


def check_hook(label: str, hook: Any, argument: str) -> Any:
    """Refuse a hook that could not be called with its one argument."""
    if isinstance(_adapted(hook), Tool | Adapter):
        raise DeclarationError(
            f"{label} is given the {argument}, not a tool's arguments. "
            f"Pass a function such as `lambda {argument}: {hook.name}(...)`."
        )
    if can_take(hook, 1) is False:
        raise DeclarationError(
            f"{label} must be a function of one argument, such as `lambda {argument}: ...`."
        )
    return hook


def _checked(label: str, option: str, value: Any, arguments: Arguments) -> Any:
    if option in ("summary", "policy", "version", "verify", "lookup"):
        return check_hook(f"{label}=", value, "op")
    if option in ("timeout", "dedupes_for", "settles_within"):
        return to_seconds(label, value)
    if option == "limits":
        return checked_limits(label, value, arguments)
    if option == "cost" and not is_amount(value):
        raise DeclarationError(f"{label}={value!r}: give US dollars for one call, zero or more.")
    if option in ("approval", "repeatable") and not isinstance(value, bool):
        raise DeclarationError(f"{label}= takes True or False. To decide by call, use policy=.")
    if option in ("cost", "approval", "repeatable"):
        return value
    if option == "trusted":
        return checked_trusted(label, value)
    if (option, value) == ("sensitive", False):
        return None
    if option == "untrusted" and isinstance(value, bool):
        return value
    if isinstance(value, str) or not isinstance(value, Collection):
        raise DeclarationError(f"{label}= takes a list of names, such as {option}=[{value!r}].")
    if not all(isinstance(name, str) for name in value):
        raise DeclarationError(f"{label}= takes names as strings, not {value!r}.")
    if option in ("key", "sensitive"):
        arguments.require_declared(label, value)
    if option == "scopes":
        return frozenset(value)
    # A set's order differs between processes, and a business key must not.
    return tuple(sorted(value) if isinstance(value, Set) else value)


def _check_together(tool: Tool) -> None:
    problems = {
        "timeout= must be more than zero.": tool.timeout == 0,
        "key= is empty. Name the arguments that identify the action.": tool.key == (),
        "settles_within= says when an empty lookup is proof, so it needs lookup=.": (
            tool.settles_within is not None and tool.lookup is None
        ),
        "repeatable=True makes every proposal new, so key= would do nothing. Keep one of them.": (
            tool.repeatable and tool.key is not None
        ),
    }
    for problem, present in problems.items():
        if present:
            raise DeclarationError(f"{tool.name}: {problem}")


def _compensation(tool: Tool, undo: Any) -> Tool:
    """The write that takes `tool` back. Its one argument names the operation."""
    if isinstance(undo, Tool) and not undo.writes:
        raise DeclarationError(f"{tool.name}: undo= changes things, so declare it with write_tool.")
    function = check_hook(f"{tool.name}: undo=", getattr(undo, "target", undo), "op")

    def take_back(operation: str, op: Operation) -> Any:
        return function(op)

    shell = write_tool(take_back, name=f"undo_{tool.name}"[:64], timeout=tool.timeout)
    declared = undo if isinstance(undo, Tool) else replace(shell, service=tool.service)
    return replace(
        declared,
        name=shell.name,
        target=shell.target,
        arguments=shell.arguments,
        hidden=shell.hidden,
        scopes=declared.scopes | tool.scopes,
        key=("operation",),
        sensitive=None,
        repeatable=False,
        compensates=True,
    )
