"""A call with tool history, sent to each other provider through its SDK, to a server that checks its rules."""

import json
from itertools import permutations

import msgspec
import pytest

from raindrop.records import attributes as names
from raindrop_playground import replay
from support.provider import Call, Reply
from support.replays import CONVERSATIONS, ORDER, PNG, body_of, drafted, record, sent
from support.request_rules import check_sdk_types, faults, strict

MAIN = list(CONVERSATIONS)
MODEL = "gemini-3-pro"  # the strictest about history


def user(text):
    return {"role": "user", "parts": [{"type": "text", "content": text}]}


def result(call, text="ok"):
    return {
        "role": "tool",
        "parts": [{"type": "tool_call_response", "id": call.get("id"), "name": call["name"], "response": text}],
    }


@pytest.fixture(autouse=True)
def rules(provider):
    provider.default = strict


@pytest.mark.parametrize(("source", "target"), [*permutations(MAIN, 2), *((name, "ollama") for name in MAIN)])
def test_tool_history_reaches_another_provider(store, provider, source, target):
    draft, bodiless = drafted(store, source), drafted(store, source, keep_body=False)
    draft.provider, draft.model = bodiless.provider, bodiless.model = target, MODEL
    assert body_of(store, draft) == body_of(store, bodiless)
    done = sent(store, draft)

    request = provider.last
    check_sdk_types(request.format, request.json)
    assert request.tools == [{"name": n, "description": f"{n} an order", "schema": ORDER} for n in ("lookup", "refund")]
    text = request.body.decode()
    places = [text.index(words) for words in ("Refund orders", "paid 1", "paid 2", "Go on")]
    assert places == sorted(places)
    assert all(words in text for words in ("Be brief", PNG, "2000"))
    assert "SIGNED00" not in text

    stored = store.record(done["id"])
    assert stored.attributes[names.REPLAY_OF] == draft.source
    assert stored.tools.names == ["lookup", "refund"]
    parts = [part for message in json.loads(stored.attributes[names.INPUT_MESSAGES]) for part in message["parts"]]
    calls, results = ([part for part in parts if part["type"] == kind] for kind in ("tool_call", "tool_call_response"))
    assert [call["arguments"] for call in calls] == [{"order": 1}, {"order": 2}]
    assert [call.get("id") for call in calls] == [each.get("id") for each in results]
    assert done["message"]["parts"] == [{"type": "text", "content": "Hello there"}]


@pytest.mark.parametrize("name", MAIN)
def test_a_span_without_a_body_keeps_its_own_signatures(store, provider, name):
    sent(store, drafted(store, name, keep_body=False), stream=False)
    assert (b"SIGNED00" in provider.last.body) == (name != "openai")
    assert provider.last.tool_names == ["lookup", "refund"]


@pytest.mark.parametrize("name", [each["name"] for each in replay.providers()])
def test_a_conversation_goes_on_from_a_supplied_result(store, provider, name):
    draft = replay.draft(store)
    draft.provider, draft.model, draft.messages = name, MODEL, [user("Refund 7")]
    draft.base_url = provider.url + "/v1" if name == "compatible" else None
    draft.tools = [{"name": "orders/refund", "description": "Refund", "inputSchema": ORDER}]
    draft.choice = {"type": "tool", "toolName": "orders/refund"}
    provider.script(lambda request: Reply(calls=[Call(request.tool_names[0], {"order": 7})]))
    done = sent(store, draft)
    assert done["called"] == ["orders/refund"]
    assert store.record(done["id"]).attributes[names.REPLAY_OF] == ""

    draft.messages += [done["message"], result(done["message"]["parts"][-1], "refunded")]
    draft.choice = None
    sent(store, draft)
    assert b"refunded" in provider.last.body


@pytest.mark.parametrize("name", MAIN)
def test_the_rules_refuse_a_missing_result(store, name):
    draft = drafted(store, "openai" if name != "openai" else "anthropic")
    draft.provider = name
    draft.messages.remove(next(message for message in draft.messages if message["role"] == "tool"))
    prepared = replay.prepare(store, draft)
    assert list(faults(prepared.format, prepared.body, prepared.path))


@pytest.mark.parametrize("target", ["openai", "anthropic"])
def test_unpaired_ids_are_named_before_sending(store, provider, target):
    draft = drafted(store, "openai")
    draft.provider = target
    draft.messages[4]["parts"][0]["id"] = "stray"
    prepared = replay.prepare(store, draft)
    assert prepared.refusals == [
        "The tool result stray answers no call.",
        "The call functions.lookup:2 to lookup has no result.",
    ]
    with pytest.raises(replay.ReplayError, match="stray"):
        replay.send(store, prepared)
    assert provider.requests == []


def test_a_recorded_fault_is_named_and_can_be_sent_again(store):
    body = {**CONVERSATIONS["openai"], "messages": CONVERSATIONS["openai"]["messages"][:4]}
    prepared = replay.prepare(store, drafted(store, "openai", body), stream=False)
    assert (prepared.body, prepared.refusals) == (body, [])
    assert prepared.warnings == ["The call functions.lookup:2 to lookup has no result."]


def test_ids_are_remapped_in_pairs_within_one_format(store):
    draft = drafted(
        store, "openai", json.loads(json.dumps(CONVERSATIONS["openai"]).replace("functions.lookup:", "x" * 42))
    )
    draft.provider = "deepseek"
    sent(store, draft)


def test_an_id_used_in_two_turns_is_made_unique(store):
    messages = CONVERSATIONS["openai"]["messages"]
    body = json.dumps({**CONVERSATIONS["openai"], "messages": messages + messages[2:]}).replace(
        "functions.lookup:", "call_"
    )
    draft = drafted(store, "openai", json.loads(body))
    draft.provider = "anthropic"
    sent(store, draft)


