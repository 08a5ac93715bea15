"""Tool schemas in the part of JSON Schema that Gemini's client keeps. The gate checks the whole."""

from typing import Any, Literal

from langchain_core.utils.json_schema import dereference_refs

from surefoot.core import to_text

Schema = dict[str, Any]
# The client reads a field, the items of a field, and whatever lies deeper, each in its own way.
Place = Literal["root", "field", "item", "deeper"]

_TYPES = {bool: "boolean", int: "integer", float: "number"}
_IMPLIED = {"properties": "object", "items": "array", "prefixItems": "array"}
_NARROW = ("integer", "boolean", None)
_DATA = ("default", "examples")
_NULL = {"type": "null"}


def simplified(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool["function"]
    parameters = dereference_refs(_with_only_real_refs(function["parameters"]))
    parameters.pop("$defs", None)
    return {**tool, "function": {**function, "parameters": _simplified(parameters, "root")}}


def _with_only_real_refs(schema: Any) -> Any:
    """LangChain takes every "$ref" for a reference, even a field's name or a part of an example."""
    if isinstance(schema, list):
        return list(map(_with_only_real_refs, schema))
    if not isinstance(schema, dict):
        return schema
    rest = {
        key: None if key in _DATA and '"$ref"' in to_text([value]) else _with_only_real_refs(value)
        for key, value in schema.items()
        if key != "properties"
    }
    if not isinstance(fields := schema.get("properties"), dict):
        return rest
    rest["properties"] = {n: _with_only_real_refs(v) for n, v in fields.items() if n != "$ref"}
    if "$ref" not in fields:
        return rest
    rest["required"] = [name for name in schema.get("required", ()) if name != "$ref"]
    return _saying(rest, f'It also has the field "$ref": {to_text(fields["$ref"])}.')


def _simplified(schema: Any, place: Place) -> Schema:
    schema, alternatives = _alternatives(_flattened(schema))
    is_nullable = _NULL in alternatives
    alternatives = [each for each in alternatives if each != _NULL]
    if len(alternatives) > 1 and place in ("field", "deeper") and "properties" not in schema:
        first, *others = (_simplified(each, "deeper") for each in alternatives)
        first = _or_null(first, "deeper") if is_nullable else first
        return {**_notes(schema), "anyOf": [first, *others]}
    schema = _of_one_type(_merged(schema, _standing_for(alternatives)), place)
    return _or_null(schema, place) if is_nullable else schema


def _of_one_type(schema: Schema, place: Place) -> Schema:
    if kind := schema.get("type") or next((_IMPLIED[k] for k in _IMPLIED if k in schema), None):
        schema = _of_type(schema, kind)
    if kind == "array":
        rest = schema.get("items", False)  # a list, in the drafts before `prefixItems`
        items = [*schema.pop("prefixItems", ()), *(rest if isinstance(rest, list) else [rest])]
        inner: Place = "item" if place == "field" else "deeper"
        schema["items"] = _simplified({"anyOf": items}, inner) or {"type": "string"}
    if properties := schema.get("properties"):
        schema["properties"] = {
            name: _simplified(each, "field") for name, each in properties.items()
        }
        for name, each in schema["properties"].items():
            # Below the root, the client takes every property with no default for a required one.
            if place != "root" and name not in schema.get("required", ()):
                each.setdefault("default", None)
    elif kind == "object" and place != "root":  # the client may offer it as text
        schema = _saying(schema, "It is a JSON object.")
    return _with_text_choices(schema)


def _or_null(schema: Schema, place: Place) -> Schema:
    if place == "field":
        return {**_notes(schema), "anyOf": [{"type": "string", **schema}, _NULL]}
    if place == "item":
        return {**schema, "anyOf": [{"type": schema.get("type", "string")}, _NULL]}
    return {**schema, "nullable": True}


def _flattened(schema: Any) -> Schema:
    flat = dict(schema) if isinstance(schema, dict) else {}
    for part in flat.pop("allOf", ()):
        flat = _merged(flat, _flattened(part))
    return flat


def _alternatives(schema: Schema) -> tuple[Schema, list[Schema]]:
    """What holds in any case, and the choices of `anyOf`, `oneOf` or a list of types."""
    rest = dict(schema)
    given = [*rest.pop("anyOf", ()), *rest.pop("oneOf", ())]
    if isinstance(rest.get("type"), list):
        return _notes(rest), [_NULL if k == "null" else _of_type(rest, k) for k in rest["type"]]
    shared = {key: rest[key] for key in ("type", "enum", "items", "prefixItems") if key in rest}
    choices = []
    for each in given:
        if each is not False:
            own, inner = _alternatives(shared | _flattened(each))
            choices += [_merged(own, choice) for choice in inner] or [own]
    return rest, [_NULL if each.get("type") == "null" else each for each in choices]


def _notes(schema: Schema) -> Schema:
    return {key: schema[key] for key in ("description", "default") if key in schema}


def _of_type(schema: Schema, kind: str) -> Schema:
    fitting = {key: value for key, value in schema.items() if _IMPLIED.get(key, kind) == kind}
    return {**fitting, "type": kind}


def _standing_for(alternatives: list[Schema]) -> Schema:
    """All the fields of the objects, or all the listed values, or else the widest type."""
    if objects := [each for each in alternatives if "properties" in each]:
        fields: dict[str, list[Any]] = {}
        for each in objects:
            for name, field in each["properties"].items():
                if field not in fields.setdefault(name, []):
                    fields[name].append(field)
        properties = {n: f[0] if len(f) == 1 else {"anyOf": f} for n, f in fields.items()}
        required = [n for n in fields if all(n in each.get("required", ()) for each in objects)]
        return {**objects[0], "properties": properties, "required": required}
    if len(alternatives) > 1 and all(map(_choices, alternatives)):
        return {"enum": [value for each in alternatives for value in _choices(each)]}
    widest = min(alternatives, key=lambda each: each.get("type") in _NARROW, default={})
    return {key: value for key, value in widest.items() if key != "required"}


def _merged(schema: Schema, other: Schema) -> Schema:
    merged = other | schema
    if "properties" in merged:
        merged["properties"] = other.get("properties", {}) | schema.get("properties", {})
    if "required" in merged:
        merged["required"] = [
            *dict.fromkeys(schema.get("required", []) + other.get("required", []))
        ]
    return merged


def _choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else schema.get("enum") or []


def _with_text_choices(schema: Schema) -> Schema:
    """An `enum` takes only text, so other choices go in the description."""
    if not (values := _choices(schema)):
        return schema
    rest = {key: value for key, value in schema.items() if key not in ("enum", "const")}
    if all(isinstance(value, str) for value in values):
        return {"type": "string", **rest, "enum": values}
    kind = _TYPES.get(type(values[0]), "string")
    return _saying({"type": kind, **rest}, f"One of: {to_text(values)}.")


def _saying(schema: Schema, sentence: str) -> Schema:
    return {**schema, "description": f"{schema.get('description', '')} {sentence}".strip()}
