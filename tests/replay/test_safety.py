"""Where keys go, and what is not sent unasked."""

import json
import sys
import threading

import pytest

from raindrop import testing
from raindrop.records import attributes as names
from raindrop_playground import replay
from support.provider import Call, Error, Provider, Raw, Reply
from support.replays import CONVERSATIONS, body_of, drafted, sent

NAMES = [each["name"] for each in replay.providers()]
MCP = {"type": "mcp", "server_label": "shop", "server_url": "https://shop.example/mcp"}
SERVER = {"type": "url", "name": "shop", "url": "https://shop.example/mcp"}
ASK = {"model": "m", "input": "Hi"}
CLAUDE = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


def aimed(name, **fields):
    messages = [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]
    return replay.Draft(provider=name, model="m", messages=messages, **fields)


def test_a_capture_of_hand_written_posts_does_not_record_a_replay_again(store):
    with testing.capture(capture_http=True) as calls:
        sent(store, aimed("openai"))
    assert (len(calls), names.REPLAY_OF in store.record("last", replays=True).attributes) == (0, True)


def secrets(request):
    return [value for value in request.headers.values() if "secret-" in value]


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_provider_gets_its_own_key_alone(store, provider, name):
    sent(store, aimed(name))
    owner = {"gemini": "GOOGLE", "bedrock": "AWS"}.get(name, name.partition("-")[0].upper())
    assert secrets(provider.last)
    assert all(f"secret-{owner}" in value for value in secrets(provider.last))


@pytest.mark.parametrize("name", NAMES)
def test_another_address_gets_only_the_key_named_for_it(store, monkeypatch, name):
    for variable in (
        "OPENAI_ORG_ID",
        "OPENAI_PROJECT_ID",
        "OPENAI_ADMIN_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "AZURE_OPENAI_AD_TOKEN",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_SESSION_TOKEN",
    ):
        monkeypatch.setenv(variable, "secret-other")
    for variable in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(variable, "X-Gateway-Key: secret-gateway")
    monkeypatch.setenv("MY_KEY", "for-this-server")
    with Provider() as other:
        url = other.url + ("" if name == "anthropic" else "/v1")
        sent(store, aimed(name, base_url=url))
        done = sent(store, aimed(name, base_url=url, key_env="MY_KEY"))
    assert [secrets(request) for request in other.requests] == [[], []]
    assert ["for-this-server" in str(request.headers) for request in other.requests] == [False, True]
    assert "for-this-server" not in repr(store.record(done["id"]))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"base_url": "http://127.0.0.1:1", "key_env": "OPENAI_API_KEY"}, "goes only to its own service"),
        ({"key_env": "ANTHROPIC_API_KEY"}, "goes only to its own service"),
        ({"key_env": "AWS_SECRET_ACCESS_KEY"}, "goes only to its own service"),
        ({"key_env": "sk-secret-pasted"}, "is not set"),
        ({"base_url": "127.0.0.1:1"}, "http://"),
        ({"base_url": "http://127.0.0.1:port"}, "http://"),
    ],
)
def test_keys_and_addresses_that_are_refused(store, fields, message):
    [refusal] = replay.prepare(store, aimed("openai", **fields)).refusals
    assert message in refusal
    assert "secret-" not in refusal


