"""Providers whose clients get fewer tests. Each is imported when it is used, as some are slow."""

from .chat_completions import ChatCompletions, OpenAI
from .claude import Anthropic
from .server import Tokens, as_events, as_json, halves, rule


class OpenRouter(OpenAI):
    name, model = "OpenRouter", "openai/gpt-4.1"

    def client(self):
        from langchain_openrouter import ChatOpenRouter

        return ChatOpenRouter(model=self.model, base_url=self.url, api_key="dummy")

    def head(self):
        return super().head() | {"system_fingerprint": None}

    def counts(self, tokens):
        cost = sum(n * rate for n, rate in zip(tokens, self.rates, strict=True)) / 1e6
        return super().counts(tokens) | {"cost": cost, "is_byok": False}


class LiteLLM(OpenAI):
    name = "LiteLLM"

    def client(self):
        from langchain_litellm import ChatLiteLLM

        return ChatLiteLLM(model=f"openai/{self.model}", api_base=self.url, api_key="dummy")

    @rule("the openai package, types/chat/completion_create_params.py")
    def takes_no_setting_of_ollamas(self, body):
        return "num_ctx" not in body


class LiteLLMRouter(LiteLLM):
    def client(self):
        from langchain_litellm import ChatLiteLLMRouter
        from litellm import Router

        served = {"model": f"openai/{self.model}", "api_base": self.url, "api_key": "dummy"}
        router = Router(model_list=[{"model_name": "ours", "litellm_params": served}])
        return ChatLiteLLMRouter(router=router, model="ours")


class ClaudeByLiteLLM(Anthropic):
    def client(self):
        from langchain_litellm import ChatLiteLLM

        return ChatLiteLLM(model=f"anthropic/{self.model}", api_base=self.url, api_key="dummy")


class Cohere(ChatCompletions):
    """The format of `v2.chat` in the cohere package."""

    name, model = "Cohere", "command-a-03-2025"
    rates = Tokens(fresh=2.5, read=2.5, written=0, output=10)

    def client(self):
        from langchain_cohere import ChatCohere

        return ChatCohere(model=self.model, base_url=self.url, cohere_api_key="dummy")

    def render(self, path, body, reply, tokens):
        counts = {"input_tokens": tokens.prompt, "output_tokens": tokens.output}
        reason = "MAX_TOKENS" if reply.cut_off else "TOOL_CALL" if reply.calls else "COMPLETE"
        end = {"finish_reason": reason, "usage": {"tokens": counts, "billed_units": counts}}
        message = self.message(reply)
        if body.get("stream"):
            return as_events([*self.events(message), {"type": "message-end", "delta": end}])
        message["content"] = [{"type": "text", "text": reply.text}]
        return as_json({"id": str(len(self.requests)), "message": message, **end})

    def events(self, message):
        def event(kind, index=0, **part):
            return {"type": kind, "index": index, "delta": {"message": part}}

        for half in halves(message["content"]):
            yield event("content-delta", content={"text": half})
        for index, call in enumerate(message["tool_calls"] or ()):
            first, *rest = self.split(call)
            yield event("tool-call-start", index, tool_calls=first)
            yield from (event("tool-call-delta", index, tool_calls=part) for part in rest)
            yield {"type": "tool-call-end", "index": index}
