"""What MCP listings add to the answers, on each engine."""

import json
from copy import replace
from datetime import UTC, datetime

import pytest

from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.model import ToolList
from raindrop_playground import Filter, NotFound, export_traces, import_traces, open_store
from raindrop_playground.queries.matching import Listing, match
from support.stores import SECOND, START, call, function


def tool(name, prefix="", schema=None, about=None):
    return function(prefix + name, schema or {"type": "object"}, description=about or f"Does {name}")


def listing(id, server, version, *tools):
    documents = ToolList(tool(each) if isinstance(each, str) else each for each in tools).documents
    attributes = {names.MCP_LISTING: id, names.MCP_SERVER: server, names.MCP_VERSION: version}
    return SpanRecord(
        name=f"tools/list {server}",
        trace_id=int(id, 16),
        span_id=int(id, 16),
        start_ns=START,
        end_ns=START,
        attributes=attributes | {names.MCP_TOOLS: f"[{','.join(documents)}]"},
    )


def under(ids, *arguments, attributes=None, **fields):
    return call(*arguments, attributes={names.MCP_LISTINGS: ids, **(attributes or {})}, **fields)


def reasons(why):
    return {(each.verdict, each.reason): each.count for each in why.reasons}


def upgraded_server():
    altered = tool("find", "gh_", {"type": "object", "properties": {}})
    return [
        listing("a1", "github", "0.27", "find", "merge", "old"),
        replace(listing("a2", "github", "1.10", "find", "merge"), start_ns=START + 1, end_ns=START + 1),
        under("a1", [tool("find", "gh_"), tool("old", "gh_")], ["gh_old"], at=0),
        under("a2", [altered, tool("web_find", about="Searches the web")], at=60),
        under("a2", [altered, tool("web_find", about="Searches the web")], ["gh_find"], at=61),
    ]


def test_why_tells_left_out_from_not_listed_from_offered(holding):
    store = holding(upgraded_server())
    for name in ("merge", "gh_merge"):
        assert reasons(why := store.why(name)) == {
            ("not_offered", "listed by `github` 1.10, and left out before the request"): 2,
            ("not_offered", "listed by `github` 0.27, and left out before the request"): 1,
        }
        assert (why.known, why.servers[0].status, why.servers[0].calls) == (True, "left_out", 2)

    last = (
        "`github` 1.10 did not list it; it was most recently listed by version 0.27 for a call at 2026-01-01 00:00 UTC"
    )
    assert reasons(store.why("old")) == {("called", ""): 1, ("not_offered", last): 2}
    later = store.why("old", Filter(since="2026-01-01T00:00:30Z"), verdict="not_offered")
    assert [each.reason for each in later.calls] == [last, last]
    assert later.servers[0].last_listed.time == datetime(2026, 1, 1, tzinfo=UTC)

    why = store.why("find")
    assert (why.tool, why.counts["called"], why.counts["not_called"]) == ("gh_find", 1, 2)
    why = store.why("never")
    assert (why.known, reasons(why)["not_offered", "`github` 1.10 did not list it"]) == (False, 2)


def test_no_server_is_blamed_for_the_programs_own_tool(holding):
    why = holding(upgraded_server()).why("web_find")
    assert (reasons(why), why.servers) == ({("not_called", ""): 2, ("not_offered", ""): 1}, [])


def test_why_names_the_agents_that_never_had_a_tool(holding):
    lists = [("desk", []), ("desk", [tool("find")]), ("billing", []), ("billing", [tool("credit")])]
    store = holding([call(tools, at=at, attributes={names.AGENT_NAME: it}) for at, (it, tools) in enumerate(lists)])
    [cause] = store.why("credit").causes
    assert (cause.count, cause.text) == (2, "Agents that had it: billing. Agents that never did: desk.")
    assert store.why("credit", Filter(agent="billing")).causes == []


def test_tools_history_and_show_name_the_server(holding):
    store = holding(upgraded_server())
    usage = store.tools()
    assert {row.name: row.server for row in usage.tools} == {"gh_find": "github", "gh_old": "github", "web_find": None}
    (total,) = usage.servers
    assert (total.versions, total.listed, total.offered, total.called) == (["0.27", "1.10"], 3, 2, 2)
    assert total.estimated_tokens == sum(row.estimated_tokens for row in usage.tools if row.server)

    newer, first = store.history().servers[0].changes
    assert (newer.previous_version, newer.version, newer.changes.removed) == ("0.27", "1.10", ["old"])
    assert (first.version, first.changes) == ("0.27", None)
    assert store.history("gh_old").servers[0].changes[0].changes.removed == ["old"]
    assert store.history("web_find").servers == []

    (offer,) = store.call("last").servers
    assert (offer.offered, offer.left_out) == ({"gh_find": "find"}, ["merge"])
    assert [change.path for change in offer.altered[0].changes] == ["/inputSchema/properties"]
    assert len(store.traces().items) == 3


