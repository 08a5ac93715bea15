"""One process's turn on a thread: whom it acts for, its clock, and how it reaches outside."""

import json
import logging
from base64 import b64decode, b64encode
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Self

from surefoot.core import Identity, Operation, Readings, describe_error, plain_data
from surefoot.journal import WHOLE_READ, Event, Lease, TaskRecord
from surefoot.tools import Call, Tool, pause

from .errors import Cancelled, HookFailed, MissingCredentials
from .history import History
from .setup import Listener, Setup

log = logging.getLogger("surefoot")

_POLL_SECONDS = 0.3
_LISTENER_SECONDS = 5


class Session:
    """It lasts for as long as the thread's lock is held. A sub-agent's has a `parent`."""

    def __init__(
        self, setup: Setup, lease: Lease, caller: Identity | None, parent: Self | None = None
    ) -> None:
        self.setup, self.lease, self.caller, self.parent = setup, lease, caller, parent
        self.thread_id = lease.thread.id
        self.identity = Identity(lease.thread.tenant)
        self.detail: dict[str, Any] = {}  # of the step under way, for its record
        self.conflicts: set[str] = set()  # calls whose record changed after they were passed
        self.tries: dict[str, int] = {}  # sends that this session has begun, by operation id
        self.cleanups: dict[str, Callable[[], None]] = {}  # run if the session is torn down
        self.unsent: dict[str, dict[str, Decimal]] = {}  # amounts that a dry run or a batch adds up
        self._hung: Listener | None = None

    @property
    def task(self) -> TaskRecord:
        assert self.lease.task
        return self.lease.task

    @property
    def root(self) -> Self:
        return self.parent.root if self.parent else self

    @property
    def lineage(self) -> list[Self]:
        """The sessions from the root down to this one."""
        return [*self.parent.lineage, self] if self.parent else [self]

    @property
    def now(self) -> float:
        return self.setup.clock.now()

    @property
    def steady(self) -> float:
        return self.setup.clock.steady()

    @property
    def clocks(self) -> Readings:
        return self.setup.clock.read(self.setup.journal.database.server_time())

    def history(self) -> History:
        """The task up to now. A session that has a transcript knows more of it."""
        return History(self.lease)

    async def take_up(self, task: TaskRecord) -> None:
        """Work on `task` from here on. If it has begun before, the stored record stands."""
        await self.setup.offload(self.lease.enter_task, task)
        await self.act_for_requester()

    async def act_for_requester(self) -> None:
        """Take the identity that the task began with, less any rights that it has lost since."""
        self.identity = Identity(**self.task.identity)
        if self.caller and self.caller.user == self.identity.user:
            self.narrow(self.caller)
        await self.identify()

    def narrow(self, current: Identity) -> None:
        """A scope that is withdrawn stays withdrawn for the rest of the task."""
        self.identity = self.identity.narrowed_to(current)
        if self.identity.record() != self.task.identity:
            self.lease.change_task(identity=self.identity.record())
        if new := self.identity.credential_names.difference(self.task.credentials):
            self.lease.change_task(credentials=sorted([*self.task.credentials, *new]))

    async def identify(self) -> bool:
        """Ask the application what the task's user may do now. False if it cannot say."""
        if self.parent:
            if not await self.parent.identify():
                return False
            self.narrow(self.parent.identity)
        if self.setup.identify is None:
            return True
        try:
            current = await self.hook(self.setup.identify, self.identity)
        except HookFailed:
            return False
        if known := isinstance(current, Identity):
            self.narrow(current)
        return known

    @property
    def missing_credentials(self) -> MissingCredentials | None:
        needed = {name for each in self.lineage for name in each.task.credentials}
        names = sorted(needed - self.identity.credential_names)
        return MissingCredentials(names, self.identity.user) if names else None

    def require_credentials(self) -> None:
        """Call this before the user's code is given the identity. A cancelled task never waits."""
        if not self.lease.cancel and (missing := self.missing_credentials):
            raise missing

    def clean(self, value: Any) -> Any:
        """`value` as JSON data that can be stored, with no credential in it."""
        return plain_data(value, self.identity.secrets)

    def describe(self, error: BaseException) -> str:
        return describe_error(error, self.identity.secrets)

    def pack(self, artifact: Any) -> str:
        """What a tool returned for the application, as text for the journal."""
        return f"json:{b64encode(json.dumps(self.clean(artifact)).encode()).decode()}"

    def unpack(self, packed: str) -> Any:
        return json.loads(b64decode(packed.partition(":")[2]))

    def log(self, key: str, record: dict[str, Any]) -> None:
        """Add to this step's record."""
        self.detail.setdefault(key, []).append(record)

    async def end_step(
        self, node: str, trigger: str, status: str, reason: str | None, started: float
    ) -> None:
        await self.announce(self.log_step(node, trigger, status, reason, started))

    def log_step(
        self, node: str, trigger: str, status: str, reason: str | None, started: float
    ) -> Event:
        """Queue the step's record, and put the task into `status`. `started` is a `steady` time."""
        event = Event(
            thread_id=self.thread_id,
            step=self.lease.thread.steps + 1,
            task_id=self.lease.thread.task_id,
            at=self.now,
            seconds=round(self.steady - started, 6),
            node=node,
            trigger=trigger,
            status=str(status),
            detail=self.detail,
        )
        self.detail = {}
        self.lease.log(event, reason)
        return event

    async def announce(self, event: Event) -> None:
        if self.setup.on_event:
            brief = {key: value for key, value in event.detail.items() if key != WHOLE_READ}
            await self.notify(self.setup.on_event, vars(event) | {"detail": brief})

    async def notify(self, listener: Listener, news: dict[str, Any]) -> None:
        """Call a listener. One that raises or hangs cannot harm the task."""
        if self._hung is not listener:
            try:
                await self.hook(listener, self.clean(news), _LISTENER_SECONDS)
            except HookFailed as failure:
                log.warning("A listener failed on thread %r: %s", self.thread_id, failure)
                if isinstance(failure.__cause__, TimeoutError):
                    self._hung = listener

    async def commit(self) -> None:
        """Save every step so far. Whatever calls out of the process does this first."""
        await self.setup.offload(self.lease.commit)

    async def hook(self, function: Callable[[Any], Any], argument: Any, timeout: float = 60) -> Any:
        if self.lease.checkpoints or self.lease.task_unsaved:
            await self.commit()
        call = Call(function, argument)
        try:
            return await call.result(timeout)
        except (Exception, SystemExit) as error:
            raise HookFailed(self.describe(error)) from error

    def start(self, tool: Tool, args: dict[str, Any], op: Operation, call_id: str) -> Call:
        """Begin a call of the user's tool. Only the senders in `writes` may."""
        config = self.config_for(call_id)
        supplied = {name: self.supply(kind, op, config) for name, kind in tool.hidden.items()}
        return tool.start(args, supplied, config)

    async def call_built_in(self, tool: Tool, args: dict[str, Any], op: Operation) -> Any:
        supplied = {name: self.supply(kind, op, {}) for name, kind in tool.hidden.items()}
        return await tool(**tool.arguments.values(args), **supplied)

    def config_for(self, call_id: str) -> Any:
        return {"configurable": {"thread_id": self.thread_id, "tool_call_id": call_id}}

    def supply(self, kind: str, op: Operation, config: Any) -> Any:
        """The value of a tool's hidden parameter. A session inside a graph knows more kinds."""
        if kind == "InjectedToolCallId":
            return config["configurable"]["tool_call_id"]
        return {"op": op, "scene": self, "RunnableConfig": config}[kind]

    async def cancel_requested(self) -> bool:
        await self.setup.offload(self.lease.poll_cancel)
        return bool(self.lease.cancel or (self.parent and await self.parent.cancel_requested()))

    async def watch(self) -> None:
        """End a wait if the task is cancelled."""
        if await self.cancel_requested():
            raise Cancelled

    async def sleep(self, seconds: float, *, watching: bool = True) -> None:
        left = self.setup.clock.skip(seconds)
        while left > 0:
            await pause(min(left, _POLL_SECONDS) if watching else left)
            left -= _POLL_SECONDS if watching else left
            if watching:
                await self.watch()
