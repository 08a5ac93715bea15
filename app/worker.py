"""A worker: Procrastinate runs the jobs, and this says what a job does.

A job is delivered at least once. That is enough, since the agent takes a message or an answer only
once, and a thread has one owner at a time.
"""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

import psycopg
from langchain_core.messages import messages_from_dict
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command
from procrastinate import App, BaseRetryStrategy, JobContext, PsycopgConnector, RetryDecision
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.worker import Worker as JobRunner

from surefoot.core import StorageError, SurefootError, ThreadBusy, describe_error
from surefoot.graph import Agent, Queue, sweep
from surefoot.journal import RUN_TASK, Submission, is_held
from surefoot.tools import Call, offload, tools_loop

log = logging.getLogger("surefoot.worker")

MAX_DELIVERIES = 20  # so that a job which kills its worker cannot do so for ever
SWEEP_SECONDS = 10
_POLL_SECONDS = 0.5
_MISSED_BEATS = 3


class Worker:
    def __init__(self, agent: Agent, *, concurrency: int = 16, drain: float = 25) -> None:
        self._agent = agent
        self._submissions = Queue(agent).submissions
        database, queue = self._submissions.database, self._submissions.queue
        self._beat = min(database.takeover_seconds / 5, 1)
        self._stopping = asyncio.Event()
        self._app = app = App(connector=_Connector(database.conninfo, self._stopping))
        app.task(name=RUN_TASK, pass_context=True, retry=_Backoff())(self._deliver)
        # Ahead of any backlog, and never more than one waiting.
        periodic = app.task(name="surefoot.sweep", queue=queue, queueing_lock=queue, priority=2)
        every = f"* * * * * */{SWEEP_SECONDS}"
        app.periodic(cron=every, periodic_id=queue)(periodic(self._sweep))
        self._runner = JobRunner(
            app,
            queues=self._submissions.queues,
            concurrency=concurrency,
            fetch_job_polling_interval=_POLL_SECONDS,
            shutdown_graceful_timeout=drain,
            delete_jobs="always",
            install_signal_handlers=False,
            update_heartbeat_interval=self._beat,
        )

    async def run(self) -> None:
        """Work until SIGTERM or SIGINT, then drain."""
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(_report)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop)
        async with self._app.open_async():
            watch = asyncio.create_task(self._watch())
            try:
                while not self._stopping.is_set():
                    try:
                        await self._runner.run()  # type: ignore[no-untyped-call]
                    except ConnectorException as error:
                        log.warning("The queue cannot be reached: %r", str(error.__cause__))
                        await asyncio.sleep(_POLL_SECONDS)
            finally:
                watch.cancel()

    def _stop(self) -> None:
        log.info("Draining. A second signal ends this worker at once, which is safe too.")
        self._stopping.set()
        self._runner.stop()  # type: ignore[no-untyped-call]
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().remove_signal_handler(number)

    async def _watch(self) -> None:
        while True:
            with suppress(ConnectorException, StorageError):  # or another worker was quicker
                await self._take_over()
            await asyncio.sleep(self._beat)

    async def _take_over(self) -> None:
        """Give the jobs of silent workers back to the queue, once their threads are free.

        A killed worker's locks go at once, a frozen one's after `takeover_seconds`, and one that
        is draining keeps them.
        """
        jobs = self._app.job_manager
        stalled = await jobs.get_stalled_jobs(seconds_since_heartbeat=_MISSED_BEATS * self._beat)
        for job in (job for job in stalled if job.queue in self._submissions.queues):
            thread_id = str(job.task_kwargs.get("thread_id"))
            if job.task_name != RUN_TASK:
                await jobs.finish_job(job, Status.ABORTED, delete_job=True)
            elif not await offload(is_held, self._agent.harness.journal, thread_id):
                await jobs.retry_job(job)
                log.info("Thread %r: its worker is silent, so it is queued again", thread_id)

    async def _deliver(self, context: JobContext, thread_id: str, id: str) -> None:
        submission = await offload(self._submissions.get, thread_id, id)
        if submission is None or submission.outcome:
            return
        deliveries = context.job.attempts + 1
        try:
            if deliveries > MAX_DELIVERIES:
                raise SurefootError(f"{MAX_DELIVERIES} workers stopped while they ran this job.")
            outcome = await self._invoke(submission)
        except Exception as error:
            log.warning("Thread %r: %r", thread_id, describe_error(error))
            if isinstance(error, StorageError | ThreadBusy) and deliveries < MAX_DELIVERIES:
                raise
            message = str(error) if isinstance(error, SurefootError) else describe_error(error)
            outcome = {"error": type(error).__name__, "message": message}
        else:
            log.info("Thread %r: %s", thread_id, outcome["status"])
        await offload(self._submissions.finish, submission, outcome, self._now())

    async def _invoke(self, submission: Submission) -> dict[str, Any]:
        config: RunnableConfig = {"configurable": {"thread_id": submission.thread_id}}
        out = await self._agent.ainvoke(_input(submission), config, context=submission.identity)
        latest = await self._agent.harness.journal.checkpointer().aget_tuple(config)
        return {
            "status": out["status"],
            "reason": out["reason"],
            "refused": out.get("refused"),
            "interrupts": [asdict(each) for each in out.get("__interrupt__", ())],
            "checkpoint_id": latest and latest.checkpoint["id"],
        }

    async def _sweep(self, timestamp: int) -> None:
        tools_loop.set(asyncio.get_running_loop())  # their clients are tied to the loop of the jobs
        call = Call(sweep, self._agent)  # unlike `offload`, it does not hold up the end of a drain
        await call.finishes(None)
        for swept in call.future.result():
            log.info("Thread %r was %s: %s", swept.thread_id, swept.why, swept.status or "error")
        await offload(self._submissions.forget_old, self._now())

    def _now(self) -> float:
        return self._agent.harness.clock.now()


