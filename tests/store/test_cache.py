"""`Store.cache`: what is blamed on tools, what is not, and what it cost."""

import json

import pytest
from msgspec.structs import replace

from raindrop.records import attributes as names
from raindrop_playground import BadQuery, Filter
from raindrop_playground.queries.cache.rules import rules_for
from raindrop_playground.store.engine import Origin
from support.stores import function, said, step

READ, WRITTEN = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_write.input_tokens"
MARKER = {"type": "ephemeral"}
REFUND, FIND, TRACK = (
    function(name, {"type": "object"}, description="x" * 3000) for name in ("refund", "find", "track")
)


def turn(number, tools, *, at=None, read=0, size=4000, marker=MARKER, spell=list, attributes=None, **fields):
    """The call for one turn of a conversation with Claude. It writes to the cache all that it does not read."""
    messages = [said(f"text {index}", ("user", "assistant")[index % 2]) for index in range(2 * number + 1)]
    declared = spell(
        [{"name": it.name, "description": it.description, "input_schema": it.input_schema} for it in tools]
    )
    usual = {
        names.PROVIDER: "anthropic",
        names.REQUEST_MODEL: "claude-sonnet-4-6",
        names.CONVERSATION: "c",
        names.INPUT_TOKENS: size,
        READ: read,
        WRITTEN: None if read is None else size - read if marker else 0,
    }
    fields = {"body": json.dumps({"tools": declared, "cache_control": marker}).encode(), **fields}
    at = number * 10 if at is None else at
    return step(messages, said("Yes", "assistant"), tools, at=at, attributes=usual | (attributes or {}), **fields)


def blamed(store, filter=None):
    return [(each.cause, each.tools) for each in store.cache(filter or Filter()).breaks]


def test_an_edit_is_reported_with_its_path_and_its_cost(holding):
    stamped = replace(FIND, description=FIND.description + " It is 12:01.")
    spans = [turn(0, [REFUND, FIND]), turn(1, [REFUND, stamped], size=4500)]
    report = holding(spans).cache()
    (found,) = report.breaks
    assert (found.previous, found.call) == tuple(f"{span.span_id:016x}" for span in spans)
    assert (found.cause, found.tools, found.paths) == ("edited", ["find"], ["find/description"])
    assert (found.evidence, found.tokens) == ("confirmed", 4000)
    assert found.cost_usd == report.cost_usd == pytest.approx(4000 * (3.75 - 0.30) / 1e6)
    assert "time" in report.causes[0].advice


def test_without_counts_a_list_that_is_already_cached_is_not_paid_for_again(holding):
    lists = [[REFUND, FIND, TRACK]] * 2 + [[FIND, REFUND, TRACK]] * 2
    usual = {names.PROVIDER: "openai", names.REQUEST_MODEL: "gpt-5-mini"}
    spans = [
        turn(
            0,
            tools,
            at=at * 10,
            read=None,
            size=2000,
            marker=None,
            attributes=usual | {names.CONVERSATION: "ab"[at % 2]},
        )
        for at, tools in enumerate(lists)
    ]
    assert [each.call for each in holding(spans).cache().breaks] == [f"{spans[2].span_id:016x}"]


def test_causes_and_breaks_come_costliest_first(holding):
    lists = [[REFUND, FIND], [REFUND, FIND, TRACK], [FIND, TRACK, REFUND], [REFUND, FIND, TRACK]]
    store = holding([turn(number, tools, size=4000 + 1000 * number) for number, tools in enumerate(lists)])
    report = store.cache(limit=1)
    assert [(it.cause, it.count, it.tokens) for it in report.causes] == [("reordered", 2, 11_000), ("added", 1, 4000)]
    assert (report.total, report.tokens, [each.tokens for each in report.breaks]) == (3, 15_000, [6000])
    with pytest.raises(BadQuery, match="negative"):
        store.cache(limit=-1)


def test_a_swap_names_its_other_cause(holding):
    (found,) = holding([turn(0, [REFUND, FIND]), turn(1, [REFUND, TRACK])]).cache().breaks
    assert (found.cause, found.tools, found.also) == ("added", ["track"], ["removed"])


def test_key_order_that_only_the_body_shows(store):
    def name_last(tools):
        return [tools[0], dict(reversed(tools[1].items()))]

    store.write([turn(0, [REFUND, FIND]), turn(1, [REFUND, FIND], spell=name_last)])
    assert blamed(store) == [("key_order", ["find"])]


def test_a_marker_that_moves_and_other_spacing_are_no_change(store):
    def marked(tools):
        return [tools[0] | {"cache_control": MARKER}, tools[1]]

    spaced = turn(2, [REFUND, FIND])
    spaced.body = json.dumps(json.loads(spaced.body), indent=2).encode()
    store.write([turn(0, [REFUND, FIND]), turn(1, [REFUND, FIND], spell=marked), spaced])
    assert blamed(store) == []


def test_a_tool_added_within_the_messages_is_no_change(store):
    first = turn(0, [REFUND, FIND], read=None)
    store.write([first, turn(1, [REFUND, FIND, TRACK], read=None, body=first.body)])
    assert blamed(store) == []


def test_without_cache_counts_a_miss_is_likely(store):
    store.write([turn(0, [REFUND, FIND], read=None), turn(1, [FIND, REFUND], read=None)])
    assert [(each.evidence, each.tokens) for each in store.cache().breaks] == [("likely", 4000)]


