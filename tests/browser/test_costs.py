"""What tools cost, and which MCP server they came from."""

import json
import re

from support.viewer import function, span

from .steps import call, expect, field, send


def test_dollars_are_shown_for_calls_and_tools_and_an_unknown_price_is_not_zero(page, ui):
    def priced(model):
        usage = {"gen_ai.usage.input_tokens": 100_000, "gen_ai.usage.output_tokens": 0, "gen_ai.request.model": model}
        tools = [function("used"), function("idle", "Long words. " * 2000)]
        return call(tools, called=["used"], user="payer", attributes=usage)

    send(ui, priced("gpt-4o-2024-05-13"))
    page.goto("/tools?user=payer")
    expect(page.locator("main")).to_contain_text("of the $0.50 that the calls cost")
    expect(page.locator("main")).to_contain_text(
        re.compile(r"never called took .*\$0\.0\d.*--only-called --user=payer", re.S)
    )
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"idle.*\$0\.0\d", re.S))
    dots = page.get_by_role("group", name="Estimated dollars").locator("circle")
    idle, used = (dots.filter(has_text=name).bounding_box() for name in ("idle", "used"))
    assert (idle["x"] > used["x"], idle["y"] > used["y"]) == (True, True)

    send(ui, priced("home-made"))
    expect(page.locator("main")).to_contain_text("The price of 1 call is unknown (home-made).")
    expect(page.get_by_role("group", name="Estimated tokens")).to_be_visible()
    page.goto("/tools?model=gpt-4o-2024-05-13")
    expect(page.locator(".command")).to_contain_text("--only-called --from-model=gpt-4o-2024-05-13")
    page.goto("/?user=payer")
    expect(page.locator("tbody tr")).to_contain_text(["unknown", "$0.50"])


def test_a_broken_cache_is_on_its_agents_timeline_with_the_cause(page, ui):
    def turn(tools, cached):
        attributes = {
            "gen_ai.agent.name": "shuffler",
            "gen_ai.request.model": "gpt-5-mini",
            "traceloop.association.properties.convo_id": "c1",
            "gen_ai.usage.input_tokens": 9000,
            "gen_ai.usage.cache_read.input_tokens": cached,
            "gen_ai.usage.output_tokens": 10,
        }
        return call(tools, attributes=attributes)

    first, second = (function(name, "Long words. " * 1000) for name in ("first", "second"))
    send(ui, turn([first, second], 0), turn([first, second], 8960), turn([second, first], 0))
    page.goto("/history?agent=shuffler")
    expect(field(page, "Cache breaks")).to_contain_text(re.compile(r"in 1 call.*changed order.*\$", re.S))
    expect(field(page, "shuffler").locator("li")).to_contain_text([re.compile("Moved.*cache lost", re.S), "first seen"])

    def among_many_calls(route):
        history = route.fetch().json()
        history["agents"][0]["calls"] = 1_000_000
        route.fulfill(json=history)

    page.route("**/api/history?*", among_many_calls)
    with page.expect_request(re.compile("/api/cache.*since=2023-11-1")):
        page.reload()
    expect(field(page, "Cache breaks")).to_contain_text("in 1 call")
    with page.expect_request("**/api/cache?agent=shuffler&limit=1000"):
        page.get_by_role("link", name="Check every call").click()


def test_a_tool_is_followed_from_its_mcp_server_to_the_request(page, ui):
    def listing(number, version, *names):
        attributes = {
            "raindrop.mcp.listing": f"{number:x}",
            "raindrop.mcp.server.name": "forge",
            "raindrop.mcp.server.version": version,
            "raindrop.mcp.tools": json.dumps([function(name, f"Does {name}") for name in names]),
        }
        return span(number, attributes, name="tools/list forge")

    def under(listing_id):
        tools = [function("fg_find", "Does find"), function("own")]
        return call(tools, user="smith", attributes={"raindrop.mcp.listings": listing_id})

    earlier, later = under("a1"), under("a2")
    send(ui, listing(0xA1, "1.0", "find"), earlier, listing(0xA2, "2.0", "find", "merge"), later)

    page.goto("/tools?user=smith")
    servers = field(page, "MCP servers")
    expect(servers).to_contain_text(re.compile(r"forge 1\.0, 2\.0\s*1 of 2"))
    servers.get_by_role("link", name="forge").click()
    expect(page.locator(".usage").last.locator("tbody tr")).to_have_text([re.compile("fg_find forge")])

    page.goto("/why/merge?user=smith")
    expect(field(page, "Verdicts")).to_contain_text("listed by forge 2.0, and left out before the request")
    page.goto("/why/fg_find?user=smith")
    expect(page.locator("main")).to_contain_text("fg_find came from the MCP server forge 2.0")

    page.goto("/calls/" + later["spanId"])
    page.get_by_text("1 of 2 tools offered").click()
    expect(page.locator(".server")).to_contain_text(re.compile(r"Left out\s*merge\s*Renamed\s*find → fg_find"))
    page.goto("/history?user=smith")
    expect(field(page, "forge").locator("li").first).to_contain_text(re.compile(r"1\.0 → 2\.0.*Added\s*merge", re.S))
