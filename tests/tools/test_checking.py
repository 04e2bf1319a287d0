import json

import pytest

from raindrop.tools import ToolError, check, convert, load, parse
from raindrop.tools.envelopes import ChangedListError
from raindrop.tools.rules.table import LIST_RULES, STRICT_RULES, TOOL_RULES
from raindrop.tools.targets import TARGETS
from support.data import DATA, exchanges, needs_data

INPUTS = DATA.parent / "inputs"
TEXT = {"type": "string"}


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def tool(schema, name="f", **more):
    return {"type": "function", "name": name, "description": "d", "parameters": schema, **more}


def strict(**properties):
    return [tool(closed(**properties), strict=True)]


def many(count, **more):
    return [tool(closed(a=TEXT), f"f{number}", **more) for number in range(count)]


def gemini(**properties):
    declaration = {"name": "f", "parameters": {"type": "OBJECT", "properties": properties}}
    return [{"functionDeclarations": [declaration]}]


def nested(levels):
    return closed(a=nested(levels - 1)) if levels else TEXT


def found(tools, target, model=None):
    return [f"{finding.severity} {finding.rule}" for finding in check(tools, target, model=model)]


OPTIONAL = [tool(closed(**{f"p{n}": TEXT for n in range(25)}) | {"required": []}, strict=True)]
UNIONS = strict(**{f"p{n}": {"type": ["string", "null"]} for n in range(17)})
ROOT_UNION = [tool({"type": "object", "properties": {}, "anyOf": [closed(a=TEXT), closed(b=TEXT)]})]
DRAFT_4 = [tool(closed(a={"minimum": 0, "exclusiveMinimum": True}))]
SEARCH = {"type": "tool_search_tool_bm25", "name": "tool_search_tool_bm25"}


