"""What policies and checks return."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Allow:
    """The call may run."""


@dataclass(frozen=True)
class Deny:
    """The call may not run. The model is told `reason`."""

    reason: str


@dataclass(frozen=True)
class Ask:
    """A person decides, and is shown `reason` and `evidence`."""

    reason: str
    evidence: Any = None


@dataclass(frozen=True)
class Passed:
    """The outside world is as it should be."""

    evidence: Any = None


@dataclass(frozen=True)
class Failed:
    """The outside world is not as it should be. The model is told `gap`."""

    gap: str


@dataclass(frozen=True)
class Pending:
    """It is too early to tell."""


Verdict = Allow | Deny | Ask
Finding = Passed | Failed | Pending
