"""The compiled graph that `build_agent` returns. Every way to run it locks its thread first."""

import asyncio
import os
from collections.abc import AsyncIterator, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot, StateUpdate
from pydantic import TypeAdapter

from surefoot.context import new_id
from surefoot.core import (
    DeclarationError,
    Identity,
    InputError,
    read_identity,
    signals_deferred,
    with_signals_deferred,
)
from surefoot.journal import open_journal
from surefoot.sessions import check_tenant
from surefoot.tasks import Harness
from surefoot.tools import blocking, drive, offload

from .admission import Undo
from .ag_ui import is_from_adapter, run_for_adapter
from .as_node import run_as_node
from .checkpoints import Checkpoints
from .configs import configurable_of, is_of_a_node, with_inherited
from .dry_runs import verdicts_of
from .edits import read_edits
from .inputs import Input, read_thread_id
from .invocation import Invocation
from .past_states import PastStates
from .wiring import Wiring, wire

Context = Identity | dict[str, Any] | None
Loop = asyncio.AbstractEventLoop | None


class Agent(CompiledStateGraph[Any, Any, Any, Any]):
    """The compiled LangGraph graph that `build_agent` returns.

    Each run needs a `thread_id` in its config, and takes the user's `Identity` as `context=`.
    """

    @classmethod
    def of(cls, harness: Harness, store: Any = None) -> Self:
        """Compile the graph for a harness. Applications call `build_agent` instead."""
        builder = wire(harness)
        compiled = builder.compile()
        # `compile` cannot make a subclass, so its parts are handed to the constructor.
        return cls(
            builder=builder,
            schema_to_mapper=compiled.schema_to_mapper,
            nodes=compiled.nodes,
            channels=compiled.channels,
            input_channels=compiled.input_channels,
            output_channels=compiled.output_channels,
            stream_channels=compiled.stream_channels,
            stream_mode=compiled.stream_mode,
            context_schema=compiled.context_schema,
            interrupt_before_nodes=compiled.interrupt_before_nodes,
            interrupt_after_nodes=compiled.interrupt_after_nodes,
            checkpointer=harness.journal.checkpointer(),
            store=store,
            name=harness.name,
        )

    @property
    def harness(self) -> Harness:
        """The model, tools and options that the agent was built with."""
        return cast(Wiring, self.builder).harness

    setup = harness  # the part that it has in common with a guard

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "checkpointer" and vars(self).get(name, value) is not value:
            raise DeclarationError(
                "An agent's checkpointer cannot be replaced: its checkpoints are saved in one "
                "transaction with its journal, where the sweeper and the console read them. Choose "
                "that place with build_agent(database=...). To keep your own checkpointer, add the "
                "agent as a node of a graph that is compiled with it."
            )
        super().__setattr__(name, value)

    def with_database(self, database: str | os.PathLike[str]) -> Self:
        """The same agent on another database."""
        return self.of(replace(self.harness, journal=open_journal(database), runs={}), self.store)

    def _invocation(
        self, input: Any, config: RunnableConfig, options: dict[str, Any], loop: Loop = None
    ) -> Invocation:
        caller = read_identity(options.pop("context", None))
        options.pop("checkpoint_during", None)
        options.update(durability="sync", context=caller)
        parent, dry = options.pop("parent", None), options.pop("dry", False)
        checkpoints = self._servers_checkpoints(config, loop)
        return Invocation(self.harness, input, config, caller, parent, dry, checkpoints)

    def _servers_checkpoints(self, config: RunnableConfig, loop: Loop) -> Checkpoints | None:
        """A server puts its own checkpointer into a copy of the graph, or into the config."""
        saver = config["configurable"].get(CONFIG_KEY_CHECKPOINTER, self.checkpointer)
        if saver is self.harness.journal.checkpointer():
            return None
        if not isinstance(saver, BaseCheckpointSaver):
            raise DeclarationError(
                "This copy of the agent has no checkpointer, so it could not pause or recover. "
                "Run the agent that build_agent() returned."
            )
        return Checkpoints(saver, loop)

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        """Run as `invoke` does, and yield LangGraph's chunks on the way."""
        return with_signals_deferred(self._stream(input, config, options))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        """Run until the task ends or pauses, and return the result with its `status`.

        `input` is a request with `messages`, a `Command(resume=...)` that answers a question, or
        None to continue after a crash or an outage.
        """
        with signals_deferred():  # once, and not again for each chunk
            if is_of_a_node(whole := with_inherited(self.config, config)):
                return drive(self._as_node(input, whole, options))
            return super().invoke(input, config, **options)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        """`invoke`, for async code."""
        if is_of_a_node(whole := with_inherited(self.config, config)):
            return await self._as_node(input, whole, options)
        return await super().ainvoke(input, config, **options)

    async def _as_node(self, state: Any, config: RunnableConfig, options: dict[str, Any]) -> Any:
        return await run_as_node(self, self.harness, state, config, options.get("context"))

    def _stream(
        self, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> Generator[Any, None, None]:
        if is_of_a_node(config := with_inherited(self.config, config)):
            yield drive(self._as_node(input, config, options))
            return
        invocation = self._invocation(input, config, options)
        with invocation.reporting_lost_message():
            try:
                drive(invocation.enter())
                chunks: Any = super().stream(invocation.input, invocation.config, **options)
                with closing(chunks):
                    for chunk in chunks:
                        yield from invocation.due_after(chunk)
            finally:
                drive(invocation.leave())
        yield from invocation.held_back

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        """`stream`, for async code."""
        if is_of_a_node(config := with_inherited(self.config, config)):
            yield await self._as_node(input, config, options)
            return
        invocation = self._invocation(input, config, options, asyncio.get_running_loop())
        with invocation.reporting_lost_message():
            try:
                await invocation.enter()
                chunks: Any = super().astream(invocation.input, invocation.config, **options)
                try:
                    async for chunk in chunks:
                        for due in invocation.due_after(chunk):
                            yield due
                finally:
                    if not chunks.ag_running:  # or closing would raise, and hide a signal's error
                        await chunks.aclose()
                await invocation.leave()
            except BaseException:  # not `finally`, which a signal can cut off before its first line
                await invocation.leave()
                raise
        for chunk in invocation.held_back:
            yield chunk

    def astream_events(self, input: Any, config: Any = None, **options: Any) -> Any:
        """Run as `ainvoke` does, and yield LangChain's events on the way."""
        stream = partial(super().astream_events, config=config)
        if is_from_adapter(options.get("context")):
            return run_for_adapter(self.harness, stream, input, options)
        return stream(input, **options)

    def cancel(self, config: RunnableConfig, *, context: Context = None) -> dict[str, Any]:
        """End the thread's task, whichever process runs it, and return the result.

        Nothing new starts. A write in flight is reconciled first, so the status can be
        `result_unknown`; the task then ends as soon as that write is settled.
        """
        if not self._request_cancel(config, context):
            if not (values := self.get_state(config).values):
                raise InputError(f"There is no thread {read_thread_id(config)!r} to cancel.")
            return {key: values[key] for key in self.output_channels if key in values}
        return dict(self.invoke(None, config, context=context))

    def undo(self, config: RunnableConfig, *, context: Context = None) -> dict[str, Any]:
        """Take back the last task's writes, newest first, through the gate.

        The task must have ended. Later turns that tried no write, such as "thanks", do not count.
        """
        return dict(self.invoke(Undo(), config, context=context))

    def dry_run(self, input: Any, *, context: Context = None) -> list[dict[str, Any]]:
        """The gate's verdict on each call of a task and of its sub-agents. No write is sent."""
        return drive(self.adry_run(input, context=context))

    async def adry_run(self, input: Any, *, context: Context = None) -> list[dict[str, Any]]:
        """`dry_run`, for async code."""
        thread_id, journal = f"dry-run-{new_id()}", self.harness.journal
        try:
            out = await run_thread(self, thread_id, input, context=context, dry=True)
            return await offload(verdicts_of, journal, thread_id, out)
        finally:
            await offload(journal.forget, thread_id)

    async def acancel(self, config: RunnableConfig, *, context: Context = None) -> dict[str, Any]:
        """`cancel`, for async code."""
        if await offload(self._request_cancel, config, context):
            return dict(await self.ainvoke(None, config, context=context))
        return await asyncio.to_thread(self.cancel, config, context=context)

    async def aundo(self, config: RunnableConfig, *, context: Context = None) -> dict[str, Any]:
        """`undo`, for async code."""
        return dict(await self.ainvoke(Undo(), config, context=context))

    def _request_cancel(self, config: RunnableConfig, context: Context) -> bool:
        self._check_reader(config, context)
        by = (read_identity(context) or Identity()).user
        return self.harness.journal.request_cancel(read_thread_id(config), by=by)

    def _check_reader(self, config: RunnableConfig, context: Context) -> None:
        if caller := read_identity(context):
            check_tenant(self.harness.journal.thread(read_thread_id(config)), caller)
        elif isinstance(tenant := configurable_of(config).get("tenant"), str):
            # `ag-ui-langgraph` reads with no context. The key may also be an application's own.
            thread = self.harness.journal.thread(read_thread_id(config))
            check_tenant(thread if thread and thread.tenant else None, Identity(tenant))

    def get_state(
        self, config: RunnableConfig, *, subgraphs: bool = False, context: Context = None
    ) -> StateSnapshot:
        """Read the thread's state. With `context`, another tenant's raises AccessDenied."""
        self._check_reader(config, context)
        return super().get_state(config, subgraphs=subgraphs)

    async def aget_state(
        self, config: RunnableConfig, *, subgraphs: bool = False, context: Context = None
    ) -> StateSnapshot:
        """`get_state`, for async code."""
        await offload(self._check_reader, config, context)
        return await super().aget_state(config, subgraphs=subgraphs)

    def get_state_history(
        self, config: RunnableConfig, *, context: Context = None, **options: Any
    ) -> Iterator[StateSnapshot]:
        """Yield the thread's states, newest first. `context` works as in `get_state`."""
        self._check_reader(config, context)
        return super().get_state_history(self._for_history(config), **options)

    async def aget_state_history(
        self, config: RunnableConfig, *, context: Context = None, **options: Any
    ) -> AsyncIterator[StateSnapshot]:
        """`get_state_history`, for async code."""
        await offload(self._check_reader, config, context)
        async for snapshot in super().aget_state_history(self._for_history(config), **options):
            yield snapshot

    def _for_history(self, config: RunnableConfig) -> RunnableConfig:
        given, journal = configurable_of(config), self.harness.journal
        saver = given.get(CONFIG_KEY_CHECKPOINTER, self.checkpointer)
        if saver is not journal.checkpointer() or "thread_id" not in given:
            return config
        past = PastStates(journal, thread_id := str(given["thread_id"]))
        saver = saver.with_lists(thread_id, past.lists_at)
        return {**config, "configurable": {**given, CONFIG_KEY_CHECKPOINTER: saver}}

    def bulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        """Edit the thread's `messages`, as `update_state` does. Other keys are refused."""
        edits, invocation = read_edits(supersteps), Invocation(self.harness, {}, config, None)
        with signals_deferred():
            try:
                drive(invocation.enter_to_edit())
                return super().bulk_update_state(config, edits)
            finally:
                drive(invocation.leave())

    async def abulk_update_state(
        self, config: RunnableConfig, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> RunnableConfig:
        """`bulk_update_state`, for async code."""
        edits, invocation = read_edits(supersteps), Invocation(self.harness, {}, config, None)
        try:
            await invocation.enter_to_edit()
            edited = await super().abulk_update_state(config, edits)
            await invocation.leave()
        except BaseException:
            await invocation.leave()
            raise
        return edited

    def get_input_jsonschema(self, config: RunnableConfig | None = None) -> dict[str, Any]:
        """The JSON Schema of a request."""
        return TypeAdapter(Input).json_schema()

    def get_context_jsonschema(self) -> dict[str, Any]:
        """The JSON Schema of an `Identity`, without credentials, which a server would store."""
        schema = TypeAdapter(Identity).json_schema()
        del schema["properties"]["credentials"]
        return schema


async def run_thread(agent: Agent, thread_id: str, input: Any, **options: Any) -> dict[str, Any]:
    """`invoke` for a coroutine that is being driven, and `ainvoke` for one on an event loop."""
    config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    if blocking():
        return dict(agent.invoke(input, config, **options))
    return dict(await agent.ainvoke(input, config, **options))
