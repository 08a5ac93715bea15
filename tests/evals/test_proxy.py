import threading
from contextlib import suppress

import httpx
import pytest

from surefoot.evals import Fault, FaultProxy
from surefoot.examples import DeskServer


@pytest.fixture
def server():
    with DeskServer() as server:
        yield server


@pytest.fixture
def proxy(server):
    with FaultProxy(server.url) as proxy:
        yield proxy


@pytest.fixture
def desk(server):
    return server.client()


@pytest.fixture
def proxied(server, proxy):
    return server.client(proxy.url)


def draft(desk, **options):
    return desk.create_draft("A123", 40, "cracked", **options)


def try_drafts(desk, count):
    for _ in range(count):
        with suppress(httpx.HTTPError):
            draft(desk)


@pytest.mark.parametrize(
    ("fault", "error", "landed"),
    [
        (Fault.REQUEST_LOST, "disconnected", 0),
        (Fault.REPLY_LOST, "disconnected", 1),
        (Fault.ERROR_AFTER_COMMIT, "got 500", 1),
        (Fault.UNAVAILABLE, "got 503", 0),
    ],
)
def test_a_fault_hits_only_the_next_write(proxy, proxied, desk, fault, error, landed):
    proxy.inject(fault)
    assert proxied.order("A123") == desk.order("A123")
    with pytest.raises(httpx.HTTPError, match=error):
        draft(proxied)
    assert len(desk.drafts()) == landed
    assert draft(proxied) == desk.drafts()[landed]


def test_an_accepted_write_never_lands(proxy, proxied, desk):
    proxy.inject("never_completes")
    assert draft(proxied) == {"status": "accepted"}
    assert (proxy.release(), desk.drafts()) == (0, [])


def test_a_delayed_reply_times_the_client_out_after_the_commit(server, proxy, desk):
    committed = threading.Event()
    proxy.after_commit(committed.set)
    proxy.inject(Fault.REPLY_DELAYED)
    with pytest.raises(httpx.ReadTimeout):
        draft(server.client(proxy.url, timeout=0.1))
    assert committed.wait(10)
    assert len(desk.drafts()) == 1


def test_a_late_commit_lands_after_an_empty_lookup(proxy, proxied):
    proxy.inject(Fault.LATE_COMMIT)
    with pytest.raises(httpx.RemoteProtocolError):
        draft(proxied, reference="op")
    assert proxied.find_draft("op") is None
    assert (proxy.release(), proxy.release()) == (1, 0)
    assert proxied.drafts() == [proxied.find_draft("op")]


def test_a_late_commit_can_land_by_itself(proxy, proxied, desk):
    committed = threading.Event()
    proxy.after_commit(committed.set)
    proxy.inject(Fault.LATE_COMMIT, seconds=0.01)
    try_drafts(proxied, 1)
    assert committed.wait(10)
    assert len(desk.drafts()) == 1


def test_closing_drops_what_is_held(server, proxy, proxied, desk):
    proxy.inject(Fault.LATE_COMMIT, seconds=3600)
    try_drafts(proxied, 1)
    proxy.close()
    assert (proxy.release(), desk.drafts()) == (0, [])


def test_faults_take_turns_and_keep_to_their_filters(proxy, proxied):
    proxy.inject(Fault.UNAVAILABLE, path="^/reminders")
    proxy.inject(Fault.REPLY_LOST, times=2)
    proxy.inject(Fault.REQUEST_LOST, skip=1)
    try_drafts(proxied, 5)
    assert [(seen.fault, seen.status) for seen in proxy.writes] == [
        ("reply_lost", 201),
        ("reply_lost", 201),
        (None, 201),
        ("request_lost", None),
        (None, 201),
    ]


def test_lookups_fail_while_other_reads_work(proxy, proxied):
    proxy.inject(Fault.UNAVAILABLE, times=None, method="GET", path="reference=")
    assert proxied.order("A123")["id"] == "A123"
    with pytest.raises(httpx.HTTPStatusError, match="503"):
        proxied.find_draft("op")
    proxy.clear()
    assert proxied.find_draft("op") is None


def test_only_if_match_stops_a_write_whose_order_changed_in_flight(proxy, proxied, desk):
    proxy.before_forward(lambda: desk.update_order("A123", {"note": "changed"}), times=2)
    with pytest.raises(httpx.HTTPStatusError, match="412"):
        draft(proxied, if_match=1)
    proxy.honours_if_match = False
    assert draft(proxied, if_match=2)["order_version"] == 3


@pytest.mark.parametrize(("dedupes", "landed"), [(True, 1), (False, 2)])
def test_keys_can_be_stripped_and_credentials_are_not_recorded(server, desk, dedupes, landed):
    with FaultProxy(server.url, dedupes=dedupes) as proxy:
        for _ in range(2):
            draft(server.client(proxy.url), idempotency_key="k")
    assert len(desk.drafts()) == landed
    assert [seen.headers["idempotency-key"] for seen in proxy.writes] == ["k", "k"]
    assert server.token not in repr(proxy.requests)


def test_a_fault_skips_only_the_requests_that_no_earlier_fault_took(proxy, proxied):
    for skip in (1, 1, 2):
        proxy.inject(Fault.REQUEST_LOST, skip=skip)
    try_drafts(proxied, 6)
    assert [n for n, seen in enumerate(proxy.writes) if seen.fault] == [1, 2, 4]


def test_a_broken_callback_is_not_swallowed(server):
    with pytest.raises(ZeroDivisionError), FaultProxy(server.url) as proxy:
        proxy.after_commit(lambda: 1 / 0)
        draft(server.client(proxy.url))


def test_bad_plans_are_refused(proxy):
    with pytest.raises(ValueError, match="reply_lost"):
        proxy.inject("lost_reply")
    with pytest.raises(ValueError, match="upstream_url"):
        FaultProxy("desk")
