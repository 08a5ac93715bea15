"""A refund tool on the desk, through the proxy, declared as each kind of service allows."""

import asyncio
import multiprocessing
import os
import signal
import time

from support import answer, question, say, thread

from surefoot import (
    Allow,
    Ask,
    Deny,
    FakeClock,
    Operation,
    Pending,
    build_agent,
    http_errors,
    write_tool,
)
from surefoot.evals import ScriptedModel, call
from surefoot.examples import Desk

DAY = 24 * 3600
SERVICES = ("dedupes", "lookup", "neither")
ORDER = "B456"  # 480 are refundable, and a refund above 100 needs approval


def refund(amount=40, reason="damaged", order_id=ORDER):
    return call("create_draft", order_id=order_id, amount=amount, reason=reason)


def once(*calls):
    """Make these calls after each message from the user, then claim success whatever happened."""
    return lambda messages: list(calls) if is_user(messages[-1]) else "Done."


def stubborn(amount=40):
    """Try again in other words until a call has worked, as models do."""

    def script(messages):
        tried = [message for message in messages if message.type == "tool"]
        worked = any(message.status == "success" for message in tried)
        return "Done." if worked else refund(amount, "damaged" + "!" * len(tried))

    return script


def is_user(message):
    return message.type == "human" and not message.text.startswith("[harness]")


class AlarmClock(FakeClock):
    def __init__(self):
        super().__init__()
        self._alarms = []

    def after(self, seconds, callback):
        self._alarms.append((self.now() + seconds, callback))

    def skip(self, seconds):
        super().skip(seconds)
        for alarm in [alarm for alarm in self._alarms if alarm[0] <= self.now()]:
            self._alarms.remove(alarm)
            alarm[1]()
        return 0


class Shop:
    def __init__(self, server, proxy, database, service="dedupes"):
        self.server, self.proxy, self.database, self.service = server, proxy, database, service
        self.clock = AlarmClock()
        self.desk = server.client(proxy.url)
        self.back_office = server.client()  # not through the proxy
        proxy.dedupes = service == "dedupes"

    def amounts(self):
        return [draft["amount"] for draft in self.back_office.drafts()]

    def change_order(self, **changes):
        self.back_office.update_order(ORDER, changes or {"note": "changed"})

    def send(self, order_id: str, amount: int, reason: str, op: Operation):
        """Create a refund draft."""
        keys = {"reference": op.id, "idempotency_key": op.id, "if_match": op.version}
        with http_errors():
            return self.desk.create_draft(order_id, amount, reason, **keys)

    def rules(self, op):
        if op.args["amount"] > self.desk.order(op.args["order_id"])["refundable"]:
            return Deny("more than the order has left")
        large = op.args["amount"] > self.desk.rules()["approval_threshold"]
        return Ask("A large refund.") if large else Allow()

    def find(self, op):
        return self.desk.find_draft(op.id)

    def read_back(self, op):
        return bool(self.find(op)) or Pending()

    def tool(self, send=None, **declared):
        protection = {
            "dedupes": {"dedupes_for": DAY},
            "lookup": {"lookup": self.find, "settles_within": 10},
            "neither": {},
        }
        usual = {
            "name": "create_draft",
            "key": ["order_id"],
            "policy": self.rules,
            "version": lambda op: self.desk.order(op.args["order_id"])["version"],
        }
        return write_tool(send or self.send, **usual | protection[self.service] | declared)

    def agent(self, script=None, *tools, **options):
        self.model = ScriptedModel(script or stubborn(), record=True)
        checks = [lambda task: bool(self.desk.drafts())]
        usual = {"database": self.database, "clock": self.clock, "checks": checks}
        return build_agent(self.model, tools or [self.tool()], **usual | options)

    def ask_a_person(self, agent, out, config=None):
        """Answer a question about an unknown result truthfully."""
        assert out["status"] == "result_unknown"
        self.proxy.release()
        landed = self.back_office.find_draft(question(out)["evidence"]["operation"]["id"])
        given = answer(out, "applied", receipt=landed) if landed else answer(out, "not_applied")
        return agent.invoke(given, config or thread())

    def process(self, work):
        """A forked process for `work`, with connections of its own."""

        def main():
            self.desk = Desk(self.proxy.url, self.server.token)
            work()

        return multiprocessing.get_context("fork").Process(target=main, daemon=True)

    def kill_run(self, when, work=None):
        """Run in another process, which gets `kill -9` at the proxy hook `when`."""
        process = self.process(work or (lambda: self.agent().invoke(say(), thread())))
        when(lambda: os.kill(process.pid, signal.SIGKILL))
        process.start()
        process.join(60)
        assert process.exitcode == -signal.SIGKILL


def checkpoint_before(agent, node, name="t"):
    history = list(agent.get_state_history(thread(name)))
    return next(state.config for state in reversed(history) if state.next == (node,))


def invoke(agent, given, config, asynchronous):
    if asynchronous:
        return asyncio.run(agent.ainvoke(given, config))
    return agent.invoke(given, config)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