@pytest.mark.parametrize(
    ("name", "variable", "header"),
    [
        ("openai", "OPENAI_API_KEY", "authorization"),
        ("azure", "AZURE_OPENAI_API_KEY", "api-key"),
        ("azure", "AZURE_OPENAI_AD_TOKEN", "authorization"),
        ("anthropic", "ANTHROPIC_API_KEY", "x-api-key"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", "authorization"),
        ("gemini", "GEMINI_API_KEY", "x-goog-api-key"),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK", "authorization"),
    ],
)
def test_a_key_goes_in_the_header_that_its_provider_reads(store, provider, monkeypatch, name, variable, header):
    monkeypatch.setenv(variable, "the-key")
    sent(store, aimed(name, key_env=variable))
    assert provider.last.headers[header] == ("Bearer the-key" if header == "authorization" else "the-key")
    assert ("?api-version=" in provider.last.path) == (name == "azure")


def test_the_headers_that_an_sdk_takes_from_the_environment_are_sent(store, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "shop")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a:b\nAnthropic-Beta: mine")
    sent(store, aimed("openai"))
    sent(store, aimed("anthropic", extra_body={"context_management": {"edits": []}}))
    first, second = (request.headers for request in provider.requests)
    assert (first["openai-project"], "x-team" in first, second["x-team"]) == ("shop", False, "a:b")
    assert second["anthropic-beta"] == "context-management-2025-06-27,mine"


def test_a_missing_key_or_library_is_named(store, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setitem(sys.modules, "botocore", None)
    [key], [library] = (replay.prepare(store, aimed(name)).refusals for name in ("anthropic", "bedrock"))
    assert "ANTHROPIC_API_KEY" in key
    assert library.endswith("pip install boto3")


def test_a_recorded_address_decides_nothing(store, provider):
    with Provider() as other:
        draft = drafted(
            store,
            "/elsewhere/chat/completions",
            CONVERSATIONS["openai"],
            host="127.0.0.1",
            **{"server.port": other.port},
        )
        sent(store, draft)
    assert (other.requests, provider.last.route) == ([], "/v1/chat/completions")


@pytest.mark.parametrize("name", ["openai", "azure", "anthropic", "bedrock", "gemini", "vertex", "ollama"])
def test_a_redirect_is_not_followed(store, provider, name):
    with Provider() as other:
        provider.default = lambda request: Raw(b"", "text/plain", 307, headers={"location": other.url + request.path})
        done = replay.send(store, replay.prepare(store, aimed(name))).wait()
    assert (other.requests, done["outcome"]) == ([], "failed")


def test_no_key_reaches_the_page_or_the_store(store, provider, monkeypatch):
    provider.default = Error(401, "Incorrect key: secret-OPENAI")
    prepared = replay.prepare(store, aimed("openai"))
    done = replay.send(store, prepared).wait()
    assert "Incorrect key" in done["error"]
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url.replace("://", "://user:secret-url@"))
    shown = [replay.providers(), replay.prepare(store, aimed("openai")).to_json(), done]
    assert "secret-" not in json.dumps(shown) + repr(store.record(done["id"])) + repr(prepared)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("openai-responses", {**ASK, "conversation": "conv_1"}),
        ("openai-responses", {**ASK, "tools": [{**MCP, "require_approval": "never"}]}),
        ("openai-responses", {**ASK, "tools": [{**MCP, "require_approval": {"never": {"tool_names": ["buy"]}}}]}),
        (
            "openai-responses",
            {**ASK, "input": [{"type": "additional_tools", "tools": [{**MCP, "require_approval": "never"}]}]},
        ),
        ("openai-responses", {**ASK, "tools": [MCP], "input": [{"type": "mcp_approval_response", "approve": True}]}),
        ("openai-responses", {**ASK, "tools": [{"type": "code_interpreter", "container": "cntr_1"}]}),
        ("anthropic", {**CLAUDE, "mcp_servers": [SERVER]}),
        (
            "anthropic",
            {**CLAUDE, "mcp_servers": [SERVER], "tools": [{"type": "mcp_toolset", "mcp_server_name": "shop"}]},
        ),
        ("anthropic", {**CLAUDE, "thread": {"type": "continue", "previous_message_id": "msg_unseen"}}),
        ("gemini", {"contents": [{"parts": [{"text": "Hi"}]}], "tools": [{"mcpServers": [{"name": "shop"}]}]}),
    ],
)
def test_side_effects_need_permission(store, provider, name, body):
    draft = drafted(store, name, body)
    prepared = replay.prepare(store, draft)
    assert prepared.side_effects
    with pytest.raises(replay.ReplayError, match="Allow side effects"):
        replay.send(store, prepared)
    assert provider.requests == []
    draft.allow_side_effects = True
    sent(store, draft, stream=False)
    assert provider.last.json == body


def test_a_remote_tool_that_asks_first_is_no_side_effect(store):
    draft = drafted(store, "openai-responses", {**ASK, "tools": [MCP]})
    assert body_of(store, draft)["tools"] == [MCP]
    draft.base_url = "http://127.0.0.1:1"  # only OpenAI is known to ask by default
    assert replay.prepare(store, draft).side_effects


