"""The faults that the proxy can cause, and how it picks the requests that get them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypedDict, TypeVar

from surefoot.loopback import HttpRequest

T = TypeVar("T")

READ_METHODS = {"GET", "HEAD", "OPTIONS"}


class Fault(StrEnum):
    """A network fault that `FaultProxy` can put on one request."""

    REQUEST_LOST = "request_lost"  # Not forwarded; the connection closes.
    REPLY_LOST = "reply_lost"  # Forwarded; the connection closes.
    REPLY_DELAYED = "reply_delayed"  # Forwarded; the reply is held.
    ERROR_AFTER_COMMIT = "error_after_commit"  # Forwarded; the client gets 500.
    LATE_COMMIT = "late_commit"  # The connection closes; the request is held, then forwarded.
    NEVER_COMPLETES = "never_completes"  # Not forwarded; the client gets 202.
    UNAVAILABLE = "unavailable"  # Not forwarded; the client gets 503.


@dataclass
class SeenRequest:
    """A request as the client sent it, less credentials. `status` is the service's, if any."""

    method: str
    target: str
    headers: Mapping[str, str]
    body: bytes
    fault: Fault | None
    status: int | None = None


class Which(TypedDict, total=False):
    """The requests that a rule is for, as `FaultProxy` describes them."""

    times: int | None
    skip: int
    method: str | None
    path: str | None


@dataclass
class Rule(Generic[T]):
    value: T
    times: int | None = 1
    skip: int = 0
    method: str | None = None
    path: str | None = None

    def __post_init__(self) -> None:
        if (self.times is not None and self.times < 1) or self.skip < 0:
            raise ValueError("times must be at least 1, or None for always, and skip at least 0.")
        self._pattern = re.compile(self.path or "")

    def matches(self, request: HttpRequest) -> bool:
        if self.times == 0 or not self._pattern.search(request.target):
            return False
        if self.method is None:
            return request.method not in READ_METHODS
        return self.method.upper() in (request.method, "*")

    def fires(self) -> bool:
        """Count one matching request."""
        if self.skip:
            self.skip -= 1
            return False
        if self.times is not None:
            self.times -= 1
        return True
