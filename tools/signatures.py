"""Reading a function's signature: which parameters the model fills in, and which the harness."""

import inspect
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, Field, create_model

from surefoot.core import DeclarationError, Operation

from .arguments import Arguments

_EMPTY = inspect.Parameter.empty


class Scene:
    """The base of the harness's own run object. Built-in tools ask for it by annotation."""


def is_langchains(kind: type, name: str) -> bool:
    """Whether `kind` derives from LangChain's class of this name, which is not imported to tell."""
    return any(
        base.__name__ == name and base.__module__.startswith("langchain_core.")
        for base in kind.__mro__
    )


def can_take(function: Any, count: int) -> bool | None:
    """Whether it can be called with so many arguments. None for a builtin that has no signature."""
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError) as error:
        return None if isinstance(error, ValueError) else False
    return True


def routine_of(function: Callable[..., Any]) -> Callable[..., Any]:
    """The `def` behind a partial, a decorator or a callable object."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def _resolve(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """One annotation at a time, since the others may name what only a type checker imports."""
    if parameter.annotation is _EMPTY:
        return _EMPTY
    names = {"Operation": Operation, **getattr(routine_of(function), "__globals__", {})}
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    return get_type_hints(holder, names, include_extras=True)["hint"]


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    # What a partial has bound, a client or a key perhaps, is not the model's to see or replace.
    inner = inspect.unwrap(function)
    bound = inner.keywords if isinstance(inner, partial) else {}
    return [p for name, p in inspect.signature(function).parameters.items() if name not in bound]


def _hidden_kind(name: str, annotation: Any) -> str | None:
    """What the harness supplies for a parameter that the model must not see."""
    if annotation is Operation or (name == "op" and annotation is _EMPTY):
        return "op"
    if isinstance(annotation, type) and issubclass(annotation, Scene):
        return "scene"
    kind = getattr(get_origin(annotation) or annotation, "__name__", "")
    if kind in ("ToolRuntime", "RunnableConfig"):
        return kind
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        if inner := _hidden_kind("", parts[0]):
            return inner
        for marker in parts[1:]:
            marker_type = marker if isinstance(marker, type) else type(marker)
            if is_langchains(marker_type, "InjectedToolArg"):
                field = getattr(marker, "field", None)
                return marker_type.__name__ + (f".{field}" if field else "")
    if len(parts) == 2 and type(None) in parts:  # optional
        return _hidden_kind("", parts[0]) or _hidden_kind("", parts[1])
    return None


def hidden_parameters(function: Callable[..., Any]) -> dict[str, str]:
    hidden = {}
    for parameter in _parameters(function):
        try:
            kind = _hidden_kind(parameter.name, _resolve(function, parameter))
        except NameError:
            continue  # `arguments_of` reports it, if the model has to fill it in
        if kind:
            hidden[parameter.name] = kind
    return hidden


def arguments_of(name: str, function: Callable[..., Any]) -> Arguments:
    """The parameters that the model fills in."""
    hidden = hidden_parameters(function)
    shown = {f"field_{n}": p for n, p in enumerate(_parameters(function)) if p.name not in hidden}
    fields: dict[str, Any] = {key: _field(name, function, each) for key, each in shown.items()}
    try:
        model: type[BaseModel] = create_model(name, **fields)
        model.model_json_schema()
    except Exception as error:
        raise DeclarationError(
            f"The parameters of {name} have no JSON form: {str(error).partition('. ')[0]}. Use "
            "types that pydantic knows, and bind a client with functools.partial or a closure."
        ) from error
    return Arguments(model, {key: each.name for key, each in shown.items()})


def _field(name: str, function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise DeclarationError(
            f"{name} takes `{parameter}`, which a model cannot fill in. "
            "Give the tool plain, named parameters."
        )
    if parameter.name in ("self", "cls") and parameter.annotation is _EMPTY:
        raise DeclarationError(
            f"{name} is a method without its object. Leave the class undecorated, and declare "
            f"the bound method: read_tool(client.{name}) or write_tool(client.{name})."
        )
    try:
        hint = _resolve(function, parameter)
    except NameError as error:
        raise DeclarationError(
            f"{name}: the annotation of {parameter.name!r} cannot be resolved: {error}. "
            "Define or import that name at the top level of the module."
        ) from error
    # As in LangChain, a bare string in Annotated describes the parameter.
    notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
    described = [Field(description=note) for note in notes if isinstance(note, str)]
    # An alias, since names such as `schema` or `_id` cannot be pydantic fields.
    hint = Annotated[Any if hint is _EMPTY else hint, *described, Field(alias=parameter.name)]
    return hint, ... if parameter.default is _EMPTY else parameter.default
