"""Model spans made by hand, and ClickHouse (chdb) loaded as the Collector's exporter would load it."""

import base64
import contextlib
import itertools
import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from raindrop.export.otlp import otlp_sink
from raindrop.records import attributes as names
from raindrop.records.record import SpanRecord
from raindrop.tools.model import Tool, ToolList
from support.collector import Collector

START = 1_767_225_600 * 10**9  # 2026-01-01T00:00:00Z
SECOND = 10**9
_numbers = itertools.count(1)


def function(name, schema=None, **fields):
    return Tool(type="function", name=name, input_schema=schema, **fields)


def call(tools=(), called=(), *, at=None, trace=None, span_id=None, choice=None, attributes=None, **fields):
    """`tools` holds names or Tools, or is None for unknown. `called` holds names, or pairs of name and arguments."""
    number = next(_numbers)
    at = number if at is None else at
    made = [(each, {}) if isinstance(each, str) else each for each in called]
    parts = [{"type": "tool_call", "id": "c", "name": name, "arguments": arguments} for name, arguments in made]
    usual = {
        names.OPERATION: "chat",
        names.PROVIDER: "openai",
        names.REQUEST_MODEL: "m",
        names.OUTCOME: "complete",
        names.INPUT_TOKENS: 11,
        names.OUTPUT_TOKENS: 7,
        names.INPUT_MESSAGES: json.dumps([{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]),
        names.OUTPUT_MESSAGES: json.dumps([{"role": "assistant", "parts": parts}]),
        names.TOOLS_CALLED: [name for name, _ in made] or None,
        names.TOOL_CHOICE: choice and json.dumps(choice),
    }
    if tools is not None:
        tools = ToolList(function(each) if isinstance(each, str) else each for each in tools)
        usual |= {names.TOOLS_CAPTURE: "exact", names.TOOLS_DIGEST: tools.digest}
    return SpanRecord(
        name="chat m",
        trace_id=trace or 0xF << 124 | number,
        span_id=span_id or 0xF << 60 | number,
        start_ns=START + at * SECOND,
        end_ns=START + at * SECOND + SECOND // 2,
        attributes={name: value for name, value in {**usual, **(attributes or {})}.items() if value is not None},
        tools=tools,
        client=True,
        **fields,
    )


def said(text, role="user"):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asked_for(*calls):
    """An assistant's message. Each call is an id, a name and arguments."""
    parts = [{"type": "tool_call", "id": id, "name": name, "arguments": arguments} for id, name, arguments in calls]
    return {"role": "assistant", "parts": parts}


def result(id, response, **fields):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": response, **fields}]}


def step(messages, answer, tools=("lookup",), *, attributes=None, **fields):
    """A call with these input messages and this output message."""
    called = [part["name"] for part in answer["parts"] if part["type"] == "tool_call"]
    both = {names.INPUT_MESSAGES: json.dumps(messages), names.OUTPUT_MESSAGES: json.dumps([answer])}
    return call(tools, called, attributes={**both, **(attributes or {})}, **fields)


def exchange(prompt, tool, response, *, at=None, is_error=None, **fields):
    """One trace of two calls: the first calls the tool, and the second carries its result."""
    number = next(_numbers)
    id, fields = f"call_{number:012}", {"trace": 0xE << 124 | number, **fields}
    made = asked_for((id, tool, {"order": number}))
    history = [said(prompt), made, result(id, response, is_error=is_error)]
    return [
        step(history[:1], made, [tool], at=at, **fields),
        step(history, said("Done.", "assistant"), [tool], at=None if at is None else at + 1, **fields),
    ]


def conversation(calls):
    """Each call adds 2.25 KB of text that does not compress."""
    chance, wire = random.Random(1), []
    for _ in range(calls):
        wire.append({"role": "user", "content": base64.b64encode(chance.randbytes(840)).decode()})
        answer = {"role": "assistant", "content": base64.b64encode(chance.randbytes(840)).decode()}
        body = json.dumps({"model": "m", "messages": wire}).encode()
        yield step(
            [said(each["content"], each["role"]) for each in wire], said(answer["content"], "assistant"), body=body
        )
        wire.append(answer)


def scope(kind, name, *, trace, at, seconds=1, span_id=None, attributes=None, **fields):
    """The span of an agent, a workflow or a tool."""
    return SpanRecord(
        name=f"{name}.{kind}",
        trace_id=trace,
        span_id=span_id or next(_numbers),
        start_ns=START + int(at * SECOND),
        end_ns=START + int((at + seconds) * SECOND),
        attributes={names.SPAN_KIND: kind, names.ENTITY_NAME: name, **(attributes or {})},
        **fields,
    )


# The types, codecs, partitions and order of the exporter's traces table, less the columns that we never read.
TABLE = """
CREATE TABLE {name} (
    Timestamp DateTime64(9) CODEC(Delta(8), ZSTD(3)),
    TraceId String CODEC(ZSTD(3)), SpanId String CODEC(ZSTD(3)), ParentSpanId String CODEC(ZSTD(3)),
    SpanName LowCardinality(String) CODEC(ZSTD(3)), SpanKind LowCardinality(String) CODEC(ZSTD(3)),
    ServiceName LowCardinality(String) CODEC(ZSTD(3)),
    ResourceAttributes Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    SpanAttributes Map(LowCardinality(String), String) CODEC(ZSTD(3)),
    Duration UInt64 CODEC(T64, ZSTD(3)),
    StatusCode LowCardinality(String) CODEC(ZSTD(3)), StatusMessage String CODEC(ZSTD(3))
) ENGINE = MergeTree PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toDateTime(Timestamp), Timestamp)
"""


def exported_rows(records):
    """Send spans through our OTLP exporter, and give what arrived as rows of the table."""
    with Collector() as collector:
        for resource, some in itertools.groupby(records, lambda record: record.resource):
            sink = otlp_sink(
                endpoint=collector.url + "/v1/", resource_attributes={"service.name": "unknown_service", **resource}
            )
            for record in some:
                sink.emit(record)
            assert sink.flush(60)
    return [
        (
            span.proto.start_time_unix_nano,
            span.trace_id,
            span.span_id,
            span.parent_id or "",
            span.name,
            "Client" if span.proto.kind == 3 else "Internal",
            span.resource["service.name"],
            _as_text(span.resource),
            _as_text(span.attributes),
            span.proto.end_time_unix_nano - span.proto.start_time_unix_nano,
            "Error" if span.proto.status.code == 2 else "Unset",
            span.proto.status.message,
        )
        for span in collector.spans
    ]


def _as_text(attributes):
    return {
        name: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        for name, value in attributes.items()
    }


def load_table(client, records, name=None):
    name = name or f"spans_{next(_numbers)}"
    client.command(TABLE.format(name=name))
    if rows := exported_rows(records):
        client.insert(name, rows)
    return name


@contextlib.contextmanager
def over_http(client, password):
    """ClickHouse's HTTP interface, as far as reading goes, in front of a chdb client. Gives its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
            given = base64.b64decode(self.headers.get("authorization", "Basic ").split(" ")[1]).decode()
            values = {name[6:]: value for name, value in parse_qsl(urlsplit(self.path).query) if name[:6] == "param_"}
            if given.partition(":")[2] != password:
                status, body = 403, b"Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)"
            else:
                try:
                    status, body = 200, client._backend._run(query, "TabSeparated", values).bytes()
                except Exception as error:
                    status, body = 404, str(error).encode()
            self.send_response(status)
            if status != 200:
                self.send_header("X-ClickHouse-Exception-Code", body.split(b"Code: ")[1].split(b".")[0].decode())
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
