"""The model has tools that the body's `tools` does not list. A false `[]` here is the worst fault there is."""

import anthropic
import openai
import pytest

import raindrop
from raindrop import testing
from support import bedrock
from support.contract import only
from support.provider import Call, Error, Reply
from support.sdks import HELLO, anthropic_tool, bedrock_tool, function

ASK = {"model": "m", "max_tokens": 64, "messages": HELLO}
STEPS = [Call("lookup", {"order": 7}), Call("refund", {"order": 7}), "Refunded"]


def lookup(order: int) -> str:
    """Look an order up."""
    return "delivered"


def refund(order: int) -> str:
    """Pay an order back."""
    return "done"


def told(calls):
    return [(call.tool_names, call.attributes.get("raindrop.tools.capture"), call.source) for call in calls]


def declared(name, **fields):
    return {"type": "function", **function(name), **fields}


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(base_url=provider.url) as client:
        yield client


@pytest.fixture
def respond(provider):
    with openai.OpenAI(base_url=provider.url) as client:
        yield lambda input="Hello", **fields: client.responses.create(model="m", input=input, **fields)


@pytest.fixture
def tools():
    return [anthropic.beta_tool(lookup), anthropic.beta_tool(refund)]


def assert_carried(calls, provider):
    assert ["tools" in request.json for request in provider.requests] == [True, False, False]
    assert told(calls) == [(["lookup", "refund"], capture, None) for capture in ("exact", "carried", "carried")]
    assert [call.called for call in calls] == [["lookup"], ["refund"], []]
    assert len({call.attributes["ai.prompt.tools"] for call in calls}) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_the_tool_runner_carries_its_list_forward(claude, tools, provider, raindrop_calls, stream):
    provider.script(*STEPS)
    claude.beta.messages.tool_runner(**ASK, tools=tools, stream=stream).until_done()
    assert_carried(raindrop_calls, provider)


@pytest.mark.parametrize("stream", [False, True])
async def test_the_async_tool_runner_carries_its_list_forward(provider, raindrop_calls, stream):
    async def act(order: int) -> str:
        return "done"

    provider.script(*STEPS)
    tools = [anthropic.beta_async_tool(act, name=name, description=name) for name in ("lookup", "refund")]
    async with anthropic.AsyncAnthropic(base_url=provider.url) as client:
        await client.beta.messages.tool_runner(**ASK, tools=tools, stream=stream).until_done()
    assert_carried(raindrop_calls, provider)


def test_a_retried_turn_is_carried_too(claude, tools, provider, raindrop_calls):
    provider.script(STEPS[0], Error(503), *STEPS[1:])
    claude.beta.messages.tool_runner(**ASK, tools=tools).until_done()
    del provider.requests[1]
    assert_carried(raindrop_calls, provider)


def test_a_runner_without_a_thread_is_exact_on_every_turn(claude, tools, provider, raindrop_calls):
    provider.script(*STEPS)
    claude.beta.messages.tool_runner(**ASK, tools=tools, thread=False).until_done()
    assert told(raindrop_calls) == [(["lookup", "refund"], "exact", None)] * 3


@pytest.mark.parametrize("options", [{}, {"thread": False}])
def test_tools_added_and_removed_mid_run_are_folded_in(claude, tools, provider, raindrop_calls, options):
    provider.script(STEPS[0], STEPS[1], STEPS[1], "Refunded")
    runner = claude.beta.messages.tool_runner(**ASK, tools=tools[:1], **options)
    for turn, _ in enumerate(runner):
        if turn == 0:
            runner.add_tools(tools[1])
        elif turn == 1:
            runner.remove_tools("lookup")
    assert [call.tool_names for call in raindrop_calls] == [["lookup"], ["lookup", "refund"], ["refund"], ["refund"]]


def test_interleaved_runners_keep_their_own_lists(claude, tools, provider, raindrop_calls):
    provider.script(*STEPS[:2])
    runners = [claude.beta.messages.tool_runner(**ASK, tools=[tool]) for tool in tools]
    list(zip(*runners, strict=True))
    assert [call.tool_names for call in raindrop_calls] == [["lookup"], ["refund"]] * 2


def test_a_thread_whose_start_was_not_seen_is_unknown(claude, tools, provider):
    provider.script(*STEPS)
    runner = claude.beta.messages.tool_runner(**ASK, tools=tools)
    next(runner)
    with testing.capture() as calls:
        runner.until_done()
    assert [(call.tools, call.attributes["raindrop.tools.unknown"]) for call in calls] == [
        (None, "anthropic.thread")
    ] * 2


def test_an_override_is_never_carried_forward(claude, tools, provider, raindrop_calls):
    provider.script(*STEPS)
    runner = claude.beta.messages.tool_runner(**ASK, tools=tools)
    with raindrop.prompt_tools([]):
        next(runner)
    runner.until_done()
    assert [call.tool_names for call in raindrop_calls] == [[], ["lookup", "refund"], ["lookup", "refund"]]


def test_anthropic_server_deferred_and_remote_tools(claude, raindrop_calls):
    tools = [
        anthropic_tool("later") | {"defer_loading": True, "cache_control": {"type": "ephemeral"}},
        {"type": "web_search_20250305", "name": "web_search", "max_uses": 3},
    ]
    servers = [{"type": "url", "name": "shop", "url": "https://shop.test/mcp"}]
    claude.beta.messages.create(**ASK, tools=tools, mcp_servers=servers)
    later, search, shop = only(raindrop_calls).attributes["ai.prompt.tools"]
    assert '"deferLoading":true' in later and "cache_control" not in later
    assert '"id":"web_search_20250305","name":"web_search","args":{"max_uses":3}' in search
    assert '"type":"provider-defined"' in shop and '"name":"shop"' in shop


