import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raindrop.tools import TARGETS, ChoiceMode, ToolChoice, ToolError, check, convert, parse, parse_choice
from raindrop.tools.dialects import dialect
from raindrop.tools.dialects.gemini import camel, json_schema
from support.data import catalog, catalog_names, exchanges, needs_data

S = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "integer"}}, "required": ["a"]}
CLOSED = S | {"additionalProperties": False}
PROVIDERS = [name for name in TARGETS if name not in ("canonical", "mcp")]
NONE, AUTO, REQUIRED, SPECIFIC = ChoiceMode


def chat(name="f", parameters=S, **more):
    return {"type": "function", "function": {"name": name, "description": "d", "parameters": parameters, **more}}


def rules(findings):
    return [finding.rule for finding in findings]


def there_and_back(tools, target, choice=None):
    """Through canonical JSON text, so that nothing but the documents can carry the original."""
    middle = convert(tools, "canonical", choice)
    return convert(json.loads(json.dumps(middle.tools)), target, json.loads(json.dumps(middle.choice)))


def target_of(exchange):
    body = exchange["request"]
    if exchange["file"] == "openai-chat":
        return "openai-functions" if "functions" in body else "mistral" if "mistral-" in body["model"] else "openai"
    if exchange["file"].startswith("bedrock"):
        return "anthropic" if "anthropic_version" in body else "bedrock"
    return exchange["file"]


def comparable(entries, target):
    """Less what a round trip may change: credentials, cache markers, and Gemini's spelling and grouping."""
    if target != "gemini":
        entries = [{key: value for key, value in each.items() if key != "cache_control"} for each in entries]
        return dialect(target).redact([each for each in entries if "cachePoint" not in each])
    flat = []
    for key, value in (pair for entry in entries for pair in entry.items()):
        for each in value if camel(key) == "functionDeclarations" else [{key: value}]:
            flat.append({camel(name): item for name, item in each.items()})
            if "parameters" in each:
                flat[-1]["parametersJsonSchema"] = json_schema(flat[-1].pop("parameters"))
    return flat


@needs_data
def test_every_recorded_tool_and_choice_comes_back_equal():
    lists = choices = 0
    for exchange in exchanges():
        body, target = exchange["request"], target_of(exchange)
        config = body.get("toolConfig", {})
        entries = body.get("tools") or body.get("functions") or config.get("tools") or []
        entries = [entries] if isinstance(entries, dict) else entries
        choice = body.get("tool_choice") or body.get("function_call") or config.get("toolChoice")
        choice = choice or {key: config[key] for key in config.keys() & {"functionCallingConfig"}} or None
        assert dialect(target).read_tools(entries) == parse(entries), exchange["id"]
        flagged = "parallel_tool_calls" in body or None
        assert dialect(target).read_choice(body) == ((choice or flagged) and parse_choice(body)), exchange["id"]
        back = there_and_back(entries, target, choice and body)
        assert comparable(back.tools, target) == comparable(entries, target), exchange["id"]
        assert back.choice == choice, exchange["id"]
        assert all(loss.rule == "credential" or "strict is unset" in loss.message for loss in back.losses)
        if choice and entries:
            assert back.body.get("parallel_tool_calls") == body.get("parallel_tool_calls")
        lists, choices = lists + bool(entries), choices + bool(choice)
    assert lists > 150
    assert choices > 80


WORDS = st.sampled_from(["type", "title", "$ref", "properties", "api_key", "headers", "json", "min_items", "é", "z"])
SCHEMAS = st.recursive(
    st.sampled_from([{"type": "string"}, {"type": ["integer", "null"]}, {"enum": [1, None]}, {"$ref": "#"}, True]),
    lambda inner: (
        st.fixed_dictionaries({"anyOf": st.lists(inner, max_size=2)})
        | st.fixed_dictionaries({"type": st.just("object"), "properties": st.dictionaries(WORDS, inner, max_size=3)})
    ),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.dictionaries(WORDS, SCHEMAS, max_size=4), st.text(min_size=1, max_size=8))
def test_generated_tools_survive_every_target_and_are_never_mutated(properties, description):
    schema = {"type": "object", "properties": properties}
    given = [{"type": "function", "name": "f", "description": description, "inputSchema": schema}]
    before = json.dumps(given)
    for target in TARGETS:
        written = convert(given, target).tools
        kept = copy.deepcopy(written)
        assert json.dumps(there_and_back(written, target).tools) == json.dumps(kept)
        assert written == kept
        assert json.dumps(parse(written)[0].input_schema) == json.dumps(schema)
    assert json.dumps(given) == before


