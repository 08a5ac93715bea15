"""The recipe. Each refund carries its operation's id as metadata, so a lookup can find it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import stripe
from pydantic import Field

from surefoot import (
    Allow,
    Ask,
    Deny,
    Failed,
    NotSent,
    Operation,
    Passed,
    Pending,
    Rejected,
    Service,
    Tool,
    http_errors,
    read_tool,
    write_tool,
)

ChargeId = Annotated[str, Field(pattern=r"^(ch|py)_[A-Za-z0-9_]+$")]
Amount = Annotated[int, Field(gt=0, description="In the currency's smallest unit, such as cents")]

_STRIPE = Service("stripe")
_VOID = ("failed", "canceled")


def stripe_client(api_key: str, url: str = stripe.DEFAULT_API_BASE) -> stripe.StripeClient:
    """A client that leaves retries to the harness, on httpx, whose errors say if a request left."""
    return stripe.StripeClient(
        api_key,
        base_addresses={"api": url},
        max_network_retries=0,
        http_client=stripe.HTTPXClient(timeout=30, allow_sync_methods=True),
    )


@contextmanager
def stripe_errors() -> Iterator[None]:
    """Name the definite noes. A 500, a 409 and an idempotency error stay unknown."""
    try:
        yield
    except stripe.APIConnectionError as error:
        with http_errors():
            raise (error.__cause__ or error) from None
    except stripe.StripeError as error:
        if error.http_status == 429:
            raise NotSent("Stripe is rate limiting") from error
        if error.http_status in (400, 401, 402, 403, 404) and not isinstance(
            error, stripe.IdempotencyError
        ):
            raise Rejected(str(error)) from error
        raise


def stripe_tools(
    client: stripe.StripeClient,
    *,
    ask_above: int = 10_000,
    dedupes_for: float | None = None,
    settles_within: float | None = None,
) -> list[Tool]:
    """`get_charge` and `refund_charge`. By default only the lookup settles a lost refund.

    Stripe itself keeps keys for a day, so pass `dedupes_for=24 * 3600` there. localstripe ignores
    keys, and with that option would refund twice.
    """

    @read_tool(service=_STRIPE, untrusted=["description"])
    def get_charge(charge_id: ChargeId) -> dict[str, Any]:
        """Read a charge, with how much of it can still be refunded."""
        with stripe_errors():
            charge = client.v1.charges.retrieve(charge_id)
            refunded = sum(r.amount for r in _refunds(client, charge_id) if r.status not in _VOID)
        shown = {name: charge[name] for name in ("id", "amount", "currency", "description")}
        return {**shown, "refundable": charge.amount - refunded}

    def refund_rules(op: Operation) -> Allow | Ask | Deny:
        left = get_charge(op.args["charge_id"])["refundable"]
        if op.args["amount"] > left:
            return Deny(f"only {left} of this charge is left to refund")
        return Ask(f"A refund above {ask_above}.") if op.args["amount"] > ask_above else Allow()

    @write_tool(
        service=_STRIPE,
        key=["charge_id"],
        policy=refund_rules,
        lookup=lambda op: _find_refund(client, op),
        verify=lambda op: _has_settled(client.v1.refunds.retrieve(op.receipt["id"])),
        dedupes_for=dedupes_for,
        settles_within=settles_within,
    )
    def refund_charge(charge_id: ChargeId, amount: Amount, op: Operation) -> dict[str, Any]:
        """Refund all or part of a charge to the customer."""
        with stripe_errors():
            refund = client.v1.refunds.create(
                {"charge": charge_id, "amount": amount, "metadata": {"operation_id": op.id}},
                {"idempotency_key": op.id, "max_network_retries": 0},
            )
        return _receipt(refund)

    return [get_charge, refund_charge]


def _refunds(client: stripe.StripeClient, charge_id: str) -> Iterator[stripe.Refund]:
    return client.v1.refunds.list({"charge": charge_id, "limit": 100}).auto_paging_iter()


def _find_refund(client: stripe.StripeClient, op: Operation) -> dict[str, Any] | None:
    for refund in _refunds(client, op.args["charge_id"]):
        if getattr(refund.metadata, "operation_id", None) == op.id:
            return _receipt(refund)
    return None


def _has_settled(refund: stripe.Refund) -> Passed | Failed | Pending:
    if refund.status in _VOID:
        return Failed(f"the refund is {refund.status}")
    return Passed(_receipt(refund)) if refund.status == "succeeded" else Pending()


def _receipt(refund: stripe.Refund) -> dict[str, Any]:
    return {name: refund[name] for name in ("id", "charge", "amount", "currency", "status")}
