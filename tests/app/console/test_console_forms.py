"""The fields that are made from a tool's schema, and what is read back from them."""

from decimal import Decimal
from typing import Annotated, Literal

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field
from support import say, thread

from surefoot import Inspector, Refused, record_answer, sweep, write_tool
from surefoot.app.console.forms import Mistakes, edit_fields, read_form
from surefoot.evals import call


class Address(BaseModel):
    city: str
    floor: int | None = None


class Line(BaseModel):
    price: Decimal
    sizes: list[int]


PROPOSED = {
    "price": "12.50",
    "count": 2,
    "speed": "slow",
    "gift": False,
    "to": {"city": "Oslo\u202e", "floor": 3},
    "tags": ["a"],
    "lines": [{"price": "1.10", "sizes": [1]}, {"price": "2.20", "sizes": [2, 3]}],
    "letter": "Dear Ann,\r\nThanks.",
    "folder": "C:\\reports\r",
    "labels": {"a": "b"},
    "tip": None,
}


@pytest.fixture
def edit(make_agent, database):
    """Type into some fields of an edit, by their paths. Returns what the tool was then given."""
    sent = []

    @write_tool(approval=True, sensitive=False)
    def ship(
        price: Decimal,
        count: Annotated[int, Field(ge=1, le=9)],
        speed: Literal["slow", "fast"],
        gift: bool,
        to: Address,
        tags: list[str],
        lines: list[Line],
        letter: str,
        folder: str,
        labels: dict[str, str],
        tip: Decimal | None = None,
        weight: float | None = None,
    ):
        """Ship."""
        given = {"price": str(price), "count": count, "speed": speed, "gift": gift}
        given |= {"lines": [line.model_dump(mode="json") for line in lines], "labels": labels}
        given |= {"letter": letter, "folder": folder, "tip": tip and str(tip)}
        sent.append({**given, "to": to.model_dump(), "tags": tags, "weight": weight})

    agent = make_agent([call("ship", **PROPOSED), "Done."], [ship])
    agent.invoke(say(), thread())

    def type_in(typed):
        [question] = Inspector(database).pending()
        fields = edit_fields(question)
        form = {f.name: typed.get(".".join(map(str, f.path)), f.text) for f in fields}
        record_answer(agent, question.id, read_form(question, {"type": "edit", **form}))
        sweep(agent)
        return sent

    return type_in


def test_fields_that_are_left_alone_keep_their_exact_values(edit):
    assert edit({}) == [{**PROPOSED, "weight": None}]


def test_each_type_of_value_is_typed_in_its_own_way(edit):
    typed = {"price": " 9.90", "speed": "fast", "gift": "yes", "to.floor": "", "weight": "1.5"}
    changed = {"price": "9.90", "speed": "fast", "gift": True, "tags": ["b", "c, d"]}
    typed |= {"tags": "b\n\n c, d \n", "tip": "0.10000000000000000010"}
    changed |= {"weight": 1.5, "tip": typed["tip"]}
    to = {**PROPOSED["to"], "floor": None}
    assert edit(typed) == [{**PROPOSED, **changed, "to": to}]


def test_each_record_of_a_list_has_its_own_fields_and_can_be_removed(edit):
    typed = {"lines.1": "remove", "lines.1.price": "not read", "lines.2.price": "0.50"}
    assert edit({**typed, "lines.2.sizes": ""})[0]["lines"] == [{"price": "0.50", "sizes": []}]


def test_hidden_characters_that_the_page_spelt_out_are_sent_as_themselves(edit):
    # The folder has both a hidden character and the letters that would spell it, so it is JSON.
    [sent] = edit({"letter": "Dear Bob,\\r\nThanks.", "folder": r'"D:\\reports\r"'})
    assert (sent["letter"], sent["folder"]) == ("Dear Bob,\r\nThanks.", "D:\\reports\r")


def test_every_mistake_is_named_by_its_field_and_nothing_is_guessed(edit):
    typed = {"price": "200,50", "count": "10", "speed": "now", "tip": "2,50", "weight": "1e308"}
    with pytest.raises(Mistakes) as refused:
        edit({**typed, "to.floor": "0.5", "lines.2.sizes": "2\nlarge", "labels": "a, b"})
    mistakes = {name.rpartition("/")[2]: text for name, text in refused.value.by_field.items()}
    assert mistakes.keys() == {*typed, "floor", "sizes", "labels"}
    assert mistakes["tip"] == mistakes["price"]
    assert "200.50" in mistakes["price"] and "maximum of 9" in mistakes["count"]


def test_what_only_the_tool_can_judge_is_refused_too(edit):
    with pytest.raises(Refused, match="labels"):
        edit({"labels": '{"a": [1]}'})


SMALL_OR_LARGE = {"anyOf": [{"type": "integer", "maximum": 5}, {"type": "integer", "minimum": 10}]}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


@pytest.mark.parametrize(
    ("field", "root", "proposed", "typed", "meant"),
    [
        (SMALL_OR_LARGE, {}, 3, "4", 4),
        ({"type": ["string", "null"]}, {}, None, "hello", "hello"),
        ({"type": ["integer", "null"]}, {}, 3, "", None),
        ({"type": ["array", "null"], "items": {"type": "integer"}}, {}, [3], "4\n5", [4, 5]),
        ({"$ref": "#/$defs/Anything"}, {"$defs": {"Anything": True}}, 3, "4", 4),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, DRAFT_4, 3, "0.5", 0.5),
    ],
)
def test_a_form_takes_what_any_json_schema_allows(
    make_agent, database, field, root, proposed, typed, meant
):
    schema = {"type": "object", "properties": {"v": field}, "required": ["v"], **root}
    tool = StructuredTool(name="act", description="Act.", args_schema=schema, func=lambda v: "ok")
    agent = make_agent([call("act", v=proposed)], [write_tool(tool, approval=True)])
    agent.invoke(say(), thread())
    [question] = Inspector(database).pending()
    [shown] = edit_fields(question)
    assert read_form(question, {"type": "edit", shown.name: typed})["args"] == {"v": meant}