@pytest.fixture(scope="module")
def validators():
    import botocore.session
    import cohere
    import ollama
    from anthropic.types import ToolParam
    from botocore.validate import validate_parameters
    from google.genai import types
    from mcp.types import Tool as McpTool
    from openai.types.chat import ChatCompletionFunctionTool
    from openai.types.responses import FunctionTool
    from pydantic import TypeAdapter

    converse = botocore.session.Session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape

    def each(validate):
        return lambda body: [validate(tool) for tool in body["tools"]]

    return {
        "bedrock": lambda body: validate_parameters({"modelId": "m", **body}, converse),
        "gemini": types.GenerateContentConfig.model_validate,
        "anthropic": each(TypeAdapter(ToolParam).validate_python),
        "openai": each(ChatCompletionFunctionTool.model_validate),
        "azure": each(ChatCompletionFunctionTool.model_validate),
        "openai-responses": each(FunctionTool.model_validate),
        "cohere": each(cohere.ToolV2.model_validate),
        "ollama": each(ollama.Tool.model_validate),
        "mcp": each(McpTool.model_validate),
    }


@needs_data
@pytest.mark.parametrize("name", catalog_names())
def test_a_converted_catalog_is_accepted_or_check_says_why(name, validators):
    tools = parse(catalog(name))
    for target in TARGETS:
        result = convert(tools, target, "required")
        back = parse(result.tools)
        assert [result.original_name(tool.name) for tool in back] == [tool.name for tool in tools]
        assert [tool.input_schema for tool in back] == [tool.input_schema for tool in tools]
        faults = [fault for fault in check(result.tools, target) if fault.severity == "error"]
        if name.startswith("bfcl") and target != "canonical":  # its schemas are of type "dict"
            assert {fault.tool for fault in faults if fault.rule == "schema-root"} == {tool.name for tool in back}
        else:
            assert set(rules(faults)) <= {"description", "required"}  # too long for Azure; empty, for Groq
            validators.get(target, bool)(result.body)


@pytest.mark.parametrize("target", ["bedrock", "gemini"])
@pytest.mark.parametrize("choice", ["auto", "required", {"name": "f"}, ToolChoice(AUTO, allowed=("f",))])
def test_the_sdks_accept_each_choice_and_a_bare_tool(target, choice, validators):
    body = convert([{"name": "f", "description": ""}], target, choice).body
    assert "f" in json.dumps(body["toolConfig"] | body)
    validators[target](body)


def test_gemini_is_sent_json_schema_untouched():
    schema = CLOSED | {"$schema": "x", "properties": {"a": {"type": ["string", "null"]}, "b": {"enum": [1, 2]}}}
    result = convert([chat(parameters=schema)], "gemini")
    assert result.tools == [
        {"functionDeclarations": [{"name": "f", "description": "d", "parametersJsonSchema": schema}]}
    ]
    assert result.losses == []


def test_unset_strict_is_written_as_false_for_responses():
    assert convert([chat()], "openai-responses").tools[0]["strict"] is False
    assert convert(parse([chat()]), "openai-responses").tools[0]["strict"] is False
    assert convert(list(parse([chat()])), "openai-responses", source="openai").tools[0]["strict"] is False
    unset = [{"type": "function", "name": "f", "parameters": S}]
    assert convert(unset, "openai-responses").tools == unset


def test_a_canonical_document_does_not_turn_strict_unannounced():
    assert rules(there_and_back([chat()], "openai-responses").losses) == ["strict"]
    closed = CLOSED | {"required": ["a", "b"]}
    assert there_and_back([chat(parameters=closed), chat("g", strict=False)], "openai-responses").losses == []


def test_an_allowed_subset_follows_its_tools_new_names():
    result = convert([chat("a.b"), chat("c"), chat("d")], "openai", ToolChoice(AUTO, allowed=("a.b", "c")))
    assert [each["function"]["name"] for each in result.choice["allowed_tools"]["tools"]] == ["a_b", "c"]


