"""An agent that drafts refunds at the support desk."""

from .agent import refund_agent, refund_checks, refund_tools
from .script import refund_script

__all__ = [
    "refund_agent",
    "refund_checks",
    "refund_script",
    "refund_tools",
]
