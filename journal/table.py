"""Mapping a dataclass to a table, so that no column list is written twice."""

import json
from collections.abc import Callable, Sequence, Sized
from dataclasses import fields
from enum import StrEnum
from types import NoneType, UnionType
from typing import Any, Generic, TypeVar, get_args

from surefoot.core import plain_data

from .database import Rows, Session

Row = TypeVar("Row")

_encode = json.JSONEncoder(separators=(",", ":"), default=plain_data).encode
_decode = json.JSONDecoder().raw_decode


def to_json(value: Any) -> str:
    if value is None:  # most columns are empty, and the encoder is slow to start
        return "null"
    return str(value) if type(value) in (dict, list) and not value else _encode(value)


def _from_json(text: str) -> Any:
    return _decode(text)[0]


def placeholders(values: Sized) -> str:
    return ", ".join("?" * len(values))


def _is_scalar(kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return all(map(_is_scalar, get_args(kind)))
    return isinstance(kind, type) and issubclass(kind, str | int | float | NoneType)


class Table(Generic[Row]):
    """A field that is no scalar is stored as JSON, and so is the free text in `as_json`.

    `where` is always SQL from this package; values travel as parameters.
    """

    def __init__(self, name: str, row: type[Row], *, as_json: Sequence[str] = ()) -> None:
        described = fields(row)  # type: ignore[arg-type]
        self.name = name
        self.columns = [field.name for field in described]
        self._row = row
        self._as_json = {*as_json, *(each.name for each in described if not _is_scalar(each.type))}
        self._readers: dict[str, Callable[[Any], Any]] = dict.fromkeys(self._as_json, _from_json)
        for field in described:
            if isinstance(field.type, type) and issubclass(field.type, StrEnum):
                self._readers[field.name] = field.type
            elif field.type is bool:  # SQLite gives 0 or 1
                self._readers[field.name] = bool
        listed, marks = ", ".join(self.columns), placeholders(self.columns)
        self._select = f"SELECT {listed} FROM {name}"
        self._insert = f"INSERT INTO {name} ({listed}) VALUES ({marks}) ON CONFLICT DO NOTHING"

    def _stored(self, values: dict[str, Any]) -> list[Any]:
        return [
            to_json(value) if name in self._as_json else getattr(value, "value", value)
            for name, value in values.items()
        ]

    def _read(self, rows: Rows) -> list[Row]:
        records = []
        for stored in rows:
            values = dict(zip(self.columns, stored, strict=True))
            for name, read in self._readers.items():
                values[name] = read(values[name])
            records.append(self._row(**values))
        return records

    def as_stored(self, row: Row) -> Row:
        """A copy, as it would be read back."""
        return self._read([tuple(self._stored(vars(row)))])[0]

    def select(self, session: Session, where: str, *parameters: Any) -> list[Row]:
        return self._read(session.execute(f"{self._select} WHERE {where}", parameters))

    def ask(self, session: Session, where: str, *parameters: Any) -> Callable[[], list[Row]]:
        """`select`, which does not wait until its result is called."""
        answer = session.ask(f"{self._select} WHERE {where}", parameters)
        return lambda: self._read(answer())

    def first(self, session: Session, where: str, *parameters: Any) -> Row | None:
        return next(iter(self.select(session, f"{where} LIMIT 1", *parameters)), None)

    def insert(self, session: Session, *rows: Row) -> None:
        """Add each row, unless it would break a unique constraint."""
        for row in rows:
            session.run(self._insert, self._stored(vars(row)))

    def inserted(self, session: Session, row: Row) -> bool:
        """`insert`, which waits to learn whether the row was added."""
        return session.change(self._insert, self._stored(vars(row)))

    def updating(
        self, changes: dict[str, Any], where: str, *parameters: Any
    ) -> tuple[str, list[Any]]:
        """The statement, and its parameters."""
        sql = f"UPDATE {self.name} SET {' = ?, '.join(changes)} = ? WHERE {where}"
        return sql, [*self._stored(changes), *parameters]

    def update(
        self, session: Session, changes: dict[str, Any], where: str, *parameters: Any
    ) -> None:
        session.run(*self.updating(changes, where, *parameters))

    def updated(
        self, session: Session, changes: dict[str, Any], where: str, *parameters: Any
    ) -> bool:
        """`update`, which waits to learn whether any row was changed."""
        return session.change(*self.updating(changes, where, *parameters))
