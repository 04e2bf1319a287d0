"""A loopback OTLP endpoint that counts the spans which hold a workload's tools."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take(self):
        """The spans that have arrived since the last time."""
        bodies, self.bodies = self.bodies, []
        resources = (each for body in bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans)
        return [span for resource in resources for scope in resource.scope_spans for span in scope.spans]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path.endswith("/traces"):
            self.server.bodies.append(body)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


def holds(span, names):
    """Whether each name is on the span, in the order sent."""
    data, position = span.SerializeToString(), 0
    return all((position := data.find(name.encode(), position)) >= 0 for name in names)


def attributes(span):
    return {each.key: _plain(each.value) for each in span.attributes}


def _plain(value):
    kind = value.WhichOneof("value")
    return tuple(map(_plain, value.array_value.values)) if kind == "array_value" else getattr(value, kind)
