"""What is sent and what comes back, spelled for each SDK. Needs no SDK, so the driver and its children agree."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from support import spelling

FORMATS = {
    "openai": "openai-chat",
    "anthropic": "anthropic",
    "bedrock": "bedrock-converse",
    "genai": "gemini",
    "langchain": "openai-chat",
}
MODELS = {
    "openai": "gpt-5",
    "anthropic": "claude-sonnet-5",
    "bedrock": "anthropic.claude-sonnet-5-v1:0",
    "genai": "gemini-3-pro",
    "langchain": "gpt-5",
}
WORKLOADS = {
    "none": "no tools",
    "10": "10 tools",
    "128": "128 tools",
    "history": "20 tools, 40 messages",
    "growing": "20 tools, growing",
    "stream": "200 chunks",
    "fresh": "128 tools, never the same",
}
SERIAL = "@serial@"  # replaced on each call, so that no two calls share this text
_SENTENCE = "The order left the warehouse on Monday, and the customer asks where it is now. "


@dataclass
class Case:
    """One exchange. A workload is a list of them, sent in turn."""

    request: str  # the SDK's arguments, as JSON
    chunks: list[bytes]
    content_type: str
    names: list[str] = field(default_factory=list)  # of the tools that the span must hold

    @property
    def stream(self):
        return self.content_type != "application/json"

    def arguments(self, serial):
        return json.loads(self.request.replace(SERIAL, f"{serial:08d}"))


def cases(sdk, workload):
    """`workload` is a name in `WORKLOADS`, a catalog of MCP tools (.json) or recorded exchanges (.jsonl)."""
    if workload.endswith(".jsonl"):
        return _recorded(sdk, Path(workload))
    if workload.endswith(".json"):
        return [case(sdk, json.loads(Path(workload).read_bytes())["tools"], 1)]
    if workload == "growing":
        return [case(sdk, tools(20), count) for count in range(1, 40, 2)]
    count = {"none": 0, "10": 10, "128": 128, "history": 20, "stream": 10, "fresh": 128}[workload]
    offered = tools(count, SERIAL if workload == "fresh" else "")
    return [case(sdk, offered, 40 if workload == "history" else 1, stream=workload == "stream")]


def tools(count, mark=""):
    properties = {
        "query": {"type": "string", "description": "The words to look for in the title and the text of a record"},
        "status": {"type": "string", "enum": ["open", "pending", "closed"], "description": "Only in this state"},
        "limit": {"type": "integer", "minimum": 1, "maximum": 100, "description": "How many records to return"},
        "labels": {"type": "array", "items": {"type": "string"}, "description": "Labels that a record must have"},
        "archived": {"type": "boolean", "description": "Whether to look among the archived records too"},
    }
    schema = {"type": "object", "properties": properties, "required": ["query"]}
    about = "Search the records of one department, newest first, and return the title and owner of each. " + mark
    return [{"name": f"search_{i:03d}_records", "description": about, "inputSchema": schema} for i in range(count)]


def case(sdk, tools, message_count, stream=False):
    # The last message is the user's, and is new on every call.
    turns = [(index % 2 == 1, _SENTENCE * 5) for index in reversed(range(1, message_count))]
    request = _REQUESTS[FORMATS[sdk]](MODELS[sdk], tools, [*turns, (False, _SENTENCE * 5 + SERIAL)], stream)
    names = [tool["name"] for tool in tools]
    calls = [SimpleNamespace(id="call_1", name=name, arguments={"query": "order"}) for name in names[:1]]
    text = "word word " if stream else "Let me look that up."
    reply = SimpleNamespace(id="reply_1", text=text, calls=calls, input_tokens=1200, output_tokens=40, extra={})
    whole, events = spelling.SPEAKERS[FORMATS[sdk]](reply, MODELS[sdk], request)
    if not stream:
        return Case(json.dumps(request), [json.dumps(whole).encode()], "application/json", names)

    word = next(index for index, event in enumerate(events) if "word " in json.dumps(event))
    events[word:word] = [events[word]] * (200 - len(events))
    if sdk == "bedrock":
        chunks = [spelling.frame(kind, data) for event in events for kind, data in event.items()]
        return Case(json.dumps(request), chunks, spelling.FRAMES, names)
    done = [b"data: [DONE]\n\n"] if FORMATS[sdk] == "openai-chat" else []
    return Case(json.dumps(request), [*map(spelling.sse, events), *done], spelling.SSE, names)


def _chat(model, tools, turns, stream):
    messages = [{"role": "assistant" if by_model else "user", "content": text} for by_model, text in turns]
    declared = [{"type": "function", "function": _declare(tool, "parameters")} for tool in tools]
    streaming = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    return {"model": model, "messages": messages, **streaming} | ({"tools": declared} if tools else {})


def _anthropic(model, tools, turns, stream):
    request = _chat(model, [], turns, False) | {"max_tokens": 1024} | ({"stream": True} if stream else {})
    return request | ({"tools": [_declare(tool, "input_schema") for tool in tools]} if tools else {})


def _converse(model, tools, turns, stream):
    messages = [{"role": "assistant" if by_model else "user", "content": [{"text": text}]} for by_model, text in turns]
    specs = [{"toolSpec": _declare(tool, "inputSchema", {"json": tool["inputSchema"]})} for tool in tools]
    return {"modelId": model, "messages": messages} | ({"toolConfig": {"tools": specs}} if tools else {})


def _gemini(model, tools, turns, stream):
    contents = [{"role": "model" if by_model else "user", "parts": [{"text": text}]} for by_model, text in turns]
    declared = [{"function_declarations": [_declare(tool, "parameters_json_schema") for tool in tools]}]
    return {"model": model, "contents": contents, "config": {"tools": declared} if tools else {}}


def _declare(tool, key, schema=None):
    return {"name": tool["name"], "description": tool["description"], key: schema or tool["inputSchema"]}


_REQUESTS = {"openai-chat": _chat, "anthropic": _anthropic, "bedrock-converse": _converse, "gemini": _gemini}


def _recorded(sdk, path):
    """The successful exchanges with function tools whose fields the SDK's plain `create` takes."""
    plain = {"model", "messages", "tools", "tool_choice", "stream", "stream_options", "max_tokens", "system", "n"}
    found = []
    for row in map(json.loads, path.read_bytes().splitlines()) if sdk in ("openai", "anthropic") else ():
        request = row["request"]
        names = [tool.get("function", tool).get("name") for tool in request.get("tools") or ()]
        if path.stem == FORMATS[sdk] and row["status"] == 200 and names and all(names) and request.keys() <= plain:
            if b'"error":{' in (payload := row["response"].encode()).replace(b" ", b""):
                continue
            if request.get("stream"):
                chunks = [event + b"\n\n" for event in payload.split(b"\n\n") if event]
                found.append(Case(json.dumps(request), chunks, spelling.SSE, names))
            else:
                found.append(Case(json.dumps(request), [payload], "application/json", names))
    return found
