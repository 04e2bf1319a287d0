"""Calls to replay, recorded as capture would record them."""

import json

from raindrop.calls.call import ModelCall
from raindrop.context.routing import Recorder, route_for
from raindrop.formats import format_for
from raindrop_playground import replay

PATHS = {
    "openai": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "bedrock": "/model/claude/converse",
    "gemini": "/v1beta/models/gemini-3-pro:generateContent",
    "ollama": "/api/chat",
}
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
PNG = "iVBORw0KGgo="
_NAMES = ("lookup", "refund")
_ABOUT = [{"name": name, "description": f"{name} an order"} for name in _NAMES]
_COPIES = ("DEEPSEEK", "XAI", "PERPLEXITY", "MISTRAL", "GROQ")
_ASK = "Refund orders 1 and 2"

# One conversation in each format: instructions, a picture, signed reasoning, two calls, their results and a question.
CONVERSATIONS = {
    "openai": {
        "model": "gpt",
        "max_completion_tokens": 2000,
        "temperature": 1,
        "metadata": {"team": "a"},
        "tools": [{"type": "function", "function": {**about, "parameters": ORDER}} for about in _ABOUT],
        "messages": [
            {"role": "developer", "content": "Be brief"},
            {
                "role": "user",
                "name": "ann",
                "content": [
                    {"type": "text", "text": _ASK},
                    {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}", "detail": "low"}},
                ],
            },
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [
                    {
                        "id": f"functions.lookup:{n}",
                        "type": "function",
                        "function": {"name": "lookup", "arguments": f'{{"order": {n}}}'},
                    }
                    for n in (1, 2)
                ],
            },
            *({"role": "tool", "tool_call_id": f"functions.lookup:{n}", "content": f"paid {n}"} for n in (1, 2)),
            {"role": "user", "content": "Go on"},
        ],
    },
    "openai-responses": {
        "model": "gpt",
        "max_output_tokens": 2000,
        "temperature": 1,
        "instructions": "Be brief",
        "tools": [{"type": "function", **about, "parameters": ORDER} for about in _ABOUT],
        "input": [
            {
                "role": "user",
                "content": [
                    {"type": "input_text", "text": _ASK},
                    {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}", "detail": "low"},
                ],
            },
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED00"},
            *(
                {
                    "type": "function_call",
                    "id": f"fc_{n}",
                    "call_id": f"call_{'x' * 37}{n}",
                    "name": "lookup",
                    "arguments": f'{{"order": {n}}}',
                }
                for n in (1, 2)
            ),
            *(
                {"type": "function_call_output", "call_id": f"call_{'x' * 37}{n}", "output": f"paid {n}"}
                for n in (1, 2)
            ),
            {"role": "user", "content": "Go on"},
        ],
    },
    "anthropic": {
        "model": "claude",
        "max_tokens": 2000,
        "temperature": 1,
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "system": [{"type": "text", "text": "Be brief", "cache_control": {"type": "ephemeral"}}],
        "tools": [{**about, "input_schema": ORDER, "cache_control": {"type": "ephemeral"}} for about in _ABOUT],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": _ASK, "cache_control": {"type": "ephemeral"}},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Look first", "signature": "SIGNED00"},
                    *(
                        {"type": "tool_use", "id": f"toolu_{n}", "name": "lookup", "input": {"order": n}}
                        for n in (1, 2)
                    ),
                ],
            },
            {
                "role": "user",
                "content": [
                    *({"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": f"paid {n}"} for n in (1, 2)),
                    {"type": "text", "text": "Go on"},
                ],
            },
        ],
    },
    "bedrock": {
        "inferenceConfig": {"maxTokens": 2000, "temperature": 1},
        "system": [{"text": "Be brief"}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {
            "tools": [
                *({"toolSpec": {**about, "inputSchema": {"json": ORDER}}} for about in _ABOUT),
                {"cachePoint": {"type": "default"}},
            ]
        },
        "messages": [
            {
                "role": "user",
                "content": [
                    {"text": _ASK},
                    {"cachePoint": {"type": "default"}},
                    {"image": {"format": "png", "source": {"bytes": PNG}}},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"reasoningContent": {"reasoningText": {"text": "Look first", "signature": "SIGNED00"}}},
                    *(
                        {"toolUse": {"toolUseId": f"tooluse.{n}", "name": "lookup", "input": {"order": n}}}
                        for n in (1, 2)
                    ),
                ],
            },
            {
                "role": "user",
                "content": [
                    *(
                        {"toolResult": {"toolUseId": f"tooluse.{n}", "content": [{"text": f"paid {n}"}]}}
                        for n in (1, 2)
                    ),
                    {"text": "Go on"},
                ],
            },
        ],
    },
    "gemini": {
        "generationConfig": {"max_output_tokens": 2000, "temperature": 1},
        "systemInstruction": {"role": "user", "parts": [{"text": "Be brief"}]},
        "tools": [{"functionDeclarations": [{**about, "parameters": {**ORDER, "type": "OBJECT"}}]} for about in _ABOUT],
        "contents": [
            {"role": "user", "parts": [{"text": _ASK}, {"inlineData": {"mime_type": "image/png", "data": PNG}}]},
            {
                "role": "model",
                "parts": [
                    {"functionCall": {"name": "lookup", "args": {"order": 1}}, "thoughtSignature": "SIGNED00"},
                    {"functionCall": {"name": "lookup", "args": {"order": 2}}},
                ],
            },
            {
                "role": "user",
                "parts": [
                    *({"functionResponse": {"name": "lookup", "response": {"output": f"paid {n}"}}} for n in (1, 2)),
                    {"text": "Go on"},
                ],
            },
        ],
    },
}