def _input(submission: Submission) -> Any:
    if (given := submission.input) is None:
        return None
    if "resume" in given:
        return Command(resume=given["resume"])
    return {**given, "messages": messages_from_dict(given["messages"])}


def _report(_: asyncio.AbstractEventLoop, event: dict[str, Any]) -> None:
    # Usually a job that another worker has finished since, which needs no traceback.
    error = event.get("exception")
    quiet = isinstance(error, ConnectorException)
    log.log(logging.DEBUG if quiet else logging.ERROR, event["message"], exc_info=error)


class _Backoff(BaseRetryStrategy):
    def get_retry_decision(self, *, exception: BaseException, job: Job) -> RetryDecision:
        return RetryDecision(retry_in={"seconds": min(2 ** min(job.attempts, 6) - 1, 60)})


class _Connector(PsycopgConnector):
    """Waits out a restart of the server. A job whose end went unrecorded would block its thread."""

    def __init__(self, conninfo: str, stopping: asyncio.Event) -> None:
        super().__init__(
            conninfo=conninfo,
            configure=self._configure,
            min_size=1,
            max_size=2,
            timeout=5,
            reconnect_timeout=2,
        )
        self._stopping = stopping

    @staticmethod
    async def _configure(connection: psycopg.AsyncConnection[Any]) -> None:
        await connection.set_autocommit(True)  # so that a frozen worker holds no row

    async def execute_query_async(self, query: Any, **arguments: Any) -> None:
        await self._patiently(partial(super().execute_query_async, query, **arguments))

    async def listen_notify(self, on_notification: Any, channels: Any) -> None:
        await self._patiently(partial(super().listen_notify, on_notification, channels))

    async def _patiently(self, action: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                return await action()
            except ConnectorException as error:
                if self._stopping.is_set() or not isinstance(
                    error.__cause__, psycopg.OperationalError
                ):
                    raise
            await asyncio.sleep(_POLL_SECONDS)
