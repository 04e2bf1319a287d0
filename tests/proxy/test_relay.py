"""What passes through the proxy, and what is recorded of it."""

import gzip
import http.client
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import brotli
import pytest
import zstandard

from raindrop import testing
from raindrop_playground import open_store
from support.provider import Call, Error, Hangup, Provider, Raw, Reply
from support.proxy import CHAT, REFUND, SCHEMA, Records, chat, function_tools, proxying, recorded

KEY = "sk-test-0123456789abcdefghij"
MESSAGES = [{"role": "user", "content": "Hello"}]
ANSWER = {"choices": [{"message": {"role": "assistant", "content": "Packed"}, "finish_reason": "stop"}]}


@pytest.fixture
def records():
    return Records()


@pytest.fixture
def proxy(provider, records):
    with proxying(provider, records) as running:
        yield running


def settled(records, count=1):
    """A call is recorded just after its last byte has gone to the client."""
    deadline = time.monotonic() + 20
    while len(records) < count and time.monotonic() < deadline:
        time.sleep(0.005)
    assert len(records) == count
    return records[-1]


def test_a_capture_of_hand_written_posts_leaves_the_proxys_own_alone(proxy, records):
    with testing.capture(capture_http=True) as calls:
        proxy.send().read()
        settled(records)
    assert calls == []


def ask_openai(url):
    import openai

    client = openai.OpenAI(base_url=f"{url}/openai/v1")
    return list(client.chat.completions.create(model="m", messages=MESSAGES, tools=[REFUND], stream=True))


def ask_responses(url):
    import openai

    tools = [{"type": "function", **REFUND["function"]}]
    return openai.OpenAI(base_url=f"{url}/openai/v1").responses.create(model="m", input="Hello", tools=tools)


def ask_anthropic(url):
    import anthropic

    client, tools = anthropic.Anthropic(base_url=f"{url}/anthropic"), [{"name": "refund", "input_schema": SCHEMA}]
    return list(client.messages.create(model="m", max_tokens=9, messages=MESSAGES, tools=tools, stream=True))


def ask_gemini(url):
    from google import genai

    config = {"tools": [{"function_declarations": [{"name": "refund", "parameters_json_schema": SCHEMA}]}]}
    with genai.Client(api_key="k", http_options={"base_url": f"{url}/gemini"}) as client:
        return list(client.models.generate_content_stream(model="m", contents="Hello", config=config))


def ask_ollama(url):
    import ollama

    return list(ollama.Client(host=f"{url}/ollama").chat("m", MESSAGES, tools=[REFUND], stream=True))


@pytest.mark.parametrize("ask", [ask_openai, ask_responses, ask_anthropic, ask_gemini, ask_ollama])
def test_the_span_is_the_one_that_the_sdk_seam_makes(provider, proxy, records, ask):
    provider.script(Call("refund", {"order": 1}))
    with testing.capture() as calls:
        ask(proxy.url)
    theirs, ours = calls[0].record, settled(records)

    def comparable(record):
        return {name: value for name, value in record.attributes.items() if name not in ("url.path", "server.port")}

    assert (ours.name, comparable(ours), ours.tools.digest) == (theirs.name, comparable(theirs), theirs.tools.digest)
    assert list(ours.tools.names) == provider.last.tool_names == ["refund"]
    assert (ours.body, ours.attributes["server.port"]) == (provider.last.body, provider.port)


def test_bytes_and_headers_pass_unchanged(provider, proxy):
    provider.script(Raw(b'{ "odd" :1 }', "application/x-odd", 207, headers={"set-cookie": "a=1", "keep-alive": "9"}))
    body = b'{ "model":"m",\n"messages":[], "note":"\xc3\xa9" }'
    headers = {"Authorization": "Bearer k", "X-Odd": "a, b", "Connection": "close, x-hop", "X-Hop": "1"}
    response = proxy.send(f"{CHAT}?b=%2f+%7E&a", body, headers)

    assert (response.status, response.reason, response.read()) == (207, "Scripted", b'{ "odd" :1 }')
    assert {name.lower(): value for name, value in response.getheaders()} == {
        "content-type": "application/x-odd",
        "content-length": "12",
        "set-cookie": "a=1",
        "x-request-id": "req_1",
        "x-amzn-requestid": "req_1",
        "connection": "close",
    }
    assert (provider.last.path, provider.last.body) == ("/v1/chat/completions?b=%2f+%7E&a", body)
    assert provider.last.headers == {
        "host": f"127.0.0.1:{provider.port}",
        "accept-encoding": "identity",
        "authorization": "Bearer k",
        "content-length": str(len(body)),
        "x-odd": "a, b",
    }
    proxy.send().read()
    assert "cookie" not in provider.last.headers


