"""Finding a call, and seeing what its tools did and how its list changed."""

import json
import re

from support.viewer import function

from .steps import button, call, expect, field, send, show

ASKED = {"role": "user", "parts": [{"type": "text", "content": "Weigh parcel 77, then ship it"}]}


def uses(*names):
    return {"parts": [{"type": "tool_call", "id": name, "name": name, "arguments": {"order_id": 77}} for name in names]}


def result(name, response):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": name, "response": response}]}


def test_a_failing_tool_is_found_by_search_and_shown_on_every_page(page, ui):
    tools, both = [function("weigh"), function("label"), function("ship")], uses("weigh", "label")
    history = [ASKED, {"role": "assistant", **both}, result("weigh", {"error": "scale offline"}), result("label", "A7")]
    common = {"user": "depot", "trace": 0xDE, "attributes": {"gen_ai.agent.name": "packer"}}
    send(
        ui,
        call(tools, messages=[ASKED], answer=both, **common),
        call(tools, messages=history, answer=uses("ship"), **common),
    )

    rows = page.locator("tbody tr")
    field(page, "Search").fill('parcel "77')
    page.keyboard.press("Enter")
    expect(rows).to_contain_text(["Weigh parcel 77, then ship it"] * 2)
    field(page, "Filter by agent").fill("packer")
    field(page, "Failed").check()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("weigh failed")
    assert "agent=packer" in page.url

    rows.get_by_role("link").click()
    expect(field(page, "Prompt and answer").locator(".exchange")).to_contain_text(
        [re.compile(r"weigh\s*failed.*scale offline", re.S), re.compile(r"label\s*returned.*A7", re.S)]
    )
    expect(page.locator(".waterfall .chosen")).to_have_text(
        [re.compile("weigh failed.*label returned"), "ship no result"]
    )
    expect(page.locator(".grid tr", has_text="weigh").get_by_label("Called, failed")).to_have_count(1)

    page.goto("/traces?user=depot")
    expect(rows).to_contain_text(["Weigh parcel 77"])
    page.goto("/tools?user=depot")
    expect(page.get_by_role("alert")).to_have_text("weigh failed in 1 of 1 call.")
    expect(rows.filter(has_text="weigh")).to_contain_text("scale offline")
    rows.get_by_role("link", name="weigh").click()
    expect(page.locator(".commonest")).to_contain_text("scale offline")
    expect(rows).to_contain_text(["Offered, not called", "Called, failed"])


def test_a_tool_that_was_called_but_never_offered_is_not_said_to_be_offered(page, ui):
    send(ui, call([function("walk")], called=["teleport"], user="dreamer"))
    page.goto("/why/teleport?user=dreamer")
    expect(page.locator(".headline")).to_have_text(re.compile(r"^No\..*called it.*never offered"))
    expect(page.get_by_text("Latest definition")).to_have_count(0)
    page.locator("tbody tr", has_text="Called, never offered").get_by_role("link").click()
    expect(page.locator(".finding")).to_contain_text("teleport was called, though it was never offered.")

    page.goto("/why/wallk")
    expect(page.locator(".notice").first).to_contain_text(re.compile("No recorded call.*Similar: walk"))


def test_a_definition_is_the_latest_within_the_filter(page, ui):
    send(ui, call([function("brew", "Old words")], user="early"), call([function("brew", "New words")], user="late"))
    page.goto("/tools?user=early")
    page.locator("tbody").get_by_role("link", name="brew").click()
    page.get_by_text("Latest definition in these calls").click()
    expect(page.locator(".well")).to_contain_text("Old words")


def test_an_answer_that_was_cut_off_or_filtered_is_marked(page, ui):
    def ended(reason):
        answer = {"parts": [{"type": "text", "content": "Once upon"}], "finish_reason": reason}
        return call([], user="author", answer=answer, attributes={"gen_ai.response.finish_reasons": [reason]})

    show(page, ui, ended("stop"), ended("SAFETY"), ended("max_tokens"))
    expect(field(page, "Prompt and answer").locator(".notice")).to_contain_text("token limit")
    expect(page.locator(".waterfall")).to_contain_text("cut off")
    page.goto("/?user=author")
    expect(page.locator("tbody .badge")).to_have_text(["cut off", "filtered"])


def test_a_changed_type_word_and_order_are_seen_in_a_call_and_in_its_agents_history(page, ui):
    def pour(description, default):
        return function("pour", description) | {
            "inputSchema": {"type": "object", "properties": {"cups": {"default": default}}}
        }

    common = {"user": "tea", "attributes": {"gen_ai.agent.name": "waiter"}}
    boil, steep = function("boil"), function("steep")
    send(ui, call([pour("Pour hot tea now", "5"), boil, steep], **common), release="1.0")
    later = call([boil, steep, pour("Pour iced tea now", 5)], **common)
    send(ui, later, release="1.1")

    for path in ("/calls/" + later["spanId"], "/history?agent=waiter"):
        page.goto(path)
        changes = page.locator(".changes")
        expect(changes.locator("del")).to_have_text(["hot", json.dumps("5")])
        expect(changes.locator("ins")).to_have_text(["iced", "5"])
        expect(changes).to_contain_text("string to number")
        expect(changes).to_contain_text(re.compile(r"Moved\s*pour 1 → 3"))
    expect(field(page, "waiter").locator("li")).to_contain_text(["1.0 → 1.1", "first seen, with 3 tools"])

    page.goto("/?agent=waiter")
    button(page, "More filters").click()
    field(page, "Filter by release").fill("1.0")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_an_answer_that_was_not_recorded_does_not_pass_for_one_that_called_nothing(page, ui):
    silent = call([function("hum")], user="mute", attributes={"gen_ai.output.messages": None})
    show(page, ui, silent)
    expect(page.locator(".detail")).to_contain_text("answer not recorded")
    button(page, "Mark what it should have done").click()
    button(page, "No tool").click()
    expect(field(page, "Expectation")).to_contain_text(re.compile(r"no tool\s*Change"))
    page.goto("/tools?user=mute")
    expect(page.locator(".headline")).to_have_text("1 of 1 tool was never seen to be called.")
