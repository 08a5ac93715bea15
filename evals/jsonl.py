"""JSON Lines: the one reader of task files, thread files and results."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from surefoot.core import MAX_NESTING, InputError, shorten, suggest, too_deep

Record = TypeVar("Record", bound=BaseModel)
FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 512 * 2**20

_BETWEEN_RECORDS = re.compile(r"[\s\ufeff]*")  # joined files keep their byte-order marks
_LINE_END = re.compile(r"\r\n?")


def read_records(path: FilePath, kind: type[Record]) -> Iterator[tuple[str, Record]]:
    """Each record, with words that say where it is. It may span lines, or sit in a JSON array."""
    for where, value in _values(path):
        if not isinstance(value, dict):
            found = shorten(json.dumps(value, ensure_ascii=False), 40)
            raise InputError(f"{where}: expected a JSON object, but found {found}.")
        try:
            yield where, kind.model_validate(value)
        except ValidationError as error:
            raise InputError(f"{where}: {explain(error, kind)}") from None


def explain(error: ValidationError, kind: type[BaseModel]) -> str:
    # A misspelt field is also a missing one, and the misspelling is the better news.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    field = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        hint = suggest(field, kind.model_fields) if len(problem["loc"]) == 1 else ""
        return f"there is no field {field!r}. {hint}".strip()
    return f"{field or 'the record'}: {problem['msg'].removeprefix('Value error, ')}."


def _values(path: FilePath) -> Iterator[tuple[str, Any]]:
    text, decoder = _text(Path(path)), json.JSONDecoder(object_pairs_hook=_without_repeats)
    start, end, line = 0, 0, 1
    while (gap := _BETWEEN_RECORDS.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        where = f"{path}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            at = f"line {error.lineno}, " if error.lineno != line else ""
            raise InputError(
                f"{where}: this is not valid JSON ({error.msg}: {at}column {error.colno}). "
                "Write one JSON object a line."
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: this cannot be read: {error}.") from None
        if too_deep(value):
            raise InputError(f"{where}: this is nested more than {MAX_NESTING} levels deep.")
        if isinstance(value, list):
            yield from ((f"{where}, item {n}", item) for n, item in enumerate(value, start=1))
        else:
            yield where, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"an object has the key {max(value, key=names.count)!r} twice")
    return value


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
        if too_large or len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB. Split it.")
        if data.startswith(b"SQLite format 3"):
            raise InputError(f"{path} is a database, not JSON Lines. `replay` takes --database.")
        return _LINE_END.sub("\n", data.decode(json.detect_encoding(data)))  # as json.loads does
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