@pytest.mark.parametrize(
    ("encoding", "pack"), [("gzip", gzip.compress), ("br", brotli.compress), ("zstd", zstandard.compress)]
)
def test_compression_is_kept_on_the_wire_and_read_for_the_span(provider, proxy, records, encoding, pack):
    request, answer = pack(chat().encode()), pack(json.dumps(ANSWER).encode())
    provider.script(Raw(answer, headers={"content-encoding": encoding}))
    assert proxy.send(body=request, headers={"Content-Encoding": encoding}).read() == answer
    assert (provider.last.body, provider.last.headers["content-encoding"]) == (request, encoding)
    record = settled(records)
    assert list(record.tools.names) == ["refund"]
    assert "Packed" in record.attributes["gen_ai.output.messages"]


def test_a_body_that_cannot_be_read_goes_through_and_its_list_is_unknown(provider, proxy, records):
    provider.script(Raw(ANSWER))
    assert proxy.send(headers={"Content-Encoding": "gzip"}).status == 200
    record = settled(records)
    assert (record.tools, record.attributes["raindrop.tools.unknown"]) == (None, "request.unreadable")


def test_a_chunked_call_is_recorded(provider, proxy, records):
    body = chat().encode()
    assert proxy.send(body=iter([body[:9], body[9:]]), headers={"Expect": "100-continue"}).status == 200
    assert provider.last.body == settled(records).body == body


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v1/models?limit=1", None),
        ("GET", "/v1/chat/completions", None),
        ("DELETE", "/v1/files/a%2Fb", None),
        ("POST", "/v1/embeddings", b"{}"),
        pytest.param("POST", "/v1/files", b"x" * 3_000_000, id="upload"),
    ],
)
def test_other_requests_pass_and_make_no_span(provider, records, method, path, body):
    provider.script(Raw(b"fine"))
    with proxying(provider, records) as proxy:
        assert proxy.send(f"/openai{path}", body, method=method).read() == b"fine"
    assert (provider.last.method, provider.last.path, provider.last.body) == (method, path, body or b"")
    assert "transfer-encoding" not in provider.last.headers
    assert records == []


@pytest.mark.parametrize("packed", [False, True])
def test_the_first_chunk_arrives_before_the_second_is_sent(provider, proxy, records, packed):
    provider.script(Reply(hold=(go_on := threading.Event()), hold_at=1, gzip=packed))
    response = proxy.send(body=chat(stream=True))
    first = response.read1()
    assert first
    go_on.set()
    whole = first + response.read()
    assert (gzip.decompress(whole) if packed else whole).endswith(b"data: [DONE]\n\n")
    assert settled(records).attributes["raindrop.call.outcome"] == "complete"


