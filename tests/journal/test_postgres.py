"""The Postgres engine: its URLs, locks and fences, and what a freeze, fork or restart does."""

import asyncio
import multiprocessing
import os
import signal
import threading
import traceback
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from support import answer, question, say, thread

from benchmarks.workers.rig import wait_until
from surefoot import (
    DeclarationError,
    NotSent,
    Operation,
    Queue,
    Service,
    StorageError,
    SurefootError,
    ThreadBusy,
    read_tool,
    write_tool,
)
from surefoot.evals import by_turn, call
from surefoot.journal import Lease, open_journal
from surefoot.journal.postgres.connection import Connection
from surefoot.journal.postgres.pipeline import Pipeline

FORK = multiprocessing.get_context("fork")


@pytest.fixture
def database(postgres_url, monkeypatch):
    monkeypatch.setenv("SUREFOOT_TAKEOVER_SECONDS", "1")
    return postgres_url


@contextmanager
def forked(function):
    child = FORK.Process(target=function)
    child.start()
    try:
        yield child
    finally:
        child.kill()
        child.join()


def freeze():
    signal.raise_signal(signal.SIGSTOP)


def wait_for_freeze(child):
    assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])


def another_machine(database):
    """An engine that shares nothing with this process's own."""
    return type(open_journal(database).database)(database)


def test_the_checkpointer_passes_langgraphs_conformance_suite(database):
    @checkpointer_test(name="surefoot")
    async def checkpointer():
        yield open_journal(database).checkpointer()

    report = asyncio.run(validate(checkpointer))

    assert [failure for result in report.results.values() for failure in result.failures] == []
    assert report.passed_all_base()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://surefoot:hunter2@{server}/postgres",
        "postgres://surefoot@{server}/postgres?password=hunter2",
        "postgresql://surefoot:a@hunter2@{server}/postgres",
        "postgresql://surefoot:a/hunter2@{server}/postgres",
        "postgresql://surefoot:%hunter2@{server}/postgres",
        "postgresql://surefoot:hunter2@{server}/postgres?no_such_option=1",
        "postgresql+psycopg://surefoot:hunter2@{server}/postgres",
    ],
)
def test_a_url_that_does_not_work_is_refused_without_showing_its_password(cluster, url, caplog):
    with pytest.raises(SurefootError, match="URL") as refusal:
        open_journal(url.format(server=f"127.0.0.1:{cluster.port}"))

    assert "hunter2" not in "".join(traceback.format_exception(refusal.value)) + caplog.text


def test_the_databases_name_has_no_password(database):
    name = open_journal(database).database.name
    assert name == f"postgresql://surefoot@127.0.0.1:{urlsplit(database).port}/postgres"


def test_commands_do_not_make_a_journal_where_there_is_none(database):
    with pytest.raises(StorageError, match="no journal"):
        open_journal(database, create=False)


def test_a_takeover_time_that_is_no_number_is_refused(database, monkeypatch):
    monkeypatch.setenv("SUREFOOT_TAKEOVER_SECONDS", "soon")
    with pytest.raises(DeclarationError, match="SUREFOOT_TAKEOVER_SECONDS"):
        open_journal(database)


def test_statements_mean_what_they_do_on_sqlite(database):
    with open_journal(database).database.reading() as session:
        [row] = session.execute("SELECT 'why? 5%', ?, sum(n) FROM (SELECT 2::bigint n) t", ["%s?"])
    assert row == ("why? 5%", "%s?", 2) and type(row[2]) is int


@pytest.fixture
def notes(database):
    """An engine with a table of notes, and a way to read the ids that have been committed."""
    engine = open_journal(database).database
    with engine.writing() as session:
        session.run("CREATE TABLE notes (id bigint PRIMARY KEY, note text)")

    def saved():
        with engine.reading() as session:
            return [number for (number,) in session.execute("SELECT id FROM notes ORDER BY id")]

    yield engine, saved
    with engine.writing() as session:
        session.run("DROP TABLE notes")


