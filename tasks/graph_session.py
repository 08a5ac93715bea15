"""A session inside a LangGraph node: it has a transcript, and a state and config for tools."""

from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime

from surefoot.context import Sources, Transcript
from surefoot.core import Identity, Operation, as_numbers, holds_secret, redact
from surefoot.journal import Lease
from surefoot.sessions import History, Session, Setup

from .history import TranscriptHistory


class GraphSession(Session):
    def __init__(
        self, setup: Setup, lease: Lease, caller: Identity | None, parent: Self | None = None
    ) -> None:
        super().__init__(setup, lease, caller, parent)
        self.state: Mapping[str, Any] = {}
        self.config: RunnableConfig = {}
        self.transcript = Transcript()
        self.unseen: set[str] = set()  # writes whose outcome this branch has not been given
        self.memo: dict[str, Any] = {}  # caches, which never change an outcome
        self._sources: Sources | None = None
        self._trusted: list[Any] = []

    @property
    def follows_a_plan(self) -> bool:
        """Whether plain code proposes the steps."""
        return False

    @property
    def heard(self) -> str | None:
        """The id of the last message from the user that has been taken in."""
        return self.task.id

    @property
    def shown(self) -> Sequence[Mapping[str, Any]]:
        """The writes in this branch's `operations`, if the graph has those."""
        return ()

    def history(self, until: int | None = None) -> History:
        return TranscriptHistory(self, self.transcript, self.shown, self.memo, until)

    def given(self) -> list[Any]:
        """What the application has supplied, which counts as the user's words."""
        return [self.task.inputs, self.task.scope]

    @property
    def sources(self) -> Sources:
        parent = self.parent.sources if self.parent else None
        if self._sources is None or self._sources.transcript is not self.transcript:
            self._sources, self._trusted = Sources(self.transcript, self.setup.tools, parent), []
        if self._trusted != (given := self.given()):
            self._sources.trust(given)
            self._trusted = given
        return self._sources

    def note_seen(self, seen: set[str]) -> None:
        """Take the ids of the writes whose outcome the model has had, and read the others."""
        pruned = self.lease.thread.pruned  # those are gone from every branch, not unseen
        self.unseen = self.lease.operations.ids_since(pruned) - seen
        self.lease.operations.load("id", self.unseen)

    def config_for(self, call_id: str) -> RunnableConfig:
        configurable = {**self.config["configurable"], "tool_call_id": call_id}
        return {**self.config, "configurable": configurable}

    def supply(self, kind: str, op: Operation, config: Any) -> Any:
        match kind.split("."):
            case ["InjectedStore"]:
                return get_runtime().store
            case ["InjectedState"]:
                return dict(self.state)
            case ["InjectedState", field]:
                return self.state.get(field)
            case ["ToolRuntime"]:
                from langgraph.prebuilt import ToolRuntime

                runtime = get_runtime(Identity)
                return ToolRuntime(
                    state=dict(self.state),
                    context=op.identity,
                    config=config,
                    stream_writer=runtime.stream_writer,
                    tool_call_id=config["configurable"]["tool_call_id"],
                    store=runtime.store,
                )
        return super().supply(kind, op, config)

    def storable(self, artifact: Any) -> Any:
        """As it is, if a checkpoint can hold it and it has no credential. Otherwise as data."""
        if artifact is not None:
            with suppress(Exception):
                _, stored = self.setup.journal.checkpointer().serde.dumps_typed(artifact)
                text, secrets = stored.decode(errors="replace"), self.identity.secrets
                # A number is stored in binary, so its digits are not in the text.
                as_a_number = as_numbers(secrets) and holds_secret(artifact, secrets)
                if redact(text, secrets) == text and not as_a_number:
                    return artifact
        return self.clean(artifact)

    def pack(self, artifact: Any) -> str:
        kind, data = self.setup.journal.checkpointer().serde.dumps_typed(self.storable(artifact))
        return f"{kind}:{b64encode(data).decode()}"

    def unpack(self, packed: str) -> Any:
        kind, _, data = packed.partition(":")
        return self.setup.journal.checkpointer().serde.loads_typed((kind, b64decode(data)))
