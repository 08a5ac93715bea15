import asyncio
import json
import socket
from datetime import date
from decimal import Decimal
from enum import Enum

import httpx
import httpx2
import pytest
from support import say, thread

from surefoot import (
    AsyncHttp,
    DeclarationError,
    Http,
    NotSent,
    Operation,
    Rejected,
    http_errors,
    write_tool,
)
from surefoot.evals import Fault, call
from surefoot.examples import Desk
from surefoot.loopback import HangUp, HttpResponse, LoopbackServer

OP = Operation("op_1", "tool", {})


class Statuses(LoopbackServer):
    """Answers with the status that ends the path."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def respond(self, request):
        self.seen.append(request)
        last = request.path.rpartition("/")[2]
        if last == "hang-up":
            raise HangUp
        if last == "silence":
            self._closing.wait()
        status = int(last) if last.isdecimal() else 200
        return HttpResponse.json(
            status, {"why": "because"}, {"Retry-After": "7", "Location": "/404"}
        )


@pytest.fixture
def server():
    with Statuses() as server:
        yield server


class Blocking:
    """AsyncHttp with a new event loop for each request, so that one test serves both clients."""

    def __init__(self, *args, **options):
        self._http = AsyncHttp(*args, **options)

    def __getattr__(self, method):
        return lambda *args, **options: asyncio.run(getattr(self._http, method)(*args, **options))


@pytest.fixture(params=[Http, Blocking], ids=["sync", "async"])
def connect(request):
    return lambda url, **options: request.param(url, verify=False, trust_env=False, **options)


@pytest.fixture
def refusing_url():
    with socket.socket() as bound:  # ours, and not listening
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def test_a_write_carries_its_id_and_version(connect, server):
    http = connect(server.url)
    for method, version in [("post", 0), ("put", '"abc"'), ("patch", 'W/"a"'), ("delete", None)]:
        getattr(http, method)("/x", op=Operation("op_1", "tool", {}, version=version))
    http.post("/search", op=None)
    assert [(r.headers.get("idempotency-key"), r.headers.get("if-match")) for r in server.seen] == [
        ("op_1", '"0"'),
        ("op_1", '"abc"'),
        ("op_1", 'W/"a"'),
        ("op_1", None),
        (None, None),
    ]


def test_each_status_is_sorted_and_none_is_retried_or_followed(connect, server):
    http = connect(server.url)
    for status in (400, 401, 403, 404, 412, 422):
        with pytest.raises(Rejected, match=f"HTTP {status}.*because"):
            http.post("/{}", status, op=OP)
    for status in (303, 307, 408, 409, 500, 502, 503, 504):
        with pytest.raises(httpx.HTTPStatusError):
            http.post("/{}", status, op=OP)
    with pytest.raises(NotSent) as limited:
        http.post("/429", op=OP)
    assert limited.value.retry_after == 7
    assert http.get("/404", accept=[404]).status_code == 404
    assert len(server.seen) == 16


def test_only_a_failure_to_connect_proves_that_nothing_was_sent(connect, server, refusing_url):
    with pytest.raises(NotSent):
        connect(refusing_url).post("/", op=OP)
    with pytest.raises(httpx.RemoteProtocolError):
        connect(server.url).post("/hang-up", op=OP)
    with pytest.raises(httpx.ReadTimeout):
        connect(server.url).post("/silence", op=OP, timeout=httpx.Timeout(30, read=0.05))


def test_ids_stay_one_segment_and_requests_stay_on_the_host(connect, server, refusing_url):
    http = connect(f"{server.url}/v1")
    http.get("/orders/{}/items", "../a b?c#d")
    assert server.seen.pop().target == "/v1/orders/..%2Fa%20b%3Fc%23d/items"
    for arguments in [("/orders/{}", ".."), ("/orders/{}", ""), (refusing_url,), ("/orders", "A1")]:
        with pytest.raises(Rejected):
            http.delete(*arguments, op=OP)
    assert server.seen == []


def test_an_enum_goes_into_the_path_by_its_value(connect, server):
    connect(server.url).get("/orders/{}", Enum("State", {"OPEN": "open"}).OPEN)
    assert server.seen[0].target == "/orders/open"


def test_one_request_can_have_its_own_auth(connect, server):
    http = connect(server.url, auth=("app", "1"))
    http.post("/", op=OP, auth=("ann", "2"))
    http.get("/")
    sent = [seen.headers["authorization"] for seen in server.seen]
    assert sent == ["Basic YW5uOjI=", "Basic YXBwOjE="]


def test_dates_and_decimals_are_sent_as_json(connect, server):
    connect(server.url).post("/", op=OP, json={"on": date(2027, 1, 2), "sum": Decimal("1.10")})
    assert json.loads(server.seen[0].body) == {"on": "2027-01-02", "sum": "1.10"}


@pytest.mark.parametrize("client", [Http, AsyncHttp])
def test_unsafe_options_are_refused(client, server):
    with pytest.raises(DeclarationError, match="redirect"):
        client(server.url, follow_redirects=True)
    with pytest.raises(DeclarationError, match="base URL"):
        client("api.example.com")


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_http_errors_sorts_the_errors_of_your_own_client(library, server, refusing_url):
    with library.Client(verify=False, trust_env=False) as client:
        with pytest.raises(NotSent), http_errors():
            client.post(refusing_url)
        with pytest.raises(Rejected), http_errors():
            client.post(f"{server.url}/404").raise_for_status()
        with pytest.raises(library.HTTPStatusError), http_errors():
            client.post(f"{server.url}/303", follow_redirects=True).raise_for_status()


@pytest.mark.parametrize("second", [404, 429])
def test_a_no_after_the_tool_has_written_is_unknown(make_agent, connect, server, second):
    http = connect(server.url)

    @write_tool
    def create(op: Operation):
        http.post("/201", op=op)
        return http.get("/{}", second).json()

    assert (
        make_agent([call("create")], [create]).invoke(say(), thread())["status"] == "result_unknown"
    )
    assert [request.method for request in server.seen] == ["POST", "GET"]


def test_an_async_tool_resends_with_the_same_key_under_invoke_and_ainvoke(
    make_agent, desk_server, proxy
):
    http = AsyncHttp(proxy.url, headers={"Authorization": f"Bearer {desk_server.token}"})

    @write_tool(dedupes_for=3600)
    async def draft(order_id: str, op: Operation):
        body = {"order_id": order_id, "amount": 5, "reason": "late"}
        return (await http.post("/drafts", op=op, json=body)).json()

    script = [call("draft", order_id="A123"), "Done.", call("draft", order_id="B456"), "Done."]
    agent = make_agent(script, [draft])
    proxy.inject(Fault.REPLY_LOST)
    outs = [agent.invoke(say(), thread("sync"))]
    proxy.inject(Fault.ERROR_AFTER_COMMIT)
    outs.append(asyncio.run(agent.ainvoke(say(), thread("async"))))
    assert [out["operations"][0]["settled_by"] for out in outs] == ["resend", "resend"]
    with Desk(desk_server.url, desk_server.token) as desk:
        assert len(desk.drafts()) == 2
