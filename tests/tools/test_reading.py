import copy
import json
import re
import subprocess
import sys
import tracemalloc
from types import MappingProxyType

import pytest

from raindrop.tools import ChoiceMode, Tool, ToolChoice, ToolError, parse, parse_choice
from raindrop.tools.dialects import dialect

S = {"type": "object", "properties": {"z": {"type": "string"}, "api_key": {"type": "string"}}, "required": ["z"]}
F = {"name": "f", "description": "d"}
DOCUMENT = json.dumps({"type": "function", **F, "inputSchema": S}, separators=(",", ":"))
UPPER = {"type": "OBJECT", "properties": {"z": {"type": "STRING"}, "api_key": {"type": "STRING"}}, "required": ["z"]}
V1 = {"z": {"type": "str", "required": True}, "api_key": {"type": "str"}}
MARKER = {"cache_control": {"type": "ephemeral"}}


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("canonical", {"type": "function", **F, "inputSchema": S}),
        ("canonical", {"type": "function", **F, "inputSchema": S, "providerOptions": {"anthropic": MARKER}}),
        ("mcp", {**F, "inputSchema": S}),
        ("openai", {"type": "function", "function": {**F, "parameters": S}}),
        ("openai", {"type": "function", "function": {**F, "parameters": S, **MARKER}, **MARKER}),
        ("openai", {**F, "parameters": S}),
        ("openai-responses", {"type": "function", **F, "parameters": S}),
        ("anthropic", {**F, "input_schema": S, **MARKER}),
        ("bedrock", {"toolSpec": {**F, "inputSchema": {"json": S}}}),
        ("bedrock", {**F, "inputSchema": {"json": S}}),
        ("gemini", {"functionDeclarations": [{**F, "parameters": UPPER}]}),
        ("gemini", {"function_declarations": [{**F, "parameters_json_schema": S}], "google_search": None}),
        ("gemini", {**F, "parameters": UPPER}),
        ("gemini-interactions", {"type": "function", **F, "parameters": S}),
        ("cohere-v1", {**F, "parameter_definitions": V1}),
    ],
)
def test_a_function_is_one_document_in_every_shape(name, entry):
    assert [tool.to_json() for tool in dialect(name).read_tools([entry])] == [DOCUMENT]
    assert [tool.to_json() for tool in parse([entry])] == [DOCUMENT]


def test_overrides_may_be_any_python_value_that_holds_declarations():
    from google.genai import types
    from mcp.types import Tool as McpTool

    gemini = types.Tool(function_declarations=[types.FunctionDeclaration(**F, parameters=UPPER)])
    entry = {**F, "parameters": S}
    expected = parse([entry])
    for value in (
        (each for each in [entry]),
        MappingProxyType(entry),
        expected[0],
        [DOCUMENT],
        f"[{DOCUMENT}]",
        {**F, "parameters": json.dumps(S)},
        gemini,
        [gemini.model_dump()],
        [McpTool(**F, inputSchema=S)],
    ):
        assert parse(value) == expected


def test_parsed_tools_do_not_follow_later_edits():
    entry = {**F, "parameters": copy.deepcopy(S)}
    [tool] = parse([entry])
    entry["parameters"]["properties"].clear()
    assert tool.to_json() == DOCUMENT


def looping():
    schema = {}
    schema["items"] = schema
    return {**F, "parameters": schema}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (3, "expected an object"),
        ("refund", "expected an object"),
        (len, "is not JSON"),
        ({}, "no 'name'"),
        ({"name": "Ada", "age": 3}, "no parameters"),
        ({"type": "function", "function": {"description": "d"}}, "no 'name'"),
        ({"functionDeclarations": [{}]}, "no 'name'"),
        ({"name": 3, "parameters": S}, "name is not a string"),
        ({"name": "f", "description": 3}, "'description' of 'f' cannot be 3"),
        ({"name": "f", "parameters": []}, "schema of 'f' is not an object"),
        ({"name": "f", "parameters": S, "strict": "yes"}, "'strict' of 'f'"),
        ({"type": "fuction", "name": "f", "parameters": S}, "'function'"),
        (S, "it is a JSON Schema"),
        (looping(), "contains itself"),
    ],
)
def test_an_entry_that_is_no_tool_is_named_by_index_and_cause(entry, cause):
    with pytest.raises(ToolError, match=f"index 1 .*{cause}"):
        parse([F, entry])