CHANGED = [REFUND, FIND, TRACK]
NOT_BLAMED = {
    "the cache held": lambda: turn(1, CHANGED, read=4000, size=5000),
    "the cache had expired": lambda: turn(1, CHANGED, at=301),
    "another conversation": lambda: turn(1, CHANGED, attributes={names.CONVERSATION: "d"}),
    "another agent": lambda: turn(1, CHANGED, attributes={names.AGENT_NAME: "other"}),
    "another model": lambda: turn(1, CHANGED, attributes={names.REQUEST_MODEL: "claude-opus-4-8"}),
    "no caching asked for": lambda: turn(1, CHANGED, marker=None),
    "below the minimum": lambda: turn(1, [REFUND], size=900, attributes={WRITTEN: 0}),
    "a deferred tool": lambda: turn(1, [REFUND, FIND, replace(TRACK, defer_loading=True)], body=None),
    "an override": lambda: turn(1, CHANGED, attributes={names.TOOLS_CAPTURE: "override"}, body=None),
    "a replay": lambda: turn(1, CHANGED, attributes={names.REPLAY_OF: ""}),
    "a refused request": lambda: turn(1, CHANGED, read=None, error="400", attributes={names.INPUT_TOKENS: None}),
    "sent at the same time": lambda: turn(0, CHANGED),
}


@pytest.mark.parametrize("case", NOT_BLAMED)
def test_what_is_not_blamed_on_tools(holding, case):
    assert blamed(holding([turn(0, [REFUND, FIND]), NOT_BLAMED[case]()])) == []


def test_a_marker_for_an_hour_lasts_an_hour_and_costs_more(store):
    marker = MARKER | {"ttl": "1h"}
    store.write([turn(0, [REFUND, FIND], marker=marker), turn(1, CHANGED, at=3000, marker=marker)])
    assert [each.cost_usd for each in store.cache().breaks] == [pytest.approx(4000 * (6 - 0.30) / 1e6)]


@pytest.mark.parametrize(
    ("provider", "model", "expected"),
    [("anthropic", "claude-sonnet-4-6", [("choice", ["find"])]), ("openai", "gpt-5", [])],
)
def test_a_choice_breaks_claudes_cache_and_not_openais(holding, provider, model, expected):
    whose = {names.PROVIDER: provider, names.REQUEST_MODEL: model}
    choices = [None, {"type": "auto"}, {"type": "tool", "toolName": "find"}]
    spans = [turn(n, [REFUND, FIND], read=1500, choice=it, attributes=whose) for n, it in enumerate(choices)]
    assert blamed(holding(spans)) == expected


def test_conversations_without_an_id_are_told_apart_by_their_messages(holding):
    def unnamed(number, opening, tools, at, read):
        span = turn(number, tools, at=at, read=read, attributes={names.CONVERSATION: None})
        span.attributes[names.INPUT_MESSAGES] = span.attributes[names.INPUT_MESSAGES].replace("text 0", opening)
        return span

    spans = [
        unnamed(0, "a", [REFUND, FIND], 0, 0),
        unnamed(0, "b", CHANGED, 10, 2000),
        unnamed(1, "a", [REFUND, FIND], 20, 4000),
        unnamed(1, "b", [FIND, TRACK, REFUND], 30, 0),
    ]
    assert [(it.previous, it.cause) for it in holding(spans).cache().breaks] == [
        (f"{spans[1].span_id:016x}", "reordered")
    ]


def test_the_previous_call_need_not_pass_the_filter(holding):
    old, new = ({"service.version": version} for version in "12")
    store = holding([turn(0, [REFUND, FIND], resource=old), turn(1, CHANGED, resource=new)])
    for filter in (Filter(release="2"), Filter(since="2026-01-01T00:00:05Z"), Filter(tool="track")):
        assert blamed(store, filter) == [("added", ["track"])]
    for filter in (Filter(release="1"), Filter(until="2026-01-01T00:00:05Z"), Filter(since="2026-01-01T00:01Z")):
        assert blamed(store, filter) == []


def test_a_break_of_an_unknown_model_has_no_cost(holding):
    unknown = {names.REQUEST_MODEL: "house-blend"}
    report = holding([turn(0, [REFUND, FIND], attributes=unknown), turn(1, CHANGED, attributes=unknown)]).cache()
    assert (report.total, report.cost_usd, report.unpriced_calls) == (1, None, 1)


@pytest.mark.parametrize(
    ("provider", "model", "starts", "least_tokens"),
    [
        ("anthropic", "claude-opus-5-5", "marked", 512),
        ("anthropic", "claude-sonnet-5", "marked", 1024),
        ("anthropic", "claude-sonnet-5-20260601", "marked", 1024),
        ("anthropic", "claude-opus-4-8", "marked", 1024),
        ("gcp.vertex_ai", "claude-opus-4-7@20260416", "marked", 2048),
        ("aws.bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0", "marked", 4096),
        ("aws.bedrock", "us.amazon.nova-pro-v1:0", "marked", 1000),
        ("openrouter", "anthropic/claude-opus-4.6", "marked", 4096),
        ("azure.ai.openai", "my-deployment", "always", 1024),
        ("openai", "gpt-4o-mini", "always", 1024),
        ("openai", "gpt-4-turbo", "unknown", 0),
        ("gcp.gemini", "gemini-2.5-flash", "always", 2048),
        ("gcp.gemini", "gemini-3-pro-preview", "always", 4096),
        ("mistral_ai", "mistral-large-latest", "keyed", 64),
        ("ollama", "qwen3", "unknown", 0),
    ],
)
def test_each_models_rules(provider, model, starts, least_tokens):
    rules = rules_for(Origin("traffic", None, None, None, None, None, provider, model, None))
    assert (rules.starts, rules.least_tokens) == (starts, least_tokens)
