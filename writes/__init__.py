"""One call through the gate, the journal, sending, reconciliation and read-back.

Nothing here imports LangGraph or a message type. Start at `gate.py`, and then `sending.py`.
"""

from .answers import take_answer
from .approvals import EXPIRED, rejection, turned_down
from .approvers import add_guest, is_guest, relayed_by
from .authority import barred
from .gate import read_call, screen, still_passed
from .guard import MAX_GOAL, Guard, begin_task, guard_call
from .guarded import show_what_waits
from .limits import count_unsent
from .operations import log_write, operation, record, task_of, why_not_done
from .outcomes import CallResult, Read
from .proposal import (
    Conversation,
    Grounds,
    Known,
    Proposal,
    ProposedCall,
    Refusal,
    Responded,
    action_of,
)
from .questions import (
    NeedsAnswer,
    answers_along,
    ask,
    credentials_needed,
    edited_args,
    unused_answer,
    use_answer,
)
from .reading import Reading, read
from .reconciling import Reconciliation
from .recording import Owner, objections_to, record_answer
from .screenings import Screening, log_decision, log_screening
from .sending import send, write
from .verifying import confirm_read, find_or_fail, read_back, record_finding
from .waiting import pending_in, wait_or_ask
