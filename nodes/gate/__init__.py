"""The gate: nothing runs that it did not pass."""

from .authority import barred
from .node import policy_gate, still_passed
from .proposal import Proposal
from .provenance import is_grounded
from .screen import objection_to_resend

__all__ = [
    "Proposal",
    "barred",
    "is_grounded",
    "objection_to_resend",
    "policy_gate",
    "still_passed",
]
