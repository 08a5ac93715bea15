"""The forms that change something. Each is recorded at once, and the task goes on afterwards."""

import logging
import threading
from typing import Any

from starlette.responses import RedirectResponse, Response

from surefoot.core import Identity, Refused, ThreadBusy, describe_error
from surefoot.journal import Thread
from surefoot.writes import record_answer

from ..commands.common import go_on
from .deciding import question_page
from .finding import thread_page
from .forms import read_form
from .rendering import Visitor, in_background, url

log = logging.getLogger("surefoot")

_SECONDS_FOR_A_RESULT = 1  # most calls end sooner, and the page then shows what became of them


def answer(visitor: Visitor) -> Response:
    question = visitor.inspector.progress(visitor.form.get("id", "")).question
    try:
        given = read_form(question, visitor.form) | {"by": "console"}  # unless they have a name
        record_answer(
            visitor.asker(question), question.id, given, context=visitor.answering(question)
        )
    except (Refused, ThreadBusy) as refusal:
        return question_page(visitor, question.id, refusal)
    _go_on(visitor, visitor.inspector.thread(question.thread_id))
    if in_background(visitor.request):
        return question_page(visitor, question.id)
    return RedirectResponse(url("question", id=question.id), 303)


def cancel(visitor: Visitor) -> Response:
    query = visitor.request.query_params
    thread = visitor.inspector.thread(query.get("id", ""))
    # A tab that has gone stale must not end the task that came after the one it shows.
    shown = thread.task_id == query.get("task") and not thread.parent_id
    by = visitor.operator.user or "console"
    if not (shown and visitor.inspector.journal.request_cancel(thread.id, by=by)):
        return thread_page(visitor, thread.id, refusal="That task has already ended.")
    _go_on(visitor, thread)
    return RedirectResponse(url("thread", id=thread.id), 303)


def _go_on(visitor: Visitor, thread: Thread) -> None:
    """Continue beside the server. If that is cut short, the sweeper finds the thread."""
    if agent := visitor.agents.get(thread.agent):
        # An operator's identity can only narrow the task's, so it is passed just for its secrets.
        operator = visitor.operator
        context = operator if operator.credentials and operator.tenant == thread.tenant else None
        run = threading.Thread(target=_invoke, args=(agent, thread.id, context), daemon=True)
        run.start()
        run.join(_SECONDS_FOR_A_RESULT)


def _invoke(agent: Any, thread_id: str, context: Identity | None) -> None:
    try:
        go_on(agent, thread_id, context)
    except Exception as error:
        log.warning("Thread %r could not be continued: %r", thread_id, describe_error(error))
