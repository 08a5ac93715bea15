"""A LangChain cache keeps its effect, and never holds a reply that cannot be used."""

import re
from copy import deepcopy

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from providers.chat_completions import OpenAI
from providers.server import Reply
from providers.shop import Shop, refunds
from support import thread
from wire import Groq, final, rewrite, run

from surefoot import Prices

both_ways = pytest.mark.parametrize("mode", ["streamed", "async streamed"])


class Copying(InMemoryCache):
    """It keeps a reply as it was at the time, as a cache in a database does."""

    def update(self, prompt, llm_string, return_val):
        super().update(prompt, llm_string, deepcopy(return_val))


@pytest.fixture
def everywhere():
    set_llm_cache(Copying())
    yield
    set_llm_cache(None)


@pytest.mark.parametrize("mode", ["whole", "async"])
@pytest.mark.parametrize("counts", [True, False], ids=["with usage", "without"])
def test_a_reply_from_the_cache_is_free(make_agent, serve, mode, counts):
    server = serve(OpenAI, Reply("Hello."))
    rewrite(server, lambda text: text if counts else text.replace('"usage"', '"other"'))
    model = server.client().model_copy(update={"cache": InMemoryCache()})
    agent = make_agent(model, prices=Prices(input=2, output=8))
    first, second = (run(agent, mode, config=thread(name)) for name in "ab")
    assert (final(second), len(server.requests)) == (("answered", "Hello."), 1)
    assert first["usage"]["cost"] > second["usage"]["cost"] == 0


@both_ways
def test_a_call_that_langchain_mended_is_not_kept(serve, database, everywhere, mode):
    script = refunds("A1", 1200), Reply("I could not."), refunds("A1", 1200), Reply("Done.")
    shop, server = Shop(), serve(OpenAI, *script)
    rewrite(server, lambda text: text.replace("1200}", "12"), only_first=True)
    for name in "ab":
        run(shop.agent(server, database=database), mode, config=thread(name))
    assert shop.refunds == [("A1", 1200)]


@both_ways
def test_a_torn_reply_does_not_answer_the_retries(make_agent, serve, everywhere, mode):
    server = serve(Groq, Reply("Half"), Reply("Whole."))
    rewrite(server, lambda text: re.sub('"stop"', "null", text), only_first=True)
    assert final(run(make_agent(server.client()), mode)) == ("answered", "Whole.")


def test_a_reply_that_ended_in_an_error_is_not_kept(make_agent, serve, everywhere):
    server = serve(OpenAI, Reply("Half"), Reply("Asked again."), Reply("Whole."))
    rewrite(server, lambda text: text.replace('"stop"', '"error"'), only_first=True)
    agent = make_agent(server.client())
    answers = [final(run(agent, config=thread(name)))[1] for name in "ab"]
    assert answers == ["Asked again.", "Whole."]
