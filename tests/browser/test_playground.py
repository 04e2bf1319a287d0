"""The playground."""

import json
import re
import runpy
import socket
import threading

from support import spelling
from support.data import ROOT
from support.provider import Call, Error, Raw, Reply
from support.viewer import function, model_span

from .steps import button, call, expect, field, retype, send, show


def edit(page, ui, tools, **fields):
    show(page, ui, call(tools, **fields), path="/playground?call=")


def variant(page, letter):
    return page.get_by_role("region", name=f"Variant {letter}")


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
    expect(page.locator(".since")).to_contain_text(re.compile(r"Since its source\s*Added\s*refund"))


def test_variants_of_pasted_and_edited_tools_run_side_by_side(page, provider):
    page.get_by_role("link", name="Playground").click()
    field(page, "Model").fill("m")
    field(page, "user message").fill("Weather?")
    button(page, "Paste JSON").click()
    schema = '{"type":"object","properties":{"2":{"type":"integer","maximum":9223372036854775807},"1":{}}}'
    field(page, "Tools to add").fill(f'[{{"toolSpec":{{"name":"sun","inputSchema":{{"json":{schema}}}}}}},')
    button(page, "Add pasted tools").click()
    expect(page.get_by_text("Nothing was added")).to_contain_text("not JSON")
    field(page, "Tools to add").press("Control+End")
    page.keyboard.insert_text('{"name":"rain","inputSchema":{"type":"object"}}]')
    button(page, "Add pasted tools").click()
    button(page, "Edit rain").click()
    expect(field(page, "rain as JSON")).to_contain_text('"parameters"')
    retype(field(page, "rain as JSON"), '{"type":"function","function":{"name":"snow"}}')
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
    expect(field(page, "Tools chosen")).to_have_text(re.compile(r"cancelled\s*9 of 9"))
    page.goto(f"/calls/{0x10:016x}")
    expect(field(page, "Tools chosen")).to_contain_text("4 of 4")
    release.set()

    page.get_by_role("link", name="Open in playground").click()
    provider.default = Error(400, "The model is asleep.")
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("The model is asleep.")
    assert len(provider.requests) == 5


def test_an_edit_in_another_providers_shape_changes_only_what_was_typed(page, ui, provider):
    tool = function("shop.refund", "Pay back") | {"strict": True}
    edit(page, ui, [tool])
    field(page, "Provider").select_option("compatible")
    field(page, "Base URL").fill(provider.url + "/v1")
    field(page, "Model").fill("first")
    button(page, "Run").click()
    expect(page.locator(".run")).to_contain_text("Hello there")

    field(page, "Provider").select_option("bedrock")
    field(page, "Model").fill("second")
    button(page, "Edit shop.refund").click()
    editor = field(page, "shop.refund as JSON")
    expect(editor).to_contain_text("shop_refund")
    retype(editor, editor.inner_text().replace("Pay back", "Pay it all back"))
    field(page, "Provider").select_option("compatible")
    with page.expect_request("**/api/replay?*") as request:
        page.keyboard.press("Control+Enter")
    assert [json.loads(text) for text in request.value.post_data_json["tools"]] == [
        tool | {"description": "Pay it all back"}
    ]
    expect(page.locator(".run")).to_contain_text("Hello there")
    before, after = (request.body.decode() for request in provider.requests)
    assert after == before.replace("Pay back", "Pay it all back")


def test_answers_are_stale_for_as_long_as_the_request_differs(page, ui):
    edit(page, ui, [function("refund")])
    button(page, "Run").click()
    expect(page.locator(".run")).to_contain_text("Hello there")
    stale = page.get_by_text("Stale:")
    expect(stale).to_have_count(0)
    field(page, "Offer refund").uncheck()
    expect(stale).to_be_visible()
    field(page, "Offer refund").check()
    expect(stale).to_have_count(0)
    field(page, "user message").fill("Goodbye")
    expect(stale).to_be_visible()


def test_edits_and_answers_outlive_a_reload_another_page_and_a_new_token(page, ui):
    larger_than_a_tab_may_keep = {
        "type": "blob",
        "modality": "document",
        "mime_type": "application/pdf",
        "content": "QUJD" * 1_500_000,
    }
    parts = [{"type": "text", "content": "Hello"}, larger_than_a_tab_may_keep]
    edit(page, ui, [function("refund")], messages=[{"role": "user", "parts": parts}])
    button(page, "Add variant").click()
    field(variant(page, "B"), "Offer refund").uncheck()
    button(variant(page, "B"), "Remove part").click()
    button(page, "Run").click()

    def is_whole():
        expect(page.locator(".run")).to_contain_text(["Hello there"] * 2)
        expect(field(variant(page, "B"), "Offer refund")).not_to_be_checked()
        expect(page.get_by_text("Stale:")).to_have_count(0)

    is_whole()
    page.reload()
    is_whole()
    page.goto("/tools")
    page.get_by_role("link", name="Playground").click()
    is_whole()
    page.evaluate("localStorage.setItem('token', 'of an earlier start')")
    field(page, "Token").fill(ui.url)
    page.keyboard.press("Enter")
    is_whole()


