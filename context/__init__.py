"""The conversation, and the request that is built from it."""

from .attachments import attachment_kind, attachments_in
from .hints import hint
from .late_results import late_result
from .layout import Layout
from .loops import FAIL_AFTER, NUDGE_AFTER, out_of_corrections, stale_replies
from .offer import matching
from .provenance import doubts_about
from .reasoning import REASONING_BLOCKS
from .recall import recalled
from .requests import asked_for_by_others
from .sources import Sources
from .terms import CachePrices, Terms, choose_cap
from .transcript import (
    ASKING,
    HIDDEN_ID,
    MARK,
    NOTE_ID,
    WITHDRAWING,
    Outcome,
    Step,
    Transcript,
    Trust,
    are_equal,
    is_note,
    mark,
    new_id,
    note,
    result,
    value_of,
)
from .values import text_of
from .views import REASONING_FIELDS, message_tokens
from .window import Request, Window
