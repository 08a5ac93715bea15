"""What a model's tokens cost."""

from contextlib import suppress
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage

from surefoot.context import CachePrices
from surefoot.core import Prices

BILL = "billed_dollars"  # in a reply's metadata, where that is known without a table

_SAMPLE = 10_000  # tokens, few enough for the lowest tier of any price


class Tokens(NamedTuple):
    sent: int
    received: int
    cache_read: int = 0  # of those sent, as is the next
    cache_written: int = 0
    kept_an_hour: int = 0  # of those written

    @classmethod
    def of(cls, reply: AIMessage) -> "Tokens | None":
        """The provider's own count, if it gave one."""
        usage = reply.usage_metadata
        if not usage or usage["input_tokens"] <= 0 or usage["output_tokens"] < 0:
            return None
        details: Any = usage.get("input_token_details", {})

        def count(*endings: str) -> int:
            # LangChain puts a service tier before the name, as in "flex_cache_read".
            return sum(n or 0 for name, n in details.items() if name.endswith(endings))

        sent, for_an_hour = usage["input_tokens"], count("1h_input_tokens")
        read = min(count("cache_read"), sent)
        written = max(count("cache_creation"), count("5m_input_tokens") + for_an_hour)
        written = min(written, sent - read)
        # Some providers count reasoning in the total alone.
        received = max(usage["output_tokens"], usage["total_tokens"] - sent)
        return cls(sent, received, read, written, min(for_an_hour, written))


class Seller(NamedTuple):
    """Who is paid for a call."""

    url: str | None
    name: str | None
    has_own_prices: bool  # so what the model's maker charges says nothing
    routes: bool  # so the model that answers may not be the one that was named


class Tariff:
    """The user's prices if given, or else those of the `genai-prices` table, read offline."""

    def __init__(self, model_name: str | None, seller: Seller, prices: Prices) -> None:
        self._name, self._seller, self._prices = model_name, seller, prices
        self._others: dict[str, Tariff] = {}

    @cached_property
    def _listed(self) -> Any:
        return _look_up(self._name, self._seller) if self._name else None

    @property
    def loaded(self) -> bool:
        """Whether a price can be had without the slow first read of the table."""
        return not self._name or self._prices.input is not None or "_listed" in vars(self)

    def known(self) -> bool:
        return self._prices.input is not None or self._listed is not None

    def of_reply(self, reply: AIMessage, tokens: Tokens) -> float | None:
        """What a call cost, or None if nobody knows."""
        bill: float | None = reply.response_metadata.get(BILL)
        if bill == 0 or (bill and self._prices.input is None):
            return bill
        tariff = self._of_the_answering_model(reply)
        return tariff.cost(tokens, _terms_of(reply)) if tariff.known() else None

    def _of_the_answering_model(self, reply: AIMessage) -> "Tariff":
        """The name of a deployment or a router may have no price, or that of another model."""
        name = reply.response_metadata.get("model_name")
        if not (self._name and isinstance(name, str)) or (self.known() and not self._seller.routes):
            return self
        if name not in self._others:
            self._others[name] = Tariff(name, self._seller, self._prices)
        return self._others[name] if self._others[name].known() else self

    def cache_prices(self) -> CachePrices:
        if not (fresh := self.cost(Tokens(_SAMPLE, 0))):
            return CachePrices()
        read, written = Tokens(_SAMPLE, 0, _SAMPLE), Tokens(_SAMPLE, 0, 0, _SAMPLE)
        return CachePrices(self.cost(read) / fresh, self.cost(written) / fresh)

    def cost(self, tokens: Tokens, terms: dict[str, str] | None = None) -> float:
        """`terms` are those that the table has other prices for, such as a service tier."""
        prices = self._prices
        if prices.input is not None and prices.output is not None:
            per_read = prices.input if prices.cached is None else prices.cached
            per_write = prices.input if prices.cache_write is None else prices.cache_write
            fresh = (tokens.sent - tokens.cache_read - tokens.cache_written) * prices.input
            cached = tokens.cache_read * per_read + tokens.cache_written * per_write
            return (fresh + cached + tokens.received * prices.output) / 1e6
        if self._listed is None:
            return 0
        from genai_prices import Usage

        usage = Usage(
            input_tokens=tokens.sent,
            output_tokens=tokens.received,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_written,
            cache_write_1h_tokens=tokens.kept_an_hour,
        )
        price = self._listed.model.calc_price(usage, self._listed.provider, price_context=terms)
        return float(price.total_price)


def gateway_bill(usage: dict[str, Any]) -> float | None:
    """OpenRouter's. With a key of the user's own, its cost is a small fee beside the provider's."""
    cost: Any = usage.get("cost", usage.get("response_cost"))  # the second is LiteLLM's name for it
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    if not all(isinstance(each, int | float) and 0 <= each < inf for each in (cost, upstream)):
        return None
    bill: float = cost + upstream if cost < upstream / 2 else cost
    return bill if bill or usage.get("is_byok") is False else None


def _terms_of(reply: AIMessage) -> dict[str, str]:
    """Anthropic gives them inside its usage."""
    usage = reply.response_metadata.get("usage")
    said = reply.response_metadata | (usage if isinstance(usage, dict) else {})
    return {key: said[key] for key in ("service_tier", "speed") if isinstance(said.get(key), str)}


def _look_up(name: str, seller: Seller) -> Any:
    """The price at the host that is called, or else at the client's provider, or the maker's."""
    from genai_prices import Usage, calc_price

    sellers: list[dict[str, Any]] = [{"provider_api_url": seller.url}] if seller.url else []
    sellers += [{"provider_id": seller.name}] if seller.name else []
    sellers += [] if seller.has_own_prices else [{}]
    for where in sellers:
        # Gateways name a model as "vendor/model", and Bedrock may name it by an ARN.
        for spelling in dict.fromkeys((name, name.rpartition("/")[2])):
            with suppress(LookupError):
                return calc_price(Usage(input_tokens=1), spelling, **where)
    return None
