"""The Chat Completions format, as OpenAI, Mistral and DeepSeek each serve it."""

import json
import re
from datetime import UTC, datetime
from itertools import pairwise

from langchain_deepseek import ChatDeepSeek
from langchain_mistralai import ChatMistralAI
from langchain_openai import ChatOpenAI

from .server import THOUGHT, Server, Tokens, as_events, as_json, halves, rule

OPENAI_TYPES = "the openai package, types"
MISTRAL_VALIDATOR = "the mistral-common package 1.8.5, protocol/instruct/validator.py"


class ChatCompletions(Server):
    call_prefix = "call_"
    cut_off_reason = "length"

    def pieces(self, body):
        return [body.get("tools"), *body["messages"]]

    def tools(self, body):
        functions = [tool["function"] for tool in body.get("tools", ())]
        return {function["name"]: function["parameters"] for function in functions}

    def images(self, body):
        parts = [part for part in parts_of(body, "user") if part["type"] == "image_url"]
        return [part["image_url"]["url"].partition(";base64,")[2] for part in parts]

    def message(self, reply):
        calls = [
            {
                "id": self.new_call_id(self.call_prefix),
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(args)},
            }
            for name, args in reply.calls
        ]
        return {"role": "assistant", "content": reply.text, "tool_calls": calls or None}

    def counts(self, tokens):
        return {
            "prompt_tokens": tokens.prompt,
            "completion_tokens": tokens.output,
            "total_tokens": sum(tokens),
            "prompt_tokens_details": {"cached_tokens": tokens.read},
        }

    def head(self):
        return {"id": f"chatcmpl-{len(self.requests)}", "created": 1, "model": self.model}

    def deltas(self, message):
        yield {"role": "assistant", "content": ""}
        for key in ("reasoning_content", "content"):
            yield from ({key: half} for half in halves(message.get(key, "")))
        for index, call in enumerate(message["tool_calls"] or ()):
            yield from ({"tool_calls": [{"index": index, **part}]} for part in self.split(call))

    def split(self, call):
        yield {**call, "function": {**call["function"], "arguments": ""}}
        yield from ({"function": {"arguments": h}} for h in halves(call["function"]["arguments"]))

    def render(self, path, body, reply, tokens):
        message = self.message(reply)
        reason = self.cut_off_reason if reply.cut_off else "tool_calls" if reply.calls else "stop"
        head, usage = self.head(), {"usage": self.counts(tokens)}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": reason}
            return as_json({**head, "object": "chat.completion", "choices": [choice], **usage})
        choices = [{"delta": delta, "finish_reason": None} for delta in self.deltas(message)]
        choices.append({"delta": {"content": ""}, "finish_reason": reason})
        head["object"] = "chat.completion.chunk"
        chunks = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
        return as_events(self.with_usage(body, chunks, usage), last=["data: [DONE]\n\n"])

    def with_usage(self, body, chunks, usage):
        return [*chunks[:-1], chunks[-1] | usage]

    def refuse(self, message):
        return as_json({"error": {"message": message, "type": "invalid_request_error"}}, 400)

    def throttle(self):
        error = {"message": "Rate limit reached for tokens.", "code": "rate_limit_exceeded"}
        return as_json({"error": error}, 429)


def parts_of(body, role):
    contents = [message["content"] for message in body["messages"] if message["role"] == role]
    return [part for content in contents if isinstance(content, list) for part in content]


def answered_in_turn(messages):
    """Whether each call has one result, straight after the reply that made it."""
    waiting = []
    for message in messages:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif message["role"] == "tool" or waiting:
            return False
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    return not waiting


def plain_names(names):
    return all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in names)


