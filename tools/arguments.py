"""A tool's parameters: the schema that the model sees, and strict reading of what it sends."""

import inspect
import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from langchain_core.tools import BaseTool, InjectedToolArg
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, Field, ValidationError, create_model

from surefoot.core import (
    MAX_NESTING,
    DeclarationError,
    Operation,
    from_text,
    leaves,
    shorten,
    suggest,
    too_deep,
)


class BadArguments(Exception):
    """The message tells the model, or the person who edited them, what to correct."""


class Scene:
    """The base of the harness's own run object. Built-in tools ask for it by annotation."""


def _hidden_kind(name: str, annotation: Any) -> str | None:
    """What the harness supplies for a parameter that the model must not see."""
    if annotation is Operation or (name == "op" and annotation is inspect.Parameter.empty):
        return "op"
    if isinstance(annotation, type) and issubclass(annotation, Scene):
        return "scene"
    kind = getattr(get_origin(annotation) or annotation, "__name__", "")
    if kind in ("ToolRuntime", "RunnableConfig"):
        return kind
    if get_origin(annotation) is Annotated:
        for marker in get_args(annotation)[1:]:
            marker_type = marker if isinstance(marker, type) else type(marker)
            if issubclass(marker_type, InjectedToolArg):
                field = getattr(marker, "field", None)
                return marker_type.__name__ + (f".{field}" if field else "")
    kinds = (_hidden_kind("", part) for part in get_args(annotation))
    return "op" if type(None) in get_args(annotation) and "op" in kinds else None


def _annotations(function: Callable[..., Any]) -> dict[str, tuple[Any, inspect.Parameter]]:
    target = getattr(function, "func", function)  # through functools.partial
    try:
        routine = target if inspect.isroutine(target) else type(target).__call__
        hints = get_type_hints(routine, localns={"Operation": Operation}, include_extras=True)
    except NameError as error:
        raise DeclarationError(
            f"An annotation of {function!r} cannot be resolved: {error}. "
            "Import that name at the top level of the module."
        ) from error
    parameters = inspect.signature(function).parameters
    return {name: (hints.get(name, p.empty), p) for name, p in parameters.items()}


def hidden_parameters(function: Callable[..., Any] | None) -> dict[str, str]:
    annotations = _annotations(function) if function else {}
    kinds = {name: _hidden_kind(name, hint) for name, (hint, _) in annotations.items()}
    return {name: kind for name, kind in kinds.items() if kind}


