"""For recorded exchanges, our cost is what genai-prices makes of the provider's own response."""

import base64
import json
import re
from datetime import UTC, datetime
from urllib.parse import unquote

import genai_prices
import pytest
from botocore.eventstream import EventStreamBuffer

from raindrop.calls import describing
from raindrop.records import attributes as names
from raindrop.records.privacy import Privacy
from raindrop_playground import open_store
from support import wire
from support.data import exchanges, needs_data
from support.stores import START, call

pytestmark = needs_data

# The recordings name no host. For each file: our name for its provider, the library's, and the library's for its API.
USUAL = {
    "anthropic": ("anthropic", "anthropic", "default"),
    "bedrock-converse": ("aws.bedrock", "aws", "default"),
    "bedrock-invoke": ("aws.bedrock", "aws", "anthropic"),
    "cohere": ("cohere", "cohere", "default"),
    "gemini": ("gcp.gemini", "google", "default"),
    "openai-chat": ("openai", "openai", "chat"),
    "openai-responses": ("openai", "openai", "responses"),
}
COMPATIBLE = {
    "deepseek": "deepseek",
    "groq": "groq",
    "mistral": "mistral_ai",
    "openrouter": "openrouter",
    "zai": "z_ai",
}


def events(row):
    if "response_base64" not in row:
        streamed = re.findall(r"^(?:data: ?)?(\{.*\})\s*$", row["response"], re.MULTILINE)
        return (
            [json.loads(each) for each in streamed]
            if streamed[1:] or "data:" in row["response"][:200]
            else [json.loads(row["response"])]
        )
    (buffer := EventStreamBuffer()).add_data(row["payload"])
    frames = [json.loads(message.payload) for message in buffer]
    return [json.loads(base64.b64decode(each["bytes"])) if "bytes" in each else each for each in frames]


def whole_response(row):
    """A stream's fields, with the later ones winning."""
    whole, usage = {}, {}
    for event in events(row):
        for each in event if isinstance(event, list) else [event]:
            for part in (each, *(each.get(key) for key in ("message", "response", "delta", "x_groq"))):
                if isinstance(part, dict):
                    whole |= {key: value for key, value in part.items() if value}
                    usage |= {key: count for key, count in (part.get("usage") or {}).items() if count is not None}
    return whole | {"usage": usage or whole.get("meta")}


def their_cost(row, seller):
    response, (_, maker, api) = whole_response(row), USUAL[row["file"]]
    if maker == "aws" and "inputTokens" in (response["usage"] or ()):
        api = "default"
    reader = next(each for each in genai_prices.data_snapshot.get_snapshot().providers if each.id == maker)
    model, usage = reader.extract_usage(response, api_flavor=api)
    if maker == "aws":
        model = unquote(row["url_path"].split("/")[2])
    tier = response.get("service_tier") or ("flex" if "ON_DEMAND_FLEX" in str(response.get("usageMetadata")) else None)
    return genai_prices.calc_price(
        usage,
        model or row["request"].get("model") or "",
        provider_id=seller,
        genai_request_timestamp=datetime.fromtimestamp(START / 1e9, UTC),
        price_context={"service_tier": tier} if tier == "flex" else None,
    ).total_price


def test_costs_equal_the_librarys_own(tmp_path):
    store, expected = open_store(tmp_path / "traces.db"), {}
    for row in exchanges(*USUAL):
        provider, seller, _ = USUAL[row["file"]]
        if provider == "openai":
            whose = (row["source"].rpartition("cassettes/")[2] + str(row["request"].get("model"))).lower()
            seller = next((name for name in COMPATIBLE if name in whose), seller)
            provider = COMPATIBLE.get(seller, provider)
        try:
            expected[row["id"]] = float(their_cost(row, seller))
        except (LookupError, ValueError, AttributeError):  # The library lacks this model, or cannot read the usage.
            continue
        request, response = wire.read(row["url_path"], row["request"], row["payload"])
        attributes = {names.PROVIDER: provider, names.REQUEST_MODEL: request.model, names.USER: row["id"]}
        store.write([call(at=0, attributes=attributes | describing.describe(request, response, Privacy()))])
    assert {each.user: each.cost_usd for each in store.every_call()} == pytest.approx(expected)
    assert len(expected) >= 184
