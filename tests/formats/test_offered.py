"""The tools that a model has, where they are not simply the body's `tools`."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from raindrop.formats import format_for
from raindrop.formats.memory import ENTRY_BYTES, Memory, remembered
from support.wire import offered, read, sse

CHAT, RESPONSES, MESSAGES = "/chat/completions", "/responses", "/v1/messages"
CONVERSE, GEMINI, INTERACTIONS = "/model/m/converse", "/models/m:generateContent", "/v1beta/interactions"
SCHEMA = {"type": "object", "properties": {"authorization": {"type": "string"}, "headers": {"type": "object"}}}
HELLO = [{"role": "user", "content": "hi"}]
SECRET = "hunter2"


def flat(name, **more):
    return {"type": "function", "name": name, "description": "DECLARED", "parameters": SCHEMA, **more}


def chat(name):
    return {"type": "function", "function": {"name": name, "parameters": SCHEMA}}


def claude(name, **more):
    return {"name": name, "description": "DECLARED", "input_schema": SCHEMA, **more}


def spec(name):
    return {"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}}


def change(kind, **tool):
    return {"type": f"tool_{kind}", "tool": tool}


def system(*blocks):
    return {"role": "system", "content": list(blocks)}


def update(**tools):
    return {"type": "configuration_update", "tools": tools}


def fresh():
    return uuid.uuid4().hex


def thread(previous=None, **fields):
    held = {"type": "continue", "previous_message_id": previous} if previous else {"type": "create"}
    return {"messages": HELLO, "thread": held, **fields}


def test_a_thread_carries_its_tools_and_their_changes():
    one, two = fresh(), fresh()
    first, _ = read(MESSAGES, thread(tools=[claude("a"), claude("b")]), {"id": one})
    changes = system(change("removal", name="a"), change("addition", definition=claude("c")))
    second, _ = read(MESSAGES, thread(one, messages=[changes]), {"id": two})
    third = read(MESSAGES, thread(two, messages=[system(change("addition", name="a"))]))
    branch = read(MESSAGES, thread(one))
    assert [offered(each) for each in (first, second, third)] == [["a", "b"], ["b", "c"], ["a", "b", "c"]]
    assert (first.carried, second.carried, branch.tools) == (False, True, first.tools)
    assert "DECLARED" not in str(second.messages)


def test_a_thread_that_was_not_seen_stays_unknown():
    later = fresh()
    request, _ = read(MESSAGES, thread(fresh()), {"id": later})
    assert offered(request) == offered(read(MESSAGES, thread(later))) == "anthropic.thread"


def test_a_thread_without_tools_has_none():
    read(MESSAGES, thread(), {"id": (one := fresh())})
    assert offered(read(MESSAGES, thread(one))) == []


def test_a_turn_may_start_before_the_previous_stream_is_closed():
    anthropic, one = format_for(MESSAGES), fresh()
    first, second = read(MESSAGES, thread(tools=[claude("a")])), read(MESSAGES, thread(one))
    anthropic.read_response(first, sse({"type": "message_start", "message": {"id": one}}))
    anthropic.read_response(second, b"{}")
    assert offered(second) == ["a"]


def test_a_compaction_restates_the_changes():
    compaction = {"type": "compaction", "content": "s", "tool_changes": [change("addition", definition=claude("c"))]}
    messages = [system(change("removal", name="a")), {"role": "assistant", "content": [compaction]}]
    request = read(MESSAGES, {"tools": [claude("a")], "messages": messages})
    assert offered(request) == ["a", "c"]
    assert "DECLARED" not in str(request.messages)


def test_an_mcp_server_is_one_entry():
    servers = [{"type": "url", "name": name, "url": "https://example.org"} for name in ("x", "y")]
    body = {"messages": HELLO, "mcp_servers": servers, "tools": [{"type": "mcp_toolset", "mcp_server_name": "x"}]}
    assert offered(read(MESSAGES, body)) == ["mcp_toolset", "y"]
    body["messages"] = [system(change("removal", server_name="x", name="one"))]
    assert offered(read(MESSAGES, body)) == ["mcp_toolset", "y"]
    body["messages"] = [system(change("removal", server_name="x"))]
    assert offered(read(MESSAGES, body)) == ["y"]


GROUP = {"type": "namespace", "name": "n", "description": "", "tools": [flat("a"), flat("m")]}
FIRST = {"type": "function", "name": "a"}


@pytest.mark.parametrize(
    ("items", "names"),
    [
        ([{"type": "additional_tools", "tools": [flat("b")]}], ["a", "web_search", "a", "m", "b"]),
        ([{"type": "tool_search_output", "tools": [flat("a"), flat("b")]}], ["a", "web_search", "a", "m", "b"]),
        ([update(remove=[FIRST, {"type": "web_search"}])], ["a", "m"]),
        (
            [update(remove=[{"type": "namespace", "name": "n"}], add=[{"definition": flat("b")}])],
            ["a", "web_search", "b"],
        ),
        ([update(replace=[])], []),
        ([update(replace=[{"definition": flat("b")}]), update(add=[{"reference": FIRST}])], ["a", "b"]),
        ([{"type": "configuration_update", "reasoning": {}}], ["a", "web_search", "a", "m"]),
        ([update(add=[{"surprise": 1}])], "request.unreadable"),
    ],
)
def test_responses_items_change_the_list(items, names):
    request = read(RESPONSES, {"input": items, "tools": [flat("a"), {"type": "web_search"}, GROUP]})
    assert offered(request) == names
    assert "DECLARED" not in str(request.messages)


def test_responses_carry_changes_but_not_the_earlier_list():
    one, added = fresh(), {"type": "additional_tools", "tools": [flat("b")]}
    found = {"type": "tool_search_output", "tools": [flat("c")]}
    _, response = read(RESPONSES, {"input": [added], "tools": [flat("a")]}, {"id": one, "output": [found]})
    request = read(RESPONSES, {"input": "hi", "previous_response_id": one, "tools": [flat("z")]})
    assert (offered(request), request.carried, request.source) == (["z", "b", "c"], True, None)
    assert "DECLARED" not in str(response.messages)


def test_responses_history_that_was_not_seen_names_its_source():
    later, body = fresh(), {"input": "hi", "tools": [flat("a")]}
    unseen, _ = read(RESPONSES, {**body, "previous_response_id": fresh()}, {"id": later})
    after = read(RESPONSES, {**body, "previous_response_id": later})
    referring = read(RESPONSES, {**body, "input": [{"type": "item_reference", "id": "at_1"}]})
    for request in (unseen, after, referring):
        assert (offered(request), request.source) == (["a"], "openai.request.tools")
    assert read(RESPONSES, {**body, "input": [{"id": "msg_1"}]}).source is None


def test_a_conversation_carries_changes():
    name, added = fresh(), {"type": "additional_tools", "tools": [flat("b")]}
    read(RESPONSES, {"input": [added], "conversation": name}, {"id": fresh()})
    request = read(RESPONSES, {"input": "hi", "conversation": {"id": name}})
    assert (offered(request), request.source) == (["b"], "openai.request.tools")


def test_the_echo_is_used_for_a_stored_prompt_only():
    echo = {"id": fresh(), "output": [], "tools": [flat("echoed"), MCP]}
    request, response = read(RESPONSES, {"prompt": {"id": "p"}}, echo)
    assert (offered(request), offered(response)) == ("openai.stored_prompt", ["echoed", "mcp"])
    assert response.source == "openai.response.tools"
    assert SECRET not in str(response.tools.documents)
    assert read(RESPONSES, {"prompt": {"id": "p"}}, {"error": {"message": "no"}})[1].tools is None
    assert read(RESPONSES, {"input": "hi"}, echo)[1].tools is None


def test_interactions_carry_changes():
    one, step = fresh(), {"type": "system_input", "added_tools": [flat("b")], "removed_tools": [flat("a")]}
    first, _ = read(INTERACTIONS, {"input": [step], "tools": [flat("a")]}, {"id": one})
    second = read(INTERACTIONS, {"input": "hi", "previous_interaction_id": one, "tools": [flat("a"), flat("z")]})
    unseen = read(INTERACTIONS, {"input": "hi", "previous_interaction_id": fresh()})
    assert (offered(first), offered(second), unseen.source) == (["b"], ["z", "b"], "gemini.request.tools")
    assert "DECLARED" not in str(first.messages)


REMOVAL = system({"toolRemoval": {"tool": {"name": "a"}}})
BASH = {"type": "bash_20250124", "name": "bash"}


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        (CHAT, {"messages": HELLO}, []),
        (CHAT, {"messages": HELLO, "tools": None}, []),
        (CHAT, {"messages": HELLO, "functions": [{"name": "f"}]}, ["f"]),
        (CHAT, {"messages": HELLO, "tools": [chat("a")], "web_search_options": {}}, ["a", "web_search_options"]),
        (CHAT, {"messages": [5], "tools": [chat("a")]}, ["a"]),
        (MESSAGES, {"messages": [{"content": [5, {}]}], "tools": [claude("a")]}, ["a"]),
        (CHAT, {"messages": HELLO, "tools": "a"}, "request.unreadable"),
        (CHAT, {"messages": HELLO, "tools": [None]}, "request.unreadable"),
        *((CHAT, body, "request.unreadable") for body in (b"", b"[]", b"null", b"{}", b'{"messages":[', b"[" * 10**5)),
        (CONVERSE, {"messages": [REMOVAL], "toolConfig": {"tools": [spec("a"), spec("b"), {"cachePoint": {}}]}}, ["b"]),
        (CONVERSE, {"messages": HELLO, "additionalModelRequestFields": {"tools": [BASH]}}, ["bash"]),
        (CONVERSE, {"messages": HELLO, "toolConfig": "x"}, "request.unreadable"),
        ("/model/arn%3Aaws%3Abedrock%3Ar%3A1%3Aprompt%2FP/converse", {"messages": HELLO}, "bedrock.managed_prompt"),
        ("/model/openai.gpt-oss/invoke", {"messages": HELLO, "tools": [chat("a")]}, ["a"]),
        ("/model/cohere.command-r/invoke", {"message": "hi", "tools": [{"name": "a"}]}, ["a"]),
        ("/model/new/invoke", {"messages": HELLO, "available_tools": [1]}, "bedrock.unknown_body"),
        ("/model/new/invoke", {"prompt": "hi"}, "bedrock.unknown_body"),
        (GEMINI, {"contents": [], "cached_content": "c"}, "gemini.cached_content"),
        (GEMINI, {"contents": [], "tools": {"googleSearch": {}}}, ["google_search"]),
        (INTERACTIONS, {"input": "hi", "cached_content": "c"}, "gemini.cached_content"),
        (INTERACTIONS, {"input": "hi", "agent": "a"}, "gemini.agent"),
        ("/v1/chat", {"message": "hi", "connectors": [{"id": "web-search"}]}, ["web-search"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_list_or_why_it_is_unknown(path, body, expected):
    assert offered(read(path, body)) == expected


def deferred(request):
    return [tool.name for tool in request.tools.tools if tool.defer_loading]


REFERENCE = [{"type": "tool_reference", "tool_name": "a"}]
SEARCHED = {"type": "tool_search_tool_result", "tool_use_id": "1", "content": {"tool_references": REFERENCE}}


@pytest.mark.parametrize(
    "block", [change("addition", name="a"), SEARCHED, {"type": "tool_result", "tool_use_id": "1", "content": REFERENCE}]
)
def test_an_anthropic_tool_that_was_loaded_is_no_longer_deferred(block):
    tools = [claude(name, defer_loading=True) for name in "ab"]
    request = read(MESSAGES, {"messages": [system(block)], "tools": tools})
    assert (offered(request), deferred(request)) == (["a", "b"], ["b"])


def test_a_thread_remembers_what_the_servers_search_loaded():
    one, tools = fresh(), [claude(name, defer_loading=True) for name in "ab"]
    first, _ = read(MESSAGES, thread(tools=tools), {"id": one, "content": [SEARCHED]})
    assert (deferred(first), deferred(read(MESSAGES, thread(one)))) == (["a", "b"], ["b"])


def test_a_responses_tool_that_a_search_loaded_is_no_longer_deferred():
    a, b, c, new = (flat(name, defer_loading=True) for name in ("a", "b", "c", "new"))
    found = {"type": "tool_search_output", "tools": [a, {"type": "namespace", "name": "b", "tools": [b]}, new]}
    request = read(RESPONSES, {"input": [found], "tools": [a, b, c]})
    assert (offered(request), deferred(request)) == (["a", "b", "c", "new"], ["c"])


def test_deferral_is_kept():
    request = read(MESSAGES, {"messages": HELLO, "tools": [claude("a", defer_loading=True)]})
    assert request.tools.tools[0].defer_loading is True


MCP = {"type": "mcp", "server_label": "s", "authorization": SECRET, "headers": {"k": SECRET}}
SERVER = {"type": "url", "name": "s", "url": f"https://example.org/?key={SECRET}", "authorization_token": SECRET}
GOOGLE_MCP = {"type": "mcp_server", "name": "s", "headers": {"k": SECRET}}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (RESPONSES, {"input": "hi", "tools": [MCP, flat("a")]}),
        (RESPONSES, {"input": [{"type": "additional_tools", "tools": [MCP]}]}),
        (RESPONSES, {"input": [{"type": "tool_search_output", "tools": [MCP]}]}),
        (RESPONSES, {"input": [update(add=[{"definition": MCP}])]}),
        (MESSAGES, {"messages": HELLO, "mcp_servers": [SERVER]}),
        ("/model/m/invoke", {"messages": HELLO, "anthropic_version": "1", "mcp_servers": [SERVER]}),
        (CONVERSE, {"messages": HELLO, "additionalModelRequestFields": {"mcp_servers": [SERVER]}}),
        (CHAT, {"messages": HELLO, "api_key": SECRET}),
        (CHAT, {"messages": HELLO, "data_sources": [{"parameters": {"authentication": {"key": SECRET}}}]}),
        (GEMINI, {"contents": [], "tools": [{"exaAiSearch": {"api_key": SECRET}}]}),
        (INTERACTIONS, {"input": [{"type": "system_input", "added_tools": [GOOGLE_MCP]}]}),
        ("/v1/chat", {"message": "hi", "connectors": [{"id": "c", "user_access_token": SECRET}]}),
    ],
)
def test_credentials_are_recorded_nowhere(path, body):
    wire = json.dumps(body).encode()
    for _ in ("read", "remembered"):
        request = read(path, wire)
        redacted = format_for(path).redact(request, wire)
        assert SECRET not in str((request.tools.documents, request.messages, request.parameters, redacted))
        assert json.loads(redacted).keys() == body.keys()
        assert read(path, redacted).tools == request.tools


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"messages": HELLO, "tools": [chat("a")]}),
        (CONVERSE, {"messages": HELLO, "toolConfig": {"tools": [spec("a")]}}),
        (
            "/v1/chat",
            {"message": "hi", "tools": [{"name": "a", "parameter_definitions": {"headers": {"type": "str"}}}]},
        ),
    ],
)
def test_parameters_named_like_credentials_are_left_alone(path, body):
    wire = json.dumps(body).encode()
    assert format_for(path).redact(read(path, wire), wire) is wire


def test_a_body_that_cannot_be_read_is_not_kept():
    wire = json.dumps({"tools": [MCP]}).encode()[:-1]
    assert format_for(RESPONSES).redact(read(RESPONSES, wire), wire) == b""


def test_a_list_is_known_by_its_content():
    tools = [chat(fresh())]
    first, second = (read(CHAT, {"messages": [{"role": "user", "content": text}], "tools": tools}) for text in "ab")
    assert first.tools is second.tools
    assert second.messages == [{"role": "user", "parts": [{"type": "text", "content": "b"}]}]
    assert offered(read(CHAT, {"messages": HELLO, "tools": [*tools, chat("b")]})) == [*offered(first), "b"]
    assert offered(read(CHAT, {"metadata": {"tools": tools}, "messages": HELLO})) == []
    assert offered(read(CHAT, {"metadata": {"tools": tools}, "messages": HELLO, "tools": [chat("b")]})) == ["b"]
    twice = json.dumps({"messages": HELLO, "tools": tools, "again": [chat("b")]}).replace("again", "tools")
    assert offered(read(CHAT, twice.encode())) == ["b"]


def test_lone_surrogates_and_nan_lose_nothing():
    body = {"input": "\ud83e", "temperature": float("nan"), "tools": [flat("a", description="a\ud83e")]}
    for _ in ("read", "remembered"):
        request = read(RESPONSES, body)
        assert json.loads(request.tools.documents[0].encode())["description"] == "a\ud83e"
        assert (len(request.messages), request.parameters) == (1, {})


def test_memory_is_bounded_in_bytes_and_weighs_shared_values_once():
    limit = 30_000 + 50 * ENTRY_BYTES
    memory, shared = Memory(limit), object()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: memory.put(str(number), number, 30_000, shared=shared), range(2000)))
    assert sum(memory.get(str(number)) is not None for number in range(2000)) == 50
    memory.put("other", 1, 30_000)
    memory.put("huge", 1, limit)
    assert [key for key in ("other", "huge", *map(str, range(2000))) if memory.get(key)] == ["other"]


def test_a_remembered_function_forgets_what_was_used_longest_ago():
    computed = []

    @remembered(25_000, lambda result, letter: len(result))
    def repeat(letter):
        computed.append(letter)
        return letter * 10_000

    assert [repeat(letter)[0] for letter in "abacab"] == list("abacab")
    assert computed == list("abcb")