@pytest.mark.parametrize("begun", [b"", b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\n:\n\r\n"])
def test_a_client_that_hangs_up_closes_a_silent_upstream(provider, records, begun):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
        with proxying(provider, records, OPENAI_BASE_URL=address) as proxy:
            client = http.client.HTTPConnection("127.0.0.1", proxy.port)
            client.request("POST", CHAT, chat(stream=True))
            with server.accept()[0] as upstream:
                upstream.settimeout(20)
                upstream.sendall(begun)
                if begun:
                    assert client.getresponse().read1() == b":\n"
                client.close()
                while upstream.recv(65536):  # a timeout here is the failure
                    pass
            record = settled(records)
    assert (record.attributes["raindrop.call.outcome"], list(record.tools.names)) == ("cancelled", ["refund"])


def test_a_call_still_open_at_the_end_is_recorded(provider, records):
    provider.script(Reply(hold=threading.Event()))
    with proxying(provider, records) as proxy:
        response = proxy.send(body=chat(stream=True))
        response.read1()
    assert [record.attributes["raindrop.call.outcome"] for record in records] == ["cancelled"]


def test_an_error_passes_as_it_is(provider, proxy, records):
    provider.script(Error(429, "Slow down", headers={"retry-after": "3"}))
    response = proxy.send()
    assert (response.status, response.getheader("retry-after")) == (429, "3")
    assert json.load(response)["error"]["message"] == "Slow down"
    record = settled(records)
    assert (record.error, record.attributes["http.response.status_code"]) == ("Slow down", 429)


def test_a_dead_upstream_gives_a_502_that_names_it(provider, records):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        with proxying(provider, records, OPENAI_BASE_URL=f"http://me:{KEY}@{host}/v1") as proxy:
            response = proxy.send(f"{CHAT}?key={KEY}")
            message = json.load(response)["error"]["message"]
    assert response.status == 502
    assert message == f"raindrop proxy: no answer from openai at http://{host}: Connection refused"
    assert (records[0].attributes["raindrop.call.outcome"], list(records[0].tools.names)) == ("failed", ["refund"])


def test_a_call_is_never_sent_twice(provider, proxy):
    provider.script("Opens the connection", Hangup())
    proxy.send().read()
    assert proxy.send().status == 502
    assert len(provider.requests) == 2


@pytest.mark.parametrize("stream", [True, False])
def test_an_answer_that_breaks_off_does_so_for_the_client_too(provider, proxy, records, stream):
    provider.script(Reply(cut_at=2))
    with pytest.raises(http.client.IncompleteRead) as broken:
        proxy.send(body=chat(stream=stream)).read()
    assert broken.value.partial.count(b"data: ") == 2 if stream else broken.value.partial
    assert settled(records).attributes["raindrop.call.outcome"] == "failed"


def test_200_streams_at_once_arrive_whole_and_are_all_recorded(provider, tmp_path):
    all_open, go_on = threading.Barrier(200), threading.Event()
    provider.default = lambda request: Reply(f"Answer {request.json['user']} ends", hold=go_on)

    def stream(number):
        response = proxy.send(body=chat(stream=True, user=str(number)))
        first = response.read1()
        all_open.wait(60)
        go_on.set()
        *events, done = (first + response.read()).decode().split("data: ")[1:]
        assert done == "[DONE]\n\n"
        return "".join(json.loads(event)["choices"][0]["delta"].get("content") or "" for event in events)

    with proxying(provider, open_store(tmp_path / "traces.db").sink()) as proxy, ThreadPoolExecutor(200) as pool:
        texts = list(pool.map(stream, range(200)))
    calls = recorded(tmp_path)
    assert texts == [f"Answer {number} ends" for number in range(200)]
    assert sorted(call.output[0]["parts"][0]["content"] for call in calls) == sorted(texts)
    assert all(function_tools(call) == provider.last.tools and call.outcome == "complete" for call in calls)


@pytest.mark.parametrize(
    ("traceparent", "ids"),
    [(f"00-{'ab' * 16}-{'cd' * 8}-01", (int("ab" * 16, 16), int("cd" * 8, 16))), ("00-not-an-id", None)],
)
def test_traceparent(provider, proxy, records, traceparent, ids):
    proxy.send(headers={"traceparent": traceparent}).read()
    record = settled(records)
    assert (record.trace_id, record.parent_id) == ids if ids else record.parent_id is None
    assert provider.last.headers["traceparent"] == traceparent


def test_a_failure_to_record_does_not_fail_the_call(provider, contained_errors):
    class Broken(Records):
        def emit(self, record):
            raise OSError("disk full")

    with proxying(provider, Broken()) as proxy:
        assert [b"Hello there" in proxy.send().read() for _ in range(2)] == [True, True]
    assert [site for site, _ in contained_errors] == ["a destination"] * 2
    contained_errors.clear()


def test_the_gate(provider, proxy, records, monkeypatch):
    monkeypatch.setenv("TRACELOOP_TRACE_CONTENT", "false")
    proxy.send().read()
    record = settled(records)
    assert (record.tools, record.body) == (None, None)
    assert "Hello" not in repr(record)


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        (CHAT, {"Host": "rebound.test"}, 403),
        (CHAT, {"Origin": "https://page.test"}, 403),
        (CHAT, {"Origin": "null"}, 403),
        ("/v1/chat/completions", {}, 404),
        ("/openai/admin", {}, 404),
        ("/openai/v1x/chat/completions", {}, 404),
        ("/openai/v1/../admin", {}, 404),
        ("/openai/v1/%2e%2E/admin", {}, 404),
        ("/openai/v1/..%5cadmin", {}, 404),
        ("/openai/v1/responses", {"Upgrade": "websocket"}, 426),
        (CHAT, {"Authorization": "AWS4-HMAC-SHA256 Credential=test"}, 400),
    ],
)
def test_refusals(provider, proxy, path, headers, status):
    response = proxy.send(path, headers=headers)
    assert (response.status, json.load(response)["error"]["type"]) == (status, "raindrop_proxy_error")
    assert provider.requests == []


