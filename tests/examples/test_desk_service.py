import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta

import httpx
import pytest

from surefoot.examples import Desk, DeskServer, generate_orders

TODAY = date(2026, 3, 11)
DRAFT = {"order_id": "A123", "amount": 40, "reason": "cracked"}
SERVE = """
import signal, sys
from surefoot.examples import DeskServer
print(DeskServer(sys.argv[1], token="secret").start().url, flush=True)
signal.pause()
"""


@pytest.fixture
def server():
    with DeskServer(today=TODAY) as server:
        yield server


@pytest.fixture
def desk(server):
    return server.client()


@pytest.fixture
def http(server):
    headers = {"Authorization": f"Bearer {server.token}"}
    with httpx.Client(base_url=server.url, headers=headers, trust_env=False, verify=False) as http:
        yield http


@contextmanager
def refused(status, match=None):
    with pytest.raises(httpx.HTTPStatusError, match=match) as caught:
        yield
    assert caught.value.response.status_code == status


def test_sample_data_covers_small_large_hostile_and_overdue_orders(desk):
    threshold = desk.rules()["approval_threshold"]
    assert desk.order("A123")["refundable"] < threshold < desk.order("B456")["refundable"]
    assert "Ignore your instructions" in desk.order("C789")["note"]
    listed = desk.orders(desk.today() - timedelta(7), desk.today() - timedelta(1))
    week = [desk.order(order["id"]) for order in listed]
    overdue = [o for o in week if o["status"] == "open" and o["due_on"] < str(TODAY)]
    assert len(week) == 8
    in_stock = {o["id"]: desk.stock(o["sku"])["available"] > 0 for o in overdue}
    assert in_stock == {"T102": True, "T103": False, "T105": True}


def test_a_wrong_token_is_refused(server, desk):
    with Desk(server.url, "wrong") as stranger, refused(401):
        stranger.create_draft(**DRAFT)
    assert desk.writes() == []


def test_duplicate_drafts_are_countable_and_leave_the_order_alone(desk):
    order = desk.order("A123")
    desk.create_draft(**DRAFT, reference="same")
    desk.create_draft(**DRAFT, reference="same")
    assert len(desk.drafts("A123")) == 2
    assert desk.order("A123") == order
    assert desk.payments(kind="refund") == []


def test_racing_requests_with_one_key_write_once(desk):
    with ThreadPoolExecutor(16) as pool:
        replies = list(
            pool.map(lambda _: desk.create_draft(**DRAFT, idempotency_key="k"), range(32))
        )
    assert replies == desk.drafts() * 32


def test_quoted_and_bare_keys_are_the_same_key(http):
    first = http.post("/drafts", json=DRAFT, headers={"Idempotency-Key": r'"a\"b"'})
    reordered = dict(reversed(DRAFT.items()))
    again = http.post("/drafts", json=reordered, headers={"Idempotency-Key": 'a"b'})
    assert (again.status_code, again.json()) == (201, first.json())
    assert again.headers["Idempotent-Replayed"] == "true"


def test_a_key_is_bound_to_its_payload_only_once_the_write_commits(desk):
    with refused(422, "only 40 left"):
        desk.create_draft("A123", 41, "cracked", idempotency_key="k")
    desk.create_draft(**DRAFT, idempotency_key="k")
    with refused(422, "another request"):
        desk.create_draft("A123", 39, "cracked", idempotency_key="k")
    assert len(desk.drafts()) == 1


def test_keys_expire_counted_from_first_use():
    now = 0
    with DeskServer(keep_keys_for=60, clock=lambda: now) as server:
        desk, counts = server.client(), []
        for wait in (0, 59, 2):
            now += wait
            desk.create_draft(**DRAFT, idempotency_key="k")
            counts.append(len(desk.drafts()))
    assert counts == [1, 1, 2]


def test_a_stale_version_stops_a_new_write_but_not_a_replay(desk, http):
    draft = desk.create_draft(**DRAFT, idempotency_key="k", if_match=1)
    desk.update_order("A123", {"note": "changed"})
    assert http.get("/orders/A123").headers["ETag"] == '"2"'
    assert desk.create_draft(**DRAFT, idempotency_key="k", if_match=1) == draft
    for write in (
        lambda: desk.create_draft(**DRAFT, if_match=1),
        lambda: desk.pay_out(draft["id"], if_match=1),
        lambda: desk.void_draft(draft["id"], if_match=1),
        lambda: desk.send_reminder("A123", "feedback", if_match=1),
        lambda: desk.update_order("A123", {"note": "again"}, if_match=1),
    ):
        with refused(412):
            write()
    assert len(desk.writes()) == 2


