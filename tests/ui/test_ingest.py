import base64
import gzip
import io
import json
import zlib

import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from raindrop.records import attributes as names
from raindrop_playground.otlp import spans as otlp
from raindrop_playground.otlp.decoding import read_json
from raindrop_playground.otlp.protobuf import read_protobuf
from raindrop_playground.server import http, ingest
from support.traces import SHAPES
from support.viewer import export, function, model_span, span

JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
REFUND = function("refund")
OPENAI_REFUND = {"name": "refund", "description": "Does a thing", "parameters": REFUND["inputSchema"]}


def with_base64_ids(one, encode=base64.b64encode):
    ids = {key: encode(bytes.fromhex(value)).decode() for key, value in one.items() if key.endswith("Id")}
    return one | ids


def protobuf(*spans):
    spans = [with_base64_ids(one, base64.urlsafe_b64encode) for one in spans]
    return ParseDict(export(*spans), ExportTraceServiceRequest()).SerializeToString()


COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress}
ENCODINGS = {
    "protobuf": lambda one: (protobuf(one), PROTOBUF),
    "hex": lambda one: (json.dumps(export(one)).encode(), JSON),
    "base64": lambda one: (json.dumps(export(with_base64_ids(one))).encode(), JSON),
    "saved by Windows": lambda one: (json.dumps(export(one), indent=2).encode("utf-8-sig"), JSON),
}


@pytest.mark.parametrize("zipped", [None, "gzip", "deflate"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_span_once(api, store, encoding, zipped):
    extra = {"n": 7, "x": 0.5, "no": False, "nested": {"a": [1, "b"]}, "raindrop.request.body": '{"é":1}'}
    status = {"code": 2, "message": "broke"}
    one = model_span(0xABC, [REFUND], called=["refund"], attributes=extra, parentSpanId="ff" * 8, kind=3, status=status)
    body, headers = ENCODINGS[encoding](one)
    if zipped:
        body, headers = COMPRESSORS[zipped](body), headers | {"Content-Encoding": zipped}
    for _ in range(2):
        response = api.post("/v1/traces", content=body, headers=headers)
        assert (response.status_code, response.content) == (200, b"" if encoding == "protobuf" else b"{}")

    [call] = api.get("/api/calls").json()["items"]
    assert (call["id"], call["trace_id"]) == (f"{0xABC:016x}", f"{0xABC:032x}")
    assert (call["tools"], call["called"], call["seconds"]) == (["refund"], ["refund"], 1)
    record = store.record("last")
    assert (record.parent_id, record.client, record.error, record.body) == (
        2**64 - 1,
        True,
        "broke",
        '{"é":1}'.encode(),
    )
    kept = {name: record.attributes.get(name) for name in (*extra, "service.name")}
    assert kept == extra | {"nested": '{"a":[1,"b"]}', "raindrop.request.body": None, "service.name": "shop"}


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": "m",
            "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": OPENAI_REFUND}),
            "llm.invocation_parameters": '{"tool_choice": "required"}',
        },
        {
            "llm.request.type": "chat",
            "gen_ai.request.model": "m",
            "llm.request.functions.0.name": "refund",
            "llm.request.functions.0.description": "Does a thing",
            "llm.request.functions.0.parameters": json.dumps(REFUND["inputSchema"]),
        },
        {
            "gen_ai.request.model": "m",
            "llm.request.functions.0.name": "refund",
            "llm.request.functions.0.description": "Does a thing",
            "llm.request.functions.0.arguments": json.dumps(REFUND["inputSchema"]),
        },
        {"gen_ai.request.model": "m", "gen_ai.tool.definitions": [{"type": "function", **OPENAI_REFUND}]},
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.model.id": "m",
            "ai.prompt.tools": [json.dumps(REFUND)],
            "ai.prompt.toolChoice": '{"type":"required"}',
        },
    ],
    ids=["openinference", "openllmetry", "older openllmetry-js", "otel", "vercel"],
)
def test_other_instrumentations_are_mirrored(api, attributes):
    api.post("/v1/traces", content=protobuf(span(1, attributes)), headers=PROTOBUF)
    call = api.get("/api/calls/last").json()
    assert (call["model"], call["capture"], call["definitions"]) == ("m", "mirrored", [REFUND])
    assert call["choice"] == ({"type": "required"} if "required" in str(attributes) else None)