def test_ctrl_enter_runs_while_the_page_loads_and_with_a_typed_result(page, ui, provider):
    provider.script(Call("refund", id="call_1"), "Done.")
    waiting = []
    page.route("**/api/replay/draft*", lambda route: waiting.append(route))
    with page.expect_request("**/api/replay/draft*"):
        edit(page, ui, [function("refund")])
    page.keyboard.press("Control+Enter")
    waiting[0].continue_()
    button(page, "Supply a result and go on").click()
    field(page, "Result of refund").fill("Refunded.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".run")).to_contain_text("Done.")
    assert provider.last.json["messages"][-1] == {"role": "tool", "tool_call_id": "call_1", "content": "Refunded."}


def test_a_refused_run_keeps_the_answers_and_a_lost_one_may_have_been_sent(page, ui, provider):
    edit(page, ui, [])
    button(page, "Run").click()
    expect(page.locator(".run")).to_contain_text("Hello there")
    field(page, "Model").fill("")
    button(page, "Run").click()
    expect(page.get_by_text("The last run was not sent")).to_contain_text("Name a model")
    expect(page.locator(".run")).to_contain_text("Hello there")
    assert len(provider.requests) == 1

    field(page, "Model").fill("m")
    page.route("**/api/replay?*", lambda route: route.abort())
    button(page, "Run").click()
    expect(page.locator(".run")).to_contain_text("may have been sent")
    expect(page.get_by_text("not sent")).to_have_count(0)


def test_pasted_tools_that_are_left_out_are_named_with_the_reason(page, ui):
    edit(page, ui, [function("refund"), function("lookup")])
    button(page, "Paste JSON").click()
    pasted = [
        function("sun"),
        {"description": "Nameless"},
        {"cachePoint": {"type": "default"}},
        function("sun"),
        function("refund", "New"),
    ]
    field(page, "Tools to add").fill(json.dumps(pasted))
    button(page, "Add pasted tools").click()
    expect(page.get_by_role("alert").locator("li")).to_have_text(
        [
            re.compile("Entry 2 is not a tool: .*name"),
            "Entry 3 declares no tool.",
            "Entry 4 is a second tool named sun.",
        ]
    )
    expect(page.get_by_text("Replaced refund.")).to_be_visible()
    expect(page.locator(".tool-list li")).to_contain_text(["refundNew", "lookup", "sun"])


def test_the_choice_follows_a_renamed_tool_even_past_another_tools_name(page, ui, provider):
    forced = {"ai.prompt.toolChoice": json.dumps({"type": "tool", "toolName": "refund"})}
    edit(page, ui, [function("pay"), function("refund")], attributes=forced)
    button(page, "Edit refund").click()
    editor = page.locator(".cm-content")
    retype(editor, '{"name": "pay", "parameters": {"type": "object"}}')
    expect(page.locator(".notice.warn", has_text="2 tools are named pay")).to_be_visible()
    retype(editor, '{"name": "pay_back", "parameters": {"type": "object", "properties": {}}}')
    page.keyboard.press("Control+Enter")
    expect(page.locator(".run")).to_contain_text("Hello there")
    assert provider.last.json["tool_choice"]["function"] == {"name": "pay_back"}
    expect(field(page, "Tool choice")).to_have_value("tool:pay_back")
    expect(page.get_by_text("tools are named")).to_have_count(0)


def test_mistyped_json_is_marked_where_it_goes_wrong_and_is_not_sent(page, ui, provider):
    asked = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "refund", "arguments": {}}]}]
    edit(page, ui, [function("refund")], messages=asked)
    button(page, "Edit refund").click()
    fault = page.locator(".tool-list .json-fault")
    for text, place in {
        '{\n"name": refund\n}': "Line 2, column 9: refund is not expected",
        '{"name": "refund",\n}': "Line 2, column 1: } is not expected",
        '{"name": "refund"\n "strict": true}': 'Line 2, column 2: " is not expected',
        '{"name": "refund"': "Line 1, column 17: the JSON is not finished",
        '{"name": "refund", "strict": True}': "Line 1, column 30: True is not expected",
    }.items():
        retype(field(page, "refund as JSON"), text)
        expect(fault).to_contain_text(place)
    expect(page.locator(".cm-lintRange-error")).to_have_text("T")
    button(page, "Run").click()
    expect(page.get_by_text("The last run was not sent")).to_contain_text("The edit of refund cannot be read")
    assert provider.requests == []

    field(page, "Tool arguments").fill("{'order_id': 1}")
    expect(page.locator(".message .json-fault")).to_contain_text("Line 1, column 2")


