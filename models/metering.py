"""What one model call spends. An estimate is reserved first, and stands unless the provider gives
its own count. So a call that is cut short by a timeout or a crash is still paid for."""

from langchain_core.messages import AIMessage, BaseMessage

from surefoot.core import Meter

from .pricing import Tariff, Tokens

_EXPECTED_OUTPUT = 100  # tokens, until the model has shown how much it writes


def expected(request_tokens: int, last_reply: BaseMessage | None, last_request: int) -> Tokens:
    """The provider's count for the last request corrects our own estimate of this one."""
    usage = getattr(last_reply, "usage_metadata", None)
    if not usage:
        return Tokens(request_tokens, _EXPECTED_OUTPUT)
    corrected = usage["input_tokens"] + request_tokens - last_request
    return Tokens(max(request_tokens, corrected), usage["output_tokens"])


class Reservation:
    def __init__(self, meter: Meter, tariff: Tariff, tokens: Tokens) -> None:
        """Raises OverBudget if the call is not expected to fit."""
        self._meter, self._tariff = meter, tariff
        self._held = _amounts(tokens, tariff.cost(tokens) if tariff.loaded else 0, estimated=True)
        meter.reserve(model_calls=1, **self._held)

    def release(self, *, called: bool) -> None:
        """Give back what was held for a call that cost nothing."""
        returned = {name: -amount for name, amount in self._held.items()}
        self._meter.add(model_calls=0 if called else -1, **returned)

    def settle(self, reply: AIMessage, tokens: Tokens, *, estimated: bool) -> dict[str, float]:
        """Charge what the call really spent, and return that."""
        cost = self._tariff.of_reply(reply, tokens)
        spent = _amounts(tokens, cost or 0, estimated=estimated)
        changes = {name: amount - self._held[name] for name, amount in spent.items()}
        self._meter.add(unpriced_calls=int(cost is None), **changes)
        return spent


def _amounts(tokens: Tokens, cost: float, *, estimated: bool) -> dict[str, float]:
    return {
        "tokens": tokens.sent + tokens.received,
        "input_tokens": tokens.sent,
        "output_tokens": tokens.received,
        "cached_tokens": tokens.cache_read,
        "cost": cost,
        "model_cost": cost,
        "estimated_calls": int(estimated),
    }
