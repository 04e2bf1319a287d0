import pytest

from raindrop_playground import open_store
from support.replays import point_at


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("RAINDROP_DB", str(tmp_path / "traces.db"))
    return open_store(tmp_path / "traces.db")


@pytest.fixture(autouse=True)
def configured(provider, monkeypatch):
    point_at(monkeypatch, provider.url)
