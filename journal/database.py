"""What the journal needs from a database engine. The SQL above this is the same for all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver

Rows = list[tuple[Any, ...]]
Unlock = Callable[[], None]


class Session(Protocol):
    """A connection in use. Statements mark their parameters with `?`, and run in the order given.

    `execute` and `change` wait for their answer. The others let a statement share a round trip with
    later ones, so its error may be raised by any later call, or as the session ends.
    """

    # Adds a row to `table` for each number in a JSON list, followed by `more`, if it is new.
    insert_for_each: str

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Rows: ...

    def change(self, sql: str, parameters: Sequence[Any]) -> bool:
        """Whether the statement changed any row."""

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> None: ...

    def ask(self, sql: str, parameters: Sequence[Any]) -> Callable[[], Rows]:
        """Call the result for the rows, within the session or after its end."""

    def require(self, sql: str, parameters: Sequence[Any], unmet: Callable[[], Exception]) -> None:
        """If this UPDATE finds no row, no later statement runs, and `unmet()` is raised."""

    @property
    def saver(self) -> "BaseCheckpointSaver[Any]":
        """LangGraph's own saver for this engine, working inside this session's transaction."""


class Database(ABC):
    """Every method raises StorageError for trouble with the engine."""

    name: str  # for messages, so without any password
    many_machines = False
    has_one_connection = False  # in each process
    only_a_key = ""  # the option that stores a table as its primary key alone, and not twice
    checkpoint_tables: tuple[str, ...]  # the saver's; each has a thread_id column

    @abstractmethod
    def reading(self) -> AbstractContextManager[Session]: ...

    @abstractmethod
    def writing(self, *, durable: bool = False) -> AbstractContextManager[Session]:
        """One transaction. Every commit survives a killed process; a durable one, a power cut."""

    @abstractmethod
    def migrating(self) -> AbstractContextManager[Session]:
        """A transaction that no other process's migration runs beside."""

    @abstractmethod
    def has_table(self, session: Session, table: str) -> bool: ...

    @abstractmethod
    def prepare_checkpoints(self) -> None:
        """Have LangGraph's saver create its tables."""

    def require_current(self) -> None:
        """Raise StorageError if another database has taken over this one's journal."""
        return

    @abstractmethod
    def try_lock(self, name: str) -> Unlock | None:
        """Take a lock that dies with this process, or return None if it is held."""

    def lingers(self, name: str) -> bool:
        """Whether another process that took this lock still lives, and has not let go of it.

        An engine that takes locks away from silent processes must answer this: one may wake.
        """
        return False

    def server_time(self) -> float | None:
        """The time on the server's clock, if there is a server. It makes no round trip."""
        return None

    @abstractmethod
    def next_version(self, current: Any) -> Any:
        """The channel version after `current`, in the form that this engine's saver needs."""

    @abstractmethod
    def size(self) -> int:
        """Bytes on disk."""

    @abstractmethod
    def reclaim(self) -> None:
        """Make the space of deleted rows free again."""
