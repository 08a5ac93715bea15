"""Completing a reply's usage, where its client drops a part or keeps it somewhere else."""

from typing import Any

from langchain_core.messages import AIMessage

from .in_flight import InFlight
from .pricing import BILL, gateway_bill
from .providers import Provider


def complete_usage(reply: AIMessage, seen: InFlight, provider: Provider) -> None:
    metadata = reply.response_metadata
    usage: Any = reply.usage_metadata or {}
    if not usage and "cohere" in provider.labels:  # in a stream
        usage = {name: int(count) for name, count in metadata.get("token_count", {}).items()}
    if seen.cached_tokens and usage:
        usage["input_token_details"] = {"cache_read": seen.cached_tokens}
    bill = gateway_bill(metadata) if "openrouter" in provider.labels else seen.bill
    if usage.pop("total_cost", None) == 0:  # LangChain's sign that its cache gave the reply
        bill = 0
    reply.usage_metadata = usage if "total_tokens" in usage else None
    if bill is not None:
        reply.response_metadata = {**metadata, BILL: bill}
