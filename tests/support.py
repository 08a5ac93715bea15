"""Small helpers that most tests share."""

from langgraph.types import Command


def thread(name="t"):
    return {"configurable": {"thread_id": name}}


def say(text="Go.", **fields):
    return {"messages": [("user", text)], **fields}


def question(out):
    return out["__interrupt__"][0].value


def answer(out, type, **fields):
    return Command(resume={out["__interrupt__"][0].id: {"type": type, **fields}})


def results(out):
    return [message.text for message in out["messages"] if message.type == "tool"]