def test_two_servers_with_one_name_for_a_tool_are_not_guessed_between(store):
    servers = [listing("a", "a", "1", "find", "one"), listing("b", "b", "1", "find", "two")]
    store.write([*servers, under("a b", [tool("find", "x_")], at=0)])
    (row,) = store.tools().tools
    assert (row.server, row.possible_servers) == (None, ["a", "b"])
    assert reasons(store.why("find")) == {
        ("unknown", "it may be in the request under another name: ask about x_find"): 1
    }
    assert [(each.ambiguous, each.left_out) for each in store.call("last").servers] == [
        (["x_find"], ["one"]),
        (["x_find"], ["two"]),
    ]
    store.write([under("a b", [tool("find", "y_"), tool("two", "y_")], at=1)])
    assert [each.left_out for each in store.call("last").servers] == [["find", "one"], []]


def test_a_list_that_proves_nothing_says_nothing_of_servers(store):
    store.write([listing("a", "a", "1", "find"), under("a", [], attributes={names.TOOLS_SOURCE: "agent.config"})])
    assert (store.why("find").counts["unknown"], store.call("last").servers[0].left_out) == (1, [])
    store.write([under("withheld", [])])
    assert store.why("find").calls[0].reason == "no tools were offered"


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        (tool("read.file"), ("read.file", True)),
        (tool("mcp__fs__read_file", about="Does read.file"), ("read.file", True)),
        (tool("mcp_fs__read_file_0a1b2c3d", about="Does read.file"), ("read.file", True)),
        (tool("mcp_a_very_long_name__rea_0a1b2c3d", about="Does read.file"), ("read.file", True)),
        (tool("file", about="A description that the program rewrote"), ("file", True)),
        (tool("upload_file", about="The program's own, perhaps"), ("file", False)),
        (tool("profile"), None),
    ],
)
def test_names_as_frameworks_spell_them(offered, expected):
    found = match(ToolList([offered]), (Listing("fs", "1", ToolList([tool("file"), tool("read.file")])),))
    assert [(each.sources[0].tool.name, each.certain) for each in found] == ([expected] if expected else [])


def test_a_listing_goes_with_an_export_and_lasts_as_long_as_its_calls(store, tmp_path):
    store.write(upgraded_server())
    export_traces(store, tmp_path / "last.jsonl", Filter(trace="last"))
    import_traces(copy := open_store(tmp_path / "copy.db"), tmp_path / "last.jsonl")
    assert copy.call("last").servers == store.call("last").servers != []

    assert store.prune(datetime.fromtimestamp(START // SECOND + 30, UTC)).spans == 2
    assert store.call("last").servers[0].version == "1.10"


def test_a_running_program_keeps_its_servers_listing_when_all_its_calls_are_pruned(store):
    store.write([*upgraded_server(), listing("b1", "fs", "1", "read")])
    assert store.prune("0s").spans == 4  # These are the three calls and the listing of the older version.

    store.write([under("a2 b1", [tool("find", "gh_")], at=100)])
    assert reasons(store.why("merge")) == {
        ("not_offered", "listed by `github` 1.10, and left out before the request"): 1
    }
    assert sorted(each.name for each in store.call("last").servers) == ["fs", "github"]


def test_an_upgrade_is_judged_by_use(holding):
    def schema(*states, **more):
        return {"type": "object", "properties": {"state": {"enum": list(states)}, "page": {"type": "integer"}}, **more}

    old = [tool("find", schema=schema("open", "all")), tool("old"), tool("unused"), tool("rare", schema=schema("a"))]
    new = [tool("find", schema=schema("open")), tool("rare", schema=schema("a", required=["page"]))]
    offered = [tool("find", "gh_", schema("open", "all")), tool("old", "gh_"), tool("unused", "other_", about="Other")]
    made = [("gh_find", {"state": state}) for state in ("open", "all", "invalid then")] + ["gh_old", "other_unused"]
    store = holding([refused := call(offered, made, at=0), call(offered, made[:1], at=60)])

    upgrade = store.upgrade(old, new)
    assert [(each.call, each.tool, each.faults) for each in upgrade.refused] == [
        (f"{refused.span_id:016x}", "find", ["$.state: 'all' is not one of ['open']"])
    ]
    assert (upgrade.removed_called, upgrade.unjudged, upgrade.tool_calls) == ({"old": 1}, [], 5)
    assert not store.upgrade(old, new, Filter(since="2026-01-01T00:00:30Z")).breaks_use
    with pytest.raises(NotFound, match="no use to judge by"):
        store.upgrade(old, new, Filter(user="nobody"))


def test_what_the_record_cannot_test_counts_against_an_upgrade(store):
    old, new = [tool("find")], [tool("find", schema={"type": "object", "required": ["id"]})]
    store.write([call(old, ["find"], attributes={names.OUTPUT_MESSAGES: json.dumps([])})])
    assert [(each.tool, each.calls) for each in store.upgrade(old, new).unjudged] == [("find", 1)]
    strict = [function("find", {"type": "object"}, description="Does find", strict=True)]
    assert "more than its arguments changed" in [each.reason for each in store.upgrade(old, strict).unjudged]


def test_another_servers_tool_of_the_same_name_is_no_use_of_this_one(store):
    theirs = tool("find", about="Finds files")
    servers = [listing("a", "github", "1", "find", "merge"), listing("b", "files", "1", theirs)]
    store.write([*servers, under("a b", [theirs, tool("merge")], ["find"])])
    assert store.upgrade([tool("find"), tool("merge")], [tool("merge")]).removed_called == {}
