import json
import re

import pytest
from fastapi.testclient import TestClient

from raindrop_playground.server.app import STATIC, create_app, one_time_link
from support.provider import Call, Provider
from support.viewer import export, function, model_span

LOOKUP, REFUND = function("lookup"), function("refund")
USER = "traceloop.association.properties.user_id"


@pytest.fixture
def filled(api):
    spans = [
        model_span(1, [LOOKUP, REFUND], called=["refund"], trace=9),
        model_span(2, [LOOKUP], trace=9),
        model_span(3, None, attributes={USER: "u7"}),
    ]
    assert api.post("/v1/traces", json=export(*spans)).status_code == 200
    return api


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-environment")
        yield provider


def test_history_and_expectations(filled):
    (agent,) = filled.get("/api/history?tool_name=refund").json()["agents"]
    assert agent["changes"][0]["changes"]["removed"] == ["refund"]
    assert filled.put("/api/calls/last/expected", json={"tools": ["refund"]}).json()["expected"] == ["refund"]
    assert [call["model"] for call in filled.get("/api/calls?expected=true").json()["items"]] == ["model-3"]
    assert filled.put("/api/calls/last/expected", json={"tools": [""]}).status_code == 400
    assert filled.delete("/api/calls/last/expected").json()["expected"] is None


def test_dollars_and_cache_breaks(api):
    usage = {"gen_ai.request.model": "gpt-5", "gen_ai.usage.input_tokens": 2048}
    spans = [model_span(n, tools, attributes=usage) for n, tools in enumerate([[LOOKUP], [LOOKUP, REFUND]], 1)]
    assert api.post("/v1/traces", json=export(*spans)).status_code == 200
    assert [call["cost_usd"] > 0 for call in api.get("/api/calls").json()["items"]] == [True, True]
    assert api.get("/api/tools").json()["never_called"]["tools"] == ["lookup", "refund"]
    (found,) = api.get("/api/cache?model=gpt-5").json()["breaks"]
    assert (found["cause"], found["tools"], found["evidence"]) == ("added", ["refund"], "likely")
    assert [api.get("/api/cache?limit=0").json()[key] for key in ("total", "breaks")] == [1, []]


def test_calls_are_paged_and_filtered(filled):
    first = filled.get("/api/calls?limit=2").json()
    rest = filled.get("/api/calls", params={"limit": 2, "cursor": first["next"]}).json()
    assert [call["tools"] for call in first["items"] + rest["items"]] == [None, ["lookup"], ["lookup", "refund"]]
    assert rest["next"] is None
    for query, models in {"user=u7": ["model-3"], "tool=refund": ["model-1"], "since=1h": []}.items():
        assert [call["model"] for call in filled.get(f"/api/calls?{query}").json()["items"]] == models


def test_each_query_is_served(filled):
    assert [trace["call_count"] for trace in filled.get("/api/traces").json()["items"]] == [1, 2]
    assert filled.get(f"/api/traces/{9:032x}").json()["grid"]["refund"] == ["called", "not_offered"]
    assert filled.get(f"/api/calls/{2:016x}").json()["changes"]["removed"] == ["refund"]
    assert filled.get(f"/api/diff?a={2:016x}&b={1:016x}").json()["added"] == ["refund"]
    assert {tool["name"]: tool["offered"] for tool in filled.get("/api/tools").json()["tools"]} == {
        "lookup": 2,
        "refund": 1,
    }
    assert json.loads(filled.get("/api/tools/refund").json()["document"]) == REFUND
    why = filled.get("/api/why/refund?verdict=not_offered").json()
    assert {name for name, count in why["counts"].items() if count} == {"called", "not_offered", "unknown"}
    assert [call["model"] for call in why["calls"]] == ["model-2"]
    assert filled.get("/api/why/a%2Fb").json()["tool"] == "a/b"


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/api/calls?user_id=u7", 400, "user_id"),
        ("/api/calls?limit=1001", 400, "limit"),
        ("/api/calls?since=soon", 400, "'soon' is not a time"),
        ("/api/calls?cursor=x", 400, "cursor"),
        ("/api/calls/00", 400, "more than one"),
        ("/api/calls/ff", 404, "no call"),
        ("/api/tools/nothing", 404, "nothing"),
        ("/api/why/refund?verdict=maybe", 400, "not a verdict"),
    ],
)
def test_a_bad_query_names_its_cause(filled, path, status, cause):
    response = filled.get(path)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_every_api_route_is_documented_and_needs_the_token(api):
    document = api.get("/openapi.json", headers={"Authorization": ""}).json()
    assert set(re.findall(r'#/components/schemas/([^"]+)', json.dumps(document))) <= set(
        document["components"]["schemas"]
    )
    routes = [(method, path) for path, methods in document["paths"].items() for method in methods]
    assert {("get", "/api/calls"), ("post", "/api/replay/tool")} <= set(routes)
    for method, path in routes:
        assert document["paths"][path][method]["description"]
        for token in ("", "Bearer secre", "Bearer é".encode()) if path.startswith("/api/") else ():
            assert api.request(method, path, headers={"Authorization": token}).status_code == 401, path


