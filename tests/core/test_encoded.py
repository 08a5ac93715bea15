"""The quick ways to take a result agree with converting each of its parts."""

import json
import random
from collections import OrderedDict, UserString
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from urllib.parse import quote

import pytest
from pydantic import BaseModel

from surefoot.core import MAX_TEXT, Encoded, NotData, encoded, plain_data, to_data, values

SECRET = 'pa"ss\\wörd\n-123'


class Colour(StrEnum):
    RED = "id"


class Rank(IntEnum):
    FIRST = 1


class Shape(Enum):
    PAIR = (1, 2)


class Text(str):
    pass


@dataclass
class Boxed:
    item: object


class Order(BaseModel):
    total: float


PLAIN = [None, True, 0, -7, 2**64, -(2**14_000) + 1, 0.1, -0.0, 1e22, 1e-7, float("nan")]
PLAIN += [float("-inf"), "", "id", "退款 😀", '\0\x7f"\\\n\u2028', SECRET, f"?key={quote(SECRET)}"]
ODD = [2**14_000, "a\ud800", Text("id"), UserString("id"), Colour.RED, Rank.FIRST, Shape.PAIR]
ODD += [b"id", b"\xff", date(2027, 1, 4), Decimal("9.50"), {3, 1}, Order(total=1), object()]
KEYS = ["id", "version", "", "1", "名", SECRET]
ODD_KEYS = [1, None, 1.5, (1, "a"), "a\udfff", Text("id"), Colour.RED, UserString("id"), b"id"]


def any_value(chance, oddness, depth=3):
    def pick(usual, odd):
        return chance.choice(odd if chance.random() < oddness else usual)

    if not depth or chance.random() < 0.2:
        return pick(PLAIN, ODD)
    parts = [any_value(chance, oddness, depth - 1) for _ in range(chance.randrange(4))]
    kind = pick([dict, dict, list, tuple], [OrderedDict, Boxed])
    if kind in (dict, OrderedDict):
        return kind((pick(KEYS, ODD_KEYS), part) for part in parts)
    return kind(parts)


class PartByPart(values._Walk):
    """It takes no short cut for any key or part."""

    def _object(self, owner, made):
        pairs = [(values.to_text(self.data(key)), self.data(part)) for key, part in made.items()]
        return values._record(owner, pairs)

    def _convert_parts(self, made, parts):
        made[:] = map(self.data, made)


def slowly(value, secrets=(), whole=True):
    return PartByPart(value, secrets, whole=whole).data(value)


def outcome(take, *args):
    try:
        return repr(take(*args))  # which tells 1 from 1.0 and True, and makes NaN equal itself
    except NotData as error:
        return str(error)


@pytest.mark.parametrize("long_text", [0, 100_000])
@pytest.mark.parametrize("secrets", [(), (SECRET,)])
def test_any_value_is_taken_as_it_would_be_part_by_part(monkeypatch, long_text, secrets):
    monkeypatch.setattr(encoded, "_LONG_TEXT", long_text)
    chance = random.Random(long_text + len(secrets))
    for _ in range(600):
        value = any_value(chance, chance.choice([0, 0.05, 0.3]))
        wanted = outcome(slowly, value, secrets)
        assert outcome(to_data, value, secrets) == wanted
        assert outcome(lambda each: Encoded.of(each).without(secrets).data, value) == wanted
        assert repr(plain_data(value, secrets)) == repr(slowly(value, secrets, whole=False))


def test_the_limit_of_size_falls_where_it_would_part_by_part(monkeypatch):
    chance = random.Random(1)
    for _ in range(600):
        limit, value = chance.randrange(1, 300), any_value(chance, 0)
        monkeypatch.setattr(values, "MAX_TEXT", limit)
        monkeypatch.setattr(encoded, "MAX_TEXT", limit)
        wanted = outcome(slowly, value)
        assert outcome(to_data, value) == wanted
        assert outcome(lambda each: Encoded.of(each).data, value) == wanted


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: (v,), lambda v: {"in": v}])
def test_a_result_may_have_64_levels(wrap):
    value = []
    for _ in range(63):
        value = wrap(value)
    assert Encoded.of(value).text == json.dumps(value)
    with pytest.raises(NotData, match="nested over 64 levels"):
        Encoded.of(wrap(value))


def test_a_result_that_repeats_its_parts_is_refused_before_it_is_written_out():
    long, doubled, looped = "x" * (MAX_TEXT // 2), ["x" * 1000], []
    for _ in range(50):
        doubled = [doubled, doubled]
    looped.append(looped)
    for value in (doubled, [long] * 10**5, [{long: 1}] * 10**5):
        with pytest.raises(NotData, match="has over 16,777,216 characters"):
            Encoded.of(value)
    with pytest.raises(NotData, match="contains itself"):
        Encoded.of(looped)


def test_plain_data_is_not_copied_and_its_owner_cannot_change_the_result(monkeypatch):
    monkeypatch.delattr(encoded, "to_data")
    rows = [{"id": "A1", "tags": ("new", None), "total": float("inf")}]
    result = Encoded.of({"version": 3, "rows": rows})
    rows[0].clear()
    assert result.version == 3
    assert result.data["rows"] == [{"id": "A1", "tags": ["new", None], "total": float("inf")}]
