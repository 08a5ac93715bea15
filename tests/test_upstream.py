"""The private names of libraries that Surefoot relies on. A test fails if one of them changes."""

import inspect
import re
from pathlib import Path

import pytest
from hosts import chain
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt
from support import say, thread

from surefoot.graph.hosts.private import answers_by_interrupt_id
from surefoot.journal.serde import Serde

ROOT = Path(__file__).parent.parent
PRODUCT = (
    "core",
    "journal",
    "tools",
    "sessions",
    "writes",
    "context",
    "models",
    "tasks",
    "nodes",
    "graph",
)

# A method that is called or overridden: its class, the one file that names it, and its parameters.
METHODS = {
    "_cursor": (PostgresSaver, "journal/postgres/saver.py", ["pipeline"]),
    "_run": (BaseTool, "tools/wrapped.py", ["args", "kwargs"]),
    "_arun": (BaseTool, "tools/wrapped.py", ["args", "kwargs"]),
    "_get_ls_params": (ChatOpenAI, "models/providers.py", ["stop", "kwargs"]),
    "_convert_input": (ChatOpenAI, "openai_chat.py", ["model_input"]),
    "_create_chat_result": (ChatOpenAI, "openai_chat.py", ["response", "generation_info"]),
    "_get_request_payload": (ChatOpenAI, "openai_chat.py", ["input_", "stop", "kwargs"]),
    "_convert_chunk_to_generation_chunk": (
        ChatOpenAI,
        "openai_chat.py",
        ["chunk", "default_chunk_class", "base_generation_info"],
    ),
}


def files_with(pattern):
    paths = (path for folder in PRODUCT for path in (ROOT / folder).rglob("*.py"))
    return [
        path.relative_to(ROOT).as_posix() for path in paths if re.search(pattern, path.read_text())
    ]


@pytest.mark.parametrize("name", METHODS)
def test_a_private_method_is_named_in_one_file_and_is_as_it_was(name):
    owner, file, parameters = METHODS[name]
    assert list(inspect.signature(getattr(owner, name)).parameters)[1:] == parameters
    uses = rf"(?<!self)\.{name}\b" if name == "_run" else rf"\b{name}\("
    assert [path.endswith(file) for path in files_with(uses)] == [True]


def test_nothing_is_imported_from_a_private_module_or_by_a_private_name():
    assert files_with(r"(?m)^\s*(from|import) [a-z][\w.]*(\._| import _)") == []


def test_langgraph_shows_a_node_the_answers_that_are_keyed_by_interrupt_id():
    assert files_with("__pregel_") == ["graph/hosts/private.py"]
    seen, own_id = [], "a" * 32

    def node(state):
        seen.append(answers_by_interrupt_id())
        raise GraphInterrupt([Interrupt("Pay?", own_id)])

    graph = chain(node=node).compile(InMemorySaver())
    for given in (say(), Command(resume={own_id: "yes"}), None):
        graph.invoke(given, thread())
    assert seen == [{}, {own_id: "yes"}, {}]


def test_an_agent_has_every_part_that_compile_gives_a_graph(make_agent):
    agent = make_agent([])
    compiled = agent.builder.compile(agent.checkpointer, name=agent.name).copy()
    assert vars(agent).keys() == vars(compiled).keys()
    differing = {name for name, part in vars(compiled).items() if part != vars(agent)[name]}
    assert differing <= {"nodes"}  # each compilation makes its own
    assert agent.nodes.keys() == compiled.nodes.keys()


def test_a_message_that_is_read_back_unvalidated_has_all_of_pydantics_state():
    message, serde = AIMessage("Hello.", id="m"), Serde()
    read = serde.loads_typed(serde.dumps_typed(message))
    assert read == message
    assert read.__getstate__().keys() == message.__getstate__().keys()
    assert read.model_copy(update={"content": "Bye."}).text == "Bye."


def test_the_writes_that_the_checkpointer_drops_are_only_edges(make_agent):
    agent = make_agent(["Done."])
    edges = {name for name in agent.channels if name.startswith("branch:")}
    assert edges == {f"branch:to:{node}" for node in agent.builder.nodes}
