"""Records and rules without I/O. Nothing here imports LangChain or LangGraph."""

from .answers import ANSWERS, Refused, answer_schema, decisions_in, read_answer, unwrap_answers
from .budget import LIMITS, Budget, Meter, OverBudget, Prices
from .clock import (
    Clock,
    Duration,
    FakeClock,
    Readings,
    is_amount,
    least_elapsed,
    likely_elapsed,
    most_elapsed,
    timestamp,
    to_seconds,
    uptime,
    wall_time,
)
from .encoded import Encoded
from .errors import (
    AccessDenied,
    DeclarationError,
    InputError,
    NotSent,
    Rejected,
    StorageError,
    SurefootError,
    ThreadBusy,
    refuse_options,
    suggest,
)
from .identity import Identity, read_identity
from .lazy import Later, lazy_pattern
from .limits import Limit, as_amount, counted_as, exact_sum
from .loading import load_object, needs_extra
from .operation import Decision, Operation, OperationState, Task
from .signals import interruptible, signals_deferred, with_signals_deferred
from .spelling import folded, spelled
from .status import MODEL_UNAVAILABLE, OUTAGES, PAUSE_FOR, SERVICE_UNAVAILABLE, Status
from .sums import sums_of
from .text import (
    MAX_NESTING,
    MAX_TEXT,
    REDACTED,
    as_numbers,
    describe_error,
    finite,
    from_text,
    leaves,
    printable,
    redact,
    shorten,
    storable,
    too_deep,
)
from .tokens import count_tokens, first_tokens, last_tokens
from .values import (
    MAX_ITEMS,
    NOT_STORED,
    NotData,
    digest,
    holds_secret,
    is_secret,
    plain_data,
    to_data,
    to_text,
)
from .verdicts import Allow, Ask, Deny, Failed, Finding, Passed, Pending, Quorum, Skipped, Verdict
from .words import LETTER, UNSPACED, Texts, standard, visible, words_of
