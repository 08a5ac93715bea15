"""The fields of a question's forms, and the answer that is read from them.

Each field's name starts with its question's id. A browser restores typed text by name, so it cannot
put one question's text into another's form, and a form that holds such text is refused.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from jsonschema import Draft202012Validator

from surefoot.core import LIMITS, Refused, from_text, printable, to_text
from surefoot.journal import Waiting

from ..wording import as_json

Schema = dict[str, Any]
Path = tuple[str | int, ...]  # keys, and places in lists, which count from 1

_LEFT_OUT: Any = object()
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"}
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_DIGITS = (
    r"-?[0-9]{1,30}(\.[0-9]{1,30})?",
    "Write digits alone, with a point before any decimals, such as 200.50.",
)
_NUMBERS = {
    "integer": (r"-?[0-9]{1,30}", "Write a whole number in digits alone, such as 200."),
    "number": _DIGITS,
    "decimal": _DIGITS,
}
_KEEP, _REMOVE = "keep", "remove"


class Mistakes(Refused):
    """What is wrong with each field of a form, by its name."""

    def __init__(self, by_field: dict[str, str]) -> None:
        super().__init__("Correct the marked fields.")
        self.by_field = by_field


@dataclass(frozen=True)
class Field:
    """One value that a person can type."""

    name: str
    path: Path
    value: Any
    options: list[Schema]  # the value has to fit one of these
    required: bool = False
    item: "Field | None" = None  # of a list that is typed one item to a line

    @property
    def hint(self) -> str:
        about = next((each["description"] for each in self.options if "description" in each), "")
        return f"{about} One to a line.".strip() if self.item else about

    @property
    def choices(self) -> dict[str, Any]:
        """The values that it can have, by their text. Empty if it is not a choice."""
        if self.kind == "boolean":
            return {"yes": True, "no": False}
        listed = [each.get("enum", ()) for each in self.options if each.get("type") != "null"]
        return {_text(v): v for values in listed for v in values} if all(listed) else {}

    @property
    def kind(self) -> str:
        """A type of JSON Schema, "decimal", or "json" for a value that only JSON can spell."""
        if self.item:
            return "array"
        if any(escape in self.value for escape in _escapes_in(self.value)):
            return "json"
        types = {str(each["type"]) for each in self.options if "type" in each} - {"null"}
        if len(types) == 1 and types <= {*_TYPES.values(), "integer"}:
            return types.pop()
        digits = self.value in (None, _LEFT_OUT) or re.fullmatch(_DIGITS[0], str(self.value))
        if types == {"number", "string"} and digits:
            return "decimal"
        return _TYPES.get(type(self.value), "json")

    @property
    def text(self) -> str:
        if self.value is None or self.value is _LEFT_OUT:
            return ""
        if self.item:
            return "\n".join(map(_text, self.value))
        return as_json(self.value) if self.kind == "json" else _text(self.value)

    def read(self, typed: str) -> Any:
        """Raises ValueError, with words for the person."""
        # A field that was not touched keeps its exact value, whatever the page had to spell out.
        if typed == self.text and not (self.required and self.value is _LEFT_OUT):
            return self.value
        value = self._parse(typed) if typed.strip() else self._blank()
        errors = [_out_of_bounds(value, o) for o in self.options if o.get("type") != "null"]
        if errors and all(errors):
            raise ValueError(f"{errors[0]}.")
        return value

    def _blank(self) -> Any:
        if any(each.get("type") == "null" for each in self.options):
            return None
        if self.item:
            return []
        if self.options and self.kind == "string" and not self.choices:
            return ""
        if self.required:
            raise ValueError("This cannot be left empty.")
        return _LEFT_OUT

    def _parse(self, typed: str) -> Any:
        if self.item:
            return [self.item.read(line.strip()) for line in typed.split("\n") if line.strip()]
        if choices := self.choices:
            if typed not in choices:
                raise ValueError(f"Choose one of: {', '.join(choices)}.")
            return choices[typed]
        if self.kind in _NUMBERS:
            pattern, advice = _NUMBERS[self.kind]
            if not re.fullmatch(pattern, typed := typed.strip()):
                raise ValueError(advice)
            # A Decimal stays text, since a float would round it.
            is_text = self.kind == "decimal" and not isinstance(self.value, int | float)
            return typed if is_text else (float if "." in typed else int)(typed)
        if self.kind == "string":
            for escape, character in _escapes_in(self.value).items():
                typed = typed.replace(escape, character)
            return typed
        try:
            return json.loads(typed)
        except (ValueError, RecursionError):
            raise ValueError('Write this as JSON, such as ["a", "b"] for a list.') from None


def _out_of_bounds(value: Any, option: Schema) -> str | None:
    """Draft 4 says with true that a bound is exclusive, which is left for the gate to check."""
    bounds = {k: v for k, v in option.items() if k in _BOUNDS and not isinstance(v, bool)}
    return next((error.message for error in Draft202012Validator(bounds).iter_errors(value)), None)


def _text(value: Any) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else printable(to_text(value))


def _escapes_in(value: Any) -> dict[str, str]:
    """The hidden characters of a text, by the way that the page spells them out."""
    characters = set(value) if isinstance(value, str) else ()
    return {printable(each): each for each in characters if printable(each) != each}


def edit_fields(question: Waiting, position: int = 0) -> list[Field]:
    """A field for each argument of one of the question's calls, from its tool's schema."""
    call = question.calls[position]
    schema = call.schema or {}
    return list(_fields(f"{question.id}.{position}", (), call.args, schema, schema))


def _fields(
    prefix: str, path: Path, values: dict[str, Any], schema: Schema, root: Schema
) -> Iterator[Field]:
    declared = schema.get("properties", {})
    for key in {**declared, **values}:
        name, value = f"{prefix}/{quote(key, safe='')}", values.get(key, _LEFT_OUT)
        options = _options(declared[key], root) if key in declared else []
        field = Field(name, (*path, key), value, options, key in schema.get("required", ()))
        if isinstance(value, dict) and (record := _only(options, "properties")):
            yield from _fields(name, field.path, value, record, root)
        elif of_a_list := _only(options, "items"):
            yield from _list_fields(field, _options(of_a_list["items"], root), root)
        else:
            yield field


def _list_fields(whole: Field, options: list[Schema], root: Schema) -> Iterator[Field]:
    """Each record has fields of its own, and can be removed. Plain values go one to a line."""
    values = [] if whole.value in (None, _LEFT_OUT) else whole.value
    item, record = (
        Field(whole.name, whole.path, _LEFT_OUT, options, True),
        _only(options, "properties"),
    )
    if not isinstance(values, list):
        yield whole
    elif record and values and all(isinstance(value, dict) for value in values):
        for place, value in enumerate(values, 1):
            name, path = f"{whole.name}/{place}", (*whole.path, place)
            yield Field(name, path, _KEEP, [{"enum": [_KEEP, _REMOVE]}], required=True)
            yield from _fields(name, path, value, record, root)
    elif item.kind != "json" and all(map(_fits_a_line, values)):
        yield replace(whole, item=item)
    else:
        yield whole


def _fits_a_line(value: Any) -> bool:
    if isinstance(value, str):
        return bool(value) and "\n" not in value and _text(value).strip() == value
    return isinstance(value, int | float)


def _only(options: list[Schema], keyword: str) -> Schema | None:
    found = [each for each in options if each.get(keyword)]
    return found[0] if len(found) == 1 else None


def _options(schema: Schema | bool, root: Schema) -> list[Schema]:
    """The alternatives of a union, with their references to the tool's own types filled in."""
    if not isinstance(schema, dict):
        return []
    options = []
    for each in (each for each in schema.get("anyOf", [schema]) if isinstance(each, dict)):
        defined = root.get("$defs", {}).get(each.get("$ref", "").removeprefix("#/$defs/"))
        option = {**(defined if isinstance(defined, dict) else {}), **schema, **each}
        if isinstance(types := option.get("type"), list):
            options += [({} if kind == "null" else option) | {"type": kind} for kind in types]
        else:
            options.append(option)
    return options


