"""The model is used as it was given."""

import pytest
from langchain.chat_models import base, init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import ConfigurableField
from providers.chat_completions import Mistral, OpenAI
from providers.claude import Anthropic
from providers.ollama import Ollama
from providers.server import Reply, Throttled
from providers.shop import Shop, reads
from support import say
from wire import each_of, error, final, intercept, run, sent

from surefoot import Budget, DeclarationError, read_tool
from surefoot.models import names


def choosing(**choices):
    return {"configurable": {"thread_id": "t", **choices}}


class Audit(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chat_model_start(self, *args, tags, metadata, **kwargs):
        self.seen.append(("billing" in tags, metadata.get("team")))


@pytest.mark.parametrize("mode", ["whole", "async streamed"])
def test_config_options_and_listeners_keep_their_effect(make_agent, serve, mode):
    server, audit, ended = serve(OpenAI, Reply("Done.")), Audit(), []
    model = server.client().with_config(callbacks=[audit], tags=["billing"], metadata={"team": "a"})
    model = model.bind(seed=7).with_listeners(on_end=lambda run: ended.append(run.name))
    assert final(run(make_agent(model), mode)) == ("answered", "Done.")
    assert (audit.seen, len(ended), sent(server)["seed"]) == ([(True, "a")], 1, 7)


def test_a_configurable_field_is_chosen_and_priced_for_each_run(make_agent, serve):
    server = serve(OpenAI, Throttled(), Reply("One."), Reply("Two."))
    model = server.client().configurable_fields(model_name=ConfigurableField(id="model"))
    agent = make_agent(model)
    cheap = run(agent, config=choosing(model="gpt-4.1-nano"))["usage"]
    assert cheap["model_calls"] == 2 and cheap["cost"] == pytest.approx(server.bill / 20)
    run(agent)
    assert [body["model"] for _, body in server.requests] == [*["gpt-4.1-nano"] * 2, "gpt-4.1"]


def test_a_money_cap_refuses_a_chosen_model_with_no_price(make_agent, serve):
    server = serve(OpenAI)
    model = server.client().configurable_fields(model_name=ConfigurableField(id="model"))
    with pytest.raises(DeclarationError, match="no price is known for the model 'mine'"):
        run(make_agent(model, budget=Budget(cost=1)), config=choosing(model="mine"))
    assert server.requests == []


def test_an_alternative_gets_the_request_in_its_own_form(make_agent, serve):
    usual, other = serve(OpenAI), serve(Anthropic, Reply("Done."))
    which = ConfigurableField(id="llm")
    model = usual.client().configurable_alternatives(which, claude=other.client())
    assert run(make_agent(model), config=choosing(llm="claude"))["status"] == "answered"
    assert usual.requests == [] and "cache_control" in sent(other)


def test_a_request_fits_the_smaller_model_that_a_run_chooses(make_agent, serve):
    server = serve(Ollama, Reply("Done."))
    model = server.client().configurable_fields(num_ctx=ConfigurableField(id="window"))
    run(make_agent(model), given=say("word " * 50_000), config=choosing(window=4096))
    assert server.usage[0].prompt < sent(server)["options"]["num_ctx"] == 4096


@pytest.mark.parametrize("default", [None, "openai:gpt-4.1"])
def test_init_chat_model_is_configured_by_the_run(make_agent, serve, default):
    server = serve(Anthropic, Reply("Done."))
    model = init_chat_model(
        default, configurable_fields=["model"], base_url=server.url, api_key="dummy"
    )
    out = run(make_agent(model), config=choosing(model=f"anthropic:{server.model}"))
    assert out["usage"]["cost"] == pytest.approx(server.bill) and "cache_control" in sent(server)


@each_of(OpenAI, Mistral, Ollama)
def test_a_fallback_takes_over_a_task_and_is_counted_and_priced(make_agent, serve, provider):
    first = serve(Anthropic, reads("A1"), Throttled(), reads("A3"), Throttled())
    second = serve(provider, reads("A2"), Reply("Packed."))
    model = first.client().with_fallbacks([second.client()])
    out = run(make_agent(model, [read_tool(Shop().get_log)]))
    assert (final(out), first.broken, second.broken) == (("answered", "Packed."), [], [])
    assert out["usage"]["model_calls"] == 6 and "cache_control" not in str(second.requests)
    assert out["usage"]["cost"] == pytest.approx(first.bill + second.bill)


def test_a_fallback_is_only_for_the_errors_that_it_names(make_agent, serve):
    first, second = serve(OpenAI, Throttled(), Reply("Done.")), serve(OpenAI)
    model = first.client().with_fallbacks([second.client()], exceptions_to_handle=(KeyError,))
    assert (run(make_agent(model))["status"], second.requests) == ("answered", [])


def test_each_of_nested_fallbacks_goes_by_its_own_errors(make_agent, serve):
    first, inner, outer = serve(OpenAI, Throttled()), serve(OpenAI), serve(OpenAI, Reply("Done."))
    model = first.client().with_fallbacks([inner.client()], exceptions_to_handle=(KeyError,))
    out = run(make_agent(model.with_fallbacks([outer.client()])))
    assert (final(out), inner.requests) == (("answered", "Done."), [])


def test_a_busy_fallback_is_tried_again_though_the_first_model_is_lost(make_agent, serve):
    first, second = serve(OpenAI), serve(Anthropic, Throttled(), Reply("Done."))
    intercept(first, lambda body: error(429, "No quota.", code="insufficient_quota"))
    out = run(make_agent(first.client().with_fallbacks([second.client()])))
    assert final(out) == ("answered", "Done.")


def test_the_window_shrinks_for_a_fallback_when_the_first_model_is_lost(make_agent, serve):
    first, second = serve(OpenAI), serve(OpenAI, Reply("Done."))
    intercept(first, lambda body: error(429, "No quota.", code="insufficient_quota"))
    too_long = error(400, "Too long.", code="context_length_exceeded")
    intercept(second, lambda body: too_long if len(str(body)) > 60_000 else None)
    agent = make_agent(first.client().with_fallbacks([second.client()]))
    assert final(run(agent, given=say("word " * 16_000))) == ("answered", "Done.")


def test_a_failure_names_the_error_of_each_model(make_agent, serve):
    first, second = serve(OpenAI), serve(OpenAI)
    intercept(first, lambda body: error(503, "It is down."))
    intercept(second, lambda body: error(401, "The key is wrong."))
    status, text = final(run(make_agent(first.client().with_fallbacks([second.client()]))))
    assert status == "failed" and "It is down." in text and "The key is wrong." in text


def test_with_retry_gives_way_to_the_retries_that_are_counted(make_agent, serve):
    server = serve(OpenAI, Throttled(), Reply("Done."))
    out = run(make_agent(server.client().with_retry()))
    assert out["usage"]["model_calls"] == len(server.requests) == 2


NAMES = [
    ("anthropic:claude-sonnet-5-5", Anthropic, "claude-sonnet-5-5"),
    ("openai:gpt-4.1", OpenAI, "gpt-4.1"),
    ("claude-sonnet-5-5", OpenAI, "claude-sonnet-5-5"),
    ("qwen3:8b", OpenAI, "qwen3:8b"),
    ("openai:deepseek:latest", OpenAI, "deepseek:latest"),
]


@pytest.mark.parametrize(("name", "provider", "model"), NAMES)
def test_only_a_providers_prefix_chooses_another_client(
    make_agent, serve, monkeypatch, name, provider, model
):
    servers = {kind: serve(kind, Reply("Done.")) for kind in (OpenAI, Anthropic)}
    for kind, server in servers.items():
        monkeypatch.setenv(f"{kind.__name__.upper()}_API_KEY", "dummy")
        monkeypatch.setenv(f"{kind.__name__.upper()}_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_URL", servers[Anthropic].url)
    run(make_agent(name))
    assert sent(servers[provider])["model"] == model


def test_a_provider_that_is_not_installed_is_named(make_agent):
    with pytest.raises(DeclarationError, match="pip install langchain-upstage"):
        make_agent("upstage:solar")


def test_the_prefixes_are_those_of_init_chat_model():
    assert set(base._BUILTIN_PROVIDERS) <= names._PROVIDERS
