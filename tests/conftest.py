import gc
import os
import signal
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import certifi
import programs
import pytest

from benchmarks.workers import Cluster
from surefoot import FakeClock, build_agent
from surefoot.evals import FaultProxy, ScriptedModel
from surefoot.examples import DeskServer

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGGRAPH_CLI_NO_ANALYTICS="1",
    LANGGRAPH_NO_VERSION_CHECK="true",
    FASTMCP_CHECK_FOR_UPDATES="off",
    FASTMCP_TELEMETRY_MODE="off",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    UV_PYTHON_DOWNLOADS="never",
)
for name in ("LANGSMITH_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "SUREFOOT_DATABASE"):
    os.environ.pop(name, None)
programs.extend_path()

# In these files, and in tests marked `both_databases`, `database` is each engine in turn.
ON_BOTH_DATABASES = ("test_faults*.py", "test_approvals*.py", "test_budgets*.py")
# In these folders, `database` on Postgres already has the journal's tables. See `schemas.py`.
GIVEN_A_JOURNAL = ("writes", "tasks", "graph", "tools")

MARKERS = (
    "both_databases: run on SQLite and on Postgres",
    "sqlite_only: needs `database` to be a file",
    "needs(*names): runs these of `programs.PROGRAMS`",
    # `make quick` leaves out these.
    "postgres: needs a Postgres server",
    "browser: needs Chromium",
    "processes: starts another process, and perhaps kills it",
    "slow: tries so many cases, or loads so much, that it takes several seconds",
)
# A test gets the marker by using the fixture, even through another one.
MARKED_BY_FIXTURE = {"cluster": "postgres", "browser": "browser"}


def pytest_configure(config):
    gc.set_threshold(20_000)  # at Python's own, the collector takes a sixth of the suite's time
    # A shell's background job ignores Ctrl-C, and so would the servers that tests stop with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKED_BY_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKED_BY_FIXTURE[fixture])
        if hasattr(item, "callspec") and item.callspec.params.get("database") == "postgres":
            item.add_marker("postgres")
        if item.get_closest_marker("needs"):
            item.add_marker("processes")


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all the libraries, for up to a second


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    listed = any(fnmatch(test.path.name, pattern) for pattern in ON_BOTH_DATABASES)
    wanted = listed or test.get_closest_marker("both_databases")
    if (
        wanted
        and "database" in metafunc.fixturenames
        and not test.get_closest_marker("sqlite_only")
    ):
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True)


def _fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))


def pytest_terminal_summary(terminalreporter):
    files_by_reason = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", []):
        files_by_reason[report.longrepr[-1].removeprefix("Skipped: ")][report.fspath] += 1
    for reason, files in files_by_reason.items():
        terminalreporter.section(f"{files.total()} of the tests did not run", yellow=True)
        terminalreporter.line(reason)
        for file, count in sorted(files.items()):
            terminalreporter.line(f"{count:>5} in {file}")


@pytest.fixture(scope="session")
def program():
    """The path of a system program. A test that asks for one which cannot run is skipped."""

    @cache
    def path(name):
        try:
            return programs.PROGRAMS[name].path()
        except programs.Unavailable as error:
            pytest.skip(str(error))

    return path


@pytest.fixture(autouse=True)
def _needed_programs(request, program):
    for marker in request.node.iter_markers("needs"):
        for name in marker.args:
            program(name)


@pytest.fixture(scope="session", autouse=True)
def _one_root_certificate(tmp_path_factory):
    """No test uses TLS, yet each new HTTP client would take 20 ms to load every root."""
    first, end, _ = Path(certifi.where()).read_bytes().partition(b"-----END CERTIFICATE-----\n")
    (roots := tmp_path_factory.mktemp("tls") / "roots.pem").write_bytes(first + end)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(roots))
        yield


@pytest.fixture(scope="session")
def cluster(program):
    program("postgres")
    no_upkeep = {"fsync": "off", "full_page_writes": "off", "autovacuum": "off", "jit": "off"}
    with Cluster(max_connections=200, **no_upkeep) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def schemas(cluster):
    from schemas import Schemas

    with closing(Schemas(cluster)) as schemas:
        yield schemas


@pytest.fixture
def postgres_url(schemas):
    """The URL of an empty schema of this test's own."""
    with schemas.empty() as url:
        yield url


@pytest.fixture
def database(request, tmp_path):
    if getattr(request, "param", "sqlite") == "sqlite":
        yield str(tmp_path / "agent.db")
    elif request.path.parent.name in GIVEN_A_JOURNAL:
        with request.getfixturevalue("schemas").with_journal() as url:
            yield url
    else:
        yield request.getfixturevalue("postgres_url")


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def sent():
    """Where a test's tools note what reached them."""
    return []


@pytest.fixture
def paid():
    return []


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
def serve():
    """Start a server of `providers` on a script."""
    with ExitStack() as servers:
        yield lambda provider, *script: servers.enter_context(provider(script))


@pytest.fixture
def desk_server(tmp_path):
    with DeskServer(tmp_path / "desk.db") as server:
        yield server


@pytest.fixture
def proxy(desk_server):
    with FaultProxy(desk_server.url) as proxy:
        yield proxy
