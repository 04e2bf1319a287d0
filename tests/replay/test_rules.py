"""What providers and models refuse is left out and listed, or refused before it is sent."""

import json
import re
from copy import deepcopy

import pytest

from raindrop_playground import replay
from support.provider import Call, Reply
from support.replays import CONVERSATIONS, ORDER, drafted, sent

HI = [{"role": "user", "content": "Hi"}]
TRACK = {"type": "function", "function": {"name": "track", "description": "Track", "parameters": ORDER}}
CANCEL = {"name": "cancel", "input_schema": ORDER}
SAMPLED = {"temperature": 0.4, "top_p": 0.9}
PENALTIES = {"frequency_penalty": 0.5, "presence_penalty": 0.5}
VERSION, BETA = "http.request.header.anthropic-version", "http.request.header.anthropic-beta"
VERTEX = "/v1/projects/old/locations/us-east5/publishers"


def moved(store, provider, model, fields=None, *, source="openai", **attributes):
    """A recorded call, prepared for another provider or model."""
    draft = drafted(store, source, {"model": "gpt-4o", "messages": HI, **(fields or {})}, **attributes)
    draft.provider, draft.model = provider, model
    draft.base_url = "http://127.0.0.1:1/v1" if provider == "compatible" else None
    return replay.prepare(store, draft, stream=False)


def history(*results, said=None, ids=None):
    ids = ids or [f"call_{'x' * 23}{number}" for number in range(len(results))]
    calls = [{"id": each, "type": "function", "function": {"name": "track", "arguments": "{}"}} for each in ids]
    answers = [{"role": "tool", "tool_call_id": each, "content": text} for each, text in zip(ids, results, strict=True)]
    return {"tools": [TRACK], "messages": [*HI, {"role": "assistant", "content": said, "tool_calls": calls}, *answers]}


def thinking_call(store, name, model, **options):
    body = deepcopy(CONVERSATIONS[name])
    body.pop("thinking", None)
    if name == "anthropic":
        return drafted(store, name, body | {"model": model}, **options)
    return drafted(store, f"/model/us.anthropic.{model}-v1:0/converse", body, **options)


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
@pytest.mark.parametrize("edit", ["tools", "system", "earlier"])
def test_signed_thinking_goes_when_what_it_is_bound_to_changes(store, provider, name, edit):
    draft = thinking_call(store, name, "claude-opus-5-6")
    if edit == "tools":
        draft.tools.append(CANCEL)
    else:
        (draft.system if edit == "system" else draft.messages[0]["parts"])[0]["content"] = "Edited"
    assert "signed thinking is left out" in replay.prepare(store, draft).losses[0]
    sent(store, draft)
    assert provider.last.json["messages"][1]["content"] == CONVERSATIONS[name]["messages"][1]["content"][1:]
    assert provider.last.json["messages"][2] == CONVERSATIONS[name]["messages"][2]


@pytest.mark.parametrize(
    ("model", "kept"),
    [
        ("claude-sonnet-4-20250514", True),
        ("claude-opus-5", True),
        ("claude-mythos-5-1", True),
        ("claude-fable-5-1", False),
        ("claude-sonnet-5-5", False),
        ("claude-opus-6", False),
    ],
)
def test_only_models_that_bind_thinking_lose_it(store, model, kept):
    draft = thinking_call(store, "anthropic", model)
    draft.tools.append(CANCEL)
    assert ("SIGNED00" in json.dumps(replay.prepare(store, draft).body)) == kept


def test_signed_thinking_stays_when_only_what_follows_it_changes(store):
    draft = thinking_call(store, "anthropic", "claude-opus-5-6")
    draft.messages[-1]["parts"][0]["content"], draft.choice = "Edited", {"type": "none"}
    assert "SIGNED00" in json.dumps(replay.prepare(store, draft).body)


def test_a_model_of_unknown_release_gets_a_warning_about_thinking(store):
    draft = thinking_call(store, "anthropic", "my-deployment")
    draft.tools.append(CANCEL)
    assert "holds signed thinking" in replay.prepare(store, draft).warnings[0]


