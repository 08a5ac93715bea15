"""The queue and real worker processes, with effects counted at the desk."""

import asyncio
import math
import signal
import threading

import pytest
from langchain_core.messages import HumanMessage
from langgraph.types import Command
from support import answer, say, thread

from benchmarks.workers.faults import audit
from benchmarks.workers.rig import open_rig, wait_until
from surefoot import AccessDenied, DeclarationError, Identity, InputError, SurefootError, write_tool
from surefoot.app import main
from surefoot.app.worker import Worker
from surefoot.context import note
from surefoot.evals import call
from surefoot.graph import Queue

pytestmark = pytest.mark.processes

WITHOUT_KEY = "G00001"  # the desk cannot dedupe this order's draft
WITH_KEY = "G00002"


@pytest.fixture
def rig(postgres_url):
    with open_rig(postgres_url, orders=2, concurrency=4, latency=0, takeover=1) as rig:
        rig.desk.change_rules({"approval_threshold": 5000})
        yield rig


@pytest.fixture
def queue(make_agent, postgres_url):
    return Queue(make_agent(["Hello."], database=postgres_url))


def queued(queue):
    with queue.agent.harness.journal.database.reading() as session:
        return session.execute(
            "SELECT count(*) FROM procrastinate_jobs WHERE task_name = 'surefoot.run'"
        )[0][0]


def message(text, id):
    return {"messages": [HumanMessage(text, id=id)]}


def test_a_task_and_its_answer_submitted_twice_each_make_one_draft(rig, cluster):
    rig.desk.change_rules({"approval_threshold": 1})
    rig.fleet.start()
    job, again = rig.submit(WITH_KEY), rig.submit(WITH_KEY)
    out = job.result(60)
    assert again == job and out["status"] == "waiting_approval"
    assert tuple(out["__interrupt__"]) == rig.queue.agent.get_state(thread(WITH_KEY)).interrupts
    wait_until(lambda: queued(rig.queue) == 0, "the paused thread to free its worker")

    approval = (answer(out, "approve"), thread(WITH_KEY))
    answers = [rig.queue.submit(*approval), asyncio.run(rig.queue.asubmit(*approval))]

    first, second = (asyncio.run(each.aresult(60)) for each in answers)
    assert first["status"] == second["status"] == "succeeded"
    assert "refused" not in first and second["refused"]
    assert first["messages"] == rig.queue.agent.get_state(thread(WITH_KEY)).values["messages"]
    assert len(rig.desk.drafts(WITH_KEY)) == 1
    assert job.poll() == out == rig.queue.job(thread(WITH_KEY), job.id).poll()
    assert cluster.password not in rig.fleet.log.read_text()


def test_an_answer_passes_the_backlog_but_not_a_message_on_its_own_thread(rig):
    rig.desk.change_rules({"approval_threshold": 1})
    waiting = {o: rig.queue.agent.invoke(say(f"Refund {o}"), thread(o)) for o in ("B456", WITH_KEY)}
    backlog = rig.submit(WITHOUT_KEY)
    rig.queue.submit(say("Never mind."), thread("B456"))
    overtaken, _ = (
        rig.queue.submit(answer(out, "approve"), thread(o)) for o, out in waiting.items()
    )
    rig.fleet.start("--concurrency=1")

    assert backlog.result(60) and overtaken.result(60)
    assert [draft["order_id"] for draft in rig.desk.drafts()] == [WITH_KEY, WITHOUT_KEY]


def test_a_message_that_the_thread_has_had_starts_no_new_task(rig):
    request, config = message(f"Refund {WITHOUT_KEY}", "m1"), thread(WITHOUT_KEY)
    first = rig.queue.agent.invoke(request, config)
    rig.fleet.start()
    out = rig.queue.submit(request, config).result(60)
    assert (out["messages"], out["usage"]) == (first["messages"], first["usage"])


