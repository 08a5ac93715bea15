"""A chat model as the proposer: one metered call, and what the task does with its outcome."""

from functools import partial

from langchain_core.messages import AIMessage

from surefoot.context import Outcome, Request, mark, message_tokens, note, result
from surefoot.core import MODEL_UNAVAILABLE, NotSent, Status, digest
from surefoot.models import (
    BROKEN_CALL,
    CallFailed,
    Cause,
    ChatModel,
    Endpoint,
    Repairs,
    Reservation,
    Tokens,
    expected,
    filled_the_window,
    flaw,
    misfit,
    raw_output,
    refusal,
    standardise,
    unfence,
)
from surefoot.sessions import Cancelled, HookFailed, retrying
from surefoot.tools import Service, in_background, offload

from .instructions import settle_instructions
from .outcomes import end_reply, finish
from .requests import next_request, shrink_window
from .run import Run
from .waiting import mark_as_paused

ASKED_AGAIN = 2


class Model:
    is_model = True

    def __init__(self, model: ChatModel, service: Service | None) -> None:
        self.model, first = model, model.defaults[0]
        self._service = service or Service(f"model {first.name} {digest(first.url)[:8]}")

    async def propose(self, run: Run) -> str:
        try:
            await settle_instructions(run)
        except HookFailed as failure:
            why = f"The function in instructions= gave no usable text: {failure}."
            return finish(run, Status.FAILED, "instructions_failed", why)
        request = next_request(run, self.model)
        try:
            reply = await self._reply_to(run, request)
        except (CallFailed, NotSent) as failure:
            return _after_failure(run, request, failure)
        run.detail["output"] = run.clean(raw_output(reply))
        if refused := refusal(reply):
            return finish(run, Status.FAILED, "model_refused", refused)
        problem = flaw(reply, run.harness.tools)
        message = standardise(reply, run.transcript, run.identity.certain_secrets)
        if run.replying:
            mark_as_paused(run, message)
        elif (schema := run.harness.response_format) and not (problem or message.tool_calls):
            unfence(message)
            problem = misfit(message.text, schema)
        run.say(request.stamp(message, received=reply))
        if filled_the_window(reply):
            shrink_window(run, request)
        if problem:
            return _ask_again(run, problem)
        if message.tool_calls:
            return "calls"
        return end_reply(run) if run.replying else "answer"

    async def _reply_to(self, run: Run, request: Request) -> AIMessage:
        """A request that is refused is sent in simpler forms, and the one that works is kept."""
        endpoints = self.model.endpoints(run.config)
        repairs = Repairs.load(run.progress.get("repairs", {}))
        while True:
            attempt = partial(_first_reply, run, endpoints, request, repairs)
            try:
                reply = await retrying(run, self._service, attempt)
            except CallFailed as failure:
                if not (simpler := repairs.after(failure, request.messages, endpoints[0].provider)):
                    raise
                error = run.describe(failure.error)
                run.log("retries", {"service": self._service.name, "error": error})
                repairs = simpler
            else:
                run.advance(repairs=repairs.stored() or None)
                return reply


async def _first_reply(
    run: Run, endpoints: list[Endpoint], request: Request, repairs: Repairs
) -> AIMessage:
    """If the fallbacks fail too, the first failure is raised, unless it is the hopeless one."""
    failures: list[CallFailed] = []
    failed = endpoints[0].wrapping
    for endpoint in endpoints:
        if failures and not endpoint.wrapping.takes_over(failed, failures[-1].error):
            continue
        outcome = await _metered_call(run, endpoint, request, repairs)
        if isinstance(outcome, AIMessage):
            return outcome
        failures.append(outcome)
        failed = endpoint.wrapping
    leading = failures[0]
    if leading.cause is Cause.LASTING:
        curable = (each for each in failures if each.cause in (Cause.PASSING, Cause.OVERFLOW))
        leading = next(curable, leading)
    leading.others = [failure.error for failure in failures if failure is not leading]
    raise leading


async def _metered_call(
    run: Run, endpoint: Endpoint, request: Request, repairs: Repairs
) -> AIMessage | CallFailed:
    tariff, last = endpoint.tariff, run.transcript.latest
    if run.meter.caps("cost"):
        if not tariff.loaded:
            await offload(tariff.known)
        endpoint.require_price()  # the run's config may have chosen another model
    elif not tariff.loaded:  # the table loads while the first reply is awaited
        in_background(tariff.known)
    last_request = run.memo.get("last request", request.tokens)
    estimate = expected(request.tokens, last.head if last else None, last_request)
    reservation = Reservation(run.meter, tariff, estimate)
    await run.commit()
    if run.lease.cancel:
        reservation.release(called=False)
        raise Cancelled
    outcome = await endpoint.call(request.messages, request.tools, repairs, run.config, run.watch)
    if isinstance(outcome, CallFailed):
        if outcome.is_free:
            reservation.release(called=True)
        return outcome
    if not tariff.loaded:
        await offload(tariff.known)
    reported = Tokens.of(outcome)
    tokens = reported or Tokens(request.tokens, message_tokens(outcome))
    spent = reservation.settle(outcome, tokens, estimated=not reported)
    run.memo["last request"] = request.tokens
    logged = ("input_tokens", "output_tokens", "cached_tokens", "cost")
    run.detail.update({name: spent[name] for name in logged if spent[name]})
    run.update["usage"] = run.meter.usage(brief=True)
    return outcome


def _after_failure(run: Run, request: Request, failure: CallFailed | NotSent) -> str:
    error: Exception = failure
    cause = Cause.PASSING  # if it was not sent, as the service's breaker is open
    others: list[Exception] = []
    if isinstance(failure, CallFailed):
        error, cause, others = failure.error, failure.cause, failure.others
    described = run.detail["error"] = run.describe(error)
    if cause is Cause.REFUSAL:
        return finish(run, Status.FAILED, "model_refused", described)
    if cause is Cause.BROKEN_CALL:
        return _ask_again(run, BROKEN_CALL)
    if cause is not Cause.OVERFLOW:
        described += "".join(f"\nAnother model failed too: {run.describe(e)}" for e in others)
        why = f"{described}\nOnce that is fixed, invoke(None, config) takes the task up again."
        return finish(run, Status.FAILED, MODEL_UNAVAILABLE, why)
    if shrink_window(run, request):
        return "ask_again"
    why = f"Even a small request is too large. Shorten the instructions. {described}"
    return finish(run, Status.FAILED, "context_overflow", why)


def _ask_again(run: Run, problem: str) -> str:
    run.detail["error"] = problem
    text = f"Nothing was run: {problem}. Try again."
    results = [result(call, text, Outcome.MALFORMED) for call in run.transcript.unanswered()]
    for message in results:
        run.say(message)
    if not results:
        run.say(note("malformed", text))
    in_a_row = 0
    for step in run.transcript.this_turn():
        outcomes = {mark(message).get("outcome") for message in step.results.values()}
        if step.note == "malformed" or Outcome.MALFORMED in outcomes:
            in_a_row += 1
        elif outcomes or step.note:
            break
    if in_a_row > ASKED_AGAIN:
        why = f"The model gave no usable reply in three tries. The last time, {problem}."
        return finish(run, Status.FAILED, "malformed_output", why)
    return "ask_again"
