"""Requests go in the form that each provider accepts, and a refusal never breaks a thread."""

import json
from base64 import b64encode
from itertools import pairwise

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from providers.bedrock import Bedrock
from providers.chat_completions import Mistral, OpenAI
from providers.claude import Anthropic
from providers.everyone import PROVIDERS
from providers.gemini import Gemini
from providers.ollama import Ollama
from providers.responses import Responses
from providers.server import Reply, as_events, as_json, rule
from providers.shop import IMAGE, PHOTO, Shop, reads
from support import say, thread
from wire import Groq, cases, each_of, error, final, intercept, refuse_if, run, sent

from surefoot import read_tool

DATA = b64encode(bytes(range(256)) * 600).decode()
PDF = {"type": "file", "base64": DATA, "mime_type": "application/pdf", "filename": "a.pdf"}
CLAUDES_PDF = {
    "type": "document",
    "source": {"type": "base64", "media_type": "application/pdf", "data": DATA},
}
TAKES_A_PHOTO = Reply(calls=[("get_photo", {"order_id": "A1"})])


def saying(text, *blocks):
    return say([{"type": "text", "text": text}, *blocks])


FILES = {
    "Anthropic's own": (Anthropic, CLAUDES_PDF, "document"),
    "Gemini's own": (
        Gemini,
        {"type": "media", "mime_type": "application/pdf", "data": DATA},
        "pdf",
    ),
    "Responses' own": (Responses, {"type": "input_file", "file_data": DATA}, "input_file"),
    "Anthropic's to Bedrock": (Bedrock, CLAUDES_PDF, "document"),
    "standard to Mistral": (Mistral, PDF, "document_url"),
}


@cases("provider, block, form", FILES)
# Anthropic's form needs no name. langchain-aws says so, and makes one from the bytes.
@pytest.mark.filterwarnings("ignore:Bedrock Converse may require a filename:UserWarning")
def test_a_file_arrives_whole_even_if_the_text_is_cut(make_agent, serve, provider, block, form):
    server = serve(provider, Reply("Paid."))
    agent = make_agent(server.client(), context_tokens=4000)
    assert run(agent, given=saying("Pay this. " * 4000, block))["status"] == "answered"
    [(_, body)] = server.requests
    assert form in json.dumps(body) and DATA[:60] in json.dumps(body)
    assert len(DATA) < len(json.dumps(body)) < len(DATA) + 20_000


@cases("provider, block", {"Groq": (Groq, IMAGE), "Ollama": (Ollama, PDF)})
def test_a_model_is_told_of_an_attachment_that_it_cannot_read(make_agent, serve, provider, block):
    server = serve(provider, Reply("I cannot see it."))
    run(make_agent(server.client()), given=saying("Look.", block))
    [(_, body)] = server.requests
    assert "since you cannot read it" in str(body) and block["base64"] not in str(body)


@each_of(*PROVIDERS)
def test_a_refused_attachment_is_left_out_for_good_and_the_others_stay(serve, database, provider):
    server = serve(provider, TAKES_A_PHOTO, reads("A1"), Reply("Unclear."), Reply("Bye."))
    refuse_if(server, PHOTO[:40], "Could not process image.")
    good = {**IMAGE, "base64": b64encode(b"a fine photograph!").decode()}
    out = run(Shop().agent(server, database=database), given=saying("Compare.", good))
    assert final(out) == ("answered", "Unclear.")
    out = run(Shop().agent(server, database=database), given=say("Thanks."))
    assert (final(out), len(server.requests), server.broken) == (("answered", "Bye."), 5, [])
    assert server.images(sent(server)) == [good["base64"]]
    assert all(server.extensions())


BAD_IMAGE = {"type": "error", "code": "image_too_small", "message": "No.", "param": None}
NOT_AS_A_400 = {
    "OpenRouter": (OpenAI, IMAGE, error(404, "No endpoints found that support image input")),
    "Ollama": (
        Ollama,
        IMAGE,
        as_json({"error": "this model is missing data required for image input"}, 500),
    ),
    "Responses in a stream": (Responses, IMAGE, as_events([BAD_IMAGE], named=True)),
    "too many bytes": (Anthropic, IMAGE, error(413, "Request exceeds the maximum size")),
    "too many pages": (Anthropic, PDF, error(400, "prompt is too long: 9 tokens > 8 maximum")),
}