def test_capture_keeps_an_entry_that_makes_no_sense():
    tools = dialect("openai").read_tools([7, {"type": "function", "function": {}}, {"function": F}])
    assert [tool.name for tool in tools] == ["unknown", "unknown", "f"]


def test_provider_defined_tools():
    entries = [
        {"type": "web_search_20250305", "name": "web_search", "max_uses": 3, **MARKER},
        {"googleSearch": {}, "code_execution": {}},
        {"systemTool": {"name": "nova_grounding"}},
        {"cachePoint": {"type": "default"}},
        {"type": "custom", "custom": {"name": "sql"}},
        {"type": "provider", "id": "openai.web_search", "name": "search", "args": {}},
        {"type": "not_invented_yet"},
    ]
    assert [(tool.type, tool.id, tool.name, tool.args) for tool in parse(entries)] == [
        ("provider-defined", "web_search_20250305", "web_search", {"max_uses": 3}),
        ("provider-defined", "google_search", "google_search", {}),
        ("provider-defined", "code_execution", "code_execution", {}),
        ("provider-defined", "systemTool", "nova_grounding", {}),
        ("provider-defined", "custom", "sql", {}),
        ("provider-defined", "openai.web_search", "search", {}),
        ("provider-defined", "not_invented_yet", "not_invented_yet", {}),
    ]


def test_geminis_schema_is_respelled_only_at_keywords():
    properties = {
        "min_items": {"type": "ARRAY", "min_items": "1", "items": {"ref": "#/defs/type"}},
        "nullable": {"type": "STRING", "nullable": True, "enum": ["STRING"], "default": {"type": "STRING"}},
    }
    schema = {"type": "OBJECT", "properties": properties, "defs": {"type": {"any_of": [{"type": "INTEGER"}]}}}
    assert parse({"name": "f", "parameters": schema})[0].input_schema == {
        "type": "object",
        "properties": {
            "min_items": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/type"}},
            "nullable": {"type": ["string", "null"], "enum": ["STRING", None], "default": {"type": "STRING"}},
        },
        "$defs": {"type": {"anyOf": [{"type": "integer"}]}},
    }


KEY = "s3cr3t"
POLICY = {"network_policy": {"domain_secrets": [{"domain": "a.test", "name": "N", "value": KEY}]}}


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("openai-responses", {"type": "mcp", "authorization": KEY, "headers": {"X-Any": KEY}}),
        ("openai-responses", {"type": "mcp", "extra_headers": [["X-Any", KEY]]}),
        ("openai-responses", {"type": "mcp", "server_url": f"https://u:{KEY}@a.test/mcp?key={KEY}&{KEY}#{KEY}"}),
        ("openai-responses", {"type": "mcp", "server_url": f"https://a.test/s/{KEY}4f9a0c77d1e2/mcp"}),
        ("openai-responses", {"type": "mcp", "server_url": f"a.test/mcp?key={KEY}"}),
        ("openai-responses", {"type": "code_interpreter", "container": POLICY}),
        ("openai-responses", {"type": "namespace", "name": "n", "tools": [{"type": "mcp", "authorization": KEY}]}),
        ("openai", {"type": "connector", "authorization": {"type": "api-key", "value": KEY}}),
        ("openai", {"type": "openrouter:web_search", "parameters": {"api_key": KEY}}),
        ("anthropic", {"type": "mcp_toolset", "server": {"authorization_token": KEY}}),
        ("gemini", {"googleMaps": {"authConfig": {"apiKeyConfig": {"apiKeyString": KEY}, "o": {"id_token": KEY}}}}),
        ("gemini", {"mcp_servers": [{"streamable_http_transport": {"headers": {"k": KEY}}}]}),
        ("gemini-interactions", {"type": "retrieval", "exa_ai_search_config": {"api_key": KEY}}),
        ("canonical", {"type": "provider-defined", "id": "mcp", "name": "mcp", "args": {"authorization": KEY}}),
        ("canonical", {"type": "function", "name": "f", "providerOptions": {"acme": {"apiKey": KEY}}}),
        ("mcp", {**F, "inputSchema": S, "_meta": {"access_token": KEY}}),
    ],
)
def test_credentials_are_never_recorded(name, entry):
    before = copy.deepcopy(entry)
    captured, overridden = dialect(name).read_tools([entry]), parse([entry])
    for text in (captured[0].to_json(), overridden[0].to_json(), json.dumps(dialect(name).redact([entry]))):
        assert KEY not in text
        assert "[redacted]" in text
    assert entry == before


