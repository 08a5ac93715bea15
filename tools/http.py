"""Telling apart the ways in which an HTTP call fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from surefoot.core import NotSent, Rejected, shorten

from .retry import retry_after

# By name, since httpx and httpx2 have the same errors as unrelated classes.
_NEVER_LEFT = {"ConnectError", "ConnectTimeout", "PoolTimeout"}
# 408 and 409 can mean that the same request is still being worked on.
_INCONCLUSIVE = (408, 409, 425, 499)


@contextmanager
def http_errors() -> Iterator[None]:
    """Turn an httpx error into NotSent or Rejected where that is certain. Others stay unknown.

    Wrap one request, on a client with redirects and retries off: otherwise a connection error can
    come after a delivery.
    """
    try:
        yield
    except Exception as error:
        kind = type(error)
        if not kind.__module__.startswith("httpx"):
            raise
        if kind.__name__ in _NEVER_LEFT:
            raise NotSent(f"could not connect: {error}") from error
        response = getattr(error, "response", None)
        if response is None or not response.is_client_error:
            raise
        if response.status_code == 429:
            raise NotSent("the service is rate limiting", retry_after=retry_after(error)) from error
        if response.status_code in _INCONCLUSIVE:
            raise
        raise Rejected(f"HTTP {response.status_code}: {shorten(response.text, 500)}") from error
