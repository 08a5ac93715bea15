"""The pages that only read. None of them reads more rows as the database grows."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from surefoot.core import Status
from surefoot.journal import Question

from .rendering import Visitor

QUESTIONS_ON_A_PAGE = 10
THREADS_ON_A_PAGE = 20
STEPS_ON_A_PAGE = 200

GROUPS = {
    "all": list(Status),
    "waiting": [status for status in Status if status.paused],
    "running": [status for status in Status if not (status.paused or status.ended)],
    "failed": [Status.FAILED],
    "ended": [status for status in Status if status.ended],
}


def inbox(visitor: Visitor) -> Response:
    inspector, after = visitor.inspector, visitor.request.query_params.get("after")
    waiting = inspector.pending(after=after, limit=QUESTIONS_ON_A_PAGE + 1)
    return visitor.page(
        "inbox.html",
        waiting=waiting[:QUESTIONS_ON_A_PAGE],
        more=len(waiting) > QUESTIONS_ON_A_PAGE,
        after=after,
        stalled=inspector.stalled(limit=QUESTIONS_ON_A_PAGE),
        decided=_decided(visitor),
    )


def _decided(visitor: Visitor) -> Question | None:
    """The question just answered. Its notice comes from the journal, so no link can forge one."""
    question_id = visitor.request.query_params.get("decided")
    return visitor.inspector.question(question_id) if question_id else None


def threads(visitor: Visitor) -> Response:
    query = visitor.request.query_params
    if (group := query.get("status", "all")) not in GROUPS:
        raise HTTPException(400, f"status is one of: {', '.join(GROUPS)}.")
    found = visitor.inspector.threads(
        GROUPS[group], after=query.get("after"), limit=THREADS_ON_A_PAGE + 1
    )
    return visitor.page(
        "threads.html",
        threads=found[:THREADS_ON_A_PAGE],
        more=len(found) > THREADS_ON_A_PAGE,
        groups=GROUPS,
        group=group,
    )


def thread(visitor: Visitor) -> Response:
    query = visitor.request.query_params
    until = query.get("until", "")
    if until and not (until.isdecimal() and len(until) < 18):
        raise HTTPException(400, "until is the number of a step.")
    return thread_page(visitor, query.get("id", ""), until=int(until) if until else None)


def thread_page(
    visitor: Visitor, thread_id: str, status: int = 200, until: int | None = None, **values: Any
) -> Response:
    timeline = visitor.inspector.timeline(thread_id, last=STEPS_ON_A_PAGE, until=until)
    return visitor.page("thread.html", status, thread=timeline, until=until, **values)


def stats(visitor: Visitor) -> Response:
    return visitor.page("stats.html", stats=visitor.inspector.stats())
