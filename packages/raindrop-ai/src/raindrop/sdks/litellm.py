"""LiteLLM's own HTTP client. Its routes through the openai SDK never reach this, and that SDK's seam has them."""

from typing import Any

from raindrop.capture.call import ModelCall
from raindrop.plugins import Integration, Seam, hookimpl
from raindrop.sdks import posts

_HANDLERS = "litellm.llms.custom_httpx.http_handler"


def _begin(handler: Any, args: Any, kwargs: Any) -> ModelCall | None:
    given = {**dict(zip(("url", "data", "json"), args, strict=False)), **kwargs}
    body = given.get("content") or given.get("data") or given.get("json")
    if not isinstance(body, bytes | str | dict):
        return None
    route = getattr(given.get("logging_obj"), "custom_llm_provider", None)
    return posts.begin_post("litellm", handler, given["url"], body, _PROVIDERS.get(route, route or ""))


# Where LiteLLM's name for a route is not OpenTelemetry's for the provider.
_PROVIDERS: dict[Any, str] = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "cohere_chat": "cohere",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "ollama_chat": "ollama",
    "xai": "x_ai",
    "vertex_ai": "gcp.vertex_ai",
    "vertex_ai_beta": "gcp.vertex_ai",
}

INTEGRATION = Integration(
    name="litellm",
    distribution="litellm",
    module="litellm",
    requires="1.100",
    seams=[
        Seam(_HANDLERS, "HTTPHandler.post", posts.wrapper(_begin)),
        Seam(_HANDLERS, "AsyncHTTPHandler.post", posts.async_wrapper(_begin)),
    ],
)
raindrop_integration = hookimpl(lambda: INTEGRATION)
