"""What decides a call's price besides its token counts, as attributes. A call at the standard rates has none."""

from typing import Any

from raindrop.tools.jsonio import Json, objects

# `records.attributes` has these names too, and a format may not import it.
_PREFIX = "raindrop.billing."
_LONG_WRITES = "raindrop.usage.cache_write_1h.input_tokens"

_TIERS = ("batch", "fast", "flex", "priority", "ultrafast")
_VERTEX_TIERS = {"ON_DEMAND_FLEX": "flex", "ON_DEMAND_PRIORITY": "priority"}


def of_openai(usage: Json, service_tier: Any) -> Json:
    return _term("service_tier", service_tier) | _counts(
        input_audio_tokens=_inside(usage, "prompt_tokens_details", "audio_tokens"),
        output_audio_tokens=_inside(usage, "completion_tokens_details", "audio_tokens"),
    )


def of_realtime(usage: Json) -> Json:
    cached = _inside(usage, "input_token_details", "cached_tokens_details")
    return _counts(
        input_audio_tokens=_inside(usage, "input_token_details", "audio_tokens"),
        cache_audio_read_tokens=cached.get("audio_tokens") if type(cached) is dict else None,
        output_audio_tokens=_inside(usage, "output_token_details", "audio_tokens"),
    )


def of_anthropic(usage: Json) -> Json:
    return (
        _term("service_tier", usage.get("service_tier"))
        | _term("speed", usage.get("speed"))
        | _counts(web_searches=_inside(usage, "server_tool_use", "web_search_requests"))
        | _long_writes(_inside(usage, "cache_creation", "ephemeral_1h_input_tokens"))
    )


def of_bedrock(usage: Json) -> Json:
    details = objects(usage.get("cacheDetails"))
    return _long_writes(next((each.get("inputTokens") for each in details if each.get("ttl") == "1h"), None))


def of_gemini(usage: Json) -> Json:
    def count(key: str, modality: str) -> Any:
        return next((it.get("tokenCount") for it in objects(usage.get(key)) if it.get("modality") == modality), None)

    tier = usage.get("serviceTier") or _VERTEX_TIERS.get(str(usage.get("trafficType")))
    return _term("service_tier", tier) | _counts(
        input_audio_tokens=count("promptTokensDetails", "AUDIO"),
        cache_audio_read_tokens=count("cacheTokensDetails", "AUDIO"),
        output_audio_tokens=count("candidatesTokensDetails", "AUDIO"),
        output_image_tokens=count("candidatesTokensDetails", "IMAGE"),
    )


def of_cohere(usage: Json) -> Json:
    """Cohere does not charge for the tokens of its own prompt and markup."""
    unbilled = {}
    for kind in ("input_tokens", "output_tokens"):
        used, billed = _inside(usage, "tokens", kind), _inside(usage, "billed_units", kind)
        if _is_count(used) and _is_count(billed):
            unbilled[f"unbilled_{kind}"] = used - billed
    return _counts(**unbilled)


def _inside(usage: Json, key: str, inner: str) -> Any:
    return holder.get(inner) if type(holder := usage.get(key)) is dict else None


def _term(name: str, value: Any) -> Json:
    return {_PREFIX + name: value} if value in _TIERS else {}


def _counts(**counts: Any) -> Json:
    return {_PREFIX + name: int(count) for name, count in counts.items() if _is_count(count)}


def _long_writes(count: Any) -> Json:
    return {_LONG_WRITES: int(count)} if _is_count(count) else {}


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < 2**53
