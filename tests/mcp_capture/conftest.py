import pytest

from support.core import chat_client


@pytest.fixture
def client(provider):
    with chat_client(provider) as client:
        yield client