NOTE = "INSERT INTO notes VALUES (?, ?)"


def add_notes(session, count, text):
    for number in range(count):
        session.run(NOTE, (number, text))


@pytest.mark.parametrize("length", [1, 3000, 3_000_000])
def test_statements_that_share_a_round_trip_run_in_order(notes, length):
    engine, saved = notes
    with engine.writing() as session:
        add_notes(session, 4, "x" * length)
        session.run("DELETE FROM notes WHERE id = ?", [1])
        assert session.execute("SELECT note FROM notes WHERE id < 2") == [("x" * length,)]
        session.run("DELETE FROM notes WHERE id = ?", [2])
        assert session.raw.execute("SELECT count(*) FROM notes").fetchone() == (2,)
        assert saved() == []
    assert saved() == [0, 3]


@pytest.mark.parametrize("length", [1, 5000, 20_000])
@pytest.mark.parametrize("fault", ["refused by the server", "refused by psycopg", "raised"])
def test_a_transaction_that_fails_saves_none_of_its_statements(notes, fault, length):
    engine, saved = notes
    with pytest.raises((StorageError, KeyError)), engine.writing() as session:
        add_notes(session, 3, "x" * length)
        if fault == "raised":
            raise KeyError
        session.run(NOTE, (0, "again") if fault == "refused by the server" else (3, "\0"))
        session.run(NOTE, (4, "after"))
    with engine.writing() as session:
        session.run(NOTE, (5, "next"))
    assert saved() == [5]


def test_a_large_statement_fails_if_its_own_commit_does(notes):
    engine, saved = notes
    with engine.writing() as session:
        session.run("ALTER TABLE notes ADD UNIQUE (note) INITIALLY DEFERRED")
        session.run(NOTE, (0, "x" * 20_000))
    with pytest.raises(StorageError, match="duplicate key"), engine.reading() as session:
        session.run(NOTE, (1, "x" * 20_000))
    assert saved() == [0]


def test_a_server_that_answers_is_not_said_to_be_down(notes):
    engine, _ = notes
    with engine.writing() as holder:
        holder.execute("LOCK notes")
        with pytest.raises(StorageError, match=r'"notes"\.$'), engine.writing() as session:
            session.run("LOCK notes NOWAIT")
    with pytest.raises(StorageError, match="server is up"), engine.reading() as session:
        session.run("SELECT pg_terminate_backend(pg_backend_pid())")


def test_nothing_runs_after_an_update_that_had_to_find_a_row(notes):
    engine, saved = notes
    update = "UPDATE notes SET note = 'mine' WHERE id = ?"
    with pytest.raises(KeyError, match="gone"), engine.writing() as session:
        add_notes(session, 2, "a")
        session.require(update, [1], lambda: KeyError("there"))
        session.require(update, [2], lambda: KeyError("gone"))
        session.run(NOTE, (2, "after"))
    assert saved() == []


def test_a_process_that_takes_a_lock_now_and_then_does_not_connect_for_each(database, monkeypatch):
    engine, beats, execute = another_machine(database), threading.Semaphore(0), Connection.execute
    engine.try_lock("a")()
    monkeypatch.setattr(Connection, "execute", lambda *given: (execute(*given), beats.release()))
    assert beats.acquire(timeout=10)
    monkeypatch.setattr(Connection, "connect", None)
    assert engine.try_lock("a")
    engine.close()


def test_statements_past_those_that_a_connection_prepares_still_run(notes, monkeypatch):
    monkeypatch.setattr("surefoot.journal.postgres.pipeline._MOST_PREPARED", 0)
    engine, saved = notes
    with engine.writing() as session:
        add_notes(session, 2, None)
    assert saved() == [0, 1]


