"""Making the strict servers of `providers` misbehave, and running an agent in each mode."""

import asyncio
import json
from dataclasses import replace

import pytest
from langchain_groq import ChatGroq
from langchain_openai import AzureChatOpenAI
from providers.chat_completions import ChatCompletions, OpenAI
from providers.server import as_json
from support import say, thread


class Groq(ChatCompletions):
    name, model, rates = "Groq", "openai/gpt-oss-120b", OpenAI.rates

    def client(self):
        return ChatGroq(model=self.model, base_url=self.url, api_key="dummy")


class Azure(OpenAI):
    def client(self):
        return AzureChatOpenAI(
            azure_endpoint=self.url, azure_deployment="ours", api_version="1", api_key="dummy"
        )


def cases(name, table):
    """Parametrise over the values of `table`, with its keys as ids."""
    return pytest.mark.parametrize(name, table.values(), ids=table)


def each_of(*providers):
    return cases("provider", {provider.__name__: provider for provider in providers})


def intercept(server, answer):
    """`answer(body)` responds in the server's place, unless it gives None."""
    usual = server.respond

    def respond(request):
        if (response := answer(body := json.loads(request.body))) is None:
            return usual(request)
        server.requests.append((request.target, body))
        return response

    server.respond = respond


def error(status, message, **more):
    return as_json({"error": {"message": message, **more}}, status)


def fail_first(server, response):
    intercept(server, lambda body: None if server.requests else response)


def refuse_if(server, word, error):
    intercept(server, lambda body: server.refuse(error) if word in json.dumps(body) else None)


def rewrite(server, change, *, only_first=False):
    """Pass the text of each response through `change`."""
    usual = server.respond

    def respond(request):
        response = usual(request)
        if only_first and len(server.requests) > 1:
            return response
        whole = response.body if isinstance(response.body, bytes) else b"".join(response.body)
        return replace(response, body=change(whole.decode()).encode())

    server.respond = respond


def sent(server, number=-1):
    return server.requests[number][1]


def run(agent, mode="whole", given=None, config=None):
    given, config = given or say(), config or thread()
    if mode == "whole":
        return agent.invoke(given, config)
    if mode == "async":
        return asyncio.run(agent.ainvoke(given, config))

    async def drain():
        return [event async for event in agent.astream(given, config, stream_mode="messages")]

    if mode == "streamed":
        list(agent.stream(given, config, stream_mode="messages"))
    else:
        asyncio.run(drain())
    return agent.get_state(config).values


def final(out):
    return out["status"], out["messages"][-1].text
