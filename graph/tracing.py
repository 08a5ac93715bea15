"""OpenTelemetry spans by the GenAI conventions, made from each step's event."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from surefoot.core import Status, needs_extra
from surefoot.journal import Event, Step, step_record
from surefoot.models import Endpoint
from surefoot.tasks import Harness, Model

from .agent import Agent

if TYPE_CHECKING:
    from opentelemetry.trace import Span, TracerProvider

_MOST_OPEN = 10_000


def traced(agent: Agent, tracer_provider: "TracerProvider | None" = None) -> Agent:
    """The same agent, with an `invoke_agent` span for each run and a child span for each step.

    Prompts, arguments and results stay out of spans. `surefoot.step_id` finds them in the timeline.
    """
    return watched(agent, _Spans(agent.harness, tracer_provider).add)


def watched(agent: Agent, watch: Callable[[Event], object]) -> Agent:
    """The same agent, which shows each step to `watch` before its own listener."""
    listener = agent.harness.on_event

    def on_event(news: dict[str, Any]) -> Any:
        watch(Event(**news))
        return listener(news) if listener else None

    return Agent.of(replace(agent.harness, on_event=on_event, runs={}), agent.store)


class _Spans:
    def __init__(self, harness: Harness, provider: "TracerProvider | None") -> None:
        with needs_extra("otel"):
            from opentelemetry import trace
        self._trace, self._harness = trace, harness
        self._tracer = trace.get_tracer("surefoot", tracer_provider=provider)
        self._runs: dict[str, Span] = {}

    def add(self, event: Event) -> None:
        step, end = step_record(event), int(event.at * 1e9)
        start = end - int(event.seconds * 1e9)
        run = self._runs.get(event.thread_id) or self._start_run(event.thread_id, start)
        parent = self._trace.set_span_in_context(run)
        shared = {f"surefoot.{key}": step[key] for key in ("step_id", "status", "transition")}
        shared["gen_ai.conversation.id"] = event.thread_id
        for name, attributes in self._describe(step):
            kinds = self._trace.SpanKind
            kind = kinds.CLIENT if "gen_ai.request.model" in attributes else kinds.INTERNAL
            span = self._tracer.start_span(
                name, parent, kind, shared | attributes, start_time=start
            )
            self._end(span, end, attributes.get("error.type"))
        if (status := Status(event.status)).paused or status.ended:
            run.set_attribute("surefoot.status", status.value)
            self._end(self._runs.pop(event.thread_id), end, status == "failed" and "task_failed")

    def _start_run(self, thread_id: str, start: int) -> "Span":
        if len(self._runs) >= _MOST_OPEN:  # a run that raised never gives a last step
            self._runs.pop(next(iter(self._runs))).end()
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": self._harness.name,
            "gen_ai.conversation.id": thread_id,
        }
        name = f"invoke_agent {self._harness.name}"
        self._runs[thread_id] = self._tracer.start_span(
            name, attributes=attributes, start_time=start
        )
        return self._runs[thread_id]

    def _end(self, span: "Span", at: int, error: Any) -> None:
        if error:
            span.set_attribute("error.type", error)
            span.set_status(self._trace.StatusCode.ERROR)
        span.end(at)

    def _describe(self, step: Step) -> list[tuple[str, dict[str, Any]]]:
        if step["node"] == "execute" and step["calls"]:
            return [(f"execute_tool {call['tool']}", _of_tool(call)) for call in step["calls"]]
        proposer, asked = self._harness.proposer, step["tokens"]["input"] or step["error"]
        if step["node"] == "propose" and isinstance(proposer, Model) and asked:
            attributes = _of_chat(step, proposer.model.defaults[0])
            return [(f"chat {attributes['gen_ai.request.model']}", attributes)]
        return [(step["node"], {"surefoot.verdict": step["verdict"]} if step["verdict"] else {})]


def _of_chat(step: Step, model: Endpoint) -> dict[str, Any]:
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": model.vendor or "unknown",
        "gen_ai.request.model": model.name or "unknown",
        "gen_ai.usage.input_tokens": step["tokens"]["input"],
        "gen_ai.usage.output_tokens": step["tokens"]["output"],
        "gen_ai.usage.cache_read.input_tokens": step["tokens"]["cached"],
        "surefoot.cost": step["cost"],
        **({"error.type": "unusable_reply"} if step["error"] else {}),
    }


def _of_tool(call: dict[str, Any]) -> dict[str, Any]:
    outcome = call.get("state") or call["outcome"]
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": call["tool"],
        "gen_ai.tool.type": "function",
        **({"gen_ai.tool.call.id": call["id"]} if "id" in call else {}),
        **({} if outcome in ("ok", "done", "accepted") else {"error.type": outcome}),
    }
