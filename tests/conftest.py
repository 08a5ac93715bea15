import os

import pytest

from surefoot import FakeClock, build_agent
from surefoot.evals import FaultProxy, ScriptedModel
from surefoot.examples import DeskServer

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGGRAPH_CLI_NO_ANALYTICS="1",
    LANGGRAPH_NO_VERSION_CHECK="true",
    FASTMCP_CHECK_FOR_UPDATES="off",
    FASTMCP_TELEMETRY_MODE="off",
    UV_PYTHON_DOWNLOADS="never",
)
for name in ("LANGSMITH_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "SUREFOOT_DATABASE"):
    os.environ.pop(name, None)


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "agent.db")


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def make_agent(database, clock):
    """Build an agent on a script. Agents of one test share a database and a fake clock."""

    def make(script, tools=(), **options):
        scripted = isinstance(script, list) or type(script).__name__ == "function"
        model = ScriptedModel(script, record=True) if scripted else script
        agent = build_agent(model, tools, **{"database": database, "clock": clock, **options})
        make.model = model
        return agent

    return make


@pytest.fixture
def desk_server(tmp_path):
    with DeskServer(tmp_path / "desk.db") as server:
        yield server


@pytest.fixture
def proxy(desk_server):
    with FaultProxy(desk_server.url) as proxy:
        yield proxy
