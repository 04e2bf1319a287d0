"""The `raindrop_calls` fixture. pytest loads this in every project that has us installed, so it imports late."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from raindrop.testing import Calls


@pytest.fixture
def raindrop_calls() -> Iterator["Calls"]:
    """The model calls that the test makes, with the tools that each was given."""
    from raindrop.testing import capture

    with capture() as calls:
        yield calls
