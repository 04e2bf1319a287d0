"""A model provider on loopback: it speaks every wire format, follows a script and keeps what it received."""

import itertools
import json
import os
import socket
import socketserver
import threading
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

from support import oracle, spelling

_serial = itertools.count(1)


def _unique(prefix):
    return f"{prefix}_{os.getpid()}x{next(_serial)}"


@dataclass
class Call:
    """A tool call that the model makes."""

    name: str
    arguments: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: _unique("call"))


@dataclass(kw_only=True)
class Delivery:
    """How an answer travels. Positions count a stream's events; a negative one counts from its end."""

    headers: dict = field(default_factory=dict)
    gzip: bool = False
    delay: float = 0  # seconds before each event
    hold: threading.Event | None = None  # a stream waits for it at `hold_at`, any other answer before its headers
    hold_at: int = 2
    cut_at: int | None = None  # the connection drops here; a whole body drops half-way
    end_at: int | None = None  # the stream ends here, as valid HTTP


@dataclass
class Reply(Delivery):
    """What the model says, in whichever format the request used. With no text and no calls it says "Hello there"."""

    text: str | None = None
    calls: list = field(default_factory=list)
    input_tokens: int = 11
    output_tokens: int = 7
    id: str | None = None
    extra: dict = field(default_factory=dict)  # more top-level fields for the response object


@dataclass
class Error(Delivery):
    """An HTTP error in the request's format. It asks for a retry after 1 ms."""

    status: int = 400
    message: str = "The request was refused"


@dataclass
class Raw(Delivery):
    """Exact bytes; a list of them is sent as a stream, and anything else as JSON."""

    body: bytes | list | dict
    content_type: str = "application/json"
    status: int = 200


class Hangup(Delivery):
    """Closes the connection without an answer."""


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: dict  # names in lower case
    body: bytes
    reply: Delivery | None = None  # a Reply here has its id

    @cached_property
    def json(self):
        return json.loads(self.body)

    @cached_property
    def route(self):
        return unquote(self.path.partition("?")[0])

    @cached_property
    def format(self):
        return spelling.format_of(self.route)

    @property
    def tools(self):
        """The function tools in the body, as `{name, description, schema}`; an absent field is None."""
        return oracle.function_tools(self.json)

    @property
    def tool_names(self):
        return [tool["name"] for tool in self.tools]


class Provider:
    """Answers from the queue that `script` fills, then with `default`.

    An answer is a Reply, Error, Raw or Hangup, a string, a Call, or a function from the Request to one of those.
    """

    def __init__(self, default=None):
        self.default = default or Reply()
        self.requests = []
        self._queue = deque()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider, self._server.connections = self, set()
        self._closed = threading.Event()
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def script(self, *answers):
        self._queue.extend(answers)

    @property
    def last(self):
        return self.requests[-1]

    def close(self):
        if self._closed.is_set():
            return
        self._closed.set()
        socket.create_connection(("127.0.0.1", self.port)).close()  # wakes the accepting thread
        self._thread.join()
        self._server.server_close()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def _serve(self):
        while not self._closed.is_set():
            self._server.handle_request()

    def _answer(self, request):
        self.requests.append(request)
        try:
            answer = self._queue.popleft()
        except IndexError:
            answer = self.default
        if callable(answer):
            answer = answer(request)
        if isinstance(answer, str):
            answer = Reply(answer)
        elif isinstance(answer, Call):
            answer = Reply(calls=[answer])
        if isinstance(answer, Reply) and request.format is None:
            answer = Error(404, f"no model answers at {request.route}")
        if isinstance(answer, Reply):
            text = "Hello there" if answer.text is None and not answer.calls else answer.text
            answer = replace(answer, text=text, id=answer.id or _unique("resp"))
        request.reply = answer
        return answer

    def _wait(self, event):
        while event and not event.wait(0.02) and not self._closed.is_set():
            pass


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *args):
        pass

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self._read_body())
        answer = self.server.provider._answer(request)
        if isinstance(answer, Hangup):
            self.close_connection = True
            return
        status, headers = getattr(answer, "status", 200), {"x-request-id": "req_1", "x-amzn-requestid": "req_1"}
        if isinstance(answer, Raw):
            content_type, body = answer.content_type, answer.body
        elif isinstance(answer, Error):
            content_type, body = "application/json", spelling.error(request, answer)
            headers |= {"retry-after-ms": "1", "x-amzn-errortype": spelling.aws_error(status)}
        else:
            content_type, body = spelling.render(request, answer)
        headers |= {"content-type": content_type} | ({"content-encoding": "gzip"} if answer.gzip else {})
        send = self._send_stream if isinstance(body, list) else self._send_whole
        send(status, headers | answer.headers, body, answer)

    do_GET = do_PUT = do_DELETE = do_POST

    def _read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _send_whole(self, status, headers, body, answer):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        body = zlib.compress(body, wbits=31) if answer.gzip else body
        self.server.provider._wait(answer.hold)
        if answer.delay:
            time.sleep(answer.delay)
        head = _head(status, headers | {"content-length": len(body)})
        if answer.cut_at is not None:
            body, self.close_connection = body[: len(body) // 2], True
        self.wfile.write(head + body)

    def _send_stream(self, status, headers, events, answer):
        self.wfile.write(_head(status, headers | {"transfer-encoding": "chunked"}))
        packer = zlib.compressobj(wbits=31) if answer.gzip else None
        hold_at = answer.hold_at + len(events) * (answer.hold_at < 0)
        for position, event in enumerate(events[: answer.cut_at][: answer.end_at]):
            if position == hold_at:
                self.server.provider._wait(answer.hold)
            if answer.delay:
                time.sleep(answer.delay)
            self.wfile.write(_chunk(packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH) if packer else event))
        if answer.cut_at is None:
            self.wfile.write((_chunk(packer.flush()) if packer else b"") + _chunk(b""))
        else:
            self.close_connection = True


def _head(status, headers):
    lines = [f"HTTP/1.1 {status} Scripted", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    return "\r\n".join(lines).encode()


def _chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)
