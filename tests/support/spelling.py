"""Spells a scripted reply in each provider's format. It shares no code with the product."""

import base64
import json
import re
import struct
import zlib

ROUTES = {
    r"/(chat|agents)/completions$": "openai-chat",
    r"/responses(/compact)?$": "openai-responses",
    r"/messages$|/anthropic/models/.*:(stream)?[rR]awPredict$": "anthropic",
    r"/converse(-stream)?$": "bedrock-converse",
    r"/invoke(-with-response-stream)?$": "bedrock-invoke",
    r":(streamG|g)enerateContent$": "gemini",
    r"/interactions$": "gemini-interactions",
    r"/v2/chat$": "cohere",
    r"/v1/chat$": "cohere-v1",
    r"/api/(chat|generate)$": "ollama",
}
SSE, LINES, FRAMES = "text/event-stream", "application/x-ndjson", "application/vnd.amazon.eventstream"


def format_of(route):
    return next((name for pattern, name in ROUTES.items() if re.search(pattern, route)), None)


def render(request, reply):
    """The content type, and the body: a JSON object, or the encoded events of a stream."""
    name, body, route = request.format, request.json, request.route
    in_url = re.search(r"/models?/(.+?)(:\w+|/converse.*|/invoke.*)$", route)
    model = body.get("model") or (in_url[1] if in_url else "model")
    speak = _family(body, model) if name == "bedrock-invoke" else SPEAKERS[name]
    whole, events = speak(reply, model, body)
    if not (body.get("stream", name == "ollama") or re.search(r"-stream$|:stream\w+$", route)):
        return "application/json", whole | reply.extra
    if name == "bedrock-converse":
        return FRAMES, [frame(kind, data) for event in events for kind, data in event.items()]
    if name == "bedrock-invoke":
        return FRAMES, [frame("chunk", {"bytes": base64.b64encode(_json(event)).decode()}) for event in events]
    if name in ("ollama", "cohere-v1"):
        return LINES, [_json(event) + b"\n" for event in events]
    return SSE, [sse(event) for event in events] + [b"data: [DONE]\n\n"] * (speak in (_chat, _interactions))


def error(request, answer):
    if request.format in ("bedrock-converse", "bedrock-invoke", "cohere", "cohere-v1"):
        return {"message": answer.message}
    if request.format == "ollama":
        return {"error": answer.message}
    kind = "invalid_request_error" if answer.status < 500 else "api_error"
    return {"type": "error", "error": {"type": kind, "message": answer.message, "code": answer.status}}


def aws_error(status):
    names = {403: "AccessDenied", 429: "Throttling", 500: "InternalServer", 503: "ServiceUnavailable"}
    return names.get(status, "Validation") + "Exception"


def sse(event):
    kind = event.get("type") or event.get("event_type")
    return (f"event: {kind}\n".encode() if kind else b"") + b"data: " + _json(event) + b"\n\n"


def frame(kind, data, message_type="event"):
    """One frame of an AWS event stream; `message_type` may be "exception"."""
    fields = {f":{message_type}-type": kind, ":content-type": "application/json", ":message-type": message_type}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = _json(data)
    message = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def _json(value):
    return json.dumps(value).encode()


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half] if text else []


def _family(body, model):
    """InvokeModel answers in the format of the model's maker."""
    if "anthropic_version" in body:
        return _anthropic
    if "nova" in model or body.keys() & {"schemaVersion", "toolConfig", "inferenceConfig"}:
        return _converse
    return _chat if "messages" in body else _llama


def _llama(reply, model, body):
    end = {"prompt_token_count": reply.input_tokens, "generation_token_count": reply.output_tokens}
    end["stop_reason"] = "stop"
    events = [{"generation": half, "stop_reason": None} for half in _halves(reply.text)]
    return {"generation": reply.text, **end}, [*events, {"generation": "", **end}]


def _function(call):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}


