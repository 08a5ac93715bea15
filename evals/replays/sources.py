"""Recordings from a file or a database. A sub-agent's thread is part of its parent's result."""

from collections.abc import Iterator

from surefoot.core import InputError
from surefoot.journal import Journal, open_journal
from surefoot.journal.exports import every_thread, thread_record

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


def stored_threads(database: FilePath | None = None, *thread_ids: str) -> Iterator[Recording]:
    """These threads of a database, or else all of them."""
    journal = open_journal(database, create=False)
    every = (thread.id for thread in every_thread(journal) if thread.parent_id is None)
    return (recording_of(journal, thread_id) for thread_id in thread_ids or every)


def recording_of(journal: Journal, thread_id: str) -> Recording:
    if (thread := journal.thread(thread_id)) is None:
        raise InputError(f"There is no thread {thread_id!r} in {journal.database.name}.")
    return Recording.model_validate(thread_record(journal, thread))