@pytest.mark.parametrize(("source", "capture"), [({}, "exact"), ({names.TOOLS_SOURCE: "my.registry"}, "catalog")])
def test_a_list_that_is_sent_directly_is_exact_unless_it_has_a_source(api, source, capture):
    attributes = {"gen_ai.request.model": "m", names.TOOLS: [json.dumps(REFUND)], **source}
    api.post("/v1/traces", json=export(span(1, attributes)))
    call = api.get("/api/calls/last").json()
    assert (call["capture"], call["definitions"]) == (capture, [REFUND])


def test_cache_and_reasoning_counts_get_our_names(api):
    counts = {"prompt_details.cache_read": 1, "prompt_details.cache_write": 2, "completion_details.reasoning": 3}
    attributes = {"llm.model_name": "m"} | {f"llm.token_count.{name}": count for name, count in counts.items()}
    api.post("/v1/traces", json=export(span(1, attributes)))
    kept = api.get("/api/calls/last").json()["attributes"]
    ours = ("cache_read.input_tokens", "cache_write.input_tokens", "reasoning.output_tokens")
    assert [kept[f"gen_ai.usage.{name}"] for name in ours] == [1, 2, 3]


@pytest.mark.parametrize("shape", SHAPES)
def test_trace_files_as_others_save_them(api, shape):
    response = api.post("/v1/traces", content=SHAPES[shape](model_span(1, [REFUND]), model_span(2, [])), headers=JSON)
    assert response.json() == {}
    assert [call["tools"] for call in api.get("/api/calls").json()["items"]] == [[], ["refund"]]


def test_half_an_emoji_loses_nothing(api):
    one = model_span(1, [function("f", "a\ud83e")], said="b\ud83e", attributes={"note": "c\ud83e"}, name="d\ud83e")
    assert api.post("/v1/traces", content=json.dumps(export(one)), headers=JSON).status_code == 200
    call = api.get("/api/calls/last").json()
    assert call["definitions"][0]["description"] == "a\ud83e"
    assert call["attributes"]["note"] == "c\\ud83e"


