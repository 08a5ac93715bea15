"""A call on its way through the gate, and what the gate needs to know of its conversation."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

from surefoot.core import Ask, Identity, Task, Verdict, digest
from surefoot.journal import Entry, Question
from surefoot.tools import Frozen, Tool, comparable


class Conversation:
    """Where calls come from. These are the answers for plain code, which means each call that it
    makes and has seen every receipt. A host with a model overrides them."""

    @property
    def has_model(self) -> bool:
        return False

    def sources(self, value: Any) -> set[str]:
        """Where a value was seen: any of "user", "field" and "untrusted"."""
        return set()

    def task(self, as_recorded: Task) -> Task:
        """What a hook gets as `op.task` while a call is judged."""
        return as_recorded

    async def verdicts(self, proposal: "Proposal") -> list[Verdict]:
        """What speaks against the way in which a call came about, such as a planted address."""
        return []

    async def earlier_speakers(self, proposal: "Proposal") -> list[Identity]:
        """The other people who named one of the call's values before the present request."""
        return []

    def overtaken(self, entry: Entry) -> str | None:
        """Why a write that never landed may no longer be wanted, so that none is sent unasked."""
        return None

    def unseen_writes(self) -> list[Entry]:
        """The thread's writes whose outcome it was never given, after a crash or a fork."""
        return []

    async def being_replayed(self, unseen: list[Entry]) -> list[Entry]:
        """Those of them that the present request made, before it was run again."""
        return unseen

    def receipt_stands(self, tool: Tool, replayed: Entry) -> bool:
        """Whether a replayed write can answer an equal call, though others may have followed it."""
        return True

    def repeats_by_accident(self, tool: Tool, earlier: Entry) -> bool:
        """Whether an equal call only says the same thing twice, so that the receipt is enough."""
        return False


@dataclass(frozen=True)
class ProposedCall:
    subject: str  # "<origin>:<call id>", which names the call within its thread for ever
    name: str
    args: dict[str, Any]
    conversation: Conversation
    id: str = ""  # the caller's own, which need not be unique


@dataclass
class Proposal:
    """A call with its tool and its frozen arguments. Once the gate returns it, it is a pass."""

    call: ProposedCall
    tool: Tool
    args: Frozen
    id: str = ""
    edited: bool = False
    version: Any = None
    occurrence: int = 0
    met: set[str] | None = None  # the writes with its key that other declarations had made
    concerns: list[Ask] = field(default_factory=list)
    guests: list[str] = field(default_factory=list)  # who could not have made it alone
    approval: Question | None = None
    passed_at: float = 0

    @property
    def subject(self) -> str:
        return self.call.subject

    @cached_property
    def digest(self) -> str:
        return digest(self.tool.name, self.args.action)

    @cached_property
    def action(self) -> str:
        return action_of(self.tool, self.args)


def action_of(tool: Tool, args: Frozen) -> str:
    """Equal for calls with equal keys, or with equal arguments if the tool declares no key."""
    return digest(tool.name, comparable(tool.arguments, args, tool.key))


class Grounds(Enum):
    INVALID = auto()  # the caller can correct it
    DENIED = auto()  # by a rule or a person
    EXPIRED = auto()
    ABANDONED = auto()  # a person gave up on the same action in another thread
    FAILED = auto()  # a read that raised, or a write that never left


@dataclass(frozen=True)
class Refusal:
    """The call had no effect, and `text` says why."""

    grounds: Grounds
    text: str
    digest: str | None = None  # of a call that was turned down


@dataclass(frozen=True)
class Known:
    """The journal has the outcome of this write, so nothing more is sent."""

    entry: Entry
    why: str = ""
    accidental: bool = False  # the caller has had its receipt, and said the same thing again


@dataclass(frozen=True)
class Responded:
    """The call is a question to the user, who has answered it."""

    text: str
