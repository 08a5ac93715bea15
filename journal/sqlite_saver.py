"""LangGraph's SQLite saver, made to work inside the journal's transactions."""

import sqlite3
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import DeltaChannelHistory, get_checkpoint_id
from langgraph.checkpoint.sqlite import SqliteSaver

from .serde import SKELETON, SNAPSHOT_CHANNELS, Serde

_IN_THREAD = "thread_id = ? AND checkpoint_ns = ?"


class SessionSaver(SqliteSaver):
    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__(connection, serde=Serde())

    @contextmanager
    def cursor(self, transaction: bool = True) -> Generator[sqlite3.Cursor, None, None]:
        # The session already holds the connection, and decides when to commit.
        with closing(self.conn.cursor()) as cursor:
            yield cursor

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """As the base class does it, but without opening the checkpoints that hold no snapshot."""
        target = get_checkpoint_id(config)
        if not (target and channels and SNAPSHOT_CHANNELS.issuperset(channels)):
            return super().get_delta_channel_history(config=config, channels=channels)
        address = config["configurable"]
        thread = (str(address["thread_id"]), address.get("checkpoint_ns", ""))
        ancestors, seeds = self._ancestors(thread, target, channels)
        oldest = min((chain[-1] for chain in ancestors.values() if chain), default=target)
        writes = defaultdict(list)
        for checkpoint_id, channel, *write in self.conn.execute(
            f"SELECT checkpoint_id, channel, task_path, task_id, idx, type, value FROM writes "
            f"WHERE {_IN_THREAD} AND checkpoint_id >= ? "
            f"AND channel IN ({', '.join('?' * len(channels))})",
            (*thread, oldest, *channels),
        ):
            writes[channel, checkpoint_id].append(write)
        histories: dict[str, DeltaChannelHistory] = {}
        for channel, chain in ancestors.items():
            found = (sorted(writes[channel, c]) for c in reversed(chain) if (channel, c) in writes)
            histories[channel] = {
                "writes": [
                    (task_id, channel, self.serde.loads_typed((kind, value)))
                    for batch in found
                    for _, task_id, _, kind, value in batch
                ]
            }
            if channel in seeds:
                histories[channel]["seed"] = seeds[channel]
        return histories

    def _ancestors(
        self, thread: tuple[str, str], target: str, channels: Sequence[str]
    ) -> tuple[dict[str, list[str]], dict[str, Any]]:
        """For each channel, the checkpoints from `target`'s parent back to its last snapshot."""
        rows = self.conn.execute(
            f"SELECT checkpoint_id, parent_checkpoint_id, type FROM checkpoints WHERE {_IN_THREAD}",
            thread,
        )
        links = {checkpoint_id: (parent, kind) for checkpoint_id, parent, kind in rows}
        chain: list[str] = []
        seeds: dict[str, Any] = {}
        ancestors = dict.fromkeys(channels, chain)
        current = links.pop(target, ("", ""))[0]
        while current in links and len(seeds) < len(channels):
            chain.append(current)
            parent, kind = links.pop(current)
            if kind != SKELETON:
                sql = f"SELECT checkpoint FROM checkpoints WHERE {_IN_THREAD} AND checkpoint_id = ?"
                [(stored,)] = self.conn.execute(sql, (*thread, current))
                values = self.serde.loads_typed((kind, stored))["channel_values"]
                for channel in values.keys() & ancestors.keys() - seeds.keys():
                    seeds[channel], ancestors[channel] = values[channel], list(chain)
            current = parent
        return ancestors, seeds