def test_strict_travels_only_where_the_schema_allows():
    tool = {"name": "f", "input_schema": CLOSED, "strict": True}
    assert convert([tool], "bedrock").tools[0]["toolSpec"]["strict"] is True
    result = convert([tool], "openai")
    assert result.tools == [{"type": "function", "function": {"name": "f", "parameters": CLOSED}}]
    assert [str(loss) for loss in result.losses] == ["f: strict is off at openai: 'b' at # is optional [strict]"]
    assert rules(convert([tool], "gemini").losses) == ["strict"]
    recursive = CLOSED | {"properties": {"a": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"items": {"$ref": "#/$defs/n"}}}}
    assert "recursive" in convert([chat(parameters=recursive, strict=True)], "anthropic").losses[0].message


@pytest.mark.parametrize("target", PROVIDERS)
def test_references_are_never_inlined(target):
    definitions = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{(n + 1) % 30}"}] * 2} for n in range(30)}
    schema = {"type": "object", "properties": {"z": {"$ref": "#/$defs/d0"}, "a": {}}, "$defs": definitions}
    [tool] = parse(convert([chat(parameters=schema, strict=True)], target).tools)
    assert json.dumps(tool.input_schema) == json.dumps(schema)


def test_refused_names_are_renamed_reversibly_in_the_choice_too():
    names = ["a.b", "a_b", "a b", "x" * 70, "x" * 71, "天气", "价格", "1st"]
    for target in PROVIDERS:
        result = convert([chat(name) for name in names], target)
        assert [result.original_name(tool.name) for tool in parse(result.tools)] == names
        assert check(result.tools, target) == []
    result = convert([chat(name) for name in names], "bedrock", {"name": "a.b"})
    assert result.choice == {"tool": {"name": result.renamed["a.b"]}}
    assert list(result.renamed) == ["a.b", "a b", "x" * 70, "x" * 71, "天气", "价格"]


def test_check_names_each_tool_and_rule():
    tools = [
        chat("a.b"),
        chat("union", {"type": "object", "anyOf": [S]}),
        chat("empty", {}),
        chat("python", {"type": "object", "properties": {"type": {"type": "float"}}}),
        chat("draft3", {"type": "object", "properties": {"a": {"required": True}}}),
        chat("twice"),
        chat("twice", strict=True),
        {"type": "web_search"},
    ]
    assert [(fault.tool, fault.rule) for fault in check(tools, "anthropic", {"name": "gone"})] == [
        ("a.b", "name"),
        ("union", "schema-root"),
        ("empty", "schema-root"),
        ("python", "schema-type"),
        ("draft3", "schema-type"),
        ("twice", "strict"),
        ("twice", "duplicate"),
        ("web_search", "provider"),
        (None, "choice"),
    ]
    assert rules(check([chat(f"f{n}") for n in range(129)], "azure")) == ["count"]


def test_bedrock_gets_no_empty_description_schema_or_list():
    spec = {"name": "f", "inputSchema": {"json": {"type": "object", "properties": {}}}}
    assert convert([{"name": "f", "description": "", "parameters": {}}], "bedrock").tools == [{"toolSpec": spec}]
    assert convert([spec], "bedrock").tools == [{"toolSpec": spec}]
    assert convert([spec | {"description": ""}], "bedrock").tools == [{"toolSpec": spec}]
    assert convert([], "bedrock", "auto").body == {}


def callable_tools(tools, choice):
    choice = choice or ToolChoice(AUTO)
    names = {choice.name} if choice.name else set(choice.allowed or (tool.name for tool in tools))
    return set() if choice.mode is NONE else names


@pytest.mark.parametrize("target", PROVIDERS)
@pytest.mark.parametrize(
    "choice",
    [
        *map(ToolChoice, (NONE, AUTO, REQUIRED)),
        ToolChoice(SPECIFIC, "g"),
        ToolChoice(AUTO, allowed=("f",)),
        ToolChoice(REQUIRED, allowed=("f", "g")),
        ToolChoice(REQUIRED, parallel=False),
    ],
    ids=lambda choice: choice.to_json(),
)
def test_a_choice_never_allows_more_tools_and_any_change_is_a_loss(choice, target):
    tools = parse([chat("f"), chat("g"), chat("h")])
    result = convert(tools, target, choice)
    sent = dialect(target).read_choice(result.body)
    assert callable_tools(parse(result.tools), sent) == callable_tools(tools, choice)
    assert bool(result.losses) == ((sent or ToolChoice(AUTO)).to_json() != choice.to_json())


