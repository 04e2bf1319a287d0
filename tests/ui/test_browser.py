"""The page in Chromium, on a store that the example agent filled. One server and one browser serve every test."""

import json
import re
import subprocess
import threading

import httpx
import pytest

from support.data import ROOT
from support.provider import Call, Error, Provider, Reply
from support.viewer import RAINDROP, chromium, export, function, model_span, span, viewer, watched_page

expect = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed").expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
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


def send(ui, *spans):
    httpx.post(ui.origin + "/v1/traces", json=export(*spans)).raise_for_status()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(scope, name):
    return scope.get_by_label(name, exact=True)


def test_find_the_call_that_lacked_refund_and_try_the_fix(page, provider):
    assert "token" not in page.url
    field(page, "Did the model have this tool?").fill("refund")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Not offered").click()
    page.locator("tbody tr", has_text="Not offered").filter(has=page.locator(".names code")).first.click()
    expect(page.locator(".finding")).to_contain_text("refund was not offered.")
    expect(page.locator(".detail")).to_contain_text("I want my money back.")

    page.get_by_role("link", name="Open in playground").click()
    expect(page.locator(".answer")).to_contain_text("as recorded")
    button(page, "Add").click()
    field(page, "Provider").select_option(label="Anthropic")
    field(page, "Model").fill("claude-haiku-4-5")
    field(page, "Tool choice").select_option(label="Force refund")
    expect(page.locator(".losses")).to_contain_text("max_tokens")
    assert provider.requests == []

    provider.script(Call("refund", {"order_id": 1043}, id="toolu_1"), "Your money is on its way.")
    button(page, "Run").click()
    expect(page.locator(".run")).to_contain_text('Calls refund{"order_id":1043}')
    assert (provider.last.format, provider.last.json["model"]) == ("anthropic", "claude-haiku-4-5")
    assert provider.last.tool_names == ["lookup_order", "track_parcel", "refund"]
    assert provider.last.json["tool_choice"] == {"type": "tool", "name": "refund"}

    button(page, "Supply a result and go on").click()
    field(page, "Result of refund").fill("Refunded.")
    button(page, "Go on").click()
    expect(page.locator(".run")).to_contain_text("Your money is on its way.")
    [result] = provider.last.json["messages"][-1]["content"]
    assert (result["tool_use_id"], "Refunded." in str(result["content"])) == ("toolu_1", True)
    assert provider.last.json["tool_choice"] == {"type": "auto"}

    page.goto(page.get_by_role("link", name="Open call").get_attribute("href"))
    expect(page.locator(".changes")).to_contain_text(re.compile(r"Since its source\s*Added\s*refund"))


def test_variants_of_pasted_and_edited_tools_run_side_by_side(page, provider):
    page.get_by_role("link", name="Playground").click()
    field(page, "Model").fill("m")
    field(page, "user message").fill("Weather?")
    button(page, "Paste JSON").click()
    schema = '{"type":"object","properties":{"2":{"type":"integer","maximum":9223372036854775807},"1":{}}}'
    field(page, "Tools to add").fill(f'[{{"toolSpec":{{"name":"sun","inputSchema":{{"json":{schema}}}}}}},')
    button(page, "Add pasted tools").click()
    expect(page.get_by_role("alert")).to_have_text([re.compile("cannot be read")])  # once the earlier ones are gone
    field(page, "Tools to add").press("Control+End")
    page.keyboard.insert_text('{"name":"rain","inputSchema":{"type":"object"}}]')
    button(page, "Add pasted tools").click()
    button(page, "Edit rain").click()
    expect(field(page, "rain as JSON")).to_contain_text('"parameters"')
    field(page, "rain as JSON").fill('{"type":"function","function":{"name":"snow"}}')
    expect(field(page, "Offer snow")).to_be_checked()
    page.get_by_text("Parameters", exact=True).click()
    field(page, "temperature").fill("0.5")

    button(page, "Add variant").click()
    first, second = (page.get_by_role("region", name=f"Variant {letter}") for letter in "AB")
    field(second, "Offer sun").uncheck()
    provider.default = lambda request: Call("sun", {"2": 2**63 - 1}) if "sun" in request.tool_names else "No idea."
    field(page, "Runs").fill("3")
    page.keyboard.press("Control+Enter")
    expect(field(first, "Tools chosen")).to_have_text(re.compile(r"sun\s*3 of 3"))
    expect(field(second, "Tools chosen")).to_have_text(re.compile(r"no tool\s*3 of 3"))
    expect(first.locator(".run").first).to_contain_text("9223372036854775807")
    assert sorted(request.tool_names for request in provider.requests) == [["snow"]] * 3 + [["sun", "snow"]] * 3
    sent = next(request for request in provider.requests if "sun" in request.tool_names)
    assert (json.dumps(sent.tools[0]["schema"], separators=(",", ":")), sent.json["temperature"]) == (schema, 0.5)

    page.get_by_role("link", name="Traces").click()
    page.go_back()
    expect(field(second, "Offer sun")).not_to_be_checked()


