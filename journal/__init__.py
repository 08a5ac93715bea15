"""The database: operations, decisions, budgets, events and checkpoints. All SQL is here.

Importing it does not import LangGraph.
"""

from .journal import DEFAULT_DATABASE, Health, Journal, open_journal
from .lease import Lease
from .records import Entry, Event, Question, QuestionState, Request, Scope, TaskRecord, Thread

__all__ = [
    "DEFAULT_DATABASE",
    "Entry",
    "Event",
    "Health",
    "Journal",
    "Lease",
    "Question",
    "QuestionState",
    "Request",
    "Scope",
    "TaskRecord",
    "Thread",
    "open_journal",
]