def test_the_tally_counts_runs_that_fail_or_are_cut_off(page, ui, provider):
    chunk = {"choices": [{"index": 0, "delta": {"content": "Once upon"}, "finish_reason": "length"}]}
    cut_off = Raw([spelling.sse(chunk), b"data: [DONE]\n\n"], spelling.SSE)
    provider.script(Call("refund"), Error(400, "Asleep."), cut_off, Call("refund"))
    edit(page, ui, [function("refund")])
    field(page, "Runs").fill("4")
    button(page, "Run").click()

    def counts_all():
        for counted in (r"refund\s*2 of 4", r"failed\s*1 of 4", r"cut off\s*1 of 4"):
            expect(field(page, "Tools chosen")).to_contain_text(re.compile(counted))

    counts_all()
    expect(page.locator(".run", has_text="Asleep.")).to_contain_text("sent, then failed")
    page.locator(".source code").click()
    expect(field(page, "Replays")).to_be_visible()
    counts_all()


def test_stop_closes_the_connection_to_a_provider_that_hangs(page, ui):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(20)
        edit(page, ui, [])
        field(page, "Provider").select_option("compatible")
        field(page, "Base URL").fill(f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        button(page, "Run").click()
        with silent.accept()[0] as connection:
            connection.settimeout(20)
            assert connection.recv(4) == b"POST"
            button(page, "Stop").click()
            while connection.recv(65536):  # It times out unless the other end closes.
                pass
    expect(page.locator(".run")).to_contain_text("cancelled")


def test_stored_replays_are_grouped_by_variant_and_all_can_be_reached(page, ui, provider):
    provider.default = lambda request: Call("refund") if request.tool_names else "No idea."
    source = call([function("refund")])
    show(page, ui, source, path="/playground?call=")
    button(page, "Add variant").click()
    field(variant(page, "B"), "Offer refund").uncheck()
    button(page, "Run").click()
    expect(page.get_by_role("link", name="Open call")).to_have_count(2)
    draft = page.request.get("/api/replay/draft?call=" + source["spanId"], headers=ui.headers).json()
    for _ in range(2):
        assert page.request.post("/api/replay?repeat=50", data=draft, headers=ui.headers).ok

    page.goto("/calls/" + source["spanId"])
    variants = field(page, "Replays").locator("article")
    expect(variants).to_have_count(2)
    expect(variants.filter(has_text="-refund")).to_contain_text(re.compile(r"no tool\s*1 of 1"))
    unedited = variants.filter(has_text="As recorded")
    unedited.get_by_text("101 runs").click()
    expect(unedited.get_by_role("link")).to_have_count(101)


def test_cache_markers_and_image_detail_are_listed_as_losses_with_like_losses_on_one_line(page, ui):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD", "detail": "high"}}
    cached = {"type": "text", "text": "Look", "cache_control": {"type": "ephemeral"}}
    tools = [function("shop.refund"), function("shop.lookup")]
    declared = [{"type": "function", "function": {"name": each["name"]}} for each in tools]
    body = {"model": "m", "messages": [{"role": "user", "content": [cached, picture, picture]}], "tools": declared}
    edit(
        page,
        ui,
        tools,
        attributes={"raindrop.request.format": "openai-chat", "raindrop.request.body": json.dumps(body)},
    )
    field(page, "Provider").select_option("bedrock")
    losses = page.locator(".losses li")
    expect(losses.filter(has_text="cache_control")).to_have_count(1)
    expect(losses.filter(has_text="detail")).to_contain_text("2 in the recorded request")
    expect(losses.filter(has_text="shop.")).to_have_count(1)


def test_bedrock_streams_from_the_examples_scripted_provider(page, ui):
    with runpy.run_path(str(ROOT / "examples" / "scripted_provider.py"))["serve"]() as url:
        edit(page, ui, [function("refund")], said="Refund order 1042")
        field(page, "Provider").select_option("bedrock")
        page.get_by_text("Parameters", exact=True).click()
        field(page, "Base URL").fill(url)
        expect(page.locator(".answer summary", has_text="Request")).to_contain_text("/converse-stream")
        button(page, "Run").click()
        expect(page.locator(".run")).to_contain_text('Calls refund{"order_id":1042}')