@pytest.mark.parametrize(
    ("tools", "target", "expected"),
    [
        (many(128), "openai", []),
        (many(129), "openai", ["error count"]),
        (many(129), "groq", ["error count"]),
        (many(129), "vertex", ["warning count"]),
        (many(200), "xai", []),
        (many(201), "xai", ["error count"]),
        (many(201), "openai-responses", []),
        (many(201), "compatible", []),
        ([tool(closed(a={"anyOf": [{"type": ["array", "null"]}]}))], "azure", ["error array-items"]),
        ([tool({"type": "object"})], "openai", ["error schema-root"]),
        ([tool({"type": "object"})], "anthropic", []),
        ([tool(closed(a=TEXT) | {"const": {}})], "openai-responses", ["error schema-root"]),
        ([tool(closed(**{"$top": TEXT}))], "anthropic", ["error property-name"]),
        ([tool(closed(a=closed(**{"$top": TEXT})))], "anthropic", []),
        (DRAFT_4, "anthropic", ["error schema-draft"]),
        (DRAFT_4, "mistral", ["warning schema-draft"]),
        ([tool(closed(a="string"))], "ollama", ["error schema-type"]),
        ([tool(closed(**{"\ud83e": {"description": "\ud83e", "type": "str"}}))], "openai", ["error schema-type"]),
        ([tool({"anyOf": [closed(a=TEXT), closed(b=TEXT)]})], "xai", []),
        ([tool({"anyOf": [closed(a=TEXT), TEXT]})], "xai", ["error schema-root"]),
        ([tool(closed())], "groq", ["error required"]),
        (gemini(a={"type": "ARRAY"}), "gemini", ["error array-items"]),
        (gemini(a={"type": "STRING", "const": "a"}), "gemini", ["error keyword"]),
        (gemini(a={"type": "STRING", "max_length": "3", "nullable": True}), "gemini", []),
        (gemini(a={"type": "STRING", "additionalProperties": False}), "vertex", []),
        ([tool(closed(a={"type": "array"}))], "gemini", []),
        ([tool(closed(a={"type": "array", "maxItems": 1000}))], "gemini", ["warning keyword"]),
        (strict(a={"type": "string", "maxLength": 3, "format": "uuid", "pattern": r"\(?=[(?!]"}), "openai", []),
        (strict(a={"type": "string", "maxLength": 3}), "azure", ["warning strict"]),
        (strict(a={"type": "string", "pattern": "(?<!a)b"}), "openai", ["error strict"]),
        (strict(a={"type": "array", "items": TEXT, "uniqueItems": True}), "openai", ["error strict"]),
        (strict(a={"type": "array", "items": True}), "openai", ["error strict"]),
        (strict(a=TEXT, b={"$ref": "#/properties/a"}), "openai", ["error strict"]),
        (strict(a={"enum": list(range(1001))}), "openai", ["error strict"]),
        (strict(a=nested(9)), "openai", []),
        (strict(a=nested(10)), "openai", ["error strict"]),
        (strict(a={"anyOf": [{"$ref": "#"}, {"type": "null"}]}), "anthropic", []),
        (OPTIONAL, "anthropic", ["error strict"]),
        (UNIONS, "anthropic", ["error strict"]),
        (many(1, defer_loading=True), "anthropic", ["error deferred", "warning deferred"]),
        ([*many(1, defer_loading=True), SEARCH], "anthropic", []),
        (many(1, defer_loading=True), "openai-responses", ["warning deferred"]),
        ({"model": "m", "tools": [tool(closed())], "strict_tools": True}, "cohere", ["error strict"]),
        ({"model": "m", "tools": many(201), "strict_tools": True}, "cohere", ["error strict"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_rule_holds_at_its_targets_only(tools, target, expected):
    assert found(tools, target) == expected


def test_the_model_settles_what_depends_on_it():
    assert found(ROOT_UNION, "bedrock") == ["warning schema-root"]
    assert found(ROOT_UNION, "bedrock", "us.anthropic.claude-sonnet-4-5-v1:0") == ["error schema-root"]
    assert found(ROOT_UNION, "bedrock", "amazon.nova-pro-v1:0") == []
    assert found(ROOT_UNION, "bedrock", "arn:aws:bedrock:r:0:application-inference-profile/x") == [
        "warning schema-root"
    ]
    for tools in (OPTIONAL, UNIONS, many(21, strict=True)):
        assert len(found(tools, "anthropic", "claude-sonnet-4-5")) == 1
        assert found(tools, "anthropic", "claude-sonnet-5-6") == []
        assert len(found(tools, "bedrock", "anthropic.claude-sonnet-5-6")) == 1
    assert found(many(257, strict=True), "anthropic", "claude-opus-5-6") == ["error count"]


def test_a_request_supplies_its_model_and_its_output_schema():
    tools = [{"name": "f", "input_schema": UNIONS[0]["parameters"], "strict": True}]
    assert found({"model": "claude-opus-5-6", "tools": tools}, "anthropic") == []
    output = {"format": {"type": "json_schema", "schema": UNIONS[0]["parameters"]}}
    assert found({"model": "claude-haiku-4-5", "output_config": output}, "anthropic") == ["error strict"]


def test_a_finding_says_where_and_on_whose_word():
    [finding] = check([tool(closed(a={"type": "array"}))], "openai")
    assert (finding.tool, finding.path, finding.source) == ("f", "#/properties/a", "campfirein/byterover-cli#42")
    for rule in TOOL_RULES + STRICT_RULES + LIST_RULES:
        assert rule.source and rule.targets and set(rule.targets) <= set(TARGETS)


def target_of(exchange):
    body, path, name = exchange["request"], exchange["url_path"], exchange["file"]
    if name.startswith("bedrock"):
        return "anthropic" if "anthropic_version" in body else "bedrock"
    if name == "gemini" and "/projects/" in path:
        return "vertex"
    if name != "openai-chat":
        return name
    starts = {"gpt-": "openai", "mistral-": "mistral", "deepseek-r": "deepseek"}
    other = "groq" if path.startswith("/openai/v1") else "compatible"
    return next((target for start, target in starts.items() if body["model"].startswith(start)), other)


@needs_data
def test_no_list_that_a_provider_accepted_has_an_error():
    lists = 0
    for exchange in exchanges():
        if exchange["status"] != 200 or "cachedContent" in exchange["request"]:
            continue
        try:
            tools = parse(exchange["request"])
        except ChangedListError:
            tools = parse(exchange["request"].get("tools", []))
        assert [each for each in check(tools, target_of(exchange)) if each.severity == "error"] == [], exchange["id"]
        lists += bool(tools)
    assert lists > 150


def cases(kind):
    lines = (INPUTS / "cases.jsonl").read_text().splitlines() if INPUTS.is_dir() else []
    return [pytest.param(case, id=case["file"]) for case in map(json.loads, lines) if case["kind"] == kind]


@pytest.mark.parametrize("case", cases("refused-schema"))
def test_reported_refusals_are_found_and_repaired(case):
    path, target = INPUTS / case["file"], case["target"]
    if case.get("generator"):
        recipe = json.loads(path.read_text())
        tools = [json.dumps(recipe["template"]).replace("N", str(number)) for number in range(recipe["count"])]
        assert found(tools, target) == ([] if case.get("false_alarm") else ["error count"])
        return
    findings = check(load(path), target)
    doubtful = case["file"].startswith(("gemini-empty", "xai-", "boolean-bound-b", "root-union-bedrock"))
    assert {finding.severity for finding in findings} == {"warning" if doubtful else "error"}
    assert {finding.tool for finding in findings} <= {case["tool"], None}
    repaired = convert(load(path), target, repair=True, model="claude").tools
    assert not [each for each in found(repaired, target, "claude") if each.startswith("error")]


@pytest.mark.parametrize("case", cases("file"))
def test_files_as_people_hold_them(case):
    tools = load(INPUTS / case["file"])
    written = convert(tools, "anthropic").tools
    assert [each["name"] for each in written] == case["names"]
    assert {key for each in written for key in each} == {"name", "description", "input_schema"}
    assert tools.partial == ("page" in case["file"])


def test_a_providers_api_stands_for_the_target_that_it_follows():
    assert found([tool({"type": "object"})], "azure-responses") == ["error schema-root"]
    with pytest.raises(ToolError, match="unknown target 'opena'"):
        check([], "opena")
