"""A small shop whose agent does what each message's plan says, for the operator's tests."""

import json

from support import say, thread

from surefoot import Allow, Ask, Deny, Identity, Operation, build_agent, read_tool, write_tool
from surefoot.evals import ScriptedModel, call


def follow_plan(messages):
    """A stateless script. The last user message is a JSON list of [tool, arguments]."""
    asked = max(n for n, m in enumerate(messages) if m.type == "human" and m.text.startswith("[["))
    plan = json.loads(messages[asked].text)
    done = sum(message.type == "tool" for message in messages[asked:])
    return call(plan[done][0], **plan[done][1]) if done < len(plan) else "Done."


def pay(order, amount=10, **more):
    return ["pay", {"order": order, "amount": amount, **more}]


def look(text):
    return ["look", {"text": text}]


class Shop:
    """Above 100 needs approval, above 1000 is denied, and orders in `lose` get no reply."""

    def __init__(self, database, **options):
        self.paid, self.lose, self.visible = [], set(), True
        self.lookups = 0
        options = {"checks": [lambda task: True], "name": "shop", **options}
        model = ScriptedModel(follow_plan, usage=(100, 10))
        self.agent = build_agent(model, self._tools(), database=database, **options)

    def _tools(self):
        def rules(op):
            amount = op.args["amount"]
            return Deny("too much") if amount > 1000 else Ask("Large.") if amount > 100 else Allow()

        def lookup(op):
            self.lookups += 1
            return self.visible and [payment for payment in self.paid if payment["op"] == op.id]

        def take_back(op):
            self.paid[:] = [payment for payment in self.paid if payment["op"] != op.undoes.id]

        @read_tool
        def look(text: str):
            """Echo."""
            return text

        @write_tool(key=["order"], policy=rules, lookup=lookup, undo=take_back, sensitive=False)
        def pay(order: str, amount: int, op: Operation, note: str = ""):
            """Pay."""
            self.paid.append({"op": op.id, "order": order, "amount": amount})
            if order in self.lose:
                self.lose.remove(order)
                raise TimeoutError("no reply")
            return {"paid": order, "note": note}

        return [look, pay]

    @property
    def amounts(self):
        return [payment["amount"] for payment in self.paid]

    def run(self, name, *plan, tenant=None):
        context = Identity(tenant, "sam") if tenant else None
        return self.agent.invoke(say(json.dumps(plan)), thread(name), context=context)

    def leave_unknown(self, name, order, **options):
        self.lose.add(order)
        self.visible = False
        return self.run(name, pay(order), **options)

    def orphan(self, name, *plan):
        """Walk away from a run after its first proposal."""
        stream = self.agent.stream(say(json.dumps(plan)), thread(name))
        next(chunk for chunk in stream if "propose" in chunk)
        stream.close()