def test_responses_input_items_change_the_list_and_hidden_ones_are_carried(respond, raindrop_calls):
    added = {"type": "additional_tools", "role": "developer", "tools": [declared("refund")]}
    first = respond([*HELLO, added], tools=[declared("lookup")])
    second = respond(tools=[declared("lookup")], previous_response_id=first.id)
    removal = {"type": "configuration_update", "tools": {"remove": [{"type": "function", "name": "lookup"}]}}
    respond([removal], tools=[declared("lookup")], previous_response_id=second.id)
    assert told(raindrop_calls) == [
        (["lookup", "refund"], "exact", None),
        (["lookup", "refund"], "carried", None),
        (["refund"], "carried", None),
    ]


@pytest.mark.parametrize(
    "history",
    [
        {"previous_response_id": "resp_unseen"},
        {"conversation": "conv_unseen"},
        {"input": [{"type": "item_reference", "id": "at_unseen"}]},
    ],
)
def test_responses_history_that_was_not_seen_marks_the_source(respond, raindrop_calls, history):
    respond(tools=[declared("lookup")], **history)
    assert told(raindrop_calls) == [(["lookup"], "catalog", "openai.request.tools")]


def test_a_conversations_turn_that_ends_late_has_the_tools_of_its_own_time(respond, raindrop_calls):
    def turn(*names, **options):
        added = {"type": "additional_tools", "role": "developer", "tools": list(map(declared, names))}
        return respond(input=[added], conversation="conv_late", **options)

    turn("first")
    stream = turn("second", stream=True)
    turn("third")
    list(stream)
    turn()
    _, _, late, last = raindrop_calls
    assert (late.tool_names, last.tool_names) == (["first", "second"], ["first", "second", "third"])


def test_the_responses_echo_is_used_for_a_stored_prompt_alone(respond, provider, raindrop_calls):
    echo = Reply(extra={"tools": [declared("echoed")]})
    provider.script(echo, echo, echo, Error(400))
    respond(tools=[declared("lookup")])
    respond(prompt={"id": "pmpt_1"})
    list(respond(prompt={"id": "pmpt_1"}, stream=True))
    with pytest.raises(openai.BadRequestError):
        respond(prompt={"id": "pmpt_1"})
    stored = (["echoed"], "catalog", "openai.response.tools")
    assert told(raindrop_calls) == [(["lookup"], "exact", None), stored, stored, (None, None, None)]


def test_namespaces_and_deferral_are_kept(respond, raindrop_calls):
    members = [declared("refund", defer_loading=True)]
    respond(tools=[{"type": "namespace", "name": "billing", "description": "Money", "tools": members}])
    tool = only(only(raindrop_calls).tools)
    assert (tool.name, tool.namespace, tool.defer_loading) == ("refund", "billing", True)


def test_chat_web_search_options_is_a_tool(provider, raindrop_calls):
    openai.OpenAI(base_url=provider.url).chat.completions.create(model="m", messages=HELLO, web_search_options={})
    assert only(raindrop_calls).tool_names == ["web_search_options"]


def test_bedrock_markers_changes_native_fields_and_managed_prompts(provider, raindrop_calls):
    converse = bedrock.client(provider.url).converse
    tools = [bedrock_tool("lookup"), {"cachePoint": {"type": "default"}}, bedrock_tool("refund")]
    converse(modelId="m", toolConfig={"tools": tools})
    removal = {"role": "system", "content": [{"toolRemoval": {"tool": {"name": "refund"}}}]}
    converse(modelId="m", toolConfig={"tools": tools}, messages=[removal])
    native = {"tools": [{"type": "bash_20250124", "name": "bash"}]}
    converse(modelId="m", messages=[{"role": "user", "content": []}], additionalModelRequestFields=native)
    converse(modelId="arn:aws:bedrock:us-east-1:000000000000:prompt/PROMPT1234:1")
    assert [call.tool_names for call in raindrop_calls] == [["lookup", "refund"], ["lookup"], ["bash"], None]
    assert raindrop_calls[3].attributes["raindrop.tools.unknown"] == "bedrock.managed_prompt"


@pytest.mark.parametrize("path", ["mcp/s/abc123/sse", "opensesame/mcp", "v1/mcp;key=abc123"])
def test_a_short_secret_in_a_servers_path_is_never_recorded(respond, provider, raindrop_calls, path):
    respond(tools=[{"type": "mcp", "server_label": "shop", "server_url": f"https://shop.test/{path}"}])
    assert path in provider.last.body.decode()
    (call,) = raindrop_calls
    recorded = repr(call.attributes) + call.record.body.decode()
    assert "https://shop.test/" in recorded and "abc123" not in recorded and "opensesame" not in recorded


def test_a_deferred_tool_that_the_server_loads_is_called_on_that_call(claude, provider, tmp_path):
    from raindrop_playground import open_store

    tools = [anthropic_tool("later") | {"defer_loading": True}, {"type": "tool_search_tool_bm25", "name": "search"}]
    provider.script(Call("later"), "No need")
    client = raindrop.Raindrop(store=tmp_path / "traces.db")
    for _ in range(2):
        claude.messages.create(**ASK, tools=tools)
    client.flush()
    assert sorted(each.verdict for each in open_store(tmp_path / "traces.db").why("later").calls) == [
        "barred",
        "called",
    ]