class _Sink:
    keeps_body = True

    def __init__(self):
        self.records = []

    def emit(self, record):
        self.records.append(record)


def record(store, path, body, *, answer=None, host=None, keep_body=True, **attributes):
    """Stores one call and returns its id. `path` may be a provider's name."""
    path = PATHS.get(path, path).partition("?")[0]
    sink = _Sink()
    call = ModelCall(route_for("", (Recorder(sinks=(sink,)),)), "openai", format_for(path))
    call.sending(json.dumps(body).encode(), f"//{host}{path}" if host else path)
    call.finish(answer and json.dumps(answer).encode())
    [span] = sink.records
    span.attributes.update(attributes)
    span.body = span.body if keep_body else None
    store.write([span])
    return f"{span.span_id:016x}"


def drafted(store, path, body=None, **options):
    return replay.draft(store, record(store, path, body or CONVERSATIONS[path], **options))


def body_of(store, draft):
    prepared = replay.prepare(store, draft, stream=False)
    assert prepared.refusals == []
    return prepared.body


def sent(store, draft, *, stream=True):
    done = replay.send(store, replay.prepare(store, draft, stream=stream)).wait()
    assert (done["error"], done["outcome"]) == (None, "complete")
    return done


def point_at(monkeypatch, url):
    """Configure every provider to be the server at `url`, each with a key of its own."""
    for name in ("OPENAI", *_COPIES):
        monkeypatch.setenv(f"{name}_BASE_URL", f"{url}/v1")
    for name in (
        "ANTHROPIC_BASE_URL",
        "AZURE_OPENAI_ENDPOINT",
        "AWS_ENDPOINT_URL",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_VERTEX_BASE_URL",
        "ANTHROPIC_VERTEX_BASE_URL",
        "OLLAMA_HOST",
    ):
        monkeypatch.setenv(name, url)
    for name in ("OPENAI", *_COPIES, "ANTHROPIC", "AZURE_OPENAI", "GOOGLE", "OLLAMA"):
        monkeypatch.setenv(f"{name}_API_KEY", f"secret-{name}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "secret-AWS")
    monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", "secret-VERTEX")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "shop")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
