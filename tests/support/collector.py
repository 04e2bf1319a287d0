"""A loopback OTLP/HTTP collector that also stands in for Raindrop's event endpoints."""

import contextlib
import json
import socket
import threading
import time
import zlib
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Request:
    path: str
    headers: dict  # lower-case names
    body: bytes  # decompressed; empty if it was refused unread
    status: int | str
    time: float
    port: int  # the client's, which tells connections apart


@dataclass
class Span:
    name: str
    trace_id: str
    span_id: str
    parent_id: str | None
    attributes: dict
    resource: dict
    proto: object

    @property
    def tools(self):
        documents = self.attributes.get("ai.prompt.tools")
        return None if documents is None else [json.loads(document) for document in documents]

    @property
    def tool_names(self):
        return None if self.tools is None else [tool["name"] for tool in self.tools]


class Collector:
    """`with Collector() as collector:`. It answers 413, without reading on, to a body over `max_bytes`."""

    def __init__(self, max_bytes=4 << 20, tls=None):
        self.max_bytes, self.tls = max_bytes, tls
        self.requests = []
        self.default = 200
        self.port = 0
        self._script = deque()
        self._server = None

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def script(self, *answers):
        """The next answers: a status, `(status, headers)`, `(status, headers, body)`, "hang" or "reset"."""
        self._script.extend(answers)

    def accepted(self, suffix=""):
        return [each for each in self.requests if each.status == 200 and each.path.split("?")[0].endswith(suffix)]

    def posts(self, suffix):
        """The JSON bodies accepted at a path such as `events/track_partial`, with arrays flattened."""
        bodies = [json.loads(request.body) for request in self.accepted(suffix)]
        return [item for body in bodies for item in (body if isinstance(body, list) else [body])]

    @property
    def events(self):
        return self.posts("events/track") + self.posts("events/track_partial")

    @property
    def spans(self):
        return [span for request in self.accepted("traces") for span in decode(request.body)]

    @property
    def model_spans(self):
        return [span for span in self.spans if span.proto.kind == span.proto.SPAN_KIND_CLIENT]

    def wait_for_a_request(self, timeout=60):
        deadline = time.monotonic() + timeout
        while not self.requests and time.monotonic() < deadline:
            time.sleep(0.01)

    def record(self, request):
        self.requests.append(request)

    def start(self):
        """Listen; after `stop()`, on the same port."""
        self._server = server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        if self.tls:
            server.socket = self.tls.wrap_socket(server.socket, server_side=True)
        server.collector, server.stopped, server.connections = self, threading.Event(), set()
        server.handle_error = lambda *_: None
        self.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        """Refuse connections, and cut those that are open."""
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
            for connection in list(server.connections):
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            server.stopped.set()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


def decode(body):
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = _attributes(group.resource)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex() or None
            yield Span(span.name, *ids, _attributes(span), resource, span)


def _attributes(message):
    return {pair.key: _value(pair.value) for pair in message.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return (
        [_value(item) for item in value.array_value.values] if kind == "array_value" else kind and getattr(value, kind)
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self):
        collector, length = self.server.collector, int(self.headers["content-length"])
        if length > collector.max_bytes:
            answer, body, self.close_connection = 413, b"", True
        else:
            body = self.rfile.read(length)
            if len(body) < length:
                return
            body = zlib.decompress(body, 47) if self.headers["content-encoding"] else body
            answer = collector._script.popleft() if collector._script else collector.default
        answer = answer if isinstance(answer, tuple) else (answer,)
        status, headers, reply = (*answer, *({}, b"")[len(answer) - 1 :])
        received = {name.lower(): value for name, value in self.headers.items()}
        collector.record(Request(self.path, received, body, status, time.monotonic(), self.client_address[1]))
        if status in ("hang", "reset"):
            self.close_connection = True
            self.server.stopped.wait(None if status == "hang" else 0)
            return
        self.send_response(status)
        for name, value in {**headers, "content-length": len(reply)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass
