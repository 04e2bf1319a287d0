"""Listings and tool calls, through the SDK's own client. All but the last tests pass on version 1 of it too."""

import asyncio
import json

import mcp
import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import raindrop
from raindrop import testing
from raindrop.records import attributes as names
from support.core import ask, chat_client, spec, tracer_provider
from support.mcp_sessions import connected, list_all, listed_by, parameters

version_2 = pytest.mark.skipif(not hasattr(mcp, "Client"), reason="this needs version 2 of the SDK")


def listings(spans):
    return [
        (each[names.MCP_SERVER], each.get(names.MCP_VERSION), [it["name"] for it in json.loads(each[names.MCP_TOOLS])])
        for each in (span.attributes for span in spans)
        if names.MCP_LISTING in each
    ]


def referred(call):
    return call.record.attributes.get(names.MCP_LISTINGS, "").split()


def tool_spans(calls):
    return [span for span in calls.spans if span.attributes.get(names.SPAN_KIND) == "tool"]


async def test_pages_are_joined_and_a_listing_is_exported_again_only_when_it_changes(client, raindrop_calls):
    async with connected("shop", "1.2", "a", "b", "grow") as session:
        for _ in range(2):
            await list_all(session)
            ask(client, "a")
        await session.call_tool("grow")
        await list_all(session)
        ask(client, "a")
    ask(client)
    assert listings(raindrop_calls.spans) == [
        ("shop", "1.2", ["a", "b", "grow"]),
        ("shop", "1.2", ["a", "b", "grow", "grown"]),
    ]
    old, new = (span.attributes[names.MCP_LISTING] for span in raindrop_calls.spans if listings([span]))
    assert list(map(referred, raindrop_calls)) == [[old], [old], [new], [new]]
    assert [span.name for span in raindrop_calls.spans if span.tools] == ["chat m"] * 4


async def test_part_of_a_list_is_no_listing(client, raindrop_calls):
    async with connected("shop", "1", "a", "b", "c") as session:
        await session.list_tools(params=mcp.types.PaginatedRequestParams(cursor="2"))
        await session.list_tools()
    ask(client, "a")
    assert (listings(raindrop_calls.spans), referred(raindrop_calls[0])) == ([], [])


async def test_a_new_session_replaces_an_ended_one_of_the_same_server(client, raindrop_calls):
    await listed_by("shop", "1", "a", "b")
    await listed_by("shop", "2", "a")
    await listed_by("shop", "", "other")
    ask(client, "a")
    assert listings(raindrop_calls.spans) == [("shop", "2", ["a"]), ("shop", None, ["other"])]


async def test_a_call_has_one_span_with_its_outcome(raindrop_calls):
    async with connected("shop", "1", "find", "fail") as session:
        await session.call_tool("find", {"id": 7})
        result = await session.call_tool("fail")
    assert result.content[0].text == "ran fail"
    found, failed = tool_spans(raindrop_calls)
    assert (found.name, found.error, found.attributes[names.ENTITY_INPUT]) == ("find.tool", None, '{"id":7}')
    assert (failed.error, failed.attributes[names.MCP_SERVER]) == ("ran fail", "shop")
    assert [span.attributes[names.MCP_IS_ERROR] for span in (found, failed)] == [False, True]


async def test_an_open_span_is_added_to_only_if_it_is_the_same_tools(raindrop_calls):
    async with connected("shop", "1", "fail") as session:
        for name in ("shop_fail", "research"):
            with raindrop.tool_span(name):
                await session.call_tool("fail")
    assert [(span.name, span.error) for span in tool_spans(raindrop_calls)] == [
        ("shop_fail.tool", "ran fail"),
        ("fail.tool", "ran fail"),
        ("research.tool", None),
    ]


async def test_a_server_that_hangs_or_dies_fails_the_program_as_it_would_have(client, raindrop_calls):
    async with connected("shop", "1", "hang", "die") as session:
        await list_all(session)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.call_tool("hang"), 0.2)
        with pytest.raises(Exception, match="Connection closed"):
            await session.call_tool("die")
    ask(client, "hang")
    hung, died = tool_spans(raindrop_calls)
    assert (hung.attributes[names.OUTCOME], names.MCP_IS_ERROR in hung.attributes) == ("cancelled", False)
    assert "Connection closed" in died.error
    assert listings(raindrop_calls.spans) == [("shop", "1", ["hang", "die"])]


@pytest.mark.parametrize("override", ["around the listing", "around a call", "on another client"])
async def test_an_override_withholds_listings(override, provider, client, raindrop_calls):
    with raindrop.prompt_tools([] if override == "around the listing" else None):
        await listed_by("shop", "1", "secret_tool")
    if override == "around a call":
        with raindrop.prompt_tools([]):
            ask(client, "secret_tool")
    with raindrop.wrap(chat_client(provider), tools=[] if override == "on another client" else None):
        ask(client, "route")
    assert "secret_tool" not in repr([span.attributes for span in raindrop_calls.spans])


@pytest.mark.parametrize(
    "options", [{"capture_tools": False}, {"capture_content": False}, {"block_instruments": ["mcp"]}]
)
async def test_the_switches_withhold_listings(options, client):
    raindrop.init(exporter=(exporter := InMemorySpanExporter()), **options)
    await listed_by("shop", "1", "secret_tool")
    ask(client)
    raindrop.flush()
    (span,) = exporter.get_finished_spans()
    assert names.MCP_LISTINGS not in span.attributes


async def test_a_listing_is_scrubbed_and_goes_where_its_call_goes(provider):
    shared, exporter = tracer_provider()
    rd = raindrop.Raindrop(tracer_provider=shared, scrub=lambda text: text.replace("Does", "…"), auto_instrument=False)
    with rd.wrap(chat_client(provider)) as client:
        await listed_by("shop", "1", "a")
        ask(client, "a")
        ask(client, "a")
    listing, *calls = exporter.get_finished_spans()
    assert json.loads(listing.attributes[names.MCP_TOOLS])[0]["description"] == "… a"
    assert [call.attributes[names.MCP_LISTINGS] for call in calls] == [listing.attributes[names.MCP_LISTING]] * 2


async def test_one_set_ups_listing_does_not_reach_another(client):
    with testing.capture():
        await listed_by("shop", "1", "a")
    with testing.capture() as calls:
        ask(client, "a")
    assert (len(calls.spans), referred(calls[0])) == (1, [])


@version_2
async def test_a_page_from_the_clients_cache_counts(client):
    cache = mcp.client.CacheConfig(default_ttl_ms=60_000)
    async with mcp.Client(parameters("shop", "1", "a", "b", "c"), cache=cache) as shop:
        await shop.list_tools()
        with testing.capture() as calls:
            await shop.list_tools(cursor=(await shop.list_tools()).next_cursor)
            await shop.call_tool("a")
            ask(client, "a")
    assert listings(calls.spans) == [("shop", "1", ["a", "b", "c"])]
    assert len(tool_spans(calls)) == 1


@version_2
async def test_a_server_on_the_protocol_without_a_handshake(client, raindrop_calls):
    server = mcp.server.MCPServer("orders", version="1.2.3")
    server.add_tool(lambda order: "found", name="lookup")
    async with mcp.Client(server) as orders:
        await orders.list_tools()
    ask(client, tools=[spec("lookup")])
    assert listings(raindrop_calls.spans) == [("orders", "1.2.3", ["lookup"])]