@cases("provider, block, refusal", NOT_AS_A_400)
def test_a_refused_attachment_costs_the_thread_nothing_else(
    make_agent, serve, provider, block, refusal
):
    server, long = serve(provider, Reply("I cannot see it."), Reply("Bye.")), "word " * 3000
    intercept(server, lambda body: refusal if block["base64"][:40] in str(body) else None)
    agent = make_agent(server.client())
    assert run(agent, "streamed", saying("Look.", block))["status"] == "answered"
    assert final(run(agent, "streamed", say(long))) == ("answered", "Bye.")
    assert len(server.requests) == 3 and long in str(sent(server))


@cases("block", {"an image": IMAGE, "a file": PDF})
def test_an_attachment_stays_if_it_is_the_text_that_overflows(make_agent, serve, block):
    server = serve(Anthropic, Reply("Seen."))
    refuse_if(server, "word " * 3000, "prompt is too long: 9 tokens > 8 maximum")
    assert (
        final(run(make_agent(server.client()), given=saying("word " * 3000, block)))[1] == "Seen."
    )
    assert block["base64"] in str(sent(server))


class StrictTemplate(OpenAI):
    """llama.cpp with a chat template like Gemma's."""

    @rule("the chat template of Gemma 3", "Conversation roles must alternate user/assistant/...")
    def roles_alternate(self, body):
        roles = ["system", *(message["role"] for message in body["messages"])]
        wrong = {("user", "user"), ("tool", "user"), ("assistant", "assistant")}
        return not {*wrong, ("system", "assistant")} & set(pairwise(roles))

    def refuse(self, message):
        return as_json({"error": {"message": message}}, 500)


@pytest.mark.parametrize(("model", "refusals"), [("local", 1), ("gemma-3-27b", 0)])
def test_turns_alternate_for_a_template_that_needs_it(serve, database, model, refusals):
    server = serve(StrictTemplate, TAKES_A_PHOTO, Reply("Dented."), Reply("Bye."))
    server.model = model
    agent = Shop().agent(server, database=database)
    greeted = {"messages": [("ai", "Welcome."), ("user", "Hello."), ("user", "Look at A1.")]}
    assert final(run(agent, given=greeted)) == ("answered", "Dented.")
    assert final(run(agent, given=say("Thanks."))) == ("answered", "Bye.")
    assert len(server.broken) == refusals and all(server.extensions())
    assert server.images(sent(server)) == [PHOTO]


STALE = {
    "encrypted": error(400, "The encrypted content could not be verified."),
    "not stored": error(404, "Item with id 'rs_1' not found."),
}


@pytest.mark.both_databases
@cases("refusal", STALE)
def test_replies_that_a_provider_no_longer_takes_go_as_text_and_calls(serve, database, refusal):
    server = serve(Responses, reads("A1"), Reply("Packed."), Reply("Bye."))
    run(Shop().agent(server, database=database))
    intercept(server, lambda body: refusal if '"rs_' in json.dumps(body) else None)
    assert final(run(Shop().agent(server, database=database))) == ("answered", "Bye.")
    assert server.broken == [] and "Parcel 89 of A1" in str(sent(server))


def test_history_whose_call_ids_repeat_is_given_new_ones(make_agent, serve):
    server = serve(Anthropic, Reply("Done."))
    refuse_if(server, '"id": "same"', "`tool_use` ids must be unique")
    call = {"name": "look", "args": {}, "id": "same"}
    steps = [(AIMessage("", tool_calls=[call]), ToolMessage(n, tool_call_id="same")) for n in "12"]
    history = ["Look twice.", *steps[0], *steps[1], "And?"]
    assert run(make_agent(server.client()), given={"messages": history})["status"] == "answered"
    assert server.broken == []


DECLINED = {
    "with no reason": error(400, "No."),
    "by Azure's filter": error(400, "No.", code="content_filter"),
    "by OpenRouter's": error(403, 'It requires moderation. Your input was flagged for "violence".'),
}


