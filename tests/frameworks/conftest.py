import asyncio

import pytest

pytest.register_assert_rewrite("support.framework_contract")


@pytest.fixture
def event_loop_for_run_sync():
    """A framework's `run_sync` takes the thread's loop, or else leaves one of its own behind."""
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    yield
    loop.close()
    asyncio.set_event_loop(None)