class Arguments:
    def __init__(self, schema: type[BaseModel] | dict[str, Any]) -> None:
        self._model = None if isinstance(schema, dict) else schema
        described = schema if isinstance(schema, dict) else schema.model_json_schema()
        function = convert_to_openai_tool({**described, "title": "tool"})["function"]
        self.schema: dict[str, Any] = {"type": "object", "properties": {}}
        self.schema |= function.get("parameters", {})
        self.names = list(self.schema["properties"])
        self._open = bool(described.get("additionalProperties"))
        self._validator = _json_validator(schema) if isinstance(schema, dict) else None

    @classmethod
    def of_function(cls, name: str, function: Callable[..., Any]) -> "Arguments":
        fields: dict[str, Any] = {}
        for parameter, (hint, declared) in _annotations(function).items():
            if declared.kind not in (declared.POSITIONAL_OR_KEYWORD, declared.KEYWORD_ONLY):
                raise DeclarationError(
                    f"{name} takes `{declared}`, which a model cannot fill in. "
                    "Give the tool plain, named parameters."
                )
            if not _hidden_kind(parameter, hint):
                default = ... if declared.default is declared.empty else declared.default
                # An alias, since names such as `schema` or `_id` cannot be pydantic fields.
                hint = Annotated[Any if hint is declared.empty else hint, Field(alias=parameter)]
                fields[f"field_{len(fields)}"] = (hint, default)
        try:
            return cls(create_model(name, **fields))
        except Exception as error:
            raise DeclarationError(
                f"The parameters of {name} have no JSON form: {error} Use types that pydantic "
                "knows, and annotate the operation as `op: Operation`."
            ) from error

    @classmethod
    def of_tool(cls, tool: BaseTool, hidden: Mapping[str, str]) -> "Arguments":
        if isinstance(tool.args_schema, dict):
            return cls(tool.args_schema)
        schema: Any = tool.get_input_schema()
        if not issubclass(schema, BaseModel):
            return cls(schema.schema())
        shown = tool.tool_call_schema.model_fields.keys() - hidden.keys()  # type: ignore[union-attr]
        if shown != schema.model_fields.keys():
            fields = {n: (f.annotation, f) for n, f in schema.model_fields.items() if n in shown}
            schema = create_model(tool.name, **fields)  # type: ignore[call-overload]
        return cls(schema)

    def freeze(self, raw: Any) -> dict[str, Any]:
        """The JSON form that is judged, stored and sent: typed, with defaults filled in."""
        if not isinstance(raw, Mapping) or too_deep(raw):
            raise BadArguments(f"they must be an object, at most {MAX_NESTING} levels deep")
        if not self._open:
            for name in raw.keys() - self.names:
                raise BadArguments(f"there is no argument {name!r}. {suggest(name, self.names)}")
        given = {name: self._unquoted(name, value) for name, value in raw.items()}
        if self._validator:
            if problem := next(self._validator.iter_errors(given), None):
                raise BadArguments(shorten(f"{problem.json_path}: {problem.message}", 500))
            return _finite(given)
        parsed = self._parse(given)
        _finite(parsed.model_dump(warnings=False))
        frozen = parsed.model_dump(mode="json", by_alias=True, warnings=False)
        with suppress(BadArguments):
            if frozen == given or self._parse(frozen) == parsed:
                return frozen
        # A validator that converts (dollars to cents, say) must not run twice.
        return given

    def _unquoted(self, name: str, value: Any) -> Any:
        """Some providers send a nested object as a JSON string."""
        if not isinstance(value, str):
            return value
        field = self.schema["properties"].get(name) or {}
        types = {str(option.get("type")) for option in field.get("anyOf", [field])}
        return from_text(value) if types & {"object", "array"} and "string" not in types else value

    def _parse(self, args: Mapping[str, Any]) -> BaseModel:
        assert self._model
        try:
            return self._model.model_validate(args)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise BadArguments(shorten("; ".join(problems), 500)) from None
        except Exception as error:  # from the tool's own validator
            raise BadArguments(shorten(str(error), 500)) from None

    def values(self, frozen: Mapping[str, Any]) -> dict[str, Any]:
        """Fresh keyword arguments for the tool's function."""
        parsed = self._parse(_copy(frozen))
        fields = type(parsed).model_fields
        return {field.alias or name: getattr(parsed, name) for name, field in fields.items()}

    def plain(self, frozen: Mapping[str, Any]) -> dict[str, Any]:
        """A fresh `op.args`: dicts and lists, with dates and decimals as Python values."""
        if self._model:
            with suppress(BadArguments):  # stored under an earlier signature
                return self._parse(_copy(frozen)).model_dump(by_alias=True, warnings=False)
        return _copy(frozen)


def _copy(frozen: Mapping[str, Any]) -> dict[str, Any]:
    nested = any(isinstance(value, dict | list) for value in frozen.values())
    return json.loads(json.dumps(frozen)) if nested else dict(frozen)


def _finite(args: dict[str, Any]) -> dict[str, Any]:
    # NaN is neither above nor below any limit, so it would slip through a policy.
    for _, value in leaves(args):
        if isinstance(value, float) and not math.isfinite(value):
            raise BadArguments(f"{value} is not a finite number")
    return args


def _json_validator(schema: dict[str, Any]) -> Any:
    from jsonschema.validators import validator_for
    from referencing import Registry

    # An empty registry, so that a $ref in a server's schema is never fetched.
    return validator_for(schema)(schema, registry=Registry())
