"""The manual's examples run, its links lead somewhere, and its tables say what the code does."""

import re
import runpy
import shutil
import tomllib

import pytest

from support.core import HELLO, chat_client, run_python, spec
from support.data import ROOT
from support.provider import Call

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("packages/*/README.md"))]
RUNNABLE = ["README.md", "docs/overrides.md", "docs/privacy.md", "docs/python.md"]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", RUNNABLE)
def test_a_pages_examples_run(page, provider, raindrop_calls, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with chat_client(provider) as client:
        for source in examples(page):
            exec(source, {"client": client, "history": HELLO, "tools": [spec("refund")]})
    assert [call.tool_names for call in raindrop_calls] == [["refund"]] * len(provider.requests)
    assert examples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page_and_the_current_support_table():
    readme = (ROOT / "README.md").read_text()
    assert runpy.run_path(str(ROOT / "scripts" / "support_table.py"))["support_table"]() in readme
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_every_reason_for_an_unknown_list_is_explained():
    source = "".join(path.read_text() for path in ROOT.glob("packages/*/src/**/*.py"))
    page = (ROOT / "docs" / "attribute.md").read_text()
    assert [reason for reason in re.findall(r'Unknown\("([\w.]+)"', source) if f"`{reason}`" not in page] == []


def test_a_third_partys_plugin_is_found_by_its_entry_point(provider, tmp_path):
    plugin = shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "plugin")
    assert examples("docs/integrations.md") == [(plugin / "raindrop_relay" / "__init__.py").read_text()]
    ((name, module),) = tomllib.loads((plugin / "pyproject.toml").read_text())["project"]["entry-points"][
        "raindrop"
    ].items()
    (installed := plugin / "raindrop_relay-0.1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: raindrop-relay\nVersion: 0.1.0\n")
    (installed / "entry_points.txt").write_text(f"[raindrop]\n{name} = {module}\n")
    source = """
        import sys, openai, raindrop.testing
        with raindrop.testing.capture() as calls:
            import relay
            def refund(order): return "done"
            relay.Agent("desk", openai.OpenAI(base_url=sys.argv[1]), [refund]).run("Refund order 7")
        print([span.name for span in calls.spans], [call.tool_names for call in calls])
    """
    provider.script(Call("refund", {"order": 7}))
    printed = run_python(source, provider.url, cwd=plugin).stdout
    assert printed == "['chat m', 'refund.tool', 'chat m', 'desk.agent'] [['refund'], ['refund']]\n"
