"""The real graph and journal under seeded random schedules, held to the six promises."""

from .mechanisms import MECHANISMS, without
from .referee import Violation
from .simulator import Outcome, Simulator

__all__ = ["MECHANISMS", "Outcome", "Simulator", "Violation", "without"]
