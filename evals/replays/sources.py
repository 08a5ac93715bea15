"""Recordings from a file or a database. A sub-agent's thread is part of its parent's result."""

from collections.abc import Iterator

from surefoot.journal import OF_A_GUARD, Inspector, Journal, thread_record

from ..jsonl import FilePath, read_records
from .recording import Recording


def read_threads(path: FilePath) -> list[Recording]:
    """The threads of a JSON Lines file. One without an id is named by its number in the file."""
    records = enumerate(read_records(path, Recording), start=1)
    return [
        recording.model_copy(update={"thread_id": recording.thread_id or str(number)})
        for number, (_, recording) in records
        if recording.parent_id is None
    ]


def stored_threads(
    database: FilePath | Journal | None = None, *thread_ids: str, tenant: str | None = None
) -> Iterator[Recording]:
    """Read the named threads of a database as recordings, or else all those of its agents."""
    inspector = Inspector(database, tenant=tenant)
    journal = inspector.journal
    named = [inspector.thread(thread_id) for thread_id in thread_ids]
    every = filter(None, map(journal.thread, inspector.thread_ids()))
    threads = named or (t for t in every if t.parent_id is None and t.rules != OF_A_GUARD)
    return (Recording.model_validate(thread_record(journal, thread)) for thread in threads)
