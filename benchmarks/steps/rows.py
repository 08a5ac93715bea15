"""What is compared with what, and the target for each."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any

from . import measure
from .measure import Sample
from .stores import Stores
from .workload import Workload


@dataclass(frozen=True)
class Target:
    """The most that our figure may be, as a share of the peer's. With no peer, of the best's."""

    at_most: float
    peer: str | None = None
    figure: str = "wall_ms"


@dataclass(frozen=True)
class Row:
    what: str
    workload: Workload
    harnesses: tuple[str, ...]  # ours comes first
    targets: tuple[Target, ...] = ()
    interface: str = "invoke"
    take: Callable[[str, Workload, Stores, str], Coroutine[Any, Any, Sample]] = measure.steps
    shorter: int = 0  # the steps of a shorter job, in which a harness is its own peer

    def entrants(self) -> dict[str, tuple[str, Workload]]:
        """Each harness and its job, by the label that the report gives it."""
        entrants = {name: (name, self.workload) for name in self.harnesses}
        if self.shorter:
            job = replace(self.workload, steps=self.shorter)
            entrants[f"{self.shorter} steps"] = self.harnesses[0], job
        return entrants


_PAIR = ("surefoot", "deepagents")
_LANGGRAPH = ("surefoot", "create_agent", "deepagents")
_ALL = (*_LANGGRAPH, "pydantic-ai")
_HALF = (Target(0.5, "deepagents"),)
_HALF_THE_DISK = Target(0.5, "deepagents", "disk_kib")
_LENGTHS = (25, 200)
_BOTH_WAYS = ("invoke", "ainvoke")


def _flat(harness: str, workload: Workload, shorter: int) -> Row:
    what, targets = f"last {measure.LAST_STEPS} steps", (Target(1.5),)
    take = measure.last_calls if harness == "middleware" else measure.last_steps
    return Row(what, workload, (harness,), targets, take=take, shorter=shorter)


ROWS = {
    "read": [Row("read step", Workload(n), _ALL, (*_HALF, _HALF_THE_DISK)) for n in _LENGTHS],
    "floor": [
        Row("read step", Workload(25), (*_PAIR, "floor"), interface=interface)
        for interface in ("invoke", "ainvoke", "stream", "astream")
    ],
    "interfaces": [
        Row("read step", Workload(n), _LANGGRAPH, _HALF, interface)
        for interface in ("ainvoke", "stream", "astream")
        for n in _LENGTHS
    ],
    "command": [Row("read step", Workload(25), ("surefoot run", *_PAIR))],
    "large": [
        Row("read step", Workload(10, result_bytes=2**20, records=records), _PAIR, _HALF)
        for records in (False, True)
    ],
    "write": [
        Row("write step", Workload(n, writes=True), ("surefoot", "pydantic-ai"), (Target(0.5),))
        for n in _LENGTHS
    ],
    "guard": [
        Row(
            "a guard's write",
            Workload(100, result_bytes=size, writes=True),
            ("guard", "dbos", "dbos, no intent", "two flushes"),
            (Target(0.5, "dbos"),),
            interface,
        )
        for interface in _BOTH_WAYS
        for size in (100, 2048)  # every word of a receipt is indexed
    ],
    "statements": [
        Row(what, workload, (harness,), take=measure.database_work)
        for what, harness, workload in (
            ("a guard's write", "guard", Workload(100, result_bytes=100, writes=True)),
            ("read step", "surefoot", Workload(100)),
            ("write step", "surefoot", Workload(100, writes=True)),
            ("task of one read", "surefoot", Workload(1)),
        )
    ],
    "profile": [
        Row(what, workload, (harness,), take=measure.profile)
        for what, harness, workload in (
            ("read step", "surefoot", Workload(200)),
            ("read step", "surefoot", Workload(10, result_bytes=2**20, records=True)),
            ("write step", "surefoot", Workload(200, writes=True)),
            ("a guard's write", "guard", Workload(200, result_bytes=100, writes=True)),
            ("guarded read", "middleware", Workload(25)),
        )
    ],
    "middleware": [
        *(
            Row("guarded read", Workload(n), ("middleware", "no middleware"), (Target(1.15),), way)
            for way in _BOTH_WAYS
            for n in _LENGTHS
        ),
        Row("unguarded read", Workload(25), ("beside a guard", "no middleware"), (Target(1.15),)),
    ],
    "concurrent": [
        Row(
            f"task, {measure.CONCURRENT_THREADS} at once, model at 200 ms",
            Workload(5, model_seconds=0.2),
            _ALL,
            (Target(0.5),),
            "ainvoke",
            measure.concurrent,
        )
    ],
    "resume": [
        Row("resume", Workload(1000, ends_in_approval=True), _PAIR, _HALF, take=measure.resume)
    ],
    "startup": [
        Row(
            "import, build, first step",
            Workload(1),
            ("surefoot", "create_agent"),
            (Target(1),),
            take=measure.startup,
        ),
        Row(
            "import and build",
            Workload(1),
            ("guard", "langchain.agents"),
            (Target(0.25),),
            take=measure.imports,
        ),
    ],
    "sizes": [
        Row("read step", workload, _PAIR)
        for workload in (
            Workload(5),
            Workload(1000, result_bytes=100),
            Workload(100, chinese=True),
            Workload(50, result_bytes=20_000),
            Workload(50, records=True),
            Workload(50, result_bytes=20_000, records=True),
            Workload(50, tools=200),
        )
    ],
    "flat": [
        _flat("guard", Workload(600, writes=True), 60),
        _flat("middleware", Workload(600, result_bytes=100, writes=True), 60),
    ],
    "memory": [
        Row("KiB of peak memory", Workload(n), ("surefoot",), take=measure.memory)
        for n in (200, 2000)
    ],
}
