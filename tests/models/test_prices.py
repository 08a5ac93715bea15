"""A call costs what its provider charges for it."""

import pytest
from genai_prices import Usage, calc_price
from langchain_openai import ChatOpenAI
from providers.bedrock import Bedrock
from providers.chat_completions import Mistral, OpenAI
from providers.claude import Anthropic
from providers.gemini import Gemini
from providers.ollama import Ollama
from providers.others import OpenRouter
from providers.server import Reply
from providers.shop import Shop, reads
from support import say
from wire import Azure, Groq, cases, rewrite, run

from surefoot import Prices, read_tool
from surefoot.models import ChatModel, Tokens

POLICY = "Follow the policy. " * 600


def two_turns(make_agent, server, mode="whole", **options):
    """The first turn fills the cache, and the second reads it. Gives the cost of both."""
    server.script += [Reply("Hello."), Reply("Bye.")]
    cost = 0
    for text in ("Hello.", "Bye."):
        agent = make_agent(server.client(), instructions=POLICY, **options)
        cost += run(agent, mode, say(text))["usage"]["cost"]
    assert server.usage[1].read
    return cost


def listed(server, provider, **terms):
    usages = (
        Usage(input_tokens=used.prompt, cache_read_tokens=used.read, output_tokens=used.output)
        for used in server.usage
    )
    prices = (
        calc_price(u, server.model, provider_id=provider, price_context=terms) for u in usages
    )
    return pytest.approx(float(sum(price.total_price for price in prices)))


def test_another_makers_model_costs_what_its_host_charges(make_agent, serve):
    server = serve(Groq)
    assert two_turns(make_agent, server) == listed(server, "groq")


def test_a_compatible_host_is_known_by_its_url():
    model = ChatOpenAI(
        model="openai/gpt-oss-120b", base_url="https://api.groq.com/openai/v1", api_key="-"
    )
    [endpoint] = ChatModel(model, prices=Prices(), timeout=1).defaults  # it is never called
    price = calc_price(Usage(input_tokens=1000), model.model_name, provider_id="groq")
    assert endpoint.tariff.cost(Tokens(1000, 0)) == pytest.approx(float(price.total_price))


@pytest.mark.parametrize("mode", ["whole", "async", "streamed", "async streamed"])
def test_mistrals_cache_reads_are_priced(make_agent, serve, mode):
    server = serve(Mistral)
    assert two_turns(make_agent, server, mode) == pytest.approx(server.bill)


@pytest.mark.parametrize("at_first", [2000, 4000])
def test_gemini_may_revise_its_count_of_the_prompt_in_a_stream(make_agent, serve, at_first):
    server = serve(Gemini, Reply("Hello."))
    early = f'{{"usageMetadata": {{"promptTokenCount": {at_first}}}, "candidates"'
    rewrite(server, lambda text: text.replace('{"candidates"', early, 1))
    usage = run(make_agent(server.client(), instructions=POLICY), "streamed")["usage"]
    assert 2000 < usage["input_tokens"] == server.usage[0].prompt < 4000
    assert usage["cost"] == pytest.approx(server.bill)


def test_a_service_tier_has_its_own_prices(make_agent, serve):
    server = serve(OpenAI)
    rewrite(server, lambda text: text.replace('"usage"', '"service_tier": "priority", "usage"'))
    assert two_turns(make_agent, server) == listed(server, "openai", service_tier="priority")
    assert server.bill != listed(server, "openai", service_tier="priority")


def test_a_write_that_is_kept_for_an_hour_costs_double(make_agent, serve):
    server = serve(Anthropic)
    rewrite(server, lambda text: text.replace("5m", "@").replace("1h", "5m").replace("@", "1h"))
    server.rates = server.rates._replace(written=2 * server.rates.fresh)
    assert two_turns(make_agent, server) == pytest.approx(server.bill)


@cases("provider", {"Anthropic": Anthropic, "Bedrock": Bedrock})
def test_given_prices_cover_reads_and_writes(make_agent, serve, provider):
    server = serve(provider)
    server.rates = server.rates._make((10, 1, 30, 100))
    prices = Prices(input=10, cached=1, cache_write=30, output=100)
    assert two_turns(make_agent, server, prices=prices) == pytest.approx(server.bill)


def test_a_deployment_is_priced_as_the_model_that_answers(make_agent, serve):
    server = serve(Azure, reads("A1"), Reply("Packed."))
    out = run(make_agent(server.client(), [read_tool(Shop().get_log)]))
    assert (out["status"], out["usage"]["cost"]) == ("answered", listed(server, "azure"))


def test_a_deployment_may_bear_the_name_of_another_model(make_agent, serve):
    server = serve(Azure, Reply("Hello."))
    model = server.client().model_copy(update={"deployment_name": "gpt-4", "model_name": "gpt-4"})
    assert run(make_agent(model))["usage"]["cost"] == listed(server, "azure")


@pytest.mark.parametrize("mode", ["whole", "streamed"])
@cases("client", {"its own": OpenRouter.client, "OpenAI's": OpenAI.client})
def test_a_gateways_bill_is_the_cost(make_agent, serve, client, mode):
    server = serve(OpenRouter, Reply("Hello."), Reply("Bye."))
    server.rates = server.rates._make((7, 7, 0, 70))  # a dearer host than the table's
    assert run(make_agent(client(server)), mode)["usage"]["cost"] == pytest.approx(server.bill)
    usage = run(make_agent(client(server), prices=Prices(input=1, output=1)), mode)["usage"]
    assert usage["cost"] == pytest.approx(usage["tokens"] / 1e6)


BILLS = {
    "a key of the user's own": (0.05, 1, True, 1.05),
    "the gateway's key": (1, 1, False, 1),
    "a free model": (0, None, False, 0),
}


@cases("cost, upstream, is_byok, total", BILLS)
def test_a_gateways_fee_adds_to_the_providers_cost(
    make_agent, serve, cost, upstream, is_byok, total
):
    server = serve(OpenAI, Reply("Hello."))
    bill = {"cost": cost, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": upstream}}
    server.counts = lambda tokens: OpenAI.counts(server, tokens) | bill
    assert run(make_agent(server.client()))["usage"]["cost"] == pytest.approx(total)


def test_a_local_model_is_not_charged_its_makers_price(make_agent, serve):
    server = serve(Ollama, Reply("Hello."))
    server.model = "deepseek-r1"
    usage = run(make_agent(server.client()))["usage"]
    assert (usage["cost"], usage["unpriced_calls"]) == (0, 1)