def extend_fields(question: Waiting) -> list[Field]:
    """A field for each limit that the question offers to raise."""
    offer = next(each for each in question.answers if each["type"] == "extend")
    kinds = {name: "number" if name in ("cost", "seconds") else "integer" for name in LIMITS}
    return [
        Field(f"{question.id}.{name}", (name,), offer[name], [{"type": kind}], required=True)
        for name, kind in kinds.items()
        if name in offer
    ]


def read_form(question: Waiting, form: Mapping[str, str]) -> dict[str, Any]:
    """The answer that a form gives. Raises Refused, or Mistakes."""
    own = f"{question.id}."
    if any(name not in ("id", "type") and not name.startswith(own) for name in form):
        raise Refused("The form holds values that were typed for another question.")
    answer: dict[str, Any] = {"type": form.get("type"), "message": form.get(f"{own}message")}
    if answer["type"] in ("approve_all", "reject_all"):
        answer["type"] = answer["type"].removesuffix("_all")
        return {"decisions": [answer] * len(question.calls)}
    if answer["type"] == "each":
        return {"decisions": _each_decision(question, form)}
    if answer["type"] == "edit":
        answer["args"] = _read(edit_fields(question), form)
    elif answer["type"] == "extend" and question.kind == "budget":
        answer |= _read(extend_fields(question), form)
    elif answer["type"] == "applied":
        answer["receipt"] = from_text(form.get(f"{own}receipt", "").strip())
    return answer


def _each_decision(question: Waiting, form: Mapping[str, str]) -> list[dict[str, Any]]:
    """The page hides the fields that do not go with a call's choice, so they are not read."""
    decisions: list[dict[str, Any]] = []
    mistakes: dict[str, str] = {}
    for position in range(len(question.calls)):
        own = f"{question.id}.{position}."
        decisions.append({"type": (choice := form.get(f"{own}type"))})
        try:
            if choice == "edit":
                decisions[-1]["args"] = _read(edit_fields(question, position), form)
            elif choice == "reject":
                decisions[-1]["message"] = form.get(f"{own}message")
        except Mistakes as found:
            mistakes |= found.by_field
    if mistakes:
        raise Mistakes(mistakes)
    return decisions


def _read(fields: list[Field], form: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    mistakes = {}
    filling: dict[Path, Any] = {(): values}  # each record and list that has been begun
    removed: set[Path] = set()

    def begun(path: Path, empty: Any) -> Any:
        if path not in filling:
            filling[path] = begun(path[:-1], {})[path[-1]] = empty
        return filling[path]

    for field in fields:
        above, key = field.path[:-1], field.path[-1]
        if any(above[: len(path)] == path for path in removed):
            continue
        try:
            within = begun(above, [] if isinstance(key, int) else {})
            value = field.read(form[field.name])
            if isinstance(key, str):
                within |= {} if value is _LEFT_OUT else {key: value}
            elif value == _KEEP:
                within.append(filling.setdefault(field.path, {}))
            else:
                removed.add(field.path)
        except KeyError:
            mistakes[field.name] = "The form did not have this field. Check it, and send it again."
        except ValueError as mistake:
            mistakes[field.name] = str(mistake)
    if mistakes:
        raise Mistakes(mistakes)
    return values
