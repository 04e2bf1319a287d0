"""Real requests, recorded by other projects."""

import json
import re

import msgspec
import pytest

from raindrop.formats import get_format
from raindrop_playground import replay
from support.data import exchanges, needs_data
from support.provider import Raw
from support.replays import CONVERSATIONS, drafted
from support.request_rules import faults

pytestmark = needs_data
FILES = ["openai-chat", "openai-responses", "anthropic", "bedrock-converse", "bedrock-invoke", "gemini", "ollama"]
each_file = pytest.mark.parametrize("file", FILES)


WITH_CREDENTIALS = {"openai-responses:24", "openai-responses:25", "openai-responses:26"}


@each_file
def test_an_unedited_replay_sends_the_recorded_body(store, provider, file):
    for exchange in exchanges(file):
        draft = drafted(store, exchange["url_path"], exchange["request"])
        draft.allow_side_effects = True
        prepared = replay.prepare(store, draft, stream=False)
        if exchange["id"] in WITH_CREDENTIALS:
            assert "[redacted]" in prepared.refusals[0]
            continue
        provider.script(Raw(exchange["payload"], exchange["content_type"], exchange["status"]))
        done = replay.send(store, prepared).wait()
        assert provider.last.json == exchange["request"], (exchange["id"], done)
        failed = exchange["status"] >= 400 or exchange["id"] == "openai-chat:11"
        assert done["outcome"] == ("failed" if failed else "complete"), (exchange["id"], done)
        assert failed or done["message"], exchange["id"]


def drafts(store, file):
    for exchange in exchanges(file):
        draft = drafted(store, exchange["url_path"], exchange["request"])
        draft.allow_side_effects = True
        yield exchange, draft


def read_back(prepared):
    return get_format(prepared.format).read_request(json.dumps(prepared.body).encode(), prepared.path)


@pytest.mark.parametrize("file", sorted(set(FILES) - {"bedrock-invoke"}))
def test_removing_a_tool_changes_the_tools_alone(store, file):
    about_tools = {"tools", "toolConfig", "tool_choice", "parallel_tool_calls", "functions", "function_call"}
    about_tools |= {"mcp_servers", "web_search_options"}
    for exchange, draft in drafts(store, file):
        if not draft.tools or exchange["id"] in WITH_CREDENTIALS:
            continue
        draft.tools, draft.choice = draft.tools[1:], None
        prepared = replay.prepare(store, draft, stream=False)
        assert [json.loads(each) for each in read_back(prepared).tools.documents] == draft.tools, exchange["id"]
        now, was = (
            {k: v for k, v in body.items() if k not in about_tools} for body in (prepared.body, exchange["request"])
        )
        assert now == was, exchange["id"]


@pytest.mark.parametrize("file", sorted(set(FILES) - {"bedrock-invoke"}))
def test_editing_any_text_changes_that_text_alone(store, file):
    for exchange, draft in drafts(store, file):
        if exchange["url_path"] == "/api/generate" or exchange["id"] in WITH_CREDENTIALS:
            continue
        parts = [*draft.system, *(part for message in draft.messages for part in message["parts"])]
        for part in (part for part in parts if part["type"] == "text" and part["content"]):
            part["content"] += "EDITED"
            text = json.dumps(replay.prepare(store, draft, stream=False).body)
            part["content"] = part["content"].removesuffix("EDITED")
            assert text.count("EDITED") == 1, exchange["id"]
            assert json.loads(text.replace("EDITED", "")) == exchange["request"], exchange["id"]


@each_file
def test_every_recording_is_valid_at_every_other_provider(store, file):
    for exchange, draft in drafts(store, file):
        for target in {*CONVERSATIONS, "ollama"} - {draft.provider}:
            edits = {"provider": target, "model": "gemini-3-pro", "tools": draft.tools or [], "repair": True}
            prepared = replay.prepare(store, msgspec.structs.replace(draft, **edits))
            if prepared.refusals:
                assert re.search(
                    "answers no call|only with a toolConfig|redacted|no messages|the user", prepared.refusals[0]
                ), (exchange["id"], target)
            else:
                assert list(faults(prepared.format, prepared.body, prepared.path)) == [], (exchange["id"], target)
