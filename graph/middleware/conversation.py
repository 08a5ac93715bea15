"""What the gate is told about a conversation that another agent keeps.

The subject of a call is "<place>.<reply>.<action>:<call id>". The place tells apart the agents that
share a thread. Providers reuse call ids, so the reply is named too, and so is the action, which is
the tool with its arguments.
"""

from collections import Counter
from operator import attrgetter
from typing import NamedTuple

from langchain_core.messages import BaseMessage, ToolCall

from surefoot.core import digest
from surefoot.journal import Entry, Question, TaskRecord
from surefoot.tasks import GraphSession, TaskConversation
from surefoot.tools import Tool, same_call
from surefoot.writes import MAX_GOAL, ProposedCall, add_guest, begin_task

from ..hosts import answers_by_interrupt_id
from .requests import Request, is_sub_agent, nodes_above
from .transcripts import ReadSoFar

SEEN = "surefoot_seen"
_TOP = "top"
_position = attrgetter("position")


class Subject(NamedTuple):
    place: str
    reply: str
    action: str
    call_id: str

    @classmethod
    def read(cls, text: str) -> "Subject | None":
        """None for a subject of another kind, such as that of a `guard.call`."""
        origin, _, call_id = text.partition(":")
        parts = origin.split(".")
        return cls(parts[0], parts[1], parts[2], call_id) if len(parts) == 3 else None

    def __str__(self) -> str:
        return f"{self.place}.{self.reply}.{self.action}:{self.call_id}"


