"""What really happened in one case. It is a file, since its writer gets killed."""

import json
from pathlib import Path
from typing import Any

Line = dict[str, Any]


class Log:
    def __init__(self, folder: Path) -> None:
        self.database = folder / "agent.db"
        self._path = folder / "log.jsonl"
        self._path.touch()

    def add(self, kind: str, **fields: Any) -> None:
        with self._path.open("ab", buffering=0) as file:
            file.write(json.dumps({"kind": kind, **fields}).encode() + b"\n")

    def of(self, kind: str, **equal: Any) -> list[Line]:
        lines = map(json.loads, self._path.read_bytes().splitlines())
        return [line for line in lines if line.items() >= {"kind": kind, **equal}.items()]

    def operations(self, kind: str, tool: str) -> list[str]:
        """The distinct ids in lines of this kind, oldest first."""
        return list(dict.fromkeys(line["op"] for line in self.of(kind, tool=tool)))