def server_at(url):
    [tool] = dialect("openai-responses").read_tools([{"type": "mcp", "server_url": f"https://{url}"}])
    return tool


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a.test/billing/mcp", "a.test/crm/mcp"),
        ("a.test/mcp?project=billing&key=1", "a.test/mcp?project=crm&key=1"),
        ("a.test/0b9e3c1a-77d1-4e2f-9a0c-5d6e7f8a9b01/mcp", "a.test/0b9e3c1a-77d1-4e2f-9a0c-5d6e7f8a9b02/mcp"),
    ],
)
def test_servers_that_differ_only_in_what_is_hidden_are_told_apart(one, other):
    first, second = server_at(one), server_at(other)
    assert first != second
    assert re.fullmatch(
        r"https://a.test/(mcp\?project=)?\[redacted\]~\w{4}(/mcp|&key=\[redacted\])", first.args["server_url"]
    )
    assert parse([first.to_json()]) == [first]  # redacting it again changes nothing


@pytest.mark.parametrize(
    "url",
    ["me:{}@a.test/crm/mcp", "a.test/crm/mcp?api_key={}", "a.test/crm/mcp#{}", "a.test/crm/s/Zk3{}9QpL0vB7xWm2/mcp"],
)
def test_a_new_credential_is_no_change_of_server(url):
    assert server_at(url.format("one")) == server_at(url.format("two"))


def test_a_tool_object_is_redacted_too():
    tool = Tool(type="provider-defined", id="mcp", name="mcp", args={"authorization": KEY})
    assert parse([tool])[0].args == {"authorization": "[redacted]"}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": {"authorization": {"type": "string"}, "headers": {"type": "object"}}},
        {"type": "object", "default": {"token": "x"}},
        {"anyOf": [{"properties": {"headers": {"type": "object"}}}]},
    ],
)
def test_schemas_and_plain_settings_are_never_redacted(schema):
    entries = [
        {"type": "function", "name": "f", "parameters": schema, "output_schema": schema},
        {"type": "tool_search", "parameters": schema},
        {"type": "mcp", "server_url": "https://a.test/api/v1/mcp/", "max_tokens": 3},
    ]
    assert dialect("openai-responses").redact(entries) == entries
    assert "redacted" not in str(parse(entries))
    flat = [{"name": "f", "parameter_definitions": {"headers": {"type": "dict"}}}]
    assert dialect("cohere-v1").redact(flat) == flat
    wrapped = [{"toolSpec": {"name": "f", "inputSchema": {"json": schema}}}]
    assert dialect("bedrock").redact(wrapped) == wrapped


def test_a_lone_surrogate_is_escaped_and_other_text_stays_readable():
    [tool] = parse([{"name": "f", "description": "é\ud83e"}])
    assert tool.to_json() == '{"type":"function","name":"f","description":"é\\ud83e"}'