def _chat(reply, model, body):
    message, finish = {"role": "assistant", "content": reply.text}, "stop"
    deltas = [{"role": "assistant", "content": ""}, *({"content": half} for half in _halves(reply.text))]
    calls = [_function(call) for call in reply.calls]
    like_mistral = model.startswith("mistral-")  # It streams each call whole, and its usage unasked.
    if calls and "functions" in body:
        finish, function = "function_call", calls[0]["function"]
        message[finish] = function
        deltas.append({finish: function | {"arguments": ""}})
        deltas += [{finish: {"arguments": half}} for half in _halves(function["arguments"])]
    elif calls and like_mistral:
        finish = "tool_calls"
        message[finish] = calls
        deltas.append({finish: [call | {"index": index} for index, call in enumerate(calls)]})
    elif calls:
        finish = "tool_calls"
        message[finish] = calls
        for index, call in enumerate(calls):
            function = call["function"]
            deltas.append({finish: [call | {"index": index, "function": function | {"arguments": ""}}]})
            deltas += [
                {finish: [{"index": index, "function": {"arguments": h}}]} for h in _halves(function["arguments"])
            ]
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
    usage["total_tokens"] = reply.input_tokens + reply.output_tokens
    head = {"id": reply.id, "object": "chat.completion.chunk", "created": 1, "model": model}
    head["system_fingerprint"] = "fp_1"
    events = [head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if like_mistral or (body.get("stream_options") or {}).get("include_usage"):
        events.append(head | {"choices": [], "usage": usage})
    choice = {"index": 0, "message": message, "finish_reason": finish, "logprobs": None}
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, events


def _responses(reply, model, body):
    output, events = [], []

    def emit(kind, **fields):
        events.append({"type": f"response.{kind}", "sequence_number": len(events), **fields})

    head = {"id": reply.id, "object": "response", "created_at": 1, "model": model, "parallel_tool_calls": True}
    head |= {"tool_choice": body.get("tool_choice", "auto"), "tools": body.get("tools") or []}
    emit("created", response=head | {"status": "in_progress", "output": []})
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{reply.id}", "role": "assistant", "status": "completed"}
        at = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        emit("output_item.added", output_index=0, item=item | {"status": "in_progress", "content": []})
        emit("content_part.added", **at, part=part | {"text": ""})
        for half in _halves(reply.text):
            emit("output_text.delta", **at, delta=half, logprobs=[])
        emit("output_text.done", **at, text=reply.text, logprobs=[])
        emit("content_part.done", **at, part=part)
        output.append(item | {"content": [part]})
        emit("output_item.done", output_index=0, item=output[0])
    for call in reply.calls:
        index, arguments = len(output), json.dumps(call.arguments)
        item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        at = {"item_id": item["id"], "output_index": index}
        emit("output_item.added", output_index=index, item=item | {"arguments": "", "status": "in_progress"})
        for half in _halves(arguments):
            emit("function_call_arguments.delta", **at, delta=half)
        emit("function_call_arguments.done", **at, name=call.name, arguments=arguments)
        output.append(item | {"arguments": arguments, "status": "completed"})
        emit("output_item.done", output_index=index, item=output[-1])
    usage = {
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    whole = head | {"status": "completed", "output": output, "usage": usage} | reply.extra
    emit("completed", response=whole)
    return whole, events


def _anthropic(reply, model, body):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in reply.calls]
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    whole = {"id": reply.id, "type": "message", "role": "assistant", "model": model, "content": content, **stop}
    start = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}} | reply.extra
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(content):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": half} for half in _halves(block["text"])]
        else:
            halves = _halves(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in halves]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": reply.output_tokens}})
    return whole | {"usage": usage}, [*events, {"type": "message_stop"}]


