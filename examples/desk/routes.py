"""The desk's endpoints. A `*` in a path stands for one id."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import unquote

from .actions import Actions
from .bodies import Body, NewDraft, NewOrders, NewReminder, OrderChanges, RuleChanges
from .records import WriteKind
from .store import Refusal, Row


@dataclass(frozen=True)
class ReadRoute:
    run: Callable[..., Row | list[Row]]
    filters: tuple[str, ...] = ()


@dataclass(frozen=True)
class WriteRoute:
    run: Callable[..., Row]
    body: type[Body]
    kind: WriteKind
    status: int = 201


def _all(table: str, *filters: str) -> ReadRoute:
    return ReadRoute(lambda actions, **equal: actions.store.select(table, **equal), filters)


def _one(table: str, column: str = "id") -> ReadRoute:
    return ReadRoute(lambda actions, value: actions.store.get(table, value, column))


ROUTES: dict[str, dict[str, ReadRoute | WriteRoute]] = {
    "/today": {"GET": ReadRoute(lambda actions: {"today": actions.today.isoformat()})},
    "/orders": {
        "GET": ReadRoute(Actions.list_orders, ("placed_from", "placed_to", "status", "customer")),
        "POST": WriteRoute(Actions.add_orders, NewOrders, "orders"),
    },
    "/orders/*": {
        "GET": _one("orders"),
        "PATCH": WriteRoute(Actions.update_order, OrderChanges, "order_update", 200),
    },
    "/payments": {"GET": _all("payments", "order_id", "kind", "reference")},
    "/rules": {
        "GET": ReadRoute(Actions.rules, ("version",)),
        "PATCH": WriteRoute(Actions.change_rules, RuleChanges, "rules", 200),
    },
    "/stock/*": {"GET": _one("stock", "sku")},
    "/templates": {"GET": _all("templates")},
    "/drafts": {
        "GET": _all("drafts", "order_id", "status", "reference"),
        "POST": WriteRoute(Actions.create_draft, NewDraft, "draft"),
    },
    "/drafts/*": {"GET": _one("drafts")},
    "/drafts/*/void": {"POST": WriteRoute(Actions.void_draft, Body, "void", 200)},
    "/drafts/*/payout": {"POST": WriteRoute(Actions.pay_out, Body, "payout")},
    "/reminders": {
        "GET": _all("reminders", "order_id", "reference"),
        "POST": WriteRoute(Actions.send_reminder, NewReminder, "reminder"),
    },
    "/writes": {"GET": ReadRoute(Actions.list_writes, ("kind", "reference"))},
}


def resolve(path: str) -> tuple[dict[str, ReadRoute | WriteRoute], list[str]]:
    """The routes at a path, by method, and the ids in the path."""
    segments = path.split("/")
    ids = [unquote(segment) for segment in segments[2:3]]
    segments[2:3] = ["*"] * len(ids)
    if methods := ROUTES.get("/".join(segments)):
        return methods, ids
    raise Refusal(404, f"No such endpoint. The desk has {', '.join(ROUTES)}.")
