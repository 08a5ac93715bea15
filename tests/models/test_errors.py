"""What each provider's errors mean, and that only the harness retries."""

from typing import Literal

import pytest
from botocore.exceptions import ClientError
from providers.bedrock import Bedrock
from providers.chat_completions import DeepSeek, Mistral, OpenAI
from providers.claude import Anthropic
from providers.everyone import PROVIDERS
from providers.gemini import Gemini
from providers.ollama import Ollama
from providers.responses import Responses
from providers.server import Reply, as_events, as_json, as_stream
from pydantic import BaseModel, Field
from support import results, thread
from wire import Groq, cases, each_of, error, fail_first, final, intercept, run, sent

from surefoot import read_tool
from surefoot.models import Cause, cause_of

BUSY = as_json({"error": {"code": 503, "message": "busy"}, "message": "busy"}, 503)
LONG = "Follow the policy. " * 300


def of_bedrock(status, kind, message):
    return as_json({"message": message}, status, {"x-amzn-ErrorType": kind})


def of_gemini(code, status, message, **more):
    return as_json({"error": {"code": code, "status": status, "message": message, **more}}, code)


def in_stream(event):
    return as_events([event], named="type" in event)


PASSING = {
    "Bedrock's token throttle": (
        Bedrock,
        of_bedrock(429, "ThrottlingException", "Too many tokens, please wait before trying again."),
    ),
    "Bedrock's model timeout": (Bedrock, of_bedrock(408, "ModelTimeoutException", "Too slow.")),
    "Bedrock's model error": (Bedrock, of_bedrock(424, "ModelErrorException", "It failed.")),
    "Gemini's broken event": (Gemini, as_stream([b'data: {"candid'], "text/event-stream")),
    "Gemini's token limit": (Gemini, of_gemini(429, "RESOURCE_EXHAUSTED", "Over the token limit.")),
    "Groq's flex tier": (Groq, error(498, "Flex tier capacity exceeded.")),
    "Anthropic's 529": (Anthropic, error(529, "Overloaded", type="overloaded_error")),
    "Anthropic in a stream": (
        Anthropic,
        in_stream({"type": "error", "error": {"type": "api_error", "message": "Internal"}}),
    ),
    "Responses in a stream": (
        Responses,
        in_stream({"type": "error", "code": "server_error", "message": "Oops.", "param": None}),
    ),
    "Groq in a stream": (Groq, in_stream({"error": {"message": "Internal server error"}})),
    "Mistral's empty stream": (Mistral, as_events([])),
    "Ollama in a stream": (
        Ollama,
        as_json({"error": "an error was encountered while running the model: EOF"}),
    ),
}


@cases("provider, failure", PASSING)
def test_a_passing_error_is_retried_with_the_same_request(make_agent, serve, provider, failure):
    server = serve(provider, Reply("Done."))
    fail_first(server, failure)
    out = run(make_agent(server.client(), instructions=LONG), "streamed")
    assert final(out) == ("answered", "Done.")
    assert sent(server, 0) == sent(server, 1) and "shrink" not in out["progress"]


IN_BEDROCKS_STREAM = {"throttlingException": "Too many tokens", "modelStreamErrorException": "Oops"}


@pytest.mark.parametrize(("code", "message"), IN_BEDROCKS_STREAM.items())
def test_an_error_in_a_bedrock_stream_passes(code, message):
    failure = ClientError({"Error": {"Code": code, "Message": message}}, "ConverseStream")
    assert cause_of(failure) is Cause.PASSING


def test_a_request_that_is_refused_in_a_bedrock_stream_is_a_bad_one():
    said = {"Error": {"Code": "validationException", "Message": "Could not process image"}}
    assert cause_of(ClientError(said, "ConverseStream")) is Cause.BAD_REQUEST


def test_a_wait_that_is_given_in_the_body_is_honoured(make_agent, serve, clock):
    server, started = serve(Gemini, Reply("Done.")), clock.now()
    wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "30s"}
    fail_first(server, of_gemini(429, "RESOURCE_EXHAUSTED", "Over quota.", details=[wait]))
    assert run(make_agent(server.client()))["status"] == "answered"
    assert clock.now() - started == pytest.approx(30)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["whole", "async streamed"])
@each_of(*PROVIDERS, Groq)
def test_each_counted_call_is_one_request_and_an_error_is_free(make_agent, serve, provider, mode):
    server = serve(provider)
    intercept(server, lambda body: BUSY)
    out = run(make_agent(server.client()), mode)
    assert (out["status"], out["reason"]) == ("failed", "model_unavailable")
    assert (len(server.requests), out["usage"]["model_calls"], out["usage"]["tokens"]) == (4, 4, 0)


