"""One browser, one server and one provider serve every test. The example agent fills the store."""

import subprocess

import pytest

from support.data import ROOT
from support.provider import Provider, Reply
from support.viewer import RAINDROP, chromium, viewer, watched_page


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="package")
def ui(browser, provider, tmp_path_factory):
    db = tmp_path_factory.mktemp("viewer") / "traces.db"
    subprocess.run([RAINDROP, "run", "--db", db, ROOT / "examples" / "support_agent.py"], check=True)
    with viewer(db, OPENAI_BASE_URL=provider.url + "/v1", ANTHROPIC_BASE_URL=provider.url) as ui:
        yield ui


@pytest.fixture
def page(browser, ui, provider):
    provider.requests.clear()
    provider.default = Reply()
    with watched_page(browser, ui.origin) as page:
        page.goto(ui.url)
        yield page