def _converse(reply, model, body):
    content = [{"text": reply.text}] if reply.text else []
    content += [{"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}} for call in reply.calls]
    events = [{"messageStart": {"role": "assistant"}}]
    for index, block in enumerate(content):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            events.append({"contentBlockStart": at | {"start": start}})
            deltas = [{"toolUse": {"input": half}} for half in _halves(json.dumps(use["input"]))]
        else:
            deltas = [{"text": half} for half in _halves(block["text"])]
        events += [*({"contentBlockDelta": at | {"delta": delta}} for delta in deltas), {"contentBlockStop": at}]
    stop = {"stopReason": "tool_use" if reply.calls else "end_turn"}
    usage = {"inputTokens": reply.input_tokens, "outputTokens": reply.output_tokens}
    metadata = {"usage": usage | {"totalTokens": sum(usage.values())}, "metrics": {"latencyMs": 1}}
    whole = {"output": {"message": {"role": "assistant", "content": content}}, **stop, **metadata}
    return whole, [*events, {"messageStop": stop}, {"metadata": metadata}]


def _gemini(reply, model, body):
    def chunk(parts, **candidate):
        candidates = [{"content": {"role": "model", "parts": parts}, "index": 0, **candidate}]
        return {"candidates": candidates, "modelVersion": model, "responseId": reply.id}

    calls = [{"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}} for call in reply.calls]
    counts = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": reply.output_tokens}
    usage = {"usageMetadata": counts | {"totalTokenCount": sum(counts.values())}}
    whole = chunk(([{"text": reply.text}] if reply.text else []) + calls, finishReason="STOP") | usage
    events = [chunk([{"text": half}]) for half in _halves(reply.text)]
    return whole, [*events, chunk(calls or [{"text": ""}], finishReason="STOP") | usage]


def _interactions(reply, model, body):
    steps = [{"type": "model_output", "content": [{"type": "text", "text": reply.text}]}] if reply.text else []
    steps += [{"type": "function_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in reply.calls]
    counts = {"total_input_tokens": reply.input_tokens, "total_output_tokens": reply.output_tokens}
    head = {"id": reply.id, "object": "interaction", "model": model, "status": "in_progress"}
    end = head | {"status": "requires_action" if reply.calls else "completed"}
    end["usage"] = counts | {"total_tokens": sum(counts.values())}
    events = [{"event_type": "interaction.created", "interaction": head}]
    for index, step in enumerate(steps):
        if step["type"] == "model_output":
            empty, deltas = {"content": []}, [{"type": "text", "text": half} for half in _halves(reply.text)]
        else:
            halves = _halves(json.dumps(step["arguments"]))
            empty, deltas = {"arguments": {}}, [{"type": "arguments_delta", "arguments": half} for half in halves]
        events.append({"event_type": "step.start", "index": index, "step": step | empty})
        events += [{"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"event_type": "step.stop", "index": index})
    return end | {"steps": steps}, [*events, {"event_type": "interaction.completed", "interaction": end}]


def _cohere_usage(reply):
    counts = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    return {"billed_units": counts, "tokens": counts}


def _cohere(reply, model, body):
    def delta(kind, index, **message):
        return {"type": kind, "index": index, "delta": {"message": message}}

    message = {"role": "assistant"}
    events = [{"type": "message-start", "id": reply.id, "delta": {"message": {"role": "assistant"}}}]
    if reply.text:
        message["content"] = [{"type": "text", "text": reply.text}]
        events.append(delta("content-start", 0, content={"type": "text", "text": ""}))
        events += [delta("content-delta", 0, content={"text": half}) for half in _halves(reply.text)]
        events.append({"type": "content-end", "index": 0})
    for index, call in enumerate(map(_function, reply.calls)):
        message.setdefault("tool_calls", []).append(call)
        function = call["function"]
        events.append(delta("tool-call-start", index, tool_calls=call | {"function": function | {"arguments": ""}}))
        for half in _halves(function["arguments"]):
            events.append(delta("tool-call-delta", index, tool_calls={"function": {"arguments": half}}))
        events.append({"type": "tool-call-end", "index": index})
    end = {"finish_reason": "TOOL_CALL" if reply.calls else "COMPLETE", "usage": _cohere_usage(reply)}
    return {"id": reply.id, "message": message, **end}, [*events, {"type": "message-end", "delta": end}]


def _cohere_v1(reply, model, body):
    whole = {"response_id": reply.id, "generation_id": reply.id, "text": reply.text or "", "finish_reason": "COMPLETE"}
    whole["meta"] = _cohere_usage(reply)
    events = [{"event_type": "stream-start", "generation_id": reply.id}]
    events += [{"event_type": "text-generation", "text": half} for half in _halves(reply.text)]
    if reply.calls:
        whole["tool_calls"] = [{"name": call.name, "parameters": call.arguments} for call in reply.calls]
        events.append({"event_type": "tool-calls-generation", "tool_calls": whole["tool_calls"]})
    end = {"is_finished": True, "event_type": "stream-end", "finish_reason": "COMPLETE", "response": whole}
    return whole, [*({"is_finished": False} | event for event in events), end]


def _ollama(reply, model, body):
    def chunk(text, **message):
        said = {"message": {"role": "assistant", "content": text, **message}}
        head = {"model": model, "created_at": "2026-01-01T00:00:00Z", "done": False}
        return head | (said if "messages" in body else {"response": text})

    functions = [{"function": {"name": call.name, "arguments": call.arguments}} for call in reply.calls]
    calls = {"tool_calls": functions} if functions else {}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": reply.input_tokens}
    end["eval_count"] = reply.output_tokens
    events = [chunk(half) for half in _halves(reply.text)] + ([chunk("", **calls)] if calls else [])
    return chunk(reply.text or "", **calls) | end, [*events, chunk("") | end]


SPEAKERS = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic": _anthropic,
    "bedrock-converse": _converse,
    "gemini": _gemini,
    "gemini-interactions": _interactions,
    "cohere": _cohere,
    "cohere-v1": _cohere_v1,
    "ollama": _ollama,
}