@each_of(Anthropic, Bedrock, Groq)
def test_the_callers_own_client_keeps_its_retries(make_agent, serve, provider, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    server = serve(provider, Reply("Warm."), Reply("Done."), Reply("Mine."))
    intercept(server, lambda body: BUSY if len(server.requests) % 2 else None)
    model = server.client()
    model.invoke("A client that has been used is cached.")
    assert run(make_agent(model))["usage"]["model_calls"] == 2
    assert model.invoke("Hello.").text == "Mine."


OVERFLOWS = {
    "Anthropic": (Anthropic, error(400, "prompt is too long: 9 tokens > 8 maximum")),
    "Bedrock": (Bedrock, of_bedrock(400, "ValidationException", "Input is too long.")),
    "Gemini": (Gemini, of_gemini(400, "INVALID_ARGUMENT", "The input token count exceeds 8.")),
    "Mistral": (Mistral, error(400, "Too large for model with 8 maximum context length")),
    "behind a gateway": (
        OpenAI,
        error(400, "Provider returned error", metadata={"raw": "Input is too long."}),
    ),
    "xAI": (OpenAI, error(400, "This model's maximum prompt length is 8 but the request has 9.")),
    "Kimi": (OpenAI, error(400, "Your request exceeded model token limit: 8 (requested: 9)")),
    "Z.ai": (OpenAI, error(400, "Prompt exceeds max length")),
    "Z.ai in Chinese": (OpenAI, error(400, "Prompt 超长")),
    "Copilot": (OpenAI, error(400, "prompt token count of 9 exceeds the limit of 8")),
    "TGI": (OpenAI, error(422, "`inputs` tokens + `max_new_tokens` must be <= 8")),
    "over a minute's allowance": (OpenAI, error(429, "Request too large for gpt-4.1 on TPM")),
}


@cases("provider, failure", OVERFLOWS)
def test_an_overflow_shrinks_the_window(make_agent, serve, provider, failure):
    server = serve(provider, Reply("Done."))
    fail_first(server, failure)
    agent = make_agent(server.client())
    assert run(agent, given={"messages": [LONG]})["status"] == "answered"
    assert "shrink" in agent.get_state(thread()).values["progress"]


LASTING = {
    "DeepSeek's balance": (DeepSeek, error(402, "Insufficient Balance")),
    "Bedrock's access": (Bedrock, of_bedrock(403, "AccessDeniedException", "No access.")),
    "Gemini's key": (Gemini, of_gemini(400, "INVALID_ARGUMENT", "API key not valid.")),
    "Kimi's balance": (OpenAI, error(429, "Suspended.", type="exceeded_current_quota_error")),
    "Groq's output limit": (
        Groq,
        error(400, "The maximum value for `max_tokens` is less than the `context_window`"),
    ),
    "Ollama's model": (Ollama, as_json({"error": "model not found, try pulling it"}, 404)),
}


@cases("provider, failure", LASTING)
def test_an_error_that_will_not_pass_is_met_once(make_agent, serve, provider, failure):
    server = serve(provider)
    intercept(server, lambda body: failure)
    out = run(make_agent(server.client()), given={"messages": ["Hello.", "Are you there?"]})
    assert (out["reason"], len(server.requests)) == ("model_unavailable", 1)


BROKEN_CALLS = {
    "Groq": (Groq, error(400, "Failed to call a function.", code="tool_use_failed")),
    "Ollama": (Ollama, as_json({"error": "error parsing tool call"}, 500)),
    "llama.cpp": (
        OpenAI,
        error(500, "The model produced output that does not match the expected peg-native format"),
    ),
    "Bedrock": (
        Bedrock,
        of_bedrock(424, "ModelErrorException", "Produced invalid sequence as part of ToolUse."),
    ),
}


@cases("provider, failure", BROKEN_CALLS)
def test_the_model_is_told_of_a_call_that_the_server_could_not_parse(
    make_agent, serve, provider, failure
):
    server = serve(provider, Reply("Done."))
    fail_first(server, failure)
    assert run(make_agent(server.client()))["status"] == "answered"
    assert "Nothing was run" in str(sent(server))


def test_a_request_that_the_client_cannot_build_is_not_blamed_on_the_model(make_agent, serve):
    server = serve(Gemini)
    out = run(make_agent(server.client().bind(top_k="many")))
    assert (out["reason"], server.requests, out["usage"]["tokens"]) == ("model_unavailable", [], 0)


def test_gemini_is_offered_a_choice_of_numbers_and_held_to_it(make_agent, serve):
    @read_tool
    def tickets(priority: Literal[1, 2], flags: list[Literal[True]] | None = None):
        """List tickets."""
        return "none"

    calls = [Reply(calls=[("tickets", {"priority": number})]) for number in (7, 2)]
    server = serve(Gemini, *calls, Reply("Done."))
    refused, listed = results(run(make_agent(server.client(), [tickets])))
    assert "priority" in refused and listed == "none"
    assert (
        "One of: [1"
        in server.tools(sent(server))["tickets"]["properties"]["priority"]["description"]
    )


def test_gemini_is_told_what_a_nested_argument_needs(make_agent, serve, caplog):
    class Filter(BaseModel):
        kind: Literal["open"]
        tags: list[str] = Field(default_factory=list)

    @read_tool
    def tickets(where: Filter):
        """List tickets."""

    server = serve(Gemini, Reply("Done."))
    run(make_agent(server.client(), [tickets]))
    where = server.tools(sent(server))["tickets"]["properties"]["where"]
    assert (where["required"], where["properties"]["kind"]["enum"]) == (["kind"], ["open"])
    assert "$defs" not in caplog.text
