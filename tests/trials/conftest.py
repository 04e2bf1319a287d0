import pytest

from raindrop_playground import open_store
from support.replays import point_at
from support.trials import reader


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAINDROP_DB", str(tmp_path / "traces.db"))
    return open_store(tmp_path / "traces.db")


@pytest.fixture(autouse=True)
def configured(provider, monkeypatch):
    point_at(monkeypatch, provider.url)
    provider.default = reader
    monkeypatch.setattr("raindrop_playground.trials.sending.FIRST_PAUSE", 0.001)
