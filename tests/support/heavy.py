"""The SDKs that a fresh clone does not install."""

import pytest


def heavy(module):
    return pytest.importorskip(module, reason=f"{module} is in the group `heavy`: uv run --group heavy pytest")