def test_answers_stream_and_stopping_starts_no_more_runs(page, ui, provider):
    send(ui, model_span(0x10, []))
    page.goto(f"/playground?call={0x10:016x}")
    release = threading.Event()
    provider.default = lambda _: Reply("Slowly does it", hold=release, hold_at=2)
    field(page, "Runs").fill("9")
    button(page, "Run").click()
    expect(page.locator(".run", has_text="Slow")).to_have_count(4)
    button(page, "Stop").click()
    expect(page.get_by_text("cancelled")).to_have_count(9)
    page.goto(f"/calls/{0x10:016x}")
    expect(page.get_by_text("cancelled")).to_have_count(4)
    release.set()

    page.get_by_role("link", name="Open in playground").click()
    provider.default = Error(400, "The model is asleep.")
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("The model is asleep.")
    assert len(provider.requests) == 5


def test_a_trace_with_300_tools_by_keyboard(page, ui):
    tools = [function(f"tool_{number}") for number in range(300)]
    later = [function("tool_0", "Reworded"), *tools[1:299]]
    catalog = {"ai.prompt.tools.source": "agno.agent.tools"}
    steps = [
        model_span(0x21, tools, called=["tool_250"], trace=0x20),
        model_span(0x22, later, trace=0x20),
        model_span(0x23, [], trace=0x20),
        model_span(0x24, None, trace=0x20, attributes={"raindrop.tools.unknown": "gemini.cached_content"}),
        model_span(0x25, tools[:1], trace=0x20, attributes=catalog),
    ]
    send(ui, span(0x20, {}, name="agent"), *(step | {"parentSpanId": f"{0x20:016x}"} for step in steps))
    page.goto(f"/traces/{0x20:032x}")
    listed, detail = page.locator(".definitions li"), page.locator(".detail")
    expect(listed).to_have_count(300)
    expect(listed.first).to_contain_text("tool_250")
    field(page, "Search this call's tools").fill("L_29")
    expect(listed).to_have_count(11)

    field(page, "Find a tool in this trace").fill("tool_299")
    page.keyboard.press("Enter")
    verdicts = ["Offered, not called", "Not offered", "Not offered", "Unknown", "Unknown"]
    expect(page.locator(".waterfall .verdict")).to_have_text(verdicts)
    page.locator("main").focus()
    for shown in [
        r"Removed\s*tool_299\s*Changed\s*tool_0 /description",
        "No tools",
        "unknown: gemini.cached",
        "catalog: agno",
    ]:
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        expect(detail).to_contain_text(re.compile(shown))
    page.reload()
    expect(detail).to_contain_text("tool_299 may or may not have been offered")

    page.set_viewport_size({"width": 375, "height": 700})
    for path in (page.url, "/", "/traces", "/tools", "/why/tool_1", f"/playground?call={0x21:016x}", "/docs"):
        page.goto(path)
        expect(page.locator(".panel").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path


def test_recorded_text_stays_text(page, ui):
    text = '<img src="/x" onerror="alert(1)">'
    odd = [{"role": {"a": 1}, "parts": [None, 3, {"type": "text", "content": {"b": 2}}, {"type": "uri", "uri": "/y"}]}]
    attributes = {"gen_ai.request.model": text, "gen_ai.output.messages": json.dumps(odd), text: text}
    tools = [function(text, text), function("constructor"), function("__proto__")]
    send(ui, model_span(0x30, tools, said=text, name=text, attributes=attributes, parentSpanId=f"{0x30:016x}"))
    page.goto(f"/calls/{0x30:016x}")
    expect(page.locator(".message").first).to_contain_text(text)
    page.locator(".grid").get_by_role("link", name=text).click()
    page.get_by_role("link", name="All calls", exact=True).click()
    expect(page.get_by_role("heading")).to_have_text(f"Did the model have {text}?")
    for path in (page.url, "/", "/traces", "/tools?find=img", f"/playground?call={0x30:016x}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main img").count() == 0


def test_a_locked_page_opens_on_an_empty_store_that_fills_live(browser, tmp_path):
    with viewer(tmp_path / "traces.db") as ui, watched_page(browser, ui.origin) as page:
        page.goto("/")
        field(page, "Token").fill(ui.url)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("raindrop run app.py")
        send(ui, model_span(1, [function("refund")]), model_span(2, []))
        expect(page.locator("tbody tr")).to_contain_text(["no tools", "refund"])

        field(page, "Filter by model").fill("model-1")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)
        button(page, "Switch between light and dark").click()
        page.reload()
        expect(page.locator("tbody tr")).to_have_count(1)
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 22)")
