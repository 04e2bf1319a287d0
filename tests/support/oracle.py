"""What a request offered and what a span says, in one comparable shape. It shares no code with the product."""

import json

SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema", "parameter_definitions")


def function_tools(body):
    """The function tools under a request's `tools`, `functions` or `toolConfig`, with schemas as they were sent."""
    entries = body.get("tools") or (body.get("toolConfig") or {}).get("tools") or []
    entries = [entries] if isinstance(entries, dict) else entries
    return [tool for entry in [*entries, *(body.get("functions") or [])] for tool in _functions(entry)]


def recorded_tools(attributes):
    """The function tools in a span's attributes, in the shape of `function_tools`; None if it has no list."""
    if "ai.prompt.tools" not in attributes:
        return None
    documents = map(json.loads, attributes["ai.prompt.tools"])
    return [_tool(document, document.get("inputSchema")) for document in documents if document["type"] == "function"]


def _functions(entry):
    if members := entry.get("functionDeclarations") or entry.get("function_declarations"):
        return [tool for member in members for tool in _functions(member)]
    if entry.get("type") == "namespace":
        return [tool for member in entry["tools"] for tool in _functions(member)]
    if spec := entry.get("toolSpec"):
        return [_tool(spec, spec["inputSchema"]["json"])]
    declared = entry.get("function") or entry
    if "name" in declared and (entry.get("type") in (None, "function") or "input_schema" in entry):
        return [_tool(declared, next((declared[key] for key in SCHEMA_KEYS if key in declared), None))]
    return []


def _tool(declared, schema):
    return {"name": declared["name"], "description": declared.get("description"), "schema": schema}
