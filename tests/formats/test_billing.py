"""What decides a call's price besides its tokens."""

import pytest

from raindrop.formats import get_format
from raindrop.records import attributes as names
from support.wire import encode, sse

AUDIO = [{"modality": "TEXT", "tokenCount": 1}, {"modality": "AUDIO", "tokenCount": 5}]
CASES = [
    ("openai-chat", {"service_tier": "default", "usage": {"prompt_tokens_details": {"audio_tokens": 0}}}, {}),
    (
        "openai-chat",
        sse({"service_tier": "flex", "choices": [], "usage": {"prompt_tokens_details": {"audio_tokens": 5}}}),
        {"service_tier": "flex", "input_audio_tokens": 5},
    ),
    (
        "openai-responses",
        {"output": [], "service_tier": "priority", "usage": {"input_tokens": 1}},
        {"service_tier": "priority"},
    ),
    (
        "anthropic",
        {"usage": {"service_tier": "standard", "speed": "fast", "server_tool_use": {"web_search_requests": 2}}},
        {"speed": "fast", "web_searches": 2},
    ),
    ("anthropic", {"usage": {"cache_creation": {"ephemeral_1h_input_tokens": 9}}}, {names.LONG_WRITE_TOKENS: 9}),
    ("bedrock-converse", {"usage": {"cacheDetails": [{"ttl": "1h", "inputTokens": 9}]}}, {names.LONG_WRITE_TOKENS: 9}),
    ("gemini", {"usageMetadata": {"promptTokensDetails": AUDIO}}, {"input_audio_tokens": 5}),
    (
        "openai-realtime",
        {"usage": {"input_token_details": {"audio_tokens": 5, "cached_tokens_details": {"audio_tokens": 2}}}},
        {"input_audio_tokens": 5, "cache_audio_read_tokens": 2},
    ),
    (
        "cohere",
        {"usage": {"tokens": {"input_tokens": 500}, "billed_units": {"input_tokens": 20}}},
        {"unbilled_input_tokens": 480},
    ),
]


@pytest.mark.parametrize(("name", "payload", "expected"), CASES)
def test_billing(name, payload, expected):
    reader = get_format(name)
    response = reader.read_response(reader.read_request(b"{}"), encode(payload))
    assert {key.removeprefix(names.BILLING): value for key, value in response.billing.items()} == expected
