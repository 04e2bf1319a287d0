"""Bodies and payloads for testing the wire formats without a server."""

import base64
import json
import struct
import zlib

from raindrop.formats import format_for
from raindrop.tools.model import Unknown


def encode(value):
    return value if isinstance(value, bytes | list) else json.dumps(value).encode()


def read(path, body, payload=None):
    """The request, and the response if there is a payload."""
    wire_format = format_for(path)
    request = wire_format.read_request(encode(body), path.partition("?")[0])
    return request if payload is None else (request, wire_format.read_response(request, encode(payload)))


def offered(request):
    """The names of the request's tools, or the reason why they are unknown."""
    return request.tools.reason if isinstance(request.tools, Unknown) else request.tools.names


def parts_of(response, kind):
    return [part for message in response.messages for part in message["parts"] if part["type"] == kind]


def calls(response):
    return [(part.get("id"), part["name"], part["arguments"]) for part in parts_of(response, "tool_call")]


def text_of(response):
    return "".join(part["content"] for part in parts_of(response, "text"))


def tokens(response):
    return response.usage.get("gen_ai.usage.input_tokens"), response.usage.get("gen_ai.usage.output_tokens")


def sse(*events):
    return b"".join(b"data: %b\n\n" % encode(event) for event in events)


def frame(payload, **headers):
    """One frame of an AWS event stream."""
    head = b""
    for key, value in headers.items():
        name = b":" + key.replace("_", "-").encode()
        head += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    body = encode(payload)
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def chunk(event):
    return {"bytes": base64.b64encode(encode(event)).decode()}
