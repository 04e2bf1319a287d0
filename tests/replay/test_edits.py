"""Within one format, an edit changes only what was edited."""

import json
from copy import deepcopy

import msgspec
import pytest

from raindrop_playground import replay
from support.replays import CONVERSATIONS, ORDER, body_of, drafted, sent
from support.request_rules import strict

each_format = pytest.mark.parametrize("name", CONVERSATIONS)


def replaced(value, old, new):
    text = json.dumps(value)
    assert old in text
    return json.loads(text.replace(old, new))


@each_format
@pytest.mark.parametrize("old", ["Be brief", "Refund orders", "paid 2", "Go on", "refund an order", "2000"])
def test_one_value_changes_and_nothing_else(store, name, old):
    draft = msgspec.to_builtins(drafted(store, name))
    new = "3000" if old == "2000" else "Edited"
    edited = replay.Draft.read(replaced(draft, old, new) | {"source": draft["source"]})
    expected = replaced(CONVERSATIONS[name], old, new)
    if (name, old) == ("gemini", "refund an order"):
        expected["tools"][1] = {
            "functionDeclarations": [{"name": "refund", "description": new, "parametersJsonSchema": ORDER}]
        }
    assert body_of(store, edited) == expected


@each_format
def test_a_removed_tool_goes_alone(store, name):
    draft, expected = drafted(store, name), deepcopy(CONVERSATIONS[name])
    del draft.tools[1], expected.get("toolConfig", expected)["tools"][1]
    assert body_of(store, draft) == expected


@each_format
def test_an_added_tool_and_a_choice(store, provider, name):
    provider.default = strict
    draft = drafted(store, name)
    draft.tools.append({"name": "cancel", "description": "Cancel", "input_schema": ORDER})
    draft.choice, draft.extra_body = {"type": "tool", "toolName": "cancel"}, {"thinking": None}
    done = sent(store, draft, stream=False)
    assert provider.last.tool_names == ["lookup", "refund", "cancel"]
    assert json.loads(store.record(done["id"]).attributes["ai.prompt.toolChoice"]) == draft.choice
    untouched = CONVERSATIONS[name].keys() - {"tools", "toolConfig", "thinking"}
    assert all(provider.last.json[key] == CONVERSATIONS[name][key] for key in untouched)


@each_format
def test_reordered_tools(store, provider, name):
    draft = drafted(store, name)
    draft.tools.reverse()
    sent(store, draft)
    assert provider.last.tool_names == ["refund", "lookup"]


@each_format
def test_appended_and_removed_messages_leave_the_others(store, provider, name):
    provider.default = strict
    draft = drafted(store, name)
    draft.messages[-1:] = [
        {"role": role, "parts": [{"type": "text", "content": role}]} for role in ("assistant", "user")
    ]
    sent(store, draft)
    key = next(key for key in ("messages", "input", "contents") if key in provider.last.json)
    kept = len(CONVERSATIONS[name][key]) - 1
    assert provider.last.json[key][:kept] == CONVERSATIONS[name][key][:kept]
    assert b"Go on" not in provider.last.body


@each_format
def test_a_draft_that_went_through_a_browser_is_unedited(store, name):
    fields = json.loads(json.dumps(msgspec.to_builtins(drafted(store, name))).replace("1.0", "1"))
    prepared = replay.prepare(store, replay.Draft.read({**fields, "base_url": "", "key_env": ""}), stream=False)
    assert (prepared.body, prepared.edited, prepared.losses) == (CONVERSATIONS[name], False, [])


@each_format
@pytest.mark.parametrize("target", [each["name"] for each in replay.providers()])
def test_tools_shown_in_a_providers_shape_are_read_back(store, name, target):
    draft = drafted(store, name)
    shown = replay.shaped(draft.tools, target)
    assert [each["name"] for each in replay.shaped([each["declaration"] for each in shown], name)] == [
        "lookup",
        "refund",
    ]


def test_a_removed_parameter_leaves_its_neighbours(store):
    body = {**CONVERSATIONS["gemini"], "generationConfig": {"temperature": 1, "thinkingConfig": {"thinkingBudget": 0}}}
    draft = drafted(store, "gemini", body)
    draft.parameters = {}
    assert body_of(store, draft) == {**body, "generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}}


def test_an_edited_invoke_becomes_converse(store, provider):
    body = {key: value for key, value in CONVERSATIONS["anthropic"].items() if key != "model"}
    body["anthropic_version"] = "bedrock-2023-05-31"
    draft = drafted(store, "/model/anthropic.claude/invoke", body)
    draft.model = "anthropic.other:0"
    sent(store, draft)
    assert (provider.last.route, provider.last.json) == ("/model/anthropic.other:0/invoke-with-response-stream", body)
    del draft.tools[1]
    sent(store, draft)
    assert (provider.last.format, provider.last.tool_names) == ("bedrock-converse", ["lookup"])


def test_a_tool_declared_in_the_history_can_be_kept_or_removed(store):
    tools = CONVERSATIONS["openai-responses"]["tools"]
    added = {"type": "additional_tools", "role": "developer", "tools": tools[1:]}
    body = {"model": "gpt", "store": False, "tools": tools[:1], "input": [{"role": "user", "content": "Hi"}, added]}
    draft = drafted(store, "openai-responses", body)
    lookup, refund = draft.tools
    draft.tools = [refund]
    assert body_of(store, draft) == {key: value for key, value in body.items() if key != "tools"}
    draft.tools = [lookup]
    assert body_of(store, draft) == {**body, "input": body["input"][:1]}
    assert "needs a new history" in replay.prepare(store, draft).losses[0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"tools": [{"description": "nameless"}]}, "index 0"),
        ({"choice": {"type": "tool", "toolName": "absent"}}, "'absent', which is not among the tools"),
        ({"choice": "sometimes"}, "not a tool choice"),
        ({"messages": [{"role": "robot", "parts": []}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "parts": [{"type": "text"}]}]}, "message 1 has no content"),
        ({"messages": [], "provider": "anthropic"}, "no messages"),
        ({"parameters": {"temperature": "hot"}}, "parameters.temperature"),
        ({"parameters": {"heat": 1}}, "no parameter 'heat'"),
        ({"model": ""}, "Name a model"),
    ],
)
def test_a_bad_draft_is_refused_with_its_cause(store, edit, message):
    draft = replay.Draft.read(msgspec.to_builtins(drafted(store, "openai")) | edit)
    assert message in replay.prepare(store, draft).refusals[0]