def test_ingest_needs_the_token_unless_it_is_open(store):
    for open_ingest, headers, status in [
        (True, {}, 200),
        (False, {}, 401),
        (False, {"Authorization": "Bearer t"}, 200),
    ]:
        client = TestClient(create_app(store, "t", open_ingest=open_ingest), base_url="http://localhost")
        assert client.post("/v1/traces", json=export(model_span(1, [])), headers=headers).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:4319"}, 200),
        ({"Host": "rebound.example:4319"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "http://127.0.0.1:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_are_refused_even_with_the_token(api, headers, status):
    for method, path in [("GET", "/"), ("GET", "/api/calls"), ("POST", "/v1/traces")]:
        response = api.request(method, path, json=export(model_span(1, [])), headers=headers)
        assert response.status_code == status
        assert "default-src 'none'" in response.headers["content-security-policy"]


def test_the_page_never_writes_markup_from_text():
    for path in STATIC.rglob("*.js"):
        if path.parent.name != "vendor":
            assert not re.search("innerHTML|insertAdjacentHTML", path.read_text("utf-8"), re.IGNORECASE), path


def events(response):
    return [json.loads(line) for line in response.text.splitlines()]


def test_replays_are_streamed_stored_and_linked(filled, provider):
    provider.default = Call("lookup", {"order_id": 1})
    draft = filled.get(f"/api/replay/draft?call={2:016x}").json()
    response = filled.post("/api/replay?repeat=5", json=draft)
    done = [event for event in events(response) if event["type"] == "done"]
    assert sorted((event["run"], event["called"]) for event in done) == [(run, ["lookup"]) for run in range(5)]
    assert [request.tool_names for request in provider.requests] == [["lookup"]] * 5
    assert {call["id"] for call in filled.get(f"/api/calls/{2:016x}").json()["replays"]} == {e["id"] for e in done}
    assert filled.get("/api/why/lookup").json()["total"] == 3

    assert provider.last.headers["authorization"] == "Bearer sk-from-the-environment"
    shown = [response, filled.get("/api/replay/providers"), filled.post("/api/replay/prepare", json=draft)]
    assert "sk-from" not in "".join(each.text for each in [*shown, filled.get("/api/calls/last")])


def test_another_base_url_gets_no_key_of_ours(filled, provider):
    with Provider() as other:
        draft = filled.get(f"/api/replay/draft?call={2:016x}").json() | {"base_url": other.url + "/v1"}
        assert events(filled.post("/api/replay", json=draft))[-1]["outcome"] == "complete"
        assert "sk-from" not in str(other.last.headers)


def test_a_refused_draft_is_not_sent(filled, provider):
    unknown = filled.get(f"/api/replay/draft?call={3:016x}").json()
    for body, cause in [(json.dumps(unknown), "unknown"), ('{"modle": "m"}', "modle"), ("{", "not JSON")]:
        response = filled.post("/api/replay", content=body)
        assert response.status_code == 400
        assert cause in response.json()["detail"]
    assert provider.requests == []


def test_a_span_id_that_two_traces_use_can_be_replayed(api):
    api.post("/v1/traces", json=export(model_span(1, [LOOKUP], trace=5), model_span(1, [REFUND], trace=6)))
    draft = api.get(f"/api/replay/draft?call={5:032x}:{1:016x}").json()
    assert api.post("/api/replay/prepare", json=draft).json()["body"]["tools"][0]["function"]["name"] == "lookup"


def test_the_link_that_the_browser_is_started_with_gives_the_token_once(api):
    path = one_time_link(api.app, "secret")
    assert "secret" not in path
    assert [api.get(path, follow_redirects=False).headers["location"] for _ in range(2)] == ["/?token=secret", "/"]


def test_a_read_only_store_shows_replays_and_takes_no_spans(filled, store, provider):
    store.writable = False
    draft = filled.get(f"/api/replay/draft?call={2:016x}").json()
    done = events(filled.post("/api/replay", json=draft))[-1]
    assert (done["outcome"], done["error"], done["id"], store.count()) == ("complete", None, None, 3)
    assert "read-only" in filled.post("/v1/traces", json={}).json()["detail"]


def test_a_variable_goes_only_where_the_owner_allowed(api, store, provider, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "for-the-lab")
    url, messages = provider.url + "/lab/v1", [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]
    draft = {"provider": "compatible", "model": "m", "messages": messages, "base_url": url, "key_env": "LAB_KEY"}
    app = create_app(store, "secret", keys=[("LAB_KEY", url)])
    allowed = TestClient(app, base_url="http://localhost", headers=api.headers)
    edits = [{"key_env": "HOME"}, {"base_url": provider.url + "/v1"}, {"provider": "openai", "base_url": None}]
    for client, edit in [(api, {}), *((allowed, each) for each in edits)]:
        for path in ("/api/replay", "/api/replay/prepare"):
            assert client.post(path, json=draft | edit).status_code == 403
    assert provider.requests == []
    allowed.post("/api/replay", json=draft)
    assert provider.last.headers["authorization"] == "Bearer for-the-lab"