@pytest.mark.parametrize("tools", [[], [{"type": "mcp_toolset", "mcp_server_name": "shop"}]])
def test_a_removed_server_is_not_contacted(store, provider, tools):
    draft = drafted(store, "anthropic", {**CLAUDE, "mcp_servers": [SERVER], "tools": tools})
    draft.allow_side_effects = True
    sent(store, draft)
    assert "mcp-client" in provider.last.headers["anthropic-beta"]
    draft.tools = []
    assert body_of(store, draft) == CLAUDE


@pytest.mark.parametrize("keep_body", [True, False])
@pytest.mark.parametrize(
    "secret", [{"authorization": "token"}, {"server_url": "https://shop.example/Ab1Cd2Ef3Gh4Ij5Kl6Mn7/mcp"}]
)
def test_a_redacted_credential_is_never_sent(store, provider, secret, keep_body):
    draft = drafted(store, "openai-responses", {**ASK, "tools": [MCP | secret]}, keep_body=keep_body)
    assert "[redacted]" in replay.prepare(store, draft).refusals[0]
    draft.tools = [MCP | secret]
    assert "[redacted]" in json.dumps(replay.prepare(store, draft).to_json()["body"])
    done = sent(store, draft)
    assert provider.last.json["tools"] == [MCP | secret]
    assert b"[redacted]" in store.record(done["id"]).body


def test_the_marker_in_a_prompt_is_only_text(store):
    assert body_of(store, drafted(store, "openai-responses", {**ASK, "input": "[redacted]", "tools": [MCP]}))


def test_an_unknown_list_is_not_sent_as_none(store):
    body = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}], "cachedContent": "cachedContents/1"}
    draft = drafted(store, "gemini", body)
    assert body_of(store, draft) == body
    draft.provider = "openai"
    prepared = replay.prepare(store, draft)
    assert (prepared.body, "unknown" in prepared.refusals[0]) == (None, True)
    draft.tools = []
    assert "tools" not in body_of(store, draft)


def test_a_catalog_says_that_the_model_may_not_have_had_it(store):
    draft = drafted(store, "openai", keep_body=False, **{names.TOOLS_SOURCE: "agno.agent.tools"})
    assert "(agno.agent.tools): the model may not have had" in " ".join(replay.prepare(store, draft).warnings)


@pytest.mark.parametrize(("capture", "warned"), [("mirrored", True), (None, True), ("exact", False)])
def test_a_mirrored_list_says_that_it_may_be_incomplete(store, capture, warned):
    draft = drafted(store, "openai", keep_body=False, **{names.TOOLS_CAPTURE: capture})
    assert ("were mirrored" in " ".join(replay.prepare(store, draft).warnings)) == warned


@pytest.mark.parametrize("name", ["openai", "openai-responses", "anthropic", "bedrock", "gemini", "ollama"])
def test_an_answer_streams_and_can_be_cancelled(store, provider, name):
    hold = threading.Event()
    provider.script(
        Reply(
            "Hello there",
            calls=[Call("refund", {"order": 1})],
            hold=hold,
            hold_at={"anthropic": 4, "openai-responses": 6}.get(name, 2),
        )
    )
    run = replay.send(store, replay.prepare(store, aimed(name)))
    events = iter(run)
    assert "Hello there".startswith(next(events)["message"]["parts"][0]["content"])
    run.cancel()
    *_, done = events
    hold.set()
    assert done["outcome"] == store.record(done["id"]).attributes[names.OUTCOME] == "cancelled"


@pytest.mark.parametrize("name", ["openai", "anthropic", "bedrock", "gemini", "ollama"])
def test_a_broken_answer_is_not_complete(store, provider, name):
    provider.script(Reply(end_at=2), Reply(cut_at=2), Raw(b"<html>Sign in</html>", "text/html", 200))
    prepared = replay.prepare(store, aimed(name))
    assert [replay.send(store, prepared).wait()["outcome"] != "complete" for _ in range(3)] == [True] * 3


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_half_an_emoji_is_sent_as_recorded(store, provider, name):
    body = json.loads(json.dumps(CONVERSATIONS[name]).replace("Go on", r"Go \ud83e"))
    sent(store, drafted(store, name, body), stream=False)
    assert provider.last.json == body


def test_a_role_that_is_not_valid_text_is_refused(store):
    draft = replay.Draft(model="m", messages=[{"role": "\ud83e", "parts": []}])
    assert replay.prepare(store, draft).refusals[0].startswith("The draft cannot be read")
