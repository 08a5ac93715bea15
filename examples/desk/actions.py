"""What each of the desk's endpoints does, inside the transaction that the server opened."""

import json
from dataclasses import dataclass
from datetime import date

from .bodies import Body, NewDraft, NewOrders, NewReminder, OrderChanges, RuleChanges
from .store import Refusal, Row, Store


@dataclass(frozen=True)
class Actions:
    """Every write that concerns an order compares `if_match` with that order's version."""

    store: Store
    today: date
    if_match: str | None = None

    def list_orders(
        self, placed_from: str | None = None, placed_to: str | None = None, **equal: str
    ) -> list[Row]:
        first, last = _day(placed_from, date.min), _day(placed_to, date.max)
        return [
            {"id": order["id"], "status": order["status"], "placed_on": order["placed_on"]}
            for order in self.store.select("orders", **equal)
            if first <= order["placed_on"] <= last
        ]

    def list_writes(self, **equal: str) -> list[Row]:
        rows = self.store.select("writes", **equal)
        return [row | {"receipt": json.loads(row["receipt"])} for row in rows]

    def rules(self, version: str | None = None) -> Row:
        if version is None:
            return self.store.select("rules")[-1]
        return self.store.get("rules", version, "version")

    def change_rules(self, body: RuleChanges) -> Row:
        rules = self.rules()
        self._require_version(rules, "The rules")
        changed = rules | _changes(body) | {"version": rules["version"] + 1}
        self.store.insert("rules", changed)
        return changed

    def add_orders(self, body: NewOrders) -> Row:
        today = self.today.isoformat()
        for new in body.orders:
            defaults = {"refundable": new.total, "placed_on": today, "due_on": today, "version": 1}
            order = defaults | new.model_dump(mode="json", exclude_none=True)
            _require_within_total(order)
            self.store.get("stock", new.sku, "sku")
            if not self.store.insert("orders", order):
                raise Refusal(409, f"Order {new.id!r} already exists.")
            self.store.create("payments", "pay", order_id=new.id, kind="charge", amount=new.total)
        return {"added": len(body.orders)}

    def update_order(self, body: OrderChanges, order_id: str) -> Row:
        order, changes = self._order(order_id), _changes(body)
        _require_within_total(order | changes)
        return self._revise(order, **changes)

    def create_draft(self, body: NewDraft) -> Row:
        # Several drafts for one order are allowed, so that a caller's duplicates can be counted.
        order, rules = self._order(body.order_id), self.rules()
        _require_refundable(order, body.amount)
        if body.amount > rules["max_refund"]:
            raise Refusal(422, f"The rules allow refunds of at most {rules['max_refund']}.")
        return self.store.create(
            "drafts",
            "draft",
            **body.model_dump(),
            status="draft",
            rule_version=rules["version"],
            order_version=order["version"],
        )

    def void_draft(self, body: Body, draft_id: str) -> Row:
        self._order(self._open_draft(draft_id)["order_id"])
        return self.store.update("drafts", draft_id, status="void")

    def pay_out(self, body: Body, draft_id: str) -> Row:
        draft = self._open_draft(draft_id)
        order = self._order(draft["order_id"])
        _require_refundable(order, draft["amount"])
        self._revise(order, refundable=order["refundable"] - draft["amount"])
        self.store.update("drafts", draft_id, status="paid")
        return self.store.create(
            "payments",
            "pay",
            order_id=order["id"],
            kind="refund",
            amount=draft["amount"],
            draft_id=draft_id,
            reference=body.reference,
        )

    def send_reminder(self, body: NewReminder) -> Row:
        order = self._order(body.order_id)
        template = self.store.get("templates", body.template_id)
        fields = body.model_dump() | {"recipient": body.recipient or order["customer"]}
        text = template["text"].format(order_id=order["id"], due_on=order["due_on"])
        return self.store.create("reminders", "reminder", **fields, text=text)

    def _order(self, order_id: str) -> Row:
        order = self.store.get("orders", order_id)
        self._require_version(order, f"Order {order_id!r}")
        return order

    def _revise(self, order: Row, **changes: object) -> Row:
        return self.store.update("orders", order["id"], **changes, version=order["version"] + 1)

    def _open_draft(self, draft_id: str) -> Row:
        draft = self.store.get("drafts", draft_id)
        if draft["status"] != "draft":
            raise Refusal(409, f"Draft {draft_id!r} is already {draft['status']}.")
        return draft

    def _require_version(self, record: Row, name: str) -> None:
        if self.if_match is None:
            return
        version = record["version"]
        tags = {tag.strip() for tag in self.if_match.split(",")}
        if not tags & {"*", f'"{version}"', str(version)}:
            raise Refusal(412, f"{name} changed: the version is now {version}. Read it again.")


def _changes(body: Body) -> Row:
    if changes := body.model_dump(mode="json", exclude_none=True, exclude={"reference"}):
        return changes
    raise Refusal(422, "Name at least one field to change.")


def _day(text: str | None, default: date) -> str:
    try:
        return (default if text is None else date.fromisoformat(text)).isoformat()
    except ValueError:
        raise Refusal(400, f"{text!r} is not a date; write it as YYYY-MM-DD.") from None


def _require_refundable(order: Row, amount: int) -> None:
    if amount > order["refundable"]:
        raise Refusal(422, f"Order {order['id']!r} has only {order['refundable']} left to refund.")


def _require_within_total(order: Row) -> None:
    if order["refundable"] > order["total"]:
        raise Refusal(422, f"refundable cannot be more than the total of {order['total']}.")
