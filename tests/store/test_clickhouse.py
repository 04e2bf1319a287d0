"""What is particular to ClickHouse, and that it answers as SQLite does."""

import socket

import msgspec
import pytest
from openai import BadRequestError, OpenAI

import raindrop
from raindrop.records import attributes as names
from raindrop_playground import Filter, Store, StoreError, Unavailable, open_store
from raindrop_playground.replay.source import Source
from raindrop_playground.store.clickhouse import ClickHouse
from raindrop_playground.store.clickhouse_sql import BRIEF_COLUMN
from support.data import ROOT
from support.provider import Call, Error
from support.stores import call, exchange, function, load_table, over_http

PASSWORD = "s3cret/word"
SCHEMA = {"type": "object", "properties": {"z": {"type": "integer"}, "a": {"description": 'é "<\\>"'}}}


def test_real_calls_give_equal_answers_on_both_engines(chdb, store, provider):
    tools = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("refund", "find")]
    provider.script(Call("refund", {"z": "x"}), "Done", Error(400, "no"))
    client = OpenAI(base_url=provider.url + "/v1")
    with raindrop.testing.capture() as calls, raindrop.begin(user_id="u", event="support", input="Hi"):
        request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "temperature": 0.5, "stop": ["x"]}
        client.chat.completions.create(**request, tools=tools)
        client.chat.completions.create(**request, tools=tools[1:])
        with pytest.raises(BadRequestError):
            client.chat.completions.create(**request)
    records = [msgspec.structs.replace(span, body=None) for span in calls.spans]
    store.write(records)

    def answers(store):
        each = [store.call(call.id) for call in store.calls().items]
        why, usage = store.why("refund"), store.tools()
        # ClickHouse knows what came of a tool call for one trace or call at a time, and gives None elsewhere.
        why.failed = None
        for judged in why.calls:
            judged.failed_tools = None
        for row in usage.tools:
            row.failed = row.unanswered = row.repeated = None
        return each, store.traces(), store.trace("last"), store.history(), why, usage

    with over_http(chdb, PASSWORD) as address:
        fleet = open_store(f"clickhouse://u:s3cret%2Fword@{address}/default?table={load_table(chdb, records)}")
        assert msgspec.to_builtins(answers(fleet)) == msgspec.to_builtins(answers(store))
    assert fleet.location == f"clickhouse://{address}/default"
    assert [each.tools for each in store.calls().items] == [[], ["find"], ["refund", "find"]]
    assert {row.name: row.invalid_arguments for row in store.tools().tools} == {"find": 0, "refund": 1}


def test_lists_from_other_writers_and_cut_lists(chdb):
    theirs = call(None, attributes={names.TOOLS: ['{"type":"function","name":"a"}']})
    cut = call(None, attributes={names.TOOLS: ['{"type":"func'], names.TOOLS_DIGEST: "d", names.TOOLS_CAPTURE: "exact"})
    fleet = Store(ClickHouse(chdb, load_table(chdb, [theirs, cut])))
    found = [(each.tools, each.capture, each.unknown) for each in fleet.calls().items]
    assert found == [(None, None, "truncated"), (["a"], "mirrored", None)]
    assert [fleet.why(tool).counts["unknown"] for tool in "ab"] == [1, 2]


def test_the_optional_column_in_the_manual_changes_no_answer(chdb):
    statement = f"ALTER TABLE otel_traces ADD COLUMN {BRIEF_COLUMN};"
    assert statement in (ROOT / "docs" / "scale.md").read_text()
    theirs = call(None, attributes={names.TOOLS: ['{"type":"function","name":"a"}']})
    invalid = call([function("a", {"required": ["b"]})], [("a", {"long": "x" * 2000})])
    table = load_table(chdb, [theirs, invalid, *exchange("Where is order 7?", "a", {"error": "no"})])

    def answers():
        fleet = Store(ClickHouse(chdb, table))
        return fleet.calls(Filter(search="order")), fleet.why("a"), fleet.tools(), fleet.history(), fleet.trace("last")

    before = answers()
    chdb.command(statement.replace("otel_traces", table).removesuffix(";"))
    assert answers() == before
    assert before[2].tools[0].invalid_arguments == 1


def test_a_page_reaches_past_the_latest_day(chdb):
    records = [call(at=day * 86_400) for day in (0, 5, 5, 9)]
    fleet = Store(ClickHouse(chdb, load_table(chdb, records)))
    first = fleet.calls(limit=2)
    found = [*first.items, *fleet.calls(limit=2, cursor=first.next).items]
    assert [int(each.id, 16) for each in found] == [record.span_id for record in reversed(records)]


@pytest.mark.parametrize("filter", [Filter(failed=True), Filter(invalid=True)])
def test_a_filter_that_is_not_available_says_so(chdb, filter):
    with pytest.raises(Unavailable, match="not available on ClickHouse"):
        Store(ClickHouse(chdb, load_table(chdb, [call()]))).calls(filter)


def test_it_is_read_only(chdb):
    fleet = Store(ClickHouse(chdb))
    for attempt in (lambda: fleet.write([call()]), lambda: fleet.prune("1d"), fleet.sink):
        with pytest.raises(StoreError, match="read-only"):
            attempt()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("clickhouse://u:s3cret-wrong@{server}", "the user or password is wrong"),
        ("clickhouse://u:s3cret%2Fword@{server}?table=absent", "no table absent"),
        ("clickhouse://u:s3cret%2Fword@{closed}", "unreachable"),
        ("clickhouse://u:s3cret/word@{server}", "percent-encoded"),
        ("clickhouse://{server}?password=s3cret", "only the options"),
        ("postgres://u:s3cret@{server}", "a file's path or clickhouse://"),
    ],
)
def test_an_error_is_one_line_without_the_password(chdb, url, cause):
    with over_http(chdb, PASSWORD) as server, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(StoreError, match=cause) as raised:
            open_store(url.format(server=server, closed=f"127.0.0.1:{unused.getsockname()[1]}")).calls()
    assert "s3cret" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_replay_gets_the_recorded_headers(holding):
    store = holding([call(attributes={names.REQUEST_HEADER + "anthropic-beta": ("one,two",)})])
    assert Source(store.record("last")).headers == {"anthropic-beta": ["one", "two"]}