@pytest.mark.processes
@pytest.mark.parametrize("rows", [2, 200])
def test_a_process_that_freezes_in_a_pipeline_blocks_nobody_for_long(notes, rows):
    engine, saved = notes

    def freeze_before_the_last_statement():
        write = Pipeline._write
        Pipeline._write = lambda self, s: freeze() if s.sql == b"COMMIT" else write(self, s)
        with engine.writing() as session:
            add_notes(session, rows, "x" * 200)

    with forked(freeze_before_the_last_statement) as child:
        wait_for_freeze(child)
        with engine.writing() as session:
            session.run(NOTE, (0, "another's"))
    assert saved() == [0]


@pytest.mark.processes
@pytest.mark.parametrize("prepared", [False, True])
def test_a_process_that_freezes_as_it_sends_a_large_value_blocks_nobody_for_long(notes, prepared):
    engine, saved = notes

    def write_and_freeze(self, statement, write=Pipeline._write):
        yield from write(self, statement)
        freeze()

    def send_a_large_value():
        with engine.writing() as session:
            session.execute(NOTE if prepared else f"{NOTE} RETURNING id", (0, "small"))
            Pipeline._write = write_and_freeze
            session.run(NOTE, (1, "x" * 20_000))

    with forked(send_a_large_value) as child:
        wait_for_freeze(child)
        with engine.writing() as session:
            session.run(NOTE, (0, "another's"))
    assert saved() == [0]


