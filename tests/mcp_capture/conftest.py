import pytest

from raindrop.context import bindings
from support.core import chat_client


@pytest.fixture(autouse=True)
def nothing_wrapped():
    """A client that an earlier test wrapped with an override would hold listings back until it is collected."""
    bindings.bound.clear()


@pytest.fixture
def client(provider):
    with chat_client(provider) as client:
        yield client