def test_signatures_are_stripped_for_another_provider_of_the_same_format(store, provider):
    draft = drafted(store, "openai-responses")
    draft.provider = "azure-responses"
    sent(store, draft)
    assert b"SIGNED00" not in provider.last.body
    assert b"fc_1" not in provider.last.body


def test_a_copy_of_openai_gets_the_older_words(store):
    draft = drafted(store, "openai")
    draft.provider = "deepseek"
    body = body_of(store, draft)
    assert (body["max_tokens"], body["messages"][0]["role"], "max_completion_tokens" in body) == (2000, "system", False)


def test_deepseek_gets_its_reasoning_back(store):
    draft = drafted(store, "anthropic")
    draft.provider = "deepseek"
    assert body_of(store, draft)["messages"][2]["reasoning_content"] == "Look first"


def test_gemini_3_is_told_that_a_call_has_no_signature(store):
    draft = drafted(store, "anthropic")
    draft.provider, draft.model = "gemini", MODEL
    losses = " ".join(replay.prepare(store, draft).losses)
    assert "thought signature" in losses
    assert "reasoning parts are left out" in losses
    assert "left out: thinking" in losses
    draft.model = "gemini-2.5-flash"
    assert "thoughtSignature" not in json.dumps(body_of(store, draft))


@pytest.mark.parametrize("edit", [{"choice": {"type": "none"}}, {"tools": []}])
@pytest.mark.parametrize("source", ["bedrock", "openai"])
def test_converse_history_without_tools_is_refused(store, source, edit):
    draft = msgspec.structs.replace(drafted(store, source), provider="bedrock", **edit)
    prepared = replay.prepare(store, draft)
    assert "only with a toolConfig" in prepared.refusals[0]
    assert "toolConfig" not in prepared.body


def test_thinking_with_a_forced_tool_is_refused(store):
    draft = drafted(store, "anthropic")
    draft.choice = {"type": "tool", "toolName": "refund"}
    assert "while it thinks" in replay.prepare(store, draft).refusals[0]
    draft.extra_body = {"thinking": None}
    sent(store, draft)


def test_a_name_that_the_target_refuses_is_changed_in_history_too(store, provider):
    body = json.loads(json.dumps(CONVERSATIONS["gemini"]).replace('"lookup"', '"orders.lookup"'))
    for keep in (slice(None), slice(1, None)):
        draft = drafted(store, "gemini", body)
        draft.provider, draft.tools = "bedrock", draft.tools[keep]
        sent(store, draft)
        assert b'"orders.lookup"' not in provider.last.body


def thread(store):
    first = {**CONVERSATIONS["anthropic"], "thread": {"type": "create"}}
    call = {"type": "tool_use", "id": "toolu_3", "name": "refund", "input": {"order": 1}}
    record(store, "anthropic", first, answer={"id": "msg_1", "type": "message", "content": [call]})
    answer = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_3", "content": "refunded"}]}
    turn = {"type": "continue", "previous_message_id": "msg_1"}
    return drafted(store, "anthropic", {"model": "claude", "max_tokens": 9, "thread": turn, "messages": [answer]})


@pytest.mark.parametrize("target", ["anthropic", "openai"])
def test_history_that_the_server_held_is_rebuilt_from_the_store(store, provider, target):
    draft = thread(store)
    draft.provider, draft.tools = target, draft.tools[1:]
    assert "rebuilt from the calls before it" in replay.prepare(store, draft).warnings[0]
    sent(store, draft)
    assert provider.last.tool_names == ["refund"]
    assert "thread" not in provider.last.json
    assert all(words in provider.last.body for words in (b"Be brief", b"paid 2", b"toolu_3", b"refunded"))


def test_history_is_found_among_any_number_of_other_calls(store):
    draft = thread(store)
    draft.provider, last = "openai", store.record(draft.source)
    others = [{"span_id": number, "start_ns": last.start_ns - 1} for number in range(1, 1100)]
    store.write(msgspec.structs.replace(last, **other) for other in others)
    assert "paid 2" in json.dumps(replay.prepare(store, draft).body)


def test_history_that_the_store_lacks_is_reported(store):
    body = {"model": "gpt", "previous_response_id": "resp_unseen", "input": "And then?"}
    draft = drafted(store, "openai-responses", body)
    assert "The server holds part of this call" in replay.prepare(store, draft).warnings[0]
    draft.provider = "anthropic"
    prepared = replay.prepare(store, draft)
    assert "(previous_response_id) is not in the store" in prepared.losses[0]
    assert "previous_response_id" not in prepared.body


def test_an_openinference_bedrock_span_whose_tools_lack_their_wrapper(store, provider, tmp_path):
    from raindrop_playground.otlp.files import import_traces

    attributes = {
        "openinference.span.kind": "LLM",
        "llm.provider": "aws",
        "llm.model_name": "amazon.nova-lite-v1:0",
        "llm.invocation_parameters": '{"maxTokens": 50}',
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.text": "Refund 7",
        "llm.tools.0.tool.json_schema": json.dumps({"name": "refund", "inputSchema": {"json": ORDER}}),
    }
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": "1" * 32, "spanId": "2" * 16, "name": "bedrock.converse", "attributes": pairs}
    (file := tmp_path / "spans.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}))
    import_traces(store, file)
    sent(store, replay.draft(store, "2" * 16))
    assert provider.last.route == "/model/amazon.nova-lite-v1:0/converse-stream"
    assert provider.last.json == {
        "messages": [{"role": "user", "content": [{"text": "Refund 7"}]}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": ORDER}}}]},
        "inferenceConfig": {"maxTokens": 50},
    }