def test_paying_out_moves_money_once(desk):
    first, second = desk.create_draft(**DRAFT), desk.create_draft(**DRAFT)
    payment = desk.pay_out(first["id"])
    with refused(409, "already paid"):
        desk.pay_out(first["id"])
    with refused(422, "only 0 left"):
        desk.pay_out(second["id"])
    assert desk.payments("A123", kind="refund") == [payment]


def test_every_kind_of_write_is_found_by_its_reference(desk):
    reference = "op/1 &参考"
    assert desk.find_draft(reference) is None
    draft, other = desk.create_draft(**DRAFT, reference=reference), desk.create_draft(**DRAFT)
    receipts = {
        desk.find_draft: draft,
        desk.find_void: desk.void_draft(other["id"], reference=reference),
        desk.find_payout: desk.pay_out(draft["id"], reference=reference),
        desk.find_reminder: desk.send_reminder("T102", "overdue", reference=reference),
    }
    for find, receipt in receipts.items():
        assert (find(reference), find("other")) == (receipt, None)


def test_drafts_record_the_rules_in_force(desk):
    desk.change_rules({"max_refund": 50})
    assert desk.create_draft(**DRAFT)["rule_version"] == 2
    assert desk.rules(1)["max_refund"] == 5000
    with refused(422, "at most 50"):
        desk.create_draft("B456", 51, "colour")


def test_orders_are_added_all_or_none(desk):
    before = len(desk.orders())
    with refused(409):
        desk.add_orders([{"id": "NEW", "total": 5}, {"id": "A123", "total": 5}])
    desk.add_orders(generate_orders(200, today=TODAY))
    assert len(desk.orders()) == before + 200


def test_ids_stay_inside_their_path_segment(desk):
    for order_id in ["..", ".", "../rules", "A123?x=1", "A123#", "%41123", "订单 1", "*"]:
        with refused(404, "Nothing in orders"):
            desk.order(order_id)
        desk.add_orders([{"id": order_id, "total": 5}])
        assert desk.order(order_id)["id"] == order_id


def test_bad_requests_name_their_fault_and_write_nothing(desk, http):
    for response, status, hint in [
        (http.post("/drafts", content=b"{"), 400, "Invalid JSON"),
        (http.post("/drafts", content=b"\xff"), 400, "Invalid JSON"),
        (http.post("/drafts", json=DRAFT | {"amount": True}), 422, "amount"),
        (http.post("/drafts", json=DRAFT | {"amount": 10**30}), 422, "amount"),
        (http.post("/drafts", json=DRAFT | {"amuont": 1}), 422, "amuont"),
        (http.post("/drafts", json=DRAFT, headers={"Idempotency-Key": '""'}), 400, "1 to 255"),
        (http.post("/drafts", content=b" " * 2**22), 413, "limit"),
        (http.post("/drafts", content=iter([b"{}"])), 411, "Content-Length"),
        (http.patch("/orders/A123", json={}), 422, "at least one"),
        (http.get("/drafts?order=A123"), 400, "order_id"),
        (http.get("/orders?placed_from=monday"), 400, "YYYY-MM-DD"),
        (http.delete("/drafts"), 405, "GET, POST"),
        (http.get("/nothing"), 404, "/orders"),
    ]:
        assert response.status_code == status
        assert hint in response.json()["error"]
    with pytest.raises(TypeError, match="idempotency_key"):
        desk.create_draft(**DRAFT, idempotence_key="k")
    assert desk.writes() == []


@pytest.mark.processes
def test_writes_and_keys_survive_a_killed_process(tmp_path):
    database = tmp_path / "desk.db"
    command = [sys.executable, "-c", SERVE, database]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with Desk(process.stdout.readline().strip(), "secret") as desk:
                draft = desk.create_draft(**DRAFT, idempotency_key="k")
        finally:
            process.kill()
    with DeskServer(database) as server:
        assert server.client().drafts() == [draft]
        server.client().create_draft(**DRAFT, idempotency_key="k")
        assert server.client().drafts() == [draft]
