import pytest


@pytest.fixture(autouse=True)
def no_certificates(monkeypatch):
    """Loading them is most of the cost of a new client, and the provider speaks plain HTTP."""
    monkeypatch.setattr("ssl.SSLContext.load_verify_locations", lambda *args, **kwargs: None)