@pytest.mark.processes
def test_many_processes_can_set_up_one_database_at_once(database, make_agent):
    start = FORK.Barrier(5)

    def set_up():
        start.wait()
        Queue(make_agent(["Hello."]))

    children = [FORK.Process(target=set_up) for _ in range(5)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * 5


def test_a_lock_excludes_this_process_and_others_for_longer_than_a_silence(database):
    ours, theirs = open_journal(database).database, another_machine(database)
    unlock = ours.try_lock("a")
    with theirs.reading() as session:
        session.execute("SELECT pg_sleep(1.3)")

    assert ours.try_lock("a") is None and theirs.try_lock("a") is None
    unlock()
    assert theirs.try_lock("a")


@pytest.mark.processes
def test_a_forked_child_does_not_keep_its_dead_parents_locks(database):
    engine, (receiver, sender) = open_journal(database).database, FORK.Pipe()

    def parent():
        engine.try_lock("a")
        if os.fork() == 0:
            sender.send(os.getpid())
            signal.pause()

    with forked(parent):
        orphan = receiver.recv()
    try:
        wait_until(lambda: not engine.lingers("a") and engine.try_lock("a"), "the lock", 20)
    finally:
        os.kill(orphan, signal.SIGKILL)


@pytest.mark.processes
def test_a_process_that_freezes_in_a_transaction_blocks_nobody_for_long(database):
    journal = open_journal(database)

    def freeze_with_the_row():
        journal.with_health("shop", lambda health: freeze())

    with forked(freeze_with_the_row) as child:
        wait_for_freeze(child)
        assert journal.with_health("shop", lambda health: health.setdefault("failures", 1)) == 1


@pytest.mark.processes
def test_breakers_and_rate_limits_hold_across_processes(database):
    journal, shop = open_journal(database), Service("shop", rate=2, breaks_after=2)

    def call_and_fail():
        journal.with_health("shop", lambda health: shop.admit(100, health))
        journal.with_health("shop", lambda health: shop.report(100, True, health))

    with forked(call_and_fail) as child:
        child.join()
    assert journal.with_health("shop", lambda health: shop.admit(100, health)) == 0.5
    journal.with_health("shop", lambda health: shop.report(100, True, health))
    with pytest.raises(NotSent, match="keeps failing"):
        journal.with_health("shop", lambda health: shop.admit(100, health))


class Ledger:
    """A service that does not dedupe, shared by forked processes."""

    def __init__(self, path):
        self.path, self.before_sending = path, lambda: None
        path.touch()

        @write_tool(lookup=lambda op: op.id in self.entries, settles_within=1)
        def book(op: Operation) -> str:
            """Book an entry."""
            self.before_sending()
            with path.open("a") as file:
                file.write(f"{op.id}\n")
            return "booked"

        self.book = book

    @property
    def entries(self):
        return self.path.read_text().split()


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


@contextmanager
def frozen_owner(agent, prepare):
    """A process that starts the task and freezes. Calling the result wakes it, to be fenced off."""

    def run():
        prepare()
        with pytest.raises(ThreadBusy, match="taken over"):
            agent.invoke(say(), thread())

    def wake():
        os.kill(child.pid, signal.SIGCONT)
        child.join()
        assert child.exitcode == 0

    with forked(run) as child:
        wait_for_freeze(child)
        yield wake


def test_an_owner_that_wakes_after_a_takeover_sends_and_overwrites_nothing(make_agent, ledger):
    pauses = []

    @read_tool
    def look() -> str:
        """Look around."""
        for pause in pauses:
            pause()
        return "nothing"

    agent = make_agent(by_turn([call("look"), call("book"), "Done."]), [look, ledger.book])
    with frozen_owner(agent, lambda: pauses.append(freeze)) as wake:
        assert agent.invoke(None, thread())["status"] == "answered"
        before = agent.get_state(thread()), agent.harness.journal.events("t")
        wake()

    assert len(ledger.entries) == 1
    assert (agent.get_state(thread()), agent.harness.journal.events("t")) == before


def test_an_owner_that_froze_between_its_intent_and_the_send_does_not_send(
    make_agent, ledger, monkeypatch
):
    def freeze_after_the_intent():
        begin = Lease.begin
        monkeypatch.setattr(Lease, "begin", lambda *a, **k: (begin(*a, **k), freeze())[0])

    agent = make_agent(by_turn([call("book"), "Done."]), [ledger.book])
    with frozen_owner(agent, freeze_after_the_intent) as wake:
        assert agent.invoke(None, thread())["status"] == "result_unknown"
        wake()

    assert ledger.entries == []
    assert agent.invoke(None, thread())["status"] == "answered"
    assert len(ledger.entries) == 1


def test_a_write_is_not_sent_again_while_an_owner_is_frozen_inside_its_tool(make_agent, ledger):
    agent = make_agent(by_turn([call("book"), "Done."]), [ledger.book])
    with frozen_owner(agent, lambda: setattr(ledger, "before_sending", freeze)) as wake:
        out = agent.invoke(None, thread())
        assert out["status"] == "result_unknown"
        assert (
            "still running"
            in question(agent.invoke(answer(out, "not_applied"), thread()))["refused"]
        )
        wake()

    assert agent.invoke(None, thread())["status"] == "answered"
    assert len(ledger.entries) == 1


def test_a_run_and_its_lock_outlive_a_crash_of_the_server(cluster, database, make_agent, ledger):
    def crash():
        cluster.stop()
        cluster.start()
        theirs = another_machine(database)
        wait_until(lambda: theirs.lingers("thread t"), "the lock to be taken back", 20)

    ledger.before_sending = crash
    agent = make_agent(by_turn([call("book"), "Done."]), [ledger.book])
    try:
        out = agent.invoke(say(), thread())
    except StorageError:  # the crash cut off a look for cancellations
        out = agent.invoke(None, thread())

    assert out["status"] == "answered" and len(ledger.entries) == 1


def test_a_lock_that_is_asked_for_during_a_restart_waits_for_the_server(cluster, database):
    engine = open_journal(database).database
    cluster.stop()
    restart = threading.Timer(0.2, cluster.start)
    restart.start()
    try:
        assert engine.try_lock("a")
    finally:
        restart.join()


def test_a_paused_thread_holds_no_lock_and_no_transaction(database, make_agent):
    agent = make_agent([call("ask_user", question="Which?")])
    assert agent.invoke(say(), thread())["status"] == "waiting_input"

    engine = another_machine(database)
    assert not engine.lingers("thread t") and engine.try_lock("thread t")
    pool = agent.harness.journal.database._link.pool.get_stats()
    assert pool["pool_available"] == pool["pool_size"]
