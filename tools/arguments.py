"""A tool's parameters: the schema that the model sees, and strict reading of what it sends."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel, RootModel, ValidationError, create_model
from pydantic_core import to_jsonable_python

from surefoot.core import MAX_NESTING, from_text, leaves, shorten, suggest, too_deep


class BadArguments(Exception):
    """The message tells the model, or the person who edited them, what to correct."""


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
    def of_tool(cls, tool: BaseTool, hidden: Mapping[str, str]) -> "Arguments":
        if isinstance(tool.args_schema, dict):
            return cls(tool.args_schema)
        if tool.args_schema is None and hasattr(tool, "func"):  # it takes one string
            return cls({"type": "object", "properties": tool.args, "required": list(tool.args)})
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
                _make_steady(parsed, frozen)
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
            # As JSON, in which a strict model too takes a date as a string.
            return self._model.model_validate_json(json.dumps(args, default=to_jsonable_python))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise BadArguments(shorten("; ".join(problems), 500)) from None
        except Exception as error:  # from the tool's own validator
            raise BadArguments(shorten(str(error), 500)) from None

    def values(self, frozen: Mapping[str, Any]) -> dict[str, Any]:
        """Fresh keyword arguments for the tool's function."""
        if self._model is None:
            return _copy(frozen)
        parsed = self._parse(frozen)
        fields = type(parsed).model_fields
        return {field.alias or name: getattr(parsed, name) for name, field in fields.items()}

    def plain(self, frozen: Mapping[str, Any]) -> dict[str, Any]:
        """A fresh `op.args`: dicts and lists, with dates and decimals as Python values."""
        if self._model:
            with suppress(BadArguments):  # stored under an earlier signature
                return self._parse(frozen).model_dump(by_alias=True, warnings=False)
        return _copy(frozen)


def _make_steady(value: Any, dumped: Any) -> None:
    """Make one call dump alike in every process, since an operation's id comes from the dump.

    So sets are sorted, and a default that is made afresh, such as the time, is left out.
    """
    pairs: Any = ()
    if isinstance(value, RootModel):
        pairs = [(value.root, dumped)]
    elif isinstance(value, BaseModel) and isinstance(dumped, dict):
        for name, field in type(value).model_fields.items():
            key = field.serialization_alias or name
            if field.default_factory and name not in value.model_fields_set and dumped.get(key):
                del dumped[key]
            _make_steady(getattr(value, name), dumped.get(key))
    elif isinstance(value, set | frozenset) and isinstance(dumped, list):
        dumped.sort(key=json.dumps)
    elif isinstance(value, list | tuple) and isinstance(dumped, list):
        pairs = zip(value, dumped, strict=False)
    elif isinstance(value, dict) and isinstance(dumped, dict):
        pairs = zip(value.values(), dumped.values(), strict=False)
    for pair in pairs:
        _make_steady(*pair)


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

    validator = validator_for(schema)
    validator.check_schema(schema)
    # An empty registry, so that a $ref in a server's schema is never fetched.
    return validator(schema, registry=Registry())