class OpenAI(ChatCompletions):
    name, model = "OpenAI Chat Completions", "gpt-4.1"
    rates = Tokens(fresh=2, read=0.5, written=0, output=8)

    def client(self):
        return ChatOpenAI(model=self.model, base_url=self.url, api_key="dummy")

    def with_usage(self, body, chunks, usage):
        asked = body.get("stream_options", {}).get("include_usage")
        return [*chunks, {**chunks[-1], "choices": [], **usage}] if asked else chunks

    @rule("the API's error, quoted in github.com/pipecat-ai/pipecat/issues/309")
    def results_follow_their_calls(self, body):
        return answered_in_turn(body["messages"])

    @rule(f"{OPENAI_TYPES}/chat/chat_completion_tool_message_param.py")
    def a_result_holds_only_text(self, body):
        return all(part["type"] == "text" for part in parts_of(body, "tool"))

    @rule(f"{OPENAI_TYPES}/chat/chat_completion_assistant_message_param.py")
    def a_reply_is_not_empty(self, body):
        replies = [message for message in body["messages"] if message["role"] == "assistant"]
        return all(each.get("content") is not None or each.get("tool_calls") for each in replies)

    @rule(f"{OPENAI_TYPES}/shared_params/function_definition.py")
    def tool_names_are_plain(self, body):
        return plain_names(self.tools(body))

    @rule(f"{OPENAI_TYPES}/chat/completion_create_params.py, in version 1.60")
    def at_most_128_tools(self, body):
        return len(body.get("tools", ())) <= 128


class Mistral(ChatCompletions):
    """Later tokenizers allow more. These are the rules that suit all of Mistral's models."""

    name, model = "Mistral", "mistral-large-2512"
    rates = Tokens(fresh=0.5, read=0.05, written=0, output=1.5)
    call_prefix, cut_off_reason = "Call", "model_length"

    def client(self):
        return ChatMistralAI(model=self.model, base_url=self.url, api_key="dummy")

    def split(self, call):
        yield call

    def refuse(self, message):
        return as_json({"object": "error", "message": message, "type": "invalid_request"}, 400)

    @rule(MISTRAL_VALIDATOR, "Not the same number of function calls and responses")
    def results_follow_their_calls(self, body):
        return answered_in_turn(body["messages"])

    @rule(MISTRAL_VALIDATOR, "Unexpected role 'user' after role 'tool'")
    def a_reply_follows_a_result(self, body):
        roles = pairwise(message["role"] for message in body["messages"])
        return all(now in ("tool", "assistant") for before, now in roles if before == "tool")

    @rule(MISTRAL_VALIDATOR)
    def a_reply_is_not_empty(self, body):
        replies = [message for message in body["messages"] if message["role"] == "assistant"]
        return all(each.get("content") or each.get("tool_calls") for each in replies)

    @rule(MISTRAL_VALIDATOR)
    def the_last_message_is_not_a_reply(self, body):
        return body["messages"][-1]["role"] in ("user", "tool")

    @rule(MISTRAL_VALIDATOR)
    def call_ids_are_nine_letters_or_digits(self, body):
        calls = [call for message in body["messages"] for call in message.get("tool_calls") or ()]
        return all(re.fullmatch(r"[a-zA-Z0-9]{9}", call["id"]) for call in calls)

    @rule(MISTRAL_VALIDATOR)
    def tool_names_are_plain(self, body):
        return plain_names(self.tools(body))


class DeepSeek(ChatCompletions):
    name, model = "DeepSeek", "deepseek-flash"
    cut_off_reason = "insufficient_system_resource"

    @property
    def rates(self):
        at_peak = datetime.now(UTC).hour in (1, 2, 3, 6, 7, 8, 9)
        return Tokens(0.3, 0.006, 0, 1.2) if at_peak else Tokens(0.15, 0.003, 0, 0.6)

    def client(self):
        return ChatDeepSeek(model=self.model, api_base=self.url, api_key="dummy")

    def message(self, reply):
        return {**super().message(reply), "reasoning_content": THOUGHT}

    def counts(self, tokens):
        own = {"prompt_cache_hit_tokens": tokens.read, "prompt_cache_miss_tokens": tokens.fresh}
        return super().counts(tokens) | own

    @rule("the API's error, quoted in github.com/zed-industries/zed/issues/51944")
    def results_follow_their_calls(self, body):
        return answered_in_turn(body["messages"])

    @rule(
        "api-docs.deepseek.com/guides/thinking_mode#tool-calls",
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )
    def calls_come_back_with_their_reasoning(self, body):
        return all("reasoning_content" in m for m in body["messages"] if m.get("tool_calls"))
