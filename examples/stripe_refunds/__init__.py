"""Refunds on Stripe, with its official client."""

from .tools import stripe_client, stripe_tools

__all__ = ["stripe_client", "stripe_tools"]
