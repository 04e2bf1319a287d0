"""What holds for every test: no real credentials, no network beyond loopback, no contained error."""

import os
import sys

import pytest

from support import isolation
from support.provider import Provider

isolation.isolate_process()
os.environ.pop("PYTEST_ADDOPTS", None)  # This run has read it, and a pytest that a test starts must not.
pytest.register_assert_rewrite("support.contract")


@pytest.fixture(autouse=True)
def contained_errors():
    """Fails a test in which we contained an error. A test that expects one checks this list and clears it."""
    from raindrop import guard

    seen = []
    guard.observers.append(observer := lambda site, error: seen.append((site, error)))
    guard._warned.clear()
    yield seen
    if "raindrop.client" in sys.modules:
        from raindrop import testing

        testing.reset()
    guard.observers.remove(observer)
    if seen:
        raise AssertionError(f"contained at {[site for site, _ in seen]}") from seen[0][1]


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def collector():
    from support.collector import Collector

    with Collector() as server:
        yield server


def pytest_sessionfinish(session):
    """CI supplies everything that a test may need, so a skip there means that something went untested."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("TESTS_MAY_NOT_SKIP") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
