"""Turning records into pages. Every value is escaped, and its hidden characters are spelt out."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from surefoot.core import LIMITS, Identity, Status, printable, shorten
from surefoot.journal import Inspector, step_summary

from ..wording import bucket_labels, percent

if TYPE_CHECKING:
    from surefoot.graph import Agent

_MOST_COUNTED = 100


@dataclass(frozen=True)
class Visitor:
    """One request from an operator. `inspector` sees only what that operator may."""

    request: Request
    operator: Identity
    inspector: Inspector
    agents: Mapping[str, "Agent"]
    form: dict[str, str]

    def page(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        count = self.inspector.count_pending(up_to=_MOST_COUNTED)
        shared = {
            "operator": self.operator,
            "tenant": self.inspector.tenant,
            "agents": self.agents,
            "waiting_count": f"{count - 1}+" if count == _MOST_COUNTED else count,
        }
        return render(self.request, template, shared | values, status)


def url(request: Request, path: str, **query: Any) -> str:
    """A link within the console, wherever it is mounted. Ids go in the query, as any text can."""
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    root = quote(request.scope.get("root_path", "").rstrip("/"))
    return f"{root}/{path}" + (f"?{given}" if given else "")


def render(request: Request, template: str, values: dict[str, Any], status: int) -> HTMLResponse:
    def link(path: str, **query: Any) -> str:
        return url(request, path, **query)

    return HTMLResponse(_environment().get_template(template).render(values, url=link), status)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        auto_reload=False,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        ago=_ago,
        as_json=_as_json,
        bucket_labels=bucket_labels,
        number=lambda amount: f"{amount:,.0f}",
        percent=percent,
        shorten=shorten,
        summary=step_summary,
        tone=_tone,
        words=lambda name: str(name).replace("_", " "),
    )
    environment.globals["LIMITS"] = LIMITS
    return environment


def _visible(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(str(value))


def _as_json(value: Any) -> str:
    """It stays valid JSON on the page, so that it can be edited and sent back."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return text if printable(text) == text else json.dumps(value, indent=2)


def _ago(moment: str) -> str:
    seconds = time.time() - datetime.fromisoformat(moment).timestamp()
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if (amount := round(abs(seconds) / size)) and abs(seconds) >= size:
            return f"{amount} {unit} ago" if seconds > 0 else f"in {amount} {unit}"
    return "just now" if seconds > -5 else "in under a minute"


def _tone(state: str) -> str:
    """The colour of a task's status or a write's state."""
    if state in (Status.SUCCEEDED, "done"):
        return "good"
    if state in (Status.FAILED, "doubtful", "rejected", "abandoned"):
        return "bad"
    if state in (Status.RESULT_UNKNOWN, "unknown", "unknown_result"):
        return "unknown"
    if state in (Status.WAITING_APPROVAL, Status.WAITING_INPUT, Status.BUDGET_EXHAUSTED):
        return "waiting"
    ended = (Status.ANSWERED, Status.CANCELLED, "undone", "not_sent")
    return "plain" if state in ended else "active"
