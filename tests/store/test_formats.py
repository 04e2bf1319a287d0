"""Outcomes and causes, from requests and answers as each provider spells them."""

import json

import pytest
from typer.testing import CliRunner

from raindrop_playground.cli.app import app
from support.data import DATA
from support.replays import record

INPUTS = DATA.parent / "inputs"
PATHS = {"openai-chat": "openai"}


def anthropic():
    made = {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_0123456789", "name": "t", "input": {}}]}
    result = {"type": "tool_result", "tool_use_id": "toolu_0123456789", "content": "no depot", "is_error": True}
    return made | {"type": "message"}, {"messages": [made, {"role": "user", "content": [result]}]}


def bedrock():
    made = {"role": "assistant", "content": [{"toolUse": {"toolUseId": "tooluse_012345", "name": "t", "input": {}}}]}
    result = {"toolResult": {"toolUseId": "tooluse_012345", "content": [{"text": "no depot"}], "status": "error"}}
    return {"output": {"message": made}}, {"messages": [made, {"role": "user", "content": [result]}]}


def gemini():
    made = {"role": "model", "parts": [{"functionCall": {"name": "t", "args": {}}}]}
    result = {"functionResponse": {"name": "t", "response": {"error": "no depot"}}}
    return {"candidates": [{"content": made}]}, {"contents": [made, {"role": "user", "parts": [result]}]}


def openai_responses():
    """The server holds the history, so the request has the result alone. It is an MCP server's, passed on whole."""
    made = {"type": "function_call", "call_id": "call_0123456789", "name": "t", "arguments": "{}"}
    output = json.dumps({"content": [{"type": "text", "text": "no depot"}], "isError": True})
    result = {"type": "function_call_output", "call_id": "call_0123456789", "output": output}
    return {"output": [made], "status": "completed"}, {"previous_response_id": "resp_1", "input": [result]}


def ollama():
    made = {"role": "assistant", "tool_calls": [{"function": {"name": "t", "arguments": {}}}]}
    return {"message": made, "done": True}, {"messages": [made, {"role": "tool", "content": '{"error": "no depot"}'}]}


@pytest.mark.parametrize("spelling", [anthropic, bedrock, gemini, openai_responses, ollama])
def test_a_failure_is_read_from_the_next_request(store, spelling):
    provider, (answer, request) = spelling.__name__.replace("_", "-"), spelling()
    first = record(store, provider, {"model": "m"}, answer=answer)
    assert [use.outcome for use in store.call(first).tool_calls] == ["unanswered"]
    record(store, provider, {"model": "m", **request})
    assert [(use.outcome, use.error) for use in store.call(first).tool_calls] == [("failed", "no depot")]


@pytest.mark.skipif(not INPUTS.is_dir(), reason="the reported inputs are not in ../shared/inputs")
@pytest.mark.parametrize(
    ("name", "why", "shown"),
    [
        ("malformed-call-a", "MALFORMED_FUNCTION_CALL: Malformed function call", "track(parcel=P7"),
        ("call-as-text-a", "written as text", "a call to track written as text"),
        ("always-errors-a", "It failed every time", "[error]"),
    ],
)
def test_why_explains_what_users_reported(store, name, why, shown):
    case = json.loads((INPUTS / f"{name}.json").read_bytes())
    for exchange in case.get("exchanges", [case]):
        record(store, PATHS.get(case["format"], case["format"]), exchange["request"], answer=exchange["reply"])
    for command, text in ((["why", "track"], why), (["show"], shown)):
        assert text in CliRunner().invoke(app, [*command, "--db", store.location]).stdout
