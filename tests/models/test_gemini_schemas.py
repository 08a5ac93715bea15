"""Gemini's client keeps little of JSON Schema, yet the model must see each value's real type."""

import random

import pytest
from mcp_schemas import TEXT, WHOLE, of, serving
from providers.gemini import Gemini
from providers.server import Reply
from wire import cases, run, sent

from surefoot import McpServer, mcp_tools, write_tool
from surefoot.models.schemas import simplified

CITY, ZIP = of(city=TEXT) | {"required": ["city"]}, of(zip=WHOLE) | {"required": ["zip"]}
CELL = {"type": ["string", "number"]}


def list_of(items):
    return {"type": "array", "items": items}


# A schema, and the shape in which it is offered. "?" marks what may be null or left out.
SHAPES = {
    "rows": (list_of(list_of(CELL)), [[("string", "number")]]),
    "cell": (CELL, ("string", "number")),
    "nullable": ({"type": ["integer", "null"]}, "integer?"),
    "nullable_items": (list_of({"type": ["integer", "null"]}), ["integer?"]),
    "amounts": (list_of({"type": ["integer", "number"]}), ["number"]),
    "sparse_rows": (list_of(list_of({"type": ["integer", "null"]})), [["integer?"]]),
    "nullable_object": (CITY | {"type": ["object", "null"]}, {"city": "string"}),
    "several_or_null": ({"anyOf": [WHOLE, TEXT, {"type": "null"}]}, ("integer?", "string")),
    "constants": ({"oneOf": [{"const": 1}, {"const": "all"}]}, ("integer", "string")),
    "objects": ({"oneOf": [CITY, ZIP]}, ({"city": "string"}, {"zip": "integer"})),
    "mixed_items": (list_of({"oneOf": [CITY, ZIP]}), [{"city?": "string", "zip?": "integer"}]),
    "extended": ({"allOf": [CITY, ZIP]}, {"city": "string", "zip": "integer"}),
    "either_field": (
        of(a=TEXT, b=WHOLE) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"a?": "string", "b?": "integer"},
    ),
    "untyped": ({"properties": {"n": WHOLE}}, {"n?": "integer"}),
    "pair": ({"type": "array", "prefixItems": [WHOLE, WHOLE]}, ["integer"]),
    "any_list": ({"type": "array"}, ["string"]),
    "pointer": (of(**{"$ref": TEXT}) | {"examples": [{"$ref": "users"}]}, "string"),
}


def shape(schema):
    if alternatives := schema.get("any_of") or schema.get("anyOf"):
        return tuple(map(shape, alternatives))
    if "items" in schema:
        return [shape(schema["items"])]
    if fields := schema.get("properties"):
        required = schema.get("required", ())
        return {n + "?" * (n not in required): shape(field) for n, field in fields.items()}
    return schema["type"].lower() + "?" * schema.get("nullable", False)


@pytest.fixture(scope="module")
def served():
    with serving({name: of(v=schema) for name, (schema, _) in SHAPES.items()}) as (url, calls):
        server = McpServer("s", url=url, declare=dict.fromkeys(SHAPES, write_tool))
        with mcp_tools(server) as tools:
            yield {tool.name.removeprefix("s_"): tool for tool in tools}, calls


@cases("name", {name: name for name in SHAPES})
def test_a_value_is_offered_with_its_type_and_fields(make_agent, serve, served, name):
    server = serve(Gemini, Reply("Done."))
    run(make_agent(server.client(), [served[0][name]]))
    assert shape(server.tools(sent(server))[f"s_{name}"]["properties"]["v"]) == SHAPES[name][1]


def test_an_object_that_is_offered_as_text_arrives_as_an_object(make_agent, serve, served):
    tools, calls = served
    server = serve(Gemini, Reply(calls=[("s_pointer", {"v": '{"$ref": "users"}'})]), Reply("Ok."))
    run(make_agent(server.client(), [tools["pointer"]]))
    assert (
        "JSON object" in server.tools(sent(server))["s_pointer"]["properties"]["v"]["description"]
    )
    assert calls == [{"v": {"$ref": "users"}}]


def any_schema(chance, depth):
    def some():
        return [any_schema(chance, depth - 1) for _ in range(chance.randint(1, 2))]

    kinds = ["string", "integer", "number", "boolean", "null", "object", "array"]
    values = ["a", 1, 2.5, True, None]
    keywords = {
        "type": lambda: chance.choice([chance.choice(kinds), chance.sample(kinds, 2)]),
        "enum": lambda: chance.sample(values, 2),
        "const": lambda: chance.choice(values),
        "required": lambda: ["a"],
    }
    if depth:
        keywords |= dict.fromkeys(["anyOf", "oneOf", "allOf", "prefixItems"], some)
        keywords["items"] = lambda: some()[0]
        keywords["properties"] = lambda: dict(zip(["a", "$ref"], some(), strict=False))
    chosen = chance.sample(sorted(keywords), chance.randint(0, 3))
    return {key: keywords[key]() for key in chosen} or chance.choice([True, False, {}])


def test_any_schema_is_offered_with_a_type_for_every_value(serve):
    fields = {f"seed_{seed}": any_schema(random.Random(seed), 3) for seed in range(1000)}
    function = {"name": "tool", "description": "Do it.", "parameters": of(**fields)}
    server, tool = serve(Gemini, Reply("Done.")), {"type": "function", "function": function}
    server.client().bind_tools([simplified(tool)]).invoke("Hello.")
    offered = server.tools(sent(server))["tool"]["properties"]
    assert offered.keys() == fields.keys()
    for name, schema in offered.items():
        assert "'array" not in repr(shape(schema)), name  # Gemini refuses a list with no items
