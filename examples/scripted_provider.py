"""Stands in for a model, so that the examples need no key. It speaks Chat Completions, Messages and Converse.

Run it alone to have something to replay calls against: python examples/scripted_provider.py [PORT]
"""

import json
import re
import struct
import sys
import threading
import uuid
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def decide(body):
    """The script: `(text, None)` for an answer, or `(None, (tool, arguments))` for a call."""
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools") or []
    specs = [tool.get("function") or tool.get("toolSpec") or tool for tool in tools]
    offered = {spec.get("name"): spec.get("description") or "" for spec in specs}
    if body.get("tool_choice") in ("none", {"type": "none"}):
        offered = {}
    question, result = "", None
    for message in body["messages"]:
        said = json.dumps(message.get("content"), ensure_ascii=False)
        if message["role"] == "tool" or '"tool_result"' in said or '"toolResult"' in said:
            result = said
        elif message["role"] == "user" and ("submit" not in offered or not question):  # DSPy adds reminders
            question, result = said.lower(), None
    wants_refund = "refund" in question or "money back" in question
    if not (order := re.search(r"\b\d+\b", question)):
        return "Which order is this about?", None

    finding = re.search(r"(Order \d+ is|There is no order) [^.]*\.", result or "")
    refunded = finding and ("refunded" in finding[0] or "no order" in finding[0])
    if wants_refund and "refund" in offered and not refunded:
        return None, ("refund", {"order_id": int(order[0])})
    helpful = "lookup_order"
    if "where" in question:  # Like a model, it goes by the descriptions, so new wording can change its choice.
        helpful = next((name for name, description in offered.items() if "where" in description), "track_parcel")
    if result is None and helpful in offered:
        return None, (helpful, {"order_id": int(order[0])})
    text = finding[0] if finding else "I have no news of that order."
    text += " I am sorry, I cannot pay it back." if wants_refund and not refunded else ""
    return (None, ("submit", {"answer": text})) if "submit" in offered else (text, None)  # as DSPy ends a run


def chat_completion(model, text, call, tokens):
    message, finish = {"role": "assistant", "content": text}, "tool_calls" if call else "stop"
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"id": new_id("call"), "type": "function", "function": function}]
    usage = {"prompt_tokens": tokens, "completion_tokens": 12, "total_tokens": tokens + 12}
    head = {"id": new_id("chatcmpl"), "object": "chat.completion", "created": 0, "model": model, "usage": usage}
    delta = message | ({"tool_calls": [message["tool_calls"][0] | {"index": 0}]} if call else {})
    chunk = head | {
        "object": "chat.completion.chunk",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }
    whole = head | {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    return whole, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"


def anthropic_message(model, text, call, tokens):
    if call:
        block = {"type": "tool_use", "id": new_id("toolu"), "name": call[0], "input": call[1]}
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block, empty, delta = {"type": "text", "text": text}, {"text": ""}, {"type": "text_delta", "text": text}
    stop, usage = {"stop_reason": "tool_use" if call else "end_turn"}, {"input_tokens": tokens, "output_tokens": 12}
    head = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
    events = [
        {"type": "message_start", "message": head},
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]
    return head | stop | {"content": [block]}, "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)


def converse(model, text, call, tokens):
    block = {"toolUse": {"toolUseId": new_id("tooluse"), "name": call[0], "input": call[1]}} if call else {"text": text}
    usage = {"inputTokens": tokens, "outputTokens": 12, "totalTokens": tokens + 12}
    output = {"message": {"role": "assistant", "content": [block]}}
    stop = {"stopReason": "tool_use" if call else "end_turn"}
    events = {"messageStart": {"role": "assistant"}}
    if call:
        start = {"toolUse": {key: block["toolUse"][key] for key in ("toolUseId", "name")}}
        events["contentBlockStart"] = {"contentBlockIndex": 0, "start": start}
    delta = {"toolUse": {"input": json.dumps(call[1])}} if call else block
    events["contentBlockDelta"] = {"contentBlockIndex": 0, "delta": delta}
    events |= {"contentBlockStop": {"contentBlockIndex": 0}, "messageStop": stop, "metadata": {"usage": usage}}
    return {"output": output, **stop, "usage": usage}, b"".join(aws_frame(*event) for event in events.items())


def aws_frame(kind, event):
    """One event of an AWS event stream: its lengths, headers and JSON, with two checksums."""
    headers = b""
    for name, value in ((b":event-type", kind.encode()), (b":message-type", b"event")):
        headers += struct.pack(">B", len(name)) + name + struct.pack(">BH", 7, len(value)) + value  # 7 is a string
    payload = json.dumps(event).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


SPEAKERS = {
    "completions": chat_completion,
    "messages": anthropic_message,
    "converse": converse,
    "converse-stream": converse,
}


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        speak = SPEAKERS.get(self.path.split("?")[0].split("/")[-1])
        if speak is None:
            self.send_error(404, "The scripted provider speaks Chat Completions, Messages and Converse only")
            return
        body = json.loads(raw)
        whole, stream = speak(body.get("model"), *decide(body), tokens=len(raw) // 4)
        if self.path.endswith("/converse-stream"):
            kind, answer = "application/vnd.amazon.eventstream", stream
        elif body.get("stream"):
            kind, answer = "text/event-stream", stream.encode()
        else:
            kind, answer = "application/json", json.dumps(whole).encode()
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *args):
        pass


@contextmanager
def serve(port=0):
    """Serves on loopback for the length of the block, and gives the URL."""
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


if __name__ == "__main__":
    with serve(int(sys.argv[1]) if sys.argv[1:] else 0) as url, suppress(KeyboardInterrupt):
        print(f"OpenAI's base URL: {url}/v1\nAnthropic's: {url}", flush=True)
        threading.Event().wait()