@cases("refusal", DECLINED)
def test_a_message_that_a_task_failed_on_does_not_fail_the_next(make_agent, serve, refusal):
    server = serve(OpenAI, Reply("Hello."))
    intercept(server, lambda body: refusal if "poison" in str(body) else None)
    agent = make_agent(server.client())
    assert run(agent, given=say("Some poison."))["status"] == "failed"
    out = run(agent, given=say("Never mind."))
    assert final(out) == ("answered", "Hello.") and out["messages"][0].text == "Some poison."
    assert "since the provider refused it" in sent(server)["messages"][0]["content"]


def test_nothing_is_given_up_for_a_refusal_that_it_did_not_cure(make_agent, serve):
    server = serve(OpenAI)  # with no script, it refuses everything
    agent = make_agent(server.client())
    assert run(agent, given=saying("Look.", IMAGE))["reason"] == "model_unavailable"
    server.script.append(Reply("Dented."))
    assert agent.invoke(None, thread())["status"] == "answered"
    assert server.images(sent(server)) == [PHOTO]


MARKED = {
    "Claude": (Anthropic, "claude-sonnet-5-5", "cache_control"),
    "Claude through a gateway": (OpenAI, "anthropic/claude-sonnet-4.6", "cache_control"),
    "Claude on Bedrock": (Bedrock, "us.anthropic.claude-sonnet-4-6", "cachePoint"),
    "Nova": (Bedrock, "us.amazon.nova-pro-v1:0", "cachePoint"),
    "an old Claude on Bedrock": (Bedrock, "anthropic.claude-3-haiku-20240307-v1:0", None),
    "Llama on Bedrock": (Bedrock, "meta.llama3-1-70b-instruct-v1:0", None),
    "OpenAI": (OpenAI, "gpt-4.1", None),
}


@cases("provider, model, mark", MARKED)
def test_cache_marks_go_only_where_they_are_needed(make_agent, serve, provider, model, mark):
    server = serve(provider, Reply("Done."))
    server.model = model
    run(make_agent(server.client(), instructions="Be brief."))
    [(_, body)] = server.requests
    assert {each for each in ("cache_control", "cachePoint") if each in str(body)} == {mark} - {
        None
    }


@pytest.mark.parametrize("own", [None, {"type": "ephemeral", "ttl": "1h"}], ids=["off", "an hour"])
def test_the_users_own_cache_setting_stands(make_agent, serve, own):
    server = serve(Anthropic, Reply("Done."))
    run(make_agent(server.client().bind(cache_control=own), instructions="Be brief."))
    assert (sent(server).get("cache_control"), sent(server)["system"]) == (own, "Be brief.")


def test_a_server_that_refuses_cache_marks_is_asked_without(make_agent, serve):
    server = serve(Anthropic, Reply("Hello."), Reply("Bye."))
    refuse_if(server, "cache_control", "cache_control: Extra inputs are not permitted")
    agent = make_agent(server.client())
    assert [final(run(agent))[1] for _ in range(2)] == ["Hello.", "Bye."]
    assert len(server.requests) == 3


@pytest.mark.parametrize("given", [None, 100_000])
@pytest.mark.parametrize("window", [None, 4096])
def test_a_prompt_stays_within_the_window_that_ollama_is_asked_for(
    make_agent, serve, window, given
):
    server = serve(Ollama, Reply("Done."))
    model = server.client().model_copy(update={"num_ctx": window})
    run(make_agent(model, context_tokens=given), given=say("word " * 50_000))
    assert server.usage[0].prompt < sent(server)["options"]["num_ctx"] == (window or 32_768)


@each_of(OpenAI, Groq, Mistral)
def test_no_more_tools_are_offered_than_the_provider_takes(make_agent, serve, provider):
    server = serve(provider, Reply("Done."))
    tools = [read_tool(lambda: "x", name=f"read_{n}", description="Read.") for n in range(200)]
    run(make_agent(server.client(), tools))
    assert "find_tools" in server.tools(sent(server)) and len(sent(server)["tools"]) <= 128
