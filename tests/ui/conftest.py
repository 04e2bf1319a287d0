import pytest
from fastapi.testclient import TestClient

from raindrop_playground import open_store
from raindrop_playground.server.app import create_app


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "traces.db")


@pytest.fixture
def api(store):
    app = create_app(store, "secret", open_ingest=True)
    return TestClient(app, base_url="http://127.0.0.1:4319", headers={"Authorization": "Bearer secret"})
