"""A change is applied to each call's own request, and gives both arms of a comparison."""

import json
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest

from raindrop_playground import replay
from raindrop_playground.replay import Change, Recordings
from support.provider import Call, Error
from support.replays import CONVERSATIONS, ORDER, record

each_format = pytest.mark.parametrize("name", CONVERSATIONS)
REFUND = {"name": "refund", "description": "refund an order", "inputSchema": ORDER}
CANCEL = REFUND | {"name": "cancel"}


def recorded(store, name, body=None, **options):
    return store.record(record(store, name, body or CONVERSATIONS[name], **options))


def replaced(value, old, new):
    return json.loads(json.dumps(value).replace(old, new))


@pytest.mark.parametrize("name", ["openai", "anthropic", "bedrock"])
def test_an_edit_replaces_its_tool_and_nothing_else(store, name):
    arms = Change(edit=[REFUND | {"description": "Pay back"}, CANCEL]).arms(recorded(store, name), Recordings(store))
    assert (arms.unchanged.body, arms.refusals) == (CONVERSATIONS[name], [])
    assert arms.changed.body == replaced(CONVERSATIONS[name], "refund an order", "Pay back")


@each_format
def test_a_system_prompt_takes_the_place_of_the_old_one(store, name):
    changed = Change(system="Be kind").prepare(recorded(store, name), Recordings(store))
    assert changed.body == replaced(CONVERSATIONS[name], "Be brief", "Be kind")


@each_format
def test_a_rename_reaches_the_list_and_the_history(store, name):
    body = deepcopy(CONVERSATIONS[name])
    if name == "anthropic":
        body["messages"][2]["content"][1]["cache_control"] = {"type": "ephemeral"}
    elif name == "openai":
        body["messages"][3]["name"] = "lookup"
    arms = Change(rename={"lookup": "find"}).arms(recorded(store, name, body), Recordings(store))
    expected = replaced(body, '"lookup"', '"find"')
    if name == "gemini":
        declaration = {"name": "find", "description": "lookup an order", "parametersJsonSchema": ORDER}
        assert declaration in arms.changed.body["tools"][0]["functionDeclarations"]
        expected["tools"] = arms.changed.body["tools"]
    assert arms.changed.body == expected
    assert arms.decision(["find", "refund"]) == {"lookup", "refund"}


def test_two_names_can_be_swapped_and_the_choice_follows(store):
    body = CONVERSATIONS["openai"] | {"tool_choice": {"type": "function", "function": {"name": "refund"}}}
    arms = Change(rename={"lookup": "refund", "refund": "lookup"}).arms(
        recorded(store, "openai", body), Recordings(store)
    )
    first = arms.changed.body["tools"][0]["function"]
    assert (first["name"], first["description"]) == ("refund", "lookup an order")
    assert (arms.changed.body["tool_choice"]["function"]["name"], arms.decision(["lookup"])) == ("lookup", {"refund"})


def test_a_rename_onto_another_tool_is_refused(store):
    assert (
        "duplicate"
        in Change(rename={"lookup": "refund"}).prepare(recorded(store, "openai"), Recordings(store)).refusals[0]
    )


@pytest.mark.parametrize(
    ("fields", "touched"),
    [
        ({"edit": [CANCEL]}, False),
        ({"edit": [REFUND]}, False),
        ({"add": [REFUND | {"description": "Another"}]}, False),
        ({"without": ["cancel"], "rename": {"cancel": "stop"}, "repair": True}, False),
        ({"system": "Be brief", "model": "gpt", "provider": "openai"}, False),
        ({"add": [CANCEL]}, True),
        ({"without": ["refund"]}, True),
        ({"tools": []}, True),
        ({"model": "other"}, True),
        ({"provider": "openai-responses"}, True),
    ],
)
def test_whether_a_change_touches_a_call(store, fields, touched):
    assert bool(Change(**fields).arms(recorded(store, "openai"), Recordings(store))) == touched


def test_thinking_that_an_edit_costs_is_dropped_from_both_arms(store):
    call = recorded(store, "anthropic", CONVERSATIONS["anthropic"] | {"model": "claude-sonnet-5-6"})
    arms = Change(add=[CANCEL]).arms(call, Recordings(store))
    assert "SIGNED00" not in json.dumps(arms.unchanged.body)
    assert arms.changed.body | {"tools": arms.changed.body["tools"][:2]} == arms.unchanged.body


def test_a_history_that_an_edit_rebuilds_is_rebuilt_in_both_arms(store):
    first = CONVERSATIONS["anthropic"] | {"thread": {"type": "create"}}
    recorded(store, "anthropic", first, answer={"id": "msg_9", "content": [{"type": "text", "text": "Done"}]})
    thread = {"type": "continue", "previous_message_id": "msg_9"}
    body = {"model": "claude", "max_tokens": 9, "thread": thread, "messages": [{"role": "user", "content": "More"}]}
    arms = Change(add=[CANCEL]).arms(recorded(store, "anthropic", body), Recordings(store))
    assert ("paid 2" in json.dumps(arms.unchanged.body), arms.refusals) == (True, [])
    assert arms.changed.body | {"tools": arms.changed.body["tools"][:2]} == arms.unchanged.body


def test_a_base_url_serves_both_arms_unless_the_provider_changes(store, provider):
    call, url = recorded(store, "openai"), "http://127.0.0.1:1/v1"
    for name, unchanged in ((None, url), ("compatible", f"{provider.url}/v1")):
        arms = Change(model="other", provider=name, base_url=url).arms(call, Recordings(store))
        assert (arms.unchanged.target.url, arms.changed.target.url) == (unchanged, url)


def test_only_the_tools_that_the_agent_called_are_kept(store):
    def called(agent, tool):
        answer = {
            "choices": [{"message": {"tool_calls": [{"id": "1", "function": {"name": tool, "arguments": "{}"}}]}}]
        }
        return recorded(store, "openai", answer=answer, **{"gen_ai.agent.name": agent})

    calls = [called("support", "lookup"), called("billing", "refund")]
    changed = [Change(only_called=True).prepare(call, Recordings(store)) for call in calls]
    assert [[tool["function"]["name"] for tool in each.body["tools"]] for each in changed] == [["lookup"], ["refund"]]
    assert changed[0].tokens_saved > 20


def test_an_unknown_list_can_only_be_replaced(store):
    call = recorded(store, "gemini", {"contents": [{"parts": [{"text": "Hi"}]}], "cachedContent": "cachedContents/1"})
    with pytest.raises(replay.ReplayError, match="unknown"):
        Change(add=[CANCEL]).arms(call, Recordings(store))


@each_format
def test_requests_go_side_by_side_with_no_store_and_say_when_to_try_again(store, provider, name):
    changed = Change(add=[CANCEL]).prepare(recorded(store, name), Recordings(store))
    provider.script(Error(429, headers={"retry-after-ms": "2500"}))
    refused = replay.send(None, changed).wait()
    assert [refused[key] for key in ("outcome", "sent", "status", "retry_after")] == ["failed", True, 429, 2.5]
    provider.default = Call("cancel")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: replay.send(None, changed).wait(), range(4)))
    assert [(done["called"], done["id"]) for done in runs] == [(["cancel"], None)] * 4
