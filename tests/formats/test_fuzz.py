"""Mutated recordings: nothing raises, no list is wrongly empty, and what comes out has the promised types."""

import base64
import json
import os
import random
import re
from contextlib import suppress

import pytest

from raindrop import tools
from raindrop.formats import FORMAT_NAMES, format_for, get_format
from raindrop.tools.jsonio import dumps
from raindrop.tools.model import ToolList
from raindrop_playground.otlp.foreign import mirrored
from support.data import exchanges, needs_data
from support.wire import sse

pytestmark = needs_data
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "12"))  # for each recording
JUNK = (None, True, 0, -1, 1e308, 2**70, float("nan"), "", "x", "\ud83e", [], [None], [[1]], {}, {"type": 1}, [{}])
FILES = sorted({row["file"] for row in exchanges()})
# No interaction was recorded.
TOOLS = [{"type": "function", "name": "f", "parameters": {"type": "object"}}]
STEPS = [
    {"type": "system_input", "added_tools": [{"type": "google_search"}], "content": [{"type": "text", "text": "a"}]},
    {"type": "thought", "signature": "s", "summary": [{"type": "text", "text": "hm"}]},
    {"type": "function_call", "id": "1", "name": "f", "arguments": {}},
    {"type": "function_result", "call_id": "1", "result": [{"type": "image", "uri": "u"}]},
]
REPLY = {"id": "i", "status": "completed", "steps": STEPS, "usage": {"total_input_tokens": 1}}
EVENTS = [
    {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
    {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "a"}},
    {"event_type": "interaction.completed", "interaction": REPLY},
]
INTERACTIONS = [
    {"url_path": "/v1beta/interactions", "request": {"input": STEPS, "tools": TOOLS}, "payload": payload}
    for payload in [json.dumps(REPLY).encode(), sse(*EVENTS)] * 10
]


def mutated(value, rng):
    """A copy with one node replaced or removed."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(JUNK)
    copy = value.copy()
    key = rng.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = mutated(copy[key], rng)
    return copy


def damaged(data, rng):
    start = rng.randrange(len(data))
    return data[:start] + rng.choice((b"", rng.randbytes(2) + data[start + 2 :], data[start + rng.randrange(99) :]))


def mutated_payload(payload, rng):
    if rng.random() < 0.3:
        return damaged(payload, rng)
    if payload.startswith(b"\0"):
        from botocore.eventstream import EventStreamBuffer

        (buffer := EventStreamBuffer()).add_data(payload)
        events = [{each.headers[":event-type"]: json.loads(each.payload)} for each in buffer]
        if chunk := rng.choice(events).get("chunk"):
            event = mutated(json.loads(base64.b64decode(chunk["bytes"])), rng)
            chunk["bytes"] = base64.b64encode(json.dumps(event).encode()).decode()
        changed = mutated(events, rng)
        return changed if isinstance(changed, list) else events
    try:
        return json.dumps(mutated(json.loads(payload), rng)).encode()
    except ValueError:
        line = rng.choice(list(re.finditer(rb"\{.*\}", payload)))
        event = json.dumps(mutated(json.loads(line[0]), rng)).encode()
        return payload[: line.start()] + event + payload[line.end() :]


def check_types(request, response):
    assert all(isinstance(each, str | None) for each in (request.model, response.id, response.model))
    assert all(isinstance(each, str) for each in response.error or ())
    assert all(type(count) is int and 0 <= count < 2**63 for count in response.usage.values())
    assert all(isinstance(message["finish_reason"], str) for message in response.messages)
    for message in (*request.messages, *response.messages, {"role": "system", "parts": request.system}):
        assert isinstance(message["role"], str)
        for part in message["parts"]:
            key = {"text": "content", "tool_call": "name", "server_tool_call": "name"}.get(part["type"], "type")
            assert isinstance(part[key], str)
    dumps([request.messages, request.system, request.parameters, response.messages]).encode()


def declares_tools(body):
    try:
        fields = json.loads(body)
    except ValueError:
        return True  # for all that anyone can tell
    holder = fields.get("toolConfig", fields) if isinstance(fields, dict) else None
    entries = (
        (holder.get("tools") or fields.get("tools") or fields.get("functions")) if isinstance(holder, dict) else []
    )
    return not isinstance(fields, dict) or '"name"' in json.dumps(entries)


@pytest.mark.parametrize("file", [*FILES, "gemini-interactions"])
def test_mutations(file):
    rng = random.Random(file)
    for row in exchanges(file) or INTERACTIONS:
        wire_format, path = format_for(row["url_path"]), row["url_path"].partition("?")[0]
        intact = json.dumps(row["request"]).encode()
        for _ in range(ROUNDS):
            body = damaged(intact, rng) if rng.random() < 0.2 else json.dumps(mutated(row["request"], rng)).encode()
            request = wire_format.read_request(body, path)
            if isinstance(request.tools, ToolList) and not request.tools.tools:
                assert not declares_tools(body), body
            assert isinstance(wire_format.redact(request, body), bytes)
            check_types(request, wire_format.read_response(request, mutated_payload(row["payload"], rng)))


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_traffic_of_another_format(name):
    wire_format = get_format(name)
    for row in exchanges()[::3]:
        request = wire_format.read_request(json.dumps(row["request"]).encode(), row["url_path"])
        check_types(request, wire_format.read_response(request, row["payload"]))


def declared_lists(file):
    bodies = (row["request"] for row in exchanges(file))
    lists = (body.get("tools") or body.get("toolConfig", {}).get("tools") for body in bodies)
    return [entries[:3] for entries in lists if isinstance(entries, list) and entries]


@pytest.mark.parametrize("file", FILES)
def test_a_mutated_declaration_is_read_or_refused_with_a_tool_error(file):
    rng = random.Random(file)
    for entries in declared_lists(file):
        for shape in [entries, tools.convert(entries, "canonical").tools] * (ROUNDS // 2):
            given, target = mutated(shape, rng), rng.choice(list(tools.TARGETS))
            with suppress(tools.ToolError):
                read = tools.parse(given)
                assert ToolList(read).tools or '"name"' not in json.dumps(given), given
                tools.check(given, target)
                tools.convert(given, target, mutated({"type": "function", "function": {"name": "f"}}, rng))


@pytest.mark.parametrize("file", FILES)
def test_a_mutated_span_is_mirrored_without_a_false_empty_list(file):
    rng = random.Random(file)
    for entries in declared_lists(file):
        for _ in range(ROUNDS):
            changed = [mutated(entries[0], rng), *entries[1:]]
            texts = [json.dumps(entry) for entry in changed]
            cut = damaged(json.dumps(changed).encode(), rng).decode(errors="replace")
            message = json.dumps(mutated([{"role": "assistant", "parts": [{"type": "tool_call", "name": "f"}]}], rng))
            spellings = (
                {"ai.prompt.tools": texts, "ai.prompt.toolChoice": message, "ai.prompt.messages": message},
                {"ai.prompt.tools": texts, "raindrop.tools.capture": "exact", "ai.response.toolCalls": message},
                {"gen_ai.tool.definitions": cut, "gen_ai.output.messages": message},
                {"llm.tools.0.tool.json_schema": texts[0], "llm.invocation_parameters": message},
                {"llm.request.functions.0.name": "f", "llm.request.functions.0.parameters": cut},
            )
            attributes = rng.choice(spellings)
            _, listed = mirrored({"gen_ai.request.model": "m", **attributes})
            assert listed is None or listed.tools or '"name"' not in texts[0], attributes
