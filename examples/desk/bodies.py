"""The request bodies that the desk accepts."""

from datetime import date
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from .records import OrderStatus

Name = Annotated[str, Field(min_length=1, max_length=255)]
Address = Annotated[str, Field(max_length=255, pattern=r"^[^@\s]+@[^@\s]+$")]
Note = Annotated[str, Field(max_length=100_000)]
Amount = Annotated[int, Field(ge=0, le=10**9)]
PositiveAmount = Annotated[int, Field(gt=0, le=10**9)]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Body(Strict):
    reference: Name | None = None


class NewDraft(Body):
    order_id: Name
    amount: PositiveAmount
    reason: Annotated[str, Field(min_length=1, max_length=2000)]


class NewReminder(Body):
    order_id: Name
    template_id: Name
    recipient: Address | None = None


class OrderChanges(Body):
    customer: Address | None = None
    status: OrderStatus | None = None
    refundable: Amount | None = None
    due_on: date | None = None
    note: Note | None = None


class RuleChanges(Body):
    approval_threshold: Amount | None = None
    max_refund: Amount | None = None


class NewOrder(Strict):
    """`refundable` defaults to the total, and both dates to the desk's today."""

    id: Name
    total: PositiveAmount
    refundable: Amount | None = None
    customer: Address = "customer@example.com"
    sku: Name = "MUG"
    quantity: PositiveAmount = 1
    status: OrderStatus = "delivered"
    placed_on: date | None = None
    due_on: date | None = None
    note: Note = ""


class NewOrders(Body):
    orders: list[NewOrder]
