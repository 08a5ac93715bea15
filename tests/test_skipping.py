"""What the suite does on a machine without Postgres."""

from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture
def run_without_postgres(pytester, monkeypatch):
    monkeypatch.setattr("surefoot.app.soak.find_binaries", lambda: None)
    pytester.makeconftest(Path(__file__).with_name("conftest.py").read_text())
    pytester.makepyfile(test_faults_example="def test_it(database): assert database")
    return lambda: pytester.runpytest("-p", "no:timeout", "--disable-plugin-autoload")


def test_it_says_what_it_skipped(run_without_postgres, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    result = run_without_postgres()
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["Skipped 1 tests on Postgres*apt-get install postgresql*"])


def test_in_ci_a_skip_is_a_failure(run_without_postgres, monkeypatch):
    monkeypatch.setenv("CI", "1")
    result = run_without_postgres()
    result.assert_outcomes(passed=1, errors=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