def test_no_path_header_or_redirect_leads_to_another_server(provider, proxy):
    with Provider() as other:
        host = f"127.0.0.1:{other.port}"
        provider.default = Raw(b"", status=307, headers={"location": f"{other.url}/v1/messages"})
        for path in (f"{other.url}/anthropic/v1/messages", f"//{host}/v1/messages", f"/anthropic@{host}/v1/messages"):
            assert proxy.send(path).status == 404
        for path in (f"/anthropic//{host}/v1/messages", f"/anthropic/@{host}/", "/anthropic/v1/messages"):
            response = proxy.send(path, headers={"Host": host, "X-Forwarded-Host": host})
            assert (response.status, response.getheader("location")) == (307, f"{other.url}/v1/messages")
        assert (len(provider.requests), other.requests) == (3, [])


def test_a_call_past_the_limit_is_refused(provider, records, monkeypatch):
    monkeypatch.setattr("raindrop_playground.proxy.serving.MAX_CALL_BYTES", 100)
    with proxying(provider, records) as proxy:
        assert proxy.send().status == 413
    assert provider.requests == []


def test_an_added_upstream_names_the_provider_and_keeps_its_path_query_and_login(provider, records):
    with proxying(provider, records, f"acme=http://me:pw@127.0.0.1:{provider.port}/team/v2/?version=3") as proxy:
        assert proxy.send("/acme/v2/chat/completions?a=1").read()
    assert provider.last.path == "/team/v2/chat/completions?version=3&a=1"
    assert provider.last.headers["authorization"] == "Basic bWU6cHc="
    assert records[0].attributes["gen_ai.provider.name"] == "acme"


def test_a_network_proxy_is_used_for_an_upstream_beyond_this_machine(provider, records, monkeypatch):
    monkeypatch.setenv("http_proxy", provider.url)  # it is given the whole URL, so the name is never looked up
    with proxying(provider, records, "far=http://models.test/v1") as proxy:
        assert b"Hello there" in proxy.send("/far/v1/chat/completions").read()
        proxy.send().read()
    assert [each.path for each in provider.requests] == ["http://models.test/v1/chat/completions", CHAT[7:]]


def test_a_placeholder_key_is_not_cut_out_of_the_list(provider, proxy, records):
    proxy.send(headers={"Authorization": "Bearer refund"}).read()
    assert settled(records).body == provider.last.body


@pytest.mark.parametrize("ask", [ask_openai, ask_anthropic])
def test_an_sdks_retries_are_one_call(provider, tmp_path, ask):
    provider.script(Error(429), Error(500), "Done", *[Error(500)] * 3, "Again")
    with proxying(provider, open_store(tmp_path / "traces.db").sink()) as proxy:
        ask(proxy.url)
        with pytest.raises(Exception, match="500"):
            ask(proxy.url)
        ask(proxy.url)
    assert len(provider.requests) == 7
    assert [call.outcome for call in recorded(tmp_path)] == ["complete", "failed", "complete"]


@pytest.mark.parametrize(
    ("attempts", "calls"),
    [
        ([("0", {}), ("0", {}), ("1", {}), ("1", {}), ("1", {})], [0, 1, 1, 0, 4]),
        ([("0", {}), ("1", {"body": chat("Other")}), ("1", {"path": CHAT + "?a"}), ("2", {})], [0, 1, 2, 3]),
        ([("", {}), ("-1", {}), ("one", {}), ("9" * 5000, {}), ("1", {})], [0, 1, 2, 3, 4]),
    ],
)
def test_a_retry_replaces_only_the_attempt_before_it(provider, proxy, records, attempts, calls):
    provider.default = Error(500)
    for number, (count, request) in enumerate(attempts, 1):
        proxy.send(headers={"X-Stainless-Retry-Count": count}, **request).read()
        settled(records, number)
    spans = [(record.trace_id, record.span_id, record.start_ns) for record in records]
    assert [spans.index(each) for each in spans] == calls


def test_a_retry_stays_in_its_own_trace(provider, proxy, records):
    provider.default = Error(500)
    for number, (count, trace) in enumerate([("0", 1), ("0", 2), ("1", 1)], 1):
        proxy.send(headers={"X-Stainless-Retry-Count": count, "traceparent": f"00-{trace:032}-{number:016}-01"}).read()
        settled(records, number)
    assert ([record.trace_id for record in records], records[2].span_id) == ([1, 2, 1], records[0].span_id)


def test_a_retry_does_not_replace_an_equal_call_whose_stream_was_left(provider, proxy, records):
    provider.script(Error(429), Reply("Hello there", hold=(hold := threading.Event()), hold_at=2), "Done")
    for number, count in enumerate("001", 1):
        with proxy.send(body=chat(stream=True), headers={"X-Stainless-Retry-Count": count}) as response:
            response.read(1)
        settled(records, number)
    hold.set()
    assert records[0].span_id == records[2].span_id != records[1].span_id
