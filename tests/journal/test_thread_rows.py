"""A session finds its rows through indexes, and never from an event loop."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partialmethod

import pytest

from benchmarks.growth_threads import GrowingThread
from surefoot.journal.sqlite import Connection


@pytest.mark.parametrize("kind", ["approval", "undo"])
def test_no_record_of_a_turn_is_found_by_going_through_its_thread(database, monkeypatch, kind):
    growing, asked = GrowingThread(kind, database), {}
    growing.turn()

    def noted(connection, execute, sql, parameters=()):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        asked[sql] = parameters
        return execute(connection, sql, parameters)

    for name in ("execute", "ask", "run"):
        monkeypatch.setattr(Connection, name, partialmethod(noted, getattr(Connection, name)))
    growing.turn("ainvoke")
    with closing(sqlite3.connect(database)) as connection:
        plans = [
            step
            for sql, parameters in asked.items()
            if sql.startswith("SELECT") and "MAX(position)" not in sql and "DISTINCT" not in sql
            for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}", parameters)
        ]
    whole_thread = {step.split()[-2] for step in plans if step.endswith("(thread_id=?)")}
    assert whole_thread == {
        "surefoot_operations_open",
        "surefoot_questions_live",
        *(["surefoot_questions_objections"] * (kind == "approval")),
    }
