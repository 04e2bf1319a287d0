"""What holds for every test: no real credentials, no network beyond loopback, no contained error."""

import sys

import pytest

from support import isolation
from support.provider import Provider

isolation.isolate_process()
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
