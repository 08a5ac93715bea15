"""The files that an evaluation appends to. A kill loses only the runs that were under way."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from surefoot.core import InputError

from ..jsonl import FilePath

Append = Callable[[dict[str, Any]], None]


@contextmanager
def appending(path: FilePath, *, first_field: str) -> Iterator[Append]:
    """Hold the file against a second evaluation, and drop a last line that a kill cut short."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(Path(path).open("ab+"))
            stack.enter_context(FileLock(f"{path}.lock", blocking=False))
        except Timeout:
            raise InputError(f"Another evaluation is writing to {path}. Wait for it.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
        file.seek(0)
        content, ours = file.read(), f'{{"{first_field}":'.encode()
        whole, newline, last = content.rpartition(b"\n")
        if last and ours.startswith(last[: len(ours)]) and not _is_json(last):
            file.truncate(len(whole + newline))
        unended = bool(last) and os.fstat(file.fileno()).st_size == len(content)

        def append(record: dict[str, Any]) -> None:
            nonlocal unended
            file.write(b"\n" * unended + json.dumps(record).encode() + b"\n")
            file.flush()
            unended = False

        yield append


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True
