"""A client for the desk. It never retries and follows no redirect: one call is one request."""

from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from typing import Any, Self, TypedDict, Unpack, cast
from urllib.parse import quote

import httpx

from .records import (
    Draft,
    DraftStatus,
    Order,
    OrderStatus,
    OrderSummary,
    Payment,
    Reminder,
    Rules,
    Stock,
    Template,
    Write,
    WriteKind,
)

# Loading the certificates takes far longer than a request on loopback.
_tls_context = cache(httpx.create_ssl_context)


class WriteOptions(TypedDict, total=False):
    """`reference` is what lookups search for. `if_match` is the version of the order concerned."""

    reference: str | None
    idempotency_key: str | None
    if_match: int | str | None


class Desk:
    """Safe to share between threads. Failures raise httpx's errors; `timeout` is in seconds.

    Each `find_` method returns the receipt of the first write with that reference, or `None`.
    """

    def __init__(self, url: str, token: str, *, timeout: float = 10) -> None:
        self.url = url
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            timeout=timeout,
            follow_redirects=False,
            trust_env=False,
            verify=_tls_context(trust_env=False),
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def today(self) -> date:
        return date.fromisoformat(self._get("/today")["today"])

    def order(self, order_id: str) -> Order:
        return cast(Order, self._get(f"/orders/{_segment(order_id)}"))

    def orders(
        self,
        placed_from: date | str | None = None,
        placed_to: date | str | None = None,
        *,
        status: OrderStatus | None = None,
        customer: str | None = None,
    ) -> list[OrderSummary]:
        """Both dates are inclusive."""
        days = {"placed_from": placed_from, "placed_to": placed_to}
        return list(self._get("/orders", **days, status=status, customer=customer))

    def payments(self, order_id: str | None = None, *, kind: str | None = None) -> list[Payment]:
        return list(self._get("/payments", order_id=order_id, kind=kind))

    def rules(self, version: int | None = None) -> Rules:
        """The refund rules in force, or an earlier version of them."""
        return cast(Rules, self._get("/rules", version=version))

    def stock(self, sku: str) -> Stock:
        return cast(Stock, self._get(f"/stock/{_segment(sku)}"))

    def templates(self) -> list[Template]:
        return list(self._get("/templates"))

    def draft(self, draft_id: str) -> Draft:
        return cast(Draft, self._get(f"/drafts/{_segment(draft_id)}"))

    def drafts(
        self, order_id: str | None = None, *, status: DraftStatus | None = None
    ) -> list[Draft]:
        """Void and paid drafts are included unless `status` says otherwise."""
        return list(self._get("/drafts", order_id=order_id, status=status))

    def reminders(self, order_id: str | None = None) -> list[Reminder]:
        return list(self._get("/reminders", order_id=order_id))

    def writes(self, kind: WriteKind | None = None, *, reference: str | None = None) -> list[Write]:
        """Every write that the desk has committed, oldest first."""
        return list(self._get("/writes", kind=kind, reference=reference))

    def create_draft(
        self, order_id: str, amount: int, reason: str, **options: Unpack[WriteOptions]
    ) -> Draft:
        body = {"order_id": order_id, "amount": amount, "reason": reason}
        return cast(Draft, self._write("POST", "/drafts", body, options))

    def void_draft(self, draft_id: str, **options: Unpack[WriteOptions]) -> Draft:
        return cast(Draft, self._write("POST", f"/drafts/{_segment(draft_id)}/void", {}, options))

    def pay_out(self, draft_id: str, **options: Unpack[WriteOptions]) -> Payment:
        path = f"/drafts/{_segment(draft_id)}/payout"
        return cast(Payment, self._write("POST", path, {}, options))

    def send_reminder(
        self,
        order_id: str,
        template_id: str,
        recipient: str | None = None,
        **options: Unpack[WriteOptions],
    ) -> Reminder:
        """The recipient defaults to the order's customer."""
        body = {"order_id": order_id, "template_id": template_id, "recipient": recipient}
        return cast(Reminder, self._write("POST", "/reminders", body, options))

    def update_order(
        self, order_id: str, changes: Mapping[str, object], **options: Unpack[WriteOptions]
    ) -> Order:
        """Change any of `customer`, `status`, `refundable`, `due_on` and `note`."""
        return cast(Order, self._write("PATCH", f"/orders/{_segment(order_id)}", changes, options))

    def change_rules(self, changes: Mapping[str, int], **options: Unpack[WriteOptions]) -> Rules:
        """Publish the next version of the rules. Here `if_match` is the rules' version."""
        return cast(Rules, self._write("PATCH", "/rules", changes, options))

    def add_orders(
        self, orders: Iterable[Mapping[str, object]], **options: Unpack[WriteOptions]
    ) -> int:
        """Add all or none, up to 1 MiB (about 5,000). Each needs only an `id` and a `total`."""
        return int(self._write("POST", "/orders", {"orders": list(orders)}, options)["added"])

    def find_draft(self, reference: str) -> Draft | None:
        return cast(Draft | None, self._find("draft", reference))

    def find_void(self, reference: str) -> Draft | None:
        return cast(Draft | None, self._find("void", reference))

    def find_payout(self, reference: str) -> Payment | None:
        return cast(Payment | None, self._find("payout", reference))

    def find_reminder(self, reference: str) -> Reminder | None:
        return cast(Reminder | None, self._find("reminder", reference))

    def _find(self, kind: WriteKind, reference: str) -> object:
        if not reference:
            raise ValueError("A lookup needs the reference that the write was sent with.")
        found = self.writes(kind, reference=reference)
        return found[0]["receipt"] if found else None

    def _get(self, path: str, **filters: object) -> Any:
        params = {name: str(value) for name, value in filters.items() if value is not None}
        return self._request("GET", path, params=params)

    def _write(
        self, method: str, path: str, body: Mapping[str, object], options: WriteOptions
    ) -> Any:
        # A misspelt option would silently drop a safeguard.
        if unknown := sorted(options.keys() - WriteOptions.__optional_keys__):
            raise TypeError(f"Unknown {unknown[0]}=; use reference, idempotency_key or if_match.")
        headers = {}
        if (key := options.get("idempotency_key")) is not None:
            headers["Idempotency-Key"] = key
        if (version := options.get("if_match")) is not None:
            headers["If-Match"] = f'"{version}"' if str(version).isdecimal() else str(version)
        body = {**body, "reference": options.get("reference")}
        return self._request(method, path, json=body, headers=headers)

    def _request(self, method: str, path: str, **options: Any) -> Any:
        response = self._http.request(method, path, **options)
        if not response.is_success:
            # Unlike `raise_for_status`, this keeps the desk's explanation.
            message = f"{method} {path} got {response.status_code}: {response.text[:500]}"
            raise httpx.HTTPStatusError(message, request=response.request, response=response)
        return response.json()


def _segment(value: str) -> str:
    # `quote` leaves dots alone, and ".." would climb out of the path.
    return quote(value, safe="").replace(".", "%2E")
