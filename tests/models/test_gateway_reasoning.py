"""Signed reasoning that a gateway keeps beside the text goes back whole, and only where it fits."""

from typing import NamedTuple

import pytest
from providers.chat_completions import OpenAI
from providers.others import OpenRouter
from providers.server import Reply
from providers.shop import Shop, reads
from wire import cases, final, run, sent


class Form(NamedTuple):
    field: str
    blocks: list
    fragments: list


def details(format, *blocks):
    return [{"type": "reasoning.text", "format": format, "index": 0} | block for block in blocks]


HALVES, ENCRYPTED = ({"text": "Look "}, {"text": "it up."}), {"type": "reasoning.encrypted"}
CLAUDE = Form(
    "reasoning_details",
    details("anthropic-claude-v1", {"text": "Look it up.", "signature": "SIG"}),
    details("anthropic-claude-v1", *HALVES, {"signature": "SIG"}),
)
GEMINI = Form(
    "reasoning_details",
    details("google-gemini-v1", {"text": "Look it up."}, ENCRYPTED | {"data": "SIG"}),
    details("google-gemini-v1", *HALVES, ENCRYPTED | {"data": "SIG"}),
)
SIGNED = {"type": "thinking", "thinking": "Look it up.", "signature": "SIG"}
THOUGHTS = [{"type": "thinking", "thinking": half["text"]} for half in HALVES]
LITELLM = Form("thinking_blocks", [SIGNED], [*THOUGHTS, SIGNED | {"thinking": ""}])
RESTATED = LITELLM._replace(fragments=[*THOUGHTS, SIGNED])


class Gateway(OpenRouter):
    form = CLAUDE
    client = OpenAI.client

    def message(self, reply):
        return {**super().message(reply), self.form.field: self.form.blocks}

    def deltas(self, message):
        yield from super().deltas(message)
        yield from ({self.form.field: [fragment]} for fragment in self.form.fragments)


FORMS = {
    "Claude": (OpenAI.client, CLAUDE),
    "Claude by OpenRouter's client": (OpenRouter.client, CLAUDE),
    "Gemini": (OpenAI.client, GEMINI),
    "Gemini by OpenRouter's client": (OpenRouter.client, GEMINI),
    "LiteLLM": (OpenAI.client, LITELLM),
    "LiteLLM, with the text again": (OpenAI.client, RESTATED),
}


@pytest.mark.parametrize("mode", ["whole", "streamed"])
@cases("client, form", FORMS)
def test_it_goes_back_as_the_model_gave_it(serve, database, client, form, mode):
    server = serve(Gateway, reads("A1"), Reply("Done."))
    server.form, server.client = form, lambda: client(server)
    assert final(run(Shop().agent(server, database=database), mode)) == ("answered", "Done.")
    back = sent(server)["messages"][-2][form.field]
    assert [{k: v for k, v in block.items() if v is not None} for block in back] == form.blocks


@cases(
    "form, stays",
    {"Claude": (CLAUDE, False), "LiteLLM": (LITELLM, False), "Gemini": (GEMINI, True)},
)
def test_only_claudes_is_left_out_at_a_compaction(serve, database, form, stays):
    server = serve(Gateway, *(reads(f"A{n}") for n in range(12)), Reply("Done."))
    server.form = form
    run(Shop().agent(server, database=database, context_tokens=8000))
    compacted = sent(server, server.extensions().index(False) + 1)["messages"]
    assert {form.field in m for m in compacted if m["role"] == "assistant"} == {stays}