def test_a_choice_that_cannot_be_met():
    with pytest.raises(ToolError, match="'gone', which is not among the tools"):
        convert([chat()], "openai", {"name": "gone"})
    assert rules(convert([], "openai", "required").losses) == ["choice"]
    tools, hosted = [chat(), {"type": "file_search"}], {"type": "file_search"}
    assert there_and_back(tools, "openai-responses", hosted).choice == hosted
    assert rules(convert(tools, "anthropic", hosted).losses) == ["provider", "choice"]
    subset = {"type": "allowed_tools", "mode": "auto", "tools": [hosted]}
    assert there_and_back(tools, "openai-responses", subset).choice == subset
    assert convert(tools, "anthropic", subset).choice == {"type": "none"}


def test_a_forced_hosted_tool_bars_the_others():
    tools = [chat(), {"type": "web_search_preview_2025_03_11"}]
    assert convert(tools, "openai-responses", {"type": "web_search_preview"}).choice == {"type": "web_search_preview"}
    assert convert(tools, "anthropic", {"type": "web_search_preview"}).choice == {"type": "none"}
    as_recorded = {"type": "tool", "toolName": "web_search"}
    assert convert([chat(), {"type": "web_search"}], "openai-responses", as_recorded).choice == {"type": "web_search"}


def test_the_parallel_flag_travels_without_a_choice():
    body = {"model": "m", "tools": [chat()], "parallel_tool_calls": False}
    assert convert(body, "openai").body == {"tools": [chat()], "parallel_tool_calls": False}
    assert convert(body, "anthropic").choice == {"type": "auto", "disable_parallel_tool_use": True}
    assert (convert(body, "gemini").choice, rules(convert(body, "gemini").losses)) == (None, ["parallel"])


def test_strict_stops_where_anthropics_totals_do():
    def tool(name, unions):
        properties = {f"p{n}": {"type": ["string", "null"]} for n in range(unions)}
        return chat(name, CLOSED | {"properties": properties, "required": list(properties)}, strict=True)

    tools = [tool("a", 10), tool("b", 7), tool("c", 6)]
    result = convert(tools, "anthropic")
    assert [each.get("strict") for each in result.tools] == [True, None, True]
    assert [(loss.tool, loss.rule) for loss in result.losses] == [("b", "strict")]
    assert convert(tools, "anthropic", model="claude-opus-5-6").losses == []


def test_namespaces_are_flattened_without_collisions():
    member = {"type": "function", "name": "get", "parameters": S, "defer_loading": True}
    tools = [{"type": "namespace", "name": name, "description": "d", "tools": [member]} for name in ("crm", "erp")]
    assert there_and_back(tools, "openai-responses").tools == tools
    result = convert(tools, "gemini", {"name": "erp.get"})
    assert result.renamed == {"crm.get": "crm__get", "erp.get": "erp__get"}
    assert result.choice["functionCallingConfig"]["allowedFunctionNames"] == ["erp__get"]
    assert set(rules(result.losses)) == {"defer-loading", "name", "namespace"}
    with pytest.raises(ToolError, match="could mean any of crm__get, erp__get"):
        convert(tools, "gemini", {"name": "get"})


def test_a_custom_tool_moves_between_openais_two_apis():
    grammar = {"syntax": "regex", "definition": "a+"}
    flat = {"type": "custom", "name": "sql", "format": {"type": "grammar", **grammar}}
    nested = {"type": "custom", "custom": {"name": "sql", "format": {"type": "grammar", "grammar": grammar}}}
    result = convert([flat], "openai", {"type": "custom", "name": "sql"})
    assert result.body == {"tools": [nested], "tool_choice": {"type": "custom", "custom": {"name": "sql"}}}
    assert convert([nested], "openai-responses").tools == [flat]


def test_fields_that_stay_behind_are_losses():
    tools = [{"name": "f", "inputSchema": S, "annotations": {}, "title": "F"}, {"type": "mcp", "authorization": "k"}]
    assert [str(loss) for loss in convert(tools, "openai-responses").losses] == [
        "f: openai-responses has no place for mcp's annotations, mcp's title [options]",
        "mcp: a credential reads [redacted]: fill it in before sending [credential]",
    ]
