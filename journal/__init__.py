"""The database: operations, decisions, budgets, events and checkpoints. All SQL is here.

Importing it does not import LangGraph.
"""

from .journal import DEFAULT_DATABASE, Health, Journal, open_journal
from .lease import Lease
from .records import (
    Attempt,
    Entry,
    Event,
    Question,
    QuestionState,
    Request,
    Scope,
    TaskRecord,
    Thread,
)
from .steps import Step, step_line, step_record, step_records, step_summary
from .sweeps import Due, due_threads, is_held, save_attempt

__all__ = [
    "DEFAULT_DATABASE",
    "Attempt",
    "Due",
    "Entry",
    "Event",
    "Health",
    "Journal",
    "Lease",
    "Question",
    "QuestionState",
    "Request",
    "Scope",
    "Step",
    "TaskRecord",
    "Thread",
    "due_threads",
    "is_held",
    "open_journal",
    "save_attempt",
    "step_line",
    "step_record",
    "step_records",
    "step_summary",
]
