import contextlib
import socket

import pytest

from support.programs import Programs


@pytest.fixture
def run(collector, provider, tmp_path):
    with contextlib.closing(Programs(tmp_path, collector, provider)) as programs:
        yield programs


@pytest.fixture
def listener():
    """A listening socket to hand to a server, so that a test can connect without waiting for that to start."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server