def test_what_invoke_raises_on_the_worker_is_raised_to_the_submitter(rig):
    rig.queue.submit(say("Refund A123"), thread(), context=Identity("acme"))
    late = rig.queue.submit(say("Refund T101"), thread(), context=Identity("globex"))
    rig.fleet.start()
    with pytest.raises(AccessDenied, match="another tenant"):
        late.result(60)
    assert rig.desk.drafts("T101") == []


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=lambda fault: fault.name)
def test_another_worker_finishes_a_task_whose_worker_stopped_after_its_write(rig, fault):
    first, stopped = rig.fleet.start(), threading.Event()
    rig.proxy.after_commit(lambda: (rig.fleet.send(first, fault), stopped.set()))
    job = rig.submit(WITHOUT_KEY)
    assert stopped.wait(60)
    second = rig.fleet.start()
    assert job.result(60)["status"] == "succeeded"

    if fault == signal.SIGSTOP:  # once woken, it is of use again
        rig.fleet.send(second, signal.SIGKILL)
        rig.fleet.send(first, signal.SIGCONT)
        assert rig.submit(WITH_KEY).result(60)["status"] == "succeeded"
    assert len(rig.desk.drafts(WITHOUT_KEY)) == 1
    assert rig.thread(WITHOUT_KEY).status == "succeeded"


def test_a_job_that_keeps_killing_its_workers_ends_with_an_error(rig):
    job = rig.submit(WITHOUT_KEY)
    with rig.queue.agent.harness.journal.database.writing() as session:
        session.execute("UPDATE procrastinate_jobs SET attempts = 20")
    rig.fleet.start()
    with pytest.raises(SurefootError, match="20 workers stopped"):
        job.result(60)
    assert rig.desk.drafts() == []


def test_sigterm_finishes_the_running_task_and_takes_no_other(rig):
    worker, later = rig.fleet.start(), []

    def terminate():
        rig.fleet.send(worker, signal.SIGTERM)
        wait_until(lambda: "Draining" in rig.fleet.log.read_text(), "the drain")
        later.append(rig.submit(WITH_KEY))

    rig.proxy.before_forward(terminate)
    job = rig.submit(WITHOUT_KEY)
    worker.join(60)

    assert worker.exitcode == 0
    assert job.poll()["status"] == "succeeded" and later[0].poll() is None


def test_a_task_that_outlasts_the_drain_is_handed_to_the_next_worker(rig):
    worker = rig.fleet.start("--drain=0")
    rig.proxy.after_commit(lambda: (rig.fleet.send(worker, signal.SIGTERM), worker.join(60)))
    job = rig.submit(WITHOUT_KEY)
    wait_until(lambda: worker.exitcode is not None, "the worker to leave")
    assert worker.exitcode == 0 and job.poll() is None

    rig.fleet.start()
    assert job.result(60)["status"] == "succeeded"
    assert len(rig.desk.drafts(WITHOUT_KEY)) == 1


def test_workers_sweep_up_a_thread_that_has_no_job(rig):
    for update in rig.queue.agent.stream(say("Refund A123"), thread("A123")):
        if "execute" in update:
            break
    rig.fleet.start()
    wait_until(lambda: rig.thread("A123").status == "succeeded", "the sweeper")
    assert len(rig.desk.drafts("A123")) == 1


def test_a_workers_sweep_runs_async_hooks_on_the_loop_of_its_jobs(make_agent, postgres_url):
    loops = []

    async def lookup(op):
        loops.append(asyncio.get_running_loop())
        return "found" if is_sweeping else None

    @write_tool(lookup=lookup)
    async def refund() -> None:
        """Refund the order."""
        raise TimeoutError

    async def job_and_sweep():
        nonlocal is_sweeping
        assert (await agent.ainvoke(say(), thread()))["status"] == "result_unknown"
        is_sweeping = True
        await Worker(agent)._sweep(0)
        assert set(loops) == {asyncio.get_running_loop()}

    agent = make_agent([call("refund"), "Done."], [refund], database=postgres_url)
    is_sweeping = False
    asyncio.run(job_and_sweep())
    assert agent.get_state(thread()).values["operations"][0]["state"] == "done"