def test_a_bad_span_is_named_and_the_rest_are_kept(api):
    good, bad = model_span(1, []), span(2, {}, name="lost")
    answer = api.post("/v1/traces", json=export(good, bad | {"traceId": "xyz"})).json()["partialSuccess"]
    assert answer == {"rejectedSpans": "1", "errorMessage": "span 'lost' has a missing or malformed id"}
    response = api.post("/v1/traces", content=protobuf(good, bad | {"endTimeUnixNano": str(2**63)}), headers=PROTOBUF)
    assert "out of range" in ExportTraceServiceResponse.FromString(response.content).partial_success.error_message
    assert [trace["call_count"] for trace in api.get("/api/traces").json()["items"]] == [1]


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\xff\xff", PROTOBUF, 400, "protobuf"),
        (b'{"resourceSpans": [', JSON, 400, "JSON"),
        (b'{"resourceLogs": []}', JSON, 400, "no resourceSpans"),
        (b"\x0a\x00", PROTOBUF, 400, "no span"),
        (b'{"resourceSpans": [{"otherSpans": [{}]}]}', JSON, 400, "no span"),
        (b'{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}', JSON, 400, "malformed id"),
        (b"\xff\xff", JSON, 400, "not JSON"),
        (zlib.compress(b"{}")[:-2], JSON | {"Content-Encoding": "deflate"}, 400, "not deflate"),
        (b"[" * 100_000, JSON, 400, "JSON"),
        (b"{}", JSON | {"Content-Encoding": "gzip"}, 400, "not gzip"),
        (gzip.compress(b"{}")[:-6], JSON | {"Content-Encoding": "gzip"}, 400, "not gzip"),
        (b"{}", JSON | {"Content-Encoding": "br"}, 415, "gzip"),
        (b"{}", {"Content-Type": "text/plain"}, 415, "text/plain"),
    ],
    ids=range(13),
)
def test_a_bad_body_is_refused_with_its_cause(api, body, headers, status, cause):
    response = api.post("/v1/traces", content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(("body", "headers"), [(b"", PROTOBUF), (b"{}", JSON), (b'{"resourceSpans": []}\n', JSON)])
def test_an_empty_export_succeeds_as_otlp_asks(api, body, headers):
    assert api.post("/v1/traces", content=body, headers=headers).status_code == 200


def test_the_size_limit_holds_when_declared_chunked_or_compressed(api, monkeypatch):
    for module in (http, ingest):
        monkeypatch.setattr(module, "MAX_BODY", 1000)
    small = json.dumps(export(span(1, {}))).encode()
    fits, over = small.ljust(1000), small.ljust(1001)
    for body, status in ((fits, 200), (over, 413)):
        assert api.post("/v1/traces", content=body, headers=JSON).status_code == status
        assert api.post("/v1/traces", content=iter([body]), headers=JSON).status_code == status
        for name, compress in COMPRESSORS.items():
            zipped = api.post("/v1/traces", content=compress(body), headers=JSON | {"Content-Encoding": name})
            assert zipped.status_code == status
    assert api.post("/api/replay/prepare", content=over).status_code == 413


ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["values", "key", "message"]), inner),
    max_leaves=4,
)
FIELDS = ["name", "traceId", "parentSpanId", "startTimeUnixNano", "attributes", "status", "kind"]
KINDS = ["stringValue", "intValue", "doubleValue", "arrayValue", "kvlistValue"]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.dictionaries(st.sampled_from(FIELDS), ANY, max_size=1), st.sampled_from(KINDS), ANY)
def test_any_json_is_a_well_formed_record_or_a_refusal(fields, kind, value):
    one = span(1, {}) | {"attributes": [{"key": "k", "value": {kind: value}}]} | fields
    [found] = read_json(io.BufferedReader(io.BytesIO(json.dumps(export(one)).encode())))
    if not isinstance(found, otlp.Problem):
        assert (type(found.name), type(found.error or "")) == (str, str)


NAMES = [value for name, value in vars(names).items() if name.isupper() and isinstance(value, str)]


@pytest.mark.parametrize("value", [2**63 - 1, float("nan"), True, "", "{", "[1]", ["x"], {"a": 1}], ids=repr)
def test_an_attribute_of_the_wrong_type_loses_no_span_and_breaks_no_page(api, value):
    spans = [model_span(n, [REFUND], trace=1, attributes={name: value}) for n, name in enumerate(NAMES, 1)]
    assert api.post("/v1/traces", content=protobuf(*spans), headers=PROTOBUF).status_code == 200
    trace = api.get("/api/traces/last").json()
    assert trace["span_count"] == len(NAMES)
    calls = [f"/api/calls/{each['id']}" for each in trace["spans"] if each["call"]]
    for path in ["/api/calls", "/api/traces", "/api/tools", "/api/why/refund", *calls]:
        assert api.get(path).status_code == 200


def test_a_list_that_repeats_is_read_once():
    spans = [model_span(1, [REFUND]), model_span(2, [REFUND]), model_span(3, [function("refund", "Reworded")])]
    first, second, third = read_protobuf(protobuf(*spans))
    assert first.tools is second.tools
    assert third.tools.tools[0].description == "Reworded"


@pytest.mark.parametrize("encoding", ["protobuf", "base64"])
def test_events_and_links_are_kept(api, encoding):
    told = {"attributes": span(1, {"exception.message": "broke"})["attributes"]}
    link = with_base64_ids({"traceId": "ab" * 16, "spanId": "cd" * 8})
    body, headers = ENCODINGS[encoding](
        span(1, {}, events=[{"name": "exception", "timeUnixNano": "5", **told}], links=[link])
    )
    api.post("/v1/traces", content=body, headers=headers)
    kept = api.get("/api/traces/last").json()["spans"][0]["attributes"]
    assert json.loads(kept[otlp.EVENTS]) == [
        {"name": "exception", "time_ns": 5, "attributes": {"exception.message": "broke"}}
    ]
    assert json.loads(kept[otlp.LINKS]) == [{"trace_id": "ab" * 16, "span_id": "cd" * 8, "attributes": {}}]
