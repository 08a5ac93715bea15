"""Clients beyond those of the scenarios, and what particular clients would get wrong."""

import json
from itertools import pairwise

import boto3
import pytest
from langchain_aws import ChatBedrock
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from providers.chat_completions import OpenAI
from providers.ollama import Ollama
from providers.others import ClaudeByLiteLLM, Cohere, LiteLLM, LiteLLMRouter, OpenRouter
from providers.responses import Responses
from providers.server import Reply, Throttled, as_events
from providers.shop import IMAGE, PHOTO, Shop, reads, refunds
from support import say
from wire import cases, each_of, error, fail_first, final, rewrite, run, sent

from surefoot import DeclarationError, write_tool

OTHERS = each_of(OpenRouter, LiteLLM, LiteLLMRouter, ClaudeByLiteLLM, Cohere)
PHOTOGRAPHS = Reply(calls=[("get_photo", {"order_id": "A1"})])


@pytest.mark.parametrize("mode", ["whole", "streamed"])
@OTHERS
def test_a_task_with_an_image_a_throttle_and_a_cut_off_reply(
    serve, database, clock, provider, mode
):
    cut_off = Reply(calls=[("refund", {"order_id": "A1"})], cut_off=True)
    script = reads("A1", "A2"), PHOTOGRAPHS, Throttled(), cut_off, refunds("A1"), Reply("Done.")
    shop, server = Shop(), serve(provider, *script)
    out = run(shop.agent(server, database=database, clock=clock), mode)
    assert (final(out), shop.refunds, server.broken) == (("answered", "Done."), [("A1", 5)], [])
    assert sum(message.type == "tool" for message in out["messages"]) == 5
    assert server.images(sent(server)) == [PHOTO] and all(server.extensions())
    assert out["usage"]["model_calls"] == len(server.requests) == 6
    assert out["usage"]["cost"] == pytest.approx(server.bill, rel=0.02)


@OTHERS
def test_the_client_does_not_retry_by_itself(make_agent, serve, provider):
    server = serve(provider, Reply("Done."))
    fail_first(server, error(503, "It is down.", code=503))
    assert run(make_agent(server.client()))["usage"]["model_calls"] == len(server.requests) == 2


def test_a_stop_stands_if_a_gateway_has_no_reason_of_the_providers(make_agent, serve):
    server = serve(LiteLLM, Reply("Whole."))
    rewrite(server, lambda text: text.replace('"stop"', '"stop", "native_finish_reason": null'))
    assert final(run(make_agent(server.client()))) == ("answered", "Whole.")


def test_claude_is_cached_through_litellm(make_agent, serve):
    server = serve(ClaudeByLiteLLM, Reply("Hello."), Reply("Bye."))
    agent = make_agent(server.client(), instructions="Follow the policy. " * 600)
    run(agent), run(agent)
    assert server.usage[1].read > server.usage[1].prompt * 0.9


def test_claude_is_cached_through_openrouter(make_agent, serve):
    server = serve(OpenRouter, Reply("Hello."))
    server.model = "anthropic/claude-sonnet-4.5"
    run(make_agent(server.client()))
    assert sent(server)["cache_control"]["type"] == "ephemeral"


@cases("client", {"its own": OpenRouter.client, "OpenAI's": OpenAI.client})
def test_a_gateways_502_inside_a_stream_is_retried(make_agent, serve, client):
    server = serve(OpenRouter, Reply("Whole."))
    chunk = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    failure = {**chunk, "choices": [], "error": {"code": 502, "message": "Disconnected."}}
    fail_first(server, as_events([failure]))
    assert final(run(make_agent(client(server)), "streamed")) == ("answered", "Whole.")


@pytest.mark.parametrize("mode", ["whole", "async", "streamed"])
@pytest.mark.parametrize("text", ['{\n  "name": "app"\n}\n', "['a', 1.50]"])
def test_ollama_gives_a_text_that_looks_like_data_as_it_is(make_agent, serve, text, mode):
    saved = []

    @write_tool
    def save(content: str, tags: list[str]) -> str:
        """Save a file."""
        saved.append((content, tags))
        return "Saved."

    server = serve(
        Ollama, Reply(calls=[("save", {"content": text, "tags": '["a"]'})]), Reply("Ok.")
    )
    run(make_agent(server.client(), [save]), mode)
    assert saved == [(text, ["a"])]


def test_a_bedrock_client_that_would_drop_the_tools_is_refused(make_agent, serve):
    server = serve(OpenAI)
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    runtime, control = (
        boto3.client(name, "us-east-1", endpoint_url=server.url, **keys)
        for name in ("bedrock-runtime", "bedrock")
    )
    model = ChatBedrock(
        model="meta.llama3-3-70b-instruct-v1:0", client=runtime, bedrock_client=control
    )
    with pytest.raises(DeclarationError, match="Use ChatBedrockConverse"):
        run(make_agent(model, [write_tool(Shop().refund)]))
    assert server.requests == []


class Storing(Responses):
    """It supplies the earlier items itself when it is given `previous_response_id`."""

    def __init__(self, script):
        super().__init__(script)
        self.held = {None: 0}  # the results behind each response

    @classmethod
    def rules(cls):
        return []  # they are for requests that stand alone

    def client(self):
        return super().client().model_copy(update={"use_previous_response_id": True})

    def render(self, path, body, reply, tokens):
        new = sum(item.get("type") == "function_call_output" for item in body["input"])
        self.held[f"resp_{len(self.requests)}"] = self.held[body.get("previous_response_id")] + new
        return super().render(path, body, reply, tokens)


def test_a_stored_response_is_continued_only_until_a_compaction(serve, database):
    server = serve(Storing, *(reads(f"A{n}") for n in range(12)), Reply("Done."))
    out = run(Shop().agent(server, database=database, context_tokens=8000))
    assert final(out) == ("answered", "Done.")
    continued = ["previous_response_id" in body for _, body in server.requests]
    assert sum(continued) >= 8 and (False, False) not in pairwise(continued)
    assert max(server.held.values()) <= 6  # no more than fit the window


class Unknown(BaseChatModel):
    """A client that is in no table. It cannot send images, and its stream may be torn."""

    tears: list[bool] = []

    @property
    def _llm_type(self):
        return "unknown"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        if PHOTO in json.dumps([message.content for message in messages]):
            raise ValueError("Unsupported block.")
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Done."))])

    def _stream(self, messages, *args, **options):
        torn = [{"name": "refund", "args": "", "id": "call_1", "index": 0}]
        is_torn = self.tears and self.tears.pop()
        chunk = AIMessageChunk("", tool_call_chunks=torn) if is_torn else AIMessageChunk("Done.")
        yield ChatGenerationChunk(message=chunk)


def test_an_image_that_an_unknown_client_cannot_send_is_left_out(make_agent):
    out = run(make_agent(Unknown()), given=say([{"type": "text", "text": "Look."}, IMAGE]))
    assert final(out) == ("answered", "Done.")


def test_a_call_torn_from_its_arguments_does_not_run_with_the_defaults(make_agent, paid):
    @write_tool
    def refund(amount: int | None = None) -> str:
        """Refund the order, in full if no amount is given."""
        paid.append(amount)
        return "Refunded."

    out = run(make_agent(Unknown(tears=[True]), [refund]), "streamed")
    assert (final(out), paid) == (("answered", "Done."), [])
