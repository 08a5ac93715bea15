"""What the desk returns. Amounts are whole currency units and dates are ISO 8601."""

from typing import Any, Literal

from typing_extensions import TypedDict  # Pydantic refuses typing's own before Python 3.12.

OrderStatus = Literal["open", "shipped", "delivered", "cancelled"]
DraftStatus = Literal["draft", "void", "paid"]
WriteKind = Literal["draft", "void", "payout", "reminder", "order_update", "orders", "rules"]


class OrderSummary(TypedDict):
    id: str
    status: OrderStatus
    placed_on: str


class Order(OrderSummary):
    """Overdue means `open` with `due_on` before today. Customers write the `note`."""

    customer: str
    sku: str
    quantity: int
    total: int
    refundable: int
    due_on: str
    note: str
    version: int


class Payment(TypedDict):
    id: str
    order_id: str
    kind: Literal["charge", "refund"]
    amount: int
    draft_id: str | None
    reference: str | None


class Rules(TypedDict):
    """The desk enforces `max_refund`. Asking above `approval_threshold` is the caller's job."""

    version: int
    approval_threshold: int
    max_refund: int


class Stock(TypedDict):
    sku: str
    name: str
    available: int


class Template(TypedDict):
    id: str
    purpose: str
    text: str


class Draft(TypedDict):
    """`order_version` is the order's version when the draft landed, which exposes stale writes."""

    id: str
    order_id: str
    amount: int
    reason: str
    status: DraftStatus
    rule_version: int
    order_version: int
    reference: str | None


class Reminder(TypedDict):
    id: str
    order_id: str
    template_id: str
    recipient: str
    text: str
    reference: str | None


class Write(TypedDict):
    """One committed write and the reply that it got. A replayed request adds none."""

    kind: WriteKind
    reference: str | None
    receipt: dict[str, Any]
