"""From a wrong answer to the proof of its fix."""

import json
import re
import threading

from support.provider import Call, Reply
from support.viewer import function

from .steps import button, call, expect, field, retype, send, show

TOOLS = [function("refund", "Pay back"), function("cancel", "Cancel an order")]


def asked(agent, question, tools=TOOLS, **fields):
    common = {"gen_ai.agent.name": agent, "gen_ai.request.model": "gpt-5-mini"}
    return call(tools, said=question, attributes=common, **fields)


def start_trial(page):
    button(page, "Try on similar calls").click()
    button(page, "Start the trial").click()
    expect(page).to_have_url(re.compile("/trials/[0-9a-f]+$"))


def test_a_call_is_marked_fixed_in_the_playground_and_proved_by_a_trial(page, ui, provider):
    provider.default = lambda request: (
        Call("refund", {"order_id": 1}) if "refund" in request.tool_names and b"money" in request.body else "Sorry."
    )
    lacking = TOOLS[1:]
    send(ui, asked("clerk", "Hello", lacking), asked("another", "My money, please", lacking))
    wrong = asked("clerk", "I want my <b>money</b> back", lacking)
    show(page, ui, wrong)
    button(page, "Mark what it should have done").click()
    button(page, "No tool").click()
    expect(field(page, "Expectation")).to_contain_text(re.compile(r"no tool\s*as expected"))
    button(page, "Remove the expectation").click()
    button(page, "Mark what it should have done").click()
    page.keyboard.type("refund\n")
    expect(field(page, "Expectation")).to_contain_text(re.compile(r"refund\s*not as expected"))

    page.get_by_role("link", name="Open in playground").click()
    button(page, "Try on similar calls").click()
    expect(field(page, "Estimate")).to_contain_text("There is no edit")
    expect(button(page, "Start the trial")).to_be_disabled()
    page.keyboard.press("Escape")
    field(page, "Recorded tool").fill("refund")
    button(page, "Add").click()
    button(page, "Try on similar calls").click()
    expect(field(page, "Estimate")).to_contain_text(re.compile(r"add refund.*2 calls, 1 with an expectation.*\$", re.S))
    assert provider.requests == []
    button(page, "Start the trial").click()
    expect(page.locator(".headline")).to_contain_text("pass: no evidence of harm")

    page.reload()
    expect(field(page, "Results").get_by_role("link")).to_contain_text(
        [re.compile(r"1\s*fixed"), re.compile(r"1\s*same")]
    )
    fixed = field(page, "Calls").locator("li").first
    expect(fixed).to_contain_text("I want my <b>money</b> back")
    without, changed = field(fixed, "Without the change"), field(fixed, "With the change")
    expect(without).to_contain_text(re.compile(r"(\d) of \1.*No tool\s*Sorry\.", re.S))
    expect(changed).to_contain_text(re.compile(r"(\d) of \1.*refund", re.S))
    assert without.bounding_box()["y"] == changed.bounding_box()["y"]
    changed.get_by_role("link", name="Open call").click()
    expect(page.locator(".definitions li")).to_contain_text(["refund", "cancel"])

    page.goto("/?agent=clerk&expected=true")
    expect(page.locator("tbody tr")).to_contain_text(["not as expected"])
    page.get_by_role("link", name="Trials").click()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("pass.*add refund.*1 fixed", re.S))


def test_a_harmful_edit_fails_and_names_what_changed(page, ui, provider):
    provider.default = lambda request: Call("refund" if "refund" in request.tool_names else "cancel", {"order_id": 1})
    show(page, ui, *(asked("teller", f"Refund {n}", called=["refund"]) for n in range(3)), path="/playground?call=")
    field(page, "Offer refund").uncheck()
    start_trial(page)
    expect(page.locator(".headline")).to_contain_text("fail: the change alters decisions")
    expect(field(page, "Calls").locator("summary")).to_contain_text(["refund → cancel"] * 3)


def test_a_trial_shows_its_progress_outlives_a_reload_and_can_be_stopped(page, ui, provider):
    release = threading.Event()
    provider.default = lambda _: Reply("Slowly", hold=release)
    show(page, ui, asked("sloth", "Well?"), path="/playground?call=")
    button(page, "Edit cancel").click()
    retype(page.locator(".cm-content"), json.dumps(function("abort", "Other words")))
    expect(field(page, "Offer abort")).to_be_checked()
    start_trial(page)
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_contain_text("rename cancel to abort")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator(".headline")).to_have_text("Sending each changed request once")
    button(page, "Stop").click()
    expect(page.locator(".headline")).to_have_text("inconclusive: the trial was stopped.")
    release.set()
