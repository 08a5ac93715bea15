"""Time, as something passed in."""

import math
import time
from datetime import UTC, datetime, timedelta

from .errors import DeclarationError

Duration = float | timedelta


class Clock:
    """The wall clock. A simulation overrides both methods."""

    def now(self) -> float:
        return time.time()

    def skip(self, seconds: float) -> float:
        """Start a wait of `seconds`, and return how much of it has to pass in real time."""
        return seconds


class FakeClock(Clock):
    """A clock on which backoff and other waits take no real time. Timeouts of calls stay real."""

    def __init__(self, start: float | None = None) -> None:
        self._now = time.time() if start is None else start

    def now(self) -> float:
        return self._now

    def skip(self, seconds: float) -> float:
        self._now += seconds
        return 0


def is_amount(value: object) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return 0 <= value < math.inf


def to_seconds(name: str, value: Duration) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not is_amount(seconds):
        raise DeclarationError(
            f"{name}={value!r} is not a duration. Give seconds or a timedelta, zero or more."
        )
    return float(seconds)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
