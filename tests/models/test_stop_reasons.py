"""An unfinished reply is never acted on, and reasoning is never the answer."""

import json
import re

import pytest
from providers.bedrock import Bedrock
from providers.chat_completions import Mistral, OpenAI
from providers.claude import Anthropic
from providers.gemini import Gemini
from providers.ollama import Ollama
from providers.others import Cohere, LiteLLM, LiteLLMRouter, OpenRouter
from providers.responses import Responses
from providers.server import Reply, as_json
from providers.shop import Shop, refunds
from pydantic import BaseModel
from support import say, thread
from wire import Azure, Groq, cases, each_of, fail_first, final, rewrite, run, sent

both_ways = pytest.mark.parametrize("mode", ["whole", "streamed"])
STOP = re.compile(r'("(?:finish_reason|stop_reason|stopReason|finishReason|done_reason)": )"\w+"')


def stop_first_for(server, reason):
    rewrite(server, lambda text: STOP.sub(rf"\1{json.dumps(reason)}", text), only_first=True)


UNFINISHED = {
    "a paused turn": (Anthropic, "pause_turn"),
    "Bedrock's limit": (Bedrock, "max_tokens"),
    "Bedrock's malformed output": (Bedrock, "malformed_model_output"),
    "Gemini's other": (Gemini, "OTHER"),
    "Mistral's window": (Mistral, "model_length"),
    "Mistral's error": (Mistral, "error"),
    "Ollama's limit": (Ollama, "length"),
    "vLLM's abort": (OpenAI, "abort"),
    "a new reason": (Groq, "not_invented_yet"),
    "an error that LiteLLM calls a stop": (LiteLLM, "error"),
    "a new reason that LiteLLM calls a stop": (LiteLLM, "not_invented_yet"),
    "the same through its router": (LiteLLMRouter, "error"),
    "Cohere's error": (Cohere, "ERROR"),
}


@cases("provider, reason", UNFINISHED)
def test_a_call_runs_only_for_a_reason_known_to_mean_complete(serve, database, provider, reason):
    shop, server = Shop(), serve(provider, refunds("A1", 500), refunds("A1", 5), Reply("Done."))
    stop_first_for(server, reason)
    out = run(shop.agent(server, database=database))
    assert (final(out), shop.refunds, server.broken) == (("answered", "Done."), [("A1", 5)], [])


@both_ways
@each_of(Anthropic, Gemini, Groq, Mistral, Ollama, OpenAI, OpenRouter)
def test_a_reply_with_no_stop_reason_is_asked_for_again(make_agent, serve, provider, mode):
    server = serve(provider, Reply("You should not"), Reply("Whole."))
    stop_first_for(server, None)
    assert final(run(make_agent(server.client()), mode)) == ("answered", "Whole.")


def test_a_server_that_never_gives_a_reason_can_be_trusted(make_agent, serve):
    server = serve(OpenAI, Reply("Whole."))
    stop_first_for(server, None)
    model = server.client().model_copy(update={"require_finish_signal": False})
    assert final(run(make_agent(model))) == ("answered", "Whole.")


FILTERED = {
    "Anthropic": (Anthropic, "refusal"),
    "Azure": (Azure, "content_filter"),
    "Bedrock": (Bedrock, "guardrail_intervened"),
    "Gemini": (Gemini, "RECITATION"),
}


@cases("provider, reason", FILTERED)
def test_a_filtered_reply_is_a_refusal(make_agent, serve, provider, reason):
    server = serve(provider, Reply("It was the best of"))
    stop_first_for(server, reason)
    assert run(make_agent(server.client()))["reason"] == "model_refused"


def test_a_prompt_that_gemini_blocks_is_a_refusal(make_agent, serve):
    server = serve(Gemini)
    fail_first(server, as_json({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))
    assert run(make_agent(server.client()))["reason"] == "model_refused"


class Decision(BaseModel):
    refund: int


REASONING = [
    "<think>It was 20.</think>\n\n",
    "It was 20.\n</think>\n\n",
    "It was 20.</think>",
    "[THINK]It was 20.[/THINK]",
    "<reasoning>It was 20.</reasoning>",
    "<think>They want <reasoning>this</reasoning> first. It was 20.</think>",
    "<seed:think>It was 20.</seed:think>",
    "<|channel>thought\nIt was 20.<channel|>",
    "<|channel|>analysis<|message|>20.<|end|><|start|>assistant<|channel|>final<|message|>",
]


@both_ways
@pytest.mark.parametrize("reasoning", REASONING)
def test_reasoning_in_the_text_is_no_answer_and_goes_back_as_it_came(
    make_agent, serve, reasoning, mode
):
    whole = reasoning + '{"refund": 20}'
    server = serve(OpenAI, Reply(reasoning), Reply(whole), Reply(whole))
    agent = make_agent(server.client(), response_format=Decision)
    assert final(run(agent, mode)) == ("answered", '{"refund": 20}')
    assert agent.invoke(say("Again."), thread())["structured_response"] == Decision(refund=20)
    assert sent(server)["messages"][-2]["content"] == whole


def test_a_call_in_the_raw_form_of_gpt_oss_is_no_answer(make_agent):
    raw = '<|channel|>commentary to=functions.refund <|constrain|>json<|message|>{"amount": 5}'
    assert final(run(make_agent([raw, "Done."]))) == ("answered", "Done.")


@pytest.mark.parametrize("text", ["End it with `</think>` there.", "The tag </think> ends it."])
def test_an_answer_may_speak_of_the_tag(make_agent, text):
    assert final(run(make_agent([text]))) == ("answered", text)


class Commenting(Responses):
    """Its text up to a bar is commentary."""

    def output(self, reply):
        for phase, text in zip(("commentary", "final_answer"), reply.text.split("|"), strict=False):
            *_, message = super().output(Reply(text))
            yield {**message, "id": f"msg_{len(self.requests)}{phase}", "phase": phase}


@both_ways
def test_commentary_is_no_answer_and_goes_back_as_it_came(make_agent, serve, mode):
    server = serve(Commenting, Reply("I will look."), Reply("Working.|It is 20."), Reply("|Yes."))
    agent = make_agent(server.client())
    assert final(run(agent, mode)) == ("answered", "It is 20.")
    run(agent, mode, say("Sure?"))
    said = [(item["phase"], item["content"][0]["text"]) for item in sent(server)["input"][-3:-1]]
    assert said == [("commentary", "Working."), ("final_answer", "It is 20.")]