@pytest.mark.parametrize(
    ("expected", "values"),
    [
        ({"type": "none"}, ["none", "NONE", {"type": "none"}, {"mode": "NONE"}, ChoiceMode.NONE]),
        ({"type": "auto"}, ["auto", "ZERO_OR_MORE", {"auto": {}}, {"mode": "VALIDATED"}, {"function_call": "auto"}]),
        ({"type": "required"}, ["any", "REQUIRED", {"any": {}}, {"type": "any"}, {"type": "ONE_OR_MORE"}]),
        ({"type": "none"}, [{"type": "NONE"}, {"tool_choice": {"type": "NONE"}}]),
        ({"type": "auto"}, [{"type": "ZERO_OR_MORE"}, {"type": "zero_or_more"}]),
        ({"type": "tool", "toolName": "web_search"}, [{"type": "web_search"}]),
        ({"type": "tool", "toolName": "new"}, [{"tools": [{"type": "new"}], "tool_choice": {"type": "new"}}]),
        ({"parallel": False}, [{"parallel_tool_calls": False}, {"parallel": False}]),
        (
            {"type": "tool", "toolName": "f"},
            [
                {"type": "function", "function": {"name": "f"}},
                {"type": "function", "name": "f"},
                {"name": "f"},
                {"type": "tool", "name": "f"},
                {"type": "tool", "toolName": "f"},
                {"type": "SPECIFIC_FUNCTION", "functionName": "f"},
                {"type": "specific_function", "function_name": "f"},
                {"toolConfig": {"tools": [], "toolChoice": {"tool": {"name": "f"}}}},
                {"function_calling_config": {"mode": "ANY", "allowed_function_names": ["f"]}},
                {"generation_config": {"tool_choice": {"allowed_tools": {"mode": "any", "tools": ["f"]}}}},
            ],
        ),
        (
            {"type": "auto", "allowed": ["f"]},
            [
                {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "f"}]},
                {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [{"function": F}]}},
                {"mode": "VALIDATED", "allowedFunctionNames": ["f"]},
            ],
        ),
        (
            {"type": "auto", "parallel": False},
            [{"type": "auto", "disable_parallel_tool_use": True}],
        ),
    ],
)
def test_choices_are_detected(expected, values):
    assert [json.loads(parse_choice(value).to_json()) for value in values] == [expected] * len(values)


@pytest.mark.parametrize(
    "value",
    [
        "refund",
        3,
        {"type": "tool"},
        {"mode": "SOMETIMES"},
        {"type": "function"},
        {"type": "SOMETIMES"},
        {"type": "SPECIFIC_FUNCTION"},
        {"toolName": "f"},
    ],
)
def test_a_bad_choice_is_refused_and_never_captured(value):
    with pytest.raises(ToolError, match="not a tool choice"):
        parse_choice(value)
    assert dialect("anthropic").read_choice({"tool_choice": value}) is None
    assert dialect("openai-responses").read_choice({"tool_choice": value}) is None


def test_no_choice_is_not_auto():
    assert dialect("openai").read_choice({"parallel_tool_calls": False}) == ToolChoice(parallel=False)
    assert dialect("openai").read_choice({}) is None
    assert dialect("gemini").read_choice({"toolConfig": {"retrievalConfig": {}}}) is None
    assert dialect("bedrock").read_choice({"toolConfig": {"toolChoice": {"auto": {}}}}) == ToolChoice(
        ChoiceMode.ZERO_OR_MORE
    )


def test_capture_does_not_import_the_converters():
    code = "import sys, raindrop.tools.dialects; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {f"raindrop.tools.{name}" for name in ("conversion", "rules", "comparison", "files")} & set(loaded)


def test_converting_loads_neither_the_metaschema_nor_yaml():
    code = "import sys, raindrop.tools as t; t.convert(t.load(b'[{\"name\": \"f\"}]'), 'openai'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "raindrop.tools.conversion" in loaded
    assert not {"jsonschema_rs", "ruamel.yaml"} & set(loaded)


def test_reading_keeps_nothing_of_what_it_read():
    tracemalloc.start()
    for number in range(50):
        dialect("gemini").read_tools([{"name": "f", "parameters": {f"{'x' * 100_000}{number}": 1}}])
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 1_000_000