def test_the_recorded_version_and_betas_are_sent_again(store, provider):
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": HI, "temperature": 0.2}
    draft = drafted(store, "anthropic", body, **{VERSION: ["2023-06-01"], BETA: ["one-2027,two-2027", "bad\r\nx: y"]})
    done = sent(store, draft, stream=False)
    again = sent(store, replay.draft(store, done["id"]), stream=False)
    assert again["id"] != done["id"]
    for request in provider.requests:
        headers = request.headers["anthropic-version"], request.headers["anthropic-beta"]
        assert (request.json, headers) == (body, ("2023-06-01", "one-2027,two-2027"))


@pytest.mark.parametrize(("fields", "version"), [({"top_k": 5}, "2023-06-01"), ({}, "2026-10-21")])
def test_a_record_without_headers_gets_a_version_that_takes_its_body(store, provider, fields, version):
    sent(store, drafted(store, "anthropic", {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": HI, **fields}))
    assert provider.last.headers["anthropic-version"] == version


@pytest.mark.parametrize(
    ("name", "model", "fields", "gone", "left"),
    [
        ("anthropic", "claude-sonnet-4-6", SAMPLED, "temperature|top_p", ""),
        ("bedrock", "us.anthropic.claude-sonnet-4-6", SAMPLED, "topP", '"temperature": 0.4'),
        ("bedrock", "us.anthropic.claude-opus-4-7", SAMPLED, "temperature|topP", ""),
        ("bedrock", "amazon.nova-pro-v1:0", {"temperature": 1.5}, r"1\.5", '"temperature": 1'),
        ("openai", "gpt-5.5", SAMPLED | PENALTIES, "temperature|top_p|penalty", ""),
        ("openai-responses", "o3", SAMPLED, "temperature|top_p", ""),
        ("gemini", "gemini-2.5-flash", SAMPLED | PENALTIES, "Penalty", "topP"),
        ("vertex", "gemini-3.6-flash", PENALTIES, "Penalty", ""),
        ("xai", "grok-4", {"stop": ["END"]}, "stop", ""),
        ("mistral", "mistral-large", {"seed": 7, "store": True}, '"seed|store', '"random_seed": 7'),
    ],
)
def test_a_refused_parameter_is_left_out_and_listed(store, name, model, fields, gone, left):
    prepared = moved(store, name, model, fields)
    text = json.dumps(prepared.body)
    assert (prepared.refusals, re.findall(gone, text), left in text) == ([], [], True)
    assert re.search(gone.replace('"', ""), " ".join(prepared.losses))


@pytest.mark.parametrize(
    ("name", "model", "fields"),
    [
        ("openai", "gpt-5.5", SAMPLED | {"reasoning_effort": "none"}),
        ("openai", "gpt-5.4", SAMPLED),
        ("vertex", "gemini-2.5-flash", PENALTIES),
        ("xai", "grok-4.20-non-reasoning", {"stop": ["END"]}),
        ("groq", "llama", SAMPLED),
    ],
)
def test_a_parameter_that_is_taken_stays(store, name, model, fields):
    prepared = moved(store, name, model, fields)
    assert (prepared.losses, prepared.refusals) == ([], [])


def test_claude_limits_sampling_while_it_thinks(store):
    fields = {"max_tokens": 9, "temperature": 0.2, "top_p": 0.97, "top_k": 5, "thinking": {"type": "adaptive"}}
    body = moved(store, "anthropic", "claude-opus-4-6", fields, source="anthropic").body
    assert body.keys() & {"temperature", "top_p", "top_k"} == {"top_p"}


def test_a_field_that_the_user_sets_is_sent(store):
    draft = drafted(store, "openai")
    draft.provider, draft.extra_body = "anthropic", {"temperature": 0.3}
    assert replay.prepare(store, draft).body["temperature"] == 0.3


def test_the_new_api_takes_no_citations_from_a_user_or_documents_from_the_model(store):
    document = {"type": "document", "source": {"type": "url", "url": "https://shop.example/a.pdf"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Hi", "citations": [{"type": "char_location"}]}]},
        {"role": "assistant", "content": [document, {"type": "text", "text": "Here"}]},
    ]
    prepared = moved(store, "anthropic", "claude-opus-5", {"messages": messages}, source="anthropic")
    assert [each["content"] for each in prepared.body["messages"]] == [
        [{"type": "text", "text": text}] for text in ("Hi", "Here")
    ]
    assert len(prepared.losses) == 2


def test_an_older_claude_on_bedrock_gets_the_older_version(store):
    body = {"anthropic_version": "2026-10-21", "max_tokens": 9, "messages": HI}
    draft = drafted(store, "/model/anthropic.claude-opus-5/invoke", body)
    draft.model = "anthropic.claude-sonnet-4-5-20250929-v1:0"
    assert replay.prepare(store, draft).body == body | {"anthropic_version": "bedrock-2023-05-31"}


@pytest.mark.parametrize(
    ("model", "thinking", "refused"),
    [
        ("claude-opus-4-6", "enabled", True),
        ("claude-opus-4-6", "adaptive", False),
        ("claude-opus-5-5", "adaptive", True),
        ("claude-fable-5-1", None, True),
        ("claude-fable-5", None, False),
    ],
)
def test_a_forced_choice_depends_on_claudes_model_and_thinking(store, model, thinking, refused):
    body = {"model": model, "max_tokens": 9, "messages": HI, "tools": [CANCEL]}
    draft = drafted(store, "anthropic", body | ({"thinking": {"type": thinking}} if thinking else {}))
    draft.choice = "required"
    assert bool(replay.prepare(store, draft).refusals) == refused


def test_deepseek_takes_no_forced_choice_while_it_thinks(store):
    fields = {"tools": [TRACK], "tool_choice": "required"}
    assert "thinks by default" in moved(store, "deepseek", "deepseek-v4-flash", fields).warnings[0]
    thinking = fields | {"thinking": {"type": "enabled"}}
    assert "while it thinks" in moved(store, "deepseek", "deepseek-v4-pro", thinking).refusals[0]


def test_chat_takes_no_functions_from_a_model_that_reasons(store):
    assert "openai-responses" in moved(store, "openai", "gpt-5.6", {"tools": [TRACK]}).refusals[0]
    assert moved(store, "openai", "gpt-5.6", {"tools": [TRACK], "reasoning_effort": "none"}).refusals == []


def test_blank_text_is_left_out_and_an_empty_result_is_filled(store):
    fields = history(" ", said="\n\n")
    _, answer, result = moved(store, "anthropic", "claude-sonnet-4-6", fields).body["messages"]
    assert ([block["type"] for block in answer["content"]], result["content"][0]["content"]) == (["tool_use"], "")
    _, answer, result = moved(store, "bedrock", "nova", fields).body["messages"]
    assert [[*block] for block in answer["content"]] == [["toolUse"]]
    assert result["content"][0]["toolResult"]["content"] == [{"text": "(no output)"}]


@pytest.mark.parametrize(
    ("name", "ids", "pattern"),
    [("mistral", None, r"[A-Za-z0-9]{9}"), ("compatible", ["", ""], r"[A-Za-z0-9]{9}"), ("groq", ["", ""], r"\w+")],
)
def test_calls_get_ids_that_the_model_takes_in_pairs(store, name, ids, pattern):
    prepared = moved(store, name, "llama" if name == "groq" else "mistral-large", history("depot", "van", ids=ids))
    _, answer, *results = prepared.body["messages"]
    ids = [call["id"] for call in answer["tool_calls"]]
    assert {each["tool_call_id"]: each["content"] for each in results} == {ids[0]: "depot", ids[1]: "van"}
    assert (prepared.refusals, all(re.fullmatch(pattern, each) for each in ids)) == ([], True)


def gemini_history(store, model, response):
    call, result = {"id": "1", "name": "track", "args": {}}, {"id": "1", "name": "track", "response": response}
    turns = [("user", {"text": "Hi"}), ("model", {"functionCall": call}), ("user", {"functionResponse": result})]
    body = {"contents": [{"role": role, "parts": [part]} for role, part in turns]}
    draft = drafted(store, "/v1beta/models/gemini-2.5-flash:generateContent", body)
    draft.model = model
    return [content["parts"][0] for content in replay.prepare(store, draft).body["contents"][1:]]


def test_another_gemini_gets_the_history_that_it_takes(store):
    form = {"form": [{"$ref": "#/$defs/Address"}]}
    call, result = gemini_history(store, "gemini-3-flash-preview", form)
    assert call["thoughtSignature"] == "skip_thought_signature_validator"
    assert json.loads(result["functionResponse"]["response"]["output"]) == form
    assert gemini_history(store, "gemini-2.5-pro", form) == [
        {"functionCall": {"name": "track", "args": {}}},
        {"functionResponse": {"name": "track", "response": form}},
    ]


def test_gemini_takes_no_instructions_beside_cached_content(store):
    draft = drafted(store, "gemini", {"contents": [{"parts": [{"text": "Hi"}]}], "cachedContent": "cachedContents/1"})
    draft.system = [{"type": "text", "content": "Be brief"}]
    assert "beside cachedContent" in replay.prepare(store, draft).refusals[0]


def test_a_call_on_vertex_goes_back_to_the_configured_project(store, provider):
    claude = {"anthropic_version": "vertex-2023-10-16", "max_tokens": 9, "messages": HI, "temperature": 0.2}
    for path, body, version in (
        ("/anthropic/models/claude-sonnet-4-5@20250929:rawPredict", claude, "v1"),
        ("/google/models/gemini-3-pro:generateContent", CONVERSATIONS["gemini"], "v1beta1"),
    ):
        sent(store, drafted(store, VERTEX + path, body), stream=False)
        assert provider.last.route == f"/{version}/projects/shop/locations/europe-west4/publishers{path}"
        assert (provider.last.json, provider.last.headers["authorization"]) == (body, "Bearer secret-VERTEX")


def test_claude_moves_between_anthropic_and_vertex(store, provider):
    body = {"model": "claude-sonnet-4-5-20250929", "max_tokens": 9, "messages": HI}
    draft = drafted(store, "anthropic", body | {"speed": "fast"})
    draft.provider = "vertex-anthropic"
    back = replay.draft(store, sent(store, draft, stream=False)["id"])
    assert provider.last.route.endswith("/claude-sonnet-4-5@20250929:rawPredict")
    assert provider.last.json == {"max_tokens": 9, "messages": HI, "anthropic_version": "2026-10-21"}
    back.provider = "anthropic"
    sent(store, back, stream=False)
    assert provider.last.json == body


def test_gemini_on_vertex_loses_the_fields_that_google_lacks(store):
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "safetySettings": [{"category": "c", "method": "SEVERITY"}]}
    draft = drafted(store, f"{VERTEX}/google/models/gemini-3-pro:generateContent", body)
    draft.provider = "gemini"
    assert replay.prepare(store, draft).body == body | {"safetySettings": [{"category": "c"}]}


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("global", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
        ("us-east5", "us-east5-aiplatform.googleapis.com"),
    ],
)
def test_vertexs_address_comes_from_the_region(store, monkeypatch, location, host):
    monkeypatch.delenv("GOOGLE_VERTEX_BASE_URL")
    monkeypatch.delenv("GOOGLE_CLOUD_LOCATION")
    assert "Set GOOGLE_CLOUD_LOCATION" in moved(store, "vertex", "gemini-3-pro").refusals[0]
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", location)
    assert moved(store, "vertex", "gemini-3-pro").to_json()["url"].startswith(f"https://{host}/v1beta1/projects/shop/")


def test_vertex_takes_the_default_credentials_or_an_api_key(store, provider, monkeypatch):
    from google.oauth2.credentials import Credentials

    monkeypatch.delenv("CLOUDSDK_AUTH_ACCESS_TOKEN")
    monkeypatch.setattr("google.auth.default", lambda scopes: (Credentials("default-token"), None))
    replay.send(store, moved(store, "vertex", "gemini-3-pro")).wait()
    assert provider.last.headers["authorization"] == "Bearer default-token"
    monkeypatch.setenv("GOOGLE_VERTEX_API_KEY", "express")
    replay.send(store, moved(store, "vertex", "gemini-3-pro")).wait()
    assert provider.last.route == "/v1beta1/publishers/google/models/gemini-3-pro:generateContent"
    assert (provider.last.headers["x-goog-api-key"], "authorization" in provider.last.headers) == ("express", False)


def test_bedrocks_signature_is_the_one_that_boto3_makes(store, provider, monkeypatch):
    import datetime

    import boto3

    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime.datetime(2027, 1, 1))
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    model, body = "arn:aws:bedrock:eu-west-1:1:inference-profile/a", b'{"messages":[],"anthropic_version":"v"}'
    client = boto3.Session(region_name="eu-west-1").client("bedrock-runtime")
    client.invoke_model(modelId=model, body=body, contentType="application/json")
    sent(store, drafted(store, provider.last.path, json.loads(body)), stream=False)
    theirs, ours = provider.requests
    assert (ours.path, ours.headers["authorization"]) == (theirs.path, theirs.headers["authorization"])


def test_tools_that_would_be_refused_stop_an_edited_request_alone(store):
    strict = ORDER | {"additionalProperties": False}
    tools = [{"name": f"tool{number}", "strict": True, "input_schema": strict} for number in range(28)]
    draft = drafted(store, "anthropic", {"model": "claude-opus-5", "max_tokens": 9, "messages": HI, "tools": tools})
    prepared = replay.prepare(store, draft)
    assert (prepared.refusals, "28" in prepared.warnings[0]) == ([], True)
    draft.tools.pop()
    assert "27" in replay.prepare(store, draft).refusals[0]
    draft.model = "claude-opus-5-6"
    assert replay.prepare(store, draft).refusals == []


def test_a_repair_renames_arguments_in_the_history_and_back_in_the_answer(store, provider):
    schema = {"type": "object", "properties": {"filter[id]": {"type": "integer"}}}
    fields = history("ok") | {"tools": [{"type": "function", "function": {"name": "track", "parameters": schema}}]}
    fields["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"filter[id]": 1}'
    draft = drafted(store, "openai", {"model": "gpt-4o", **fields})
    draft.provider, draft.model = "anthropic", "claude-opus-5"
    assert "Allow repairs" in replay.prepare(store, draft).refusals[0]
    draft.repair = True
    provider.script(
        lambda request: Reply(calls=[Call("track", dict.fromkeys(request.tools[0]["schema"]["properties"], 2))])
    )
    done = sent(store, draft)
    [new] = provider.last.tools[0]["schema"]["properties"]
    assert (new != "filter[id]", provider.last.json["messages"][1]["content"][0]["input"]) == (True, {new: 1})
    assert done["message"]["parts"][-1]["arguments"] == {"filter[id]": 2}


@pytest.mark.parametrize(
    ("source", "target", "loss"),
    [
        ("anthropic", "bedrock", "Cache markers (cache_control) are left out: 4"),
        ("bedrock", "anthropic", "Cache markers (cachePoint) are left out: 3"),
        ("openai", "gemini", "Images' detail settings are left out: 1"),
        ("openai-responses", "openai", "Images' detail settings are left out: 1"),
    ],
)
def test_what_is_noted_on_blocks_is_listed_as_a_loss(store, source, target, loss):
    draft = drafted(store, source)
    draft.provider = target
    assert f"{loss} in the recorded request." in replay.prepare(store, draft).losses


def test_like_losses_share_a_line(store):
    tools = [
        {"type": "function", "function": {"name": f"a.{n}", "strict": True, "parameters": ORDER}} for n in range(9)
    ]
    strict, renamed = moved(store, "bedrock", "nova", {"tools": tools}).losses
    assert strict.startswith("a.0, a.1, a.2, a.3, a.4, a.5, a.6, a.7 and 1 more: strict is off")
    assert renamed.startswith("a.0 renamed to a_0, a.1 renamed to a_1")
