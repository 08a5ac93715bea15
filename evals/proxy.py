"""A proxy that puts network faults between a client and any HTTP service."""

import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Unpack
from urllib.parse import SplitResult, urlsplit

from surefoot.loopback import HangUp, HttpRequest, HttpResponse, LoopbackServer

from .proxy_rules import READ_METHODS, Fault, Rule, SeenRequest, Which

Callback = Callable[[], object]

PER_CONNECTION = {"connection", "keep-alive", "transfer-encoding", "content-length", "host"}
CREDENTIAL = re.compile("auth|cookie|token|secret|api-?key")


class FaultProxy(LoopbackServer):
    """Forwards to `upstream_url`, except for the faults that you queue.

    `dedupes=False` strips `Idempotency-Key` and `honours_if_match=False` strips `If-Match`, so the
    service looks like one without them. Both are attributes too.

    Faults and callbacks apply to the next `times` matching requests (1 by default, and `None` for
    all), after letting `skip` pass. Writes match by default; `method` picks one method, or `"*"`
    for any. `path` is a regular expression searched in the path and query. Faults take turns in the
    order queued, while callbacks run beside them. An error in a callback is raised when the proxy
    closes.
    """

    def __init__(
        self,
        upstream_url: str,
        *,
        dedupes: bool = True,
        honours_if_match: bool = True,
        port: int = 0,
    ) -> None:
        super().__init__(port)
        self._upstream = urlsplit(upstream_url)
        if self._upstream.scheme not in ("http", "https") or not self._upstream.hostname:
            raise ValueError("upstream_url must look like http://127.0.0.1:8000.")
        self.dedupes = dedupes
        self.honours_if_match = honours_if_match
        self.requests: list[SeenRequest] = []
        self._lock = threading.Lock()
        self._faults: list[Rule[tuple[Fault, float | None]]] = []
        self._before: list[Rule[Callback]] = []
        self._after: list[Rule[Callback]] = []
        self._held: dict[Callback, threading.Timer | None] = {}
        self._releasing = threading.RLock()
        self._errors: list[Exception] = []

    @property
    def writes(self) -> list[SeenRequest]:
        """The requests so far, other than GET, HEAD and OPTIONS."""
        return [seen for seen in self.requests if seen.method not in READ_METHODS]

    def inject(
        self, fault: Fault | str, *, seconds: float | None = None, **which: Unpack[Which]
    ) -> None:
        """Queue a fault. What it holds is let go after `seconds`, or by `release`."""
        if fault not in list(Fault):
            raise ValueError(f"Unknown fault {fault!r}; choose from {', '.join(Fault)}.")
        self._faults.append(Rule((Fault(fault), seconds), **which))

    def before_forward(self, callback: Callback, **which: Unpack[Which]) -> None:
        """Run `callback` once a request has arrived, before the service can see it."""
        self._before.append(Rule(callback, **which))

    def after_commit(self, callback: Callback, **which: Unpack[Which]) -> None:
        """Run `callback` once the service has answered, before the client can know."""
        self._after.append(Rule(callback, **which))

    def release(self) -> int:
        """Let held requests and replies go, and count them. On return the writes have landed."""
        with self._releasing:
            return sum(self._let_go(action) for action in self._held.copy())

    def clear(self) -> None:
        """Forget queued faults and callbacks. What is held stays held."""
        with self._lock:
            self._faults, self._before, self._after = [], [], []

    def prepare(self, resources: ExitStack) -> None:
        """Arrange the clean-up that runs when the proxy closes."""
        resources.callback(self._wind_up)

    def respond(self, request: HttpRequest) -> HttpResponse:
        """Forward one request, with the fault that is due."""
        seen, seconds = self._admit(request)
        self._run_callbacks(self._before, request)
        match seen.fault:
            case Fault.REQUEST_LOST:
                raise HangUp
            case Fault.NEVER_COMPLETES:
                return HttpResponse.json(202, {"status": "accepted"})
            case Fault.UNAVAILABLE:
                return HttpResponse.error(503, "Service unavailable.")
            case Fault.LATE_COMMIT:
                self._hold(lambda: self._closing.is_set() or self._forward(request, seen), seconds)
                raise HangUp
        response = self._forward(request, seen)
        match seen.fault:
            case Fault.REPLY_LOST:
                raise HangUp
            case Fault.ERROR_AFTER_COMMIT:
                return HttpResponse.error(500, "Internal server error.")
            case Fault.REPLY_DELAYED:
                released = threading.Event()
                self._hold(released.set, seconds)
                if not self._closing.is_set():
                    released.wait()
        return response

    def _admit(self, request: HttpRequest) -> tuple[SeenRequest, float | None]:
        headers = {k: v for k, v in request.headers.items() if not CREDENTIAL.search(k)}
        with self._lock:
            queued = (rule.value for rule in self._faults if rule.matches(request) and rule.fires())
            fault, seconds = next(queued, (None, None))
            seen = SeenRequest(request.method, request.target, headers, request.body, fault)
            self.requests.append(seen)
        return seen, seconds

    def _run_callbacks(self, rules: list[Rule[Callback]], request: HttpRequest) -> None:
        with self._lock:
            callbacks = [rule.value for rule in rules if rule.matches(request) and rule.fires()]
        for callback in callbacks:
            try:
                callback()
            except Exception as error:
                self._errors.append(error)

    def _forward(self, request: HttpRequest, seen: SeenRequest) -> HttpResponse:
        stripped = set(PER_CONNECTION)
        if not self.dedupes:
            stripped.add("idempotency-key")
        if not self.honours_if_match:
            stripped.add("if-match")
        headers = {k: v for k, v in request.headers.items() if k not in stripped}
        try:
            response = _exchange(self._upstream, replace(request, headers=headers))
        except (OSError, HTTPException) as error:
            return HttpResponse.error(502, f"The service did not answer: {error}")
        seen.status = response.status
        self._run_callbacks(self._after, request)
        return response

    def _hold(self, action: Callback, seconds: float | None) -> None:
        timer = None if seconds is None else threading.Timer(seconds, self._let_go, [action])
        self._held[action] = timer
        if timer:
            timer.start()

    def _let_go(self, action: Callback) -> bool:
        with self._releasing:
            if action not in self._held:
                return False
            if timer := self._held.pop(action):
                timer.cancel()
            action()
            return True

    def _wind_up(self) -> None:
        self.release()  # Frees waiting threads. Late commits see that we are closing, and drop.
        if self._errors:
            raise self._errors[0]


def _exchange(upstream: SplitResult, request: HttpRequest) -> HttpResponse:
    # A fresh connection each time, so that a stale one never adds a fault that nobody asked for.
    connect = HTTPSConnection if upstream.scheme == "https" else HTTPConnection
    with closing(connect(upstream.netloc, timeout=120)) as connection:
        target = upstream.path.rstrip("/") + request.target
        connection.request(request.method, target, request.body or None, request.headers)
        reply = connection.getresponse()
        headers = [(k, v) for k, v in reply.getheaders() if k.lower() not in PER_CONNECTION]
        return HttpResponse(reply.status, reply.read(), headers)
