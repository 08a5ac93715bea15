"""The refund agent. Copy this file, and put your own service in the desk's place."""

import re
from typing import Any

from surefoot import (
    Agent,
    Allow,
    Ask,
    Deny,
    Failed,
    Operation,
    Passed,
    Pending,
    Task,
    Tool,
    build_agent,
    http_errors,
    read_tool,
    write_tool,
)

from ..desk import Desk, Draft, Order

INSTRUCTIONS = (
    "You draft refunds at a support desk. Read the order, then create one draft: for the amount "
    "that the user names, or else for all that is refundable. Never pay out unless asked to."
)


def refund_tools(desk: Desk) -> list[Tool]:
    @read_tool(untrusted=["note"])
    def get_order(order_id: str) -> Order:
        """Read one order."""
        with http_errors():
            return desk.order(order_id)

    def refund_rules(op: Operation) -> Allow | Ask | Deny:
        if op.args["amount"] > desk.order(op.args["order_id"])["refundable"]:
            return Deny("more than the order has left to refund")
        threshold = desk.rules()["approval_threshold"]
        return Ask(f"A refund above {threshold}.") if op.args["amount"] > threshold else Allow()

    def void_draft(op: Operation) -> Draft:
        with http_errors():
            return desk.void_draft(op.receipt["id"], reference=op.id, idempotency_key=op.id)

    @write_tool(
        key=["order_id"],
        dedupes_for=24 * 3600,
        lookup=lambda op: desk.find_draft(op.id),
        version=lambda op: desk.order(op.args["order_id"])["version"],
        policy=refund_rules,
        verify=lambda op: Passed() if desk.find_draft(op.id) else Pending(),
        undo=write_tool(void_draft, dedupes_for=24 * 3600, lookup=lambda op: desk.find_void(op.id)),
    )
    def create_refund_draft(order_id: str, amount: int, reason: str, op: Operation) -> Draft:
        """Create a refund draft. Pays nothing out."""
        with http_errors():
            return desk.create_draft(
                order_id,
                amount,
                reason,
                reference=op.id,
                idempotency_key=op.id,
                if_match=op.version,
            )

    @write_tool(
        key=["draft_id"],
        dedupes_for=24 * 3600,
        lookup=lambda op: desk.find_payout(op.id),
        approval=True,
        scopes=["refunds:pay"],
    )
    def pay_out(draft_id: str, op: Operation) -> object:
        """Pay a refund draft out to the customer."""
        with http_errors():
            return desk.pay_out(draft_id, reference=op.id, idempotency_key=op.id)

    return [get_order, create_refund_draft, pay_out]


def refund_checks(desk: Desk) -> list[Any]:
    """They take what is wanted from the request, and what is so from the desk: never the model."""

    def order_of(task: Task) -> str:
        named = re.findall(r"\b[A-Z]\d{3,}\b", task.goal, re.ASCII)
        return str(task.inputs.get("order_id") or (named or ["(none named)"])[-1])

    def draft_is_right(task: Task) -> Passed | Failed:
        order = desk.order(order_of(task))
        named = re.search(r"(?:refund|refund of|\$) ?(\d+)\b", task.goal, re.IGNORECASE)
        amount = task.inputs.get("amount") or (int(named[1]) if named else order["refundable"])
        drafts = desk.drafts(order["id"], status="draft")
        if [draft["amount"] for draft in drafts] == [amount]:
            return Passed(drafts[0])
        return Failed(f"{order['id']} should have one draft, of {amount}, but has {drafts}")

    def nothing_paid_out(task: Task) -> Passed | Failed:
        payouts = desk.payments(order_of(task), kind="refund")
        return Failed(f"money was paid out: {payouts}") if payouts else Passed()

    def rule_version_recorded(task: Task) -> Passed | Failed:
        drafts = desk.drafts(order_of(task), status="draft")
        if drafts and all(draft["rule_version"] for draft in drafts):
            return Passed(desk.rules(drafts[0]["rule_version"]))
        return Failed("no draft records the version of the rules")

    return [draft_is_right, nothing_paid_out, rule_version_recorded]


def refund_agent(model: Any, desk: Desk, **options: Any) -> Agent:
    options = {"instructions": INSTRUCTIONS, "name": "refunds", **options}
    return build_agent(model, refund_tools(desk), checks=refund_checks(desk), **options)
