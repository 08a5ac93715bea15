"""Calling HTTP APIs from tools."""

import logging
import os
import re
from asyncio import AbstractEventLoop, get_running_loop
from collections.abc import Awaitable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import cache, partial
from itertools import count
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar
from urllib.parse import quote

from pydantic_core import to_jsonable_python

from surefoot.core import DeclarationError, NotSent, Operation, Rejected

from .http_failures import INCONCLUSIVE, UNSEEN, sent_by_this_write, sorting_errors
from .preconditions import Read, VersionReads, entity_tag, nonstandard_source, precondition

if TYPE_CHECKING:
    import httpx

C = TypeVar("C")
R = TypeVar("R")

_KEY = "Idempotency-Key"
_NOT_FOR_BUILDING = ("accept", "if_match", "auth")


@dataclass
class _Write:
    """A request that a call of a tool has sent, and that may have changed something."""

    request: "httpx.Request"
    failed: bool = False

    def is_retried_by(self, request: "httpx.Request") -> bool:
        import httpx

        mine = self.request
        if (mine.method, mine.url) != (request.method, request.url):
            return False
        in_memory = all(isinstance(each.stream, httpx.ByteStream) for each in (mine, request))
        return self.failed or (in_memory and mine.content == request.content)


def _idempotency_key(op: Operation, request: "httpx.Request", sent: list[object]) -> str:
    """A service would answer a second write under the same key with the first one's reply."""
    writes = (each for each in sent if isinstance(each, _Write))
    earlier = [write for write in writes if write.request.url.netloc == request.url.netloc]
    for write in reversed(earlier):
        if write.is_retried_by(request):
            return write.request.headers[_KEY]
    used = {write.request.headers[_KEY] for write in earlier}
    keys = (op.id if number == 1 else f"{op.id}-{number}" for number in count(1))
    return next(key for key in keys if key not in used)


@dataclass
class _Exchange:
    """One request and its reply. All that the sync and the async client have in common."""

    method: str
    path: str
    ids: tuple[object, ...]
    op: Operation | None
    options: dict[str, Any]
    reads: VersionReads
    write: _Write | None = None

    @contextmanager
    def sending(self, client: "httpx.Client | httpx.AsyncClient") -> Iterator["httpx.Request"]:
        sent = sent_by_this_write()
        try:
            with sorting_errors():
                request = self._build(client)
                if self.op:
                    request.headers.setdefault(_KEY, _idempotency_key(self.op, request, sent))
                    self.write = _Write(request)
                    sent.append(self.write)
                yield request
        except (NotSent, Rejected) as no:
            sent[:] = [write for write in sent if write is not self.write]
            # "Nothing was changed" may no longer be true of the tool's call as a whole.
            if any(isinstance(no, NotSent) or each is not UNSEEN for each in sent):
                raise RuntimeError(f"a request failed after an earlier write: {no}") from no
            raise
        except BaseException:
            self._note_failure()
            raise

    @property
    def auth(self) -> Any:
        """httpx takes this option as a request is sent, and the others as it is built."""
        import httpx

        return self.options.get("auth", httpx.USE_CLIENT_DEFAULT)

    def _note_failure(self) -> None:
        if self.write:
            self.write.failed = True

    def _build(self, client: "httpx.Client | httpx.AsyncClient") -> "httpx.Request":
        options = {
            name: value for name, value in self.options.items() if name not in _NOT_FOR_BUILDING
        }
        try:
            if "json" in options:
                options["json"] = to_jsonable_python(options["json"])
            if self.path.count("{}") != len(self.ids):
                raise ValueError("the path needs one {} for each id")
            path = self.path.format(*map(_segment, self.ids)) if self.ids else self.path
            request = client.build_request(self.method, path, **options)
        except Exception as error:
            raise Rejected(f"the request cannot be made: {error}") from error
        ours, theirs = client.base_url, request.url
        if (theirs.scheme, theirs.netloc) != (ours.scheme, ours.netloc):
            raise Rejected(
                f"this client calls only {ours.host}, so that its credentials stay there"
            )
        if self.op:
            for name, value in self._precondition(request, self.op).items():
                request.headers.setdefault(name, value)
        return request

    def _precondition(self, request: "httpx.Request", op: Operation) -> dict[str, str]:
        wanted = self.options.get("if_match")
        if not isinstance(wanted, bool | None):
            raise Rejected("if_match= is True or False. Give a tag of your own in headers=")
        if wanted and (tag := entity_tag(op.version)):
            return {"If-Match": tag}
        if wanted:
            raise Rejected(f"if_match=True needs a tag from version=, not {op.version!r}")
        if wanted is False or op.version is None:
            return {}
        if not (headers := precondition(request, op.version, self.reads.of(op.id))):
            _warn_once(op.tool)
        return headers

    def doubted(self, response: "httpx.Response") -> Read | None:
        """What to read again, if a 412 may be about the kind of tag rather than about a change."""
        import httpx

        write = response.request
        if response.status_code != 412 or not self.op or self.options.get("if_match") is not None:
            return None
        is_the_tools_own = "if-match" in httpx.Headers(self.options.get("headers"))
        if is_the_tools_own or not isinstance(write.stream, httpx.ByteStream):  # or it is spent
            return None
        return nonstandard_source(write, self.op.version, self.reads.of(self.op.id))

    def checked(self, response: "httpx.Response") -> "httpx.Response":
        self.reads.note(response)
        if response.is_server_error or response.status_code in (*INCONCLUSIVE, 429):
            self._note_failure()
        accepted: Collection[int] = self.options.get("accept", ())
        return response if response.status_code in accepted else response.raise_for_status()