class HostConversation(TaskConversation):
    """For one call. The others of its reply run beside it, so it cannot see their results."""

    def __init__(self, session: GraphSession, request: Request, call: ToolCall) -> None:
        super().__init__(session)
        self._session, self._request, self._call = session, request, call
        assert session.transcript.latest
        self._reply, self._place = session.transcript.latest, place_of(request)
        self._of_siblings: set[str] = set()  # the earlier subjects that those calls take up

    def begin(self, read: ReadSoFar, *, for_a_loop: bool) -> ProposedCall:
        """It blocks, to read all that the gate will look up."""
        session, call, task_id = self._session, self._call, self._task_id()
        stored = session.lease.find_task(task_id)
        sender = None if stored else self._request.sender
        begin_task(session, stored, task_id, sender, self._request.goal, {})
        if session.setup.tools[call["name"]].writes:
            session.unseen = self._unseen(read.write_ids(session.lease))
        session.lease.load(subject := str(self._subject(self._reply.head, call)))
        # A person's decision outlasts the checkpoints that held the call which it was about.
        if (earlier := self._share_out_lost_calls()) and not self._is_recorded(subject):
            session.lease.load(earlier)
            subject = earlier if session.lease.questions_about(earlier) else subject
        # Whoever only answers for a call that was made before has not caused it.
        may_have_added = self._request.is_added_to and not self._is_recorded(subject)
        if session.caller and (may_have_added or self._is_reworded(stored)):
            add_guest(session.lease, session.caller)
        if for_a_loop:
            self._load_for_a_loop()
        return ProposedCall(subject, call["name"], call["args"], self, str(call["id"]))

    def _load_for_a_loop(self) -> None:
        """Read what would be read when it is wanted, since an event loop must not wait for that."""
        session, tool = self._session, self._session.setup.tools[self._call["name"]]
        lease, task_id = session.lease, session.task.id
        lease.questions.with_objections()
        lease.questions.about(f"credentials:{task_id}")
        hooks = tool.policy, tool.version, tool.summary, tool.lookup, tool.verify
        if session.setup.policy or any(hooks) or "op" in tool.hidden.values():
            lease.load_task(task_id)  # for `op.task`

    def _is_reworded(self, stored: TaskRecord | None) -> bool:
        """Other middleware may have redacted the message, or the caller may have edited it."""
        request = self._request
        if request.text is None or (stored and stored.goal == request.text[:MAX_GOAL]):
            return False
        return digest(request.text) != request.as_sent

    def _task_id(self) -> str:
        """A sub-agent that is not told its parent's request must not begin one as the approver."""
        lease = self._session.lease
        if is_sub_agent() and not self._request.as_sent:
            answered = answers_by_interrupt_id().keys()
            records: list[Question | Entry] = [
                *(q for q in lease.questions.values() if self._is_from_here(q.subject)),
                *(e for e in lease.operations.values() if self._is_from_here(e.subject)),
                *(q for q in lease.questions.values() if answered & q.names),
            ]
            if records:
                return records[0].task_id
        return self._request.task_id

    def _subject(self, reply: BaseMessage, call: ToolCall) -> Subject:
        action = digest(call["name"], call["args"])[:16]
        return Subject(self._place, digest(reply.id)[:16], action, str(call["id"]))

    def _is_from_here(self, subject: str) -> bool:
        return subject.startswith(f"{self._place}.")

    def _is_recorded(self, subject: str) -> bool:
        lease = self._session.lease
        return bool(lease.write_for(subject) or lease.questions_about(subject))

    def _unseen(self, write_ids: set[str]) -> set[str]:
        session, writes = self._session, self._session.lease.operations
        writes.load("id", ids := write_ids.difference(session.state.get(SEEN, ())))
        unlisted = [write for each in ids if (write := writes.get(each))]
        # Pruning leaves the host's checkpoints, so even a pruned task can be replayed.
        pruned, task_id = session.lease.thread.pruned, session.task.id
        replayable = {e.id for e in unlisted if e.position >= pruned or e.task_id == task_id}
        unseen = replayable.difference(self._seen_otherwise(unlisted))
        session.lease.load(*(writes[each].subject for each in unseen))
        return unseen

    def _seen_otherwise(self, unlisted: list[Entry]) -> list[str]:
        """The writes that the state does not list, and that still cannot have been forgotten."""
        earlier = (Subject.read(e.subject) for e in unlisted if not self.is_of_this_reply(e))
        call_ids = {subject.call_id for subject in earlier if subject}
        # A host that keeps no state is sent the whole history each time.
        answered = Counter(
            self._subject(step.head, call)[2:]
            for step in (self._session.transcript.steps if call_ids else ())
            for call, message in step.answered()
            if message.status == "success" and str(call["id"]) in call_ids
        )
        seen = []
        for write in self._session.lease.operations.values() if answered else unlisted:
            subject = Subject.read(write.subject)
            if subject is None or self.is_of_this_reply(write):
                seen.append(write.id)
            elif answered[subject[2:]] > 0 and not write.state.void:
                answered[subject[2:]] -= 1
                seen.append(write.id)
            elif subject.place != self._place and not self._equals_the_call(write):
                seen.append(write.id)  # no agent is ever shown another's results
        return seen

    def _equals_the_call(self, write: Entry) -> bool:
        tool, subject = self._session.setup.tools[self._call["name"]], Subject.read(write.subject)
        if subject and subject.action == self._subject(self._reply.head, self._call).action:
            return True
        return write.tool == tool.name and same_call(tool.arguments, write.args, self._call["args"])

    def _share_out_lost_calls(self) -> str | None:
        """Pair each call of the reply with an equal one that was lost. Returns this call's."""
        lost, own = self._lost_calls(), None
        for call in self._reply.calls:
            action = self._subject(self._reply.head, call).action
            if twin := next((each for each in lost if each.action == action), None):
                lost.remove(twin)
                if call["id"] != self._call["id"]:
                    self._of_siblings.add(str(twin))
                elif action == self._subject(self._reply.head, self._call).action:
                    own = str(twin)
        return own

    def _lost_calls(self) -> list[Subject]:
        """This task's calls that were asked about or sent, and whose outcome the agent lacks."""
        session, lease = self._session, self._session.lease
        actions = {self._subject(self._reply.head, call).action for call in self._reply.calls}
        task_id, lost = session.task.id, []
        unseen = sorted((lease.operations[each] for each in session.unseen), key=_position)
        writes = (each for entry in unseen for each in lease.operations.about(entry.subject))
        records: list[Question | Entry] = [*lease.questions.of_task(task_id), *writes]
        for text in dict.fromkeys(r.subject for r in records if r.task_id == task_id):
            if (subject := Subject.read(text)) and subject.action in actions:
                write = lease.write_for(text)
                is_lost = write.id in session.unseen if write else not self._is_kept(subject)
                if is_lost and self._is_from_here(text):
                    lost.append(subject)
        return lost

    def _is_kept(self, subject: Subject) -> bool:
        return any(
            self._subject(step.head, call) == subject
            for step in self._session.transcript.steps
            for call in step.calls
            if str(call["id"]) == subject.call_id
            and (step is self._reply or call["id"] in step.results)
        )

    def unseen_writes(self) -> list[Entry]:
        return [e for e in super().unseen_writes() if e.subject not in self._of_siblings]

    def receipt_stands(self, tool: Tool, replayed: Entry) -> bool:
        """After another request or agent, an equal call may well be meant, so a person is asked."""
        session = self._session
        if tool.key:
            return super().receipt_stands(tool, replayed)
        writes = session.lease.operations.values()
        later = (e for e in writes if e.position > replayed.position and not e.state.void)
        unchanged = all(
            e.id in session.unseen or self.is_of_this_reply(e) for e in later if e.tool == tool.name
        )
        own = replayed.task_id == session.task.id and self._is_from_here(replayed.subject)
        return own and unchanged

    def is_of_this_reply(self, write: Entry) -> bool:
        """An edit keeps the reply's id, so what was sent for a call before its edit is not."""
        subject, own = Subject.read(write.subject), self._subject(self._reply.head, self._call)
        if subject is None or subject[:2] != own[:2]:
            return False
        calls = [self._subject(self._reply.head, call) for call in self._reply.calls]
        # By id alone, since other middleware may have changed their arguments on the way.
        siblings = {call.call_id for call in calls} - {own.call_id}
        return subject in (own, *calls) or subject.call_id in siblings


def place_of(request: Request) -> str:
    """A nested agent's state lasts for one run, so each run of it counts as another agent."""
    above = nodes_above()
    if is_sub_agent():
        return digest(above)[:16]
    names = [node.partition(":")[0] for node in above]
    return digest(names, request.task_id)[:16] if names else _TOP
