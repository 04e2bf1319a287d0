"""The pages that read the store."""

import base64
import json
import re
from urllib.parse import urlsplit

from support.viewer import function, model_span, span, viewer, watched_page

from .steps import button, call, expect, field, send, show

PHONE = {"width": 390, "height": 800}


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
    button(page, "Show all 300 tools").click()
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
        r"Removed\s*tool_299\s*Changed\s*tool_0",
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
    for path in (
        page.url,
        "/",
        "/traces",
        "/tools",
        "/history",
        "/trials",
        "/why/tool_1",
        f"/playground?call={0x21:016x}",
        "/docs",
    ):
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
    for path in (page.url, "/", "/traces", "/tools?find=img", "/history?limit=100", f"/playground?call={0x30:016x}"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main img").count() == 0


def test_a_wrong_token_an_empty_store_and_a_stopped_server_each_give_the_next_step(browser, tmp_path):
    db = tmp_path / "my traces.db"
    with viewer(db) as ui, watched_page(browser, ui.origin) as page:
        page.goto("/?token=old")
        expect(page.get_by_role("alert")).to_contain_text("does not accept the token")
        field(page, "Token").fill("wrong ☃")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not this server's token")
        field(page, "Token").fill(ui.url)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(f"raindrop run --db '{db}' app.py")
        expect(page.locator("main")).to_contain_text(f'raindrop.init(store="{db}")')
        send(ui, model_span(1, [function("refund")]), model_span(2, []))
        expect(page.locator("tbody tr")).to_contain_text(["no tools", "1 tool"])

        button(page, "More filters").click()
        field(page, "Filter by model").fill("model-1")
        page.keyboard.press("Enter")
        expect(page.locator("tbody tr")).to_have_count(1)
        button(page, "Switch between light and dark").click()
        page.reload()
        expect(page.locator("tbody tr")).to_have_count(1)
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 18, 22)")

        ui.stop()
        port = str(urlsplit(ui.url).port)
        expect(page.get_by_role("alert")).to_contain_text(f"raindrop ui --db '{db}' --port {port}")
        page.get_by_role("link", name="Tools").click()
        with viewer(db, "--port", port, RAINDROP_UI_TOKEN=ui.url.partition("token=")[2]):
            expect(page.locator("tbody tr")).to_contain_text(["refund"])
            expect(page.get_by_role("alert")).to_have_count(0)


def test_back_returns_to_the_earlier_filter_and_place(page, ui):
    tools = [function("wrap"), function("ship")]
    send(ui, *(call(tools, called=["wrap" if number % 10 else "ship"], user="back") for number in range(50)))
    page.goto("/?user=back")
    rows = page.locator("tbody tr")
    field(page, "Filter by called tool").fill("ship")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(5)
    page.go_back()
    expect(rows).to_have_count(50)
    expect(field(page, "Filter by called tool")).to_have_value("")

    row = rows.nth(40).get_by_role("link")
    row.focus()
    top, address = page.evaluate("scrollY"), row.get_attribute("href")
    assert top > 0
    page.keyboard.press("Enter")
    expect(page.locator(".detail")).to_be_visible()
    send(ui, call(tools, user="back"))
    page.go_back()
    expect(button(page, "Show what is new")).to_be_visible()
    expect(row).to_be_focused()
    assert (page.evaluate("scrollY"), row.get_attribute("href")) == (top, address)

    page.reload()
    expect(rows).to_have_count(50)
    expect(page.locator(f'[href="{address}"]')).to_be_in_viewport()


def test_a_focused_row_stays_while_calls_are_recorded(page, ui):
    send(ui, call([], user="busy"))
    page.goto("/?user=busy")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(1)
    page.keyboard.press("j")
    send(ui, *(call([], user="busy") for _ in range(60)))
    expect(button(page, "Show what is new")).to_be_visible()
    expect(rows.get_by_role("link")).to_be_focused()
    button(page, "Show what is new").click()
    expect(rows).to_have_count(50)


def test_images_are_drawn_from_their_bytes_and_cannot_run_or_fetch(page, ui):
    svg = b"""<svg xmlns="http://www.w3.org/2000/svg" width="30" height="20" onload="top.ran = true">
        <script>top.ran = true</script><image href="/fetched"/></svg>"""
    dot = "R0lGODlhAQABAIAAAAAAAP___yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"  # in the URL-safe alphabet

    def blob(mime_type, content):
        return {"type": "blob", "modality": "image", "mime_type": mime_type, "content": content}

    encoded = base64.b64encode(svg).decode()
    screenshot = {"type": "tool_call_response", "name": "look", "response": [blob("image/gif", dot)]}
    parts = [blob("image/svg+xml", encoded), blob("text/html", encoded), blob("image/png", "cut sh"), screenshot]
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    show(page, ui, call([], messages=[{"role": "user", "parts": parts}]))
    expect(page.get_by_text("cannot be shown here")).to_have_count(2)
    images = page.get_by_alt_text("Attached image")
    expect(images.first).to_have_js_property("naturalWidth", 30)
    expect(images.last).to_have_js_property("naturalWidth", 1)
    assert page.evaluate("window.ran") is None
    assert ui.origin + "/fetched" not in requested


def test_long_names_and_titles_are_whole_and_a_few_keys_pass_117_tools(page, ui):
    names = [f"mcp__github_enterprise_server__list_pull_request_{number}_review_comments" for number in range(117)]
    title = "support 3f2b8c1e-9d4a-4f6b-8a7c-1e2d3c4b5a69"
    conversation = {"traceloop.association.properties.convo_id": "8a7c1e2d-3c4b-4a69-9d4a-3f2b8c1e4f6b"}
    user = "9d4a3f2b-8c1e-4f6b-8a7c-4b5a691e2d3c"
    show(page, ui, call(list(map(function, names)), called=names[:2], name=title, user=user, attributes=conversation))
    address = page.url
    button(page, "Show all 117 tools").click()
    button(page, "Show all 117").click()
    page.locator("main").focus()
    for _ in range(16):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.ariaLabel") == "Messages":
            break
    expect(field(page, "Messages")).to_be_focused()
    page.locator(".definitions summary").first.focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator(".definitions summary").nth(1)).to_be_focused()
    page.keyboard.press("m")
    expect(field(page, "Messages")).to_be_focused()

    is_cut = """(name) => {
        const { right } = name.getBoundingClientRect();
        return name.scrollWidth > name.clientWidth + 1 || right > name.closest(".panel").getBoundingClientRect().right;
    }"""
    for size in ({"width": 1000, "height": 800}, PHONE):
        page.set_viewport_size(size)
        for path in (f"/?user={user}", f"/tools?user={user}", "/playground?call=" + address[-16:], address):
            page.goto(path)
            expect(page.locator(".tool-name").first).to_contain_text("mcp__github")
            assert page.locator(".tool-name").evaluate_all(f"(names) => names.filter({is_cut}).length") == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") == size["width"], path
        assert page.get_by_role("heading", name=title).bounding_box()["height"] < 60