@cache
def _warn_once(tool: str) -> None:
    logging.getLogger("surefoot").warning(
        "The version= of %s is no entity tag, so the service cannot refuse a write that goes stale "
        "on its way. Return the record's ETag, or pass if_match=True or if_match=False.",
        tool,
    )


def _segment(value: object) -> str:
    value = value.value if isinstance(value, Enum) else value
    if str(value) in ("", ".", ".."):  # these would name another resource, however escaped
        raise ValueError(f"{value!r} is not an id")
    return quote(str(value), safe="")


class _Client(Generic[C, R]):
    _library_class: str

    def __init__(self, base_url: str, *, timeout: float = 30, **options: Any) -> None:
        if not re.match(r"https?://[^/]", str(base_url)):
            raise DeclarationError("Give a base URL such as https://api.example.com/v1.")
        if options.get("follow_redirects"):
            raise DeclarationError(
                "After a redirect, a write that landed can look as if it was never sent. "
                "Leave follow_redirects out, and use the final address as the base URL."
            )
        self._options = {"base_url": base_url, "timeout": timeout, **options}
        self._clients: dict[tuple[int, AbstractEventLoop | None], C] = {}
        self._reads = VersionReads()
        self._client(None)  # so that a wrong option fails now

    def _client(self, loop: AbstractEventLoop | None) -> C:
        """One for each process and event loop, since connections can be shared by neither."""
        import httpx

        if (client := self._clients.get(key := (os.getpid(), loop))) is None:
            client = getattr(httpx, self._library_class)(**self._options)
            alive = {k: c for k, c in self._clients.items() if not (k[1] and k[1].is_closed())}
            self._clients = alive | {key: client}
        return client

    def _send(self, exchange: _Exchange) -> R:
        raise NotImplementedError

    def get(self, path: str, *ids: object, **options: Any) -> R:
        """Send a GET. Each of `ids` is escaped into a `{}` of `path`."""
        return self._send(_Exchange("GET", path, ids, None, options, self._reads))

    def post(self, path: str, *ids: object, op: Operation | None, **options: Any) -> R:
        """Send a POST with `op.id` as its idempotency key. `op=None` marks one that only reads."""
        return self._send(_Exchange("POST", path, ids, op, options, self._reads))

    def put(self, path: str, *ids: object, op: Operation | None, **options: Any) -> R:
        """Send a PUT with `op.id` as its idempotency key."""
        return self._send(_Exchange("PUT", path, ids, op, options, self._reads))

    def patch(self, path: str, *ids: object, op: Operation | None, **options: Any) -> R:
        """Send a PATCH with `op.id` as its idempotency key."""
        return self._send(_Exchange("PATCH", path, ids, op, options, self._reads))

    def delete(self, path: str, *ids: object, op: Operation | None, **options: Any) -> R:
        """Send a DELETE with `op.id` as its idempotency key."""
        return self._send(_Exchange("DELETE", path, ids, op, options, self._reads))


class Http(_Client["httpx.Client", "httpx.Response"]):
    """An httpx client for tools. It follows no redirect, and repeats nothing that may have landed.

    `ids` are escaped into the `{}` of `path`. A write sends `op.id` as Idempotency-Key, and is
    conditional on `op.version` as far as the service allows. `if_match=True` insists on If-Match,
    and False leaves it out. Pass `op=None` for a POST that only reads. A status that is neither 2xx
    nor listed in `accept=` raises, as `http_errors` sorts it. Other options go to httpx.
    """

    _library_class = "Client"

    def _send(self, exchange: _Exchange) -> "httpx.Response":
        client = self._client(None)
        send = partial(client.send, auth=exchange.auth)
        with exchange.sending(client) as request:
            response = send(request)
            if (read := exchange.doubted(response)) and read.holds(send(read.again())):
                del request.headers["If-Match"]
                response = send(request)
            return exchange.checked(response)

    def close(self) -> None:
        """Close this process's connections. A later request opens new ones."""
        if client := self._clients.pop((os.getpid(), None), None):
            client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class AsyncHttp(_Client["httpx.AsyncClient", Awaitable["httpx.Response"]]):
    """`Http` for async tools. It serves any number of event loops."""

    _library_class = "AsyncClient"

    async def _send(self, exchange: _Exchange) -> "httpx.Response":
        client = self._client(get_running_loop())
        send = partial(client.send, auth=exchange.auth)
        with exchange.sending(client) as request:
            response = await send(request)
            if (read := exchange.doubted(response)) and read.holds(await send(read.again())):
                del request.headers["If-Match"]
                response = await send(request)
            return exchange.checked(response)

    async def aclose(self) -> None:
        """Close the connections of the running loop."""
        if client := self._clients.pop((os.getpid(), get_running_loop()), None):
            await client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()
