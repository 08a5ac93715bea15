"""The database: operations, decisions, budgets, events and checkpoints. All SQL is here.

Importing it does not import LangGraph.
"""

from .audit import Edit as Edit
from .audit import Write as Write
from .batches import joined, part_id, parts
from .branches import Branches
from .catching_up import catch_up, is_caught_up
from .counters import Charge, Usage, usage_of
from .database import Database
from .exports import thread_record
from .history import TaskHistory
from .inspector import Inspector
from .journal import Health, Journal
from .lease import Lease
from .missing import creating_only
from .moving import move
from .opening import open_journal
from .progress import Progress
from .records import (
    OF_A_GUARD,
    Approval,
    Approvers,
    Attempt,
    Declaration,
    Entry,
    Event,
    Question,
    QuestionState,
    Request,
    Scope,
    TaskRecord,
    Thread,
)
from .results import WHOLE_READ, Result, as_shown
from .seals import seal
from .stats import Distribution, Rate
from .steps import Step, is_trouble, step_line, step_record, step_records, step_summary
from .submissions import RUN_TASK, Submission, Submissions
from .sweeps import Due, due_threads, is_held, save_attempt
from .value_index import declarations_near, loose_values, writes_holding
from .views import Action, Summary, Timeline, Waiting