def test_a_worker_carries_on_after_a_crash_of_postgres(rig, cluster):
    worker, restarted = rig.fleet.start(), threading.Event()
    rig.proxy.after_commit(lambda: (cluster.stop(), cluster.start(), restarted.set()))
    jobs = {WITHOUT_KEY: rig.submit(WITHOUT_KEY)}
    assert restarted.wait(60)
    jobs[WITH_KEY] = rig.submit(WITH_KEY)

    assert [job.result(60)["status"] for job in jobs.values()] == ["succeeded"] * 2
    assert audit(rig, jobs).passed and worker.is_alive()


def test_the_soaks_audit_finds_duplicates_false_successes_and_lost_tasks(rig):
    jobs = {order: rig.submit(order) for order in rig.orders}
    rig.queue.agent.invoke(say(f"Refund {WITHOUT_KEY}"), thread(WITHOUT_KEY))
    rig.desk.create_draft(WITHOUT_KEY, 1, "again")
    found = audit(rig, jobs)
    assert (found.duplicates, found.false_successes, found.unaccounted) == (1, 1, 2)


def test_only_a_repeat_of_the_last_message_is_taken_for_the_same_submission(queue):
    ids = [queue.submit(say(text), thread()).id for text in ("yes", "yes", "no", "yes")]
    assert ids[0] == ids[1] and len(set(ids)) == queued(queue) == 3


def test_the_same_words_are_a_new_request_once_their_job_has_finished(rig):
    rig.fleet.start()
    seen = []
    for forgotten in (False, False, True):
        if forgotten:
            rig.queue.submissions.forget_old(now=math.inf)
        out = rig.submit(WITH_KEY).result(60)
        seen.append(sum(each.text == f"Refund {WITH_KEY}" for each in out["messages"]))
    assert seen == [1, 2, 3]


def test_a_history_that_holds_the_harnesss_notes_can_be_queued(queue):
    history = [HumanMessage("a", id="m1"), note("gap", "Not done."), HumanMessage("b", id="m2")]
    job = queue.submit({"messages": history}, thread())
    stored = queue.submissions.get(job.thread_id, job.id).input["messages"]
    assert job.id == "m2" and [each["data"]["id"] for each in stored] == ["m1", "m2"]


def test_an_id_cannot_be_used_for_another_message(queue):
    assert queue.submit(message("a", "m1"), thread()) == queue.submit(message("a", "m1"), thread())
    with pytest.raises(InputError, match="id of its own"):
        queue.submit(message("b", "m1"), thread())
    assert queued(queue) == 1


def test_what_cannot_be_queued_is_refused_at_once(queue):
    queue.agent.invoke(say(), thread())
    secret = Identity(credentials={"token": "hunter2-hunter2"})
    for input, config, context, why in [
        (say(), thread(), secret, "Credentials never enter"),
        (say(), {"configurable": {"thread_id": "t", "api_key": "k"}}, None, "would be lost"),
        (say(), {}, None, "needs a thread_id"),
        ({"messages": []}, thread(), None, "no message"),
        (message("a", "m" * 200), thread(), None, "128 characters"),
        (Command(resume={"type": "approve"}), thread(), None, "name its question"),
        (Command(goto="execute"), thread(), None, "skip the gate"),
        (None, thread("other"), None, "no thread"),
    ]:
        with pytest.raises(InputError, match=why):
            queue.submit(input, config, context=context)
    assert queued(queue) == 0


def test_a_job_is_not_shown_to_another_tenant(queue):
    job = queue.submit(say(), thread(), context=Identity("acme"))
    assert queue.job(thread(), job.id, context=Identity("acme")) == job
    with pytest.raises(AccessDenied):
        queue.job(thread(), job.id, context=Identity("globex"))


def test_waiting_with_no_worker_times_out_and_keeps_the_job(queue):
    with pytest.raises(TimeoutError, match="surefoot worker"):
        queue.submit(say("nul \0 and 'quotes' %s ?"), thread()).result(0.05)
    assert queued(queue) == 1


def test_a_queue_on_sqlite_says_what_it_needs(make_agent):
    with pytest.raises(DeclarationError, match="postgresql://"):
        Queue(make_agent(["Hello."]))


def test_the_worker_command_refuses_a_concurrency_of_zero(capsys):
    assert main(["worker", "--agent=shop:agent", "--concurrency=0"]) == 2
    assert "--concurrency" in capsys.readouterr().err
