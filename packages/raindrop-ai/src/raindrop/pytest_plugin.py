"""The fixtures `raindrop_calls` and `raindrop_snapshot`.

pytest loads this in every project that has us installed, so the rest of the package is imported inside the fixtures.
`__lazy_modules__` would not do, since Python 3.13 ignores it and would load the package for every test run.
"""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from raindrop.testing import Call, Calls


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("raindrop").addoption(
        "--raindrop-update", action="store_true", help="Write the snapshots of tool lists, instead of comparing."
    )


@pytest.fixture
def raindrop_calls() -> Iterator["Calls"]:
    """The model calls that the test makes, with the tools that each was given."""
    from raindrop.testing import capture

    with capture() as calls:
        yield calls


@pytest.fixture
def raindrop_snapshot(request: pytest.FixtureRequest) -> Callable[["Call"], None]:
    """`raindrop_snapshot(call)` asserts that a call's tools are those saved for this test, under `tool_snapshots/`."""
    from raindrop.testing import assert_tools_snapshot

    folder = request.path.parent / "tool_snapshots" / request.path.stem
    test = _file_name(request.node.nodeid.partition("::")[2].replace("::", "."))
    numbers = itertools.count(1)

    def check(call: "Call") -> None:
        __tracebackhide__ = True
        number = next(numbers)
        name = f"{test}.json" if number == 1 else f"{test}.{number}.json"
        assert_tools_snapshot(call, folder / name, update=request.config.getoption("--raindrop-update"))

    return check


def _file_name(test: str) -> str:
    """A test's parameters may be any text. Where they must be respelled or cut, a digest keeps tests apart."""
    name = re.sub(r"[^\w.\[\]-]", "_", test)[:100]
    return name if name == test else f"{name}-{hashlib.sha256(test.encode()).hexdigest()[:8]}"
